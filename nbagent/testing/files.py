"""Where a test keeps its recording."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path


def recording_path(module: Path, node_id: str) -> Path:
    """A name that is the test's alone, also on a file system that ignores case or bans `[`, `:` or `/`."""
    test = node_id.partition("::")[2].replace("::", ".")
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", test).strip("-")[:100]
    if name != test or not test.rpartition(".")[2].islower():
        name += "-" + hashlib.sha256(test.encode(errors="backslashreplace")).hexdigest()[:8]
    return module.parent / "recordings" / module.stem / f"{name}.jsonl"
