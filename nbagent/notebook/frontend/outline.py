"""The order of the notebook's cells, as the plugin tells it."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from nbagent.notebook.cells import Cells
from nbagent.notebook.frontend.link import Link, PluginError, Refusal
from nbagent.tools.saved_cells import has_hiding_comment


@dataclass(slots=True)
class Slot:
    """A cell. The plugin gives only the `id` of one that has nothing to do with nbagent.

    `histories` are what nbagent stored in its outputs, unchecked. A `queued` cell is about to run.
    """

    id: str | None
    kind: str = ""
    source: str = ""
    tagged: bool = False
    histories: Sequence[object] = ()
    queued: bool = False
    trusted: bool = False

    @property
    def is_hidden(self) -> bool:
        return self.tagged or has_hiding_comment(self.source)


@dataclass(frozen=True, slots=True)
class Outline:
    """`position` is the index of the running cell, or for a widget's callback, the end.

    `notebook` tells this notebook from others, `places` has each cell's index by its id, and `name` is
    that of the file.
    """

    slots: Sequence[Slot]
    position: int
    notebook: str
    places: dict[str | None, int]
    name: str


class Outlines:
    """Asks for the outline at most once for each run of a cell. `trouble` says why there was none."""

    def __init__(self, link: Link, cells: Cells) -> None:
        self.trouble = ""
        self._link = link
        self._cells = cells
        self._execution: object = None
        self._outline: Outline | None = None

    def current(self) -> Outline | None:
        running = self._cells.running
        if running.execution != self._execution:
            self._outline, self.trouble = None, ""
            try:
                self._outline = self._fetch(running.id) if self._link.is_there else None
            except Refusal as error:
                self.trouble = f"nbagent's plugin could not list the cells, as {error}."
            except PluginError as error:
                self.trouble = str(error)
            self._execution = running.execution
        return self._outline

    def _fetch(self, running: str | None) -> Outline:
        answer = self._cells.running.outline or self._link.ask("outline")
        slots = [Slot(cell) if isinstance(cell, str) else Slot(**cell) for cell in answer["cells"]]
        places = {slot.id: index for index, slot in enumerate(slots)}
        if running and running not in places:
            raise Refusal("this cell is no longer in the notebook")
        # A saved conversation should not give away where the notebook lies.
        notebook = hashlib.sha256(answer["path"].encode(errors="replace")).hexdigest()[:8]
        name = answer["path"].rpartition("/")[2]
        return Outline(slots, places.get(running, len(slots)), notebook, places, name)
