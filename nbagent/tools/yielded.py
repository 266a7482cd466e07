"""What a tool that is written with `yield` gives: its first values at once, and the rest when asked."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
from collections.abc import AsyncIterator, Generator, Iterator
from typing import Any

from nbagent.tools import background

SHOWN = 20


class Yielded(Generator[Any, None, None], AsyncIterator[Any]):
    """An iterator over all the values, from the first, with `for` or `async for`.

    The values are kept as they are read, so that `again` can give them all to the next reader too.
    """

    def __init__(self, source: _Source) -> None:
        self._source = source
        self._position = 0

    @classmethod
    def of(cls, generator: Iterator[Any]) -> Yielded:
        return cls(_Source(generator, list(itertools.islice(generator, SHOWN))))

    @classmethod
    async def of_async(cls, generator: AsyncIterator[Any]) -> Yielded:
        # An event loop closes the generators that it saw start, and this one may outlive the run's loop.
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(firstiter=None)
        step = anext(generator)
        sys.set_asyncgen_hooks(*hooks)
        first = []
        with contextlib.suppress(StopAsyncIteration):
            first.append(await step)
            while len(first) < SHOWN:
                first.append(await anext(generator))
        return cls(_Source(generator, first))

    @property
    def first(self) -> list[Any]:
        """Those that the call itself read. There are no others if they are fewer than `SHOWN`."""
        return self._source.values[:SHOWN]

    def again(self) -> Yielded:
        return Yielded(self._source)

    def send(self, value: None) -> Any:
        if not self._source.has(self._position):
            raise StopIteration
        return self._advance()

    def throw(self, *error: Any) -> Any:
        return super().throw(*error)

    async def __anext__(self) -> Any:
        if not await self._source.awaited(self._position):
            raise StopAsyncIteration
        return self._advance()

    def _advance(self) -> Any:
        self._position += 1
        return self._source.values[self._position - 1]


def for_reading(value: Any) -> Any:
    """What a tool is handed for a value that a handle holds."""
    return value.again() if type(value) is Yielded else value


class _Source:
    """A generator that fails does so for every reader, so that none takes a part for the whole."""

    def __init__(self, generator: Any, first: list[Any]) -> None:
        self.values = first
        self._generator = generator
        self._is_finished = len(first) < SHOWN
        self._failure: BaseException | None = None
        self._lock = threading.RLock()

    def has(self, position: int) -> bool:
        """Whether there is a value at this position, reading it if need be."""
        with self._lock:
            if self._lacks(position) and isinstance(self._generator, Iterator):
                with self._reading():
                    self.values.append(next(self._generator))
            elif self._lacks(position):
                if background.on_background_loop():
                    raise TypeError("In an async tool, read an async generator's values with `async for`.")
                background.wait(self.awaited(position), shielded=True)
        return position < len(self.values)

    async def awaited(self, position: int) -> bool:
        if isinstance(self._generator, Iterator):
            return self.has(position)
        if self._lacks(position):
            with self._reading():
                self.values.append(await anext(self._generator))
        return position < len(self.values)

    def _lacks(self, position: int) -> bool:
        if self._failure and position == len(self.values):
            raise RuntimeError(f"The generator failed after {position} values.") from self._failure
        return position == len(self.values) and not self._is_finished

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (StopIteration, StopAsyncIteration):
            self._is_finished = True
        except BaseException as error:
            self._failure = error
            raise
