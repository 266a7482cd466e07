"""Looking for any of some strings in text that arrives in pieces. It runs for each chunk, so it is quick."""

from __future__ import annotations

import functools
import re


class Marks:
    """A mark between two backticks is being named, and does not count. One that follows code does."""

    def __init__(self, marks: tuple[str, ...]) -> None:
        mark = f"(?:{'|'.join(map(re.escape, marks))})"
        self.search = re.compile(f"(?<!`){mark}|(?<=``){mark}|{mark}(?=[^`])").search
        self._starts = {mark[:length] for mark in marks for length in range(1, len(mark))}
        self._starts |= {f"`{start}" for start in ("", *self._starts, *marks)}
        self._longest = max(map(len, self._starts))
        self._first = re.compile(f"[{re.escape(''.join({start[0] for start in self._starts}))}]")

    def certain(self, text: str) -> int:
        """How much of the text is sure to begin no mark, whatever comes next."""
        for first in self._first.finditer(text, max(0, len(text) - self._longest)):
            if text[first.start() :] in self._starts:
                return first.start()
        return len(text)


@functools.cache
def marks_of(marks: tuple[str, ...]) -> Marks:
    return Marks(marks)
