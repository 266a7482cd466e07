"""Buttons under a pending output. A click goes on with the run, and the outcome takes the output's place."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterable

from nbagent.errors import ConfigError
from nbagent.events import Observer
from nbagent.history.tree import ALREADY_ANSWERED
from nbagent.messages import Json, Message
from nbagent.notebook import running
from nbagent.notebook.display.static import bundle
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.widgets import controls
from nbagent.notebook.widgets.choices import Choices
from nbagent.notebook.widgets.pending_output import PendingOutput
from nbagent.policy import Answer, Approve, Deny
from nbagent.render import figures
from nbagent.render.elements import root
from nbagent.render.html import pending_request, settled
from nbagent.results import Pending, RunResult
from nbagent.run.run import Run


def offer(
    state: KernelState, result: RunResult, display_id: str, conclude: Callable[[RunResult], Json]
) -> None:
    """Add buttons to the running cell, whose display of that id shows this pending result.

    `conclude` gives that display's metadata for a result.
    """
    Buttons(state, result, PendingOutput(state, display_id), conclude)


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
        output: PendingOutput,
        conclude: Callable[[RunResult], Json],
    ) -> None:
        assert result.pending and result.conversation
        self.pending = result.pending
        self._state = state
        self._result = result
        self._conversation = result.conversation
        self._output = output
        self._conclude = conclude
        self._charts_shown = figures.count_charts(result)
        self._data, self._metadata = bundle(result, **conclude(result))
        output.show(self._data, self._metadata, asks=True)
        choices = Choices(state, self.pending, self.answer, private=result.private)
        request = [controls.html(pending_request(self.pending, result.private))] if output.may_mislead else []
        controls.replace_children(output.slot, [*request, choices.widget])
        state.listeners.append(self)

    def __call__(self) -> None:
        if _waits(self._state, self._conversation, self.pending):
            return
        self._state.listeners.remove(self)
        if self._output.can_change:
            # The plain text stays, since a replay of this cell ends as pending too.
            html = settled(self._result, _how_it_ended(self._state.settled_by.get(self.pending.id)))
            self._output.show({**self._data, "text/html": root(html)}, self._metadata)
        self._output.close()

    def answer(self, answer: Answer) -> None:
        run = resumed(self._state, self._conversation, self.pending, answer)
        with contextlib.suppress(Exception):  # The output says why it failed.
            self.carry_out(run)

    def carry_out(self, run: Run, observers: Iterable[Observer] = ()) -> None:
        """Drive the run that `resumed` made, with its trace in this cell."""
        state, output = self._state, self._output
        state.listeners.remove(self)
        controls.replace_children(output.slot, [])
        output.show(*bundle(so_far(self._result)))
        try:
            with controls.live_view(state.shell, output.slot) as live:
                running.carry_out(state, run, [live, *observers])
        finally:
            output.add_charts(figures.charts(run.result, skip=self._charts_shown))
            if run.result.pending:
                Buttons(state, run.result, output, self._conclude)
            else:
                output.show(*bundle(run.result, **self._conclude(run.result)))
                output.close()


def _how_it_ended(by: Answer | Message | None) -> str:
    """It quotes no answer, since that may be private."""
    if by is None:
        return "Withdrawn: its turn was undone, reset or replaced."
    if isinstance(by, Message):
        return "Declined: a new prompt came before any answer."
    if isinstance(by, Approve):
        word = "Approved" if by.args is None else "Approved with other arguments"
    else:
        word = "Denied" if isinstance(by, Deny) else "Answered"
    return f"{word} later. The run went on where the answer was given."


def _waits(state: KernelState, conversation_id: str, pending: Pending) -> bool:
    conversation = state.conversations.get(conversation_id)
    return bool(conversation and conversation.pending and conversation.pending.id == pending.id)
