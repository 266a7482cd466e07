"""Python source, laid out as a formatter would."""

from __future__ import annotations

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


def string(text: str) -> str:
    """A literal, with a piece for each line of a long text."""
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
