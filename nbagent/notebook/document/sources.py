"""The notebook's cells, from the best source that the client has: the editor, the saved file, or what ran."""

from __future__ import annotations

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

from nbagent.messages import Json
from nbagent.notebook.cells import Cells, RanCell
from nbagent.notebook.frontend.link import Link
from nbagent.notebook.frontend.outline import Outline, Slot
from nbagent.recording.journal import NOTEBOOK_VARIABLE
from nbagent.tools.saved_cells import is_tagged, joined

_NBVAL_TEST = re.compile(r"(?P<path>.*\.ipynb)::Cell (?P<number>\d+)")


class Document(ABC):
    """`position` is the index of the running cell. `origin` tells the user where the cells are read from."""

    # False if it knows nothing of Markdown cells, tags and most outputs.
    is_whole = True

    def __init__(self, slots: Sequence[Slot], position: int, origin: str) -> None:
        self.slots = slots
        self.position = position
        self.origin = origin

    @abstractmethod
    def read(self, places: Sequence[int], *, each: int, total: int) -> dict[int, Json]:
        """These cells as a notebook file has them, by index.

        It may cut an output to `each` characters, and stop once it has `total`. May raise `PluginError`.
        """

    @abstractmethod
    def figures(self, places: Sequence[tuple[int, int]]) -> list[Json | None]:
        """The data of these outputs, each given by its cell's index and its own."""

    @abstractmethod
    def whole(self) -> list[Json]:
        """Every cell with its outputs, as far as those can be had. May raise `PluginError`."""

    def hides(self, cell: RanCell) -> bool:
        if Slot(cell.id, "code", cell.source).is_hidden:
            return True
        hidden = (slot for slot in self.slots if slot.is_hidden)
        return any(
            (cell.id and slot.id == cell.id) or slot.source.strip() == cell.source.strip() for slot in hidden
        )


class InEditor(Document):
    def __init__(self, link: Link, outline: Outline) -> None:
        super().__init__(outline.slots, outline.position, "as they stand in the editor")
        self._link = link
        self._places = outline.places

    def read(self, places: Sequence[int], *, each: int, total: int) -> dict[int, Json]:
        ids = [self.slots[place].id for place in places]
        cells = self._link.ask("read", ids=ids, each=each, total=total) if ids else []
        return {self._places[cell["id"]]: cell for cell in cells}

    def figures(self, places: Sequence[tuple[int, int]]) -> list[Json | None]:
        # A few at a time, so that no answer is too large for the server.
        wanted = [(self.slots[cell].id, output) for cell, output in places]
        return [
            found
            for start in range(0, len(wanted), 4)
            for found in self._link.ask("figures", places=wanted[start : start + 4])
        ]

    def whole(self) -> list[Json]:
        ids, cells = [slot.id for slot in self.slots], list[Json | None]()
        while len(cells) < len(ids):
            cells += self._link.ask("whole", ids=ids[len(cells) :])
        return list(filter(None, cells))


class Held(Document):
    """Cells that are in memory whole. `path` is the file that they are from."""

    def __init__(self, cells: list[Json], position: int, origin: str, path: Path | None = None) -> None:
        super().__init__(list(map(_slot, cells)), position, origin)
        self.path = path
        self._cells = cells

    def whole(self) -> list[Json]:
        return self._cells

    def read(self, places: Sequence[int], *, each: int, total: int) -> dict[int, Json]:
        return {place: self._cells[place] for place in places}

    def figures(self, places: Sequence[tuple[int, int]]) -> list[Json | None]:
        return [self._cells[cell]["outputs"][output]["data"] for cell, output in places]


class Ran(Held):
    is_whole = False

    def __init__(self, ran: Sequence[RanCell]) -> None:
        cells = [
            {"id": each.id, "cell_type": "code", "source": each.source, "outputs": _error(each)}
            for each in ran
        ]
        origin = "that ran in this kernel, since it cannot see the notebook's Markdown, outputs or tags"
        super().__init__(cells, len(cells), origin)


def _error(cell: RanCell) -> list[Json]:
    if not cell.error:
        return []
    message = cell.error.rpartition(f"{cell.error_name}: ")[2] if f"{cell.error_name}: " in cell.error else ""
    return [{"output_type": "error", "ename": cell.error_name, "evalue": message.strip()}]


def saved(shell: InteractiveShell, cells: Cells, *, containing: str = "") -> Held | None:
    """The file that the client names, if it can be read, has this text, and is this notebook."""
    test = _NBVAL_TEST.match(os.environ.get("PYTEST_CURRENT_TEST", ""))
    names = (
        os.environ.get(NOTEBOOK_VARIABLE),
        test and Path(test["path"]).name,
        shell.user_ns.get("__vsc_ipynb_file__"),
        os.environ.get("JPY_SESSION_NAME"),
    )
    for name in (each for each in names if isinstance(each, str) and each.endswith(".ipynb")):
        # A relative name is from the server's root, and the kernel starts in the notebook's folder.
        path = Path(name) if Path(name).is_absolute() else Path(shell.starting_dir, Path(name).name)
        try:
            content = path.read_bytes()
            found = json.loads(content)["cells"] if containing.encode() in content else []
            position = _position(list(map(_slot, found)), cells, int(test["number"]) if test else None)
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            continue
        if position is not None:
            return Held(found, position, f"of {path.name} as it was last saved", path)
    return None


def _position(slots: list[Slot], cells: Cells, code_number: int | None) -> int | None:
    """Where the running cell is. `None` if the file seems to be some other notebook."""
    running = cells.running
    code = [place for place, slot in enumerate(slots) if slot.kind == "code"]
    if own := [place for place in code if running.id and slots[place].id == running.id]:
        return own[0]
    last = next((place for ran in reversed(cells.ran) for place in code if _is(slots[place], ran)), None)
    alike = [place for place in code if slots[place].source.strip() == running.source.strip()]
    if code_number is not None and code[code_number : code_number + 1] and code[code_number] in alike:
        return code[code_number]
    if alike:
        return next((place for place in alike if last is None or place > last), alike[-1])
    # A cell that is not saved yet most likely follows the one that ran before it.
    return last + 1 if last is not None and cells.is_interactive else None


def _is(slot: Slot, ran: RanCell) -> bool:
    return bool(ran.id and slot.id == ran.id) or slot.source.strip() == ran.source.strip()


def _slot(cell: Json) -> Slot:
    return Slot(cell.get("id"), cell["cell_type"], joined(cell["source"]), is_tagged(cell))
