"""Whether the running code works for a private run, so that an agent which it starts is private too."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_is_private: ContextVar[bool] = ContextVar("nbagent_private_work")
_private_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


def is_private_work() -> bool:
    known = _is_private.get(None)
    return threading.current_thread() in _private_threads if known is None else known


@contextlib.contextmanager
def working(*, private: bool) -> Iterator[None]:
    """Around the user's code that a run calls. It holds for the tasks and threads which that code starts."""
    if private:
        _follow_threads()
    token = _is_private.set(private)
    try:
        yield
    finally:
        _is_private.reset(token)


def privately(function: Callable[P, T]) -> Callable[P, T]:
    return working(private=True)(function)


@functools.cache
def _follow_threads() -> None:
    """Threads and pools pass on no context variables, and offer no hook. So once a process has had a private
    run, these two methods are wrapped. For other work they do as before.
    """
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def starting(thread: threading.Thread) -> None:
        if is_private_work():
            _private_threads.add(thread)
        start(thread)

    @functools.wraps(submit)
    def submitting(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not is_private_work():
            return submit(pool, function, *args, **kwargs)
        with working(private=False):  # A worker that starts now may serve anybody later.
            return submit(pool, privately(function), *args, **kwargs)

    threading.Thread.start = starting  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submitting  # type: ignore[method-assign]
