"""What reading a reply needs in every protocol: its parts as they arrive, its usage, and why it ended."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from nbagent.errors import BadReplyError, ProviderConnectionError, RefusalError
from nbagent.events import Event, Notice, ReasoningDelta, Reply
from nbagent.limits import MAX_CALLS_PER_TURN
from nbagent.messages import Json, Message, Part, Reasoning, Text, ToolCall
from nbagent.models.base import Request
from nbagent.models.codecs.history import STAMP, portable_id
from nbagent.models.codecs.renaming import Renaming
from nbagent.models.codecs.wire_json import dumps
from nbagent.models.markup.sorter import Sorter
from nbagent.models.markup.tokens import clean_arguments, clean_name
from nbagent.models.traits import Traits
from nbagent.results import Note
from nbagent.usage import Usage

_LONGEST_DETAIL = 4000
# Where each protocol keeps what a vendor signed or encrypted.
_SIGNATURES = {"signature", "data", "details", "encrypted_content", "thoughtSignature", "continuationToken"}


class Dialect(NamedTuple):
    """What a reader needs to know of how the request was sent.

    `provider` and `stamp` mark the reply. `calls` has the renaming of each tool that has one, and `answer`
    that of the typed answer.
    """

    provider: str
    stamp: int | None
    traits: Traits
    calls: Mapping[str, Renaming]
    answer: Renaming | None


class Reader(ABC):
    """Reads one reply. After each `read`, the caller takes `events` away; at the end it calls `finish`.

    JSON of the wrong shape may raise `TypeError` and its kin, which the caller reports as a bad reply.
    """

    def __init__(self, request: Request, dialect: Dialect) -> None:
        self.request = request
        self.dialect = dialect
        self.events: list[Event] = []
        self.usage = Usage()
        # Whether the reply's last event has come, and what the provider said went wrong, if anything.
        self.done = False
        self.error: object = None
        # Whether the provider said that the reply ends in calls.
        self.promised_calls = False
        self._calls = 0
        self._sorter = Sorter(request, self.events, starts_in_thought=dialect.traits.starts_in_thought)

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
        for part in self._sorter.finish(list(self.parts()), stop):
            if isinstance(part, ToolCall):
                part = self._identified(part, ids, stop)
            elif isinstance(part, Reasoning) and self.dialect.stamp is not None:
                part = Reasoning(part.text, {**(part.extra or {}), STAMP: self.dialect.stamp})
            elif isinstance(part, Text) and self.dialect.answer:
                part = replace(part, text=self.dialect.answer.restored(part.text))
            parts.append(part)
        message = Message("assistant", tuple(parts), self.dialect.provider)
        if not ids and stop == "end":
            self._check_answer(message)
        self.events.append(Reply(message, self.usage, stop))

    def say(self, text: object, into: list[str]) -> None:
        """Show and keep more of the reply's text."""
        if type(text) is not str:
            raise TypeError(f"expected text, got {type(text).__name__}")
        if text:
            into.append(text)
            self._sorter.feed(text)

    def think(self, text: Any, into: list[str]) -> None:
        """Show and keep more of the reasoning."""
        if string(text):
            into.append(text)
            self._sorter.reasoning_came_apart()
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
        name = clean_name(call.name, [tool.name for tool in self.request.tools])
        written = clean_arguments(call.arguments) if call.arguments.strip() else "{}"
        if renaming := self.dialect.calls.get(name):
            written = renaming.restored(written)
        call = ToolCall(call.id, name, written, call.extra)
        while not call.id or call.id in ids:
            seed = f"{len(self.request.messages)} {len(ids)} {call.id} {call.name} {call.arguments}"
            call = replace(call, id=portable_id(seed))
        ids.add(call.id)
        return call

    def _check_answer(self, message: Message) -> None:
        """For a reply with no calls. A vendor's model, which signs its reasoning, may say nothing."""
        if not message.text.strip():
            if self.promised_calls:
                raise BadReplyError(
                    "The server announced a call and sent none. It may have failed to parse it."
                )
            has_written = message.reasoning.strip() or self._sorter.left_nothing
            if has_written and not any(map(is_signed, message.parts)):
                raise BadReplyError(
                    "The model gave no answer, only reasoning or markup. Ask again, lower reasoning_effort, "
                    "or check that the server's reasoning parser fits the model."
                )
        choice = self.request.tool_choice
        if self.request.tools and choice not in ("auto", "none") and not self._sorter.has_warned:
            self.warn(f"The model answered without a call, though tool_choice was {choice!r}.")


def is_signed(part: Part) -> bool:
    return isinstance(part, Reasoning) and not _SIGNATURES.isdisjoint(part.extra or ())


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
