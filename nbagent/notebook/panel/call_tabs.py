"""The Try and Rerun tabs: one call of a tool, with no model."""

from __future__ import annotations

from collections.abc import Callable

import ipywidgets

from nbagent.errors import ConfigError
from nbagent.history.branch import PastCall, past_calls
from nbagent.messages import ToolCall
from nbagent.models.base import ToolSpec
from nbagent.notebook import manual_calls
from nbagent.notebook.display import call_report
from nbagent.notebook.panel.context import PanelContext, empty, offer
from nbagent.notebook.panel.form import Form
from nbagent.notebook.widgets import controls
from nbagent.policy import Answer
from nbagent.render.elements import remark
from nbagent.render.formats import one_line
from nbagent.results import RunResult
from nbagent.tools.objects import Scope

MOST_CALLS = 200


class _CallTab:
    """A list to choose from, a button that makes the call, and below them its result or its question."""

    def __init__(self, panel: PanelContext, button: object, *above_result: object) -> None:
        self._panel = panel
        self._subject: object = None
        self._picker = ipywidgets.Dropdown().add_class("nba-grow")
        self._top = controls.row(self._picker, button)
        self._about = controls.html()
        self._result = controls.column().add_class("nba-outcome")
        self.widget = controls.column(self._top, self._about, *above_result, self._result)

    def _clear_stale_result(self, subject: object) -> None:
        """Take away a result that belongs to another tool, call or conversation."""
        now = (subject, self._panel.conversation, self._panel.private)
        if now != self._subject:
            self._subject = now
            controls.replace_children(self._result, [])

    def _make_call(self, attempt: Callable[[], RunResult], draw: Callable[[RunResult], str]) -> None:
        def respond(answer: Answer) -> None:
            self._make_call(lambda: manual_calls.resume(result, answer), draw)

        shown = controls.html(remark("Running… Interrupt the kernel to stop."))
        controls.replace_children(self._result, [shown])
        try:
            result = attempt()
        except KeyboardInterrupt:
            return controls.write(shown, remark("Interrupted."))
        except Exception:
            controls.write(shown, "")
            raise
        if result.pending:
            question = self._panel.question(result.pending, respond, private=result.private)
            controls.replace_children(self._result, question)
        else:
            controls.write(shown, draw(result))


class Try(_CallTab):
    """`chosen` is the name of the tool that the form is for."""

    def __init__(self, panel: PanelContext) -> None:
        self.chosen: str | None = None
        self._spec: ToolSpec | None = None
        # Each tool that was chosen keeps its form, with what was typed into it.
        self._forms: dict[str, Form] = {}
        self._slot = controls.column()
        self._run = panel.button("Run", self._attempt, "Call the tool with these arguments", primary=True)
        super().__init__(panel, self._run, self._slot)
        panel.on_change(self._picker, lambda name: setattr(self, "chosen", name))

    def refresh(self) -> None:
        state, conversation = self._panel.state, self._panel.conversation
        tools = manual_calls.available(state)
        offer(self._picker, [(name, name) for name in tools], self.chosen)
        self.chosen = self._picker.value
        self._clear_stale_result(self.chosen)
        controls.reveal(self._top, bool(tools))
        if self.chosen is None:
            self._spec, self._slot.children = None, []
            return controls.write(self._about, empty("There is no function to try yet."))
        spec = tools[self.chosen].spec(Scope(state.shell.user_ns, conversation.tree.handles()))
        if spec != self._spec:
            self._spec = spec
            if spec.name not in self._forms:
                self._forms[spec.name] = Form(self._run.click)
            self._forms[spec.name].follow(spec.parameters)
            self._slot.children = [self._forms[spec.name].widget]
            controls.write(self._about, remark(one_line(spec.description, 400)) if spec.description else "")

    def _attempt(self) -> None:
        if self._spec:
            state, conversation = self._panel.state, self._panel.conversation
            call = ToolCall("trial", self._spec.name, self._forms[self._spec.name].arguments())
            self._make_call(lambda: manual_calls.attempt(state, conversation, call), call_report.alone)


class Rerun(_CallTab):
    def __init__(self, panel: PanelContext) -> None:
        self._version: object = None
        self._calls: list[PastCall] = []
        run = panel.button("Run again", self._again, "Call the function as it is now", primary=True)
        super().__init__(panel, run)
        panel.on_change(self._picker, lambda _: None)

    def refresh(self) -> None:
        panel = self._panel
        if panel.version != self._version:
            self._version, earlier = panel.version, self._calls
            self._calls = past_calls(panel.conversation.tree.branch().nodes)
            options = [
                (f"{each.number}. {call_report.signature(each.call, private=panel.private)}", each.number)
                for each in reversed(self._calls[-MOST_CALLS:])
            ]
            offer(self._picker, options, self._picker.value if earlier == self._calls else None)
            controls.reveal(self._top, bool(options))
            hint = remark("Edit a function, run its cell, and see what the model would get now.")
            no_calls = empty("The model has called no tool in this conversation yet.")
            controls.write(self._about, hint if options else no_calls)
        self._clear_stale_result(self._chosen)

    @property
    def _chosen(self) -> PastCall | None:
        return self._calls[self._picker.value - 1] if self._picker.value else None

    def _again(self) -> None:
        panel, old = self._panel, self._chosen
        if old is None or old not in past_calls(panel.conversation.tree.branch().nodes):
            raise ConfigError("That call is no longer in the conversation. Choose another.")
        self._make_call(
            lambda: manual_calls.again(panel.state, panel.conversation, old),
            lambda new: call_report.beside(old, new),
        )
