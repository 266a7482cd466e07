"""Writing to the notebook for one prompt: through the plugin, or as far as a client without it allows."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator, Sequence

from IPython.core.interactiveshell import InteractiveShell

from nbagent.errors import ToolError
from nbagent.host import Ran
from nbagent.messages import Json
from nbagent.models.keys import map_text, masked
from nbagent.notebook.cells import Cells
from nbagent.notebook.document.reading import Reading
from nbagent.notebook.document.sources import Document
from nbagent.notebook.frontend.link import Link, PluginError, Refusal
from nbagent.render.displays import STANDS_FOR
from nbagent.render.formats import visible
from nbagent.tools.previews import charts
from nbagent.tools.saved_cells import joined

_MOST_OUTPUT_CHARS = 8_000_000
_NOT_READING = "The user has not let you read the notebook. They can, with %agent notebook on."


class CellEditor:
    """The host's `Editor`. It belongs to the cell that is running when it is made.

    `reading` is what the model was shown, if it may read the notebook.
    """

    def __init__(self, shell: InteractiveShell, cells: Cells, link: Link, reading: Reading | None) -> None:
        self._shell = shell
        self._link = link
        self._reading = reading
        # The plugin stamps each cell with these, to tell this run's from those of an earlier one.
        self._execution = cells.running.execution
        self._origin = {"prompt": cells.running.id, "run": str(self._execution)[-12:]}
        self._cells = cells
        self._proposed: dict[int, str] = {}
        self._offered: list[str] = []

    def __reduce__(self) -> tuple[object, ...]:
        return type(None), ()  # A copy of a message does not take the notebook with it.

    def check_place(self, after: int | None) -> None:
        if after is not None:
            self._id_of(after)

    def insert(self, kind: str, source: str, after: int | None, ran: Ran | None = None) -> str:
        outputs = list(self._outputs(ran)) if ran else []
        return self._insert(kind, source, after, outputs, self._shell.execution_count if ran else None)

    def insert_done(self, source: str, outputs: Sequence[Json]) -> None:
        """Code that ran earlier, with what it showed. Outputs too large for one message are left out."""
        fits = len(json.dumps(outputs)) <= _MOST_OUTPUT_CHARS
        self._insert("code", source, None, outputs if fits else (), None)

    def _insert(
        self, kind: str, source: str, after: int | None, outputs: Sequence[Json], count: int | None
    ) -> str:
        # What reorders or hides text could make the code differ from what the user reads.
        source = visible(masked(source)).strip("\n")
        if not self._link.is_there:
            return self._offer(kind, source)
        outputs = map_text(outputs, masked)
        place = {"after": None if after is None else self._id_of(after), **self._origin}
        _ask(self._link, "insert", kind=kind, source=source, outputs=outputs, count=count, **place)
        # A run that goes on after an answer has no end of its own cell left to wait for.
        in_own_cell = self._cells.running.execution == self._execution
        (self._link.tell_at_end if in_own_cell else self._link.tell)("tidy", **self._origin)
        return "It is now in the notebook."

    def propose(self, number: int, old: str, new: str) -> str:
        id = self._id_of(number)
        assert self._reading
        seen = self._reading.seen.get(number - 1)
        if seen is None:
            raise ToolError(f"Read cell {number} first. Prompts and hidden cells cannot be edited.")
        # Several edits of one cell add up to one proposal.
        source = self._proposed.get(number, seen)
        if (count := source.count(old) if old else 0) != 1:
            raise ToolError(
                f"`old` occurs {count} times in cell {number}. Give text that occurs exactly once."
            )
        edited = source.replace(old, visible(masked(new)))
        if edited == seen:
            raise ToolError("That would change nothing.")
        if not self._link.is_there or id is None:
            self._proposed[number] = edited
            return "No editor is connected, so the user can only copy it from this call."
        propose(self._link, id, seen, edited)
        self._proposed[number] = edited
        return f"It is shown as a diff under cell {number}."

    def _id_of(self, number: int) -> str | None:
        if self._reading is None:
            raise ToolError(_NOT_READING)
        slots = self._reading.document.slots
        if not 1 <= number <= len(slots):
            raise ToolError(f"The notebook's cells are numbered from 1 to {len(slots)}.")
        return slots[number - 1].id

    def _offer(self, kind: str, source: str) -> str:
        """Every client can take one code cell, which appears when the running cell ends."""
        if not self._cells.is_interactive:
            return "No editor is connected, so the user can only copy it from this call."
        self._offered.append(
            source if kind == "code" else "\n".join(f"# {line}" for line in source.split("\n"))
        )
        self._shell.set_next_input("\n\n".join(self._offered), replace=False)
        return "This editor takes only one code cell, so all that you add goes into it, below the prompt."

    def _outputs(self, ran: Ran) -> Iterator[Json]:
        if ran.record.printed:
            yield {"output_type": "stream", "name": "stdout", "text": ran.record.printed}
        if ran.value is not None and not charts.of_value(ran.value):
            formatter = self._shell.display_formatter
            data, metadata = formatter.format(ran.value) if formatter else ({}, {})
            count = self._shell.execution_count
            yield {
                "output_type": "execute_result",
                "data": data,
                "metadata": metadata,
                "execution_count": count,
            }
        shown = [each for each in ran.record.displays if STANDS_FOR not in each]
        for bundle in (
            *shown,
            *filter(charts.is_drawn, [*ran.record.charts, charts.of_value(ran.value) or {}]),
        ):
            yield {"output_type": "display_data", "data": bundle, "metadata": {}}


def code_cells(document: Document) -> dict[str, str]:
    """The sources of those that are not hidden, by id."""
    places = [place for place, slot in enumerate(document.slots) if not slot.is_hidden]
    try:
        cells = document.read(places, each=0, total=_MOST_OUTPUT_CHARS).values()
    except PluginError as error:
        raise ToolError(f"The notebook could not be read: {error}") from None
    return {cell["id"]: joined(cell["source"]) for cell in cells if cell["cell_type"] == "code"}


def propose(link: Link, id: str, old: str, new: str) -> None:
    """Show the edit as a diff under the cell. Only the user's click applies it."""
    lines = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=2, lineterm=""))[3:]
    _ask(link, "propose", id=id, old=old, new=new, diff=[" …" if each[0] == "@" else each for each in lines])


def _ask(link: Link, operation: str, **request: object) -> None:
    try:
        link.ask(operation, **request)
    except Refusal as error:
        raise ToolError(f"The notebook refused it, as {error}.") from None
    except PluginError as error:
        raise ToolError(f"It may not have reached the notebook. {error}") from None
