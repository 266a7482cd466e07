"""Bounds on what a built-in collects and returns."""

from __future__ import annotations

from nbagent.errors import ConfigError
from nbagent.tools.previews_text import cut_mark

# Under the cap on a tool's result, so that a page is never cut a second time.
PAGE_CHARS = 12_000


def require_positive(**options: float) -> None:
    for name, value in options.items():
        if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
            raise ConfigError(f"{name}= must be a number above 0, not {value!r}.")


class Output:
    """Keeps the start and the end of a stream of text, however long it runs."""

    def __init__(self, max_chars: int) -> None:
        self._half = max(max_chars // 2, 1)
        self._head = self._tail = ""
        self._count = 0

    def add(self, text: str) -> None:
        self._count += len(text)
        room = self._half - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:][-self._half :])[-self._half :]

    def __str__(self) -> str:
        lost = self._count - len(self._head) - len(self._tail)
        return self._head + (cut_mark(lost) if lost else "") + self._tail
