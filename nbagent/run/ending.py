"""The ways that a run ends. Each leaves the conversation fit for the next request."""

from __future__ import annotations

import contextlib
import time

from nbagent import events
from nbagent.events import Reply
from nbagent.history.records import Drop, Suspension, Wait
from nbagent.messages import Message, ToolResult, estimate_tokens
from nbagent.results import Note, Usage
from nbagent.run import answering, sending
from nbagent.run.invocation import Invocation
from nbagent.run.state import Continuation, Run


def stop(run: Run, limit: str) -> None:
    """A limit was hit."""
    _salvage(run, f"the {limit} limit was reached")
    run.result.text = sending.answer_text(run)
    run.result.status, run.result.limit = "incomplete", limit


def suspend(run: Run, suspension: Suspension) -> None:
    """Nobody could answer."""
    for invocation in run.active.values():
        answering.show(invocation)
        invocation.record.state = "pending"
        run.emit(events.ToolFinished(invocation.record))
    run.conversation._commit(Wait(suspension))
    run.result._continuation = Continuation(run.settings, run.conversation, run.provider_tools)
    run.result.status, run.result.pending = "pending", suspension.pending


def fail(run: Run, error: BaseException) -> None:
    """An error or an interrupt is on its way to the caller."""
    result, interrupted = run.result, not isinstance(error, Exception)
    with contextlib.suppress(AttributeError):
        error.result = result  # type: ignore[attr-defined]
    if result.status != "running":
        return  # The interrupt came as the run was ending anyway.
    try:
        if run.conversation._running is result:
            if not interrupted:
                run.reply = None
                run.streamed.clear()
            _salvage(run, "the user interrupted the run" if interrupted else "the run failed")
            result.text = sending.answer_text(run) if interrupted else ""
    finally:
        result.status = "interrupted" if interrupted else "failed"
        result.error = None if interrupted else f"{type(error).__name__}: {error}"


def finish(run: Run) -> None:
    """Complete the result, let go of the conversation, and report the end."""
    result, conversation = run.result, run.conversation
    if result.status == "running":
        result.status = "interrupted"
    if conversation._running is result:
        result.messages = [*filter(None, [run.system]), *conversation.messages]
        # A prompt that got no reply at all would be sent twice when the person tries again.
        abandoned = result.status in ("failed", "interrupted") or result.limit == "budget"
        if abandoned and run.prompt and conversation._head == run.prompt.id:
            conversation._commit(Drop(run.prompt.turn))
        conversation._running = None
    if failure := getattr(conversation._listener, "failure", None):
        run.note(Note(f"Autosave failed, so the latest steps are only in memory. {failure}", "warning"))
    result.seconds = time.perf_counter() - run.started
    run.report(events.RunFinished(result))
    # These lead back to the run, and a cycle would keep every tool's value until a full collection.
    run.observers, run.active, run._recorder = [], {}, None


def _salvage(run: Run, why: str) -> None:
    """Keep the reply that was arriving and the results that are in, and answer the other calls."""
    if run.reply and run.reply.stop != "max_tokens" and not run.hooks["after_request"]:
        sending.keep(run, run.reply)
    elif (text := "".join(run.streamed)).strip() and run.sent and not run.hooks["after_request"]:
        sending.keep(
            run, Reply(Message.assistant(text), Usage(*map(estimate_tokens, (run.sent.chars, len(text)))))
        )
        run.note(Note("The reply was cut short, so its usage is an estimate."))
    # A run without an opening, such as compacting, leaves a pending call to its person.
    for call in run.conversation._open_calls() if run.opening else ():
        invocation = run.active.get(call.id) or Invocation(run, call)
        if invocation.state is None:
            running = f"Interrupted while running: {why}. It may have done part of its work."
            invocation.fail(
                running if invocation.started else f"Interrupted, and not run: {why}.", "interrupted"
            )
        try:
            answering.answer(invocation)
        except Exception:  # A hook or an observer failed, perhaps again. The call still needs its result.
            if call in run.conversation._open_calls():
                invocation.record.state = "error"
                text = f"The result could not be recorded: {why}."
                run.conversation._append(Message.tool(ToolResult(call.id, call.name, text, is_error=True)))
