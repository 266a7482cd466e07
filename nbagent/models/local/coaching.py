"""Help for weights that were never trained on tools, such as SmolLM2's.

Left alone, they ignore a description of tools, copy their last call for ever, and invent a typed
answer instead of calling. `tests/models/local_tasks.py` scores a change to any of this.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import TypeAlias

from nbagent.events import Event, Reply, TextDelta
from nbagent.messages import Json, Message, ToolCall, ToolResult
from nbagent.models.base import Request, ToolSpec
from nbagent.models.text_tools import prompt

Events: TypeAlias = Generator[Event, None, None]


def coached(
    request: Request, send: Callable[[Request], Events], answer: Callable[[Request], Events]
) -> Events:
    """Reply to a request that leaves the choice of tool open. `answer` is like `send`, but allows no call."""
    typed = request.output_schema is not None
    with contextlib.closing(send(in_words(request))) as events:
        for event in events:
            if isinstance(event, Reply):
                first = event
            elif not (typed and isinstance(event, TextDelta)):
                yield event
    calls = first.message.calls
    must_ask_again = _repeats(calls, request.messages) if calls else typed
    if not must_ask_again:
        yield first
        return
    if typed:
        draft = [] if calls else [first.message, Message.user("Now give that answer as JSON.")]
        request = replace(request, messages=[*request.messages, *draft], tools=())
    else:
        request = replace(request, messages=[*request.messages, Message.user("Now answer in plain words.")])
    with contextlib.closing(answer(request)) as events:
        for event in events:
            yield replace(event, usage=first.usage + event.usage) if isinstance(event, Reply) else event


def in_words(request: Request) -> Request:
    """The request without its demand for a typed answer."""
    if request.output_schema is None:
        return request
    schema = json.dumps(request.output_schema, ensure_ascii=False)
    system = "\n\n".join(paragraph for paragraph in request.system.split("\n\n") if schema not in paragraph)
    return replace(request, messages=prompt.with_system(request.messages, system), output_schema=None)


def _repeats(calls: tuple[ToolCall, ...], messages: list[Message]) -> bool:
    """Whether these calls were all made before, for the latest prompt."""
    latest = itertools.takewhile(lambda message: message.role != "user", reversed(messages))
    made = [(call.name, call.args) for message in latest for call in message.calls]
    return all((call.name, call.args) in made for call in calls)


@functools.cache
def examples() -> tuple[Message, ...]:
    """A worked conversation that goes before the real one, under a system message of its own.

    That keeps its made-up tools from being offered. It is the same for every agent, so the engine
    reads it only once.
    """
    tools = [
        _tool("distance", "Kilometres between two towns.", start="string", end="string"),
        _tool("square_root", "Square root of a number.", x="number"),
    ]
    messages = [
        Message.system(prompt.instructions(tools, "tool", forced=False, typed=False)),
        Message.user("How far is York from Leeds?"),
        *_call("distance", {"start": "Leeds", "end": "York"}, "39"),
        Message.assistant("York is 39 km from Leeds."),
        Message.user("Hi! What colour is grass?"),
        Message.assistant("Hi! Grass is green."),
        Message.user("What is the square root of 6561?"),
        *_call("square_root", {"x": 6561}, "81"),
        Message.assistant("The square root of 6561 is 81."),
        Message.user("And the root of that?"),
        *_call("square_root", {"x": 81}, "9"),
        Message.assistant("The square root of 81 is 9."),
    ]
    return tuple(prompt.as_text(messages, "tool"))


def _tool(name: str, description: str, **types: str) -> ToolSpec:
    properties = {parameter: {"type": kind} for parameter, kind in types.items()}
    return ToolSpec(name, description, {"properties": properties, "required": list(types)})


def _call(name: str, arguments: Json, result: str) -> tuple[Message, Message]:
    call = ToolCall("example", name, json.dumps(arguments))
    return Message.assistant(calls=[call]), Message.tool(ToolResult(call.id, name, result))
