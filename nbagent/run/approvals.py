"""Getting a verdict on a call, and an answer from a person."""

from __future__ import annotations

import time
from collections.abc import Iterator

from nbagent import events, policy
from nbagent.history.records import Suspension
from nbagent.messages import Json, Outcome, ToolCall
from nbagent.policy import VERDICTS, Answer, Approve
from nbagent.results import Note, Pending
from nbagent.run.run import Run
from nbagent.run.steps import Ask, Steps, Suspended
from nbagent.tools.definition import Tool
from nbagent.tools.marks import Marks


def verdict(run: Run, call: ToolCall, guarded: bool) -> str:
    """One of `VERDICTS`. An outer agent's policy holds for the agents it calls, and the strictest wins."""
    rulings = [policy.ruling(each.settings.approve, call) for each in run.lineage]
    rulings.append(run.host.restriction(call))
    if any(each.settings.approve for each in run.lineage) and (
        tool := run.settings.tools.by_name().get(call.name)
    ):
        rulings += [policy.ruling_by_path(each.settings.approve, tool) for each in run.lineage]
    found = max(filter(None, rulings), key=VERDICTS.index, default="ask" if guarded else "allow")
    if found == "ask" and _standing_name(run, call.name) in run.lineage[-1].settings.always_approved:
        return "allow"
    return found


def verdicts_on_functions(run: Run, values: Json) -> Iterator[str]:
    """A tool that is handed a function may call it, so that function's guard and policy hold for the call."""
    for value in values.values():
        for function in filter(callable, value if isinstance(value, list) else [value]):
            marked = (
                function.approve if isinstance(function, Tool) else Marks(function).options.get("approve")
            )
            tools = run.settings.tools.by_name()
            own = [name for name, each in tools.items() if function in (each, each.function)]
            yield from (verdict(run, ToolCall("", name), bool(tools[name].approve)) for name in own)
            if marked and not own:
                yield "ask"


def approve_always(run: Run, name: str) -> None:
    """Keep a person's "always" with the outermost agent, which is the one that they talk to."""
    run.lineage[-1].settings.always_approved.add(_standing_name(run, name))


def _standing_name(run: Run, name: str) -> str:
    """A nested agent's tool goes by `agent.tool`, unless it is the outermost agent's tool of that name."""
    *nested, outermost = run.lineage
    own, outer = (each.settings.tools.by_name().get(name) for each in (run, outermost))
    if own is None or (outer and own.function == outer.function):
        return name
    return ".".join([*(each.called_as for each in reversed(nested)), name])


def warn_of_repeat(run: Run, written: ToolCall, call: ToolCall) -> None:
    """Before a person is asked: the same call may have run, even in a turn that was set aside.

    `written` is the call as the model wrote it, and `call` as it will run.
    """
    outcomes = run.tree.outcomes_of(call)
    if written != call:
        outcomes |= run.tree.outcomes_of(written)
    said = f"{call.name} was called with these arguments before"
    if Outcome.OK in outcomes:
        run.note(Note(f"{said}, and has already run. Approving runs it again.", "warning"))
    elif outcomes & {Outcome.INTERRUPTED, Outcome.FAILED}:
        run.note(Note(f"{said}, and may already have run, in whole or in part.", "warning"))


def consult(run: Run, pending: Pending) -> Steps[Answer | None]:
    """Ask `wait_for`; without one, a recording that is being replayed, then the host. `None` is no answer."""
    run.emit(events.Asking(pending))
    wait_for = run.settings.wait_for
    if wait_for is False:
        return None
    if wait_for is None and run.recorder and (recalled := run.recorder.recall_answer(pending)) is not None:
        return recalled
    ask = wait_for if callable(wait_for) else run.host.ask
    started = time.monotonic()
    given = yield Ask(lambda: ask(pending))
    for each in run.lineage:
        each.deadline.extend(time.monotonic() - started)
    silent = given is None or (isinstance(given, str) and not given.strip())
    answer = None if silent else policy.understood(pending, given)
    if run.recorder:
        run.recorder.keep_answer(pending, answer)
    return answer


def settle_provider_tools(run: Run) -> Steps[None]:
    """A provider runs its tools without asking us, so leave is asked once, before they are offered."""
    for name in map(provider_tool_name, run.settings.provider_tools):
        if name in run.provider_tools:
            continue
        found = provider_tool_verdict(run, name)
        answer = (yield from _leave_for(run, ToolCall("", name))) if found == "ask" else None
        if isinstance(answer, Approve) and answer.always:
            approve_always(run, name)
        allowed = run.provider_tools[name] = found == "allow" or isinstance(answer, Approve)
        if found != "allow":
            run.note(Note(f"{name} was {'approved' if allowed else 'denied'}.", "approval", stable=True))


def _leave_for(run: Run, call: ToolCall) -> Steps[Answer | None]:
    if resumption := run.unused_answer:
        if resumption.suspension.call != call:
            return None  # Resumed after a restart, for another question; an earlier yes is not on record.
        run.use_answer()
        return resumption.answer
    pending = policy.pending(call)
    if (answer := (yield from consult(run, pending))) is None:
        raise Suspended(Suspension(pending, call))
    return answer


def offered_provider_tools(run: Run) -> tuple[str | Json, ...]:
    """Those that were allowed. Before that is settled, as in a preview, those that still could be."""

    def is_offered(name: str) -> bool:
        if name in run.provider_tools:
            return run.provider_tools[name]
        return provider_tool_verdict(run, name) != "deny"

    return tuple(each for each in run.settings.provider_tools if is_offered(provider_tool_name(each)))


def provider_tool_verdict(run: Run, name: str) -> str:
    return verdict(run, ToolCall("", name), guarded=True)


def provider_tool_name(declared: str | Json) -> str:
    """The name that policies know a provider-side tool by. Every vendor's search is `web_search`."""
    if not isinstance(declared, str):
        declared = str(declared.get("name") or declared.get("type") or min(declared))
    is_search = declared.lower().replace("_", "").startswith(("websearch", "googlesearch"))
    return "web_search" if is_search else declared
