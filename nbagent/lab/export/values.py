"""Simple values as the code that makes them."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import inspect
import logging
import pathlib
import re
import types
import typing
import uuid
from typing import TYPE_CHECKING, Any, Protocol

from nbagent.lab.export import layout
from nbagent.optional import is_a

if TYPE_CHECKING:
    from nbagent.lab.export.collecting import Collector

MAX_ITEMS = 5000

_PLAIN = (str, bytes, int, float, bool, complex, range, type(None))
_CONTAINERS = (list, tuple, set, frozenset, dict)
_DATES = (datetime.date, datetime.time, datetime.datetime, datetime.timedelta, datetime.timezone)
_FROM_TEXT = (decimal.Decimal, fractions.Fraction, uuid.UUID)


class NotCarried(Exception):
    """A value cannot be written as code. The message says why, such as "a DataFrame"."""


class Writer(Protocol):
    def expression(self, value: Any, /) -> str: ...

    def imported(self, module: str, /) -> str: ...


def simple(collector: Collector, value: Any) -> str | None:
    """Code for a value whose identity does not matter, or that can be imported; else `None`."""
    kind = type(value)
    if kind in _PLAIN or value is Ellipsis or (kind is tuple and not value):
        return layout.literal(value)
    if kind.__module__ == "numpy" and getattr(value, "shape", None) == () and type(value.item()) in _PLAIN:
        return f"{collector.imported('numpy')}.{kind.__name__}({simple(collector, value.item())})"
    for module, attribute in homes(value):
        if collector.sources.can_import(value, module, attribute):
            return attribute if module == "builtins" else collector.imported(module, attribute)
    return None


def homes(value: object) -> list[tuple[str, str]]:
    """Where a class or a function may be imported from, the most public place first."""
    if typing.get_origin(value) or not callable(value):
        return []
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not (isinstance(module, str) and isinstance(name, str)):
        return []
    parts = module.split(".")
    public = ["nbagent", "nbagent.testing", "nbagent.tools.builtins"] if parts[0] == "nbagent" else []
    return [(each, name) for each in [*public, *(".".join(parts[:end]) for end in range(1, len(parts) + 1))]]


def rebuilt(collector: Writer, value: Any) -> str:
    """Code that makes an equal value. Raises `NotCarried`."""
    kind, write = type(value), collector.expression
    if isinstance(value, (*_CONTAINERS, collections.deque)) and len(value) > MAX_ITEMS:
        raise NotCarried(f"{described(value)} that is too large to write out")
    if kind in _CONTAINERS:
        try:
            return _container(collector, value)
        except NotCarried as error:
            raise NotCarried(f"{described(value)} that holds {error}") from None
    if kind in (collections.Counter, collections.OrderedDict):
        return layout.call(write(kind), write(dict(value)))
    if kind is collections.defaultdict:
        return layout.call(write(kind), write(value.default_factory), write(dict(value)))
    if kind is collections.deque:
        return layout.call(write(kind), write(list(value)), write(value.maxlen))
    if kind in _DATES and type(getattr(value, "tzinfo", None)) in (type(None), datetime.timezone):
        return repr(value).replace("datetime.", "@").replace("@", f"{collector.imported('datetime')}.")
    if kind in _FROM_TEXT or isinstance(value, pathlib.Path):
        return layout.call(write(kind if kind in _FROM_TEXT else pathlib.Path), write(str(value)))
    if kind is re.Pattern:
        flags = [str(value.flags)] if value.flags & ~re.UNICODE else []
        return layout.call(f"{collector.imported('re')}.compile", write(value.pattern), *flags)
    if isinstance(value, logging.Logger):
        return layout.call(f"{collector.imported('logging')}.getLogger", write(value.name))
    if isinstance(value, enum.Enum):
        is_named = kind.__members__.get(value.name) is value and value.name.isidentifier()
        return f"{write(kind)}.{value.name}" if is_named else layout.call(write(kind), write(value.value))
    if kind is functools.partial:
        if not value.args and not value.keywords:
            return write(value.func)
        return layout.call(
            write(kind), *map(write, (value.func, *value.args)), **keywords(collector, value.keywords)
        )
    if inspect.ismethod(value):
        return f"{write(value.__self__)}.{value.__name__}"
    if (fields := _fields(value)) is not None:
        return layout.call(write(kind), **keywords(collector, fields))
    if is_type(value):
        return _hint(collector, value)
    raise NotCarried(described(value))


def is_type(value: object) -> bool:
    """Whether it is a class, a type hint, or a module that may hold them."""
    typing_modules = ("typing", "typing_extensions")
    kinds = (type, types.GenericAlias, types.UnionType, types.ModuleType)
    return isinstance(value, kinds) or type(value).__module__ in typing_modules


def same(one: Any, other: Any) -> bool:
    """Whether two values are the same plain data."""
    kind = type(one)
    if kind is not type(other) or kind not in (*_PLAIN, list, tuple, dict, set):
        return False
    if kind in _PLAIN or kind is set:
        return bool(one == other)
    pairs = zip(one.items(), other.items(), strict=False) if kind is dict else zip(one, other, strict=False)
    return len(one) == len(other) and all(same(*pair) for pair in pairs)


def described(value: object) -> str:
    name = type(value).__name__
    return f"{'an' if name[0] in 'AEIOaeio' else 'a'} {name}"


def _container(collector: Writer, value: Any) -> str:
    write = collector.expression
    if isinstance(value, dict):
        return layout.dict_of((write(key), write(item)) for key, item in value.items())
    items = list(map(write, value))
    if isinstance(value, list):
        return layout.list_of(items)
    if isinstance(value, tuple):
        return f"({items[0]},)" if len(items) == 1 else layout.bracketed("(", items, ")")
    code = layout.bracketed("{", sorted(items), "}") if items else "set()"
    return code if isinstance(value, set) else f"frozenset({code})"


def _hint(collector: Writer, hint: object) -> str:
    origin, write = typing.get_origin(hint), collector.expression
    arguments = ["None" if each is type(None) else write(each) for each in typing.get_args(hint)]
    if origin in (typing.Union, types.UnionType):
        return " | ".join(arguments)
    if origin is None:
        raise NotCarried("a type that has no assignment")
    return f"{write(origin)}[{', '.join(arguments)}]" if arguments else write(origin)


def keywords(collector: Writer, given: dict[str, object]) -> dict[str, str]:
    if not all(name.isidentifier() for name in given):
        raise NotCarried("it takes keywords that are not names")
    return {name: collector.expression(value) for name, value in given.items()}


def _fields(value: Any) -> dict[str, Any] | None:
    """The arguments that make a dataclass, a named tuple or a pydantic model again."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        held = ((each, getattr(value, each.name)) for each in dataclasses.fields(kind) if each.init)
        return {each.name: item for each, item in held if not same(item, each.default)}
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return dict(zip(kind._fields, value, strict=True))
    if is_a(value, "pydantic", "BaseModel"):
        declared, given = kind.model_fields.items(), value.model_fields_set
        return {each.alias or name: getattr(value, name) for name, each in declared if name in given}
    return None
