"""Where the embedded model's weights come from: a folder, a GGUF file, the hub's cache or the hub."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Generator
from pathlib import Path

from nbagent.errors import ModelUnavailableError
from nbagent.events import Event, Notice
from nbagent.models.deadline import Deadline
from nbagent.results import Note

_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:/(?P<gguf>.+\.gguf))?")
# Repositories also hold other formats, training logs and copies in subfolders.
_NEEDED = re.compile(
    r"model[^/]*\.safetensors(\.index\.json)?|(generation_|tokenizer_)?config\.json|tokenizer\.json"
    r"|special_tokens_map\.json|chat_template\.(jinja|json)"
)
_HUB_TIMEOUT = 15


class HubError(ModelUnavailableError):
    """The hub refused the weights, or could not be reached."""


def on_disk(weights: str) -> Path | None:
    """The folder or GGUF file, if it is all here. Never uses the network."""
    path = Path(os.path.expanduser(weights))
    if os.path.exists(path):
        if lack := _lack(path):
            raise ModelUnavailableError(
                f"{weights} {lack}. Name a .gguf file, or a folder with config.json, tokenizer.json "
                "and .safetensors files."
            )
        return path.resolve() if path.is_dir() else path.absolute()
    name = _HUB_NAME.fullmatch(weights)
    if not name:
        raise ModelUnavailableError(
            f"{weights!r} is not a folder, a .gguf file or a hub name such as Qwen/Qwen3-0.6B."
        )

    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name["repo"], name["gguf"] or "config.json")
    except ValueError as error:
        raise ModelUnavailableError(f"{weights!r} is not a hub name: {error}") from error
    if not isinstance(cached, str):
        return None
    path = Path(cached) if name["gguf"] else Path(cached).parent
    return None if _lack(path) else path


def fetch(weights: str, deadline: Deadline) -> Generator[Event, None, Path]:
    """Return the weights' path. A download is announced, and shows the hub's progress bars."""
    if path := on_disk(weights):
        return path

    from huggingface_hub import hf_hub_download

    name = _HUB_NAME.fullmatch(weights)
    assert name
    sizes = _listing(name["repo"], name["gguf"])
    gigabytes = round(sum(size or _size(name["repo"], file) for file, size in sizes.items()) / 1e9, 1)
    label = f"{weights} ({gigabytes} GB)" if gigabytes else weights
    yield Notice(Note(f"Downloading {label}. This happens once.", "download"))
    # One file at a time and on this thread, so that an interrupt stops it. The configuration comes
    # last, because `on_disk` looks for it first.
    for file in sorted(sizes, key=lambda file: file == "config.json"):
        deadline.check()
        try:
            last = Path(hf_hub_download(name["repo"], file))
        except Exception as error:
            raise HubError(f"The download of {label} failed: {_reason(error)}.") from error
    return last if name["gguf"] else last.parent


def _listing(repo: str, gguf: str | None) -> dict[str, int]:
    """The files to download, with their sizes."""
    from huggingface_hub import model_info

    try:
        files = model_info(repo, files_metadata=True, timeout=_HUB_TIMEOUT).siblings or []
    except Exception as error:  # The hub's client has changed its HTTP library, and so its errors.
        raise HubError(f"{repo} could not be had from the hub: {_reason(error)}.") from error
    sizes = {file.rfilename: file.size or 0 for file in files}
    if gguf in sizes:
        return {gguf: sizes[gguf]}
    needed = {file: size for file, size in sizes.items() if _NEEDED.fullmatch(file)}
    has_tensors = any(file.endswith(".safetensors") for file in needed)
    if not gguf and {"config.json", "tokenizer.json"} <= needed.keys() and has_tensors:
        return needed
    choices = [file for file in sizes if file.endswith(".gguf")]
    hint = f" Name one of its files, such as local:{repo}/{choices[0]}." if choices else ""
    raise HubError(f"{repo} has no {gguf or 'safetensors weights with a tokenizer.json'}.{hint}")


def _size(repo: str, file: str) -> int:
    """Of a file that a mirror of the hub lists without one. 0 if it is small or cannot be learnt."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    if file.endswith((".safetensors", ".gguf")):
        with contextlib.suppress(Exception):  # The download then says what is wrong.
            return get_hf_file_metadata(hf_hub_url(repo, file), timeout=_HUB_TIMEOUT).size or 0
    return 0


def _reason(error: Exception) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        return f"it answered {status}, so the name is wrong or access is closed"
    if status:
        return f"it answered {status}"
    return str(error).strip().split("\n")[0].rstrip(".") or repr(error)


def _lack(path: Path) -> str:
    """Why `path` cannot be loaded; empty if it looks whole."""
    if not path.is_dir():
        return "" if path.suffix == ".gguf" else "is not a .gguf file"
    needed = ["config.json", "tokenizer.json"]
    index = path / "model.safetensors.index.json"
    if index.exists():
        try:
            needed += sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return f"has a damaged {index.name}"
    elif not any(path.glob("*.safetensors")):
        needed.append("model.safetensors")
    return next((f"has no {file}" for file in needed if not (path / str(file)).exists()), "")
