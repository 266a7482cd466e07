"""An agent that runs as a tool call. Its steps pass through the caller's loop, so any driver serves."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from nbagent import events
from nbagent.errors import AgentError, ReplayError
from nbagent.history.conversation import Conversation
from nbagent.history.records import Suspension
from nbagent.messages import Message
from nbagent.run.invocation import Invocation
from nbagent.run.run import Continuation, Resumption, Run
from nbagent.run.steps import Steps, Suspended
from nbagent.settings import Settings

Loop: TypeAlias = Callable[[Run], Steps[None]]

MOST_DEPTH = 5


def delegate(run: Run, invocation: Invocation, loop: Loop, resumption: Resumption | None) -> Steps[None]:
    """Run the call's agent, and make its answer the call's outcome."""
    record = invocation.record
    if len(run.lineage) >= MOST_DEPTH:
        return invocation.fail(f"Not run: agents are nested {MOST_DEPTH} deep already. Answer it yourself.")
    invocation.started = True
    try:
        child = _child(run, invocation, resumption)
        record.nested = child.result
        child.add_observer(lambda event: run.emit(events.Nested(record, event)))
        yield from loop(child)
    except ReplayError:
        raise
    except AgentError as error:
        name = type(error).__name__
        return invocation.fail(name if record.nested and record.nested.private else f"{name}: {error}")
    result = child.result
    invocation.seconds = result.seconds
    if result.pending:
        inner = child.tree.suspension
        raise Suspended(
            Suspension(
                result.pending,
                invocation.call,
                record.approval,
                tuple(invocation.answers),
                inner,
                tuple(child.conversation.messages),
                private=result.private or bool(inner and inner.private),
            )
        )
    if result.status == "done":
        invocation.succeed(result.output if child.output else result.text)
    else:
        invocation.fail(f"The agent stopped at its {result.limit} limit. {result.text}".strip())


def _child(run: Run, invocation: Invocation, resumption: Resumption | None) -> Run:
    assert invocation.tool
    conversation = Conversation(run.conversation.id)
    opening: Message | Resumption = Message.user(invocation.values["input"])
    if resumption and (inner := resumption.suspension.inner):
        records = resumption.previous.tool_calls if resumption.previous else []
        previous = next((each.nested for each in records if each.state == "pending" and each.nested), None)
        if previous:
            conversation = Continuation.of(previous).conversation
        else:  # It was lost with a restart, and only its messages were saved.
            conversation.tree.extend(resumption.suspension.messages)
        conversation.tree.suspend(inner)
        opening = Resumption(inner, resumption.answer, previous)
    settings = Settings.of(invocation.tool.inner_agent)
    return Run(settings, conversation, opening, parent=run, called_as=invocation.record.name)
