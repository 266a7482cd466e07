"""The GGUF files that were made from safetensors weights. Each is made once, and kept in the hub's cache."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Generator
from pathlib import Path

from nbagent.errors import ModelUnavailableError
from nbagent.events import Event, Notice
from nbagent.models.deadline import Deadline
from nbagent.models.local.child import Child, Ended
from nbagent.results import Note

USUAL = "Q8_0"
# Raise it when the converter writes something else, so that no older file is used.
_VERSION = 1
_WRITTEN = ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0")
_BY_BITS = {"2": "Q4_0", "3": "Q4_0", "4": "Q4_0", "5": "Q5_0", "6": "Q8_0", "8": "Q8_0"}


def precision(dtype: str | None, quantize: str | None) -> str | None:
    """The nearest that the converter writes. `None` for a `quantize` that names no number of bits."""
    if quantize is None:
        # F16 overflows in Granite, and BF16 is the same size.
        return {"F16": "BF16", "BF16": "BF16", "F32": "F32"}.get(dtype or "", USUAL)
    if (name := str(quantize).upper()) in _WRITTEN:
        return name
    return _BY_BITS.get(found[0]) if (found := re.search(r"\d+", name)) else None


def converted(folder: Path, weights: str, kind: str, deadline: Deadline) -> Generator[Event, None, Path]:
    """The file for this folder as it is now, at this precision."""
    from huggingface_hub import cached_assets_path

    files = [each for each in sorted(folder.iterdir()) if each.suffix in (".safetensors", ".json", ".jinja")]
    state = [(str(each.resolve()), each.stat().st_size, each.stat().st_mtime_ns) for each in files]
    digest = hashlib.sha256(repr((_VERSION, state)).encode()).hexdigest()[:16]
    label = re.sub(r"[^\w.-]", "_", Path(weights).name)[:60]
    try:
        target = cached_assets_path("nbagent", "gguf", digest) / f"{label}-{kind}.gguf"
        if not target.exists():
            yield Notice(Note(f"Converting {weights} for llama.cpp. This happens once.", "download"))
            child = Child(
                "nbagent.models.local.converter",
                {"folder": str(folder), "target": str(target), "precision": kind},
            )
            child.wait(deadline)
            child.stop()
    except (Ended, OSError) as error:
        reason = str(error).rstrip(".") or "its process was ended, most likely for lack of memory"
        raise ModelUnavailableError(f"{weights} could not be converted: {reason}.") from None
    return target
