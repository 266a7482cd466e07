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
    values = {name: _values(written[name]) for name in written}
    as_text = [name for name in written if any(map(_CODE.fullmatch, values[name]))]
    options: Json = {}
    if is_text:
        with_point = [name for name in written if all(map(_DECIMAL_POINT.fullmatch, values[name]))]
        with_comma = [name for name in written if all(map(_DECIMAL_COMMA.fullmatch, values[name]))]
        only_point, only_comma = set(with_point) - set(with_comma), set(with_comma) - set(with_point)
        numbers, thousands = with_point, ","
        if only_comma and not only_point and delimiter:
            numbers, thousands, options["decimal"] = with_comma, ".", ","
        is_settled = "decimal" in options or (not only_comma and (only_point or not delimiter))
        if is_settled and any(thousands in value for name in numbers for value in values[name]):
            options["thousands"] = thousands
            # pandas would take the mark out of 31.12.2024 and 1,2,3 too.
            others = (name for name in written if name not in numbers)
            as_text += [name for name in others if any(thousands in value for value in values[name])]
    if as_text:
        options["dtype"] = dict.fromkeys(as_text, "str")
    return options


def tidying(written: Any, table: Any) -> Iterator[tuple[str, Json]]:
    """The DataFrame methods, with their arguments, that remove what is only the sheet's layout."""
    if margins := [name for name in written if _UNNAMED.fullmatch(str(name)) and not written[name].count()]:
        yield "drop", {"columns": margins}
    if len(rows := written.dropna(how="all")) < len(written) and len(written.columns) > 1:
        yield "dropna", {"how": "all", "ignore_index": True}
        # The empty rows have made objects of truth values, and floats of whole numbers.
        yield "infer_objects", {}
        floats = (name for name in table.select_dtypes("float") if 0 < rows[name].count() == len(rows))
        if whole := [name for name in floats if all(map(_WHOLE.fullmatch, _values(rows[name])))]:
            yield "astype", {"dtype": dict.fromkeys(whole, "int64")}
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
        if odd := _spoils_numbers(_values(table[name])):
            yield f"Column {name!r} is kept as text, because of values such as {odd!r:.40}."
    if options.get("sep") == ";" and "decimal" not in options:
        marked = [value for name in written for value in _values(written[name]) if _has_point(value)]
        if marked and all(map(_AMBIGUOUS.fullmatch, marked)):
            yield f"The point in {marked[0]} is read as a decimal point, though it may mark thousands."


def _spoils_numbers(values: list[str]) -> str | None:
    """If most of the values are meant as numbers, the first that pandas does not take for one."""
    first = values[:_MOST_LOOKED_AT]
    numbers = [each for each in first if _NUMBER_LIKE.fullmatch(each) and not _DOTTED_DATE.fullmatch(each)]
    if 2 * len(numbers) <= len(first) or any(map(_CODE.fullmatch, first)):
        return None
    return next(itertools.filterfalse(_is_plain_number, values), None)


def _is_plain_number(value: str) -> bool:
    return value.isascii() and "," not in value and bool(_DECIMAL_POINT.fullmatch(value))


def _has_point(value: str) -> bool:
    return "." in value and _is_plain_number(value)


def _values(column: Any) -> list[str]:
    return [str(value).strip() for value in column.dropna().unique().tolist()]
