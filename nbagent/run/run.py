"""One run: what it was asked, how far it has come, and who is told."""

from __future__ import annotations

import dataclasses
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nbagent import events, hooks, host
from nbagent.budget import Budget
from nbagent.errors import ProviderError
from nbagent.events import Event, Observer
from nbagent.history.conversation import Conversation
from nbagent.history.records import Node, Options, Suspension
from nbagent.history.surroundings import as_shown
from nbagent.history.tree import Bookmark, Origin
from nbagent.messages import Message, Text
from nbagent.models.base import Model, Request
from nbagent.models.deadline import Deadline, Spent
from nbagent.models.destination import destination_of
from nbagent.models.prices import priced
from nbagent.models.retry import Retrying
from nbagent.policy import Answer, Deny
from nbagent.recording import blocks
from nbagent.results import Note, RunResult, Turn
from nbagent.run import attached
from nbagent.run.observers import Reporter
from nbagent.run.private_work import is_private_work, privately, working
from nbagent.settings import Settings, declared
from nbagent.tools.objects import Scope
from nbagent.tools.output_type import OutputType
from nbagent.tools.previews.kinds import Told, addition_of
from nbagent.usage import Usage

if TYPE_CHECKING:
    from nbagent.run.recorder import Recorder

_INHERITED = declared(lambda each: each.inherited)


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

    @classmethod
    def of(cls, result: RunResult) -> Continuation:
        assert isinstance(result.continuation, cls)
        return result.continuation


class Watcher(ABC):
    """A host that is also this follows every run, however it was started."""

    @abstractmethod
    def run_started(self, run: Run) -> None: ...

    @abstractmethod
    def run_ended(self, run: Run) -> None: ...

    @abstractmethod
    def request_sent(self, run: Run, request: Request) -> None: ...

    @abstractmethod
    def turn_finished(self, run: Run, turn: Turn) -> None: ...


class Run:
    """Making one changes nothing and sends nothing; a driver takes it through the loop.

    `opening` is the prompt, or the answer that a pending run goes on with. `cell` is the id of the cell
    that asked: empty if it has none, and `None` if no cell did. `key` and `notebook` go on the prompt's
    node with it, and `go_back` first moves the conversation to where that belongs. `notes` open the trace.
    `budgets` are charged beside those of the settings. `sample` tells repeats of one prompt apart. A nested
    run has the `parent` that called it, as the tool named `called_as`.
    """

    def __init__(
        self,
        settings: Settings,
        conversation: Conversation,
        opening: Message | Resumption | None = None,
        *,
        cell: str | None = None,
        key: str | None = None,
        notebook: str | None = None,
        go_back: Callable[[Conversation], None] | None = None,
        notes: Iterable[Note] = (),
        budgets: Iterable[Budget | None] = (),
        sample: int = 0,
        recorded: bool = True,
        parent: Run | None = None,
        called_as: str = "",
    ) -> None:
        self.host = host.current()
        if isinstance(opening, Resumption) and opening.suspension.schemas_only:
            settings = settings.with_defaults({"schemas_only": True})
        self.settings = settings = in_effect(settings, conversation, parent)
        if isinstance(opening, Message) and opening.files:
            opening = attached.fitted(opening, settings)
            notes = [*notes, *attached.prompt_notes(opening, settings)]
        self.conversation = conversation
        self.tree = conversation.tree
        self.opening = opening
        self.cell = cell
        self._origin = Origin(cell=cell or None, key=key, notebook=notebook)
        self.sample: int = parent.sample if parent else sample
        self.parent = parent
        self.called_as = called_as
        self.hooks = hooks.by_point(settings.hooks)
        if settings.private:
            self.hooks = {point: list(map(privately, found)) for point, found in self.hooks.items()}
        self.output = None if settings.output_type is None else OutputType(settings.output_type)
        self.recorder: Recorder | None = self._make_recorder() if recorded else None
        self.model = self.wrapped(settings.model)
        limits = (settings.timeout, parent.deadline.remaining() if parent else None)
        self.deadline: Deadline = Deadline(min((each for each in limits if each is not None), default=None))
        shared = [*(parent.budgets if parent else self.host.budgets), settings.budget, *budgets]
        self._own_budget = Budget(settings.max_cost, settings.max_total_tokens)
        self.budgets: list[Budget] = [self._own_budget, *dict.fromkeys(filter(None, shared))]
        self.result = RunResult(
            model=settings.model.name,
            conversation=conversation.id,
            source=settings.source,
            private=settings.private,
            charged_to=tuple(map(id, self.budgets)),
        )
        # Whether each of the provider's own tools may be offered, once that is settled.
        self.provider_tools: dict[str, bool] = {}

        self._watcher = self.host if isinstance(self.host, Watcher) else None
        self._observers: list[Observer] = [
            Reporter(settings.on_event, private=settings.private, traced=parent is None)
        ]
        self._notes = list(notes)
        self._unused_answer = opening if isinstance(opening, Resumption) else None
        self._go_back = go_back
        # Where the conversation returns to if the prompt gets no reply, and the note that is then untrue.
        self._before: Bookmark | None = None
        self._declining: Note | None = None
        self._prompt: Node | None = None
        self._charged_early: Usage | None = None
        self._system: Message | None = None
        self._state: str | None = None
        self._cells_shown = ""
        self._turns = 0
        self._started = time.perf_counter()

    def _make_recorder(self) -> Recorder | None:
        if not self.settings.recording:
            return None
        from nbagent.run.recorder import Recorder

        outer = self.parent.recorder if self.parent else None
        return Recorder(self.settings, self.conversation, self.sample, self.lineage[-1].cell, outer)

    @property
    def lineage(self) -> list[Run]:
        """This run and those that it is nested in, the outermost last."""
        return [self, *self.parent.lineage] if self.parent else [self]

    @property
    def turns(self) -> int:
        """How many replies the model has given, those before a resumption included."""
        return self._turns

    @property
    def kept_prompt(self) -> bool:
        """Whether its prompt is in the conversation. One that got no reply is taken out at the end."""
        return self._prompt is not None

    @property
    def scope(self) -> Scope:
        """The variables and handles that a call can name now."""
        variables = self.settings.namespace
        if variables is None:
            variables = self.host.variables(self.lineage[-1].tree.variables)
        return Scope(variables, self.tree.handles())

    def wrapped(self, model: Model) -> Model:
        """The model with retries, the rate limit and the recording around it."""
        retrying = Retrying(model, self.settings.limiter, self)
        return self.recorder.wrap(retrying) if self.recorder else retrying

    def begin(self) -> None:
        """Take the conversation, and add the prompt or use up what was pending."""
        tree, opening, private = self.tree, self.opening, self.settings.private
        if self._watcher:
            self._watcher.run_started(self)
        prompt = opening.text if isinstance(opening, Message) else ""
        self.emit(events.RunStarted(prompt, self.result.model, tree.id, private))
        if isinstance(opening, Resumption):
            goes_on = self.parent is None and not isinstance(opening.answer, Deny)
            tree.claim(self.result, opening.suspension, goes_on=goes_on)
        else:
            tree.claim(self.result)
        if private:
            tree.set_options(Options(tree.options.system, private=True))
        for note in self._notes:
            if not private or note.if_private is not None:  # The others may quote prompts.
                self.note(note)
        if isinstance(opening, Resumption):
            tree.suspend(None)
            self._carry_over(opening.previous)
        elif opening is not None:
            self._add_prompt(opening)

    def _add_prompt(self, prompt: Message) -> None:
        tree, pending = self.tree, self.conversation.pending
        if pending or self._go_back:
            self._before = tree.bookmark()
        if pending:
            self._declining = Note(f"The pending {pending.name} call was declined.", "approval")
            self.note(self._declining)
        if self._go_back:
            self._go_back(self.conversation)
        tree.close_calls()
        self._prompt = tree.append(prompt, prompt=True, **self._origin)
        # What a watcher noted on it also holds for a copy whose tables were given other handles.
        self._prompt.message.memo.update(prompt.memo)

    def _take_prompt_back(self) -> None:
        """One that got no reply would be sent twice when the person tries again. It displaces nothing."""
        tree, steps = self.tree, self.result.steps
        if self._prompt:
            tree.drop(self._prompt.id)
            self._prompt = None
        if self._before:
            tree.return_to(self._before)
        if (pending := self.conversation.pending) and self._declining in steps:
            text = f"There was no reply, so the {pending.name} call is still pending."
            steps[steps.index(self._declining)] = Note(text, "approval")

    def _carry_over(self, previous: RunResult | None) -> None:
        if previous is None:
            self._turns = 1 if self.tree.branch().open_calls() else 0
            return
        self.result.steps[:0] = previous.settled_steps
        notes = [step for step in previous.steps if isinstance(step, Note) and step.kind == "notebook"]
        self._cells_shown = notes[-1].detail if notes else ""
        self._started -= previous.seconds
        self._turns = previous.turns
        self._system = next((each for each in previous.messages[:1] if each.role == "system"), None)
        self.provider_tools.update(Continuation.of(previous).provider_tools)
        for turn in previous.requests:
            self._own_budget.charge(turn.usage)

    def end(self) -> None:
        """Complete the result, let go of the conversation, and report the end."""
        result, tree = self.result, self.tree
        if result.status == "running":
            result.status = "interrupted"
        if tree.is_claimed_by(result):
            lead, messages = list(filter(None, [self._system])), tree.branch().snapshot()
            result.read_messages_from(lambda: lead + messages())
            abandoned = result.status in ("failed", "interrupted") or result.limit == "budget"
            if abandoned and (self._prompt is None or tree.head == self._prompt.id):
                self._take_prompt_back()
            tree.release()
        # Of two autosaves to one file, the earlier has given way to the later.
        for failure in filter(None, {each.path: each.failure for each in tree.listeners}.values()):
            self.note(Note(f"Autosave failed, so the latest steps are only in memory. {failure}", "warning"))
        result.seconds = time.perf_counter() - self._started
        if self._watcher:
            self._watcher.run_ended(self)
        self.emit(events.RunFinished(result))
        # Observers may lead back here, and a cycle would keep every tool's value until a full collection.
        self._observers = []

    @property
    def unused_answer(self) -> Resumption | None:
        return self._unused_answer

    def use_answer(self) -> Resumption | None:
        """The answer that the run was resumed with, once."""
        answer, self._unused_answer = self._unused_answer, None
        return answer

    def system_message(self, sections: Sequence[str | None]) -> Message | None:
        """These sections and the current state. If unchanged it is the same object, encoded once."""
        if self.settings.state and self._state is None:
            with working(private=self.settings.private):
                state = self.settings.state() or ""
            self._state = Told.of(str(state), [addition_of(state)])
        if self._state:
            sections = [*sections, f"## Current state\n\n{self._state}"]
        text = "\n\n".join(each for each in sections if isinstance(each, str) and each.strip())
        around = self.settings.surroundings
        addition = "\n\n".join(filter(None, [addition_of(self._state), around.instruction if around else ""]))
        if (text, addition) != ((self._system.text, self._system.addition) if self._system else ("", "")):
            self._system = Message("system", (Text(text),), addition=addition) if text or addition else None
        return self._system

    def state_may_have_changed(self) -> None:
        self._state = None

    def add_observer(self, observer: Observer) -> None:
        """It gets each event with all of its content, before `on_event` and the log do."""
        self._observers = [*self._observers[:-1], observer, *self._observers[-1:]]

    @property
    def is_watched(self) -> bool:
        """Whether a display or a stream follows it as it goes."""
        outermost: Run = self.lineage[-1]
        return len(outermost._observers) > 1

    def emit(self, event: Event) -> None:
        if self.settings.source is not None and event.source is None:
            event.source = self.settings.source
        for observer in self._observers:
            observer(event)

    def add_note(self, note: Note) -> Note:
        """Put a note in the trace, in the words that this run may use. Gives it as it went in."""
        if self.settings.private and note.if_private is not None:
            note = dataclasses.replace(note, text=note.if_private, detail="")
        self.result.steps.append(note)
        return note

    def note(self, note: Note) -> None:
        """`add_note`, and tell the observers."""
        self.emit(events.Notice(self.add_note(note)))

    def _note_destination(self) -> None:
        now = destination_of(self.settings.model)
        before, self.tree.destination = self.tree.destination, now
        if before and now and now.leaves(before) and self.conversation.count > 1:
            text = f"This conversation went to {before.address} until now. Its history goes to {now.address}."
            self.note(Note(text, "warning"))

    def start_turn(self, request: Request) -> None:
        if not self._turns:
            self._note_destination()
        if self._watcher:
            self._watcher.request_sent(self, request)
        if around := self.settings.surroundings:
            note = Note(around.title, "notebook", if_private=around.title, detail=as_shown(request.messages))
            if note.detail != self._cells_shown:
                self._cells_shown = note.detail
                self.note(note)
        self.emit(events.TurnStarted(self._turns + 1, self.model.name))

    def count_reply(self, reply: events.Reply, kind: str, seconds: float) -> None:
        """Count a reply of the run's own model, which is one of its `max_turns`."""
        self._turns += 1
        self.result.model = self.model.name
        self.charge(self.model, reply, kind, seconds)

    def charge(self, model: Model, reply: events.Reply, kind: str, seconds: float = 0.0) -> None:
        """Enter any round trip in the trace, the usage and the budgets. `kind` is that of a `Turn`."""
        usage = self._priced(model, reply.usage, is_own=model is self.model)
        turn = Turn(reply.message, usage, model.name, seconds, kind, reply.replayed, self.settings.source)
        self.result.steps.append(turn)
        if reply.usage is not self._charged_early:
            for budget in self.budgets:
                budget.charge(usage)
        self._charged_early = None
        self.tell_host_of(turn)
        self.emit(events.TurnFinished(turn))

    def charge_early(self, model: Model, usage: Usage) -> None:
        """Charge the budgets on the request's own thread, before a run that waits is let through."""
        self._charged_early = usage
        for budget in self.budgets:
            budget.charge(self._priced(model, usage, is_own=model is self.settings.model))

    def check_budgets(self) -> None:
        if any(budget.exhausted for budget in self.budgets):
            raise Spent

    def _priced(self, model: Model, usage: Usage, *, is_own: bool) -> Usage:
        price = (self.settings.price if is_own else None) or getattr(model, "price", None)
        return priced(usage, model.name, price)

    def charge_failure(self, model: Model, failure: events.Retry | ProviderError, kind: str) -> None:
        """`charge` for an attempt that gave no reply, if it was billed."""
        if failure.usage:
            self.charge(
                model, events.Reply(Message.assistant(), failure.usage, replayed=failure.replayed), kind
            )

    def tell_host_of(self, turn: Turn) -> None:
        if self._watcher:
            self._watcher.turn_finished(self, turn)

    def credit(self, seconds: float) -> None:
        """Give back time that was spent queueing. It counts neither as latency nor towards the timeout."""
        self._started += seconds
        self.deadline.extend(seconds)

    def limit_reached(self) -> str | None:
        if self._turns >= self.settings.max_turns:
            return "max_turns"
        self.deadline.check()
        return "budget" if any(budget.exhausted for budget in self.budgets) else None


def in_effect(
    settings: Settings, conversation: Conversation | None = None, parent: Run | None = None
) -> Settings:
    """The settings as a run here would have them, with what its surroundings add."""
    if parent:
        settings = settings.with_defaults({name: getattr(parent.settings, name) for name in _INHERITED})
    defaults = dict(host.current().defaults)
    if (conversation is not None and conversation.private) or is_private_work():
        defaults["private"] = True
    # The nearest recording holds: the model's, the agent's, its caller's, a block's, the host's.
    hosts = defaults.pop("recording", None)
    recording = getattr(settings.model, "recorded_in", settings.recording)
    if recording is None and parent:
        recording = parent.settings.recording
    elif recording is None:
        recording = blocks.innermost() or hosts
    if recording and recording is not settings.recording:
        settings = settings.replace(recording=recording)
    return settings.with_defaults(defaults)
