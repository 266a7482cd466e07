"""The Chat tab: the conversation that the magic uses, to read and to go on with."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable
from typing import Any

import ipywidgets

from nbagent import events
from nbagent.messages import Message
from nbagent.notebook import prompts, running
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.notebook.panel import transcript
from nbagent.notebook.panel.composer import Composer
from nbagent.notebook.panel.context import PanelContext, empty
from nbagent.notebook.panel.settings import LIMITS
from nbagent.notebook.widgets import buttons, controls
from nbagent.policy import Answer
from nbagent.render import figures
from nbagent.render.elements import remark
from nbagent.results import Pending, RunResult
from nbagent.run.run import Run
from nbagent.wording import plural

MOST_EXCHANGES = 20
_EMPTY = empty("Nothing has been said yet. This is the conversation that %%agent uses.")
_PRIVATE = empty("This conversation is private, so it is not shown. Ask with %%agent.")


class Chat:
    def __init__(self, panel: PanelContext) -> None:
        self._panel = panel
        self._version: object = None
        # By request, and whether it is private. Each keeps what was typed into it while it is out of sight.
        self._questions: dict[tuple[str, bool], Any] = {}
        # The latest runs' results and the exchanges on show are both found by an exchange's last message.
        self._results: deque[tuple[Message, RunResult]] = deque(maxlen=MOST_EXCHANGES * 2)
        self._drawn: dict[int, tuple[Message, object]] = {}
        self._note = controls.html()
        self._exchanges = controls.column()
        self._prompt = controls.html()
        self._live = ipywidgets.VBox()
        self._question = controls.column()
        self._composer = Composer(panel, self._send)
        said = ipywidgets.VBox([self._note, self._exchanges, self._prompt, self._live])
        # A box that is filled from the bottom stays scrolled to its end.
        scroller = ipywidgets.VBox([said]).add_class("nba-scroll")
        self.widget = controls.column(scroller, self._question, self._composer.widget)

    def observe(self, event: events.Event) -> None:
        """Keep the trace of a run, whether a cell or the panel started it."""
        if isinstance(event, events.RunFinished):
            result = event.result
            # A run that made no reply, such as a summary, must not pass for the one that did.
            is_own = result.messages and (result.turns or result.messages[-1].role != "assistant")
            if is_own and not result.private:
                self._results.appendleft((result.messages[-1], transcript.for_trace(result)))

    def refresh(self) -> None:
        panel = self._panel
        self._ask()
        if panel.version == self._version:
            return
        self._version = panel.version
        exchanges = [] if panel.private else panel.conversation.tree.branch().exchanges()
        latest = [each.messages for each in exchanges[-MOST_EXCHANGES:]]
        self._drawn = {id(messages[-1]): self._draw(messages) for messages in latest}
        controls.replace_children(self._exchanges, [widget for _, widget in self._drawn.values()])
        earlier = len(exchanges) - len(self._drawn)
        note = remark(f"… {plural(earlier, 'earlier turn')}. See History.") if earlier else ""
        if not exchanges:
            note = _PRIVATE if panel.private else _EMPTY
        controls.write(self._note, note)
        controls.reveal(self._composer.widget, not panel.private)

    def _draw(self, messages: list[Message]) -> tuple[Message, object]:
        last = messages[-1]
        if id(last) in self._drawn:
            return self._drawn[id(last)]
        result = next((result for message, result in self._results if message is last), None)
        said = controls.html(transcript.exchange(messages, result), maths=True)
        if not (result and (charts := figures.charts(result))):
            return last, said
        outputs = [{"output_type": "display_data", "data": data, "metadata": {}} for data, _ in charts]
        return last, controls.column(said, ipywidgets.Output(outputs=outputs))

    def _ask(self) -> None:
        panel, state = self._panel, self._panel.state
        pending = panel.conversation.pending
        if pending and (key := (pending.id, panel.private)) not in self._questions:
            resume = functools.partial(self._resume, panel.conversation.id, pending)
            self._questions[key] = controls.column(*panel.question(pending, resume, private=panel.private))
        self._question.children = [self._questions[key]] if pending else []
        still_open = [
            (each.pending.id, each.private or state.config.private)
            for each in state.conversations.values()
            if each.pending
        ]
        for over in self._questions.keys() - still_open:
            controls.close(self._questions.pop(over))

    def _send(self, text: str, give_back: Callable[[str], None]) -> None:
        state, conversation, run = self._panel.state, self._panel.conversation, None
        try:
            prompt = prompts.prepare(state, conversation, Parsed(), text, in_cell=False)
            notes, go_back = [*prompt.place.remarks, *prompt.notes], prompt.place.go_back
            run = Run(prompt.settings, conversation, prompt.message, notes=notes, go_back=go_back)
            controls.write(self._note, "")
            controls.write(self._prompt, "" if run.settings.private else transcript.bubble(prompt.message))
            self._carry_out(run)
        finally:
            controls.write(self._prompt, "")
            # A prompt that got no reply is not in the conversation.
            if not (run and run.kept_prompt):
                give_back(_why_unanswered(state, run.result) if run else "Not sent.")

    def _resume(self, conversation: str, pending: Pending, answer: Answer) -> None:
        run = buttons.resumed(self._panel.state, conversation, pending, answer)
        self._carry_out(run, buttons.under_cell(self._panel.state, pending))

    def _carry_out(self, run: Run, cell: buttons.Buttons | None = None) -> None:
        state = self._panel.state
        self._question.children = []
        self._version = None
        with controls.live_view(state.shell, self._live) as live:
            observers = [] if run.settings.private else [live]
            if cell:
                cell.carry_out(run, observers)
            else:
                running.carry_out(state, run, observers)


def _why_unanswered(state: KernelState, result: RunResult) -> str:
    if result.status != "incomplete":
        return "Stopped before any reply." if result.status == "interrupted" else "It got no reply."
    if not state.budget.exhausted:
        return result.reason
    tokens = state.budget.max_total_tokens
    if tokens is not None and state.budget.total_tokens >= tokens:
        return f"Not sent: this kernel has used its {tokens:,} tokens. Raise NBAgent.kernel_max_total_tokens."
    return f"Not sent: this kernel's budget is spent. Raise “{LIMITS['kernel_max_cost']}” in Settings."
