"""Agents, their models and their tools as the code that makes them."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from nbagent.agent import Agent
from nbagent.history.summary import PROMPT, LLMSummarizer
from nbagent.lab.export import layout, values
from nbagent.lab.export.values import NotCarried
from nbagent.messages import ToolCall
from nbagent.models import keys
from nbagent.models.http_model import HttpModel
from nbagent.models.limiter import RateLimiter
from nbagent.models.local import LocalModel
from nbagent.models.scripted import ScriptedModel
from nbagent.models.text_tools import TextTools
from nbagent.run.budget import Budget
from nbagent.run.settings import _CONNECTION, Settings
from nbagent.tools import builtins
from nbagent.tools.definition import Tool
from nbagent.tools.signature import SchemaSignature
from nbagent.tools.toolkit import Toolkit

if TYPE_CHECKING:
    from nbagent.lab.export.collecting import Collector

DEFAULTS = {each.name: each.default for each in dataclasses.fields(Settings) if each.init}
KEY_VARIABLE = "MODEL_API_KEY"
URL_VARIABLE = "MODEL_BASE_URL"

# A recording belongs to the notebook, and the others are written apart.
_APART = ("model", "tools", "recording", "fresh", "namespace", *_CONNECTION)
_OPTIONS = ("name", "description", "parallel", "approve", "replay")
_COUNTED = {
    RateLimiter: ("requests_per_minute", "tokens_per_minute", "concurrent"),
    Budget: ("max_cost", "max_total_tokens"),
}


def settings(agent: Agent) -> dict[str, Any]:
    """Those that are not at their defaults, but for the model, the tools and the namespace."""
    given = {name: getattr(agent, name) for name in DEFAULTS if name not in _APART}
    if given["hooks"] is not None and not isinstance(given["hooks"], list | tuple):
        given["hooks"] = [given["hooks"]]
    return {name: value for name, value in given.items() if not is_default(name, value)}


def is_default(name: str, value: Any) -> bool:
    is_empty = (
        name in ("approve", "provider_tools", "hooks") and type(value) in (dict, list, tuple) and not value
    )
    return is_empty or values.same(value, DEFAULTS[name])


def members(toolkit: Toolkit) -> list[Tool | Toolkit]:
    """What an agent's toolkit holds; or itself, if it is more than a list."""
    is_list = type(toolkit) is Toolkit or type(toolkit).__module__.startswith("nbagent.notebook")
    toolkit.by_name()  # The kernel's toolkit brings itself up to date.
    if not is_list or toolkit.prompt or toolkit.name:
        return [toolkit]
    return [*toolkit._tools.values(), *toolkit._kits]


def is_built_in(tool: Tool) -> bool:
    return str(getattr(tool.function, "__module__", "")).startswith(
        ("nbagent.tools.builtins", "nbagent.tools.skills")
    )


def member(collector: Collector, item: Tool | Toolkit) -> str:
    """Code for an entry of `tools=`."""
    tools = [item] if isinstance(item, Tool) else list(item)
    if item.name in builtins.NAMES and all(map(is_built_in, tools)) and builtins.make(item.name) is item:
        return layout.string(item.name)
    return collector.expression(item)


def connection(
    collector: Collector, model: Any, named: str | None, missing: dict[str, str]
) -> dict[str, str]:
    """The code of `model=` and of the settings that go with it. Credentials are entered in `missing`."""
    write = collector.expression
    if type(model) is TextTools and type(model.model) in (HttpModel, LocalModel):
        return {**connection(collector, model.model, named, missing), "text_tools": "True"}
    if type(model) is LocalModel:
        given = {"dtype": model._dtype, "quantize": model._quantize}
        if options := {name: write(value) for name, value in given.items() if value}:
            return {"model": layout.call(write(LocalModel), write(model._weights), **options)}
        return {"model": write(f"local:{model._weights}" if model._weights else "local")}
    if type(model) is not HttpModel:
        return {"model": write(named if named == model.name else model)}
    code = {"model": write(model.name)}
    environ = f"{collector.imported('os')}.environ.get"
    if model._base_url and model.base_url != model._base_url:
        bare = str(model.base_url).partition("?")[0]
        code["base_url"] = layout.call(environ, write(URL_VARIABLE), write(bare))
        missing[f"${URL_VARIABLE}"] = (
            "the address holds credentials, so the whole one is read from the environment"
        )
    elif model._base_url:
        code["base_url"] = write(model._base_url)
    if model._api_key or keys.typed(model._provider, model._base_url):
        code["api_key"] = layout.call(environ, write(KEY_VARIABLE))
        missing[f"${KEY_VARIABLE}"] = "the model's key is read from the environment"
    others: dict[str, Any] = {
        "headers": model._headers or None,
        "proxy": model._proxy,
        "http_client": model._client,
    }
    others["verify"] = None if model._verify is True else model._verify
    others["window"] = (
        model.window if model.window != HttpModel(model._provider, model._model).window else None
    )
    for name, value in others.items():
        try:
            code.update({} if value is None else {name: write(value)})
        except NotCarried as error:
            missing[name] = str(error)
    return code


def rebuilt(collector: Collector, value: Any) -> str | None:
    """Code that makes one of nbagent's own objects; `None` for any other. Raises `NotCarried`."""
    kind, write = type(value), collector.expression
    if kind is Tool:
        return _tool(collector, value)
    if isinstance(value, Toolkit) and kind.__module__.startswith("nbagent."):
        return _toolkit(collector, value)
    if kind is Agent:
        code = connection(collector, value.model, value._named, {})
        code["tools"] = layout.bracketed("[", (member(collector, each) for each in members(value.tools)), "]")
        return layout.call(
            write(Agent), **code, **{name: write(item) for name, item in settings(value).items()}
        )
    if kind is LLMSummarizer:
        usual = {
            "prompt": PROMPT,
            "temperature": 0,
            "max_tokens": 1024,
            "reasoning_effort": None,
            "extra_body": None,
        }
        code = connection(collector, value.model, None, {})
        return layout.call(write(kind), **code, **_changed(collector, value, usual))
    if kind is ScriptedModel:
        code = _changed(collector, value, {"name": "scripted", "window": None, "price": None})
        return layout.call(
            collector.imported("nbagent.testing", "ScriptedModel"), write(value._script), **code
        )
    if (
        kind is ToolCall
        and value.args == json.loads(value.arguments)
        and all(map(str.isidentifier, value.args))
    ):
        arguments = {name: write(item) for name, item in value.args.items()}
        return layout.call(collector.imported("nbagent.testing", "call"), write(value.name), **arguments)
    if kind in _COUNTED:
        return layout.call(write(kind), **_changed(collector, value, dict.fromkeys(_COUNTED[kind])))
    return None


def _changed(collector: Collector, value: Any, usual: dict[str, Any]) -> dict[str, str]:
    given = ((name, getattr(value, name)) for name in usual)
    return {name: collector.expression(item) for name, item in given if item != usual[name]}


def _tool(collector: Collector, tool: Tool) -> str:
    write, function = collector.expression, tool.function
    options = _changed(collector, tool, {"parallel": False, "approve": False, "replay": False})
    heading = write(tool.name), write(tool.description)
    if tool._agent:
        guard = {"approve": options["approve"]} if "approve" in options else {}
        return layout.call(f"{write(tool._agent)}.as_tool", *heading, **guard)
    if is_built_in(tool):
        return _as_written(collector, tool.name)
    if isinstance(tool._signature, SchemaSignature):
        schema = write(tool._signature._schema)
        return layout.call(f"{write(Tool)}.from_schema", *heading, schema, write(function), **options)
    if getattr(function, "__qualname__", "").startswith("Tool.single_input."):
        inner = inspect.getclosurevars(function).nonlocals["function"]
        return layout.call(f"{write(Tool)}.single_input", *heading, write(inner), **options)
    code = write(function)
    piece = collector.pieces.get(code)
    marked = Tool.from_function(function)
    usual: dict[str, Any] = dict.fromkeys(_OPTIONS, False)
    usual["name"] = code if piece and getattr(function, "__name__", None) == code else None
    usual["description"] = Tool.from_function(function, description=None).description
    # Options can be put on a function after its `def`, so only those in the copied source are left to it.
    usual.update({name: getattr(marked, name) for name in _stated(piece.code if piece else "")})
    options = _changed(collector, tool, usual)
    return layout.call(f"{write(Tool)}.from_function", code, **options) if options else code


def _stated(code: str) -> Iterable[str]:
    """The options that a definition's `tool(...)` gives."""
    statement = ast.parse(code).body[-1:]
    calls = [
        each
        for node in statement
        for each in getattr(node, "decorator_list", ())
        if isinstance(each, ast.Call)
    ]
    ours = [each for each in calls if ast.unparse(each.func).rpartition(".")[2] == "tool"]
    return [keyword.arg for each in ours for keyword in each.keywords if keyword.arg in _OPTIONS]


def _toolkit(collector: Collector, toolkit: Toolkit) -> str:
    kind = type(toolkit)
    if kind.__name__ == "Skills":
        return _as_written(collector, "Skills")
    if kind is not Toolkit:
        raise NotCarried("an MCP server, whose command or address may hold credentials")
    if toolkit.name == "files" and all(map(is_built_in, toolkit)):
        return _as_written(collector, "files")
    held: list[Tool | Toolkit] = [*toolkit._tools.values(), *toolkit._kits]
    tools = layout.bracketed("[", (member(collector, each) for each in held), "]")
    return layout.call(
        collector.expression(Toolkit), tools, **_changed(collector, toolkit, {"name": "", "prompt": ""})
    )


def _as_written(collector: Collector, maker: str) -> str:
    """A built-in keeps its options to itself, so it is made by the one call that can have made it."""
    calls = collector.sources.calls(maker)
    if len(calls) != 1:
        raise NotCarried(f"no one call of {maker}(...) is known to have made it")
    return collector.statement(calls.pop())
