"""Lists of chat messages, as datasets, logs and other libraries write them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.lab.evaluation.expected import decoded
from nbagent.messages import Image, Json, Message, Opaque, Part, Reasoning, Role, Text, ToolCall, ToolResult
from nbagent.storable import plain, revive

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "gpt": "assistant",
    "model": "assistant",
    "tool": "tool",
}
_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,(.*)", re.DOTALL)


def as_list(value: object) -> list[Any] | None:
    """A cell that holds a list: itself, an array, or the text that JSON or pandas made of it."""
    value = decoded(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | Conversation) else None


def is_chat(value: object) -> bool:
    items = as_list(value)
    return bool(items) and all(_role(each) for each in items or ())


def read(value: object) -> list[Message]:
    """The messages, which a conversation will take in this order."""
    items = as_list(value)
    if items is None:
        raise ConfigError(
            f'Messages are a list such as [{{"role": "user", "content": "Hello"}}], not {value!r:.80}.'
        )
    messages: list[Message] = []
    for number, item in enumerate(items, 1):
        try:
            messages += _messages(item, messages)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise ConfigError(f"Message {number} cannot be read: {reason}.") from None
    Conversation(messages=messages)  # It refuses a result that has no call.
    return messages


def written(message: Message) -> Json:
    """For a file that people edit: a role and content, unless there is more than text.

    What only one provider can read is left out.
    """
    parts = tuple(part for part in message.parts if not isinstance(part, Reasoning | Opaque))
    if all(isinstance(part, Text) for part in parts):
        return {"role": message.role, "content": message.text}
    stored: Json = plain(Message(message.role, parts, message.provider))
    return stored


def _role(item: object) -> Role | None:
    if isinstance(item, Message):
        return item.role
    if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[1], str):
        return _ROLES.get(str(item[0]).casefold())
    if isinstance(item, Mapping) and item.keys() & {"content", "value", "parts", "tool_calls"}:
        return _ROLES.get(str(item.get("role") or item.get("from")).casefold())
    return None


def _messages(item: Any, earlier: Sequence[Message]) -> list[Message]:
    """One for each tool result that it holds, and one for the rest."""
    role = _role(item)
    if role is None:
        raise ValueError(f"it needs content, and a role of user, assistant, system or tool: {item!r:.80}")
    if isinstance(item, Message):
        return [item]
    if not isinstance(item, Mapping):
        item = {"content": item[1]}
    if any("type" in part for part in item.get("parts") or ()):
        return [revive(Message, item)]
    content = item.get("content") or item.get("value") or item.get("parts") or ""
    if role == "tool":
        return [Message.tool(_result(item.get("tool_call_id"), content, earlier))]
    parts = list(_parts(content, earlier))
    for call in as_list(item.get("tool_calls")) or ():
        function = call.get("function") or call
        arguments = function.get("arguments", function.get("args"))
        parts.append(
            _call(call.get("id") or f"call_{len(earlier)}_{len(parts)}", function["name"], arguments)
        )
    results = [Message.tool(part) for part in parts if isinstance(part, ToolResult)]
    rest = tuple(part for part in parts if not isinstance(part, ToolResult))
    return [*results, Message(role, rest)] if rest else results


def _parts(content: Any, earlier: Sequence[Message]) -> Iterator[Part]:
    for block in content if isinstance(content, list) else [str(content)] if content != "" else []:
        if isinstance(block, str):
            yield Text(block)
        elif block.get("text") is not None:
            yield Text(block["text"])
        elif block.get("type") == "tool_use":
            yield _call(block["id"], block["name"], block.get("input"))
        elif block.get("type") == "tool_result":
            yield _result(block["tool_use_id"], block.get("content") or "", earlier, block.get("is_error"))
        elif block.get("type") not in ("thinking", "redacted_thinking", "reasoning"):
            yield _picture(block)


def _picture(block: Mapping[str, Any]) -> Image:
    source, url = block.get("source") or {}, block.get("image_url") or ""
    if block.get("type") == "image" and source.get("type") == "base64":
        return Image(source["data"], source["media_type"])
    if found := _DATA_URL.fullmatch(url["url"] if isinstance(url, Mapping) else url):
        return Image(found[2], found[1])
    raise ValueError(
        f"its {block.get('type')!r:.40} block is no text, call, result or picture in base64. Use files="
    )


def _call(id: str, name: str, arguments: object) -> ToolCall:
    return ToolCall(id, name, arguments if isinstance(arguments, str) else json.dumps(arguments or {}))


def _result(id: str | None, content: Any, earlier: Sequence[Message], failed: object = False) -> ToolResult:
    """One without an id answers the first call that has no result yet."""
    answered = {result.call_id for message in earlier for result in message.results}
    calls = [call for message in earlier for call in message.calls]
    call = next((each for each in calls if each.id == id or (not id and each.id not in answered)), None)
    if call is None:
        raise ValueError("it is a tool's result, and no message before it made that call")
    held = Message("user", tuple(_parts(content, ())))
    return ToolResult(call.id, call.name, held.text, bool(failed), held.images)
