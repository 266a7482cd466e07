"""A signal between threads that an interrupt cannot jam."""

from __future__ import annotations

import contextlib
import queue


class Flag:
    """Like `threading.Event`, whose lock stays taken if an interrupt lands as it is entered."""

    def __init__(self) -> None:
        self._is_set = False
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()

    def is_set(self) -> bool:
        return self._is_set

    def set(self) -> None:
        self._is_set = True
        self._wakes.put(None)

    def wait(self, seconds: float) -> bool:
        if not self._is_set:
            with contextlib.suppress(queue.Empty):
                self._wakes.put(self._wakes.get(timeout=max(0, seconds)))  # Each waiter wakes the next.
        return self._is_set
