"""Values as clean JSON, reading no more of them than fits, and as outlines that hold no values."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import itertools
import json
import math
from collections import deque
from collections.abc import Iterable, Mapping, MappingView
from typing import Any

from nbagent.optional import is_a
from nbagent.tools.previews.kinds import Presented, cap, described, kind_of, safe_repr
from nbagent.tools.previews.tables import preview

_LISTS = (list, tuple, set, frozenset, deque, range, MappingView)
_WRITTEN_AS_TEXT = (
    ("decimal", "Decimal"),
    ("fractions", "Fraction"),
    ("pathlib", "PurePath"),
    ("uuid", "UUID"),
    ("pydantic.networks", "AnyUrl"),
)
_MAX_DEPTH = 40
_SORTED_SET = 10_000
_SMALL_ARRAY = 200
_SAMPLE = 20
_NOT_SCALAR = object()


class _Overflow(Exception):
    """The value does not fit."""


def as_json(value: object, max_chars: int) -> Presented:
    """The value as JSON text. A single value, such as a date, is not quoted.

    If it does not fit, every list and string in it is cut shorter and shorter until it does. That way
    a total that follows a long list still shows.
    """
    single = _scalar(value)
    if single is not _NOT_SCALAR:
        return Presented(single if isinstance(single, str) else json.dumps(single))
    if not isinstance(value, _LISTS) and _fields(value) is None:
        return described(safe_repr(value, max_chars))
    heading = ""
    for items, chars in ((max_chars, max_chars), (50, max_chars // 2), (20, 500), (8, 200), (3, 80), (1, 40)):
        walk = _Walk(max_chars, items, chars)
        try:
            text = heading + json.dumps(walk.plain(value), ensure_ascii=False)
            if len(text) <= max_chars:
                return Presented(text, whole=walk.whole, partial=walk.partial)
        except _Overflow:
            pass
        heading = f"{kind_of(value)}, cut to fit:\n"
    return described(f"{kind_of(value)}, too large to show")


class _Walk:
    """One try at making JSON data, keeping `items` of each collection and `chars` of each string."""

    def __init__(self, room: int, items: int, chars: int) -> None:
        self.room, self.items, self.chars = room, items, chars
        self.whole, self.partial = True, False
        self.inside: set[int] = set()

    def plain(self, value: object) -> object:
        self._spend(2)
        single = _scalar(value)
        if single is not _NOT_SCALAR:
            return self._text(single) if isinstance(single, str) else single
        if id(value) in self.inside:
            return self._stand_in(f"<cycle: the enclosing {type(value).__name__}>")
        if len(self.inside) >= _MAX_DEPTH:
            return self._stand_in(f"<{kind_of(value)}, nested too deeply>")
        self.inside.add(id(value))
        try:
            return self._compound(value)
        finally:
            self.inside.remove(id(value))

    def _compound(self, value: Any) -> object:
        if (fields := _fields(value)) is not None:
            return self._mapping(fields)
        if isinstance(value, _LISTS):
            return self._list(value)
        if is_a(value, "numpy", "ndarray") and 0 < value.size <= _SMALL_ARRAY:
            return self.plain((value.astype(str) if value.dtype.kind in "mM" else value).tolist())
        if shown := preview(value, self.chars, False):
            return self._stand_in(shown.text, shown.partial)
        return self._stand_in(safe_repr(value, self.chars))

    def _mapping(self, fields: Mapping[Any, Any]) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for key, item in itertools.islice(fields.items(), self.items):
            name = self.plain(key)
            name = name if isinstance(name, str) else json.dumps(name, ensure_ascii=False)
            while name in plain:  # 1 and "1" are two keys in Python and one in JSON.
                name += "'"
            plain[name] = self.plain(item)
        if len(fields) > self.items:
            plain["…"] = self._stand_in(f"{len(fields) - self.items:,} more")
        return plain

    def _list(self, value: Any) -> list[Any]:
        plain = [self.plain(item) for item in itertools.islice(_ordered(value), self.items)]
        if len(value) > self.items:
            plain.append(self._stand_in(f"… {len(value) - self.items:,} more"))
        return plain

    def _text(self, text: str) -> str:
        if len(text) > self.chars:
            text, self.whole, self.partial = cap(text, self.chars), False, True
        self._spend(len(text))
        return text

    def _stand_in(self, text: str, partial: bool = True) -> str:
        self.whole, self.partial = False, self.partial or partial
        return self._text(text)

    def _spend(self, chars: int) -> None:
        self.room -= chars
        if self.room < -2:
            raise _Overflow


def _ordered(items: Any) -> Any:
    """Sort a set, since its own order differs between runs and would make every request differ."""
    if isinstance(items, set | frozenset) and len(items) <= _SORTED_SET:
        try:
            return sorted(items)
        except TypeError:
            return sorted(items, key=lambda item: safe_repr(item, 200))
    return items


def _scalar(value: Any) -> object:
    """A single value as JSON holds it, or `_NOT_SCALAR`."""
    if isinstance(value, enum.Enum):
        return value.name if (inner := _scalar(value.value)) is _NOT_SCALAR else inner
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int):
        # Python refuses to write out an int of more than 4,300 digits.
        return value if value.bit_length() < 14_000 else _NOT_SCALAR
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, dict | list | tuple):
        return _NOT_SCALAR
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta | complex) or any(
        is_a(value, *kind) for kind in _WRITTEN_AS_TEXT
    ):
        return str(value)
    if is_a(value, "numpy", "generic") or (is_a(value, "numpy", "ndarray") and not value.ndim):
        if value.dtype.kind == "f":
            return _scalar(float(str(value)))  # Through text, a float32's 0.1 stays 0.1.
        return str(value) if value.dtype.kind in "mMcO" else _scalar(value.item())
    return None if is_a(value, "pandas.api.typing", "NAType") else _NOT_SCALAR


def _fields(value: object) -> Mapping[Any, Any] | None:
    """A mapping, or the named parts of a record, without those that its class hides."""
    return value if isinstance(value, Mapping) else _record(value)


def _record(value: Any) -> Mapping[str, Any] | None:
    if type(value) in (list, tuple):
        return None
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {
            field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.repr
        }
    if is_a(value, "sqlite3", "Row"):
        return dict(zip(value.keys(), value, strict=True))
    if is_a(value, "pydantic.main", "BaseModel"):
        model = type(value)
        hidden = {name for name, field in model.model_fields.items() if field.exclude or not field.repr}
        decorators = model.__pydantic_decorators__
        if decorators.field_serializers or decorators.model_serializers or decorators.computed_fields:
            dumped = value.model_dump(exclude=hidden)
            return dumped if isinstance(dumped, dict) else {"value": dumped}
        return {name: item for name, item in value if name not in hidden}
    return None


def outline(value: object) -> str | None:
    """A value's structure and types, with none of its content; `None` for a single value."""
    if _scalar(value) is not _NOT_SCALAR:
        return None
    inner = _inner_types(value, depth=3)
    return f"{kind_of(value)}{' of ' + inner if inner else ''} (values withheld)"


def _inner_types(value: object, depth: int, *, row: bool = False) -> str:
    """A dict's keys are often data, so they are named only where the dict is a row in a list."""
    fields = value if row and isinstance(value, Mapping) else _record(value)
    if fields is not None:
        pairs = itertools.islice(fields.items(), 100)
        return "{" + ", ".join(f"{key}: {_type(item, depth)}" for key, item in pairs) + "}"
    if isinstance(value, Mapping) and value:
        return f"{_union(value.keys(), depth)} → {_union(value.values(), depth)}"
    if isinstance(value, _LISTS):
        return _union(_ordered(value), depth, rows=_are_rows(value))
    return ""


def _are_rows(items: Any) -> bool:
    sample = list(itertools.islice(items, _SAMPLE))
    return all(
        isinstance(item, Mapping)
        and len(item) <= 100
        and item.keys() == sample[0].keys()
        and all(isinstance(key, str) for key in item)
        for item in sample
    )


def _union(items: Iterable[Any], depth: int, *, rows: bool = False) -> str:
    kinds = (_type(item, depth, row=rows) for item in itertools.islice(items, _SAMPLE))
    return " | ".join(dict.fromkeys(kinds))


def _type(value: object, depth: int, *, row: bool = False) -> str:
    if shown := preview(value, 2000, True):
        return f"<{'; '.join(shown.text.splitlines())}>"
    inner = _inner_types(value, depth - 1, row=row) if depth > 1 else ""
    name = "None" if value is None else type(value).__name__
    if not inner:
        return name
    return f"{name} {inner}" if inner.startswith("{") else f"{name}[{inner}]"
