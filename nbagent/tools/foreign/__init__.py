"""Tools that were written for LangChain, pydantic-ai or smolagents.

Each is known by the attributes of its class, so no library is imported before its user has imported it.
"""

from __future__ import annotations

from typing import Any

from nbagent.tools.foreign import langchain, pydantic_ai, smolagents
from nbagent.tools.foreign.adapter import Adapter

__all__ = ["Adapter", "adapted", "held_by", "is_foreign", "is_tool"]

_ADAPTERS: tuple[Any, ...] = (langchain.LangChain, pydantic_ai.PydanticAi, smolagents.Smolagents)


def is_tool(value: object) -> bool:
    return any(each.fits(value) for each in _ADAPTERS)


def is_foreign(value: object) -> bool:
    """Whether it is another library's tool, or a group of them."""
    groups = (langchain.is_toolkit, pydantic_ai.is_toolset, pydantic_ai.is_agent, smolagents.is_collection)
    return is_tool(value) or any(is_group(value) for is_group in groups)


def adapted(value: object) -> Adapter | None:
    return next((each(value) for each in _ADAPTERS if each.fits(value)), None)


def held_by(value: Any) -> list[Any] | None:
    """The tools of a LangChain toolkit, a pydantic-ai agent or a smolagents collection; otherwise `None`."""
    if pydantic_ai.is_agent(value):
        return list(value.toolsets)
    if langchain.is_toolkit(value):
        return list(value.get_tools())
    return list(value.tools) if smolagents.is_collection(value) else None
