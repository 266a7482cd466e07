"""A group of tools that may change while a run goes on."""

from __future__ import annotations

import re
from collections import UserList
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from nbagent.errors import ConfigError, did_you_mean
from nbagent.optional import is_a
from nbagent.tools import by_name, foreign
from nbagent.tools.definition import Tool
from nbagent.tools.descriptions import Rewording, check_descriptions, tool_of
from nbagent.tools.foreign import pydantic_ai
from nbagent.tools.methods import Methods, public_methods
from nbagent.tools.toolsets import Toolset, asking


class Toolkit:
    """Holds functions, `Tool`s, objects, agents, other toolkits, other libraries' tools, and built-ins.

    Each request offers what the toolkit holds at that moment. `prompt` joins the system message.
    Where a tool of an inner toolkit clashes with another, it is offered as `<toolkit>_<tool>`.
    """

    # True of a subclass that only keeps its members up to date. An export writes it as a list of them.
    stands_for_its_members = False

    def __init__(self, tools: Iterable[Any] = (), *, name: str = "", prompt: str = "") -> None:
        self.name = name
        self.prompt = prompt
        self._tools: dict[str, Tool] = {}
        self._kits: list[Toolkit] = []
        self._renamed: dict[tuple[Tool, str], Tool] = {}
        single = isinstance(tools, str | Toolkit) or not isinstance(tools, Iterable) or _is_record(tools)
        if isinstance(tools, set | frozenset):  # Its order changes from one process to the next.
            tools = sorted(tools, key=lambda each: member_of(each).name)
        for item in [tools] if single else tools:
            member = member_of(item)
            if isinstance(member, Tool) and self._tools.get(member.name, member).function != member.function:
                raise ConfigError(f"Two tools are named {member.name!r}. Rename one with tool(name=...).")
            self.add(member)

    def add(self, *tools: Any) -> None:
        """Add tools. One with the name of an earlier one replaces it."""
        for member in [member_of(item) for item in tools]:
            if isinstance(member, Tool):
                self._tools[member.name] = member
            elif member not in self._kits:
                self._kits.append(member)

    def remove(self, *tools: Any) -> None:
        """Remove tools, or inner toolkits, given as they were added or by name."""
        for item in tools:
            name = item if isinstance(item, str | Toolkit) else member_of(item).name
            kits = [kit for kit in self._kits if name in (kit, kit.name)]
            if isinstance(name, str) and name in self._tools:
                del self._tools[name]
            elif kits:
                self._kits.remove(kits[0])
            else:
                raise ConfigError(f"No tool named {name!r} to remove.{did_you_mean(str(name), self._tools)}")

    def described(self, descriptions: Mapping[str, str]) -> Toolkit:
        """These tools in other words, given as `{"tool": text, "tool.parameter": text}`."""
        check_descriptions(descriptions, self.by_name())
        return Reworded([self], descriptions)

    def members(self) -> list[Tool | Toolkit]:
        """What it holds, with inner toolkits unopened."""
        return [*self._tools.values(), *self._kits]

    def by_name(self) -> dict[str, Tool]:
        """Every tool on offer now, by the name that the model sees."""
        tools = dict(self._tools)
        for each in tools.values():
            each.follow()
        for kit in self._kits:
            for each in kit:
                if tools.get(each.name, each) is not each:
                    each = self._prefixed(each, kit, tools)
                tools[each.name] = each
        return tools

    def on_offer(self, context: object) -> dict[str, Tool]:
        """`by_name` for a run with this `context=`, on which a pydantic-ai toolset's tools may depend."""
        token = asking.set((context,))
        try:
            return self.by_name()
        finally:
            asking.reset(token)

    def prompts(self) -> list[str]:
        """This toolkit's prompt and those of the toolkits in it."""
        inner = [prompt for kit in self._kits for prompt in kit.prompts()]
        return [self.prompt, *inner] if self.prompt else inner

    def _prefixed(self, clashing: Tool, kit: Toolkit, taken: dict[str, Tool]) -> Tool:
        prefix = re.sub(r"^(?=\d)|[^A-Za-z0-9_]", "_", kit.name or "kit")
        name = unused_name(f"{prefix}_{clashing.name}", taken)
        made = self._renamed.get((clashing, name))
        if made is None or (made.approve, made.marks) != (clashing.approve, clashing.marks):
            self._renamed[clashing, name] = clashing.renamed(name)
        return self._renamed[clashing, name]

    def __iter__(self) -> Iterator[Tool]:
        return iter(self.by_name().values())

    def __len__(self) -> int:
        return len(self.by_name())

    def __bool__(self) -> bool:
        return True  # An empty toolkit may still fill up.

    def __contains__(self, item: object) -> bool:
        """Whether a tool is on offer, by its name, its function or itself."""
        return any(
            item in (name, each, each.function, _source(each)) for name, each in self.by_name().items()
        )

    def __getitem__(self, name: str) -> Tool:
        return self.by_name()[name]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.by_name())})"


class Reworded(Toolkit):
    """Offers its members with other `descriptions`. In all else, guards too, it follows the originals."""

    def __init__(
        self, tools: Iterable[Any], descriptions: Mapping[str, str], *, name: str = "", prompt: str = ""
    ) -> None:
        super().__init__(tools, name=name, prompt=prompt)
        self.descriptions = dict(descriptions)
        self._rewordings = {name: Rewording(name, descriptions) for name in map(tool_of, descriptions)}

    def by_name(self) -> dict[str, Tool]:
        tools = super().by_name()
        for name in tools.keys() & self._rewordings.keys():
            tools[name] = self._rewordings[name].of(tools[name])
        return tools


class Following(Toolkit):
    """Offers whatever tools an object, or another library's toolset, has at the moment."""

    def __init__(self, followed: Methods | Toolset) -> None:
        super().__init__(name=followed.name)
        self.followed = followed
        self.stands_for_its_members = isinstance(followed, Methods)

    def members(self) -> list[Tool | Toolkit]:
        return list(self.by_name().values())

    def by_name(self) -> dict[str, Tool]:
        tools = {each.name: each for each in self.followed.tools()}
        self.prompt = self.followed.prompt
        for each in tools.values():
            each.follow()
        return tools | super().by_name()


def _source(tool: Tool) -> object:
    return tool.function.source if isinstance(tool.function, foreign.Adapter) else tool.function


def _is_record(value: object) -> bool:
    """A pydantic model can be iterated, but gives its fields."""
    return is_a(value, "pydantic", "BaseModel")


def derived(kit: Toolkit, descriptions: Mapping[str, str], *, follows: bool) -> Toolkit:
    """A toolkit of the same tools, in these words, whose `add` and `remove` leave `kit` alone.

    If it `follows`, it also offers whatever `kit` comes to hold. So does that of a `Reworded`, whose copies
    may be given guards of their own.
    """
    check_descriptions(descriptions, kit.by_name())
    if follows or isinstance(kit, Reworded):
        return Reworded([kit], descriptions) if descriptions else Toolkit([kit])
    if descriptions:
        return Reworded(kit.members(), descriptions, name=kit.name, prompt=kit.prompt)
    return Toolkit(kit.members(), name=kit.name, prompt=kit.prompt)


class ToolList(UserList[Any]):
    """The list that was assigned to `agent.tools`, uncopied, with a toolkit's `add` and `remove`."""

    def __init__(self, tools: Iterable[Any] = ()) -> None:
        self.data = tools if isinstance(tools, list) else list(tools)

    def add(self, *tools: Any) -> None:
        names = [_name(each) for each in tools]
        self.data[:] = [*(each for each in self.data if _name(each) not in names), *tools]

    def remove(self, *tools: Any) -> None:
        for item in tools:
            names = [_name(each) for each in self.data]
            if _name(item) not in names:
                raise ConfigError(f"No tool named {_name(item)!r} to remove.")
            del self.data[names.index(_name(item))]


def _name(item: object) -> str | Toolkit:
    """A toolkit that has no name stands for itself."""
    if isinstance(item, Toolkit):
        return item.name or item
    return item if isinstance(item, str) else member_of(item).name


def unused_name(wanted: str, taken: Container[str]) -> str:
    """The wanted name, cut to the length that providers take, and numbered if it is taken."""
    name, count = wanted[:64], 1
    while name in taken:
        count += 1
        name = f"{wanted[:58]}_{count}"
    return name


def is_agent(value: object) -> bool:
    """LangChain's runnables have an `as_tool` of another kind."""
    return hasattr(type(value), "as_tool") and not foreign.is_tool(value)


def is_tool_list(value: object) -> bool:
    """Whether it is a list of nothing but tools, as other libraries' users keep them."""
    return isinstance(value, list | tuple) and bool(value) and all(map(_is_one_tool, value))


def _is_one_tool(value: object) -> bool:
    return callable(value) or isinstance(value, Toolkit) or is_agent(value) or foreign.is_foreign(value)


def member_of(item: Any) -> Tool | Toolkit:
    """What an entry of `tools=` stands for."""
    if isinstance(item, Tool | Toolkit):
        return item
    if isinstance(item, str):
        if item not in by_name.NAMES:
            raise ConfigError(
                f"No built-in tool named {item!r}.{did_you_mean(item, by_name.NAMES)} "
                "Give a function of your own without quotes."
            )
        named: Tool | Toolkit = by_name.make(item)
        return named
    if pydantic_ai.is_toolset(item) or pydantic_ai.is_prepared(item):
        return Following(Toolset(item))
    if (held := item if is_tool_list(item) else foreign.held_by(item)) is not None:
        return Toolkit(held)
    if is_agent(item):
        made: Tool = item.as_tool()
        return made
    if not callable(item) and not foreign.is_tool(item) and public_methods(item):
        return Following(Methods(item))
    return Tool.from_function(item)
