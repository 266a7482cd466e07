"""The Chat tab: the conversation that the magic uses, to read and to go on with."""

from __future__ import annotations

import functools
from collections import deque

import ipywidgets

from nbagent import events
from nbagent.messages import Message
from nbagent.notebook import prompts, running
from nbagent.notebook.options import Parsed
from nbagent.notebook.panel import transcript
from nbagent.notebook.panel.context import PanelContext, empty
from nbagent.notebook.widgets import buttons, controls
from nbagent.policy import Answer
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
        self._asked: object = None
        # The latest runs' results and the exchanges on show are both found by an exchange's last message.
        self._results: deque[tuple[Message, RunResult]] = deque(maxlen=MOST_EXCHANGES * 2)
        self._drawn: dict[int, tuple[Message, object]] = {}
        self._note = controls.html()
        self._exchanges = controls.column()
        self._prompt = controls.html()
        self._live = ipywidgets.VBox()
        self._question = controls.column()
        self._box = controls.text_box("Ask something. A {variable} is filled in.", rows=2)
        send = panel.button("Send", self._send, "Interrupt the kernel to stop a run", primary=True)
        self._composer = controls.row(self._box, send).add_class("nba-composer")
        said = ipywidgets.VBox([self._note, self._exchanges, self._prompt, self._live])
        # A box that is filled from the bottom stays scrolled to its end.
        scroller = ipywidgets.VBox([said]).add_class("nba-scroll")
        self.widget = controls.column(scroller, self._question, self._composer)

    def observe(self, event: events.Event) -> None:
        """Keep the trace of a run, whether a cell or the panel started it."""
        if isinstance(event, events.RunFinished):
            result = event.result
            if result.messages and result.turns and not result.private:
                self._results.appendleft((result.messages[-1], transcript.for_trace(result)))

    def refresh(self) -> None:
        panel = self._panel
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
        controls.reveal(self._composer, not panel.private)
        self._ask(panel.conversation.pending)

    def _draw(self, messages: list[Message]) -> tuple[Message, object]:
        last = messages[-1]
        if id(last) in self._drawn:
            return self._drawn[id(last)]
        result = next((result for message, result in self._results if message is last), None)
        return last, controls.html(transcript.exchange(messages, result), maths=True)

    def _ask(self, pending: Pending | None) -> None:
        panel = self._panel
        if (pending, panel.private) == self._asked:
            return
        self._asked, shown = (pending, panel.private), []
        if pending:
            resume = functools.partial(self._resume, panel.conversation.id, pending)
            shown = panel.question(pending, resume, private=panel.private)
        controls.replace_children(self._question, shown)

    def _send(self) -> None:
        state, conversation, text = self._panel.state, self._panel.conversation, self._box.value
        if not text.strip():
            return
        prompt = prompts.prepare(state, conversation, Parsed(), text, in_cell=False)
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
        self._version = self._asked = None  # If this fails, the question is put afresh.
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
