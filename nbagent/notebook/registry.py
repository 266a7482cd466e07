"""The kernel's tools. They are registered by name, so they follow the notebook as it is edited."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from nbagent.errors import ConfigError, ToolDefinitionError, did_you_mean
from nbagent.settings import WEB_SEARCH
from nbagent.tools import by_name as built_ins
from nbagent.tools.definition import Tool, is_marked
from nbagent.tools.toolkit import Toolkit


class Registry:
    """`names` are those of variables, built-ins, and `attached` toolkits such as MCP servers."""

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self.names: list[str] = []
        self.attached: dict[str, Toolkit] = {}
        self._namespace = namespace
        self._variables: set[str] = set()
        self._made: dict[str, tuple[object, Tool | Toolkit]] = {}

    def add(self, *names: str) -> None:
        """Register all of these, or none if one cannot be a tool."""
        names = tuple(map(self.registered_as, names))
        for name in names:
            self.check(name)
        for name in names:
            self._enter(name, variable=name not in self.attached and self._holds_tool(name))

    def expect(self, name: str) -> None:
        """Register a function whose decorator is running, so that its name is not bound yet."""
        self._enter(name, variable=True)

    def attach(self, name: str, toolkit: Toolkit) -> None:
        """Register a toolkit that has no variable. It replaces, and closes, one of the same name."""
        self._detach(name)
        self.attached[name] = toolkit
        self._enter(name, variable=False)

    def remove(self, *names: str) -> None:
        """Removing a function that is not registered does nothing, so the cell can be run twice."""
        names = tuple(map(self.registered_as, names))
        known = (*self.names, *self._made, *built_ins.NAMES, WEB_SEARCH)
        for name in names:
            if name not in known and not self._holds_tool(name):
                near = did_you_mean(name, self.names)
                raise ConfigError(f"No tool named {name!r}.{near} See %agent tools.")
        for name in names:
            self._detach(name)
            self._variables.discard(name)
        self.names = [name for name in self.names if name not in names]

    def registered_as(self, name: str) -> str:
        """The variable behind a tool that `@tool(name=...)` calls this; any other name is itself."""
        if name in self.names:
            return name
        held = (variable for variable, (_, made) in self._made.items() if made.name == name)
        # A variable of that name comes first, unless only the other is registered.
        return next((each for each in held if each in self.names or not self._holds_tool(name)), name)

    def follow(self) -> None:
        """Drop the tools whose functions are gone, and let go of those functions."""
        for name in [name for name in self._variables if not self._holds_tool(name)]:
            self.remove(name)
            self._made.pop(name, None)
        for name in self._variables:  # Each is made now, so that the next definition inherits its guard.
            with contextlib.suppress(ToolDefinitionError):
                self.member(name)

    def check(self, name: str) -> None:
        if name == WEB_SEARCH or self.member(name) is not None:
            return
        if name in self._namespace:
            raise ConfigError(
                f"{name!r} is a {type(self._namespace[name]).__name__}, not a function or a toolkit."
            )
        advice = did_you_mean(name, self.candidates()) or " Run the cell that defines it."
        raise ConfigError(f"No tool named {name!r}.{advice} See %agent tools.")

    def candidates(self) -> list[str]:
        """Every name that `add` could take."""
        return [*self.functions(), *self.attached, *built_ins.NAMES, WEB_SEARCH]

    def functions(self) -> list[str]:
        """The variables that hold toolkits, agents, tools, or functions written in this notebook."""
        home = self._namespace.get("__name__")
        return [
            name
            for name, value in list(self._namespace.items())
            if not name.startswith("_")
            and self._holds_tool(name)
            and not isinstance(value, type)
            and (name in self._variables or _is_ours(value) or _module_of(value) in (home, "functools"))
        ]

    def member(self, name: str) -> Tool | Toolkit | None:
        """What the name stands for now."""
        if name in self.attached:
            return self.attached[name]
        # A built-in that is registered stays one when a later import, such as of `files`, takes its name.
        variable = self._holds_tool(name) and (name in self._variables or name not in self.names)
        if not variable and (name in self._variables or name not in built_ins.NAMES):
            return None
        source = self._namespace[name] if variable else None
        earlier = self._made.get(name)
        if earlier is None or earlier[0] is not source:
            made = _make(name, source, earlier and earlier[1]) if variable else built_ins.make(name)
            self._made[name] = (source, made)
        return self._made[name][1]

    def _enter(self, name: str, *, variable: bool) -> None:
        if name not in self.names:
            self.names.append(name)
        if variable:
            self._variables.add(name)
        else:
            self._variables.discard(name)

    def _detach(self, name: str) -> None:
        if close := getattr(self.attached.pop(name, None), "close", None):
            close()

    def _holds_tool(self, name: str) -> bool:
        value = self._namespace.get(name)
        return callable(value) or _is_ours(value)


class Offered(Toolkit):
    """The registry's tools, or the named ones, as they are whenever a request is made."""

    stands_for_its_members = True

    def __init__(self, registry: Registry, names: Iterable[str] | None = None) -> None:
        super().__init__()
        self._registry = registry
        self._names = None if names is None else list(names)

    def by_name(self) -> dict[str, Tool]:
        self._refresh()
        return super().by_name()

    def prompts(self) -> list[str]:
        self._refresh()
        return super().prompts()

    def members(self) -> list[Tool | Toolkit]:
        self._refresh()
        return super().members()

    def _refresh(self) -> None:
        names = self._registry.names if self._names is None else self._names
        self._tools, self._kits = {}, []
        self.add(*filter(None, map(self._registry.member, names)))

    def __reduce__(self) -> tuple[object, ...]:
        # A worker process gets the tools as they are now, and not the kernel's whole namespace.
        return _toolkit, (list(self), "\n\n".join(self.prompts()))


def _toolkit(tools: list[Tool], prompt: str) -> Toolkit:
    return Toolkit(tools, prompt=prompt)


def _is_ours(value: object) -> bool:
    return issubclass(type(value), Tool | Toolkit) or hasattr(type(value), "as_tool")


def _module_of(value: object) -> str | None:
    try:
        return str(value.__module__)
    except Exception:
        return None


def _make(name: str, value: Any, earlier: Tool | Toolkit | None) -> Tool | Toolkit:
    if isinstance(value, Tool | Toolkit):
        return value
    if _is_ours(value):
        agent: Tool = value.as_tool(name)
        return agent
    options = {} if is_marked(value) else {"name": name}
    try:
        made = Tool.from_function(value, **options)
    except ToolDefinitionError as error:
        hint = f" Or drop it with %agent tools remove {name}." if earlier else ""
        raise ToolDefinitionError(f"{error}{hint}") from None
    # A guard is taken off by writing @tool without it, never by a definition that just lacks the decorator.
    if options and isinstance(earlier, Tool):
        earlier.follow()
        return dataclasses.replace(made, approve=earlier.approve)
    return made
