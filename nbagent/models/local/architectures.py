"""Which safetensors weights can be converted for llama.cpp, and what they are called there."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from nbagent.messages import Json

_LLAMA_3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# With any of these in its configuration, a model has parts that the converter does not write.
_UNSUPPORTED = ("rope_scaling", "attention_bias", "mlp_bias", "num_local_experts", "quantization_config")


class Recipe(NamedTuple):
    """llama.cpp's names for the architecture, and for the way that text is split before it is tokenized."""

    architecture: str
    splitter: str


def recipe(folder: Path) -> Recipe | None:
    """`None` unless every part is known, since a wrong guess gives a model that runs and writes nonsense."""
    try:
        architecture = _architecture(read_json(folder / "config.json"))
        splitter = architecture and _splitter(read_json(folder / "tokenizer.json"))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    return Recipe(architecture, splitter) if architecture and splitter else None


def read_json(path: Path) -> Json:
    data: Json = json.loads(path.read_bytes())
    return data


def _architecture(config: Json) -> str | None:
    if any(map(config.get, _UNSUPPORTED)) or config.get("hidden_act") != "silu" or "rope_theta" not in config:
        return None
    match config["model_type"]:
        case "llama":
            return "llama"
        case "smollm3" if config["no_rope_layer_interval"] == 4 and not config["use_sliding_window"]:
            return "smollm3"
        case "granitemoehybrid" if set(config["layer_types"]) == {"attention"}:
            return "granite" if config["position_embedding_type"] == "rope" else None
    return None


def _splitter(tokenizer: Json) -> str | None:
    if tokenizer["model"]["type"] != "BPE" or tokenizer["normalizer"]:
        return None
    match tokenizer["pre_tokenizer"]["pretokenizers"]:
        case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel", "use_regex": True}]:
            return "smollm"
        case [{"pattern": {"Regex": split}}, {"type": "ByteLevel", "use_regex": False}] if (
            split == _LLAMA_3_SPLIT
        ):
            return "llama-bpe" if tokenizer["model"].get("ignore_merges") else "dbrx"
    return None
