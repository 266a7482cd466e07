"""The Try and Rerun tabs: one call of a tool, with no model."""

from __future__ import annotations

from collections.abc import Callable

import ipywidgets

from nbagent.errors import ConfigError
from nbagent.messages import ToolCall
from nbagent.models.base import ToolSpec
from nbagent.notebook import controls, outcomes, trials
from nbagent.notebook.choices import Choices
from nbagent.notebook.panel.desk import Desk, offer
from nbagent.notebook.panel.form import Form
from nbagent.notebook.panel.transcript import request
from nbagent.render.elements import remark
from nbagent.render.formats import one_line
from nbagent.results import RunResult
from nbagent.run.approvals import Answer
from nbagent.tools.objects import Scope

MOST_CALLS = 200


class Try:
    """`chosen` is the name of the tool that the form is for."""

    def __init__(self, desk: Desk) -> None:
        self.chosen: str | None = None
        self._desk = desk
        self._spec: ToolSpec | None = None
        self._form: Form | None = None
        self._picker = ipywidgets.Dropdown().add_class("nba-grow")
        desk.on_change(self._picker, lambda name: setattr(self, "chosen", name))
        self._about = controls.html()
        self._slot = controls.column()
        self._outcome = _Outcome(desk)
        self._run = desk.button("Run", self._attempt, "Call the tool with these arguments", primary=True)
        self._top = controls.row(self._picker, self._run)
        self.widget = controls.column(self._top, self._about, self._slot, self._outcome.widget)

    def refresh(self) -> None:
        tools = trials.available(self._desk.state)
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
        conversation = self._desk.conversation
        held = conversation._handles.values()
        nodes = conversation._handle_nodes() if held else {}
        handles = {name: held[node] for name, node in nodes.items() if node in held}
        return Scope(self._desk.state.shell.user_ns, handles)

    def _attempt(self) -> None:
        if self._form and self._spec:
            call = ToolCall("trial", self._spec.name, self._form.arguments())
            self._outcome.run(
                lambda: trials.attempt(self._desk.state, self._desk.conversation, call), outcomes.alone
            )


class Rerun:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._version: object = None
        self._calls: list[trials.Recorded] = []
        self._picker = ipywidgets.Dropdown().add_class("nba-grow")
        desk.on_change(self._picker, lambda _: None)
        self._about = controls.html()
        self._outcome = _Outcome(desk)
        run = desk.button("Run again", self._again, "Call the function as it is now", primary=True)
        self._top = controls.row(self._picker, run)
        self.widget = controls.column(self._top, self._about, self._outcome.widget)

    def refresh(self) -> None:
        desk = self._desk
        if desk.version != self._version:
            self._version, earlier = desk.version, self._calls
            self._calls = trials.recorded(desk.conversation)
            options = [
                (f"{each.number}. {outcomes.signature(each.call, private=desk.private)}", each.number)
                for each in self._calls[: -MOST_CALLS - 1 : -1]
            ]
            offer(self._picker, options, self._picker.value if earlier == self._calls else None)
            controls.reveal(self._top, bool(options))
            hint = remark("Edit a function, run its cell, and see what the model would get now.")
            empty = '<div class="nba-empty">The model has called no tool in this conversation yet.</div>'
            controls.write(self._about, hint if options else empty)
        self._outcome.refresh(self._chosen)

    @property
    def _chosen(self) -> trials.Recorded | None:
        return self._calls[self._picker.value - 1] if self._picker.value else None

    def _again(self) -> None:
        desk, old = self._desk, self._chosen
        if old is None or old not in trials.recorded(desk.conversation):
            raise ConfigError("That call is no longer in the conversation. Choose another.")
        self._outcome.run(
            lambda: trials.again(desk.state, desk.conversation, old), lambda new: outcomes.beside(old, new)
        )


class _Outcome:
    """Where a trial's result shows, or its question if it waits for a person."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._subject: object = None
        self.widget = controls.column().add_class("nba-outcome")

    def refresh(self, subject: object) -> None:
        """Take away an outcome that belongs to another tool, call or conversation."""
        now = (subject, self._desk.conversation, self._desk.private)
        if now != self._subject:
            self._subject = now
            controls.replace_children(self.widget, [])

    def run(self, trial: Callable[[], RunResult], draw: Callable[[RunResult], str]) -> None:
        def respond(answer: Answer) -> None:
            self._desk.do(lambda: self.run(lambda: trials.resume(result, answer), draw))

        shown = [controls.html(remark("Running… Interrupt the kernel to stop."))]
        controls.replace_children(self.widget, shown)
        try:
            result = trial()
        except KeyboardInterrupt:
            return controls.write(shown[0], remark("Interrupted."))
        except Exception:
            controls.write(shown[0], "")
            raise
        if result.pending:
            controls.write(shown[0], request(result.pending, result.private))
            choices = Choices(self._desk.state, result.pending, respond, private=result.private)
            self.widget.children += (choices.widget,)
        else:
            controls.write(shown[0], draw(result))
