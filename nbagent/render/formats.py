"""Numbers, money, times and strangers' text, as plain strings that are safe in a terminal."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence

from nbagent.results import ToolRecord
from nbagent.wording import cut_mark

# Control codes, the marks that reorder text, and lone surrogates, which no message can carry.
_HIDDEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """Spell out control characters, as `\\x1b`. Line feeds and tabs stay, and CRLF becomes LF."""
    return _HIDDEN.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def clip(text: str, limit: int) -> str:
    """Keep about `limit` characters, from the head and the tail, and mark the cut."""
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail]}{cut_mark(len(text) - limit)}{text[len(text) - tail :]}"


def one_line(text: str, limit: int = 80) -> str:
    """The start of the text on a single line, with an ellipsis if there is more."""
    window = limit * 8
    line = " ".join(visible(text[:window]).split())
    return line if len(line) <= limit and len(text) <= window else line[: limit - 1] + "…"


def arguments(record: ToolRecord) -> str:
    """A call's arguments as `a=2, b="x"`; as the model wrote them if they did not parse."""
    if not record.args:
        return "" if record.arguments.strip() == "{}" else record.arguments.strip()
    return ", ".join(f"{name}={value(item)}" for name, item in record.args.items())


def value(item: object, indent: int | None = None) -> str:
    """One argument as JSON. A person's edit may hold any object, which shows as its type."""
    try:
        return json.dumps(item, ensure_ascii=False, indent=indent, default=lambda o: f"<{type(o).__name__}>")
    except (TypeError, ValueError, RecursionError):
        return f"<{type(item).__name__}>"


def number(count: int) -> str:
    return f"{count:,}"


def cost(dollars: float | None) -> str:
    """`$0.0012`, `$1.25`, or `unknown`. A small cost never rounds to nothing."""
    if dollars is None:
        return "unknown"
    if dollars == 0:
        return "$0"
    if dollars < 0.0001:
        return "<$0.0001"
    return f"${dollars:.4f}" if dollars < 1 else f"${dollars:,.2f}"


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return "<1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def text_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Iterable[int] = ()) -> str:
    """Columns aligned with spaces. `right` holds the indexes of those that align right."""
    lines = [[" ".join(visible(str(cell)).split()) for cell in row] for row in (headers, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    flush_right = set(right)

    def pad(index: int, cell: str) -> str:
        gap = " " * (widths[index] - _width(cell))
        return gap + cell if index in flush_right else cell + gap

    return "\n".join("  ".join(pad(*cell) for cell in enumerate(line)).rstrip() for line in lines)


def _width(text: str) -> int:
    wide = sum(1 for character in text if unicodedata.east_asian_width(character) in "WF")
    return len(text) + wide - sum(1 for character in text if unicodedata.combining(character))
