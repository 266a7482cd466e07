"""Cases from a table: a CSV or a workbook. Cells are text, so "007" and "1.50" stay as written."""

from __future__ import annotations

import csv
import datetime
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from nbagent import delimited, host
from nbagent.errors import FileError
from nbagent.jsonl import damaged
from nbagent.optional import require

_TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|sum|summe|gesamt|totale|totaal|итого|合計|合计):?", re.IGNORECASE
)
_NUMBER = re.compile(r"[-+−($€£ ]*\d[\d,.'’\s]*[)%$€£]?")
_BRACKETED = re.compile(r"\(\D{1,20}\)|\[[^\"'\d\]]{1,20}\]")
_UNIT = re.compile(r"\S{0,10}")
_LABEL = re.compile(r"(?:[^\s.?!]{1,30}(?: [^\s.?!]{1,30}){0,2})?")
_USUAL_NAMES = {*delimited.PROMPT_HEADERS, "expected", "tools"}

# A row that is not blank, with its number in the file.
Line = tuple[int, list[str]]


def of_csv(path: Path, text: str) -> list[object]:
    previous = csv.field_size_limit(2**31 - 1)
    try:
        delimiter = delimited.layout_of(text).delimiter
        text = delimited.without_declaration(text)
        lines = _from_header(path, _lines(path, text, delimiter))
        if lines and len(lines[0][1]) == 1:  # Its first comma may come after what the layout looked at.
            delimiter = delimited.NO_DELIMITER
            lines = _lines(path, text, delimiter)
    finally:
        csv.field_size_limit(previous)
    for number, cells in lines:
        if any(cells[(width := len(lines[0][1])) :]):
            why = f"it has more cells than the header's {width}; text with a {delimiter!r} needs quotes"
            raise damaged(path, number, why)
    return _cases(path, lines)


def of_workbook(path: Path) -> list[object]:
    """From the sheet named "cases", else the first with a column such as "prompt", else the first."""
    sheets = _sheets(path)
    if not sheets:
        return []
    named = [name for name in sheets if name.strip().casefold() == "cases"]
    name = (named or [name for name in sheets if _has_usual_header(sheets[name])] or list(sheets))[0]
    if len(sheets) > 1 and not named:
        host.current().remark(
            f"{path.name} has {len(sheets)} sheets, and the cases were read from {name!r}. "
            "To use another, name it 'cases'."
        )
    return _cases(path, _from_header(path, sheets[name]))


def _has_usual_header(lines: list[Line]) -> bool:
    rows = [cells for _, cells in lines]
    return any(cell.casefold() in delimited.PROMPT_HEADERS for cell in rows[delimited.header_of(rows)])


def _sheets(path: Path) -> dict[str, list[Line]]:
    data = io.BytesIO(path.read_bytes())
    try:
        calamine = require("python_calamine", f"Reading {path.name}", "files")
    except ImportError as error:
        raise FileError(f"{error}, or save it as CSV UTF-8.") from None
    sheets = {}
    try:
        book = calamine.load_workbook(data)
        for each in book.sheets_metadata:
            if (each.visible, each.typ) == (
                calamine.SheetVisibleEnum.Visible,
                calamine.SheetTypeEnum.WorkSheet,
            ):
                rows = book.get_sheet_by_name(each.name).to_python(skip_empty_area=False)
                texts = ([_as_shown(cell) for cell in row] for row in rows)
                sheets[each.name] = [(number, cells) for number, cells in enumerate(texts, 1) if any(cells)]
    except calamine.PasswordError:
        raise FileError(f"{path} is encrypted. Save a copy without the password.") from None
    except calamine.CalamineError as error:
        raise FileError(
            f"{path} is damaged, or no workbook ({error!s:.100}). Save it again, or as CSV UTF-8."
        ) from None
    return {name: lines for name, lines in sheets.items() if lines}


def _as_shown(cell: object) -> str:
    """A workbook's cell without its format. Spreadsheets show 15 digits, and hide the rounding after them."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return str(cell).replace("\r\n", "\n").strip()


def _lines(path: Path, text: str, delimiter: str) -> list[Line]:
    # A marker is added as the last line. If it ends up inside a cell, a quote was never closed.
    reader = csv.reader(io.StringIO(f"{text}\n\x1a"), delimiter=delimiter, skipinitialspace=True)
    lines, start = [], 1
    for row in reader:
        if any(cells := [cell.strip().strip("\ufeff") for cell in row]):
            lines.append((start, cells))
        start = reader.line_num + 1
    number, last = lines.pop()
    if last != ["\x1a"]:
        raise damaged(path, number, "a quote is not closed")
    return lines


def _from_header(path: Path, lines: list[Line]) -> list[Line]:
    start = delimited.header_of([cells for _, cells in lines])
    if start:
        host.current().remark(
            f"{path.name}: row {lines[start][0]} was read as the column names, and those above as a title."
        )
    lines = lines[start:]
    if len(lines) > 2 and _is_second_header(lines[0][1], lines[1][1], [cells for _, cells in lines[2:]]):
        (first, upper), (second, lower), *body = lines
        names = _joined_names(upper, lower)
        host.current().remark(
            f"{path.name}: rows {first} and {second} were read together as the column names: "
            f"{', '.join(map(repr, filter(None, names))):.300}."
        )
        return [(second, names), *body]
    return lines


def _is_second_header(upper: list[str], lower: list[str], body: list[list[str]]) -> bool:
    """Whether `upper` names groups of columns, as merged cells leave them, and `lower` their members."""
    if not all(map(_LABEL.fullmatch, lower)) or any(map(_NUMBER.fullmatch, lower)):
        return False
    above, below = ({each.casefold() for each in row} for row in (upper, lower))
    pairs = list(itertools.zip_longest(upper, lower, fillvalue=""))
    has_groups = any(name and over in ("", before) for (before, _), (over, name) in itertools.pairwise(pairs))
    if has_groups:
        return bool(below & _USUAL_NAMES) or _stands_above_numbers(lower, body)
    return {"prompt", "expected"} <= below and "prompt" not in above


def _joined_names(upper: list[str], lower: list[str]) -> list[str]:
    """The lower name, after its group's if it is there twice."""
    names, group = [], ""
    for over, name in itertools.zip_longest(upper, lower, fillvalue=""):
        group = over or group
        names.append(f"{group} {name}".strip() if name and lower.count(name) > 1 else name or over)
    return names


def _cases(path: Path, lines: list[Line]) -> list[object]:
    if not lines:
        return []
    (first, header), *rest = lines
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise damaged(path, first, f"two columns are named {twice[0]!r:.60}")
    # Files that were joined repeat the header.
    body = [(number, cells + [""] * (len(header) - len(cells))) for number, cells in rest if cells != header]
    for number, what in _doubts(body):
        host.current().remark(
            f"{path.name}: row {number} looks like {what}, and was kept as a case. If it is none, delete it."
        )
    return [{name: cell for name, cell in zip(header, cells, strict=False) if name} for _, cells in body]


def _doubts(body: list[Line]) -> Iterator[tuple[int, str]]:
    """The rows that may belong to the sheet's layout. Only the person can tell."""
    if len(body) < 2:
        return
    if _is_units(body[0][1], [cells for _, cells in body[1:]]):
        yield body[0][0], "units or more column names"
    for number, cells in body[-3:]:  # Notes may follow it.
        if _TOTAL.fullmatch(next(filter(None, cells))):
            yield number, "a total"


def _is_units(first: list[str], others: list[list[str]]) -> bool:
    """Nothing but labels in brackets, or short labels of which one stands above numbers."""
    if all(map(_BRACKETED.fullmatch, filter(None, first))):
        return True
    if not all(map(_UNIT.fullmatch, first)) or any(map(_NUMBER.fullmatch, first)):
        return False
    return _stands_above_numbers(first, others)


def _stands_above_numbers(first: list[str], others: list[list[str]]) -> bool:
    below = (
        [cells[at] for cells in others if any(cells[at : at + 1])] for at, unit in enumerate(first) if unit
    )
    return any(column and all(map(_NUMBER.fullmatch, column)) for column in below)
