"""Calls as the open families write them. Each reader takes the text and a place in it.

It gives the calls that begin there and where they end, or `None`. Nothing is ever evaluated.
"""

from __future__ import annotations

import ast
import contextlib
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from nbagent import syntax
from nbagent.limits import MAX_CALLS_PER_TURN
from nbagent.messages import Json
from nbagent.models.markup.tokens import DECODER, GEMMA_QUOTE, TOKEN, name_in

# Each tool's schema, by its name.
Schemas: TypeAlias = Mapping[str, Json]


class Written(NamedTuple):
    name: str
    arguments: Json


Found: TypeAlias = tuple[list[Written], int] | None

_BETWEEN = re.compile(rf"\s+|[,;]|{TOKEN}|```(?:tool_code|tool_call|json)?")
_HEADER = re.compile(r"[^{]{1,200}(?=\{)")
_NAMESPACE = r"(?:\w{1,12}:|｜DSML｜)?"
_ELEMENT = re.compile(rf'<function=([\w.-]+)>|<{_NAMESPACE}(?:invoke|function) name="([\w.-]+)">')
# A value that lacks its closing tag must not swallow the next one.
_PARAMETER = re.compile(
    rf'\s*<{_NAMESPACE}parameter(?:=([^<>\n]+)| name="([^"]+)"[^<>]*)>'
    rf"((?:(?!<{_NAMESPACE}parameter[= ]).)*?)</{_NAMESPACE}parameter>",
    re.DOTALL,
)
_ELEMENT_END = re.compile(rf"\s*</{_NAMESPACE}(?:function|invoke)>")
_KEY_AND_VALUE = re.compile(
    r"\s*<arg_key>([^<>]+)</arg_key>\s*<arg_value>((?:(?!<arg_key>).)*?)</arg_value>", re.DOTALL
)
_GEMMA_CALL = re.compile(r"call:([\w-]+)(\{.*?\})(?=<tool_call\|>|<end_function_call>|\s*\Z)", re.DOTALL)
_PYTHON = re.compile(r"\[?\s*[\w.]+\(.*\)(?:,?\s*\])?", re.DOTALL)
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def calls_in(text: str, schemas: Schemas) -> list[Written] | None:
    """The calls, if the text is nothing but whole calls and their markup."""
    calls: list[Written] = []
    at = 0
    while at < len(text) and len(calls) <= MAX_CALLS_PER_TURN:
        if between := _BETWEEN.match(text, at):
            at = between.end()
        elif found := _read(text, at, schemas):
            calls += found[0]
            at = found[1]
        else:
            return None
    return calls if 0 < len(calls) <= MAX_CALLS_PER_TURN else None


def _read(text: str, at: int, schemas: Schemas) -> Found:
    for reader in _READERS:
        with contextlib.suppress(*_UNREADABLE):
            if found := reader(text, at, schemas):
                json.dumps(found[0], allow_nan=False)  # a Python literal can be a set, or bytes
                return found
    return None


def _json_objects(text: str, at: int, schemas: Schemas) -> Found:
    """Qwen, Granite, Llama, Command and older Mistral: `{"name": ..., "arguments": ...}`, or a list."""
    if not text.startswith(("{", "["), at):
        return None
    value, end = DECODER.raw_decode(text, at)
    calls = []
    for each in value if isinstance(value, list) else [value]:
        match each:
            case {"function": dict(inner)}:
                each = inner
        match each:
            case {"description": _} | {"parameters": {"type": "object", "properties": dict()}}:
                return None  # a tool's declaration
            case {"name": str(name)} | {"tool_name": str(name)}:
                given = each.get("arguments", each.get("parameters", each.get("args")))
            case _:
                return None
        if given is None and len(each) == 1:
            given = {}
        arguments = DECODER.decode(given) if isinstance(given, str) else given
        if not isinstance(arguments, dict):
            return None
        calls.append(Written(name, arguments))
    return calls, end


def _name_then_json(text: str, at: int, schemas: Schemas) -> Found:
    """Mistral, gpt-oss, DeepSeek, Kimi and Llama's `<function=...>`: a name among tokens, then JSON."""
    header = _HEADER.match(text, at)
    if not header or not (name := name_in(header[0], schemas)):
        return None
    arguments, end = DECODER.raw_decode(text, header.end())
    return [Written(name, arguments)], end


def _elements(text: str, at: int, schemas: Schemas) -> Found:
    """Qwen's `<function=...>`, and the `<invoke>` of MiniMax, DeepSeek and Claude."""
    if not (opening := _ELEMENT.match(text, at)):
        return None
    name, at = opening[1] or opening[2], opening.end()
    arguments = {}
    while parameter := _PARAMETER.match(text, at):
        key, at = parameter[1] or parameter[2], parameter.end()
        written = parameter[3].removeprefix("\n").removesuffix("\n")
        arguments[key] = _value(written, schemas.get(name, {}), key)
    end = _ELEMENT_END.match(text, at)
    return end and ([Written(name, arguments)], end.end())


def _keys_and_values(text: str, at: int, schemas: Schemas) -> Found:
    """GLM: a name, and then pairs of `<arg_key>` and `<arg_value>`."""
    if not (opening := re.compile(r"[\w-]+").match(text, at)):
        return None
    name, at = opening[0], opening.end()
    arguments = {}
    while pair := _KEY_AND_VALUE.match(text, at):
        arguments[pair[1]], at = _value(pair[2], schemas.get(name, {}), pair[1]), pair.end()
    end = re.compile(r"\s*</tool_call>").match(text, at)
    return end and ([Written(name, arguments)], end.end())


def _gemma(text: str, at: int, schemas: Schemas) -> Found:
    """Gemma 4 and FunctionGemma: `call:add{a:1}`, with bare keys and a token for a quotation mark."""
    if not (call := _GEMMA_CALL.match(text, at)):
        return None
    pieces = re.split(GEMMA_QUOTE, call[2])
    pieces[::2] = [re.sub(r"([{,]\s*)([\w.$-]+)\s*:", r'\1"\2":', outside) for outside in pieces[::2]]
    pieces[1::2] = map(json.dumps, pieces[1::2])
    return [Written(call[1], DECODER.decode("".join(pieces)))], call.end()


def _python(text: str, at: int, schemas: Schemas) -> Found:
    """Llama, Gemma 3, LFM and Gemini: `[add(a=1)]`, or a call a line. Every argument is a named literal."""
    if not (source := _PYTHON.match(text, at)):
        return None
    calls = []
    for statement in syntax.parse(source[0]).body:
        if not isinstance(statement, ast.Expr):
            return None
        for node in statement.value.elts if isinstance(statement.value, ast.List) else [statement.value]:
            match node:
                case ast.Call(func=ast.Name("print"), args=[ast.Call() as printed]):
                    node = printed
            if not isinstance(node, ast.Call) or node.args or not all(each.arg for each in node.keywords):
                return None
            name = re.sub(r"^(default_api|functions)\.", "", ast.unparse(node.func))
            calls.append(Written(name, {str(each.arg): _literal(each.value) for each in node.keywords}))
    return calls, source.end()


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Name):
        return json.loads(node.id)  # true, false or null
    return syntax.literal(node)


def _value(written: str, schema: Json, key: str) -> Any:
    """An element's text, which has no quotes to tell `5` from `"5"`. The parameter's type decides."""
    parameter = (schema.get("properties") or {}).get(key)
    choices = parameter.get("anyOf", [parameter]) if isinstance(parameter, dict) else []
    kinds = str([each.get("type") for each in choices if isinstance(each, dict)])
    if "string" in kinds:
        return None if "null" in kinds and written == "null" else written
    with contextlib.suppress(*_UNREADABLE):
        return DECODER.decode(written.strip())
    with contextlib.suppress(*_UNREADABLE):
        match syntax.parse(written.strip()).body:
            case [ast.Expr(value)]:
                return syntax.literal(value)
    return written


_READERS: tuple[Callable[[str, int, Schemas], Found], ...] = (
    _json_objects,
    _elements,
    _keys_and_values,
    _gemma,
    _name_then_json,
    _python,
)
