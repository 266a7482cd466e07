"""What to type when the embedded model cannot be used."""

from __future__ import annotations

import json
import os
import re
import sys
from importlib import metadata

from nbagent.models import keys

_DISTRIBUTION = "jupyter-nbagent"


def not_installed(reason: str) -> str:
    """The message for an environment without the `local` extra."""
    return (
        f"The embedded model is not installed ({reason}). Install it, and run this again:\n\n"
        f"    {install_line()}\n\n{other_models()}"
    )


def install_line() -> str:
    """The command that installs the extra. nbagent is on no index, so it names where nbagent came from."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    pip = "%pip" if "IPython" in sys.modules else f"{python} -m pip"
    return f"{pip} install {_requirement() or _libraries()}"


def _requirement() -> str | None:
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    try:
        origin = json.loads(metadata.distribution(_DISTRIBUTION).read_text("direct_url.json") or "")
        url = urlsplit(origin["url"])
    except (metadata.PackageNotFoundError, ValueError, LookupError, TypeError):
        return None
    folder = origin.get("subdirectory")
    vcs = origin.get("vcs_info")
    if url.scheme == "file":
        path = url2pathname(url.path)
        if not os.path.exists(path):
            return None
        if not vcs and (os.path.isdir(path) or not folder):
            editable = "-e " if origin.get("dir_info", {}).get("editable") else ""
            return f'{editable}"{os.path.join(path, folder) if folder else path}[local]"'
    source = re.sub(r"^(https?://)[^/]*@", r"\1", origin["url"])
    if vcs:
        source = f"{vcs['vcs']}+{source}@{vcs.get('requested_revision') or vcs['commit_id']}"
    if folder:
        source += f"#subdirectory={folder}"
    return f'"{_DISTRIBUTION}[local] @ {source}"'


def _libraries() -> str:
    """The extra's own requirements, for when nbagent's source is unknown or gone."""
    try:
        declared = metadata.requires(_DISTRIBUTION) or []
    except metadata.PackageNotFoundError:
        declared = []
    names = [line.split(";")[0].strip() for line in declared if re.search(r"extra == .local.", line)]
    return " ".join(
        f'"{name}"' for name in names or ["gguf", "huggingface-hub", "ml-dtypes", "safetensors", "xllamacpp"]
    )


def other_models() -> str:
    """`%agent model` lines, with the providers whose keys are set first."""
    found = keys.available()
    if found:
        names = ", ".join(f"{provider} ({variable})" for provider, variable, _ in found)
        lines = [f"Or choose another model. Keys are set for {names}:", ""]
        lines += [f"    %agent model {model}" for _, _, model in found]
    else:
        lines = ["Or choose another model. No provider's key is set, so give one first:", ""]
        lines += ["    %agent key anthropic", "    %agent model anthropic:claude-sonnet-5-5"]
    lines += ["", "A running Ollama needs no key:", "", "    %agent model ollama:qwen3"]
    return "\n".join(lines)
