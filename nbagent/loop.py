"""The tool loop. It never waits for a model, a tool or a person: it yields steps, and a driver does those."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from nbagent.models.deadline import Expired
from nbagent.run import endings
from nbagent.run.approvals import settle_provider_tools
from nbagent.run.run import Run
from nbagent.run.steps import Steps, Suspended
from nbagent.run.summarising import summarise_all
from nbagent.run.tool_calls import ToolCalls
from nbagent.run.turns import Turns

# What a run does between its start and its end.
Body: TypeAlias = Callable[[Run, ToolCalls], Steps[None]]


def converse(run: Run, calls: ToolCalls) -> Steps[None]:
    """Ask the model and run its calls, until it answers."""
    turns = Turns(run)
    yield from settle_provider_tools(run)
    while True:
        yield from calls.answer()
        if limit := run.limit_reached():
            return endings.stop(run, calls, limit)
        reply = yield from turns.take()
        if reply.stop == "max_tokens":
            return endings.stop(run, calls, "max_tokens")
        if not reply.message.calls and reply.stop != "pause" and turns.accept_answer():
            return endings.done(run, run.tree.branch().answer())


def call_tools(run: Run, calls: ToolCalls) -> Steps[None]:
    """Run the open calls, and ask no model."""
    yield from calls.answer()
    endings.done(run, "")


def compact(run: Run, calls: ToolCalls) -> Steps[None]:
    endings.done(run, (yield from summarise_all(run)))


def loop(run: Run, body: Body = converse) -> Steps[None]:
    """Take a run from its start to its end, whichever that is. The outcome is `run.result`."""
    calls = ToolCalls(run, loop)
    try:
        try:
            run.begin()
            yield from body(run, calls)
        except Suspended as suspended:
            endings.suspend(run, calls, suspended.suspension)
        except Expired as expired:
            endings.stop(run, calls, expired.limit)
    except BaseException as error:
        endings.fail(run, calls, error)
        raise
    finally:
        run.end()
