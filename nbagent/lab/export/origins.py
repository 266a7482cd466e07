"""What a transcript does not say: the settings of each prompt, and what its tools were told.

A host that watches runs notes these in each message's `memo`, so a fork keeps them and a reset drops them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from nbagent import events
from nbagent.lab.export import dependencies
from nbagent.messages import Message
from nbagent.run.run import Run
from nbagent.settings import Settings

_ORIGIN = "origin"
_ANSWERS = "answers"
_DREW = "drew"
_RAN_ON = "ran on"


@dataclass(slots=True)
class Origin:
    """The settings that a prompt was asked with, the host's `standing` ones then, and how its run ended."""

    settings: Settings
    standing: Mapping[str, object]
    status: str = "running"

    def __reduce__(self) -> tuple[object, ...]:
        return type(None), ()  # A copy of a message does not take the agent with it.


def origin(prompt: Message) -> Origin | None:
    found: Origin | None = prompt.memo.get(_ORIGIN)
    return found


def answers(result: Message) -> tuple[str, ...] | None:
    """What a person told the tool that gave this result; `None` if nobody watched."""
    given: tuple[str, ...] | None = result.memo.get(_ANSWERS)
    return given


def drew(result: Message) -> bool:
    """Whether its pictures may be figures that a kernel captured, which a script would not."""
    return bool(result.images) and bool(result.memo.get(_DREW, True))


def ran_on(result: Message) -> Mapping[str, int]:
    """The `dependencies` of the tool that gave this result, as they were then."""
    found: Mapping[str, int] = result.memo.get(_RAN_ON, {})
    return found


def watch(run: Run, standing: Mapping[str, object]) -> None:
    """Note the origin of a run that is starting, and later what its tools are told and how it ends."""
    if isinstance(run.opening, Message):
        noted: Origin | None = Origin(run.settings.without_surroundings(), standing)
        run.opening.memo[_ORIGIN] = noted
    else:
        prompts = run.tree.branch().prompts()
        noted = origin(prompts[-1].message) if prompts and run.opening else None

    def observe(event: events.Event) -> None:
        if isinstance(event, events.ToolFinished) and event.record.state != "pending":
            record = event.record
            memo = run.tree.newest.message.memo
            memo.update({_ANSWERS: record.answers, _DREW: bool(record.displays)})
            if (tool := run.settings.tools.by_name().get(record.name)) and not tool.is_built_in:
                memo[_RAN_ON] = dependencies.of(tool.function)
        elif isinstance(event, events.RunFinished) and noted:
            noted.status = event.result.status

    run.add_observer(observe)
