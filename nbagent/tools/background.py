"""Work off the caller's thread: one long-lived event loop, and threads that can be abandoned."""

from __future__ import annotations

import contextlib
import contextvars
import os
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

_lock = threading.Lock()
# By process id, since a forked child inherits the loop but not its thread.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def start(
    coroutine: Coroutine[Any, Any, T], ended: Callable[[asyncio.Task[T]], None]
) -> Callable[[], object]:
    """Run a coroutine on the background loop, in a copy of the caller's context. Gives a way to cancel it.

    The caller shares no lock with the loop, so an interrupt cannot leave the loop waiting for one.
    """
    loop, tasks = _loop(), []

    def begin() -> None:
        tasks.append(loop.create_task(coroutine))
        tasks[0].add_done_callback(ended)

    loop.call_soon_threadsafe(begin)
    return lambda: loop.call_soon_threadsafe(lambda: tasks[0].cancel())


def wait(coroutine: Coroutine[Any, Any, T], *, shielded: bool = False) -> T:
    """`start` it, and wait for its value. An interrupt cancels it, unless it is `shielded`."""
    ended: queue.SimpleQueue[asyncio.Task[T]] = queue.SimpleQueue()
    cancel = start(coroutine, ended.put)
    try:
        task = ended.get()
    except BaseException:
        if not shielded:
            cancel()
        raise
    if task.cancelled():
        raise CancelledError  # asyncio's own is no `Exception`, and would pass for an interrupt.
    return task.result()


def call_soon(function: Callable[[], object]) -> None:
    """Have the background loop call a function."""
    _loop().call_soon_threadsafe(function)


def submit(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """`start` it, for a caller that needs a future, as one on another event loop does."""
    import asyncio

    return asyncio.run_coroutine_threadsafe(coroutine, _loop())


def _loop() -> asyncio.AbstractEventLoop:
    """It is never replaced, so clients and locks that async tools keep stay usable."""
    import asyncio

    with _lock:
        loop = _loops.get(os.getpid())
        if loop is None:
            loop = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=(loop,), name="nbagent-loop", daemon=True).start()
            _loops[os.getpid()] = loop
    return loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    """A task that exits stops the loop, after it has passed the exception to whoever awaits it."""
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def on_background_loop() -> bool:
    """Whether waiting here for a coroutine would wait for ever."""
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
