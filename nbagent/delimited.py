"""How a table of text is laid out, as spreadsheets and people save it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

NO_DELIMITER = "\x1f"
PROMPT_HEADERS = ("prompt", "prompts", "question", "questions", "input", "query", "text")

_DELIMITERS = ",;\t|"
_DECLARED = re.compile(r'"?sep=([,;\t|])"?[ ,;\t]*(?=\n)', re.IGNORECASE)
_SNIFFED_CHARS = 50_000


class Layout(NamedTuple):
    """`skipped` counts the records above the header, blank ones too."""

    delimiter: str
    skipped: int


def layout_of(text: str) -> Layout:
    """With the delimiter that the text declares, or else the one that gives most rows the header's width.

    One column whose text holds commas or the like gets `NO_DELIMITER`.
    """
    declared = _DECLARED.match(text)
    head = without_declaration(text)[:_SNIFFED_CHARS]

    def read(delimiter: str) -> tuple[tuple[int, int], Layout]:
        rows = list(csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True))
        start = header_of(rows)
        width = len(rows[start]) if rows else 0
        fitting = sum(len(row) == width for row in rows[start:] if any(map(str.strip, row)))
        return (fitting, width) if width > 1 else (0, 0), Layout(delimiter, start)

    layout = max(map(read, declared[1] if declared else _DELIMITERS), key=lambda pair: pair[0])[1]
    rows = list(csv.reader(io.StringIO(head), delimiter=layout.delimiter))
    first = next((at for at, row in enumerate(rows) if any(map(str.strip, row))), 0)
    if any(len(row) > 1 for row in rows) and _is_one_column(rows[first:]):
        return Layout(NO_DELIMITER, first)
    return layout


def _is_one_column(rows: list[list[str]]) -> bool:
    """Whether the first row names the only column. If not, it is a wider header or the title above one."""
    if len(rows[0]) != 1:
        return False
    name, start = rows[0][0].strip(), header_of(rows)
    if name.casefold() in PROMPT_HEADERS or start == 0:
        return True
    is_punctuated = any(cell.startswith(" ") for cell in rows[start][1:])
    has_sentence = any(len(cell.split()) > 2 or cell.endswith(("?", "!", ".")) for cell in rows[start])
    return is_punctuated and (has_sentence or len(name.split()) == 1)


def without_declaration(text: str) -> str:
    """Excel's `sep=;` goes, and its line stays."""
    declared = _DECLARED.match(text)
    return text[declared.end() :] if declared else text


def header_of(rows: Sequence[Sequence[str]]) -> int:
    """The index of the header, below any blank rows, and the titles above a table of several columns."""
    filled = {at: [cell.strip() for cell in row if cell.strip()] for at, row in enumerate(rows)}
    used = [at for at, cells in filled.items() if cells]
    wide = [at for at in used if len(filled[at]) > 1]
    if not used or filled[used[0]][0].casefold() == "prompt" or 2 * len(wide) < len(used):
        return used[0] if used else 0
    return wide[0]
