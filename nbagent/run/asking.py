"""Getting a verdict on a call, and an answer from a person."""

from __future__ import annotations

import time

from nbagent import events
from nbagent.history.records import Suspension
from nbagent.messages import ToolCall
from nbagent.results import Note, Pending
from nbagent.run import approvals
from nbagent.run.approvals import VERDICTS, Answer, Approve
from nbagent.run.state import Run, provider_tool_name
from nbagent.run.steps import Ask, Steps, Suspended


def verdict(run: Run, call: ToolCall, guarded: bool) -> str:
    """One of `VERDICTS`. An outer agent's policy holds for the agents it calls, and the strictest wins."""
    rulings = [ruling for each in run.lineage if (ruling := approvals.ruling(each.settings.approve, call))]
    if restriction := run.host.restriction(call):
        rulings.append(restriction)
    found = max(rulings, key=VERDICTS.index) if rulings else "ask" if guarded else "allow"
    if found == "ask" and _standing_name(run, call.name) in run.lineage[-1].settings._always:
        return "allow"
    return found


def approve_always(run: Run, name: str) -> None:
    """Keep a person's "always" with the outermost agent, which is the one that they talk to."""
    run.lineage[-1].settings._always.add(_standing_name(run, name))


def _standing_name(run: Run, name: str) -> str:
    """A nested agent's tool goes by `agent.tool`, unless it is the outermost agent's tool of that name."""
    *nested, outermost = run.lineage
    own, outer = (each.settings.tools.by_name().get(name) for each in (run, outermost))
    if own is None or (outer and own.function == outer.function):
        return name
    return ".".join([*(each.called_as for each in reversed(nested)), name])


def consult(run: Run, pending: Pending) -> Steps[Answer | None]:
    """Ask `wait_for`; without one, a recording that is being replayed, then the host. `None` is no answer."""
    run.emit(events.Asking(pending))
    wait_for = run.settings.wait_for
    if wait_for is False:
        return None
    if wait_for is None and run.recorder and (recalled := run.recorder._recall_answer(pending)) is not None:
        return recalled
    ask = wait_for if callable(wait_for) else run.host.ask
    started = time.monotonic()
    given = yield Ask(lambda: ask(pending))
    for each in run.lineage:
        each.deadline.extend(time.monotonic() - started)
    silent = given is None or (isinstance(given, str) and not given.strip())
    answer = None if silent else approvals.understood(pending, given)
    if run.recorder:
        run.recorder._keep_answer(pending, answer)
    return answer


def settle_provider_tools(run: Run) -> Steps[None]:
    """A provider runs its tools without asking us, so leave is asked once, before they are offered."""
    for declared in run.settings.provider_tools:
        name = provider_tool_name(declared)
        call = ToolCall("", name)
        if name in run.provider_tools:
            continue
        found = verdict(run, call, guarded=True)
        answer: Answer | None = None
        if found == "ask" and run.resumption and run.resumption.suspension.call == call:
            answer, run.resumption = run.resumption.answer, None
        elif found == "ask" and run.resumption:
            found = "deny"  # Resumed after a restart, for another question; an earlier yes is not on record.
        elif found == "ask":
            pending = approvals.pending(call)
            if (answer := (yield from consult(run, pending))) is None:
                raise Suspended(Suspension(pending, call))
        if isinstance(answer, Approve) and answer.always:
            approve_always(run, name)
        allowed = run.provider_tools[name] = found == "allow" or isinstance(answer, Approve)
        if found != "allow":
            run.note(Note(f"{name} was {'approved' if allowed else 'denied'}.", "approval", stable=True))
