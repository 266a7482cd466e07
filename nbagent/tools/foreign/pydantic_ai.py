"""pydantic-ai's tools and toolsets, run through a toolset's own `call_tool`.

A `RunContext` has the run's `context=` as its `deps`. It has no model and no messages.
"""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from nbagent.errors import ToolError
from nbagent.messages import Image, Json
from nbagent.tools.context import Suspend, ToolContext
from nbagent.tools.foreign.adapter import Adapter, has
from nbagent.tools.parameters import explain


def is_toolset(value: object) -> bool:
    return has(value, "get_tools", "call_tool", "visit_and_replace")


def is_agent(value: object) -> bool:
    return has(value, "toolsets", "tool_plain")


def _is_tool(value: object) -> bool:
    return has(value, "tool_def", "prepare_tool_def")


def _takes_run_context(value: object) -> bool:
    """As does a function that was written for `@agent.tool`."""
    if "pydantic_ai" not in sys.modules or not (inspect.isfunction(value) or inspect.ismethod(value)):
        return False
    first = next(iter(inspect.signature(value).parameters.values()), None)
    hint = first and first.annotation
    if isinstance(hint, str):
        return hint.partition("[")[0].rpartition(".")[2] == "RunContext"
    return getattr(hint, "__origin__", hint) is sys.modules["pydantic_ai"].RunContext


def is_prepared(value: Any) -> bool:
    """Whether it is a tool that decides before each request whether and how it is offered."""
    return _is_tool(value) and value.prepare is not None


class PydanticAi(Adapter):
    """A tool, a function that takes a `RunContext`, or the tool of a toolset that has this `definition`."""

    @staticmethod
    def fits(value: object) -> bool:
        return _is_tool(value) or _takes_run_context(value)

    def __init__(self, source: Any, definition: Any = None) -> None:
        self.toolset = toolset_of(source)
        tools = list(_function_tools(self.toolset))
        self.definition = definition = definition or tools[0].tool_def
        # A wrapper may have renamed it, and then any of the functions could be its own.
        own = [each for each in tools if each.name == definition.name] or tools
        schema, code = definition.parameters_json_schema, [each.function for each in own]
        super().__init__(source, definition.name, definition.description, schema, code)

    @property
    def guard(self) -> bool | Callable[..., Any]:
        if self.definition.kind == "unapproved" or super().guard:
            return True
        return _decides_when_run if _wraps_approval(self.toolset) else False

    async def run(self, arguments: Json, context: ToolContext | None) -> Any:
        from pydantic_ai import exceptions

        try:
            return _value(await self._called(arguments, context), context)
        except exceptions.ApprovalRequired:
            if context is None or context.is_approved:
                raise
            raise Suspend(None, asked=False) from None
        except exceptions.CallDeferred:
            raise ToolError(
                f"{self.name} leaves its work to another program, so it cannot run here."
            ) from None
        except Exception as error:
            if isinstance(error, exceptions.ModelRetry) or type(error).__name__ == "ToolFailed":
                raise ToolError(str(error)) from None
            raise

    async def _called(self, arguments: Json, context: ToolContext | None) -> Any:
        from pydantic_ai import ApprovalRequired

        name = self.definition.name
        run = _run_context(context and context.data)
        async with await _for_run(self.toolset, run) as toolset:
            if (tool := (await toolset.get_tools(run)).get(name)) is None:
                raise ToolError(f"{self.name} is not on offer now.")
            is_approved = context is None or context.is_approved
            if tool.tool_def.kind == "unapproved" and not is_approved:
                raise ApprovalRequired
            call_id = context and context.call_id
            run = dataclasses.replace(
                run, tool_name=name, tool_call_id=call_id, tool_call_approved=is_approved
            )
            values = _validated(tool.args_validator, arguments)
            check = getattr(tool, "args_validator_func", None)
            if check and inspect.isawaitable(checking := check(run, **values)):
                await checking
            return await toolset.call_tool(name, values, run, tool)


def toolset_of(source: Any) -> Any:
    from pydantic_ai import FunctionToolset

    return source if is_toolset(source) else FunctionToolset([source])


async def offer(source: Any, data: object) -> tuple[list[Any], str]:
    """The definitions of the tools that a run with this `context=` is offered, and their instructions."""
    run = _run_context(data)
    async with await _for_run(toolset_of(source), run) as toolset:
        definitions = [each.tool_def for each in (await toolset.get_tools(run)).values()]
        told = await toolset.get_instructions(run) if hasattr(toolset, "get_instructions") else None
    parts = told if isinstance(told, list | tuple) else filter(None, [told])
    return definitions, "\n\n".join(str(getattr(each, "content", each)) for each in parts)


def function_tools(source: Any) -> list[Any]:
    """The `Tool` objects at the bottom of it, before any filter or new name."""
    return list(_function_tools(toolset_of(source)))


def made_with(value: Any) -> Json | None:
    """The options that make this `Tool` again from its function; `None` if there are none such."""
    if not _is_tool(value):
        return None
    declared = inspect.signature(type(value)).parameters
    try:
        plain = type(value)(value.function)
    except Exception:
        return None
    kept = (name for name in declared if name != "function_schema" and hasattr(value, name))
    options = {name: getattr(value, name) for name in kept if getattr(value, name) != getattr(plain, name)}
    return options if type(value)(value.function, **options).tool_def == value.tool_def else None


def asks_first(function: object, candidates: Iterable[object]) -> bool:
    """Whether one of these agents or toolsets has the function as a tool that requires approval.

    `@agent.tool(requires_approval=True)` leaves no sign of that on the function itself.
    """
    if "pydantic_ai" not in sys.modules:
        return False
    toolsets = []
    for each in candidates:
        if is_toolset(each):
            toolsets.append(each)
        elif is_agent(each):
            toolsets += each.toolsets  # type: ignore[attr-defined]
    tools = (tool for each in toolsets for tool in _function_tools(each))
    return any(tool.function is function and tool.requires_approval for tool in tools)


def _function_tools(toolset: Any) -> Iterator[Any]:
    leaves: list[Any] = []
    toolset.apply(leaves.append)
    for leaf in leaves:
        held = getattr(leaf, "tools", None)
        yield from filter(_is_tool, held.values() if isinstance(held, dict) else ())


def _wraps_approval(toolset: Any) -> bool:
    inner = [toolset.wrapped] if hasattr(toolset, "wrapped") else getattr(toolset, "toolsets", ())
    return hasattr(toolset, "approval_required_func") or any(map(_wraps_approval, inner))


def _decides_when_run(**arguments: object) -> bool:
    """A guard that lets every call start, since the toolset itself stops those that need a yes."""
    return False


def _run_context(data: object) -> Any:
    from pydantic_ai import RunContext, RunUsage

    no_model: Any = None
    return RunContext(deps=data, model=no_model, usage=RunUsage())


async def _for_run(toolset: Any, run: Any) -> Any:
    if hasattr(toolset, "for_run"):
        return await (await toolset.for_run(run)).for_run_step(run)
    return toolset


def _validated(validator: Any, arguments: Json) -> Any:
    try:
        with contextlib.suppress(TypeError):  # A handle's object is not JSON.
            return validator.validate_json(json.dumps(arguments))
        return validator.validate_python(arguments)
    except ValueError as error:
        raise ToolError(f"Invalid arguments: {explain(error)}. Fix them and call the tool again.") from None


def _value(returned: Any, context: ToolContext | None) -> Any:
    if type(returned).__name__ != "ToolReturn":
        return _part(returned)
    if context and returned.metadata is not None:
        context.metadata["metadata"] = returned.metadata
    if not returned.content:
        return _part(returned.return_value)
    more = [returned.content] if isinstance(returned.content, str) else returned.content
    return _part([returned.return_value, *more])


def _part(value: Any) -> Any:
    if type(value) is list and any(has(each, "is_image", "data_uri") for each in value):
        parts = [_part(each) for each in value]
        return [each if isinstance(each, str | Image) else json.dumps(each, default=str) for each in parts]
    if has(value, "is_image", "data_uri") and value.is_image:
        return Image.from_bytes(value.data, value.media_type)
    return value
