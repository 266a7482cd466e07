"""How the kernels that `nbagent record` starts tell it which entries they used."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from nbagent import jsonl

# Names a copy of the notebook that is being recorded, with the outputs that it has so far.
NOTEBOOK_VARIABLE = "NBAGENT_NOTEBOOK"
VARIABLE = "NBAGENT_RECORDING_JOURNAL"
FORMAT = jsonl.Format("recording-journal", 1)


@dataclass(slots=True)
class Use:
    """What was done with one recording. `failure` is why its last write failed."""

    replayed: set[str] = field(default_factory=set)
    recorded: set[str] = field(default_factory=set)
    writable: bool = False
    failure: str = ""


def current() -> Path | None:
    """The journal to write to, if `nbagent record` started this process."""
    return Path(named) if (named := os.environ.get(VARIABLE)) else None


def write(journal: Path, recording: Path, **facts: object) -> None:
    with jsonl.open_locked(journal, wait=True) as file:
        FORMAT.append(file, [{"path": str(recording), **facts}])


def read(journal: Path, start: int = 0) -> dict[Path, Use]:
    """The use of each recording, from the line after `start` on."""
    uses: dict[Path, Use] = {}
    for _, line in FORMAT.read(journal)[start:]:
        use = uses.setdefault(Path(line["path"]), Use())
        use.writable |= line.get("writable", False)
        use.failure = line.get("failure", use.failure)
        for name in line.keys() & {"replayed", "recorded"}:
            getattr(use, name).add(line[name])
    return uses
