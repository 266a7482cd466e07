"""IPython as the host of a run, whether a magic or Python code started it."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from IPython.display import display

from nbagent import policy
from nbagent.budget import Budget
from nbagent.errors import AgentError
from nbagent.history.conversation import Conversation
from nbagent.host import Editor, Host, typed_line
from nbagent.lab.export import origins
from nbagent.messages import Json, Message, ToolCall
from nbagent.models.base import Request
from nbagent.notebook.config import KERNEL_WIDE, PLAIN
from nbagent.notebook.connection import CONNECTION
from nbagent.notebook.display import capture, progress, static
from nbagent.notebook.document import editing
from nbagent.notebook.kernel import KernelState
from nbagent.progress import Progress
from nbagent.render.elements import remark
from nbagent.render.outputs import plain
from nbagent.results import Change, Pending, RunResult, ToolRecord, Turn
from nbagent.run.run import Resumption, Run, Watcher
from nbagent.tools.signature import innermost

_CHOICES = "[y]es, [a]lways, [n]o [reason], {edited arguments}, or Enter to decide later: "
_IF_RELOADED = "If a reload has taken the question away, interrupt the kernel and run this cell again."
_PYTHON = "(Python)"


def of_shell(shell: Any) -> Host:
    return KernelHost(KernelState.of(shell))


class KernelHost(Host, Watcher):
    def __init__(self, state: KernelState) -> None:
        self._state = state
        self._shell = state.shell

    @property
    def namespace(self) -> Mapping[str, Any]:
        variables: Mapping[str, Any] = self._shell.user_ns
        return variables

    def variables(self, own: dict[str, Any]) -> Mapping[str, Any]:
        return self.namespace

    def variables_changed(self, changes: Sequence[Change], before: Mapping[str, object]) -> None:
        self._state.displaced.add(changes, before)

    @property
    def latest(self) -> RunResult | None:
        return self._state.latest

    def restriction(self, call: ToolCall) -> str | None:
        ruling = policy.ruling(self._state.config.approve, call)
        return None if ruling == "allow" else ruling

    @property
    def execution(self) -> object:
        return self._state.cells.running.execution

    @property
    def defaults(self) -> Mapping[str, Any]:
        return {"recording": self._state.recording, **self._state.config.values_of(KERNEL_WIDE)}

    @property
    def budgets(self) -> tuple[Budget, ...]:
        return (self._state.budget,)

    def capture(self, record: ToolRecord) -> AbstractContextManager[None]:
        return capture.capture(self._shell, record)

    def ask(self, pending: Pending) -> policy.Answer | None:
        if not self._state.cells.running.can_ask:
            return None
        question = plain(f"{pending.question} {pending.caution}".rstrip())
        with capture.uncaptured(), self._way_on_after_reload():
            if pending.kind != "approval":
                return _input(f"{question} (Enter to answer later) ")
            while text := _input(f"{question}\n{_CHOICES}").strip():
                if answer := policy.typed(text):
                    return answer
                question = f"That was not one of the answers. {plain(pending.question)}"
        return None

    @property
    def can_prompt(self) -> bool:
        return self._state.cells.running.can_ask

    def prompt(self, question: str, *, secret: bool = False) -> str | None:
        if not self.can_prompt:
            return None
        with capture.uncaptured(), self._way_on_after_reload():
            return typed_line(plain(question), secret=secret)

    @contextlib.contextmanager
    def _way_on_after_reload(self) -> Iterator[None]:
        """A reload takes the box of `input()` away, and the kernel would wait for good."""
        link, running = self._state.link, self._state.cells.running
        if link.is_there:
            with link.repeating("asking", cell=running.id):
                yield
        elif running.is_lab:
            hint = static.UnseenDisplay(self._shell)
            try:
                hint.draw(remark(_IF_RELOADED))
                yield
            finally:
                hint.draw("")
        else:
            yield

    def compile(self, code: str) -> tuple[str, str]:
        source = self._shell.transform_cell(code)
        return source, self._shell.compile.cache(source, raw_code=code)

    @property
    def has_editor(self) -> bool:
        return self._state.link.is_there

    def editor(self, prompt: Message) -> Editor | None:
        return self._state.access.editor(prompt) if static.has_front_end(self._shell) else None

    def code_cells(self) -> dict[str, str]:
        return editing.code_cells(self._state.access.document())

    def propose(self, id: str, old: str, new: str) -> None:
        editing.propose(self._state.link, id, old, new)

    def remark(self, text: str) -> None:
        if not static.has_front_end(self._shell):
            return super().remark(text)
        static.UnseenDisplay(self._shell).draw(remark(text))

    def run_started(self, run: Run) -> None:
        self._show_results_as_traces()
        if (pending := run.conversation.pending) and run.opening and self._conversation_of(run) is not None:
            by = run.opening.answer if isinstance(run.opening, Resumption) else run.opening
            self._state.settled_by[pending.id] = by
        if run.lineage[-1].tree.is_listed and self._conversation_of(run) is not None:
            self._state.chronicle.watch(run)
        # Only a conversation that lasts can be exported, so one-shot runs pay nothing for this.
        if run.tree.is_listed and not run.settings.private:
            origins.watch(run, standing(self._state, run.conversation))

    def run_ended(self, run: Run) -> None:
        if run.opening and not run.parent:
            self._state.latest = run.result
            if run.tree.is_listed and self._conversation_of(run) is not None:
                self._state.chronicle.run_ended(run)

    def request_sent(self, run: Run, request: Request) -> None:
        if not request.private and (id := self._conversation_of(run)) is not None:
            self._state.ledger.add_request(id, run, request)

    def turn_finished(self, run: Run, turn: Turn) -> None:
        self._state.ledger.add_turn(self._conversation_of(run) or _PYTHON, turn)

    def _conversation_of(self, run: Run) -> str | None:
        """The id of the kernel's conversation that the run is part of, or that a cell forked for it."""
        outermost = run.lineage[-1]
        id = outermost.conversation.id
        is_ours = outermost.cell is not None or self._state.conversations.get(id) is outermost.conversation
        return id if is_ours else None

    def bar(self, total: int) -> AbstractContextManager[Progress]:
        self._show_results_as_traces()  # An evaluation may take every result from its file.
        if not static.has_front_end(self._shell):
            return super().bar(total)
        return progress.bar(self._shell, total)

    def stopped_by(self, error: BaseException) -> None:
        @functools.cache
        def shown() -> list[str]:
            """IPython asks for this only if nothing catches the error, and then ipykernel asks again."""
            result = vars(error)["result"]
            if getattr(result, "rows", True):
                display(result)
            lines = [f"{type(error).__name__}: {error}".rstrip(": "), *getattr(error, "__notes__", ())]
            return list(map(plain, lines))

        if isinstance(error, AgentError | KeyboardInterrupt) and error.__cause__ is None:
            vars(error)["_render_traceback_"] = shown

    def board(self) -> AbstractContextManager[Callable[[str], object]]:
        return progress.board(self._shell) if static.has_front_end(self._shell) else super().board()

    def _show_results_as_traces(self) -> None:
        formatters: Any = self._shell.display_formatter
        formatters.mimebundle_formatter.for_type(RunResult, self._bundle)

    def _bundle(self, result: RunResult) -> tuple[Json, Json]:
        static.show_charts(self._shell, result)  # One value makes only one output.
        ours = [each.pending for each in self._state.conversations.values()]
        if result.pending and result.pending not in ours:
            return static.bundle_for_python(self._shell, result)
        return static.bundle(result)

    def tool_defined(self, function: Callable[..., Any]) -> None:
        written = inspect.unwrap(innermost(function)[0])
        at_top_of_cell = getattr(written, "__globals__", None) is self._shell.user_global_ns
        if self._state.loaded and at_top_of_cell and written.__qualname__.isidentifier():
            self._state.tools.expect(written.__qualname__)


def standing(state: KernelState, conversation: Conversation) -> dict[str, object]:
    """The kernel's lasting settings, so that an export can tell them from a cell's options."""
    config = state.config
    held = state.shell.user_ns.get(config.model.strip("{}")) if isinstance(config.model, str) else None
    return {
        **config.values_of([*PLAIN, "summarizer"]),
        "model": (config.model, config.base_url, held if isinstance(held, str) else id(held)),
        "connection": config.values_of(CONNECTION),
        "system": (config.system, conversation.system),
    }


def _input(prompt: str) -> str:
    try:
        return input(prompt)
    except EOFError:
        return ""
