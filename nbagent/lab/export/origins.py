"""What a transcript does not say: the settings of each prompt, and what its tools were told.

A host that sees the runs notes it in each message's `memo`, so it follows forks and goes with a reset.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nbagent import events
from nbagent.messages import Message

if TYPE_CHECKING:
    from nbagent.run.state import Run

_ORIGIN = "origin"
_ANSWERS = "answers"
_DREW = "drew"


@dataclass(slots=True)
class Origin:
    """`standing` holds the host's own settings at the time."""

    settings: Any
    standing: Mapping[str, Any]
    status: str = "running"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # A copy of a message does not take the agent with it.


def origin(prompt: Message) -> Origin | None:
    found: Origin | None = prompt.memo.get(_ORIGIN)
    return found


def answers(result: Message) -> list[str] | None:
    """What a person told the tool that gave this result; `None` if nobody watched."""
    given: list[str] | None = result.memo.get(_ANSWERS)
    return given


def drew(result: Message) -> bool:
    """Whether its pictures may be figures that a kernel captured, which a script would not."""
    return bool(result.images) and bool(result.memo.get(_DREW, True))


def watch(run: Run, standing: Mapping[str, Any]) -> None:
    """Follow a run that is starting."""
    if isinstance(run.opening, Message):
        noted: Origin | None = Origin(run.settings, standing)
        run.opening.memo[_ORIGIN] = noted
    else:
        prompts = run.conversation._prompts()
        noted = origin(prompts[-1].message) if prompts and run.resumption else None
    told: dict[str, list[str]] = {}

    def observe(event: events.Event) -> None:
        if type(event) is events.TextDelta:
            return
        if isinstance(event, events.ToolStarted) and event.record.id in run.active:
            told[event.record.id] = run.active[event.record.id].answers
        elif isinstance(event, events.ToolFinished) and event.record.state != "pending":
            newest = next(reversed(run.conversation._nodes.values())).message
            newest.memo.update({_ANSWERS: told.pop(event.record.id, []), _DREW: bool(event.record.displays)})
        elif isinstance(event, events.RunFinished) and noted:
            noted.status = event.result.status

    run.observers.append(observe)
