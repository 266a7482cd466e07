"""Choosing what of a branch is sent. Nothing here changes the conversation, or reads what is left out."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from nbagent.history.branch import Branch
from nbagent.history.skills import SKILL, LoadedSkill, reminder
from nbagent.messages import Attachment, Message

NOTICE = Message.user("[Earlier messages were dropped to save space.]")
SUMMARY_HEADING = "Summary of the conversation so far:\n"
_OPENING = Message.user("[The conversation begins.]")

# Cutting a quarter of the limit at a time keeps the request's start the same for many turns, so caches hit.
_STEPS = 4


@dataclass(frozen=True, slots=True)
class Bounds:
    messages: int | None = None
    chars: int | None = None

    def excess(self, branch: Branch, spans: Sequence[range], others: Sequence[Message]) -> tuple[int, int]:
        """By how many messages and characters these are too large, rounded up to whole steps."""
        count = len(others) + sum(map(len, spans))
        chars = sum(each.chars for each in others) + sum(map(branch.chars, spans)) if self.chars else 0
        return (
            _in_steps(count, self.messages) if self.messages else 0,
            _in_steps(chars, self.chars) if self.chars else 0,
        )


@dataclass(frozen=True, slots=True)
class Selection:
    """`left_out` are the indexes of the nodes that neither `messages` nor a summary in it tells of.

    `lost_files` names the documents that were taken out of the first message. `bridge` is the last of the
    messages that stand in for others: the notice, or else the summary.
    """

    messages: list[Message]
    left_out: Sequence[range] = ()
    summarised: int = 0
    summary: Message | None = None
    lost_files: tuple[str, ...] = ()
    bridge: Message | None = None

    @property
    def dropped(self) -> int:
        return sum(map(len, self.left_out))

    @property
    def chars(self) -> int:
        return sum(message.chars for message in self.messages)


def select(
    branch: Branch,
    system: Message | None,
    summaries: Mapping[int, str],
    bounds: Bounds,
    *,
    reserve: Message | None = None,
    skills: Sequence[LoadedSkill] = (),
) -> Selection:
    """The messages to send, with the instructions of those of the `skills` whose own messages are not sent.

    These go in an addition to the notice or the summary, so a recording matches with or without them. Up to
    a quarter of the bound, they are not counted. Other messages make room for a further half.
    """
    selection = _fitted(branch, system, summaries, bounds, reserve)
    if not (skills and selection.bridge and _unsent(skills, selection)):
        return selection
    room = None
    if bounds.chars:
        size, free = sum(len(each.text) for each in skills), bounds.chars // 4
        room = free + bounds.chars // 2
        if (counted := min(size, room) - free) > 0:
            tighter = Bounds(bounds.messages, bounds.chars - counted)
            selection = _fitted(branch, system, summaries, tighter, reserve)
    assert selection.bridge
    bridge = replace(selection.bridge, addition=reminder(_unsent(skills, selection), room))
    messages = [bridge if each is selection.bridge else each for each in selection.messages]
    return replace(selection, messages=messages, bridge=bridge)


def _unsent(skills: Sequence[LoadedSkill], selection: Selection) -> list[LoadedSkill]:
    sent = set(map(id, selection.messages))
    return [each for each in skills if id(each.message) not in sent]


def _fitted(
    branch: Branch,
    system: Message | None,
    summaries: Mapping[int, str],
    bounds: Bounds,
    reserve: Message | None,
) -> Selection:
    """The messages that these bounds leave.

    The system message, the first user message, the current question and the two latest messages
    always stay. The rest goes oldest first, calls together with their results. With `reserve`, room
    is left for that message in place of the summary and the notice. The first message's documents go before
    all else, but only if they take up more than half of the room.
    """
    nodes, size = branch.nodes, len(branch.nodes)
    lead = [system] if system else []
    if nodes and nodes[0].message.role != "user":
        lead.append(_OPENING)
    start, gist = latest_summary(branch, summaries)
    summary = None if gist is None else Message.assistant(SUMMARY_HEADING + gist)
    fixed = _fixed(branch)
    before = [range(index, index + 1) for index in fixed if index < start]
    everything = [*before, range(start, size)]

    def assemble(spans: Iterable[range], bridge: list[Message]) -> list[Message]:
        kept = [node.message for span in spans for node in nodes[span.start : span.stop]]
        # A summary or a notice comes after the first user message.
        opening = 1 if nodes and nodes[0].message.role == "user" else 0
        if lighter:
            kept[0] = lighter
        kept[opening:opening] = bridge
        return lead + kept

    bridge = [summary] if summary else []
    lighter, lost = None, tuple[str, ...]()
    documents = [each for each in nodes[0].message.files if _is_document(each)] if branch.last_prompt else []
    is_heavy = bounds.chars and 2 * sum(each.chars for each in documents) > bounds.chars
    if bounds.chars and is_heavy and bounds.excess(branch, everything, lead + bridge)[1]:
        lost = tuple(each.name for each in documents)
        lighter = _without_documents(nodes[0].message)
        bounds = Bounds(bounds.messages, bounds.chars + nodes[0].message.chars - lighter.chars)
    if any(bounds.excess(branch, everything, lead + bridge)):
        longer = [reserve] if reserve else [*bridge, NOTICE]
        staying = list(dict.fromkeys(_unit(branch, index, start) for index in fixed if index >= start))
        if gone := _oldest(branch, start, staying, *bounds.excess(branch, everything, lead + longer)):
            messages = assemble([*before, *_between(start, size, gone)], longer)
            return Selection(messages, gone, start, summary, lost, longer[-1])
    return Selection(assemble(everything, bridge), (), start, summary, lost, summary)


def latest_summary(branch: Branch, summaries: Mapping[int, str]) -> tuple[int, str | None]:
    """The summary that covers most of the branch, and the index at which it ends."""
    index = branch.last_summarised
    return (0, None) if index is None else (index + 1, summaries[branch.nodes[index].id])


def _is_document(file: Attachment) -> bool:
    """A table is none, since its preview is short and names its handle. Nor is a skill."""
    return not file.loads and file.summary != SKILL


def _without_documents(message: Message) -> Message:
    if "lighter" not in message.memo:
        message.memo["lighter"] = message.with_files(
            lambda file: f"\n\n[{file.name} was dropped to save space.]" if _is_document(file) else file
        )
    lighter: Message = message.memo["lighter"]
    return lighter


def _in_steps(size: int, limit: int) -> int:
    step = max(1, limit // _STEPS)
    return max(0, -((limit - size) // step) * step)


def _fixed(branch: Branch) -> list[int]:
    """The indexes of the messages that always stay, in order."""
    nodes = branch.nodes
    first = next((index for index, node in enumerate(nodes) if node.message.role == "user"), None)
    asked = [at for at in (first, branch.last_prompt) if at is not None and nodes[at].message.role == "user"]
    return sorted({*asked, *range(len(nodes))[-2:]})


def _oldest(branch: Branch, start: int, staying: list[range], count: int, chars: int) -> list[range]:
    """The fewest units from `start` on that have this many messages and characters, or all that can go."""

    def is_enough(end: int) -> bool:
        spans = _between(start, end, staying)
        return sum(map(len, spans)) >= count and (not chars or sum(map(branch.chars, spans)) >= chars)

    size = len(branch.nodes)
    end = bisect.bisect_left(range(size), True, start, key=is_enough)
    return _between(start, _unit(branch, end - 1, start).stop, staying) if end > start else []


def _between(start: int, end: int, spans: Sequence[range]) -> list[range]:
    """What these spans, which are in order, leave of the indexes from `start` to `end`."""
    gaps = zip([start, *(each.stop for each in spans)], [*(each.start for each in spans), end], strict=True)
    return [gap for begin, stop in gaps if (gap := range(begin, min(stop, end)))]


def _unit(branch: Branch, index: int, start: int) -> range:
    """What stays or goes with this message: a reply with its results, or the parts of a paused reply."""
    nodes = branch.nodes

    def continues(at: int) -> bool:
        role = nodes[at].message.role
        return role == "tool" or role == nodes[at - 1].message.role == "assistant"

    begin, end = index, index + 1
    while begin > start and continues(begin):
        begin -= 1
    while end < len(nodes) and continues(end):
        end += 1
    return range(begin, end)
