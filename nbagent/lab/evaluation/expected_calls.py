"""The calls that a case expects, and whether a run made them."""

from __future__ import annotations

import ast
import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nbagent import syntax
from nbagent.errors import ConfigError
from nbagent.lab.evaluation import expected, matching
from nbagent.lab.evaluation.cases import Case, as_text
from nbagent.messages import ToolCall
from nbagent.results import RunResult, ToolRecord, Turn
from nbagent.tools.definition import Tool
from nbagent.wording import shorten

_MOST_LISTED = 8
_ENDINGS = {"error": "failed", "denied": "denied", "pending": "not approved", "interrupted": "interrupted"}

Made = ToolCall | ToolRecord


@dataclass(frozen=True, slots=True)
class ExpectedCall:
    name: str
    args: Mapping[str, Any]

    def is_met_by(self, call: Made) -> bool:
        return call.name == self.name and all(
            matching.is_same_argument(value, call.args.get(key)) for key, value in self.args.items()
        )


def template_of(tools: Any) -> str:
    """Functions, names, templates and `{"name": ..., "arguments": ...}`, as one text."""
    listed = [name_of_tool(each) for each in (tools if isinstance(tools, list | tuple) else [tools])]
    if all(isinstance(each, str) and "(" not in each for each in listed):
        return " ".join(listed)
    return json.dumps(listed, ensure_ascii=False, default=str)


def read(template: str, arguments: Mapping[str, Any], case: Case) -> list[ExpectedCall]:
    """The calls that this case expects. Each needs `arguments`, beside any that the case gives it."""
    shared = expected.value_of(arguments, case)
    calls = _calls(expected.value_of(expected.decoded(template), case))
    return [ExpectedCall(each.name, {**each.args, **shared}) for each in calls]


def chosen(result: RunResult) -> Sequence[Made]:
    """The calls as the model wrote them, before any hook or person changed or stopped one."""
    replies = (step for step in result.steps if isinstance(step, Turn) and step.kind == "reply")
    written = [call for reply in replies for call in reply.message.calls]
    return written or [ToolCall(each.id, each.name, each.arguments) for each in result.tool_calls]


def shortfall(wanted: Sequence[ExpectedCall], made: Sequence[Made]) -> str:
    """Nothing if the wanted calls are among those made, in order. Else what was called instead."""
    remaining = (each for each in made if not _ending(each))
    if all(any(map(each.is_met_by, remaining)) for each in wanted) and (wanted or not made):
        return ""
    asked = f"a call of {', then '.join(map(_shown, wanted))}" if wanted else "no call"
    got = [f"{_shown(each)}{_ending(each)}" for each in made[:_MOST_LISTED]]
    if len(made) > _MOST_LISTED:
        got.append(f"{len(made) - _MOST_LISTED:,} more")
    return f"Expected {asked}. It called {', then '.join(got) or 'no tool'}."


def name_of_tool(tool: Any) -> Any:
    if isinstance(tool, str | Mapping):
        return tool
    if not callable(tool) and not isinstance(tool, Tool):
        raise ConfigError(f"{tool!r:.60} is not a tool. Give a function, a name, a list or a '{{column}}'.")
    return tool.name if isinstance(tool, Tool) else Tool.from_function(tool).name


def _calls(value: Any) -> list[ExpectedCall]:
    value = expected.decoded(value)
    if isinstance(value, list):
        return [call for each in value for call in _calls(each)]
    if isinstance(value, Mapping):
        value = inner if isinstance(inner := value.get("function"), Mapping) else value
        arguments = expected.decoded(value.get("arguments") or value.get("args") or {})
        is_known = value.keys() <= {"name", "arguments", "args", "id", "type"}
        if is_known and isinstance(value.get("name"), str) and isinstance(arguments, Mapping):
            return [ExpectedCall(value["name"], arguments)]
    elif "(" in (text := as_text(value)):
        with contextlib.suppress(ValueError):
            return written(text)
    elif "{" not in text:
        return [ExpectedCall(name, {}) for name in re.findall(r"[\w-]+", text)]
    raise ConfigError(
        f'{value!r:.200} is not a call. Write track(order="A1"), or {{"name": "...", "arguments": {{...}}}}.'
    )


def written(text: str) -> list[ExpectedCall]:
    """Calls as in Python, with commas between and the arguments by name. Raises `ValueError` if not."""
    try:
        tree = syntax.expression(text.strip())
        return [_written(each) for each in (tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree])]
    except (SyntaxError, TypeError) as error:
        raise ValueError(text) from error


def _written(node: ast.expr) -> ExpectedCall:
    match node:
        case ast.Name(name):
            return ExpectedCall(name, {})
        case ast.Call(func=ast.Name(name), args=[], keywords=named) if all(each.arg for each in named):
            arguments = {each.arg: syntax.literal(each.value) for each in named}
            return ExpectedCall(name, json.loads(json.dumps(arguments)))
    raise ValueError(ast.unparse(node))


def _ending(call: Made) -> str:
    """How a call that did not succeed ended, for a reason."""
    if isinstance(call, ToolCall) or call.state == "ok":
        return ""
    return f" ({_ENDINGS.get(call.state, call.state)})"


def _shown(call: ExpectedCall | Made) -> str:
    arguments = ", ".join(f"{key}={shorten(repr(value), 60)}" for key, value in call.args.items())
    return f"{call.name}({shorten(arguments, 200)})"
