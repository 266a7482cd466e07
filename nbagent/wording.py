"""Counts and cuts, worded alike for people and for models."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence


def plural(count: int, noun: str) -> str:
    """As in "1 row" and "2,000 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def shorten(text: str, limit: int) -> str:
    """The start of the text, in at most `limit` characters. An ellipsis says that there is more."""
    if len(text) <= limit:
        return text
    return text[: limit - 1] + "…" if limit > 0 else ""


def first(text: str, count: int) -> str:
    """The first `count` characters, and after them an ellipsis if there are more."""
    return text[:count] + "…" if len(text) > count else text


def cut_mark(characters: int) -> str:
    """What a person sees in place of the middle of a long text."""
    return f"\n… {plural(characters, 'character')} cut …\n"


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block, whose fence is longer than any run of backticks inside it."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def common_start(one: Sequence[str], other: Sequence[str]) -> int:
    """How many lines, or characters, the two start with in common."""
    for index, (a, b) in enumerate(zip(one, other, strict=False)):
        if a != b:
            return index
    return min(len(one), len(other))


class Ends:
    """Keeps the start and the end of a stream of text, however long it runs. `mark` words the cut."""

    def __init__(self, each: int, mark: Callable[[int], str]) -> None:
        self._each = max(each, 1)
        self._mark = mark
        self._head = self._tail = ""
        self._count = 0

    def add(self, text: str) -> None:
        self._count += len(text)
        room = self._each - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[max(room, len(text) - self._each) :])[-self._each :]

    def __str__(self) -> str:
        lost = self._count - len(self._head) - len(self._tail)
        return self._head + (self._mark(lost) if lost else "") + self._tail
