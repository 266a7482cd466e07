"""Writes safetensors weights as a GGUF file. It runs as a child process, which takes its memory with it."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy
from filelock import FileLock
from safetensors import safe_open

from nbagent.messages import Json
from nbagent.models.local import child
from nbagent.models.local.architectures import Recipe, read_json, recipe

_ROWS_AT_ONCE = 4096
_BLOCK = 32  # A quantized row is made of blocks of this many numbers.


@dataclass(frozen=True, slots=True)
class _Tensor:
    """Some rows of a stored tensor, under llama.cpp's name. With `heads`, it is a query or a key."""

    name: str
    stored: Any
    rows: range
    kind: gguf.GGMLQuantizationType
    heads: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.stored.get_shape()[1:]

    def data(self) -> Any:
        step = len(self.rows) if self.heads or len(self.shape) == 1 else _ROWS_AT_ONCE
        pieces = []
        for start in self.rows[::step]:
            values = self.stored[start : min(start + step, self.rows.stop)].astype(numpy.float32)
            if self.heads:  # llama.cpp rotates neighbouring pairs, where the original rotates halves.
                values = (
                    values.reshape(self.heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
                )
            pieces.append(gguf.quantize(values, self.kind))
        return numpy.concatenate(pieces)


def convert(folder: Path, target: Path, precision: str) -> None:
    """`target` appears whole or not at all. A second process waits for the first, and then has no work."""
    importlib.import_module("ml_dtypes")  # It teaches numpy the bfloat16 that most weights come in.
    draft = target.with_suffix(".part")
    with FileLock(target.with_suffix(".lock")):
        if target.exists():
            return
        try:
            _write(folder, draft, gguf.GGMLQuantizationType[precision])
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _write(folder: Path, path: Path, kind: gguf.GGMLQuantizationType) -> None:
    config, how = read_json(folder / "config.json"), recipe(folder)
    assert how
    with contextlib.closing(gguf.GGUFWriter(path, how.architecture)) as writer:
        _add_sizes(writer, config, how)
        _add_vocabulary(writer, folder, config, how)
        _add_sampling(writer, folder)
        tensors = list(_tensors(folder, config, how, kind))
        for each in tensors:
            block, size = gguf.GGML_QUANT_SIZES[each.kind]
            count = int(numpy.prod(each.shape))
            writer.add_tensor_info(each.name, each.shape, numpy.dtype("f4"), count // block * size, each.kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for each in tensors:
            writer.write_tensor_data(each.data())


def _add_sizes(writer: gguf.GGUFWriter, config: Json, how: Recipe) -> None:
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config.get("shared_intermediate_size") or config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    if how.architecture == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path, config: Json, how: Recipe) -> None:
    tokenizer, types = read_json(folder / "tokenizer.json"), gguf.TokenType
    tokens = {id: (text, types.NORMAL) for text, id in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        is_marker = added["special"] or (
            added["content"].startswith("<|") and added["content"].endswith("|>")
        )
        tokens[added["id"]] = added["content"], types.CONTROL if is_marker else types.USER_DEFINED
    listed = [tokens.get(id, (f"[PAD{id}]", types.UNUSED)) for id in range(config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(how.splitter)
    writer.add_token_list([text for text, _ in listed])
    writer.add_token_types([kind for _, kind in listed])
    special = gguf.SpecialVocab(folder, load_merges=True)
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)


def _add_sampling(writer: gguf.GGUFWriter, folder: Path) -> None:
    path = folder / "generation_config.json"
    advised = read_json(path) if path.exists() else {}
    if advised.get("do_sample") and "temperature" in advised:
        writer.add_sampling_temp(advised["temperature"])
        writer.add_sampling_top_p(advised.get("top_p", 1.0))
        writer.add_sampling_top_k(advised.get("top_k", 50))


def _tensors(folder: Path, config: Json, how: Recipe, kind: gguf.GGMLQuantizationType) -> Iterator[_Tensor]:
    architecture = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == how.architecture)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    queries = config["num_attention_heads"]
    heads = {"q_proj": queries, "k_proj": config.get("num_key_value_heads") or queries}
    index = folder / "model.safetensors.index.json"
    files = set(read_json(index)["weight_map"].values()) if index.exists() else folder.glob("*.safetensors")
    for file in sorted(files):
        opened: Any = safe_open(folder / file, "numpy")
        for key in opened.offset_keys():
            stored = opened.get_slice(key)
            count, *width = stored.get_shape()
            own = kind if width and width[0] % _BLOCK == 0 else gguf.GGMLQuantizationType.F32
            for part, rows in _parts(key, count):
                if (name := names.get_name(part, try_suffixes=[".weight"])) is None:
                    raise ValueError(f"it has a tensor that llama.cpp has no place for, {key}")
                yield _Tensor(name, stored, rows, own, heads.get(key.split(".")[-2], 0))


def _parts(key: str, count: int) -> list[tuple[str, range]]:
    """Granite stores the gate above the up projection, in one tensor."""
    if "shared_mlp.input_linear" in key:
        halves = {"mlp.gate_proj": range(count // 2), "mlp.up_proj": range(count // 2, count)}
        return [(key.replace("shared_mlp.input_linear", name), rows) for name, rows in halves.items()]
    if key.endswith("rotary_emb.inv_freq"):
        return []
    return [(key.replace("shared_mlp.output_linear", "mlp.down_proj"), range(count))]


if __name__ == "__main__":
    task = child.begin()
    convert(Path(task["folder"]), Path(task["target"]), task["precision"])
    child.report({})
