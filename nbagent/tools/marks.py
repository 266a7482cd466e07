"""What `@tool` has put on a function. That can change after the function has become a tool."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from typing import Any

MARK = "_nbagent_options"


class Marks:
    """The options on a function and on whatever it wraps, as they were when this was made.

    The outermost `@tool` wins. A function that has lost its `@tool` keeps the `earlier` options, since a
    guard is taken off only by writing `@tool` without it.
    """

    def __init__(self, function: object, earlier: dict[str, Any] | None = None) -> None:
        self.function = function
        self._layers = list(_layers(function))
        self._seen = self._look()
        marks = [mark for mark, _, _ in self._seen if isinstance(mark, dict)] or [earlier or {}]
        self.options: dict[str, Any] = {name: held for mark in marks[::-1] for name, held in mark.items()}

    @property
    def is_current(self) -> bool:
        """`%autoreload` puts new code, a new docstring and new marks into the old function object."""
        now = self._look()
        # Code that is loaded again can be equal to the old while its hints and defaults differ.
        return now == self._seen and all(new[1] is old[1] for new, old in zip(now, self._seen, strict=True))

    def _look(self) -> list[tuple[object, object, object]]:
        return [(getattr(each, MARK, None), _code(each), each.__doc__) for each in self._layers]

    def __reduce__(self) -> tuple[object, ...]:
        return Marks, (self.function,)


def _code(layer: Any) -> object:
    return layer.__code__ if inspect.isfunction(layer) else None


def _layers(function: Any, depth: int = 20) -> Iterator[object]:
    yield function
    inner: object
    if isinstance(function, functools.partial):
        inner = function.func
    elif inspect.ismethod(function):
        inner = function.__func__
    else:
        inner = getattr(function, "__dict__", {}).get("__wrapped__")
        if inner is None and inspect.isfunction(type(function).__call__):
            inner = type(function).__call__
    if inner is not None and depth:
        yield from _layers(inner, depth - 1)
