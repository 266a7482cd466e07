"""What observers see as a run goes. Later releases may add event types, so ignore unknown ones.

A model yields `TextDelta`, `ReasoningDelta`, `Notice` and `Retry`, and ends with one `Reply`.
The loop passes on all but the `Reply`, and adds the rest.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

from nbagent.messages import Message
from nbagent.results import Note, Pending, RunResult, ToolRecord, Turn
from nbagent.usage import Usage


@dataclass(slots=True)
class Event:
    """`source` is the label that the run was given."""

    type: ClassVar[str] = "event"
    source: str | None = field(default=None, kw_only=True, repr=False)


@dataclass(slots=True)
class TextDelta(Event):
    """More of the reply's text."""

    type: ClassVar[str] = "text"
    text: str


@dataclass(slots=True)
class ReasoningDelta(Event):
    """More of the model's thinking."""

    type: ClassVar[str] = "reasoning"
    text: str


@dataclass(slots=True)
class Notice(Event):
    """A remark for the person, which stays in the trace."""

    type: ClassVar[str] = "notice"
    note: Note


@dataclass(slots=True)
class Retry(Event):
    """The request is sent again after `wait` seconds. Text streamed in this turn so far is void.

    `usage` is what the failed attempt was billed, if anything. That is not spent again if it is `replayed`.
    """

    type: ClassVar[str] = "retry"
    reason: str
    attempt: int = 1
    wait: float = 0.0
    usage: Usage | None = None
    replayed: bool = field(default=False, kw_only=True, repr=False)


@dataclass(slots=True)
class Reply(Event):
    """A model's whole reply. `stop` is "end", "max_tokens" or "pause" (continue the turn)."""

    type: ClassVar[str] = "reply"
    message: Message
    usage: Usage = field(default_factory=Usage)
    stop: str = "end"
    replayed: bool = False


@dataclass(slots=True)
class RunStarted(Event):
    """Always the first event, also of a resumed run."""

    type: ClassVar[str] = "run_started"
    prompt: str
    model: str
    conversation: str | None = None
    private: bool = False


@dataclass(slots=True)
class TurnStarted(Event):
    """A request is about to be sent. Turns count from 1."""

    type: ClassVar[str] = "turn_started"
    number: int
    model: str


@dataclass(slots=True)
class TurnFinished(Event):
    """A round trip has ended; a summarizer's is reported too, without a `TurnStarted`."""

    type: ClassVar[str] = "turn_finished"
    turn: Turn


@dataclass(slots=True)
class ToolStarted(Event):
    """A call is about to run, or to be refused. The record is filled in as it goes."""

    type: ClassVar[str] = "tool_started"
    record: ToolRecord


@dataclass(slots=True)
class ToolProgress(Event):
    """A running tool's progress line. A parallel or async tool sends it from its own thread."""

    type: ClassVar[str] = "tool_progress"
    record: ToolRecord
    text: str


@dataclass(slots=True)
class ToolFinished(Event):
    """A call has its result, or is left pending."""

    type: ClassVar[str] = "tool_finished"
    record: ToolRecord


@dataclass(slots=True)
class Nested(Event):
    """An event from an agent that runs as the tool call in `record`."""

    type: ClassVar[str] = "nested"
    record: ToolRecord
    event: Event


@dataclass(slots=True)
class Asking(Event):
    """The run needs an approval or an answer."""

    type: ClassVar[str] = "asking"
    pending: Pending


@dataclass(slots=True)
class RunFinished(Event):
    """Always the last event, also after an error or an interrupt."""

    type: ClassVar[str] = "run_finished"
    result: RunResult


Observer: TypeAlias = Callable[[Event], object]
