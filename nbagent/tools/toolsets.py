"""The tools that a pydantic-ai toolset offers, which may depend on the run."""

from __future__ import annotations

import contextvars
from typing import Any

from nbagent.errors import ToolDefinitionError
from nbagent.tools import background
from nbagent.tools.definition import Tool
from nbagent.tools.foreign import pydantic_ai
from nbagent.tools.foreign.adapter import unreadable

# The `context=` of the run that is asking what is on offer, as the one item of a tuple.
asking: contextvars.ContextVar[tuple[object] | None] = contextvars.ContextVar("asking", default=None)


class Toolset:
    """Each request asks the `source` again, and so does a change to its functions."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.name: str = getattr(source, "name", None) or getattr(source, "id", None) or ""
        self.prompt = ""
        self._functions: list[int] | None = None
        self._definitions: list[Any] = []
        self._tools: list[Tool] = []

    def tools(self) -> list[Tool]:
        run, held = asking.get(), pydantic_ai.function_tools(self.source)
        functions = list(map(id, held))
        if run is None and functions == self._functions:
            return self._tools
        try:
            definitions, self.prompt = _awaited(pydantic_ai.offer(self.source, run and run[0]))
        except Exception as error:
            if run:
                advice = " If it reads `deps`, give them as context=." if run[0] is None else ""
                raise ToolDefinitionError(f"{unreadable(self.name or 'A toolset', error)}{advice}") from error
            definitions = [each.tool_def for each in held]  # Only a run has the `deps` that it reads.
        tools = self._tools
        if (functions, definitions) != (self._functions, self._definitions):
            tools = [Tool.from_function(pydantic_ai.PydanticAi(self.source, each)) for each in definitions]
            self._functions, self._definitions, self._tools = functions, definitions, tools
        return tools


def _awaited(coroutine: Any) -> Any:
    if not background.on_background_loop():
        return background.wait(coroutine)
    import asyncio

    return background.spawn(lambda: asyncio.run(coroutine)).result()
