"""Safetensors weights as llama.cpp runs them, against what the transformers library computed from them."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from nbagent.models.deadline import Deadline, Expired
from nbagent.models.local import architectures, conversions
from nbagent.models.local.llama_process import LlamaProcess
from tests.support.weights import GRANITE, SMOL, folder_of, gguf_of

pytestmark = [pytest.mark.weights, pytest.mark.timeout(900)]

REFERENCE = json.loads(Path(__file__).with_name("reference_outputs.json").read_text("utf-8"))
LARGE = pytest.mark.skipif(not os.environ.get("NBAGENT_TEST_LARGE"), reason="It needs 10 GB of disk.")


# Eight bits round the weights, and sixteen keep them as they are.
@pytest.mark.parametrize(
    ("weights", "precision", "within"),
    [
        (GRANITE, "BF16", 0.05),
        (GRANITE, "Q8_0", 0.25),
        (SMOL, "BF16", 0.05),
        pytest.param("HuggingFaceTB/SmolLM3-3B", "Q8_0", 0.25, marks=LARGE),
    ],
)
def test_the_tokens_and_the_next_ones_chances_are_those_of_the_original(weights, precision, within):
    expected = REFERENCE["weights"][weights]
    running = LlamaProcess(gguf_of(weights, precision), "").running(Deadline())
    try:
        signed = {"authorization": f"Bearer {running.key}"}
        with httpx.Client(base_url=running.address, headers=signed, trust_env=False, timeout=600) as client:
            tokens = client.post("/tokenize", json={"content": REFERENCE["text"], "add_special": True}).json()
            reply = client.post(
                "/completion", json={"prompt": tokens["tokens"], "n_predict": 1, "n_probs": 20}
            )
    finally:
        running.child.stop()
    assert tokens["tokens"] == expected["tokens"]
    found = {
        str(each["id"]): each["logprob"]
        for each in reply.json()["completion_probabilities"][0]["top_logprobs"]
    }
    chances = {id: math.exp(found[id]) for id in expected["next"]}
    assert chances == pytest.approx({id: math.exp(each) for id, each in expected["next"].items()}, rel=within)


def test_an_interrupt_leaves_nothing_that_is_taken_for_whole_and_two_processes_convert_once(
    tmp_path, monkeypatch
):
    folder = folder_of(GRANITE)
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *names: tmp_path)

    class OnceWriting(Deadline):
        def check(self):
            if any(each.stat().st_size for each in tmp_path.glob("*.part")):
                raise Expired

    with pytest.raises(Expired):
        list(conversions.converted(folder, GRANITE, "Q8_0", OnceWriting()))
    assert not list(tmp_path.glob("*.gguf"))

    code = (
        "import pathlib, sys; from nbagent.models.local.converter import convert\n"
        "target = pathlib.Path(sys.argv[2])\n"
        "convert(pathlib.Path(sys.argv[1]), target, 'Q8_0'); print(target.stat().st_mtime_ns)"
    )
    (draft,) = tmp_path.glob("*.part")
    command = [sys.executable, "-c", code, folder, draft.with_suffix(".gguf")]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    assert len({each.communicate()[0] for each in both}) == 1 and not draft.exists()
    assert draft.with_suffix(".gguf").stat().st_size == gguf_of(GRANITE).stat().st_size
    draft.with_suffix(".gguf").unlink()


@pytest.mark.parametrize(
    "change", [{"rope_scaling": {"rope_type": "llama3"}}, {"model_type": "qwen3"}, {"layer_types": ["mamba"]}]
)
def test_weights_with_an_unknown_part_are_not_converted(tmp_path, change):
    folder = folder_of(GRANITE)
    (tmp_path / "tokenizer.json").symlink_to(folder / "tokenizer.json")
    (tmp_path / "config.json").write_text(
        json.dumps(architectures.read_json(folder / "config.json") | change)
    )
    assert architectures.recipe(folder) and architectures.recipe(tmp_path) is None


@pytest.mark.parametrize(
    ("dtype", "quantize", "written"),
    [
        (None, None, "Q8_0"),
        ("F32", None, "F32"),
        ("F16", None, "BF16"),
        ("F16", "Q4K", "Q4_0"),
        (None, "q5_1", "Q5_1"),
        (None, "x", None),
    ],
)
def test_the_options_choose_the_nearest_precision(dtype, quantize, written):
    assert conversions.precision(dtype, quantize) == written
