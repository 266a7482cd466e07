"""A server's question, as lines for a person to answer: one for each field of its form."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from typing import Any

from nbagent.errors import ToolError
from nbagent.messages import Json
from nbagent.tools.schemas import validator_of

DECLINED: Json = {"action": "decline"}

_DECLINE, _SKIP = "decline", "-"
_TRUTHS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_MOST_TRIES = 3
_NUMBERS = {"integer": "a whole number", "number": "a number"}

Ask = Callable[[str], Awaitable[str]]


class _Declined(Exception):
    pass


async def answered(server: str, params: Any, ask: Ask) -> Json:
    """The reply to an elicitation request with these parameters."""
    opening = f"The MCP server {server!r} asks: {params.message}"
    schema = getattr(params, "requested_schema", None) or {}
    fields = schema.get("properties") or {}
    try:
        if not fields:
            if params.mode == "url":
                opening += f"\nIf you trust it, open {params.url}\nHave you done what it asks there?"
            if not await _value(opening, {"type": "boolean"}, ask, is_required=True):
                return DECLINED
            return {"action": "accept"} if params.mode == "url" else {"action": "accept", "content": {}}
        content = {}
        for name, field in fields.items():
            label = ": ".join(filter(None, [field.get("title") or name, field.get("description")]))
            value = await _value(
                f"{opening}\n{label}", field, ask, is_required=name in schema.get("required", ())
            )
            if value is not None:
                content[name] = value
    except (_Declined, ToolError):  # A tool's `ask` raises that when the answer is a `Deny`.
        return DECLINED
    return {"action": "accept", "content": content}


async def _value(label: str, field: Json, ask: Ask, *, is_required: bool) -> Any:
    """What the person gives for one field; `None` if they leave it out."""
    default = field.get("default")
    hints = [_wanted(field)]
    if default is not None:
        hints.append(f"{_SKIP} for {json.dumps(default, ensure_ascii=False)}")
    elif not is_required:
        hints.append(f"{_SKIP} to leave it out")
    question = f"{label} [{'; '.join([*filter(None, hints), f'{_DECLINE!r} to refuse'])}]"
    fault = ""
    for _ in range(_MOST_TRIES):
        text = (await ask(fault + question)).strip()
        if text.lower() == _DECLINE and _DECLINE not in _choices(field):
            break
        if text == _SKIP and (default is not None or not is_required):
            return default
        value = _parsed(text, field)
        error = next(validator_of(field).iter_errors(value), None)
        if error is None:
            return value
        fault = f"That does not fit: {error.message:.200}. "
    raise _Declined


def _wanted(field: Json) -> str:
    kind = field.get("type")
    if kind == "array":
        return f"any of {', '.join(_choices(field.get('items', {})).values())}, with commas between"
    if kind == "boolean":
        return "yes or no"
    return ", ".join(_choices(field).values()) or _NUMBERS.get(str(kind)) or str(field.get("format", ""))


def _choices(field: Json) -> dict[Any, str]:
    """The title of each value that may be chosen."""
    titled = [each for each in field.get("oneOf") or field.get("anyOf") or () if "const" in each]
    values = field.get("enum") or []
    plain = dict(zip(values, map(str, field.get("enumNames") or values), strict=False))
    return plain | {each["const"]: str(each.get("title", each["const"])) for each in titled}


def _parsed(text: str, field: Json) -> Any:
    """The text as the field's type. What is not of that type is left as it is, for the schema to refuse."""
    kind, choices = field.get("type"), _choices(field)
    if kind == "array":
        words = (word.strip(" \"'") for word in text.strip("[]").split(","))
        return [_parsed(word, field.get("items", {})) for word in words if word]
    if kind == "boolean":
        return _TRUTHS.get(text.lower(), text)
    if text in choices:
        return text
    for value, title in choices.items():
        if text.lower() in (str(value).lower(), title.lower()):
            return value
    try:
        return json.loads(text, parse_constant=str) if kind in _NUMBERS else text
    except (ValueError, RecursionError):
        return text
