"""A fingerprint of the user's code and data that a tool runs on, to tell later whether any was changed."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import marshal
import zlib
from collections.abc import Callable, Iterator, Sized
from types import CodeType, FunctionType
from typing import Any

_MOST_ITEMS = 5000
_DATA = (bool, int, float, str, bytes, tuple, list, dict, set, frozenset)


def of(function: Callable[..., object]) -> dict[str, int]:
    """A checksum by name: of the function, and of the functions, classes and plain data that it reaches."""
    start = inspect.unwrap(getattr(function, "__func__", function))
    if not isinstance(start, FunctionType):
        return {}
    found: dict[str, int] = {}
    waiting: list[tuple[str, object]] = [(start.__name__, start)]
    while waiting:
        name, value = waiting.pop()
        if name in found:
            continue
        if own := [each for each in _functions_in(value) if each.__globals__ is start.__globals__]:
            described = [(_steps(each.__code__), _data(each.__defaults__)) for each in own]
            found[name] = zlib.crc32(repr(described).encode())
            scope = start.__globals__
            waiting += [
                (used, scope[used]) for each in own for used in _names(each.__code__) if used in scope
            ]
        elif data := _data(value):
            found[name] = zlib.crc32(data)
    return found


def _functions_in(value: object) -> Iterator[FunctionType]:
    for each in vars(value).values() if isinstance(value, type) else [value]:
        if isinstance(each, FunctionType) and isinstance(inner := inspect.unwrap(each), FunctionType):
            yield inner


def _data(value: Any) -> bytes:
    """Empty for what is large, or holds other objects."""
    if type(value) in _DATA and not (isinstance(value, Sized) and len(value) > _MOST_ITEMS):
        with contextlib.suppress(ValueError):
            return marshal.dumps(value, 0)  # Later versions depend on which objects are shared.
    return b""


@functools.lru_cache(maxsize=1024)
def _steps(code: CodeType) -> tuple[object, ...]:
    """What the code does, whatever its comments, docstring and place in a cell."""
    return tuple(
        (step.opname, _steps(step.argval) if isinstance(step.argval, CodeType) else step.argval)
        for step in dis.get_instructions(code)
    )


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[str, ...]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return (*(step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"), *inner)
