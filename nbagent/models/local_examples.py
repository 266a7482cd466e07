"""A worked conversation that teaches calls to weights that were never trained on tools.

It goes before the real conversation, under a system message of its own. So its made-up tools are
never on offer, and being the same for every agent, it is read once and then served from the cache.
"""

from __future__ import annotations

import functools
import json

from nbagent.messages import Json, Message, ToolCall, ToolResult
from nbagent.models import text_tools_prompt as prompt
from nbagent.models.base import ToolSpec


def needs_examples(template: str) -> bool:
    """Whether a chat template knows nothing of tools, and is ChatML, which allows a second system message."""
    return "<|im_start|>" in template and "tools" not in template


@functools.lru_cache(maxsize=8)
def examples(key: str, typed: bool) -> tuple[Message, ...]:
    """The conversation, with answers in JSON if `typed` and in words otherwise."""

    def answer(words: str, data: Json) -> Message:
        return Message.assistant(json.dumps(data) if typed else words)

    tools = [
        _tool("distance", "Kilometres between two towns.", start="string", end="string"),
        _tool("square_root", "Square root of a number.", x="number"),
    ]
    messages = [
        Message.system(prompt.instructions(tools, key, forced=False, typed=typed)),
        Message.user("How far is York from Leeds?"),
        *_call("distance", {"start": "Leeds", "end": "York"}, "39"),
        answer("York is 39 km from Leeds.", {"town": "York", "kilometres": 39}),
        Message.user("Hi! What colour is grass?"),
        answer("Hi! Grass is green.", {"colour": "green"}),
        Message.user("What is the square root of 6561?"),
        *_call("square_root", {"x": 6561}, "81"),
        answer("The square root of 6561 is 81.", {"number": 6561, "root": 81}),
        Message.user("And the root of that?"),
        *_call("square_root", {"x": 81}, "9"),
        answer("The square root of 81 is 9.", {"number": 81, "root": 9}),
    ]
    return tuple(prompt.as_text(messages, key))


def _tool(name: str, description: str, **types: str) -> ToolSpec:
    properties = {parameter: {"type": kind} for parameter, kind in types.items()}
    return ToolSpec(name, description, {"properties": properties, "required": list(types)})


def _call(name: str, arguments: Json, result: str) -> tuple[Message, Message]:
    call = ToolCall("example", name, json.dumps(arguments))
    return Message.assistant(calls=[call]), Message.tool(ToolResult(call.id, name, result))
