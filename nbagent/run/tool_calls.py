"""Answering the calls of one reply, in order: hooks, checks, approval, then the tool."""

from __future__ import annotations

import dataclasses
import functools
import json
from typing import Any

from nbagent import events, policy
from nbagent.errors import ToolError
from nbagent.history.records import Suspension
from nbagent.messages import Message, Outcome, ToolCall, ToolResult
from nbagent.policy import Answer, Approve, Deny
from nbagent.results import Pending
from nbagent.run import approvals, nested, tool_results
from nbagent.run.invocation import Invocation
from nbagent.run.run import Resumption, Run
from nbagent.run.steps import Ask, Call, Steps, Suspended
from nbagent.tools.context import Suspend, ToolContext
from nbagent.tools.definition import is_async

MOST_AT_ONCE = 32


class ToolCalls:
    """The calls of one run. `loop` is what takes an agent that is called as a tool through its own run."""

    def __init__(self, run: Run, loop: nested.Loop) -> None:
        self._run = run
        self._loop = loop
        self._unanswered: dict[str, Invocation] = {}

    def answer(self) -> Steps[None]:
        """Give every open call its result. Neighbouring calls of parallel tools run together."""
        run = self._run
        group: list[Invocation] = []
        answered = run.use_answer()
        for call in run.tree.branch().open_calls():
            invocation = self._invocation(call)
            if not invocation.is_parallel or len(group) == MOST_AT_ONCE:
                yield from self._finish(group)
                invocation.aim(call)  # Those calls may have changed the toolkit.
            run.deadline.check()
            self._unanswered[call.id] = invocation
            resumption = answered if answered and answered.suspension.call.id == call.id else None
            if self._needs_approval(invocation, resumption):
                yield from self._finish(group)
                approvals.warn_of_repeat(run, call, invocation.call)
                yield from self._get_answer(invocation, _request(run, invocation))
            if invocation.outcome is None and invocation.tool and invocation.tool.inner_agent:
                tool_results.show(run, invocation)
                yield from nested.delegate(run, invocation, self._loop, resumption)
            if invocation.is_parallel:
                group.append(invocation)
            else:
                yield from self._finish(group)  # A hook may have turned a parallel call into this one.
                yield from self._finish([invocation])
        yield from self._finish(group)

    def leave_pending(self) -> None:
        """Show the calls that are under way as waiting for a person."""
        for invocation in self._unanswered.values():
            tool_results.show(self._run, invocation)
            invocation.record.state = "pending"
            self._run.emit(events.ToolFinished(invocation.record))
        self._unanswered.clear()

    def cut_short(self, why: str) -> None:
        """Keep the results that are in, and answer the other calls as interrupted."""
        tree = self._run.tree
        for call in tree.branch().open_calls():
            invocation = self._unanswered.get(call.id) or self._invocation(call)
            if invocation.outcome is None and invocation.started:
                text = f"Interrupted while running: {why}. It may have done part of its work."
                invocation.fail(text, Outcome.INTERRUPTED)
            elif invocation.outcome is None:
                invocation.fail(f"Interrupted, and not run: {why}.", Outcome.INTERRUPTED)
            try:
                tool_results.keep(self._run, invocation)
            except Exception:  # A hook or an observer failed, perhaps again. The call still needs its result.
                if call in tree.branch().open_calls():
                    invocation.record.state = "error"
                    text = f"The result could not be recorded: {why}."
                    tree.append(
                        Message.tool(ToolResult(call.id, call.name, text, True, outcome=Outcome.FAILED))
                    )
        self._unanswered.clear()

    def _invocation(self, call: ToolCall) -> Invocation:
        return Invocation(call, self._run.settings, self._run.host, self._context)

    def _needs_approval(self, invocation: Invocation, resumption: Resumption | None) -> bool:
        """Do all that needs no person. Gives whether one must now be asked."""
        if resumption:
            suspension = resumption.suspension
            invocation.aim(suspension.call)
            invocation.record.approval, invocation.answers = suspension.approval, list(suspension.answers)
        else:
            self._apply_hooks(invocation)
        if invocation.outcome is None:
            self._check(invocation)
        if invocation.outcome is not None or invocation.tool is None:
            return False
        guarded = policy.is_guarded(invocation.tool.approve, invocation.values)
        verdicts = [approvals.verdict(self._run, invocation.call, guarded)]
        verdicts += approvals.verdicts_on_functions(self._run, invocation.values)
        verdict = max(verdicts, key=policy.VERDICTS.index)
        if verdict == "deny":
            invocation.deny(f"Not run: the user does not allow {invocation.tool.name}. Go on without it.")
        elif resumption and resumption.suspension.inner is None:
            self._apply_answer(invocation, resumption.answer)
        if verdict != "ask" or invocation.outcome is not None:
            return False
        # The answer to a tool's own question is no yes, if the tool has been guarded since it asked.
        return invocation.record.approval is None and not (resumption and resumption.suspension.inner)

    def _check(self, invocation: Invocation) -> None:
        if self._run.settings.tool_choice == "none":
            invocation.fail("Not run: tools are switched off for this request. Answer without them.")
        else:
            invocation.check(self._run.scope)

    def _apply_hooks(self, invocation: Invocation) -> None:
        for hook in self._run.hooks["before_tool"]:
            invocation.take_as_meant(self._run.scope)
            try:
                given = hook(invocation.call, invocation.context)
            except ToolError as error:
                return invocation.fail(str(error))
            if isinstance(given, ToolCall):
                invocation.aim(dataclasses.replace(given, id=invocation.id))
            elif given is not None:
                invocation.record.took_effect = ""
                return invocation.succeed(given)

    def _get_answer(self, invocation: Invocation, pending: Pending, *, asked: bool = False) -> Steps[None]:
        """Put it to a person, unless they were `asked` already. With no answer, the run is suspended."""
        answer = None if asked else (yield from approvals.consult(self._run, pending))
        if answer is None:
            approval, answers = invocation.record.approval, tuple(invocation.answers)
            raise Suspended(Suspension(pending, invocation.call, approval, answers))
        self._apply_answer(invocation, answer)

    def _apply_answer(self, invocation: Invocation, answer: Answer) -> None:
        if isinstance(answer, Deny):
            reason = f" Their reason: {answer.reason}" if answer.reason else ""
            invocation.deny(f"The user denied this call.{reason}")
        elif isinstance(answer, Approve):
            invocation.record.approval = "always" if answer.always else "approved"
            if answer.always:
                approvals.approve_always(self._run, invocation.call.name)
            if answer.args is not None and answer.args != invocation.call.args:
                arguments = json.dumps(answer.args, ensure_ascii=False)
                invocation.record.approval = "edited"
                invocation.aim(dataclasses.replace(invocation.call, arguments=arguments))
            self._check(invocation)  # The variables that it names may have changed while the person thought.
        else:
            invocation.answers.append(answer)

    def _finish(self, group: list[Invocation]) -> Steps[None]:
        """Run the group and answer its calls, leaving it empty."""
        run = self._run
        while group:
            for invocation in group:
                tool_results.show(run, invocation)
                tool_results.recall(run, invocation)
            if runnable := [each for each in group if each.outcome is None and each.suspend is None]:
                overtook = functools.partial(tool_results.foretell, run, earlier=[])
                yield Call(runnable, run.deadline, run.settings.wait_for is not False, overtook)
            for invocation in group:
                if invocation.interrupt:
                    raise invocation.interrupt
            for invocation in [each for each in group if each.outcome is not None]:
                tool_results.keep(run, invocation)
                self._unanswered.pop(invocation.id, None)
                group.remove(invocation)
            if group and (suspend := group[0].suspend):
                if suspend.question is None:
                    approvals.warn_of_repeat(run, group[0].call, group[0].call)
                pending = policy.pending(group[0].call, suspend.question)
                yield from self._get_answer(group[0], pending, asked=suspend.asked)
                group[0].suspend = None

    # What a running tool can do through its `ToolContext`

    def _context(self, invocation: Invocation) -> ToolContext:
        run = self._run
        return ToolContext(
            invocation.record,
            run.conversation,
            run.settings.context,
            run.scope,
            run.host,
            run.settings.schemas_only,
            functools.partial(self._progress, invocation),
            functools.partial(self._ask, invocation),
            run.deadline,
            functools.partial(self._is_approved, invocation),
        )

    def _is_approved(self, invocation: Invocation) -> bool:
        if invocation.record.approval in ("approved", "always", "edited"):
            return True
        return approvals.verdict(self._run, invocation.call, guarded=True) == "allow"

    def _progress(self, invocation: Invocation, text: str) -> None:
        if invocation.record.state == "running":
            self._run.emit(events.ToolProgress(invocation.record, text))

    def _ask(self, invocation: Invocation, question: str) -> str:
        if invocation.answers_taken == len(invocation.answers):
            wait_for = self._run.settings.wait_for
            # A tool that was abandoned must not put a question to anyone.
            if invocation.interrupt or (callable(wait_for) and is_async(wait_for)):
                raise Suspend(question, asked=False)
            answer = invocation.relay(lambda: self._consult_now(policy.pending(invocation.call, question)))
            if answer is None:
                raise Suspend(question, asked=True)
            if isinstance(answer, Deny):
                raise ToolError(f"The user declined to answer. {answer.reason}".strip())
            invocation.answers.append(answer)
        invocation.answers_taken += 1
        return invocation.answers[invocation.answers_taken - 1]

    def _consult_now(self, pending: Pending) -> Any:
        """`approvals.consult` without a driver, since the loop is waiting for the tool that asks."""
        steps = approvals.consult(self._run, pending)
        try:
            step = next(steps)
            assert isinstance(step, Ask)
            steps.send(step.function())
        except StopIteration as stop:
            return stop.value


def _request(run: Run, invocation: Invocation) -> Pending:
    """The request to approve a call. What the run itself has created is not the user's to lose."""
    pending, tool = policy.pending(invocation.call), invocation.tool
    if not (tool and tool.runs and tool.as_code and (code := tool.as_code(invocation.values))):
        return pending
    from nbagent.tools.builtins.execution import overwritten

    changes = (change for record in run.result.tool_calls for change in record.changes)
    own = {change.name for change in changes if change.kind == "created"}
    names = tuple(name for name in overwritten(code, invocation.context) if name not in own)
    return dataclasses.replace(pending, code=tool.runs, overwrites=names)
