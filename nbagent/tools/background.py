"""Work off the caller's thread: one long-lived event loop, and threads that can be abandoned."""

from __future__ import annotations

import contextlib
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

_lock = threading.Lock()
# By process id, since a forked child inherits the loop but not its thread.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Run a coroutine on the background loop, in a copy of the caller's context.

    The loop is never replaced, so clients and locks that async tools keep stay usable.
    """
    import asyncio

    with _lock:
        loop = _loops.get(os.getpid())
        if loop is None:
            loop = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=(loop,), name="nbagent-loop", daemon=True).start()
            _loops[os.getpid()] = loop
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    """A task that exits stops the loop, after it has passed the exception to whoever awaits it."""
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def on_background_loop() -> bool:
    """Whether waiting here for `submit` would wait for ever."""
    return threading.current_thread().name == "nbagent-loop"


def spawn(function: Callable[[], T]) -> Future[T]:
    """Call a function on a daemon thread. Unlike a pool's, a stuck one does not hold up exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name="nbagent-worker", daemon=True).start()
    return future
