"""The Chat tab: the conversation that the magic uses, to read and to go on with."""

from __future__ import annotations

import functools
from collections import deque
from typing import Any

import ipywidgets

from nbagent import events
from nbagent.messages import Message
from nbagent.notebook import prompts, running
from nbagent.notebook.options import Parsed
from nbagent.notebook.panel import transcript
from nbagent.notebook.panel.context import PanelContext
from nbagent.notebook.widgets import buttons, controls
from nbagent.notebook.widgets.choices import Choices
from nbagent.policy import Answer
from nbagent.render.elements import remark
from nbagent.results import Pending, RunResult
from nbagent.run.run import Run
from nbagent.wording import plural

MOST_TURNS = 20
_EMPTY = '<div class="nba-empty">Nothing has been said yet. This is the conversation that %%agent uses.</div>'
_PRIVATE = '<div class="nba-empty">This conversation is private, so it is not shown. Ask with %%agent.</div>'


class Chat:
    def __init__(self, panel: PanelContext) -> None:
        self._panel = panel
        self._version: object = None
        self._asking: object = None
        # Both go by the last message of a turn: the latest runs' results, and the turns on show.
        self._results: deque[tuple[Message, RunResult]] = deque(maxlen=MOST_TURNS * 2)
        self._drawn: dict[int, tuple[Message, Any]] = {}
        self._note = controls.html()
        self._turns = controls.column()
        self._prompt = controls.html()
        self._live = ipywidgets.VBox()
        self._question = controls.column()
        self._box = controls.text_box("Ask something. A {variable} is filled in.", rows=2)
        send = panel.button("Send", self._send, "Interrupt the kernel to stop a run", primary=True)
        self._composer = controls.row(self._box, send).add_class("nba-composer")
        said = ipywidgets.VBox([self._note, self._turns, self._prompt, self._live])
        # A box that is filled from the bottom stays scrolled to its end.
        scroller = ipywidgets.VBox([said]).add_class("nba-scroll")
        self.widget = controls.column(scroller, self._question, self._composer)

    def observe(self, event: events.Event) -> None:
        """Keep the trace of a run, whether a cell or the panel started it."""
        if isinstance(event, events.RunFinished):
            result = event.result
            if result.messages and result.turns and not result.private:
                self._results.appendleft((result.messages[-1], transcript.keepsake(result)))

    def refresh(self) -> None:
        panel = self._panel
        if panel.version == self._version:
            return
        self._version = panel.version
        exchanges = [] if panel.private else panel.conversation.tree.branch().exchanges()
        turns = [each.messages for each in exchanges]
        self._drawn = {id(turn[-1]): self._draw(turn) for turn in turns[-MOST_TURNS:]}
        controls.replace_children(self._turns, [widget for _, widget in self._drawn.values()])
        earlier = len(turns) - len(self._drawn)
        note = remark(f"… {plural(earlier, 'earlier turn')}. See History.") if earlier else ""
        if not turns:
            note = _PRIVATE if panel.private else _EMPTY
        controls.write(self._note, note)
        controls.reveal(self._composer, not panel.private)
        self._ask(panel.conversation.pending)

    def _draw(self, turn: list[Message]) -> tuple[Message, Any]:
        last = turn[-1]
        if id(last) in self._drawn:
            return self._drawn[id(last)]
        result = next((result for message, result in self._results if message is last), None)
        return last, controls.html(transcript.turn(turn, result), maths=True)

    def _ask(self, pending: Pending | None) -> None:
        panel = self._panel
        if (pending, panel.private) == self._asking:
            return
        self._asking, shown = (pending, panel.private), []
        if pending:
            resume = functools.partial(self._resume, panel.conversation.id, pending)
            choices = Choices(
                panel.state, pending, lambda answer: panel.do(lambda: resume(answer)), private=panel.private
            )
            shown = [controls.html(transcript.request(pending, panel.private)), choices.widget]
        controls.replace_children(self._question, shown)

    def _send(self) -> None:
        state, conversation, text = self._panel.state, self._panel.conversation, self._box.value
        if not text.strip():
            return
        prompt = prompts.prepare(state, conversation, Parsed(), text)
        run = Run(prompt.settings, conversation, prompt.message, notes=prompt.notes)
        self._box.value = ""
        controls.write(self._note, "")
        controls.write(self._prompt, "" if run.settings.private else transcript.bubble(prompt.message))
        try:
            self._carry_out(run)
        finally:
            controls.write(self._prompt, "")
            # A prompt that got no reply is not in the conversation, so it goes back to be sent again.
            if not run.kept_prompt:
                self._box.value = text

    def _resume(self, conversation: str, pending: Pending, answer: Answer) -> None:
        self._version = self._asking = None  # If this fails, the question is put afresh.
        run = buttons.resumed(self._panel.state, conversation, pending, answer)
        self._carry_out(run, buttons.under_cell(self._panel.state, pending))

    def _carry_out(self, run: Run, cell: buttons.Buttons | None = None) -> None:
        state = self._panel.state
        self._ask(None)
        self._version = None
        with controls.live_view(state.shell, self._live) as live:
            observers = [] if run.settings.private else [live]
            if cell:
                cell.carry_out(run, observers)
            else:
                running.carry_out(state, run, observers)
