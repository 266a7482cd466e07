"""IPython as the host of a run, whether a magic or Python code started it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from IPython.core.getipython import get_ipython

from nbagent import events
from nbagent.host import Host
from nbagent.lab.export import origins
from nbagent.notebook import capture, display, progress
from nbagent.notebook.config import PLAIN
from nbagent.notebook.state import State
from nbagent.progress import Progress
from nbagent.render.formats import visible
from nbagent.results import Pending, RunResult, ToolRecord
from nbagent.run import approvals
from nbagent.tools.signature import innermost

if TYPE_CHECKING:
    from nbagent.history.conversation import Conversation
    from nbagent.messages import ToolCall
    from nbagent.run.state import Run

_CHOICES = "[y]es, [a]lways, [n]o [reason], {edited arguments}, or Enter to decide later: "
_PYTHON = "(Python)"


def find() -> Host | None:
    shell = get_ipython()
    return None if shell is None else KernelHost(State.of(shell))


class KernelHost(Host):
    def __init__(self, state: State) -> None:
        self._state = state
        self._shell = state.shell

    @property
    def namespace(self) -> Mapping[str, Any]:
        variables: Mapping[str, Any] = self._shell.user_ns
        return variables

    def variables(self, own: dict[str, Any]) -> Mapping[str, Any]:
        return self.namespace

    def restriction(self, call: ToolCall) -> str | None:
        ruling = approvals.ruling(self._state.config.approve, call)
        return None if ruling == "allow" else ruling

    @property
    def defaults(self) -> Mapping[str, Any]:
        config = self._state.config
        return {
            "recording": self._state.recording,
            "schemas_only": config.schemas_only,
            "private": config.private,
        }

    @property
    def budgets(self) -> tuple[Any, ...]:
        return (self._state.budget,)

    def capture(self, record: ToolRecord) -> AbstractContextManager[None]:
        return capture.capture(self._shell, record)

    def ask(self, pending: Pending) -> Any:
        if not self._state.cells.can_ask:
            return None
        question = visible(pending.question)
        with capture.uncaptured():
            if pending.kind != "approval":
                return _input(f"{question} (Enter to answer later) ")
            while text := _input(f"{question}\n{_CHOICES}").strip():
                if answer := approvals.typed(text):
                    return answer
                question = f"That was not one of the answers. {visible(pending.question)}"
        return None

    def compile(self, code: str) -> tuple[str, str]:
        source = self._shell.transform_cell(code)
        return source, self._shell.compile.cache(source, raw_code=code)

    def observe(self, event: events.Event, run: Run) -> None:
        state, conversation = self._state, run.lineage[-1].conversation
        ours = state.conversations.get(conversation.id) is conversation or run.lineage[-1].cell is not None
        if isinstance(event, events.TurnFinished):
            state.ledger.add_turn(conversation.id if ours else _PYTHON, event.turn)
        elif isinstance(event, events.TurnStarted) and ours and run.sent and not run.settings.private:
            state.ledger.add_request(conversation.id, run.settings.model, run.sent)
        elif isinstance(event, events.RunStarted):
            self._show_results_as_traces()
            # Only a conversation that lasts can be exported, so one-shot runs pay nothing for this.
            shelves = (state.conversations, getattr(run.settings, "conversations", {}))
            if not run.settings.private and any(
                each.get(conversation.id) is run.conversation for each in shelves
            ):
                origins.watch(run, standing(state, conversation))

    def progress(self, total: int) -> AbstractContextManager[Progress]:
        self._show_results_as_traces()  # An evaluation may take every result from its file.
        if not display._has_front_end(self._shell):
            return super().progress(total)
        return progress.bar(self._shell, total)

    def _show_results_as_traces(self) -> None:
        formatters: Any = self._shell.display_formatter
        formatters.mimebundle_formatter.for_type(RunResult, display.bundle)

    def tool_defined(self, function: Callable[..., Any]) -> None:
        written = inspect.unwrap(innermost(function)[0])
        at_top_of_cell = getattr(written, "__globals__", None) is self._shell.user_global_ns
        if self._state.loaded and at_top_of_cell and written.__qualname__.isidentifier():
            self._state.tools.expect(written.__qualname__)


def standing(state: State, conversation: Conversation) -> dict[str, Any]:
    """The kernel's lasting settings, so that an export can tell them from a cell's options."""
    config = state.config
    held = state.shell.user_ns.get(config.model.strip("{}")) if isinstance(config.model, str) else None
    return {
        **{name: getattr(config, name) for name in (*PLAIN, "summarizer")},
        "model": (config.model, config.base_url, held if isinstance(held, str) else id(held)),
        "system": (config.system, conversation.system),
    }


def _input(prompt: str) -> str:
    try:
        return input(prompt)
    except EOFError:
        return ""
