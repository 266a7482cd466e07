"""Live objects: parameters that take a variable or a handle by name, in place of JSON."""

from __future__ import annotations

import collections.abc
import types
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from nbagent.errors import ToolError, did_you_mean
from nbagent.history.handles import HANDLE
from nbagent.messages import Json
from nbagent.tools.yielded import for_reading

_MOST_OFFERED = 100
_SEQUENCES = (list, collections.abc.Sequence, collections.abc.Iterable, collections.abc.Collection)
IPYTHON_NAMES = frozenset({"In", "Out", "exit", "quit", "get_ipython", "open"})


@dataclass(frozen=True, slots=True)
class Scope:
    """The objects that a call can name. Handles start with `@`, so no variable can clash with one.

    One is made for each request and each call. It goes through the variables at most once.
    """

    variables: Mapping[str, Any] = field(default_factory=dict)
    handles: Mapping[str, Any] = field(default_factory=dict)
    _by_type: dict[type, dict[str, Any]] = field(default_factory=dict, init=False, repr=False, compare=False)
    _found: dict[object, dict[str, Any]] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        for name, value in list(self.variables.items()):
            if isinstance(name, str) and not name.startswith("_") and name not in IPYTHON_NAMES:
                yield name, value
        yield from self.handles.items()

    def instances(self, classes: tuple[type, ...]) -> dict[str, Any]:
        """The objects that fit any of these classes, by name."""
        if not self._found:
            for name, value in self:
                self._by_type.setdefault(type(value), {})[name] = value
        if classes not in self._found:
            self._found[classes] = {
                name: value
                for kind, named in self._by_type.items()
                for wanted in classes
                for name, value in _fitting(kind, named, wanted).items()
            }
        return self._found[classes]

    def held(self, handle: str) -> Any:
        if handle not in self.handles and not HANDLE.fullmatch(handle):
            advice = did_you_mean(handle, self.handles) or " Ask the user to attach its file again"
            raise ToolError(f"{handle} is not in memory.{advice}")
        if handle not in self.handles:
            raise ToolError(f"{handle} is not in memory. Call the tool that made it again")
        return for_reading(self.handles[handle])


@dataclass(frozen=True, slots=True)
class LiveType:
    """A type that JSON cannot hold: one of `classes`, or with `many`, a list of them."""

    classes: tuple[Any, ...]
    many: bool = False

    @classmethod
    def of(cls, hint: Any) -> LiveType | None:
        """Gives `None` if the hint does not come down to classes that an object can be checked against."""
        members = [member for member in alternatives(hint) if member is not types.NoneType]
        many = len(members) == 1 and typing.get_origin(members[0]) in _SEQUENCES
        if many:
            members = alternatives(typing.get_args(members[0])[0])
        classes = tuple(typing.get_origin(member) or member for member in members)
        return cls(classes, many) if all(isinstance(each, type) for each in classes) else None

    @property
    def label(self) -> str:
        return " or ".join(each.__name__ for each in self.classes)

    def accepts(self, value: object) -> bool:
        return any(_fitting(type(value), {"": value}, each) for each in self.classes)

    def offered(self, scope: Scope) -> dict[str, Any]:
        return scope.instances(self.classes)

    def schema(self, scope: Scope, description: str) -> Json:
        names = self.offered(scope)
        one: Json = {"type": "string"}
        if 0 < len(names) <= _MOST_OFFERED:
            one["enum"] = sorted(names)
        what = "Names of variables or handles" if self.many else "The name of a variable or handle"
        text = f"{description} {what} of type {self.label}.".strip()
        if not names:
            text += " There is none yet."
        if self.many:
            return {"type": "array", "items": one, "description": text}
        return {**one, "description": text}

    def resolve(self, given: object, scope: Scope) -> Any:
        """The object or objects that `given` names, uncopied."""
        offered = self.offered(scope)
        if self.many and isinstance(given, list):
            return [self._one(name, offered, scope) for name in given]
        found = self._one(given, offered, scope)
        return [found] if self.many else found

    def _one(self, name: object, offered: dict[str, Any], scope: Scope) -> Any:
        if isinstance(name, str) and name in offered:
            return for_reading(offered[name])
        if isinstance(name, str) and HANDLE.fullmatch(name):
            scope.held(name)  # Raises a more helpful error if the object has been dropped.
        choices = ", ".join(sorted(offered)[:_MOST_OFFERED])
        way_out = f"Pass one of: {choices}" if choices else "No variable or handle holds one yet"
        near = did_you_mean(name, offered) if isinstance(name, str) else ""
        raise ToolError(f"{name!r:.80} is not the name of a {self.label}.{near} {way_out}")


def alternatives(hint: Any) -> list[Any]:
    """The members of a union, looking through `Annotated`, aliases and `NewType`."""
    origin = typing.get_origin(hint)
    if origin is typing.Annotated:
        return alternatives(typing.get_args(hint)[0])
    if origin in (typing.Union, types.UnionType):
        return [member for argument in typing.get_args(hint) for member in alternatives(argument)]
    if type(origin or hint).__name__ == "TypeAliasType":
        return alternatives((origin or hint).__value__)
    return alternatives(hint.__supertype__) if isinstance(hint, typing.NewType) else [hint]


def _fitting(kind: type, named: dict[str, Any], wanted: type) -> dict[str, Any]:
    """Those of these objects, which are all of one `kind`, that can stand for a `wanted`."""
    # Running a class's cell again makes a new class, which the objects made earlier should still fit.
    label = (wanted.__module__, wanted.__qualname__)
    if any((base.__module__, base.__qualname__) == label for base in kind.__mro__):
        return named
    if issubclass(kind, types.ModuleType):
        return {}
    try:
        return named if issubclass(kind, wanted) else {}
    except TypeError:  # A protocol that cannot be checked at run time.
        members = {name for name in (*dir(wanted), *wanted.__annotations__) if not name.startswith("_")}
    if not kind.__dictoffset__:  # Then no object has more than its class.
        return named if members <= set(dir(kind)) else {}
    return {name: value for name, value in named.items() if members <= set(dir(value))}
