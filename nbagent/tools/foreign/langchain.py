"""LangChain's tools, run through their own `invoke`, so that validators and callbacks still apply."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from nbagent.errors import ToolError
from nbagent.messages import Image, Json
from nbagent.tools.context import ToolContext
from nbagent.tools.foreign.adapter import Adapter, has, unreadable
from nbagent.tools.hints import globals_of, resolved
from nbagent.tools.schemas import schema_writer

_ABSENT = object()


def is_toolkit(value: object) -> bool:
    return has(value, "get_tools", "model_fields")


class LangChain(Adapter):
    """What LangChain would inject comes from the run's `context=`."""

    @staticmethod
    def fits(value: object) -> bool:
        return has(value, "invoke", "ainvoke", "tool_call_schema")

    def __init__(self, source: Any) -> None:
        try:
            schema = _schema(source)
        except Exception as error:
            raise unreadable(source.name, error) from None
        code = [getattr(source, "func", None), getattr(source, "coroutine", None)]
        if not any(code):
            code = [getattr(source, name) for name in ("_run", "_arun")]
        super().__init__(source, source.name, source.description, schema, code)

    def as_code(self, tool: str, arguments: str) -> str | None:
        if self._injected():
            return None
        return (
            f"await {tool}.ainvoke({arguments})" if self._is_async_only() else f"{tool}.invoke({arguments})"
        )

    def run(self, arguments: Json, context: ToolContext | None) -> Any:
        data, call_id = (context.data, context.call_id) if context else (None, "call")
        config = {"configurable": dict(data)} if isinstance(data, Mapping) else {}
        # A call with an id is answered in text. Without one, a table stays a table.
        needs_id = self.source.response_format != "content" or bool(self.source.handle_tool_error)
        for name, parameter in self._injected().items():
            arguments.pop(name, None)  # It is not the model's to give.
            if "InjectedToolCallId" in repr(parameter.annotation):
                needs_id = True
            elif (value := self._value_of(parameter, context, config)) is not _ABSENT:
                arguments[name] = value
        call = {"type": "tool_call", "id": call_id, "name": self.source.name, "args": arguments}
        given = call if needs_id else arguments
        if self._is_async_only():
            return self._awaited(given, config, context)
        try:
            with self._outside_a_graph():
                return _value(self.source.invoke(given, config), context)
        except NotImplementedError:
            if hasattr(self.source, "func") or self.code[-1].__module__.startswith("langchain_core."):
                raise
            return self._awaited(given, config, context)  # A subclass must have `_run`, even if it is async.

    async def _awaited(self, given: Json, config: Json, context: ToolContext | None) -> Any:
        with self._outside_a_graph():
            return _value(await self.source.ainvoke(given, config), context)

    @contextlib.contextmanager
    def _outside_a_graph(self) -> Iterator[None]:
        """LangGraph's `interrupt` looks for its graph in the config, so the tool goes no further."""
        try:
            yield
        except KeyError as error:
            if not str(error).startswith("'__pregel"):
                raise
            raise ToolError(
                f"{self.name} stopped where it needs LangGraph, as to interrupt for a person. "
                "The user can guard it with tool(approve=True) in place of that."
            ) from None

    def _is_async_only(self) -> bool:
        return inspect.iscoroutinefunction(self.code[0])

    def _injected(self) -> dict[str, inspect.Parameter]:
        """The parameters that LangChain hides from a model and expects its caller to fill in."""
        from langchain_core.tools.base import get_all_basemodel_annotations

        function, found = self.code[0], {}
        declared = dict(inspect.signature(function).parameters)
        hints = {name: _hint(each, function) for name, each in declared.items()}
        if isinstance(self.source.args_schema, type):
            hints |= get_all_basemodel_annotations(self.source.args_schema)
        for name, hint in hints.items():
            if name not in self.schema.get("properties", ()) and (_is_marked(hint) or _is_runtime(hint)):
                parameter = declared.get(name) or inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY)
                found[name] = parameter.replace(annotation=hint)
        return found

    def _value_of(self, parameter: inspect.Parameter, context: ToolContext | None, config: Json) -> Any:
        name, hint, data = parameter.name, parameter.annotation, context.data if context else None
        if _is_runtime(hint):
            return _runtime(typing.get_origin(hint) or hint, context, config)
        for note in typing.get_args(hint)[1:]:
            if "InjectedState" in repr(note):
                name = getattr(note, "field", None) or ""
        value = data.get(name, _ABSENT) if isinstance(data, Mapping) else getattr(data, name, _ABSENT)
        if not name and data is not None:
            return data
        if value is _ABSENT and parameter.default is parameter.empty:
            raise ToolError(
                f"{self.name} needs {parameter.name!r}, which only the user can give: "
                f'with context={{"{name or "..."}": ...}} on the agent or the run.'
            )
        return value


def _schema(tool: Any) -> Json:
    if tool.args_schema is None and hasattr(tool, "func"):  # `Tool(name, func, description)` takes one text.
        return {"type": "object", "properties": tool.args, "required": list(tool.args)}
    declared = tool.tool_call_schema
    if isinstance(declared, dict):
        return declared
    if hasattr(declared, "model_json_schema"):
        return dict(declared.model_json_schema(schema_generator=schema_writer()))
    return dict(declared.schema(ref_template="#/definitions/{model}"))


def _hint(parameter: inspect.Parameter, function: Any) -> Any:
    try:
        return resolved(parameter.annotation, globals_of(function))
    except Exception:
        return parameter.annotation


def _is_marked(hint: Any) -> bool:
    notes = (each if isinstance(each, type) else type(each) for each in getattr(hint, "__metadata__", ()))
    return any(base.__name__ == "InjectedToolArg" for note in notes for base in note.__mro__)


def _is_runtime(hint: Any) -> bool:
    return getattr(typing.get_origin(hint) or hint, "__name__", "") == "ToolRuntime"


def _runtime(kind: Any, context: ToolContext | None, config: Json) -> Any:
    """LangGraph's `ToolRuntime`. There is no graph, so it has no messages and no store."""
    known: Json = {
        "state": {"messages": []},
        "context": context and context.data,
        "config": config,
        "stream_writer": context.progress if context else print,
        "tool_call_id": context and context.call_id,
        "store": None,
    }
    return kind(**{each.name: known[each.name] for each in dataclasses.fields(kind) if each.name in known})


def _value(returned: Any, context: ToolContext | None) -> Any:
    if getattr(type(returned), "__name__", "") != "ToolMessage":
        return _with_pictures(returned)
    if returned.status == "error":
        raise ToolError(str(returned.content))
    if context and returned.artifact is not None:
        context.metadata["artifact"] = returned.artifact
    return _with_pictures(returned.content)


def _with_pictures(content: Any) -> Any:
    """A list of content blocks that has pictures, as texts and images. Anything else is left as it is."""
    if not isinstance(content, list) or not all(isinstance(each, dict) for each in content):
        return content
    parts = [_part(each) for each in content]
    return parts if any(isinstance(each, Image) for each in parts) and None not in parts else content


def _part(block: Json) -> str | Image | None:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image", "base64": str(data), "mime_type": str(kind)}:
            return Image(data, kind)
        case {"type": "image_url", "image_url": {"url": str(url)}} if url.startswith("data:"):
            kind, _, data = url.removeprefix("data:").partition(";base64,")
            return Image(data, kind)
    return None
