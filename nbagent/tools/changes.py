"""What running some code did to a namespace. Only identities and shapes are compared, so no data is read."""

from __future__ import annotations

import ast
import re
import types
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nbagent.optional import is_a
from nbagent.results import Change
from nbagent.tools import effects
from nbagent.tools.previews import kind_of
from nbagent.wording import first, plural

_MOST_LISTED = 20
_NOT_THE_USERS = re.compile(r"In|Out|_+|_i+|_i?\d+|_[iod]h|__\w+__|_exit_code|_nbagent_\w+")
_COLLECTIONS = (list, dict, set, deque, bytearray, tuple, frozenset)


class Shape(NamedTuple):
    """`size` counts in `unit`s, or is an array's dimensions."""

    unit: str
    size: Any
    columns: Any = ()

    def differences(self, now: Shape) -> list[str]:
        found = []
        if self.size != now.size:
            found.append(
                f"{self.size:,} → {now.size:,} {self.unit}"
                if self.unit
                else f"shape {self.size} → {now.size}"
            )
        if self.columns is not now.columns:
            old, new = (dict.fromkeys(map(str, each.columns)) for each in (self, now))
            names = [f"+{name}" for name in new if name not in old] + [
                f"−{name}" for name in old if name not in new
            ]
            if names:
                found.append(f"{len(old):,} → {len(new):,} columns ({first(', '.join(names), 120)})")
        return found


def shape_of(value: Any) -> Shape | None:
    """`None` where asking could be slow or run the user's code."""
    if type(value) in (int, float, str, bool, types.FunctionType, types.ModuleType):
        return None
    try:
        if isinstance(value, _COLLECTIONS):
            return Shape("items", len(value))
        for library in ("pandas", "polars"):
            if is_a(value, library, "DataFrame"):
                return Shape("rows", len(value), value.columns)
            if is_a(value, library, "Series"):
                return Shape("rows", len(value))
        return Shape("", value.shape) if is_a(value, "numpy", "ndarray") else None
    except Exception:
        return None


def has_other_shape(value: object, was: Shape | None) -> bool:
    return bool(was and (now := shape_of(value)) and was.differences(now))


class Snapshot:
    """It keeps every variable's object alive, so let go of it when the code has run."""

    def __init__(self, namespace: Mapping[str, object]) -> None:
        self._namespace = namespace
        self.values = self._variables()
        self._shapes = {name: shape_of(value) for name, value in self.values.items()}

    def changes(self, ran: ast.Module) -> tuple[Change, ...]:
        """Since it was taken. The code that `ran` tells of changes in place that keep a shape."""
        written_into = effects.changed_in_place(ran, self.values)
        written_first = effects.changed_before_assigned(ran, self.values)
        now = self._variables()
        found = [self._change(name, value, name in written_into) for name, value in now.items()]
        found += [Change(name, "deleted", f"{name}: deleted") for name in self.values if name not in now]
        # What happened to the user's own data matters most.
        changes = sorted(filter(None, found), key=lambda each: each.kind == "created")
        # An object that lost its name may first have been changed, and would come back so.
        lost = (each.name for each in changes if each.kind in ("rebound", "deleted"))
        spoilt = [
            Change(name, "in place", f"{name}: the old object was changed in place first")
            for name in lost
            if has_other_shape(self.values[name], self._shapes[name])
            or (self._shapes[name] and name in written_first)
        ]
        return (*changes, *spoilt)

    def _change(self, name: str, value: object, is_written_into: bool) -> Change | None:
        is_module = issubclass(type(value), types.ModuleType)
        if name not in self.values:
            return None if is_module else Change(name, "created", f"{name}: created, {kind_of(value)}")
        old, was, now = self.values[name], self._shapes[name], shape_of(value)
        said = ", ".join(was.differences(now)) if was and now and was.unit == now.unit else ""
        if value is old and said:
            return Change(name, "in place", f"{name}: {said}, in place")
        if value is old:
            is_changed = is_written_into and not is_module
            return Change(name, "in place", f"{name}: changed in place") if is_changed else None
        if type(value) is not type(old):
            said = f"rebound, {type(old).__name__} → {kind_of(value)}"
        return Change(name, "rebound", f"{name}: {said or 'rebound'}")

    def _variables(self) -> dict[str, object]:
        pairs = list(self._namespace.items())
        return {
            name: value for name, value in pairs if type(name) is str and not _NOT_THE_USERS.fullmatch(name)
        }


def listed(changes: Sequence[Change]) -> list[str]:
    """A line for each. Those of a private run have no text, and are counted."""
    if changes and not changes[0].text:
        return [f"{plural(len(changes), 'change')} to variables"]
    lines = [each.text for each in changes[:_MOST_LISTED]]
    return lines if len(lines) == len(changes) else [*lines, f"… and {len(changes) - len(lines):,} more"]
