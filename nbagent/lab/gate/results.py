"""The results files of the command: the one that it writes, and the baseline that it only reads."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nbagent import jsonl
from nbagent.errors import ConfigError
from nbagent.lab.evaluation.keys import digest
from nbagent.lab.evaluation.rows import Row
from nbagent.lab.evaluation.stored import FORMAT, Entry
from nbagent.storable import revive

# A row's key covers the agent too. This field lets another agent's run find the same case.
_CASE_DIGEST = "case_digest"


@dataclass(frozen=True, slots=True)
class Stored:
    """Only the files that the command wrote have a `case_digest`."""

    entry: Entry
    case_digest: str | None


def case_digest(row: Row) -> str:
    return digest(dict(row.case))


def read(path: Path) -> list[Stored]:
    """The last line of each key, oldest first. The file is neither locked nor changed."""
    found: dict[str, Stored] = {}
    for number, line in FORMAT.read(path):
        try:
            entry = revive(Entry, line)
            known = revive(str, line.get(_CASE_DIGEST, ""))
        except ValueError as error:
            raise jsonl.damaged(path, number, str(error)) from None
        found.pop(entry.key, None)
        found[entry.key] = Stored(dataclasses.replace(entry, run=entry.run.completed()), known or None)
    return list(found.values())


def draft_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


class Results:
    """Rows go to a draft, which takes the file's place once the run is whole.

    So the file always holds exactly one run, a failed run leaves the last one as it was, and no old answer
    is taken for a new one unless the user asks to `resume`.
    """

    def __init__(self, path: Path, variant: str, *, resume: bool) -> None:
        self.path, self.draft = path, draft_of(path)
        if path.exists() and (others := {each.entry.variant for each in read(path)} - {variant}):
            raise ConfigError(
                f"{path} holds the runs of {', '.join(sorted(others))}, which --results would replace. "
                "Name another file, or remove that one."
            )
        if self.draft.exists() and not resume:
            FORMAT.check(self.draft)
            with jsonl.open_locked(self.draft, wait=False):  # It may belong to a run that is under way.
                FORMAT.write(self.draft, [])
        elif resume and path.exists() and not self.draft.exists():
            jsonl.replace(self.draft, path.read_bytes())

    def finish(self, rows: Sequence[Row]) -> None:
        lines = {line.get("key"): line for _, line in FORMAT.read(self.draft)}
        whole = ({**lines[row.entry.key], "case": row.number, _CASE_DIGEST: case_digest(row)} for row in rows)
        FORMAT.write(self.path, whole)
        self.draft.unlink()
