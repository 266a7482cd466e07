"""What a run leaves behind: its trace, usage and answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from nbagent.errors import UnfinishedError
from nbagent.messages import Attachment, Image, Json, Message, ToolCall
from nbagent.usage import Usage
from nbagent.wording import first


@dataclass(slots=True)
class Turn:
    """One round trip to a model.

    `kind` is "reply", "summary" (the summarizer's request), "dropped" (billed, but kept out of
    the conversation, like a refusal or a call that was cut off) or "retried" (billed, and sent again).
    """

    message: Message
    usage: Usage
    model: str
    seconds: float = 0.0
    kind: str = "reply"
    replayed: bool = False
    source: str | None = None


@dataclass(frozen=True, slots=True)
class Change:
    """What some code did to a variable. `kind` is "created", "rebound", "deleted" or "in place"."""

    name: str
    kind: str
    text: str


@dataclass(slots=True)
class ToolRecord:
    """One tool call and what became of it.

    `state` is "running", "ok", "error", "denied", "interrupted" or "pending". `output` and `images`
    are what the model got, and `value` is the object itself. `printed` and `displays` (MIME
    bundles) are what the tool showed as it ran. `approval` is how a guarded call was answered:
    "approved", "always", "edited" or "denied". `nested` is the run of an agent used as a tool.

    `answers` are what a person said to the tool's questions, and `addition` is what nbagent told the
    model beside `output`. A `withheld` record is a copy for showing, with its content taken out.

    `files` went to the model too, as did `added_images` with the addition. `charts` are MIME bundles. A tool
    that `ran_code` gives the `changes` to variables, the value of the last `expression`, and if the code did
    not reach its end, the part that `took_effect`.
    """

    id: str
    name: str
    args: Json
    arguments: str = field(default="{}", repr=False)
    state: str = "running"
    output: str = ""
    value: Any = field(default=None, repr=False)
    metadata: Json = field(default_factory=dict, repr=False)
    images: tuple[Image, ...] = field(default=(), repr=False)
    handle: str | None = field(default=None, repr=False)
    printed: str = field(default="", repr=False)
    displays: list[Json] = field(default_factory=list, repr=False)
    traceback: str = field(default="", repr=False)
    approval: str | None = field(default=None, repr=False)
    seconds: float = field(default=0.0, repr=False)
    nested: RunResult | None = field(default=None, repr=False)
    answers: tuple[str, ...] = field(default=(), repr=False)
    addition: str = field(default="", repr=False)
    withheld: bool = field(default=False, repr=False)
    files: tuple[Attachment, ...] = field(default=(), repr=False, kw_only=True)
    added_images: tuple[Image, ...] = field(default=(), repr=False, kw_only=True)
    charts: tuple[Json, ...] = field(default=(), repr=False, kw_only=True)
    changes: tuple[Change, ...] = field(default=(), repr=False, kw_only=True)
    expression: Any = field(default=None, repr=False, kw_only=True)
    took_effect: str | None = field(default=None, repr=False, kw_only=True)
    ran_code: bool = field(default=False, repr=False, kw_only=True)

    def add_for_model(self, text: str) -> None:
        self.addition = f"{self.addition}\n{text}".strip()

    @property
    def is_error(self) -> bool:
        return self.state in ("error", "denied", "interrupted")


@dataclass(frozen=True, slots=True)
class Note:
    """A remark in the trace: a retry, a trim, a filled-in variable, a re-run.

    Only a `stable` note, one that is the same on every run of a notebook, goes into the plain-text
    transcript that nbval compares. If `text` quotes content, `if_private` is what a private run says
    in its place. A note with a `detail` opens to show it.
    """

    text: str
    kind: str = "info"
    stable: bool = False
    if_private: str | None = field(default=None, repr=False, compare=False)
    detail: str = field(default="", repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Pending:
    """What a suspended run waits for: `kind` is "approval" for a guarded call, or "question".

    If the call would run Python, `code` names the argument that has it, and `overwrites` are the variables
    that it may assign, delete or change.
    """

    id: str = field(repr=False)
    kind: str
    call: ToolCall
    question: str
    code: str = field(default="", repr=False, compare=False, kw_only=True)
    overwrites: tuple[str, ...] = field(default=(), repr=False, compare=False, kw_only=True)

    @property
    def caution(self) -> str:
        return f"It would overwrite your {first(', '.join(self.overwrites), 300)}." if self.overwrites else ""

    @property
    def name(self) -> str:
        return self.call.name

    @property
    def args(self) -> Json:
        return self.call.args


Step: TypeAlias = Turn | ToolRecord | Note


class _ReadsMessagesLater:
    """Listing a long conversation costs more than a run, so it is done when somebody looks."""

    __slots__ = ("_read_messages",)
    messages: list[Message]

    def read_messages_from(self, read: Callable[[], list[Message]]) -> None:
        self._read_messages = read
        del self.messages

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name != "messages":
                raise AttributeError(f"'RunResult' object has no attribute {name!r}", name=name, obj=self)
            self.messages = self._read_messages()
            self._read_messages = self.messages.copy
            return self.messages


@dataclass(slots=True, repr=False, eq=False)
class RunResult(_ReadsMessagesLater):
    """The outcome of a run. `steps` is its trace, in order.

    `status` is "done", "pending" or "incomplete" (see `limit`), and on an exception's `.result`,
    "failed" (see `error`) or "interrupted". Later releases may add statuses and limits.

    `error_type` is the name of the exception that `error` describes. `continuation` is what a pending
    run needs in order to go on, and `charged_to` has the `id` of each budget that paid for it. Both are for
    nbagent alone.
    """

    text: str = ""
    output: Any = None
    status: str = "running"
    limit: str | None = None
    pending: Pending | None = None
    error: str | None = None
    messages: list[Message] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    model: str = ""
    conversation: str | None = None
    source: str | None = None
    private: bool = False
    seconds: float = 0.0
    error_type: str | None = None
    continuation: object = None
    charged_to: tuple[int, ...] = field(default=(), repr=False, compare=False)

    @property
    def tool_calls(self) -> list[ToolRecord]:
        return [step for step in self.steps if isinstance(step, ToolRecord)]

    @property
    def settled_steps(self) -> list[Step]:
        """The trace without the calls that wait for a person."""
        return [step for step in self.steps if not (isinstance(step, ToolRecord) and step.state == "pending")]

    @property
    def tool_call_count(self) -> int:
        return len(self.tool_calls)

    @property
    def turns(self) -> int:
        """This agent's round trips, without the summarizer's or a nested agent's."""
        return sum(isinstance(step, Turn) and step.kind in ("reply", "dropped") for step in self.steps)

    @property
    def requests(self) -> list[Turn]:
        """Every round trip that counts in `usage`, the summarizer's and nested agents' included."""
        turns: list[Turn] = []
        for step in self.steps:
            if isinstance(step, Turn):
                turns.append(step)
            elif isinstance(step, ToolRecord) and step.nested:
                turns += step.nested.requests
        return turns

    @property
    def usage(self) -> Usage:
        return Usage.sum(turn.usage for turn in self.requests)

    @property
    def spent(self) -> Usage:
        """The part of `usage` that was not replayed from a recording."""
        return Usage.sum(turn.usage for turn in self.requests if not turn.replayed)

    @property
    def reason(self) -> str:
        """Why the run is not done and how to go on, in a sentence; empty if it is done."""
        if self.status == "incomplete":
            way_out = _WAYS_OUT.get(self.limit or "", "Raise it to go further")
            return f"Incomplete: stopped at the {self.limit} limit. {way_out}."
        if self.status == "pending" and self.pending:
            awaited = "approval" if self.pending.kind == "approval" else "an answer"
            return f"Pending: {self.pending.name} is waiting for {awaited}."
        if self.status == "failed":
            return "Failed." if self.private else f"Failed: {self.error}"
        return "" if self.status == "done" else f"{self.status.capitalize()}."

    def raise_for_status(self) -> RunResult:
        """Raise `UnfinishedError` unless the run is done."""
        if self.status != "done":
            error = UnfinishedError(self.reason)
            error.result = self
            raise error
        return self

    def __repr__(self) -> str:
        text = first(self.text, 200)
        limit = f", limit={self.limit!r}" if self.limit else ""
        counts = f"turns={self.turns}, tool_calls={self.tool_call_count}"
        return f"RunResult(text={text!r}, status={self.status!r}{limit}, {counts})"


_WAYS_OUT = {
    "max_turns": "Raise max_turns (--max-turns), or ask it to continue",
    "timeout": "Raise timeout (--timeout), or ask it to continue",
    "max_tokens": "The answer was cut off; raise max_tokens (--max-tokens)",
    "budget": "Raise max_cost, max_total_tokens or the shared budget",
}
