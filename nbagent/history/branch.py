"""One path through a conversation's tree, and the ways to read it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from nbagent.history.records import Node
from nbagent.messages import Message, ToolCall, ToolResult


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
    """`handles` has the node of each result that was given a handle. Only its `Tree` changes it."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes: list[Node] = []
        self.handles: dict[str, int] = {}
        for node in nodes:
            self.add(node)

    def add(self, node: Node) -> None:
        self.nodes.append(node)
        if node.message.role == "tool":
            if handle := node.message.results[0].handle:
                self.handles[handle] = node.id
            self._order_results()

    def prompts(self) -> list[Node]:
        return [node for node in self.nodes if node.is_prompt]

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
        return f"@result_{1 + max((int(name.split('_')[-1]) for name in self.handles), default=0)}"

    def _order_results(self) -> None:
        """A parallel call's result can overtake that of a suspended call. Providers want call order."""
        nodes = self.nodes
        start = len(nodes) - 1
        while start > 1 and nodes[start - 1].message.role == "tool":
            start -= 1
        if start < len(nodes) - 1:
            order = {call.id: index for index, call in enumerate(nodes[start - 1].message.calls)}
            nodes[start:] = sorted(
                nodes[start:], key=lambda each: order.get(each.message.results[0].call_id, 0)
            )


def group(nodes: Iterable[Node]) -> list[Exchange]:
    exchanges: dict[int, Exchange] = {}
    for node in nodes:
        exchanges.setdefault(node.exchange, Exchange([])).nodes.append(node)
    return list(exchanges.values())


def past_calls(nodes: Iterable[Node]) -> list[PastCall]:
    """The calls among these nodes that have a result, oldest first."""
    found: list[PastCall] = []
    calls: dict[str, ToolCall] = {}
    for node in nodes:
        calls.update((call.id, call) for call in node.message.calls)
        for result in node.message.results:
            found.append(PastCall(len(found) + 1, calls[result.call_id], result, node))
    return found
