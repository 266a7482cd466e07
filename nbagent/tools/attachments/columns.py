"""How pandas should read a table's columns, and what it may have misread.

`written` is always the table with every cell as text, and `table` the same one as pandas typed it.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

from nbagent.messages import Json

# As a number, a postcode would lose its zero, and a card's number its last digits.
_CODE = re.compile(r"0\d+|\d{16,}")
_WHOLE = re.compile(r"[-+]?\d+")
_TRUTH = re.compile(r"True|False")
_DECIMAL_POINT = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(,\d{3})+)?(\.\d+)?([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?")
# One of these is a thousand times more in some countries than in others.
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER_LIKE = re.compile(r"[-+−($€£]*\d[\d,.'’\s]*[-)%$€£]?")
_DOTTED_DATE = re.compile(r"\d+\.\d\d?\.\d+")
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_UNNAMED = re.compile(r"Unnamed: \d+")
_MOST_LOOKED_AT = 1000


def options_for(written: Any, delimiter: str | None, *, is_text: bool) -> Json:
    """The options of `read_csv` or `read_excel`. Only a file that `is_text` has a notation for numbers."""
    cells = {name: _lines(written[name]) for name in written}
    options = _notation(cells, delimiter) if is_text else {}
    as_text = [name for name in cells if _any_is(_CODE, cells[name])]
    if mark := options.get("thousands"):
        # pandas would take the mark out of 31.12.2024 and 1,2,3 too.
        number = _DECIMAL_POINT if mark == "," else _DECIMAL_COMMA
        as_text += [name for name in cells if mark in cells[name] and not _all_are(number, cells[name])]
    if as_text:
        options["dtype"] = dict.fromkeys(as_text, "str")
    return options


def _notation(cells: dict[str, str], delimiter: str | None) -> Json:
    """The decimal and thousands marks, where the numbers leave no doubt of them."""
    with_comma = [each for each in cells.values() if "," in each and _all_are(_DECIMAL_COMMA, each)]
    only_comma = any(not _all_are(_DECIMAL_POINT, each) for each in with_comma)
    has_thousands = any("," in each and _all_are(_DECIMAL_POINT, each) for each in cells.values())
    if not (only_comma or has_thousands):
        return {}
    if not delimiter:  # Commas between the cells mean a country that has the decimal point.
        return {} if only_comma else {"thousands": ","}
    only_point = any(
        _all_are(_DECIMAL_POINT, each) and not _all_are(_DECIMAL_COMMA, each) for each in cells.values()
    )
    if only_point == only_comma:
        return {}
    if only_point:
        return {"thousands": ","}
    if any("." in each and _all_are(_DECIMAL_COMMA, each) for each in cells.values()):
        return {"decimal": ",", "thousands": "."}
    return {"decimal": ","}


def tidying(written: Any, table: Any) -> Iterator[tuple[str, Json]]:
    """The DataFrame methods, with their arguments, that remove what is only the sheet's layout."""
    if margins := [name for name in written if _UNNAMED.fullmatch(str(name)) and not written[name].count()]:
        yield "drop", {"columns": margins}
    if len(rows := written.dropna(how="all")) < len(written) and len(written.columns) > 1:
        yield "dropna", {"how": "all", "ignore_index": True}
        # The empty rows have made objects or floats of truth values, and floats of whole numbers.
        yield "infer_objects", {}
        floats = (name for name in table.select_dtypes("float") if 0 < rows[name].count() == len(rows))
        types = {
            name: dtype
            for name in floats
            for dtype, pattern in (("int64", _WHOLE), ("bool", _TRUTH))
            if _all_are(pattern, _lines(rows[name]))
        }
        if types:
            yield "astype", {"dtype": types}
    names = {name: name.strip() for name in written if isinstance(name, str) and name.strip() not in written}
    if names and len(set(names.values())) == len(names):
        yield "rename", {"columns": names}


def doubts(written: Any, table: Any, options: Json) -> Iterator[str]:
    """What would make a sum wrong, and only the person can settle."""
    if table.empty:
        return
    if any(_TOTAL.fullmatch(str(cell).strip()) for cell in table.iloc[-1]):
        yield "The last row looks like a total, and is kept as a row."
    if sum(bool(_UNNAMED.fullmatch(str(name))) for name in table) > 1:
        yield "Several columns have no name, so the header may be missing or have two rows."
    if all(_is_plain_number(str(name)) for name in table):
        yield "The first row is taken as the header, though it holds only numbers."
    for name in table.select_dtypes(["object", "string"]):
        if odd := _spoils_numbers(table[name].dropna()):
            yield f"Column {name!r} is kept as text, because of values such as {odd!r:.40}."
    if options.get("sep") == ";" and "decimal" not in options:
        marked = [value for name in written for value in _first(written[name]) if _has_point(value)]
        if marked and all(map(_AMBIGUOUS.fullmatch, marked)):
            yield f"The point in {marked[0]} is read as a decimal point, though it may mark thousands."


def _spoils_numbers(column: Any) -> str | None:
    """If most of the values are meant as numbers, the first that pandas does not take for one."""
    first = _first(column)
    numbers = [each for each in first if _NUMBER_LIKE.fullmatch(each) and not _DOTTED_DATE.fullmatch(each)]
    if 2 * len(numbers) <= len(first) or any(map(_CODE.fullmatch, first)):
        return None
    return next(itertools.filterfalse(_is_plain_number, (str(each).strip() for each in column)), None)


def _is_plain_number(value: str) -> bool:
    return value.isascii() and "," not in value and bool(_DECIMAL_POINT.fullmatch(value))


def _has_point(value: str) -> bool:
    return "." in value and _is_plain_number(value)


def _first(column: Any) -> list[str]:
    return [str(value).strip() for value in column.dropna().head(_MOST_LOOKED_AT).unique()]


def _lines(written: Any) -> str:
    """A column with each cell after a line break, since one search is far faster than one for each cell."""
    return "\n".join(["", *written.dropna().tolist()])


def _any_is(pattern: re.Pattern[str], lines: str) -> bool:
    return bool(re.search(rf"\n(?:{pattern.pattern}) *$", lines, re.MULTILINE))


def _all_are(pattern: re.Pattern[str], lines: str) -> bool:
    return not re.search(rf"\n(?!(?:{pattern.pattern}) *$)", lines, re.MULTILINE)
