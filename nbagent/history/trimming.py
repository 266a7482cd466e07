"""Choosing what of a branch is sent. Nothing here changes the conversation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from nbagent.history.records import Node
from nbagent.messages import Message

NOTICE = Message.user("[Earlier messages were dropped to save space.]")
SUMMARY_HEADING = "Summary of the conversation so far:\n"
_OPENING = Message.user("[The conversation begins.]")

# Cutting a quarter of the limit at a time keeps the request's start the same for many turns, so caches hit.
_STEPS = 4


@dataclass(frozen=True, slots=True)
class Bounds:
    messages: int | None = None
    chars: int | None = None

    def excess(self, messages: list[Message]) -> tuple[int, int]:
        """By how many messages and characters these are too large, rounded up to whole steps."""
        return (
            _in_steps(len(messages), self.messages) if self.messages else 0,
            _in_steps(sum(message.chars for message in messages), self.chars) if self.chars else 0,
        )


@dataclass(frozen=True, slots=True)
class Selection:
    """`dropped` are the nodes that neither `messages` nor a summary in it tells of."""

    messages: list[Message]
    dropped: list[Node] = field(default_factory=list)
    summarised: int = 0
    summary: Message | None = None

    @property
    def chars(self) -> int:
        return sum(message.chars for message in self.messages)


def select(
    branch: list[Node],
    system: Message | None,
    summaries: Mapping[int, str],
    bounds: Bounds,
    *,
    reserve: Message | None = None,
) -> Selection:
    """The messages to send.

    The system message, the first user message, the current question and the two latest messages
    always stay. The rest goes oldest first, calls together with their results. With `reserve`, room
    is left for that message in place of the summary and the notice.
    """
    messages = [node.message for node in branch]
    lead = [system] if system else []
    if messages and messages[0].role != "user":
        lead.append(_OPENING)
    start, gist = latest_summary(branch, summaries)
    summary = None if gist is None else Message.assistant(SUMMARY_HEADING + gist)
    if summary is None and not any(bounds.excess(lead + messages)):
        return Selection(lead + messages)

    first = next((index for index, message in enumerate(messages) if message.role == "user"), -1)
    question = next((index for index in reversed(range(len(branch))) if branch[index].is_prompt), first)
    fixed = {index for index in (first, question) if index >= 0 and messages[index].role == "user"}
    fixed |= {len(branch) - 1, len(branch) - 2}

    def assemble(gone: set[int], bridge: list[Message]) -> list[Message]:
        kept = [each for at, each in enumerate(messages) if (at >= start or at in fixed) and at not in gone]
        opening = 1 if first == 0 else 0  # A summary or a notice comes after the first user message.
        return [*lead, *kept[:opening], *bridge, *kept[opening:]]

    bridge = [summary] if summary else []
    if not any(bounds.excess(whole := assemble(set(), bridge))):
        return Selection(whole, [], start, summary)
    bridge = [reserve] if reserve else [*bridge, NOTICE]
    count, chars = bounds.excess(assemble(set(), bridge))
    gone: set[int] = set()
    for unit in _units(messages, start):
        if count <= 0 and chars <= 0:
            break
        if fixed.isdisjoint(unit):
            gone.update(unit)
            count -= len(unit)
            chars -= sum(messages[index].chars for index in unit)
    return Selection(
        assemble(gone, bridge) if gone else whole, [branch[at] for at in sorted(gone)], start, summary
    )


def _in_steps(size: int, limit: int) -> int:
    step = max(1, limit // _STEPS)
    return max(0, -((limit - size) // step) * step)


def latest_summary(branch: list[Node], summaries: Mapping[int, str]) -> tuple[int, str | None]:
    """The summary that covers most of the branch, and the index at which it ends."""
    if summaries:
        for index in reversed(range(len(branch) - 2)):
            if (text := summaries.get(branch[index].id)) is not None:
                return index + 1, text
    return 0, None


def _units(messages: list[Message], start: int) -> list[range]:
    """Runs that stay or go together: a reply with its results, or the parts of a paused reply."""
    starts = [
        index
        for index in range(start, len(messages))
        if index == start or (messages[index].role != "tool" and not _continues(messages, index))
    ]
    return [range(begin, end) for begin, end in zip(starts, [*starts[1:], len(messages)], strict=False)]


def _continues(messages: list[Message], index: int) -> bool:
    return messages[index].role == messages[index - 1].role == "assistant"
