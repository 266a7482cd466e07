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
from nbagent.notebook.panel.context import PanelContext, offer
from nbagent.notebook.panel.form import Form
from nbagent.notebook.panel.transcript import request
from nbagent.notebook.widgets import controls
from nbagent.notebook.widgets.choices import Choices
from nbagent.policy import Answer
from nbagent.render.elements import remark
from nbagent.render.formats import one_line
from nbagent.results import RunResult
from nbagent.tools.objects import Scope

MOST_CALLS = 200


class Try:
    """`chosen` is the name of the tool that the form is for."""

    def __init__(self, panel: PanelContext) -> None:
        self.chosen: str | None = None
        self._panel = panel
        self._spec: ToolSpec | None = None
        self._form: Form | None = None
        self._picker = ipywidgets.Dropdown().add_class("nba-grow")
        panel.on_change(self._picker, lambda name: setattr(self, "chosen", name))
        self._about = controls.html()
        self._slot = controls.column()
        self._outcome = _Outcome(panel)
        self._run = panel.button("Run", self._attempt, "Call the tool with these arguments", primary=True)
        self._top = controls.row(self._picker, self._run)
        self.widget = controls.column(self._top, self._about, self._slot, self._outcome.widget)

    def refresh(self) -> None:
        tools = manual_calls.available(self._panel.state)
        offer(self._picker, [(name, name) for name in tools], self.chosen)
        self.chosen = self._picker.value
        self._outcome.refresh(self.chosen)
        controls.reveal(self._top, bool(tools))
        if self.chosen is None:
            self._spec = self._form = None
            controls.replace_children(self._slot, [])
            return controls.write(
                self._about, '<div class="nba-empty">There is no function to try yet.</div>'
            )
        spec = tools[self.chosen].spec(self._scope())
        if spec != self._spec:
            self._form = Form(
                spec.parameters, self._form if self._spec and self._spec.name == spec.name else None
            )
            self._spec = spec
            for box in self._form.boxes:
                controls.on_enter(box, self._run.click)
            controls.replace_children(self._slot, [self._form.widget])
            controls.write(self._about, remark(one_line(spec.description, 400)) if spec.description else "")

    def _scope(self) -> Scope:
        return Scope(self._panel.state.shell.user_ns, self._panel.conversation.tree.handles())

    def _attempt(self) -> None:
        if self._form and self._spec:
            call = ToolCall("trial", self._spec.name, self._form.arguments())
            self._outcome.run(
                lambda: manual_calls.attempt(self._panel.state, self._panel.conversation, call),
                call_report.alone,
            )


class Rerun:
    def __init__(self, panel: PanelContext) -> None:
        self._panel = panel
        self._version: object = None
        self._calls: list[PastCall] = []
        self._picker = ipywidgets.Dropdown().add_class("nba-grow")
        panel.on_change(self._picker, lambda _: None)
        self._about = controls.html()
        self._outcome = _Outcome(panel)
        run = panel.button("Run again", self._again, "Call the function as it is now", primary=True)
        self._top = controls.row(self._picker, run)
        self.widget = controls.column(self._top, self._about, self._outcome.widget)

    def refresh(self) -> None:
        panel = self._panel
        if panel.version != self._version:
            self._version, earlier = panel.version, self._calls
            self._calls = past_calls(panel.conversation.tree.branch().nodes)
            options = [
                (f"{each.number}. {call_report.signature(each.call, private=panel.private)}", each.number)
                for each in self._calls[: -MOST_CALLS - 1 : -1]
            ]
            offer(self._picker, options, self._picker.value if earlier == self._calls else None)
            controls.reveal(self._top, bool(options))
            hint = remark("Edit a function, run its cell, and see what the model would get now.")
            empty = '<div class="nba-empty">The model has called no tool in this conversation yet.</div>'
            controls.write(self._about, hint if options else empty)
        self._outcome.refresh(self._chosen)

    @property
    def _chosen(self) -> PastCall | None:
        return self._calls[self._picker.value - 1] if self._picker.value else None

    def _again(self) -> None:
        panel, old = self._panel, self._chosen
        if old is None or old not in past_calls(panel.conversation.tree.branch().nodes):
            raise ConfigError("That call is no longer in the conversation. Choose another.")
        self._outcome.run(
            lambda: manual_calls.again(panel.state, panel.conversation, old),
            lambda new: call_report.beside(old, new),
        )


class _Outcome:
    """Where a call's result shows, or its question if it waits for a person."""

    def __init__(self, panel: PanelContext) -> None:
        self._panel = panel
        self._subject: object = None
        self.widget = controls.column().add_class("nba-outcome")

    def refresh(self, subject: object) -> None:
        """Take away an outcome that belongs to another tool, call or conversation."""
        now = (subject, self._panel.conversation, self._panel.private)
        if now != self._subject:
            self._subject = now
            controls.replace_children(self.widget, [])

    def run(self, attempt: Callable[[], RunResult], draw: Callable[[RunResult], str]) -> None:
        def respond(answer: Answer) -> None:
            self._panel.do(lambda: self.run(lambda: manual_calls.resume(result, answer), draw))

        shown = [controls.html(remark("Running… Interrupt the kernel to stop."))]
        controls.replace_children(self.widget, shown)
        try:
            result = attempt()
        except KeyboardInterrupt:
            return controls.write(shown[0], remark("Interrupted."))
        except Exception:
            controls.write(shown[0], "")
            raise
        if result.pending:
            controls.write(shown[0], request(result.pending, result.private))
            choices = Choices(self._panel.state, result.pending, respond, private=result.private)
            self.widget.children += (choices.widget,)
        else:
            controls.write(shown[0], draw(result))
