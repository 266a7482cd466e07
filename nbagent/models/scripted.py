"""A stand-in for a model, for tests and lessons."""

from __future__ import annotations

import dataclasses
import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from nbagent.errors import ConfigError
from nbagent.events import Event, ReasoningDelta, Reply, TextDelta
from nbagent.messages import Message, Part, Reasoning, Text, ToolCall, estimate_tokens
from nbagent.models.base import Described, Description, Request
from nbagent.models.prices import Price
from nbagent.usage import Usage

_WORD = re.compile(r"\s*\S{1,1000}|\s+")
_lock = threading.Lock()


def call(name: str, /, **args: object) -> ToolCall:
    """A scripted call of the tool `name`."""
    return ToolCall("", name, json.dumps(args, ensure_ascii=False))


def reply(*parts: str | Part, usage: Usage | None = None, stop: str = "end", reasoning: str = "") -> Reply:
    """A scripted reply with more than text and calls. `stop` is "end", "max_tokens" or "pause"."""
    thinking = [Reasoning(reasoning)] if reasoning else []
    message = Message(
        "assistant", (*thinking, *(Text(part) if isinstance(part, str) else part for part in parts))
    )
    return Reply(message, usage or Usage(), stop)


class ScriptedModel(Described):
    """Gives the replies in a list, in order, or whatever a function of the request returns.

    A reply is text, a `call`, a list of those, a `reply`, an exception to raise, or a function of
    the request that gives one. Usage is `usage` for each turn, or else estimated. `requests` holds
    every request that it got.
    """

    def __init__(
        self,
        replies: Iterable[Any] | Callable[[Request], Any],
        *,
        name: str = "scripted",
        usage: Usage | None = None,
        price: Price | None = None,
        window: int | None = None,
    ) -> None:
        if not isinstance(usage, Usage | None):
            raise ConfigError(f"usage takes Usage(prompt_tokens, completion_tokens), not {usage!r:.60}.")
        self.name = name
        self.price = price
        self.window = window
        self.requests: list[Request] = []
        self._usage = usage
        if isinstance(replies, str) or not (isinstance(replies, Iterable) or callable(replies)):
            replies = [replies]
        self._script = replies if callable(replies) else list(replies)
        self._given = 0

    @property
    def reports_cost(self) -> bool:
        listed = [] if callable(self._script) else self._script
        usages = [self._usage, *(each.usage for each in listed if isinstance(each, Reply))]
        return any(usage and usage.cost is not None for usage in usages)

    def describe_model(self) -> Description:
        arguments = {"replies": self._script, "name": self.name, "window": self.window, "price": self.price}
        if self.name == "scripted":
            del arguments["name"]
        return Description(
            (self.name, self.window, self._script),
            arguments={name: value for name, value in arguments.items() if value is not None},
        )

    def stream(self, request: Request) -> Iterator[Event]:
        scripted = self._next(request)
        if callable(scripted) and not isinstance(scripted, type):
            scripted = scripted(request)
        if isinstance(scripted, BaseException | type):
            raise scripted
        answer = _as_reply(scripted)
        if answer.usage == Usage() and answer.usage.cost is None:
            estimate = Usage(estimate_tokens(request.chars), estimate_tokens(answer.message.chars))
            answer.usage = self._usage or estimate
        if answer.message.reasoning:
            yield ReasoningDelta(answer.message.reasoning)
        for word in _WORD.finditer(answer.message.text):
            yield TextDelta(word[0])
        yield answer

    def _next(self, request: Request) -> Any:
        with _lock:
            self.requests.append(request)
            if callable(self._script):
                return self._script
            if self._given == len(self._script):
                raise ConfigError(
                    f"The script ran out after {self._given} replies. Add another, or give a function."
                )
            self._given += 1
            return self._script[self._given - 1]

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "requests": []}

    def __repr__(self) -> str:
        return f"ScriptedModel(name={self.name!r})"


def _as_reply(scripted: Any) -> Reply:
    if isinstance(scripted, Reply):
        return dataclasses.replace(scripted)
    if isinstance(scripted, Message):
        return Reply(scripted)
    parts = scripted if isinstance(scripted, list | tuple) else [scripted]
    if not all(isinstance(part, str | Part) for part in parts):
        raise ConfigError(
            f"{scripted!r:.80} is not a reply. Script text, call(...), a list of those, or reply(...)."
        )
    return reply(*parts)
