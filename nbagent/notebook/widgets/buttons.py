"""Buttons under a pending output. A click goes on with the run, and the outcome takes the output's place."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterable

import ipywidgets

from nbagent.errors import ConfigError
from nbagent.events import Observer
from nbagent.history.tree import ALREADY_ANSWERED
from nbagent.messages import Json
from nbagent.notebook import running
from nbagent.notebook.display.static import UnseenDisplay, bundle
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.widgets import controls
from nbagent.notebook.widgets.choices import Choices
from nbagent.policy import Answer
from nbagent.render.html import trace
from nbagent.results import Pending, RunResult
from nbagent.run.run import Run


def offer(
    state: KernelState, result: RunResult, display_id: str, conclude: Callable[[RunResult], Json]
) -> None:
    """Add buttons to the running cell, whose display of that id shows this pending result.

    `conclude` gives that display's metadata for a later result.
    """
    Buttons(state, result, display_id, UnseenDisplay(state.shell), conclude)


def resumed(state: KernelState, conversation_id: str, pending: Pending, answer: Answer) -> Run:
    """A run that answers this very request, and never one that was made since."""
    if not _waits(state, conversation_id, pending):
        raise ConfigError(ALREADY_ANSWERED)
    run = running.restart(state, state.conversations[conversation_id], answer)
    # The cell is about to look as if the answer had been typed, so its replay needs the answer too.
    if run.recorder and run.settings.wait_for is None:
        run.recorder.keep_answer(pending, answer)
    return run


def under_cell(state: KernelState, pending: Pending) -> Buttons | None:
    """The buttons that a cell shows for this request."""
    shown = (each for each in state.listeners if isinstance(each, Buttons))
    return next((each for each in shown if each.pending.id == pending.id), None)


def so_far(result: RunResult) -> RunResult:
    """A pending result without the request that it waits on."""
    return dataclasses.replace(result, status="running", pending=None, steps=result.settled_steps)


class Buttons:
    """They answer one request. As a listener of the state, they go when it is no longer pending."""

    def __init__(
        self,
        state: KernelState,
        result: RunResult,
        display_id: str,
        below: UnseenDisplay,
        conclude: Callable[[RunResult], Json],
    ) -> None:
        assert result.pending and result.conversation
        self.pending = result.pending
        self._state = state
        self._conversation = result.conversation
        self._display_id = display_id
        self._below = below
        self._conclude = conclude
        self._meanwhile = bundle(so_far(result))
        self._slot = ipywidgets.VBox(
            [Choices(state, self.pending, self.answer, private=result.private).widget]
        )
        self._widget = controls.styled(controls.STYLE, self._slot).add_class("nba-under-cell")
        self._below.update(controls.bundle(self._widget))
        state.listeners.append(self)

    def __call__(self) -> None:
        if not _waits(self._state, self._conversation, self.pending):
            self._state.listeners.remove(self)
            self._below.update({})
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
        self._update_trace(*self._meanwhile)
        try:
            with controls.live_view(state.shell, self._slot) as live:
                running.carry_out(state, run, [live, *observers])
        finally:
            self._finish(run.result)

    def _finish(self, result: RunResult) -> None:
        self._update_trace(*bundle(result, **self._conclude(result)))
        self._below.update({})
        # A page that was reloaded takes no updates to a cell's displays, and still shows this widget.
        self._slot.children = [controls.html(trace(result), maths=True)]
        if result.pending:
            Buttons(self._state, result, self._display_id, self._below, self._conclude)

    def _update_trace(self, data: Json, metadata: Json) -> None:
        place = {"display_id": self._display_id}
        self._state.shell.display_pub.publish(data, metadata, transient=place, update=True)


def _waits(state: KernelState, conversation_id: str, pending: Pending) -> bool:
    conversation = state.conversations.get(conversation_id)
    return bool(conversation and conversation.pending and conversation.pending.id == pending.id)
