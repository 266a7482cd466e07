"""What reading a reply needs in every protocol: its parts as they arrive, its usage, and why it ended."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from nbagent.errors import BadReplyError, ProviderConnectionError, RefusalError
from nbagent.events import Event, Notice, ReasoningDelta, Reply, TextDelta
from nbagent.limits import MAX_CALLS_PER_TURN
from nbagent.messages import Json, Message, Part, Reasoning, ToolCall
from nbagent.models.base import Request
from nbagent.models.codecs.history import STAMP, portable_id
from nbagent.models.codecs.wire_json import dumps
from nbagent.results import Note
from nbagent.usage import Usage

_LONGEST_DETAIL = 4000


class Reader(ABC):
    """Reads one reply. After each `read`, the caller takes `events` away; at the end it calls `finish`.

    JSON of the wrong shape may raise `TypeError` and its kin, which the caller reports as a bad reply.
    """

    def __init__(self, request: Request, provider: str, stamp: int | None) -> None:
        self.request = request
        self.provider = provider
        self.stamp = stamp
        self.events: list[Event] = []
        self.usage = Usage()
        # Whether the reply's last event has come, and what the provider said went wrong, if anything.
        self.done = False
        self.error: object = None
        self._calls = 0

    @abstractmethod
    def read(self, payload: Json) -> None:
        """Take in one object from the wire."""

    @abstractmethod
    def stop(self) -> str:
        """Why the reply ended, as `Reply.stop` has it. Raises for a reply that is no answer."""

    @abstractmethod
    def parts(self) -> Iterable[Part]: ...

    def finish(self) -> None:
        """Add the `Reply` to `events`, after any warnings about it."""
        stop = self.stop()
        parts: list[Part] = []
        ids: set[str] = set()
        for part in self.parts():
            if isinstance(part, ToolCall):
                part = self._identified(part, ids, stop)
            elif isinstance(part, Reasoning) and self.stamp is not None:
                part = Reasoning(part.text, {**(part.extra or {}), STAMP: self.stamp})
            parts.append(part)
        message = Message("assistant", tuple(parts), self.provider)
        if not ids and stop == "end" and self.request.tools and self.request.tool_choice != "none":
            self._explain_missing_call(message.text)
        self.events.append(Reply(message, self.usage, stop))

    def say(self, text: object, into: list[str]) -> None:
        """Show and keep more of the answer."""
        if type(text) is not str:
            raise TypeError(f"expected text, got {type(text).__name__}")
        if text:
            into.append(text)
            self.events.append(TextDelta(text))

    def think(self, text: Any, into: list[str]) -> None:
        """Show and keep more of the reasoning."""
        if string(text):
            into.append(text)
            self.events.append(ReasoningDelta(text))

    def warn(self, text: str) -> None:
        self.events.append(Notice(Note(text, kind="warning")))

    def fail(self, error: object) -> None:
        self.error, self.done = error, True

    def count_call(self) -> None:
        """Call this as each call begins, so that an endless list is refused early."""
        self._calls += 1
        if self._calls > MAX_CALLS_PER_TURN:
            message = (
                f"The reply has more calls than the limit of {MAX_CALLS_PER_TURN} in one turn; none was run."
            )
            raise BadReplyError(message, retryable=False)

    def _identified(self, call: ToolCall, ids: set[str], stop: str) -> ToolCall:
        if not call.name and stop != "max_tokens":
            raise BadReplyError("The reply has a tool call without a name.")
        if not call.arguments.strip():
            call = replace(call, arguments="{}")
        while not call.id or call.id in ids:
            seed = f"{len(self.request.messages)} {len(ids)} {call.id} {call.name} {call.arguments}"
            call = replace(call, id=portable_id(seed))
        ids.add(call.id)
        return call

    def _explain_missing_call(self, text: str) -> None:
        written = []
        if "name" in text or "<f" in text:
            written = re.findall(r'"name"\s*:\s*"([\w-]+)"|<function=([\w-]+)', text)
        names = {name for pair in written for name in pair}
        name = next((tool.name for tool in self.request.tools if tool.name in names), None)
        if name and re.search(r'"(arguments|parameters)"\s*:|<function=', text):
            self.warn(
                f"The model wrote a call to {name} as text, so nothing was run. It or its chat template "
                "missed the tool format: try another model, or text_tools=True."
            )
        elif self.request.tool_choice != "auto":
            self.warn(
                f"The model answered without a call, though tool_choice was {self.request.tool_choice!r}."
            )


def string(value: object) -> str:
    """A field that must be text if it is there at all."""
    if value is None or isinstance(value, str):
        return value or ""
    raise TypeError(f"expected text, got {type(value).__name__}")


def arguments(value: object) -> str:
    """A call's arguments as JSON text, whether they came as text or as an object."""
    if value is None or isinstance(value, str):
        return value or ""
    return dumps(value).decode()


def tool_call(call_id: object, name: object, args: object, extra: Json | None = None) -> ToolCall:
    """A call from its fields on the wire, any of which may be absent."""
    return ToolCall(string(call_id), string(name), arguments(args), extra)


def count(counters: Any, *path: str) -> int:
    """A token counter, which may be absent or null at any level."""
    for name in path:
        counters = counters.get(name) if isinstance(counters, dict) else None
    return int(counters) if type(counters) in (int, float) and 0 < counters < 2**53 else 0


def detail(value: object) -> str:
    """What a provider's own tool was asked or found, as lines for the trace."""
    return "\n".join(dict.fromkeys(_readable(value)))[:_LONGEST_DETAIL]


def _readable(value: object) -> list[str]:
    if isinstance(value, list):
        return [line for item in value for line in _readable(item)]
    if not isinstance(value, dict):
        return [str(value)[:_LONGEST_DETAIL]] if value not in (None, "") else []
    if address := value.get("url") or value.get("uri") or value.get("retrievedUrl"):
        return [f"{value.get('title') or ''} {address}".strip()]
    hidden = ("type", "id", "tool_use_id", "status", "index", "toolType")
    return [
        line
        for name, item in value.items()
        if name not in hidden and not name.startswith("encrypted")
        for line in _readable(item)
    ]


def cut_short() -> ProviderConnectionError:
    return ProviderConnectionError("The reply was cut short: its last event never came.")


def refusal(reason: str) -> RefusalError:
    return RefusalError(
        f"The request was refused: {reason[:1500].rstrip('.')}. Rephrase it, or use another model."
    )
