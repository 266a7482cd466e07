"""Driving a run for a magic or a widget, and going on from one that is pending."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from nbagent import loop
from nbagent.drivers import blocking
from nbagent.errors import ConfigError
from nbagent.events import Observer
from nbagent.history.conversation import Conversation
from nbagent.notebook.kernel import KernelState
from nbagent.policy import Answer
from nbagent.results import RunResult
from nbagent.run.resuming import resumption
from nbagent.run.run import Continuation, Resumption, Run
from nbagent.settings import Settings


def restart(state: KernelState, conversation: Conversation, answer: Answer, **overrides: Any) -> Run:
    """A run that goes on from what the conversation waits for, with the settings that it stopped with."""
    previous, _ = state.waiting.get(conversation.id, (None, None))
    if previous and previous.pending == conversation.pending:
        settings = Continuation.of(previous).settings.replace(**overrides)
    else:  # It was loaded from a file, or started from Python.
        previous, settings = None, Settings.of(state.settings(), conversation, **overrides)
    return Run(settings, conversation, resumption(settings, conversation, answer, previous))


def pending_conversation(state: KernelState, id: str | None) -> Conversation:
    """The conversation that `%agent approve` and its like are meant for."""
    if id is not None:
        state.conversation(id, create=False)
    waiting = [each for each in state.conversations.values() if each.pending and id in (None, each.id)]
    if len(waiting) > 1:
        raise ConfigError(
            f"Several conversations are pending: {', '.join(each.id for each in waiting)}. Add -c NAME."
        )
    if not waiting:
        raise ConfigError(
            "Nothing is pending: no run has asked, or it was answered or declined already. "
            "A run that Python started goes on with agent.resume(result, answer)."
        )
    return waiting[0]


def carry_out(
    state: KernelState,
    run: Run,
    views: Iterable[Observer],
    output: str | None = None,
    body: loop.Body = loop.converse,
) -> RunResult:
    """Drive a run. However it ends, its result goes to the variable `output`, and the widgets are told."""
    if not output and isinstance(run.opening, Resumption):
        _, output = state.waiting.get(run.conversation.id, (None, None))
    for observer in (*views, *state.observers):
        run.add_observer(observer)
    try:
        with state.displaced.following(run.tree):
            return blocking.drive(run, body)
    finally:
        if output:
            state.shell.user_ns[output] = run.result
        if run.result.pending:
            state.waiting[run.conversation.id] = (run.result, output)
        state.changed()
