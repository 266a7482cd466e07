"""The notebook's cells, each with its last run in this kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nbagent.messages import Json
from nbagent.notebook.chronicle import Happened
from nbagent.tools.saved_cells import joined


class Standing(NamedTuple):
    """`ran` is `None` for a cell that has not run here. One that is gone has no `cell`."""

    cell: Json | None
    ran: Happened | None


def in_editor(cells: Sequence[Json], history: Sequence[Happened]) -> Iterator[Standing]:
    """The editor's cells are the notebook, whatever ran."""
    return _lined_up(cells, history, knows_ids=True)


def from_file(cells: Sequence[Json], history: Sequence[Happened]) -> Iterator[Standing]:
    """The saved cells, if there are any, brought up to date by what has run or been deleted."""
    for cell, ran in _lined_up(cells, history, knows_ids=False):
        if ran and ran.is_deleted:
            yield Standing(None, ran)
        elif ran and (cell is None or not _is_alike(cell, ran)):
            metadata = cell.get("metadata", {}) if cell else {}
            yield Standing(
                {"id": ran.id, "cell_type": "code", "source": ran.source, "metadata": metadata}, ran
            )
        else:
            yield Standing(cell, ran)


def _lined_up(cells: Sequence[Json], history: Sequence[Happened], *, knows_ids: bool) -> Iterator[Standing]:
    """A run that has no cell follows the run before it. VS Code's ids are not those of the file."""
    places = {cell["id"]: at for at, cell in enumerate(cells) if cell.get("id")}
    by_id = {places[ran.id]: ran for ran in history if ran.id in places}
    by_source: dict[str, list[int]] = {}
    for at, cell in enumerate(cells):
        if cell["cell_type"] == "code":
            by_source.setdefault(joined(cell["source"]).strip(), []).append(at)
    matched: dict[int, Happened] = {}
    following: dict[int, list[Happened]] = {}
    last = -1
    for ran in history:
        alike = [] if ran.id and knows_ids else by_source.get(ran.source.strip(), [])
        free = [at for at in alike if at not in matched and at not in by_id]
        if ran.id in places:
            last = places[ran.id]
        elif free or (alike and not ran.id):  # With no id, the same source again is the same cell again.
            last = (free or alike)[0]
        else:
            following.setdefault(last, []).append(ran)
            continue
        matched[last] = ran
    matched |= by_id
    yield from (Standing(None, ran) for ran in following.get(-1, ()))
    for at, cell in enumerate(cells):
        yield Standing(cell, matched.get(at))
        yield from (Standing(None, ran) for ran in following.get(at, ()))


def _is_alike(cell: Json, ran: Happened) -> bool:
    return joined(cell["source"]).strip() == ran.source.strip()
