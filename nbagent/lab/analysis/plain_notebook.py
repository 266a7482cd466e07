"""Putting the user's cells and the agent's work together as one notebook file."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nbagent.lab.analysis import nodes
from nbagent.lab.analysis.users_code import Stripper
from nbagent.lab.analysis.work import Piece, Work, Writer
from nbagent.lab.export import stamps
from nbagent.lab.export.exported import Exported
from nbagent.messages import Json, Message
from nbagent.models.keys import map_text, masked
from nbagent.render.document import inert_markdown
from nbagent.tools.previews.charts import is_drawn
from nbagent.tools.saved_cells import HIDDEN_TAG, joined
from nbagent.wording import plural

_UNDONE = "*A turn that was taken back ran this code, and what it changed was left as it was.*"
_LISTED = 10
_KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}


@dataclass(frozen=True, slots=True)
class Asked:
    """An exchange. `typed` is its prompt before anything was filled in, and `variable` got its result."""

    conversation: str
    messages: Sequence[Message]
    typed: str = ""
    variable: str = ""
    is_undone: bool = False


@dataclass(slots=True)
class Entry:
    """A cell of the user's, with the exchanges that follow from it. `cell` is `None` if it has only prompts.

    A cell that `may_be_copy` was inserted by nbagent or never ran. `lost` are the variables that the results
    of its prompts went to.
    """

    cell: Json | None
    asked: list[Asked] = field(default_factory=list)
    failed: bool = False
    may_be_copy: bool = False
    lost: Sequence[str] = ()


def write(
    path: Path, entries: Sequence[Entry], writer: Writer, as_python: Callable[[str], str], *, force: bool
) -> Exported:
    """Nothing runs. `as_python` translates IPython's magics."""
    stripper = Stripper(writer, as_python)
    parts: list[Json | Piece] = []
    copies: list[Json] = []
    for entry in entries:
        for name in entry.lost:
            stripper.lose(name)
        # A cell that asks and then uses the answer needs the work first. Any other sets it up.
        uses_answer = entry.cell is not None and any(each.variable for each in entry.asked)
        own = [] if uses_answer else _own(entry, stripper)
        for asked in entry.asked:
            work = writer.work(asked.conversation, asked.messages)
            own += _told(asked, work)
            stripper.latest = work
            if asked.variable:
                stripper.results[asked.variable] = work
        own += _own(entry, stripper) if uses_answer else []
        copies += [each for each in own[:1] if entry.may_be_copy and isinstance(each, dict)]
        parts += own
    # Only now is it known which values need a name.
    pieces = [each for each in parts if isinstance(each, Piece)]
    cells = [
        each.cell() if isinstance(each, Piece) else each
        for each in parts
        if not (any(each is copy for copy in copies) and _repeats(each, pieces))
    ]
    stamps.write({path: _as_file(cells)}, force=force)
    return Exported([path], {}, [*dict.fromkeys(p.trouble for p in pieces if p.trouble), *_notes(stripper)])


def _own(entry: Entry, stripper: Stripper) -> list[Json | Piece]:
    if entry.cell is None:
        return []
    kind, source, metadata = (
        entry.cell["cell_type"],
        joined(entry.cell["source"]),
        entry.cell.get("metadata", {}),
    )
    metadata = {name: value for name, value in metadata.items() if name not in ("nbagent", "trusted")}
    if "tags" in metadata:
        metadata["tags"] = [tag for tag in metadata["tags"] if tag != HIDDEN_TAG]
    if kind != "code":
        return [{**entry.cell, "source": source, "metadata": metadata}]
    code = stripper.stripped(source)
    if not code.strip():
        return []
    # What a changed cell showed may not be what it would show now.
    outputs = list(filter(_is_plain, entry.cell.get("outputs", ()))) if code == source else []
    if code == source and (entry.failed or any(each["output_type"] == "error" for each in outputs)):
        metadata["tags"] = list(dict.fromkeys([*metadata.get("tags", ()), nodes.EXPECTS_ERROR]))
    return [{**nodes.code(code, outputs), "metadata": metadata}]


def _is_plain(output: Json) -> bool:
    data = output.get("data", {"text/plain": ""})
    return bool(data) and ("nbagent" not in output.get("metadata", {}) or is_drawn(data))


def _told(asked: Asked, work: Work) -> list[Json | Piece]:
    if asked.is_undone:
        return [nodes.markdown(_UNDONE), *work.pieces] if work.pieces else []
    prompt = inert_markdown(asked.typed or work.prompt.text)
    if work.prompt.files:
        prompt += "\n\n" + inert_markdown(f"Attached: {', '.join(each.name for each in work.prompt.files)}")
    quoted = "\n".join(f"> {line}".rstrip() for line in f"**Prompt**\n\n{prompt}".split("\n"))
    rest = (nodes.markdown(inert_markdown(each)) if isinstance(each, str) else each for each in work.parts)
    return [nodes.markdown(quoted), *rest]


def _repeats(cell: Json | Piece, pieces: Sequence[Piece]) -> bool:
    """Whether it holds the agent's code and nothing else, so that the code would run twice."""
    if isinstance(cell, Piece) or cell["cell_type"] != "code":
        return False
    rest = cell["source"].strip()
    forms = sorted(
        {form.strip() for each in pieces for form in (each.code, each.source)}, key=len, reverse=True
    )
    while rest and (form := next((each for each in forms if f"{rest}\n".startswith(f"{each}\n")), None)):
        rest = rest[len(form) :].strip()
    return not rest


def _as_file(cells: list[Json]) -> str:
    count = 0
    for number, cell in enumerate(cells, 1):
        cell["id"] = f"cell-{number}"
        if cell["cell_type"] == "code":
            count += 1
            for each in (cell, *(each for each in cell["outputs"] if "execution_count" in each)):
                each["execution_count"] = count
            cell["outputs"] = [
                {k: v for k, v in each.items() if k != "transient"} for each in cell["outputs"]
            ]
        cell["source"] = masked(cell["source"]).splitlines(keepends=True)
    metadata = {"exported_by": stamps.BLANK, "kernelspec": _KERNEL, "language_info": {"name": "python"}}
    notebook = {"metadata": metadata, "nbformat": 4, "nbformat_minor": 5, "cells": map_text(cells, masked)}
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def _notes(stripper: Stripper) -> list[str]:
    if not (lines := stripper.left_out):
        return []
    more = [f"  … and {len(lines) - _LISTED:,} more"] if lines[_LISTED:] else []
    heading = f"Left out, as it cannot run without nbagent: {plural(len(lines), 'statement')}."
    return [heading, *(f"  {line}" for line in lines[:_LISTED]), *more]
