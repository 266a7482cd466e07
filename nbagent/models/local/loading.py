"""From the name of some weights to an engine that runs them."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from nbagent.errors import ModelUnavailableError
from nbagent.events import Event
from nbagent.models.deadline import Deadline
from nbagent.models.local import architectures, conversions, llama, mistral, templates, weight_files
from nbagent.models.local.engine import Engine
from nbagent.models.local.llama_process import NotLoadable

# GGUF files from the weights' own publishers, or from llama.cpp's. They are half the download.
PUBLISHED = {
    "ibm-granite/granite-4.0-350m": "ibm-granite/granite-4.0-350m-GGUF/granite-4.0-350m-Q8_0.gguf",
    "HuggingFaceTB/SmolLM3-3B": "ggml-org/SmolLM3-3B-GGUF/SmolLM3-Q8_0.gguf",
    "HuggingFaceTB/SmolLM2-360M-Instruct": (
        "HuggingFaceTB/SmolLM2-360M-Instruct-GGUF/smollm2-360m-instruct-q8_0.gguf"
    ),
}


@dataclass(frozen=True, slots=True)
class Loaded:
    """`untrained` weights must be taught to call tools."""

    weights: str
    engine: Engine
    untrained: bool


def load(
    weights: str, dtype: str | None, quantize: str | None, deadline: Deadline
) -> Generator[Event, None, Loaded]:
    """On llama.cpp wherever that can be given them."""
    precision = conversions.precision(dtype, quantize)
    path = yield from _fetch(weights, deadline, as_published=precision == conversions.USUAL)
    template = templates.read(path)
    engine: Engine
    if path.is_dir() and precision and template and architectures.recipe(path):
        file = yield from conversions.converted(path, weights, precision, deadline)
        engine = llama.load(file, template, deadline)
    elif path.is_dir():
        engine = _on_mistral(path, dtype, quantize)
    else:
        try:
            engine = llama.load(path, template, deadline)
        except NotLoadable as refusal:
            try:
                engine = _on_mistral(path, dtype, quantize)
            except ModelUnavailableError:
                raise refusal from None
    return Loaded(weights, engine, templates.is_untrained(template))


def _fetch(weights: str, deadline: Deadline, *, as_published: bool) -> Generator[Event, None, Path]:
    if as_published and weights in PUBLISHED and not weight_files.on_disk(weights):
        with contextlib.suppress(weight_files.HubError):
            return (yield from weight_files.fetch(PUBLISHED[weights], deadline))
    return (yield from weight_files.fetch(weights, deadline))


def _on_mistral(path: Path, dtype: str | None, quantize: str | None) -> Engine:
    if importlib.util.find_spec("mistralrs") is None:
        raise ModelUnavailableError(
            f"llama.cpp could not load {path}. Install mistralrs, or name a .gguf file."
        )
    return mistral.load(path, dtype, quantize)
