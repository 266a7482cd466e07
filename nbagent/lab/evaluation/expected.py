"""What a check expects of one case: a template's value, which may be a list of alternatives."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any

from nbagent.lab.evaluation.cases import Case, as_text, fill

_ONE_COLUMN = re.compile(r"\{([^{}\n]+)\}")


def template_of(given: object) -> str:
    """What was given to a check, as the one text that is validated and keyed. A list becomes JSON."""
    texts = _texts(_plain(given))
    return texts[0] if len(texts) == 1 and not is_list(given) else json.dumps(texts, ensure_ascii=False)


def value_of(template: Any, case: Case) -> Any:
    """A lone `{column}` gives the cell as it is. Other text is filled in, inside lists and dicts too."""
    if isinstance(template, Mapping):
        return {key: value_of(each, case) for key, each in template.items()}
    if is_list(template):
        return [value_of(each, case) for each in template]
    if not isinstance(template, str):
        return _plain(template)
    column = _ONE_COLUMN.fullmatch(template)
    if column and (cell := case.get(column[1], case)) is not case:
        return _plain(cell)
    return fill(template, case)


def alternatives(template: str, case: Case) -> list[str]:
    """The texts of which any one is right."""
    listed = decoded(template)
    return _texts(value_of(listed if is_list(listed) else template, case), decode=not is_list(listed))


def as_written(template: str, case: Case) -> str:
    """The expected value as one text. If that is a list, an answer may be the list itself."""
    value = value_of(template, case)
    return json.dumps(value, ensure_ascii=False, default=str) if is_list(value) else as_text(value)


def decoded(value: Any) -> Any:
    """The list or dict that a cell of text holds, as JSON or as pandas writes one. Else the value itself."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    for read in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                found = read(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return found if isinstance(found, list | dict) else value
    return value


def is_list(value: object) -> bool:
    return isinstance(_plain(value), list)


def _plain(value: Any) -> Any:
    """NumPy's arrays and numbers, tuples and sets, as Python's lists and numbers."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, tuple):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _texts(value: Any, *, decode: bool = False) -> list[str]:
    if decode and is_list(listed := decoded(value)):
        value = listed
    if isinstance(value, list):
        # A list inside the list is one answer, which is itself a list.
        return [
            text
            for each in map(_plain, value)
            for text in (
                [json.dumps(each, ensure_ascii=False, default=str)] if is_list(each) else _texts(each)
            )
        ]
    if isinstance(value, float) and len(repr(value)) > 16 and not value.is_integer():
        return [as_text(value), f"{value:.15g}"]  # 12.3 * 3 is 36.900000000000006 to Python.
    return [as_text(value)]
