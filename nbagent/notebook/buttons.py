"""Buttons under a pending output. A click goes on with the run, and the outcome takes the output's place."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

import ipywidgets

from nbagent.errors import ConfigError
from nbagent.messages import Json
from nbagent.notebook import controls, display, running
from nbagent.notebook.choices import Choices
from nbagent.notebook.state import State
from nbagent.results import Pending, RunResult, ToolRecord
from nbagent.run.approvals import Answer
from nbagent.run.state import ALREADY_ANSWERED, Observer, Run


def offer(state: State, result: RunResult, display_id: str) -> None:
    """Add buttons to the running cell, whose display of that id shows this pending result."""
    # As with the live view, a display that starts empty and is then updated is one that nbval never sees.
    state.shell.display_pub.publish({}, transient={"display_id": f"{display_id}-buttons"})
    Buttons(state, result, display_id)


def resumed(state: State, conversation_id: str, pending: Pending, answer: Answer) -> Run:
    """A run that answers this very request, and never one that was made since."""
    if not _waits(state, conversation_id, pending):
        raise ConfigError(ALREADY_ANSWERED)
    run = running.restart(state, state.conversations[conversation_id], answer, {})
    # The cell is about to look as if the answer had been typed, so its replay needs the answer too.
    if run.recorder and run.settings.wait_for is None:
        run.recorder._keep_answer(pending, answer)
    return run


def under_cell(state: State, pending: Pending) -> Buttons | None:
    """The buttons that a cell shows for this request."""
    shown = (each for each in state.listeners if isinstance(each, Buttons))
    return next((each for each in shown if each.pending.id == pending.id), None)


def so_far(result: RunResult) -> RunResult:
    """A pending result without the request that it waits on."""
    steps = [step for step in result.steps if not (isinstance(step, ToolRecord) and step.state == "pending")]
    return dataclasses.replace(result, status="running", pending=None, steps=steps)


class Buttons:
    """They answer one request. As a listener of the state, they go when it is no longer pending."""

    def __init__(self, state: State, result: RunResult, display_id: str) -> None:
        assert result.pending and result.conversation
        self.pending = result.pending
        self._state = state
        self._conversation = result.conversation
        self._display_id = display_id
        self._meanwhile = display.bundle(so_far(result))
        self._slot = ipywidgets.VBox(
            [Choices(state, self.pending, self.answer, private=result.private).widget]
        )
        self._widget = controls.styled(controls.STYLE, self._slot).add_class("nba-under-cell")
        self._update("-buttons", controls.bundle(self._widget))
        state.listeners.append(self)

    def __call__(self) -> None:
        if not _waits(self._state, self._conversation, self.pending):
            self._state.listeners.remove(self)
            self._update("-buttons", {})
            controls.close(self._widget)

    def answer(self, answer: Answer) -> None:
        run = resumed(self._state, self._conversation, self.pending, answer)
        with contextlib.suppress(Exception):  # The output says why it failed.
            self.carry_out(run)

    def carry_out(self, run: Run, observers: Iterable[Observer] = ()) -> None:
        """Drive the run that `resumed` made, with its trace in this cell."""
        state = self._state
        state.listeners.remove(self)
        controls.replace_children(self._slot, [])
        self._update("", *self._meanwhile)
        try:
            with controls.WidgetView(state.shell, self._slot) as live:
                running.carry_out(state, run, [live.add, *state.observers, *observers])
        finally:
            self._finish(run.result)

    def _finish(self, result: RunResult) -> None:
        data, metadata = display.bundle(result)
        self._update("", data, metadata)
        self._update("-buttons", {})
        # A page that was reloaded takes no updates to a cell's displays, and still shows this widget.
        self._slot.children = [controls.html(data["text/html"], maths=True)]
        if result.pending:
            Buttons(self._state, result, self._display_id)

    def _update(self, suffix: str, data: Json, metadata: Json | None = None) -> None:
        transient: Any = {"display_id": self._display_id + suffix}
        self._state.shell.display_pub.publish(data, metadata or {}, transient=transient, update=True)


def _waits(state: State, conversation_id: str, pending: Pending) -> bool:
    conversation = state.conversations.get(conversation_id)
    return bool(conversation and conversation.pending and conversation.pending.id == pending.id)
