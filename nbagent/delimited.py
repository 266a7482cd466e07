"""How a table of text is laid out, as spreadsheets and people save it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

_DELIMITERS = ",;\t|"
_DECLARED = re.compile(r'"?sep=([,;\t|])"?[ ,;\t]*(?=\n)', re.IGNORECASE)
_SNIFFED_CHARS = 50_000


class Layout(NamedTuple):
    """`skipped` counts the records above the header, blank ones too."""

    delimiter: str
    skipped: int


def layout_of(text: str) -> Layout:
    """With the delimiter that the text declares, or else the one that gives most rows the header's width."""
    declared = _DECLARED.match(text)
    head = without_declaration(text)[:_SNIFFED_CHARS]

    def read(delimiter: str) -> tuple[tuple[int, int], Layout]:
        rows = list(csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True))
        start = header_of(rows)
        width = len(rows[start]) if rows else 0
        fitting = sum(len(row) == width for row in rows[start:] if any(map(str.strip, row)))
        return (fitting, width) if width > 1 else (0, 0), Layout(delimiter, start)

    return max(map(read, declared[1] if declared else _DELIMITERS), key=lambda pair: pair[0])[1]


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
