"""Python source, laid out as a formatter would."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable

from nbagent.render.formats import visible

WIDTH = 80


def bracketed(opening: str, items: Iterable[str], closing: str) -> str:
    """On one line if that fits, and otherwise with an item on each."""
    listed = list(items)
    flat = f"{opening}{', '.join(listed)}{closing}"
    if len(flat) <= WIDTH and "\n" not in flat:
        return flat
    return "\n".join([opening, *(_indented(f"{item},") for item in listed), closing])


def call(function: str, /, *args: str, **keywords: str) -> str:
    return bracketed(f"{function}(", [*args, *(f"{name}={code}" for name, code in keywords.items())], ")")


def list_of(items: Iterable[str]) -> str:
    return bracketed("[", items, "]")


def dict_of(pairs: Iterable[tuple[str, str]]) -> str:
    return bracketed("{", (f"{key}: {item}" for key, item in pairs), "}")


def literal(value: object) -> str:
    """Code for JSON data, or for anything else that its `repr` makes again."""
    if isinstance(value, dict):
        return dict_of((literal(key), literal(item)) for key, item in value.items())
    if isinstance(value, list):
        return list_of(map(literal, value))
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return string(value) if isinstance(value, str) else repr(value)


def string(text: str) -> str:
    """A string literal. A long text is written as adjacent literals, one for each of its lines."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    if len(lines) > 1 and len(text) > WIDTH // 2:
        return "\n".join(["(", *(f"    {string(line)}" for line in lines), ")"])
    code = repr(text)
    return f'"{code[1:-1]}"' if '"' not in text else code


def comment(text: str) -> str:
    """Any text as comment lines, which nothing in it can break out of."""
    return textwrap.fill(visible(text), WIDTH + 18, initial_indent="# ", subsequent_indent="# ")


def _indented(code: str) -> str:
    return "\n".join(f"    {line}" for line in code.split("\n"))
