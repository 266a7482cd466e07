"""From what the cells did to the exchanges that a prompt follows. Exchanges are known by their keys here."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nbagent.notebook.history.entries import Entry

# The place of a change that has no cell, or whose cell is gone or says something else now.
TOP = -1


class Placed(NamedTuple):
    """An entry, with the index and the id of its cell."""

    place: int
    cell: str | None
    entry: Entry


class Before(NamedTuple):
    """The exchange that another was last seen to follow, and its cell."""

    key: str
    cell: str | None


@dataclass(frozen=True, slots=True)
class Order:
    """One conversation in one notebook.

    `standing` are the cells' entries from top to bottom, and `changes` all of its changes from oldest to
    newest. A `loose` exchange has no cell here: it came from the panel, Python or another notebook.
    """

    standing: Sequence[Placed]
    changes: Sequence[Placed]
    loose: Sequence[str]
    before: Mapping[str, Before | None]

    def taken_out(self, end: int) -> set[str]:
        """What was undone or reset, as a prompt in the cell at `end` finds it."""
        out: set[str] = set()
        for place, _, entry in self.changes:
            if place <= end:
                out = (out - set(entry.brings)) | set(entry.removes)
        return out

    def keys(self, end: int) -> list[str]:
        """The exchanges down to the cell at `end`, oldest first."""
        cells: dict[str, str | None] = {}
        is_afresh = False
        at_top = [each for each in self.changes if each.place == TOP]
        for place, cell, entry in [*at_top, *(each for each in self.standing if each.place <= end)]:
            if entry.clears:
                cells, is_afresh = dict.fromkeys(self._brought(entry, place)), entry.kind == "prompt"
            elif entry.cells:
                cells = {key: own for key, own in cells.items() if own not in entry.cells}
            if entry.kind == "prompt":
                cells.setdefault(entry.key, cell)
        out = self.taken_out(end)
        keys = [key for key in cells if key not in out]
        return self._with_loose(keys, (key for key in self.loose if key not in out), is_afresh)

    def _brought(self, entry: Entry, place: int) -> list[str]:
        """What a file brings of the cells below is left to those cells, which may since have run again."""
        below = {each.cell for each in self.standing if each.place > place and each.entry.kind == "prompt"}
        origins = dict(zip(entry.brings, entry.cells, strict=False))
        return [key for key in entry.brings if origins.get(key) not in below]

    def _with_loose(self, keys: list[str], loose: Iterable[str], is_afresh: bool) -> list[str]:
        """Each goes after the exchange that it followed, and is set aside when that one's cell runs again."""
        asking = {each.cell for each in self.standing if each.entry.kind == "prompt"}
        for key in loose:
            followed = self._followed(key, keys, asking)
            if key in keys:
                continue
            if followed in keys:
                keys.insert(keys.index(followed) + 1, key)
            elif followed is None and not is_afresh:
                keys.insert(0, key)
        return keys

    def _followed(self, key: str, keys: Collection[str], asking: Collection[str | None]) -> str | None:
        """The key of the exchange before this one, passing over those whose cells are gone."""
        before, passed = self.before.get(key), {key}
        while before and before.cell and before.cell not in asking and before.key not in keys:
            if before.key in passed:  # Cells that were moved can each have followed the other.
                return None
            passed.add(before.key)
            before = self.before.get(before.key)
        return before.key if before else None
