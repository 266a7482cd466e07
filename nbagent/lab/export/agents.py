"""Agents, their models and their tools as the code that makes them."""

from __future__ import annotations

import ast
import inspect
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from nbagent import syntax
from nbagent.agent import Agent
from nbagent.budget import Budget
from nbagent.history.summary import LLMSummarizer
from nbagent.lab.export import layout, values
from nbagent.lab.export.sources import called_name
from nbagent.lab.export.values import NotCarried
from nbagent.messages import ToolCall
from nbagent.models import catalog
from nbagent.models.base import Described, Description
from nbagent.models.http.model import HttpModel
from nbagent.models.limiter import RateLimiter
from nbagent.models.local.model import LocalModel
from nbagent.models.scripted import ScriptedModel
from nbagent.models.text_tools.model import TextTools
from nbagent.settings import DECLARED, HasSettings, Settings
from nbagent.tools import builtins, foreign
from nbagent.tools.definition import Tool
from nbagent.tools.descriptions import descriptions_of
from nbagent.tools.signature import SchemaSignature
from nbagent.tools.skills import Skills
from nbagent.tools.toolkit import Following, Reworded, Toolkit

if TYPE_CHECKING:
    from nbagent.lab.export.collecting import Collector

DEFAULTS = {name: each.default for name, each in DECLARED.items()}
KEY_VARIABLE = "MODEL_API_KEY"
URL_VARIABLE = "MODEL_BASE_URL"

# An export leaves out the notebook's recording, and has code of its own for each of the others.
_APART = ("model", "tools", "recording", "fresh", "namespace", *catalog.OPTIONS)
_TOOL_OPTIONS = ("name", "description", "parallel", "approve", "replay")
_SUMMARIZER_OPTIONS = ("prompt", "temperature", "max_tokens", "reasoning_effort", "extra_body")
_LIMITS = {
    RateLimiter: ("requests_per_minute", "tokens_per_minute", "concurrent"),
    Budget: ("max_cost", "max_total_tokens"),
}


def settings(agent: HasSettings) -> dict[str, Any]:
    """The settings that are not at their defaults, other than the model, the tools and the namespace."""
    given = {name: getattr(agent, name) for name in DEFAULTS if name not in _APART}
    if given["hooks"] is not None and not isinstance(given["hooks"], list | tuple):
        given["hooks"] = [given["hooks"]]
    return {name: value for name, value in given.items() if not _is_default(name, value)}


def _is_default(name: str, value: object) -> bool:
    if name in ("approve", "provider_tools", "hooks") and type(value) in (dict, list, tuple) and not value:
        return True
    return values.same(value, DEFAULTS[name])


def members(toolkit: Toolkit) -> list[Tool | Toolkit]:
    """The entries of `tools=`: the toolkit's members, or the toolkit itself if it is more than a list."""
    is_list = type(toolkit) is Toolkit or toolkit.stands_for_its_members
    return toolkit.members() if is_list and not toolkit.prompt and not toolkit.name else [toolkit]


def member(collector: Collector, item: Tool | Toolkit) -> str:
    """Code for an entry of `tools=`."""
    tools = [item] if isinstance(item, Tool) else list(item)
    is_built_in = item.name in builtins.NAMES and all(each.is_built_in for each in tools)
    if is_built_in and builtins.make(item.name) is item:
        return layout.string(item.name)
    return collector.expression(item)


def connection(
    collector: Collector, model: Any, named: str | None, missing: dict[str, str]
) -> dict[str, str]:
    """The code of `model=` and of the settings that go with it. Credentials are entered in `missing`."""
    write = collector.expression
    if type(model) is TextTools and type(model.model) in (HttpModel, LocalModel):
        return {**connection(collector, model.model, named, missing), "text_tools": "True"}
    if type(model) not in (HttpModel, LocalModel):
        return {"model": write(named if named == model.name else model)}
    described: Description = model.describe_model()
    if not described.settings:
        return {"model": _made_again(collector, model, write(type(model)))}
    code = {}
    for name, value in described.settings.items():
        if name == "api_key" and callable(value) and (function := _carried(collector, value)):
            code[name] = function
        elif name == "api_key":
            code[name] = _from_environment(collector, KEY_VARIABLE)
            missing[f"${KEY_VARIABLE}"] = "the model's key is read from the environment"
        elif name == "base_url" and value != model.base_url:
            code[name] = _from_environment(collector, URL_VARIABLE, model.base_url.partition("?")[0])
            missing[f"${URL_VARIABLE}"] = (
                "the address holds credentials, so the whole one is read from the environment"
            )
        else:
            try:
                code[name] = write(value)
            except NotCarried as error:
                missing[name] = str(error)
    return code


def _carried(collector: Collector, value: object) -> str | None:
    try:
        return collector.expression(value)
    except NotCarried:
        return None


def _from_environment(collector: Collector, *arguments: str) -> str:
    return layout.call(f"{collector.imported('os')}.environ.get", *map(collector.expression, arguments))


def _made_again(collector: Collector, model: Described, maker: str) -> str:
    """A call of the model's class, with its first argument by position."""
    arguments = {name: collector.expression(each) for name, each in model.describe_model().arguments.items()}
    return layout.call(maker, arguments.pop(next(iter(arguments))), **arguments)


def rebuilt(collector: Collector, value: Any) -> str | None:
    """Code that makes one of nbagent's own objects; `None` for any other. Raises `NotCarried`."""
    kind, write = type(value), collector.expression
    if kind is Tool:
        return _tool(collector, value)
    if isinstance(value, Toolkit) and kind.__module__.startswith("nbagent."):
        return _toolkit(collector, value)
    if foreign.is_foreign(value):
        return _foreign(collector, value)
    if kind is Agent:
        value = Settings.of(value)
        code = connection(collector, value.model, value.model_made_from, {})
        code["tools"] = layout.list_of(member(collector, each) for each in members(value.tools))
        return layout.call(write(Agent), **code, **values.keywords(collector, settings(value)))
    if kind is LLMSummarizer:
        declared = inspect.signature(LLMSummarizer).parameters
        usual = {name: declared[name].default for name in _SUMMARIZER_OPTIONS}
        code = connection(collector, value.model, None, {})
        return layout.call(write(kind), **code, **_changed(collector, value, usual))
    if kind is ScriptedModel:
        return _made_again(collector, value, collector.imported("nbagent.testing", "ScriptedModel"))
    if (
        kind is ToolCall
        and value.args == json.loads(value.arguments)
        and all(map(str.isidentifier, value.args))
    ):
        arguments = values.keywords(collector, value.args)
        return layout.call(collector.imported("nbagent.testing", "call"), write(value.name), **arguments)
    if kind in _LIMITS:
        return layout.call(write(kind), **_changed(collector, value, dict.fromkeys(_LIMITS[kind])))
    return None


def _changed(collector: Collector, value: object, usual: dict[str, Any]) -> dict[str, str]:
    """The code of each attribute that does not have its usual value."""
    given = ((name, getattr(value, name)) for name in usual)
    return {name: collector.expression(item) for name, item in given if item != usual[name]}


def _tool(collector: Collector, tool: Tool) -> str:
    write, function = collector.expression, tool.function
    options = _changed(collector, tool, {"parallel": False, "approve": False, "replay": False})
    heading = write(tool.name), write(tool.description)
    if tool.inner_agent:
        guard = {"approve": options["approve"]} if "approve" in options else {}
        return layout.call(f"{write(tool.inner_agent)}.as_tool", *heading, **guard)
    if tool.is_built_in:
        return _as_written(collector, tool.name)
    if isinstance(function, foreign.Adapter):
        adapted = Tool.from_function(function.source)
        options = _changed(collector, tool, {name: getattr(adapted, name) for name in _TOOL_OPTIONS})
        code = write(function.source)
        return layout.call(f"{write(Tool)}.from_function", code, **options) if options else code
    if isinstance(tool.signature, SchemaSignature):
        schema = write(tool.schema)
        return layout.call(f"{write(Tool)}.from_schema", *heading, schema, write(function), **options)
    if getattr(function, "__qualname__", "").startswith("Tool.single_input."):
        inner = inspect.getclosurevars(function).nonlocals["function"]
        return layout.call(f"{write(Tool)}.single_input", *heading, write(inner), **options)
    code = write(function)
    piece = collector.pieces.get(code)
    marked = Tool.from_function(function)
    usual: dict[str, Any] = dict.fromkeys(_TOOL_OPTIONS, False)
    usual["name"] = code if piece and getattr(function, "__name__", None) == code else None
    usual["description"] = Tool.from_function(function, description=None).description
    # Options can be put on a function after its `def`, so only those in the copied source are left to it.
    usual.update({name: getattr(marked, name) for name in _stated(piece.code if piece else "")})
    options = _changed(collector, tool, usual)
    return layout.call(f"{write(Tool)}.from_function", code, **options) if options else code


def _foreign(collector: Collector, value: Any) -> str:
    """Another library's tool that was made where it is used."""
    kind = type(value)
    if (arguments := foreign.pydantic_ai.made_with(value)) is not None:
        function = collector.expression(value.function)
        return layout.call(collector.expression(kind), function, **values.keywords(collector, arguments))
    if foreign.pydantic_ai.is_toolset(value):  # Tools may have been added to it since.
        raise NotCarried("a toolset that no variable holds")
    return _as_written(collector, kind.__name__)


def _stated(code: str) -> Iterable[str]:
    """The options that a definition's `tool(...)` gives."""
    decorators = [
        each for node in syntax.parse(code).body[-1:] for each in getattr(node, "decorator_list", ())
    ]
    ours = [each for each in decorators if isinstance(each, ast.Call) and called_name(each) == "tool"]
    return [keyword.arg for each in ours for keyword in each.keywords if keyword.arg in _TOOL_OPTIONS]


def _toolkit(collector: Collector, toolkit: Toolkit) -> str:
    kind = type(toolkit)
    if kind is Skills:
        return _as_written(collector, "Skills")
    if isinstance(toolkit, Following) and not toolkit.stands_for_its_members:
        return collector.expression(toolkit.followed.source)
    if kind not in (Toolkit, Reworded) and not toolkit.stands_for_its_members:
        raise NotCarried("an MCP server, whose command or address may hold credentials")
    if toolkit.name == "files" and all(each.is_built_in for each in toolkit):
        return _as_written(collector, "files")
    tools = layout.list_of(member(collector, each) for each in toolkit.members())
    options = _changed(collector, toolkit, {"name": "", "prompt": ""})
    code = layout.call(collector.expression(Toolkit), tools, **options)
    if not isinstance(toolkit, Reworded):
        return code
    known = descriptions_of(toolkit.by_name())
    descriptions = {key: text for key, text in toolkit.descriptions.items() if key in known}
    return layout.call(f"{code}.described", collector.expression(descriptions))


def _as_written(collector: Collector, maker: str) -> str:
    """A built-in's options cannot be read back, so copy the call that made it, if there is only one."""
    calls = collector.sources.calls(maker)
    if len(calls) != 1:
        raise NotCarried(f"no one call of {maker}(...) is known to have made it")
    return collector.statement(calls.pop())
