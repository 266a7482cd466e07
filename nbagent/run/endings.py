"""The ways that a run ends. Each leaves the conversation fit for the next request."""

from __future__ import annotations

import contextlib
import dataclasses

from nbagent.history import answered
from nbagent.history.records import Suspension
from nbagent.run.run import Continuation, Run
from nbagent.run.tool_calls import ToolCalls


def done(run: Run, text: str) -> None:
    run.result.text = text
    run.result.status = "done"


def stop(run: Run, calls: ToolCalls, limit: str) -> None:
    """A limit was hit."""
    _answer_open_calls(run, calls, f"the {limit} limit was reached")
    run.result.text = run.tree.branch().answer()
    run.result.status, run.result.limit = "incomplete", limit


def suspend(run: Run, calls: ToolCalls, suspension: Suspension) -> None:
    """Nobody could answer."""
    calls.leave_pending()
    answered.note_asked(suspension.pending)
    run.tree.suspend(dataclasses.replace(suspension, schemas_only=run.settings.schemas_only))
    run.result.continuation = Continuation(run.settings, run.conversation, run.provider_tools)
    run.result.status, run.result.pending = "pending", suspension.pending


def fail(run: Run, calls: ToolCalls, error: BaseException) -> None:
    """An error or an interrupt is on its way to the caller."""
    result, interrupted = run.result, not isinstance(error, Exception)
    with contextlib.suppress(AttributeError):
        error.result = result  # type: ignore[attr-defined]
    if result.status != "running":
        return  # The interrupt came as the run was ending anyway.
    try:
        if run.tree.is_claimed_by(result):
            _answer_open_calls(
                run, calls, "the user interrupted the run" if interrupted else "the run failed"
            )
            result.text = run.tree.branch().answer() if interrupted else ""
    finally:
        result.status = "interrupted" if interrupted else "failed"
        if not interrupted:
            result.error_type = type(error).__name__
            result.error = f"{result.error_type}: {error}"


def _answer_open_calls(run: Run, calls: ToolCalls, why: str) -> None:
    # A run without an opening, such as compacting, leaves a pending call to its person.
    if run.opening:
        calls.cut_short(why)
