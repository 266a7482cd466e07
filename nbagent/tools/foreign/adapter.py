"""What the adapters of other libraries' tools share."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from nbagent.errors import ToolDefinitionError
from nbagent.history.handles import HANDLE
from nbagent.messages import Json
from nbagent.tools.context import ToolContext
from nbagent.tools.marks import Marks
from nbagent.tools.schemas import untitled


class Adapter(ABC):
    """Another library's tool, the `source`, as a function of the arguments that its `schema` describes.

    `code` has the functions that do its work, by which an evaluation tells that the tool was edited.
    """

    def __init__(
        self, source: Any, name: str, description: str | None, schema: Json, code: list[Any]
    ) -> None:
        self.source = source
        self.name = re.sub(r"^(?=[\d-])|[^A-Za-z0-9_-]", "_", name)[:64]
        self.description = (description or "").strip()
        self.schema = {key: each for key, each in untitled(schema).items() if key != "description"}
        self.code: tuple[Callable[..., Any], ...] = tuple(filter(callable, code))

    @staticmethod
    @abstractmethod
    def fits(value: object) -> bool:
        """Whether this is one of the library's tools."""

    @abstractmethod
    def run(self, arguments: Json, context: ToolContext | None) -> Any: ...

    def as_code(self, tool: str, arguments: str) -> str | None:
        """The library's own way to make a call, given as code; `None` if that needs one of its agents."""
        return None

    @property
    def guard(self) -> bool | Callable[..., Any]:
        """Its `approve=`. Our own `@tool` may lie under the library's decorator."""
        return any(Marks(each).options.get("approve") for each in self.code)

    def __call__(self, /, _nbagent_context: ToolContext | None = None, **arguments: Any) -> Any:
        if _nbagent_context:
            for name, given in arguments.items():
                if isinstance(given, str) and HANDLE.fullmatch(given):
                    arguments[name] = _nbagent_context.scope.held(given)
        return self.run(arguments, _nbagent_context)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Adapter) and self.source is other.source and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)


def has(value: object, *names: str) -> bool:
    """Whether its class has all these attributes. A proxy or a mock would claim to have any itself."""
    return all(hasattr(type(value), name) for name in names)


def unreadable(name: str, error: Exception) -> ToolDefinitionError:
    reason = str(error).partition("\n")[0].rstrip(".")
    return ToolDefinitionError(f"{name} cannot be a tool: its own library fails to describe it ({reason}).")
