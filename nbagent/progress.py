"""Progress through many runs: how often it is drawn, and the bar that a terminal gets."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeAlias

# Called, as often as the caller likes, with how many are finished and a remark.
Progress: TypeAlias = Callable[[int, str], None]

_REDRAW_SECONDS = 0.2
_WIDTH = 24

_diverted_to: ContextVar[Progress | None] = ContextVar("nbagent_progress", default=None)


@contextlib.contextmanager
def diverted(show: Progress) -> Iterator[None]:
    """For a part of a larger job: the progress in this block goes to `show`, and gets no bar of its own."""
    token = _diverted_to.set(show)
    try:
        yield
    finally:
        _diverted_to.reset(token)


def diversion() -> Progress | None:
    return _diverted_to.get()


def throttled(total: int, draw: Callable[[float, str], object]) -> Progress:
    """Passes the finished fraction and a line of text to `draw`, a few times a second, if they changed."""
    drawn_at, drawn = -math.inf, ""

    def show(finished: int, remark: str) -> None:
        nonlocal drawn_at, drawn
        if (now := time.monotonic()) - drawn_at >= _REDRAW_SECONDS:
            text = f"{finished:,} of {total:,}" + (f" · {remark}" if remark else "")
            if text != drawn:
                drawn_at, drawn = now, text
                draw(finished / total, text)

    return show


@contextlib.contextmanager
def terminal_bar(total: int) -> Iterator[Progress]:
    """Draws on standard error, unless that is a file or a pipe."""
    stream = sys.stderr if sys.stderr and sys.stderr.isatty() else None

    def write(line: str) -> None:
        if stream:
            print(f"\r{line:<79}\r", end="", file=stream, flush=True)

    try:
        yield throttled(total, lambda part, text: write(f"[{'#' * round(part * _WIDTH):<{_WIDTH}}] {text}"))
    finally:
        write("")
