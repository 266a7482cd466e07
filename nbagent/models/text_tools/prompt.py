"""Tools, calls and results as text, and the JSON schema of a reply that makes a call."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

from nbagent.errors import ConfigError, did_you_mean
from nbagent.messages import Json, Message, Part, Text, ToolCall, ToolResult
from nbagent.models.base import TOOL_CHOICES, Request, ToolSpec

_PLAIN_KEYWORDS = {"type", "enum", "description", "title", "default"}
_PLAIN_TYPES = ("string", "integer", "number", "boolean")


def offered(request: Request) -> Sequence[ToolSpec]:
    """The tools that the request's `tool_choice` lets the model call."""
    choice = request.tool_choice
    if choice in TOOL_CHOICES or not request.tools:
        return () if choice == "none" else request.tools
    named = [tool for tool in request.tools if tool.name == choice]
    if not named:
        hint = did_you_mean(choice, (tool.name for tool in request.tools))
        raise ConfigError(f"tool_choice names {choice!r}, which is not one of the tools.{hint}")
    return named


def name_key(request: Request) -> str:
    """The key that holds a tool's name: one that a typed answer does not use."""
    key, schema = "tool", json.dumps(request.output_schema)
    while f'"{key}":' in schema:
        key = f"call_{key}"
    return key


def call_form(key: str) -> str:
    return f'{{"{key}": NAME, "arguments": {{...}}}}'


def instructions(tools: Sequence[ToolSpec], key: str, *, forced: bool, typed: bool) -> str:
    """What the system message says about the tools."""
    answer = "give the answer as the JSON asked for" if typed else "answer in plain words"
    rule = "You must call a tool now." if forced else f"When no tool fits, or you have the result, {answer}."
    return "\n".join(
        [
            f"You can call tools. To call one, reply with only {call_form(key)}. {rule}",
            "Tools:",
            *map(_describe, tools),
        ]
    )


def _describe(tool: ToolSpec) -> str:
    """A signature where that says everything, as small models read it best; otherwise the schema."""
    schema = tool.parameters
    properties = schema.get("properties", {})
    plain = (
        schema.keys() <= {"type", "title", "description", "properties", "required", "additionalProperties"}
        and not schema.get("additionalProperties")
        and all(map(_is_plain, properties.values()))
    )
    if not plain:
        return f"- {tool.name}: {tool.description}\n  Schema of the arguments: {_json(schema)}"
    parameters, notes = [], []
    for name, field in properties.items():
        kind = " | ".join(map(_json, field["enum"])) if "enum" in field else field.get("type", "any")
        if "default" in field:
            kind += f" = {_json(field['default'])}"
        elif name not in schema.get("required", ()):
            kind += " (optional)"
        parameters.append(f"{name}: {kind}")
        if field.get("description"):
            notes.append(f"\n  {name}: {field['description']}")
    return f"- {tool.name}({', '.join(parameters)}): {tool.description}{''.join(notes)}"


def _is_plain(field: object) -> bool:
    return (
        isinstance(field, dict)
        and field.keys() <= _PLAIN_KEYWORDS
        and field.get("type", "string") in _PLAIN_TYPES
    )


def as_text(messages: Iterable[Message], key: str) -> list[Message]:
    """The messages with calls and results written out, and roles that alternate, as templates demand."""
    written: list[Message] = []
    for message in messages:
        if message.calls or message.results:
            message = _write(message, key)
        if written and written[-1].role == message.role:
            before = written.pop()
            provider = before.provider if before.provider == message.provider else ""
            parts = (*before.parts, Text("\n\n"), *message.parts)
            message = Message(message.role, parts, provider, addition=_additions([before, message]))
        written.append(message)
    return written


def with_system(messages: Sequence[Message], text: str) -> list[Message]:
    """The messages under another system prompt."""
    addition = _additions(each for each in messages if each.role == "system")
    system = Message("system", (Text(text),), addition=addition)
    return [system, *(each for each in messages if each.role != "system")]


def _additions(messages: Iterable[Message]) -> str:
    return "\n\n".join(each.addition for each in messages if each.addition)


def _write(message: Message, key: str) -> Message:
    if message.role == "tool":
        text = Text("\n\n".join(map(_result, message.results)))
        parts: tuple[Part, ...] = (text, *message.images, *message.files)
        return Message("user", parts, addition=message.addition, added_images=message.added_images)
    kept: list[Part] = [part for part in message.parts if not isinstance(part, Text | ToolCall)]
    lines = [message.text.strip(), *(_call(call, key) for call in message.calls)]
    return Message(message.role, (*kept, Text("\n".join(filter(None, lines)))), message.provider)


def _call(call: ToolCall, key: str) -> str:
    arguments = _json(call.args) if call.args else call.arguments.strip() or "{}"
    return f'{{"{key}": {_json(call.name)}, "arguments": {arguments}}}'


def _result(result: ToolResult) -> str:
    return f"{'Error from' if result.is_error else 'Result of'} {result.name}: {result.text}"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def reply_schema(tools: Sequence[ToolSpec], key: str, answer: Json | None = None) -> Json:
    """The schema of one call to one of `tools`, or else of `answer`."""
    definitions: Json = {}
    choices = []
    for number, tool in enumerate(tools):
        arguments = {"type": "object", **_embed(tool.parameters, f"tool{number}", definitions)}
        if "properties" in arguments:
            arguments.setdefault("additionalProperties", False)
        choices.append(
            {
                "type": "object",
                "properties": {key: {"type": "string", "enum": [tool.name]}, "arguments": arguments},
                "required": [key, "arguments"],
                "additionalProperties": False,
            }
        )
    if answer is not None:
        choices.append(_embed(answer, "answer", definitions))
    schema = choices[0] if len(choices) == 1 else {"type": "object", "anyOf": choices}
    return {**schema, "$defs": definitions} if definitions else schema


def _embed(schema: Json, prefix: str, definitions: Json) -> Json:
    """A copy of `schema` that can sit inside another. What it refers to moves to `definitions`."""
    refers_to_itself = False

    def moved(value: Any) -> Any:
        nonlocal refers_to_itself
        if isinstance(value, list):
            return [moved(item) for item in value]
        if not isinstance(value, dict):
            return value
        copy = {name: moved(item) for name, item in value.items()}
        target = copy.get("$ref")
        if isinstance(target, str) and target.startswith(("#/$defs/", "#/definitions/")):
            copy["$ref"] = f"#/$defs/{prefix}_{target.split('/', 2)[2]}"
        elif isinstance(target, str) and target.startswith("#"):
            copy["$ref"] = f"#/$defs/{prefix}{target[1:]}"
            refers_to_itself = True
        return copy

    embedded: Json = moved(schema)
    for section in ("$defs", "definitions"):
        definitions.update({f"{prefix}_{name}": item for name, item in embedded.pop(section, {}).items()})
    for keyword in ("$schema", "$id"):
        embedded.pop(keyword, None)
    if refers_to_itself:
        definitions[prefix] = embedded
    return embedded
