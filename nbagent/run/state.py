"""One run: what it was asked, how far it has come, and who is told."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nbagent import events, host
from nbagent.errors import ConfigError
from nbagent.events import Event
from nbagent.history.conversation import Conversation
from nbagent.history.records import Node, Options, Suspension, Wait
from nbagent.messages import Json, Message
from nbagent.models.base import Model, Request
from nbagent.models.deadline import Deadline
from nbagent.models.prices import priced
from nbagent.models.retry import Retrying
from nbagent.recording import blocks
from nbagent.results import Note, RunResult, ToolRecord, Turn, Usage
from nbagent.run import hooks
from nbagent.run.approvals import Answer
from nbagent.run.budget import Budget
from nbagent.run.observers import Reporter
from nbagent.run.settings import Settings
from nbagent.run.typed import OutputType
from nbagent.tools.objects import Scope

if TYPE_CHECKING:
    from nbagent.run.invocation import Invocation
    from nbagent.run.recorded import RunRecorder

Observer = Callable[[Event], object]

ALREADY_ANSWERED = "Nothing is pending: it was answered already, or a new prompt declined it."

_claiming = threading.Lock()


@dataclass(frozen=True, slots=True)
class Resumption:
    """An answer to a suspension. `previous` is the pending result, unless that was lost with a restart."""

    suspension: Suspension
    answer: Answer
    previous: RunResult | None = None


@dataclass(slots=True)
class Continuation:
    """What a pending result needs in order to go on."""

    settings: Settings
    conversation: Conversation
    provider_tools: dict[str, bool]


class Run:
    """`opening` is the prompt, or the answer that a pending run goes on with. It changes `settings`.

    A nested run has the `parent` that called it, as the tool named `called_as`.
    """

    def __init__(
        self,
        settings: Settings,
        conversation: Conversation,
        opening: Message | Resumption | None,
        *,
        cell: str | None = None,
        notes: Iterable[Note] = (),
        observers: Iterable[Observer] = (),
        parent: Run | None = None,
        called_as: str = "",
    ) -> None:
        self.host = host.current()
        for name, value in self.host.defaults.items():
            if name != "recording" and getattr(settings, name) in (None, False):
                setattr(settings, name, value)
        settings.private = settings.private or conversation.private
        self.settings = settings
        self.conversation = conversation
        self.opening = opening
        self.cell = cell
        self.notes = list(notes)
        self.parent = parent
        self.called_as = called_as
        reporter = Reporter(settings.on_event, private=settings.private, traced=parent is None)
        self.observers: list[Observer] = [*observers, reporter]
        self.hooks = hooks.by_point(settings.hooks)
        self.output = OutputType(settings.output_type) if settings.output_type is not None else None
        self._recorder: RunRecorder | None = self._find_recorder(parent)
        self.model = self.wrapped(settings.model)
        self.deadline = Deadline(settings.timeout)
        self.own_budget = Budget(settings.max_cost, settings.max_total_tokens)
        shared = [*(parent.budgets if parent else self.host.budgets), settings.budget]
        self.budgets: list[Budget] = [self.own_budget, *dict.fromkeys(filter(None, shared))]
        self.result = RunResult(
            model=settings.model.name,
            conversation=conversation.id,
            source=settings.source,
            private=settings.private,
        )

        self.turns = 0
        self.corrections = 0
        self.prompt: Node | None = None
        self.system: Message | None = None
        self.state: str | None = None
        self.summarizer = settings.summarizer
        self.streamed: list[str] = []
        self.sent: Request | None = None
        self.sent_at = 0.0
        self.reply: events.Reply | None = None
        self.trimmed = 0
        self.active: dict[str, Invocation] = {}
        self.handles = conversation._handle_nodes()
        self.provider_tools: dict[str, bool] = {}
        self.resumption = opening if isinstance(opening, Resumption) else None
        self.started = time.perf_counter()

    @property
    def lineage(self) -> list[Run]:
        """This run and those that it is nested in, the outermost last."""
        return [self, *self.parent.lineage] if self.parent else [self]

    @property
    def recorder(self) -> RunRecorder | None:
        return self._recorder if self.settings.recording else None

    def _find_recorder(self, parent: Run | None) -> RunRecorder | None:
        """The nearest recording holds: the model's, the agent's, its caller's, a block's, the host's."""
        outer = parent.recorder if parent else None
        recording = getattr(self.settings.model, "recorded_in", self.settings.recording)
        if recording is None and parent:
            recording = outer and outer.recording
        elif recording is None:
            recording = blocks.innermost() or self.host.defaults.get("recording")
        if not recording:
            return None
        from nbagent.run.recorded import RunRecorder

        self.settings.recording = recording
        return RunRecorder(self, recording, outer)

    @property
    def scope(self) -> Scope:
        variables = self.settings.namespace
        if variables is None:
            variables = self.host.variables(self.lineage[-1].conversation._variables)
        held = self.conversation._handles.values()
        return Scope(variables, {name: held[node] for name, node in self.handles.items() if node in held})

    def wrapped(self, model: Model) -> Model:
        """The model with retries, the rate limit and the recording around it."""
        retrying = Retrying(model, self.settings.limiter)
        return self.recorder.wrap(retrying) if self.recorder else retrying

    def begin(self) -> None:
        """Take the conversation, and add the prompt or use up what was pending."""
        conversation, opening = self.conversation, self.opening
        text = opening.text if isinstance(opening, Message) else ""
        self.report(events.RunStarted(text, self.result.model, conversation.id, self.settings.private))
        with _claiming:
            conversation._check_idle()
            if self.resumption and conversation._suspension is not self.resumption.suspension:
                raise ConfigError(ALREADY_ANSWERED)
            conversation._running = self.result
        if self.settings.private and not conversation.private:
            conversation._commit(Options(conversation.system, private=True))
        for note in [] if self.settings.private else self.notes:  # They may quote prompts.
            self.note(note)
        if self.resumption:
            conversation._commit(Wait(None))
            self._carry_over(self.resumption.previous)
        elif isinstance(opening, Message):
            if conversation.pending:
                self.note(Note(f"The pending {conversation.pending.name} call was declined.", "approval"))
            conversation._close_calls()
            self.prompt = conversation._append(opening, prompt=True, cell=self.cell)

    def _carry_over(self, previous: RunResult | None) -> None:
        if previous is None:
            self.turns = int(bool(self.conversation._open_calls()))
            return
        steps = [
            step for step in previous.steps if not (isinstance(step, ToolRecord) and step.state == "pending")
        ]
        self.result.steps[:0] = steps
        self.started -= previous.seconds
        self.turns = previous.turns
        self.system = next((each for each in previous.messages[:1] if each.role == "system"), None)
        self.provider_tools = dict(previous._continuation.provider_tools)
        for turn in previous.requests:
            self.own_budget.charge(turn.usage)

    def emit(self, event: Event) -> None:
        """Tell the observers."""
        if self.settings.source is not None and event.source is None:
            event.source = self.settings.source
        for observer in self.observers:
            observer(event)

    def report(self, event: Event) -> None:
        """Tell the host, then the observers."""
        self.host.observe(event, self)
        self.emit(event)

    def note(self, note: Note) -> None:
        self.result.steps.append(note)
        self.emit(events.Notice(note))

    def add_turn(self, message: Message, usage: Usage, model: Model, **about: Any) -> Turn:
        """Count a round trip in the trace, the usage and the budgets."""
        price = (self.settings.price if model is self.model else None) or getattr(model, "price", None)
        turn = Turn(
            message, priced(usage, model.name, price), model.name, source=self.settings.source, **about
        )
        self.result.steps.append(turn)
        for budget in self.budgets:
            budget.charge(turn.usage)
        self.report(events.TurnFinished(turn))
        return turn

    def limit_reached(self) -> str | None:
        if self.turns >= self.settings.max_turns:
            return "max_turns"
        self.deadline.check()
        return "budget" if any(budget.exhausted for budget in self.budgets) else None

    def offered_provider_tools(self) -> tuple[str | Json, ...]:
        tools = self.settings.provider_tools
        return tuple(each for each in tools if self.provider_tools.get(provider_tool_name(each), True))


def provider_tool_name(declared: str | Json) -> str:
    """The name that policies know a provider-side tool by. Every vendor's search is `web_search`."""
    name = (
        declared
        if isinstance(declared, str)
        else declared.get("name") or declared.get("type") or min(declared)
    )
    return (
        "web_search"
        if str(name).lower().replace("_", "").startswith(("websearch", "googlesearch"))
        else str(name)
    )
