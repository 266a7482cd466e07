"""Putting the user's cells and the agent's work together as one notebook file."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nbagent.lab.analysis import nodes
from nbagent.lab.analysis.users_code import Stripper
from nbagent.lab.analysis.work import Piece, Work, Writer
from nbagent.lab.export import stamps
from nbagent.messages import Json, Message
from nbagent.models.keys import map_text, masked
from nbagent.render.document import inert_markdown
from nbagent.render.formats import visible
from nbagent.tools.saved_cells import joined
from nbagent.wording import plural

_UNDONE = "*A turn that was taken back ran this code, and what it changed was left as it was.*"
_LISTED = 10
_NOT_KEPT = ("nbagent", "trusted")
_SUFFIXED = re.compile(r"\b(result_\d+|file_\w+?)_\d+\b")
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
    """A cell of the user's, the exchanges that follow it, or both. `None` is an exchange that is left out.

    A cell that `may_be_copy` was inserted by nbagent or never ran. `lost` are the variables that the results
    of its prompts went to.
    """

    cell: Json | None
    asked: list[Asked | None] = field(default_factory=list)
    failed: bool = False
    may_be_copy: bool = False
    lost: Sequence[str] = ()


def write(
    path: Path, entries: Sequence[Entry], writer: Writer, as_python: Callable[[str], str], *, force: bool
) -> list[str]:
    """Gives notes on what was left out. Nothing runs. `as_python` translates IPython's magics."""
    stripper = Stripper(writer, as_python)
    parts: list[Json | Piece] = []
    may_be_copies: set[int] = set()
    for entry in entries:
        for name in entry.lost:
            stripper.lose(name)
        if entry.cell and (own := _own(entry.cell, stripper, failed=entry.failed)):
            if entry.may_be_copy and own["cell_type"] == "code":
                may_be_copies.add(len(parts))
            parts.append(own)
        for asked in entry.asked:
            stripper.latest = None
            if asked:
                work = writer.work(asked.conversation, asked.messages)
                for piece in work.pieces:
                    stripper.strip(piece)
                stripper.latest = work
                parts += [each for each in _told(asked, work) if not isinstance(each, Piece) or each.code]
                if asked.variable:
                    stripper.results[asked.variable] = work
    # Only now is it known which values need a name.
    pieces = [each for each in parts if isinstance(each, Piece)]
    cells = [each.cell() if isinstance(each, Piece) else each for each in parts]
    forms = _forms(pieces)
    cells = [cell for at, cell in enumerate(cells) if not (at in may_be_copies and _repeats(cell, forms))]
    stamps.write({path: _as_file(cells)}, force=force)
    return [*dict.fromkeys(each.trouble for each in pieces if each.trouble), *_notes(stripper)]


def _own(cell: Json, stripper: Stripper, *, failed: bool) -> Json | None:
    source = joined(cell["source"])
    metadata = {name: value for name, value in cell.get("metadata", {}).items() if name not in _NOT_KEPT}
    if cell["cell_type"] != "code":
        return {**cell, "source": source, "metadata": metadata}
    left_out = len(stripper.left_out)
    code = stripper.stripped(source)
    if not code.strip():
        return None
    outputs = list(filter(_is_plain, cell.get("outputs", ())))
    failed = failed or any(each["output_type"] == "error" for each in outputs)
    if failed:
        metadata["tags"] = list(dict.fromkeys([*metadata.get("tags", ()), nodes.EXPECTS_ERROR]))
    if len(stripper.left_out) > left_out or (failed and code != source):
        outputs = []  # They may have come from what is gone.
    return {**nodes.code(code, outputs), "metadata": metadata}


def _is_plain(output: Json) -> bool:
    return output.get("data") != {} and "nbagent" not in output.get("metadata", {})


def _told(asked: Asked, work: Work) -> list[Json | Piece]:
    if asked.is_undone:
        return [nodes.markdown(_UNDONE), *work.pieces] if work.pieces else []
    prompt = inert_markdown(asked.typed or work.prompt.text)
    if work.prompt.files:
        prompt += "\n\n" + inert_markdown(f"Attached: {', '.join(each.name for each in work.prompt.files)}")
    quoted = "\n".join(f"> {line}".rstrip() for line in f"**Prompt**\n\n{prompt}".split("\n"))
    rest = (nodes.markdown(inert_markdown(each)) if isinstance(each, str) else each for each in work.parts)
    return [nodes.markdown(quoted), *rest]


def _forms(pieces: Sequence[Piece]) -> list[str]:
    """How a copy of each may read, longest first."""
    codes = (code for each in pieces for code in (each.code, each.inline, each.assigned_to([each.name])))
    return sorted({_unnumbered(visible(code)) for code in codes}, key=len, reverse=True)


def _repeats(cell: Json, forms: Sequence[str]) -> bool:
    """Whether it holds the agent's code and nothing else, so that the code would run twice."""
    rest = _unnumbered(cell["source"])
    while rest and (form := next((each for each in forms if f"{rest}\n".startswith(f"{each}\n")), None)):
        rest = rest[len(form) :].strip()
    return not rest


def _unnumbered(code: str) -> str:
    """The same handle may have got another suffix in a copy: `result_1`, or `result_1_2`."""
    return _SUFFIXED.sub(r"\1", masked(code)).strip()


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
