"""Answering the calls of one reply, in order: hooks, checks, approval, then the tool."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable

from nbagent import events
from nbagent.errors import AgentError, ReplayError, ToolError
from nbagent.history.conversation import Conversation
from nbagent.history.records import Suspension, Wait
from nbagent.messages import Message, ToolCall
from nbagent.results import Pending
from nbagent.run import answering, approvals, asking
from nbagent.run.approvals import Answer, Approve, Deny
from nbagent.run.invocation import Invocation
from nbagent.run.state import Resumption, Run
from nbagent.run.steps import Call, Steps, Suspended

Loop = Callable[[Run], Steps[None]]

MOST_AT_ONCE = 32
MOST_DEPTH = 5

# What an agent takes from the one that calls it, unless it has its own.
_INHERITED = ("wait_for", "private", "schemas_only", "context", "namespace", "fresh", "_sample")


def answer_calls(run: Run, loop: Loop) -> Steps[None]:
    """Give every open call its result. Neighbouring calls of parallel tools run together."""
    group: list[Invocation] = []
    answered, run.resumption = run.resumption, None
    for call in run.conversation._open_calls():
        invocation = Invocation(run, call)
        if not _overlaps(invocation) or len(group) == MOST_AT_ONCE:
            yield from _finish(run, group)
            invocation.aim(call)  # Those calls may have changed the toolkit.
        run.deadline.check()
        run.active[call.id] = invocation
        resumption = answered if answered and answered.suspension.call.id == call.id else None
        if _prepare(invocation, resumption):
            yield from _finish(run, group)
            pending = approvals.pending(invocation.tool_call)
            _apply(invocation, (yield from _answer_or_suspend(invocation, pending)))
        if invocation.state is None and invocation.tool and invocation.tool._agent:
            yield from _delegate(invocation, loop, resumption)
        if not _overlaps(invocation):
            yield from _finish(run, group)
        group.append(invocation)
        if not _overlaps(invocation):
            yield from _finish(run, group)
    yield from _finish(run, group)


def _overlaps(invocation: Invocation) -> bool:
    return bool(invocation.tool and invocation.tool.parallel)


def _prepare(invocation: Invocation, resumption: Resumption | None) -> bool:
    """Do all that needs no person. Gives whether one must now be asked."""
    if resumption:
        suspension = resumption.suspension
        invocation.aim(suspension.call)
        invocation.record.approval, invocation.answers = suspension.approval, list(suspension.answers)
    else:
        _hook(invocation)
    if invocation.state is None:
        invocation.check()
    if invocation.state is not None or invocation.tool is None:
        return False
    guarded = approvals.is_guarded(invocation.tool.approve, invocation.values)
    verdict = asking.verdict(invocation.run, invocation.tool_call, guarded)
    if verdict == "deny":
        invocation.record.approval = "denied"
        invocation.fail(
            f"Not run: the user does not allow {invocation.tool.name}. Go on without it.", "denied"
        )
    elif resumption and resumption.suspension.inner is None:
        _apply(invocation, resumption.answer)
    if verdict != "ask" or invocation.state is not None:
        return False
    # The answer to a tool's own question is no yes, if the tool has been guarded since it asked.
    return invocation.record.approval is None and not (resumption and resumption.suspension.inner)


def _hook(invocation: Invocation) -> None:
    for hook in invocation.run.hooks["before_tool"]:
        try:
            given = hook(invocation.tool_call, invocation.context)
        except ToolError as error:
            return invocation.fail(str(error))
        if isinstance(given, ToolCall):
            invocation.aim(dataclasses.replace(given, id=invocation.id))
        elif given is not None:
            invocation.value, invocation.state = given, "ok"
            return


def _apply(invocation: Invocation, answer: Answer) -> None:
    if isinstance(answer, Deny):
        invocation.deny(answer)
    elif isinstance(answer, Approve):
        invocation.record.approval = "always" if answer.always else "approved"
        if answer.always:
            asking.approve_always(invocation.run, invocation.tool_call.name)
        if answer.args is not None and answer.args != invocation.tool_call.args:
            arguments = json.dumps(answer.args, ensure_ascii=False)
            invocation.record.approval = "edited"
            invocation.aim(dataclasses.replace(invocation.tool_call, arguments=arguments))
        invocation.check()  # The variables that it names may have changed while the person thought.
    else:
        invocation.answers.append(answer)


def _answer_or_suspend(invocation: Invocation, pending: Pending, *, asked: bool = False) -> Steps[Answer]:
    answer = None if asked else (yield from asking.consult(invocation.run, pending))
    if answer is None:
        raise Suspended(_suspension(invocation, pending))
    return answer


def _suspension(invocation: Invocation, pending: Pending) -> Suspension:
    return Suspension(pending, invocation.tool_call, invocation.record.approval, tuple(invocation.answers))


def _finish(run: Run, group: list[Invocation]) -> Steps[None]:
    """Run the group and answer its calls, leaving it empty."""
    while group:
        for invocation in group:
            answering.show(invocation)
            _recall(invocation)
        if runnable := [each for each in group if each.state is None and each.suspend is None]:
            yield Call(runnable, run.deadline)
        for invocation in group:
            if invocation.interrupt:
                raise invocation.interrupt
        for invocation in [each for each in group if each.state is not None]:
            answering.answer(invocation)
            group.remove(invocation)
        if group and (suspend := group[0].suspend):
            pending = approvals.pending(group[0].tool_call, suspend.question)
            _apply(group[0], (yield from _answer_or_suspend(group[0], pending, asked=suspend.asked)))
            group[0].suspend = None


def _recall(invocation: Invocation) -> None:
    run = invocation.run
    if invocation.state is None and invocation.tool and invocation.tool.replay and run.recorder:
        result = run.recorder._recall_result(invocation.tool_call)
        if result is not None:
            invocation.value, invocation.recalled = result, True
            invocation.state = "error" if result.is_error else "ok"


def _delegate(invocation: Invocation, loop: Loop, resumption: Resumption | None) -> Steps[None]:
    """Run an agent as this call. Its steps pass through, so any driver can carry them out."""
    run, record = invocation.run, invocation.record
    if len(run.lineage) >= MOST_DEPTH:
        return invocation.fail(f"Not run: agents are nested {MOST_DEPTH} deep already. Answer it yourself.")
    answering.show(invocation)
    invocation.started = True
    try:
        child = _child(invocation, resumption)
        record.nested = child.result
        yield from loop(child)
    except ReplayError:
        raise
    except AgentError as error:
        hidden = record.nested and record.nested.private
        return invocation.fail(f"{type(error).__name__}{'' if hidden else f': {error}'}")
    result, invocation.seconds = child.result, child.result.seconds
    if result.pending:
        inner, outer = child.conversation._suspension, _suspension(invocation, result.pending)
        messages, private = (
            tuple(child.conversation.messages),
            result.private or bool(inner and inner.private),
        )
        raise Suspended(dataclasses.replace(outer, inner=inner, messages=messages, private=private))
    if result.status == "done":
        invocation.value, invocation.state = result.output if child.output else result.text, "ok"
    else:
        invocation.fail(f"The agent stopped at its {result.limit} limit. {result.text}".strip())


def _child(invocation: Invocation, resumption: Resumption | None) -> Run:
    run, record = invocation.run, invocation.record
    assert invocation.tool
    settings = invocation.tool._agent._with({})
    for name in _INHERITED:
        if getattr(settings, name) is None or getattr(settings, name) is False or name == "_sample":
            setattr(settings, name, getattr(run.settings, name))
    limits = [each for each in (settings.timeout, run.deadline.remaining()) if each is not None]
    settings.timeout, settings.source = min(limits, default=None), settings.source or run.settings.source

    conversation = Conversation(run.conversation.id)
    opening: Message | Resumption = Message.user(invocation.values["input"])
    if resumption and (inner := resumption.suspension.inner):
        records = resumption.previous.tool_calls if resumption.previous else []
        previous = next((each.nested for each in records if each.state == "pending" and each.nested), None)
        if previous:
            conversation = previous._continuation.conversation
        else:
            for message in resumption.suspension.messages:
                conversation._append(message, prompt=not conversation.count)
        conversation._commit(Wait(inner))
        opening = Resumption(inner, resumption.answer, previous)
    observer = lambda event: run.emit(events.Nested(record, event))  # noqa: E731
    return Run(settings, conversation, opening, observers=[observer], parent=run, called_as=record.name)
