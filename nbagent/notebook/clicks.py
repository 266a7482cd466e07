"""Doing a click's work as a cell's would be done: in its turn, on the main thread, and open to an interrupt.

A widget's callback may come on a subshell's thread, or in the middle of a cell that awaits.
"""

from __future__ import annotations

import math
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from IPython.core.interactiveshell import InteractiveShell

from nbagent.messages import Json

# A text box reports its value in a message of its own, which may come just after the click or the Enter.
SETTLE_SECONDS = 0.08
# While the kernel is busy, a front end holds values back until it hears from it again.
ROUND_TRIP_SECONDS = 0.6
RETRY_SECONDS = 0.05
# The usual systems take two clicks within half a second for a double click.
PAUSE_SECONDS = 0.6
# A person notices work that takes this long. What they sent meanwhile arrives within as long of its end.
NOTICED_SECONDS = 0.25


class _Click(NamedTuple):
    message: Json
    job: Callable[[], object]
    due: float


class Clicks:
    """The work that clicks have asked for. It is done in their order, and before any cell that came later."""

    def __init__(self, shell: InteractiveShell) -> None:
        self.is_acting = False
        self._shell: Any = shell
        self._queue: deque[_Click] = deque()
        self._execution: object = None
        self._cell_started = self._long_work_ended = -math.inf

    @property
    def has_waited(self) -> bool:
        """Whether the message at hand may have lain unread, while the person went on to other things."""
        return time.monotonic() - self._long_work_ended < NOTICED_SECONDS

    def add(self, job: Callable[[], object]) -> None:
        """Run the job once no cell is running. Call it from any thread; it returns at once."""
        seconds = ROUND_TRIP_SECONDS if self.has_waited else SETTLE_SECONDS
        self._queue.append(_Click(self._shell.parent_header, job, time.monotonic() + seconds))
        loop = self._shell.kernel.io_loop
        loop.add_callback(loop.call_later, seconds, self._take_turn)

    def before_cell(self) -> None:
        request = getattr(self._shell, "parent_header", None) or {}
        execution = request.get("header", {}).get("msg_id")
        # A cell or a tool may run another cell inside itself, which is no time for a click.
        is_outermost = execution != self._execution and not self.is_acting
        if not is_outermost or threading.current_thread() is not threading.main_thread():
            return
        self._execution = execution
        if self._queue:
            try:
                while self._queue:
                    self._act(self._queue.popleft())
            finally:
                self._shell.set_parent(request)
                self._status("busy", request)
        self._cell_started = time.monotonic()

    def after_cell(self) -> None:
        self._work_ended(self._cell_started)

    def _take_turn(self) -> None:
        if not self._queue:
            return
        if self._is_busy() or time.monotonic() < self._queue[0].due:
            self._shell.kernel.io_loop.call_later(RETRY_SECONDS, self._take_turn)
        else:
            self._act(self._queue.popleft())

    def _act(self, click: _Click) -> None:
        # Otherwise a cell's request would stand, and a run would wait on its `input()` for ever.
        self._shell.set_parent(click.message)
        self._status("busy", click.message)
        # An idle kernel ignores interrupts.
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.is_acting, started = True, time.monotonic()
        try:
            click.job()
        except KeyboardInterrupt:
            pass
        finally:
            signal.signal(signal.SIGINT, earlier)
            self.is_acting = False
            self._work_ended(started)
            self._status("idle", click.message)

    def _work_ended(self, started: float) -> None:
        if time.monotonic() - started > NOTICED_SECONDS:
            self._long_work_ended = time.monotonic()

    def _status(self, word: str, parent: Json) -> None:
        kernel = self._shell.kernel
        kernel.session.send(kernel.iopub_socket, "status", {"execution_state": word}, parent=parent)

    def _is_busy(self) -> bool:
        # IPython forgets a running cell once that has run another inside it; ipykernel 7's lock does not.
        lock = getattr(self._shell.kernel, "_main_asyncio_lock", None)
        return (
            self.is_acting or self._shell.displayhook.exec_result is not None or bool(lock and lock.locked())
        )


def after_pause(callback: Callable[[], object]) -> None:
    """Call it on another thread, once a click can no longer be the second half of a double click."""
    timer = threading.Timer(PAUSE_SECONDS, callback)
    timer.daemon = True
    timer.start()
