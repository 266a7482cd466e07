"""Whether the running code works for a private run, so that an agent which it starts is private too."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_THREAD_STARTS = frozenset({"_thread.start_new_thread", "_thread.start_joinable_thread"})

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
    """A thread inherits no context variables, and only this event tells who starts one."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _THREAD_STARTS and is_private_work():
            thread = getattr(arguments[0], "__self__", None)
            if isinstance(thread, threading.Thread):
                _private_threads.add(thread)

    sys.addaudithook(hear)
