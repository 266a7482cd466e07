"""Python source to trees and values, safely from any thread."""

from __future__ import annotations

import ast
import contextlib
import gc
import os
import threading
import warnings
from collections.abc import Iterator
from typing import Any, Literal

_lock = threading.RLock()


@contextlib.contextmanager
def warnings_as(action: Literal["ignore", "error"], category: type[Warning] = Warning) -> Iterator[None]:
    """One thread at a time, since two that overlap can leave the process's filters changed for good."""
    with _lock, warnings.catch_warnings(action=action, category=category):
        yield


def parse(source: str) -> ast.Module:
    with warnings_as("ignore"):
        return parse_to_run(source, "<unknown>")


def parse_to_run(source: str, filename: str) -> ast.Module:
    """With the parser's warnings, which the others keep quiet about."""
    with _undisturbed():
        return ast.parse(source, filename)


def expression(source: str) -> ast.expr:
    with warnings_as("ignore"), _undisturbed():
        return ast.parse(source, mode="eval").body


def literal(source: str | ast.expr) -> Any:
    """The value of a constant, or of containers of constants."""
    return ast.literal_eval(expression(source.strip()) if isinstance(source, str) else source)


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """Early releases of Python 3.11 raise `SystemError` if a collection lets another parse into this one."""
    with _lock:
        was_on = gc.isenabled()
        try:
            gc.disable()
            yield
        finally:
            if was_on:
                gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
