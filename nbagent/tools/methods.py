"""An object's methods, or a module's functions, as tools."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from types import ModuleType
from typing import Any

from nbagent.tools import foreign
from nbagent.tools.definition import Tool, is_marked
from nbagent.tools.hints import is_installed
from nbagent.tools.marks import Marks

_DATA_MODULES = ("builtins", "collections")


class Methods:
    """The public methods that an object has whenever it is asked, or `only` the one of that name.

    `path` is where a notebook has the object. A method keeps the guard that it had among the `earlier` ones,
    or before its class was reloaded, until it is written with a `@tool` that has none.
    """

    prompt = ""

    def __init__(
        self, source: object, path: str = "", only: str = "", earlier: Methods | None = None
    ) -> None:
        kind = source.__name__ if isinstance(source, ModuleType) else type(source).__name__
        self.source = source
        self.name = path or kind.lower()
        self.left_out: set[str] = set()
        # Every tool that was made, by the name of its method.
        self.made: dict[str, Tool] = dict(earlier.made) if earlier else {}
        self.only = only
        self._path = path

    def tools(self) -> list[Tool]:
        methods = (
            {self.only: getattr(self.source, self.only, None)} if self.only else public_methods(self.source)
        )
        for name, method in methods.items():
            if method and not (name in self.made and _is_same(self.made[name].function, method)):
                self.made[name] = self._tool(name, method)
        return [self.made[name] for name, method in methods.items() if method and name not in self.left_out]

    def _tool(self, name: str, method: Any) -> Tool:
        marked = Marks(method).options
        made = Tool.from_function(method, name=None if _is_made(method) else marked.get("name") or name)
        if (earlier := self.made.get(name)) and not (is_marked(method) or isinstance(method, Tool)):
            made.approve = made.approve or earlier.approve
        return dataclasses.replace(made, path=self._path and f"{self._path}.{name}")


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(other, Tool):
        return one is other.function
    if isinstance(one, functools.partial) and isinstance(other, functools.partial):
        return bool(one.func == other.func)  # A `partialmethod` gives a new one each time.
    return bool(one == other or getattr(one, "source", None) == other)


def public_methods(owner: object) -> dict[str, Any]:
    """By name, in the order of their names. No property is read, and plain data has none.

    What a class inherits from a library, such as all of pydantic's `model_dump` and its kin, is left out.
    """
    if isinstance(owner, ModuleType):
        return _functions(owner)
    kind = type(owner)
    if kind.__module__ in _DATA_MODULES or inspect.isclass(owner):
        return {}
    found: dict[str, object] = {}
    for base in reversed(kind.__mro__):
        is_own = _package(base) == _package(kind) or not is_installed(base.__module__)
        found |= {name: each if is_own else None for name, each in vars(base).items() if name[0] != "_"}
    bound = {name: getattr(owner, name, None) for name in sorted(found) if _is_method(found[name])}
    return {name: each for name, each in bound.items() if callable(each)}


def _functions(module: ModuleType) -> dict[str, Any]:
    names = getattr(module, "__all__", None)
    package = module.__name__.partition(".")[0]
    return {
        name: each
        for name, each in sorted(vars(module).items())
        if (name in names if names else name[0] != "_" and (_package(each) == package or _is_made(each)))
        and (callable(each) or _is_made(each))
        and not inspect.isclass(each)
    }


def _is_made(member: object) -> bool:
    """Whether it is a tool already, with a name of its own."""
    return isinstance(member, Tool) or (foreign.is_tool(member) and not inspect.isroutine(member))


def _is_method(member: object) -> bool:
    if isinstance(member, functools.partial | functools.partialmethod | staticmethod | classmethod):
        return True
    # A cached property is a descriptor as a method is, but cannot be called.
    return callable(member) and hasattr(type(member), "__get__") and not inspect.isclass(member)


def _package(member: object) -> str:
    return str(getattr(member, "__module__", "")).partition(".")[0]
