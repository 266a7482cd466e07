"""What a cell did to a conversation, as its output's metadata keeps it. `docs/cells.md` has the format."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import Literal

from nbagent.messages import Json
from nbagent.notebook.cell_text import typed_prompts
from nbagent.notebook.history.steps import Step
from nbagent.storable import plain, revive

VERSION = 1


@dataclass(frozen=True, slots=True)
class Entry:
    """A prompt's exchange, the rest of one that was `resumed`, or a `change` such as an undo.

    With `clears`, what stands above no longer counts, and the exchanges that it `brings` do; `cells` then
    has the cell of each. A change `removes` exchanges by key. An undo also keeps out whatever its `cells`
    above it ask later.

    `mark` is a checksum of what the output shows. `follows` is `chained` over the marks above as they
    were, so an editor can tell that an answer is stale. The prompt is not kept, since the cell has it:
    `asked` and `source` are short checksums of it and of the cell. It was `typed` if the cell has the
    magic, and `extended` if more was sent than was typed.
    """

    kind: Literal["prompt", "resumed", "change"]
    conversation: str
    key: str
    mark: int = 0
    follows: int | None = None
    clears: bool = False
    source: int = 0
    typed: bool = False
    asked: int = 0
    extended: bool = False
    resumes: str | None = None
    private: bool = False
    schemas_only: bool = False
    removes: tuple[str, ...] = ()
    brings: tuple[str, ...] = ()
    cells: tuple[str, ...] = ()
    steps: tuple[Step, ...] | None = None

    def fits(self, source: str) -> bool:
        """Whether a cell with this source still stands for it. A prompt may have been reworded."""
        return self.source == checksum(source) or (
            self.kind == "prompt" and self.typed and bool(typed_prompts(source))
        )

    def chained(self, above: int) -> int:
        """`plugin/src/stale.ts` does the same sum."""
        return ((0 if self.clears else above) * 31 + self.mark) % 2**32


class Unreadable(Exception):
    """A stored history is damaged or newer. The message says which, as a clause."""


def checksum(text: str) -> int:
    """Sixteen bits: enough to notice an edit, and too few to give away a text that was since removed."""
    return mark_of(text) & 0xFFFF


def mark_of(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def as_metadata(*entries: Entry) -> Json:
    """For `render.outputs.output`."""
    return {"history": {"version": VERSION, "entries": list(map(plain, entries))}} if entries else {}


def unchecked(history: object) -> list[Json]:
    """The entries of an output's stored history, as JSON. Raises `Unreadable`."""
    match history:
        case {"version": int(version)} if version > VERSION:
            raise Unreadable("a newer nbagent stored it")
        case {"version": 1, "entries": list(entries)} if all(isinstance(each, dict) for each in entries):
            return entries
    raise Unreadable("what its output stores is damaged")


def checked(data: Json) -> Entry:
    try:
        entry: Entry = revive(Entry, data)
    except ValueError:
        raise Unreadable("what its output stores is damaged") from None
    return entry
