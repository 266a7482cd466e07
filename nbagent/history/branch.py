"""One path through a conversation's tree, and the ways to read it."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from nbagent.history import skills
from nbagent.history.records import Node
from nbagent.history.skills import LoadedSkill
from nbagent.messages import Attachment, Message, ToolCall, ToolResult


@dataclass(frozen=True, slots=True)
class PastCall:
    """A call and its result. `number` counts calls from 1, and `node` holds the result."""

    number: int
    call: ToolCall
    result: ToolResult
    node: Node


@dataclass(frozen=True, slots=True)
class Exchange:
    """A prompt, with the replies and tool results that followed from it."""

    nodes: list[Node]

    @property
    def id(self) -> int:
        return self.nodes[0].exchange

    @property
    def prompt(self) -> Node:
        return self.nodes[0]

    @property
    def messages(self) -> list[Message]:
        return [node.message for node in self.nodes]


class Branch:
    """Only its `Tree` changes it. What a request needs is kept up to date as it grows, so that an ask costs
    no more in a long conversation. A node keeps its index, unless it is among the results at the very end.

    `handles` has the node of each result that was given a handle, and `attached` the file of each table's.
    `skills` has the latest loading of each page of a skill. `last_prompt` and `last_summarised` are indexes.
    `memo` is for what others derive from the nodes that can no longer move.
    """

    def __init__(self, nodes: Iterable[Node], summarised: Container[int] = ()) -> None:
        self.nodes: list[Node] = []
        self.handles: dict[str, int] = {}
        self.attached: dict[str, Attachment] = {}
        self.skills: dict[tuple[str, str], LoadedSkill] = {}
        self.last_prompt: int | None = None
        self.memo: dict[object, Any] = {}
        self._prompts: list[Node] = []
        self._last_reply: Message | None = None
        self._last_handle = 0
        self._chars_before = [0]
        for node in nodes:
            self.add(node)
        self._summarised = [index for index, node in enumerate(self.nodes) if node.id in summarised]

    def add(self, node: Node) -> None:
        if node.is_prompt:
            self.last_prompt = len(self.nodes)
            self._prompts.append(node)
        self.nodes.append(node)
        self._note_skills(node.message)
        for file in node.message.files:
            self.attached.update((handle, file) for handle, _ in file.loads)
        if node.message.role == "tool":
            if handle := node.message.results[0].handle:
                self.handles[handle] = node.id
                number = handle.rpartition("_")[2]
                self._last_handle = max(self._last_handle, int(number) if number.isdecimal() else 0)
            self._order_results()

    def mark_summarised(self, through: int) -> None:
        found = (index for index in reversed(range(len(self.nodes))) if self.nodes[index].id == through)
        if (index := next(found, None)) is not None:
            bisect.insort(self._summarised, index)

    @property
    def last_summarised(self) -> int | None:
        """Where the summary that covers most ends. None may cover the two latest messages."""
        count = bisect.bisect_left(self._summarised, len(self.nodes) - 2)
        return self._summarised[count - 1] if count else None

    @property
    def settled(self) -> int:
        """How many nodes come before the results at the end."""
        end = len(self.nodes)
        while end and self.nodes[end - 1].message.role == "tool":
            end -= 1
        return end

    def chars(self, span: range) -> int:
        """The size of the messages at these indexes."""
        sums = self._chars_before
        for index in range(len(sums) - 1, span.stop):
            sums[index + 1 : index + 2] = [sums[index] + self.nodes[index].message.chars]
        return sums[span.stop] - sums[span.start]

    def snapshot(self) -> Callable[[], list[Message]]:
        """What later gives the messages as they are now. Taking it copies almost nothing."""
        nodes, settled = self.nodes, self.settled
        tail = nodes[settled:]
        return lambda: [node.message for node in (*nodes[:settled], *tail)]

    def prompts(self) -> list[Node]:
        return self._prompts.copy()

    def exchanges(self) -> list[Exchange]:
        return group(self.nodes)

    def open_calls(self) -> list[ToolCall]:
        """The calls of the last reply that have no result yet."""
        answered = set()
        for node in reversed(self.nodes):
            if node.message.role != "tool":
                return [call for call in node.message.calls if call.id not in answered]
            answered.add(node.message.results[0].call_id)
        return []

    def answer(self) -> str:
        """The last reply's text, after that of any paused replies that it continues."""
        pieces = []
        for node in reversed(self.nodes):
            if node.message.role != "assistant":
                break
            pieces.append(node.message.text)
        return "".join(reversed(pieces))

    def next_handle(self) -> str:
        return f"@result_{self._last_handle + 1}"

    def _note_skills(self, message: Message) -> None:
        if message.role == "assistant":
            self._last_reply = message
            return
        if message.role == "tool" and self._last_reply:
            loaded = skills.loaded_by(message, self._last_reply.calls)
        else:
            loaded = skills.attached_to(message)
        for skill in loaded:
            self.skills.pop((skill.name, skill.start_line), None)  # The latest comes last.
            self.skills[skill.name, skill.start_line] = skill

    def _order_results(self) -> None:
        """A parallel call's result can overtake that of a suspended call. Providers want call order."""
        nodes = self.nodes
        start = max(1, self.settled)
        if start < len(nodes) - 1:
            del self._chars_before[start + 1 :]
            order = {call.id: index for index, call in enumerate(nodes[start - 1].message.calls)}
            nodes[start:] = sorted(
                nodes[start:], key=lambda each: order.get(each.message.results[0].call_id, 0)
            )


def group(nodes: Iterable[Node]) -> list[Exchange]:
    exchanges: dict[int, Exchange] = {}
    for node in nodes:
        exchanges.setdefault(node.exchange, Exchange([])).nodes.append(node)
    return list(exchanges.values())


def latest_paths(nodes: Mapping[int, Node]) -> list[Exchange]:
    """Every exchange of a tree, oldest first. One that was gone back into has the path that came last."""
    exchanges = []
    for node in {each.exchange: each for each in nodes.values()}.values():
        path = [node]
        while node.id != path[0].exchange and node.parent is not None:
            node = nodes[node.parent]
            if node.exchange == path[0].exchange:
                path.append(node)
        exchanges.append(Exchange(path[::-1]))
    return exchanges


def past_calls(nodes: Iterable[Node]) -> list[PastCall]:
    """The calls among these nodes that have a result, oldest first."""
    found: list[PastCall] = []
    calls: dict[str, ToolCall] = {}
    for node in nodes:
        calls.update((call.id, call) for call in node.message.calls)
        for result in node.message.results:
            found.append(PastCall(len(found) + 1, calls[result.call_id], result, node))
    return found
