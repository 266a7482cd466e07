"""Handles that are written as values in code, as in `df = @result_1`."""

from __future__ import annotations

import contextlib
import io
import keyword
import re
import tokenize
from collections.abc import Callable, Container

from nbagent.history.handles import ANY_HANDLE, HANDLE

_DEFINITION = re.compile(r"\s*(async|def|class)\s")


def with_names(code: str, attached: Container[str], name_of: Callable[[str], str]) -> str:
    """The code with a name in place of each handle. `attached` has the handles of files."""
    lines = io.StringIO(code).readlines()
    for row, column, handle in reversed(_handles_in(code) if ANY_HANDLE.search(code) else []):
        may_decorate = any(map(_DEFINITION.match, lines[row:]))
        if HANDLE.fullmatch(handle) or handle in attached or not may_decorate:
            line = lines[row - 1]
            lines[row - 1] = line[:column] + name_of(handle) + line[column + len(handle) :]
    return "".join(lines)


def _handles_in(code: str) -> list[tuple[int, int, str]]:
    """Row, column and name of each handle. One in a string is text, and `a @result_1` is a product."""
    found = []
    follows_value = False
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            row, column = token.start
            if token.string == "@" and not follows_value and (handle := ANY_HANDLE.match(token.line, column)):
                found.append((row, column, handle[0]))
            is_name = token.type == tokenize.NAME and not keyword.iskeyword(token.string)
            follows_value = is_name or token.string in (")", "]")
    return found
