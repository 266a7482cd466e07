"""How a run tells a request in flight that its time is up, or that nobody is waiting any more."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

from nbagent.flag import Flag


class Expired(Exception):
    """The run's `timeout` has passed. The loop turns this into an incomplete result."""

    limit = "timeout"


class Spent(Expired):
    """A budget ran out while the request waited its turn."""

    limit = "budget"


class Cancelled(BaseException):
    """The run was interrupted while a worker thread was serving it."""


class Deadline:
    """A model calls `check` between chunks, waits with `sleep`, and bounds its reads by `remaining`."""

    def __init__(self, seconds: float | None = None) -> None:
        self._end = None if seconds is None else time.monotonic() + seconds
        self._cancelled = Flag()
        self._callbacks: list[Callable[[], object]] = []

    def remaining(self) -> float | None:
        """Seconds left, or `None` without a limit."""
        return None if self._end is None else max(0.0, self._end - time.monotonic())

    def check(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled
        if self._end is not None and time.monotonic() >= self._end:
            raise Expired

    def sleep(self, seconds: float) -> None:
        remaining = self.remaining()
        self._cancelled.wait(seconds if remaining is None else min(seconds, remaining))
        self.check()

    def extend(self, seconds: float) -> None:
        """Give back time that was not the run's own, such as a wait for a person."""
        if self._end is not None:
            self._end += seconds

    def cancel(self) -> None:
        self._cancelled.set()
        for callback in tuple(self._callbacks):
            callback()

    @contextlib.contextmanager
    def on_cancel(self, callback: Callable[[], object]) -> Iterator[None]:
        """Have the cancelling thread call `callback`, to wake a read that is blocked."""
        self._callbacks.append(callback)
        try:
            self.check()
            yield
        finally:
            self._callbacks.remove(callback)
