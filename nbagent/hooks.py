"""Hooks: functions that see, rewrite or replace each request and tool call."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from nbagent.errors import ConfigError
from nbagent.events import Reply
from nbagent.messages import Message, ToolCall
from nbagent.models.base import Request
from nbagent.results import ToolRecord
from nbagent.tools.context import ToolContext
from nbagent.usage import Usage


@dataclass(frozen=True, slots=True)
class Hooks:
    """Any object with some of these as methods works too. A hook that returns `None` changes nothing.

    - `before_request(request)` may return another `Request`, or a `Reply` or text to stand for the model's.
    - `after_request(request, reply)` may return another `Reply`, or text.
    - `before_tool(call, context)` may return another `ToolCall`, or any value to stand for the tool's.
      It runs before approval, so a person sees the call that will run.
    - `after_tool(record, context)` may return another value.

    A tool hook raises `ToolError` to fail the call. Any other exception ends the run.
    """

    before_request: Callable[[Request], Any] | None = None
    after_request: Callable[[Request, Reply], Any] | None = None
    before_tool: Callable[[ToolCall, ToolContext], Any] | None = None
    after_tool: Callable[[ToolRecord, ToolContext], Any] | None = None


POINTS = tuple(point.name for point in fields(Hooks))


def by_point(hooks: object) -> dict[str, list[Callable[..., Any]]]:
    """The functions to call at each point, from one set of hooks or a list of them."""
    sets = () if hooks is None else hooks
    if not isinstance(sets, list | tuple):
        sets = [sets]
    for each in sets:
        if not any(hasattr(each, point) for point in POINTS):
            raise ConfigError(f"hooks= takes Hooks(...), or objects with any of {', '.join(POINTS)}.")
        # Its coroutine would pass for what it returned, and stand in for the tool's result.
        if late := [point for point in POINTS if inspect.iscoroutinefunction(getattr(each, point, None))]:
            raise ConfigError(f"The {late[0]} hook is async. Hooks are plain functions, under arun too.")
    return {point: [hook for each in sets if (hook := getattr(each, point, None))] for point in POINTS}


def as_reply(given: object, usage: Usage) -> Reply:
    """What a request hook returned, as a reply."""
    if isinstance(given, Reply):
        return given
    if isinstance(given, str | Message):
        return Reply(Message.assistant(given) if isinstance(given, str) else given, usage)
    raise ConfigError(f"A request hook returned a {type(given).__name__}. Return None, text or a Reply.")
