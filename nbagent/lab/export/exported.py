"""What goes into an export, and what comes of it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from nbagent.messages import Message


@dataclass(frozen=True, slots=True)
class Example:
    """One case of an evaluation. `messages` is the transcript of its one-shot run."""

    prompt: str
    messages: list[Message]
    passed: bool
    name: str


@dataclass(frozen=True, slots=True, repr=False)
class Exported:
    """The `files` that were written, what was `missing` from them and why, and `notes` to read."""

    files: list[Path]
    missing: dict[str, str]
    notes: list[str]

    def __repr__(self) -> str:
        missing = [f"Not carried: {name} ({why})." for name, why in self.missing.items()]
        return "\n".join([f"Wrote {', '.join(file.name for file in self.files)}.", *missing, *self.notes])
