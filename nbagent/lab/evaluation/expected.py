"""What a check expects of one case: a template's value, which may be a list of alternatives."""

from __future__ import annotations

import datetime
import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from nbagent import syntax
from nbagent.lab.evaluation.cases import Case, as_text, fill

_ONE_COLUMN = re.compile(r"\{([^{}\n]+)\}")


def template_of(given: object) -> str:
    """What was given to a check, as the one text that is validated and keyed. A list becomes JSON."""
    given = _plain(given)
    texts = _alternatives(given)
    return _as_json(texts) if isinstance(given, list) or len(texts) > 1 else texts[0]


def is_one_column(template: str) -> bool:
    return bool(_ONE_COLUMN.fullmatch(template))


def value_of(template: Any, case: Case) -> Any:
    """A lone `{column}` gives the cell as it is. Other text is filled in, inside lists and dicts too."""
    if isinstance(template, Mapping):
        return {key: value_of(each, case) for key, each in template.items()}
    if isinstance(template := _plain(template), list):
        return [value_of(each, case) for each in template]
    if not isinstance(template, str):
        return template
    column = _ONE_COLUMN.fullmatch(template)
    if column and case.has(column[1]):
        return _plain(case[column[1]])
    return fill(template, case)


def alternatives(template: str, case: Case) -> list[str]:
    """The texts of which any one is right."""
    if isinstance(listed := decoded(template), list):
        return _alternatives(value_of(listed, case))
    value = value_of(template, case)
    return _alternatives(listed if isinstance(listed := decoded(value), list) else value)


def as_written(template: str, case: Case) -> str:
    """The expected value as one text. If that is a list, a right answer may be the list itself."""
    return spellings(value_of(template, case))[0]


def spellings(value: Any) -> list[str]:
    """One value as text. Python makes 36.900000000000006 of 12.3 * 3, for which 36.9 is right too."""
    if isinstance(value, list):
        return [_as_json(value)]
    if isinstance(value, float) and math.isfinite(value) and (rounded := float(f"{value:.15g}")) != value:
        return [as_text(value), as_text(rounded)]
    return [str(value) if isinstance(value, Decimal | datetime.date) else as_text(value)]


def decoded(value: Any) -> Any:
    """The list or dict that a cell of text holds, as JSON or as pandas writes one. Else the value itself."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    for read in (json.loads, syntax.literal):
        try:
            found = read(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return found if isinstance(found, list | dict) else value
    return value


def _plain(value: Any) -> Any:
    """NumPy's arrays and numbers, tuples and sets, as Python's lists and numbers."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, tuple):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _alternatives(value: Any) -> list[str]:
    listed = value if isinstance(value, list) else [value]
    return [text for each in listed for text in spellings(_plain(each))]


def _as_json(values: list[Any]) -> str:
    return json.dumps(values, ensure_ascii=False, default=str)
