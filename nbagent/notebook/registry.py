"""The kernel's tools. They are registered by name, so they follow the notebook as it is edited."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from nbagent.errors import ConfigError, ToolDefinitionError, did_you_mean
from nbagent.settings import WEB_SEARCH
from nbagent.tools import by_name as built_ins
from nbagent.tools import foreign
from nbagent.tools.definition import Tool, is_marked
from nbagent.tools.foreign import pydantic_ai
from nbagent.tools.methods import Methods, public_methods
from nbagent.tools.toolkit import Following, Toolkit, is_agent, is_tool_list, member_of


class Registry:
    """`names` are those of variables, built-ins, and `attached` toolkits such as MCP servers.

    A variable may hold an object, for its public methods, and `desk.get_order` names one of those.
    """

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self.names: list[str] = []
        self.attached: dict[str, Toolkit] = {}
        self._namespace = namespace
        self._variables: set[str] = set()
        self._made: dict[str, tuple[tuple[object, ...], Tool | Toolkit]] = {}
        # The variables that were registered for their methods, and the methods that were then removed.
        self._objects: set[str] = set()
        self._left_out: set[str] = set()

    def add(self, *names: str) -> None:
        """Register all of these, or none if one cannot be a tool."""
        names = tuple(map(self.registered_as, names))
        for name in names:
            self.check(name)
        for name in names:
            self._left_out = {each for each in self._left_out if name not in (each, _owner(each))}
            if _owner(name) not in self._objects or name not in self._methods_of(_owner(name)):
                self._enter(name, variable=name not in self.attached and self._holds_tool(name))

    def expect(self, name: str) -> None:
        """Register a function whose decorator is running, so that its name is not bound yet."""
        self._enter(name, variable=False)
        self._variables.add(name)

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
        self._left_out |= {name for name in names if _owner(name) in self._objects}
        self._drop([*names, *(each for each in self.names if _owner(each) in names)])

    def _drop(self, names: list[str]) -> None:
        for name in names:
            self._detach(name)
            self._variables.discard(name)
            self._objects.discard(name)
        self._left_out = {each for each in self._left_out if _owner(each) not in names}
        self.names = [name for name in self.names if name not in names]

    def registered_as(self, name: str) -> str:
        """The variable behind a tool that `@tool(name=...)` calls this; any other name is itself."""
        if name in self.names:
            return name
        kits = (_methods_in(self._made[each][1]) for each in self.names if each in self._made)
        methods = (each for kit in kits if kit for each in kit.made.values())
        is_taken = name in self.attached or name in built_ins.NAMES or _is_tool(self._value(name))
        if path := next((each.path for each in methods if name in _names_of(each)), None):
            return name if is_taken or name in self.objects() else path
        made_by = ((variable, made) for variable, (_, made) in self._made.items())
        held = (variable for variable, made in made_by if made.name == name and not _methods_in(made))
        # A variable of that name comes first, unless only the other is registered.
        return next((each for each in held if each in self.names or not self._holds_tool(name)), name)

    def follow(self) -> None:
        """Drop the tools whose functions are gone, and let go of those functions."""
        for name in [name for name in self._variables if not self._holds_tool(name)]:
            self._drop([name])
            self._made.pop(name, None)
        for name in [name for name in self._made if name not in self.names and not self._holds_tool(name)]:
            if name not in built_ins.NAMES:
                del self._made[name]
        for name in self._variables:  # Each is made now, so that the next definition inherits its guard.
            with contextlib.suppress(ToolDefinitionError):
                if methods := _methods_in(self.member(name)):
                    methods.tools()

    def check(self, name: str) -> None:
        if name == WEB_SEARCH:
            return
        if (member := self.member(name)) is not None:
            if methods := _methods_in(member):
                methods.tools()  # It says why, if one cannot be a tool.
            return
        if (owner := self._value(_owner(name))) is not None:
            method = name.rpartition(".")[2]
            near = did_you_mean(method, public_methods(owner))
            raise ConfigError(f"{_owner(name)} has no method {method!r}.{near}")
        if name in self._namespace:
            raise ConfigError(
                f"{name!r} is a {type(self._namespace[name]).__name__}, not a function or a toolkit."
            )
        advice = did_you_mean(name, self.candidates()) or " Run the cell that defines it."
        raise ConfigError(f"No tool named {name!r}.{advice} See %agent tools.")

    def candidates(self) -> list[str]:
        """The names that `add` could take, of those that a person is likely to mean."""
        return [*self.functions(), *self.objects(), *self.attached, *built_ins.NAMES, WEB_SEARCH]

    def objects(self) -> list[str]:
        """The variables that hold an object with methods, of a class that was written in this notebook."""
        home = self._namespace.get("__name__")
        return [
            name
            for name, value in list(self._namespace.items())
            if not name.startswith("_") and type(value).__module__ == home and self._is_object(name)
        ]

    def methods_for(self, typed: str) -> list[str]:
        """What `desk.` or `desk.get` could be completed to."""
        return self._methods_of(_owner(typed))

    def _methods_of(self, name: str) -> list[str]:
        return [f"{name}.{method}" for method in public_methods(self._value(name))]

    def functions(self) -> list[str]:
        """The variables that hold toolkits, agents, tools, or functions written in this notebook."""
        home = self._namespace.get("__name__")
        return [
            name
            for name, value in list(self._namespace.items())
            if not name.startswith("_")
            and _is_tool(value)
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
        source = self._source(name) if variable else ()
        seen, earlier = self._made.get(name, ((), None))
        if earlier is None or list(map(id, seen)) != list(map(id, source)):
            self._made[name] = (source, self._make(name, earlier) if variable else built_ins.make(name))
        made = self._made[name][1]
        if methods := _methods_in(made):
            methods.left_out = {each.rpartition(".")[2] for each in self._left_out if _owner(each) == name}
        return made

    def _source(self, name: str) -> tuple[object, ...]:
        """The objects that a name's tools are made from. When one is replaced, they are made again."""
        value = self._value(name)
        if inspect.isroutine(value) and "." in name:  # A bound method is a new object each time.
            return (self._value(_owner(name)),)
        return (value, *value) if is_tool_list(value) else (value,)

    def _make(self, name: str, earlier: Tool | Toolkit | None) -> Tool | Toolkit:
        value = self._value(name)
        if not _is_tool(value):
            return Following(Methods(value, name, earlier=_methods_in(earlier)))
        if "." in name and inspect.isroutine(value):
            owner, _, method = name.rpartition(".")
            return Following(Methods(self._value(owner), owner, method, _methods_in(earlier)))
        made = _make(name.rpartition(".")[2], value, earlier)
        if inspect.isfunction(value) and pydantic_ai.asks_first(value, list(self._namespace.values())):
            assert isinstance(made, Tool)
            made.approve = True
        return made

    def _enter(self, name: str, *, variable: bool) -> None:
        if name not in self.names:
            self.names.append(name)
        self._objects.discard(name)
        if variable:
            self._variables.add(name)
            if self._is_object(name):
                self._objects.add(name)
                self._drop([each for each in self.names if each in self._methods_of(name)])
        else:
            self._variables.discard(name)

    def _detach(self, name: str) -> None:
        if close := getattr(self.attached.pop(name, None), "close", None):
            close()

    def _holds_tool(self, name: str) -> bool:
        # After `total = total(sales)`, a function's name does not come to stand for a table's methods.
        may_be_object = name in self._objects or name not in self._variables
        return _is_tool(self._value(name)) or (may_be_object and self._is_object(name))

    def _is_object(self, name: str) -> bool:
        value = self._value(name)
        return name not in built_ins.NAMES and not _is_tool(value) and bool(public_methods(value))

    def _value(self, name: str) -> Any:
        """What `desk` or `shop.desk.refund` holds; `None` if there is no such thing."""
        variable, *attributes = name.split(".")
        try:
            return functools.reduce(getattr, attributes, self._namespace.get(variable))
        except Exception:
            return None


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


def _owner(name: str) -> str:
    return name.rpartition(".")[0]


def _methods_in(member: object) -> Methods | None:
    return member.followed if isinstance(member, Following) and isinstance(member.followed, Methods) else None


def _names_of(method: Tool) -> tuple[str, str]:
    """What a method is offered as: by itself, and where that name is taken."""
    return method.name, f"{_owner(method.path).replace('.', '_')}_{method.name}"


def _is_tool(value: object) -> bool:
    return callable(value) or _is_ours(value) or is_tool_list(value)


def _is_ours(value: object) -> bool:
    """Whether it was made to be a tool, or to hold some."""
    return issubclass(type(value), Tool | Toolkit) or is_agent(value) or foreign.is_foreign(value)


def _states_approval(*tools: Tool) -> bool:
    """A pydantic-ai `Tool` says whether it needs approval, as `@tool` does."""
    return all(isinstance(each.function, pydantic_ai.PydanticAi) for each in tools)


def _module_of(value: object) -> str | None:
    try:
        return str(value.__module__)
    except Exception:
        return None


def _make(name: str, value: Any, earlier: Tool | Toolkit | None) -> Tool | Toolkit:
    if isinstance(value, Tool | Toolkit):
        return value
    if is_agent(value):
        agent: Tool = value.as_tool(name)
        return agent
    is_foreign = foreign.is_foreign(value) and not inspect.isroutine(value)
    options = {} if is_marked(value) else {"name": name}
    try:
        made = member_of(value) if is_foreign or not callable(value) else Tool.from_function(value, **options)
    except ToolDefinitionError as error:
        hint = f" Or drop it with %agent tools remove {name}." if earlier else ""
        raise ToolDefinitionError(f"{error}{hint}") from None
    # A guard is taken off by writing @tool without it, never by a definition that just lacks the decorator.
    if isinstance(made, Toolkit):
        made.name = made.name or name
    elif options and isinstance(earlier, Tool) and not (is_foreign and _states_approval(made, earlier)):
        earlier.follow()
        return dataclasses.replace(made, approve=made.approve or earlier.approve)
    return made
