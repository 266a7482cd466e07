"""A conversation: an append-only tree of messages, and a head that says where it goes on."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from nbagent.errors import ConfigError, ConversationBusyError
from nbagent.history.handles import Handles
from nbagent.history.records import Drop, Head, Node, Options, Record, Reset, Summary, Suspension, Wait
from nbagent.messages import Message, Text, ToolCall, ToolResult
from nbagent.results import Pending, RunResult

DECLINED = "Not run: the user did not answer, and went on to something else."
UNANSWERED = "Interrupted: no result was recorded, so it may or may not have run."


class Conversation:
    """Undoing and re-running move the head and destroy nothing. `messages` is the current branch.

    Members with a leading underscore are for the rest of nbagent.
    """

    def __init__(self, id: str = "default", messages: Iterable[Message] = ()) -> None:
        if not isinstance(id, str):
            raise ConfigError(f"A conversation's id is text, not a {type(id).__name__}. Or give messages=.")
        self.id = id
        self._options = Options()
        self._listener: Callable[[Conversation, Record], None] | None = None
        self._running: RunResult | None = None
        self._clear()
        for message in messages:
            self.add(message)

    def _clear(self) -> None:
        self._view: list[Node] | None = None
        self._head: int | None = None
        self._nodes: dict[int, Node] = {}
        self._dropped: set[int] = set()
        self._summaries: dict[int, str] = {}
        self._suspension: Suspension | None = None
        self._handles = Handles()
        # What the `python` tool has made, in a script that gave it no namespace.
        self._variables: dict[str, Any] = {}
        # How many nodes came from a file, and the sizes that models turned out to accept.
        self._loaded = 0
        self._room: dict[str, int] = {}

    @property
    def messages(self) -> list[Message]:
        return [node.message for node in self._branch()]

    @property
    def count(self) -> int:
        """How many messages the current branch has."""
        return len(self._branch())

    @property
    def pending(self) -> Pending | None:
        return self._suspension.pending if self._suspension else None

    @property
    def system(self) -> str | None:
        """A system prompt for this conversation alone, in place of the agent's."""
        return self._options.system

    @system.setter
    def system(self, text: str | None) -> None:
        if text != self.system:
            self._commit(dataclasses.replace(self._options, system=text))

    @property
    def private(self) -> bool:
        """Whether a private run has used it. That lasts until `reset`."""
        return self._options.private

    def add(self, message: Message | str, text: str | None = None) -> None:
        """Add a `Message`, or `add("user", "text")`. Calls still waiting for results are declined."""
        self._check_idle()
        if isinstance(message, str):
            role: Any = "user" if text is None else message
            if role not in ("user", "assistant", "system"):
                raise ConfigError(f"A message's role is 'user', 'assistant' or 'system', not {role!r}.")
            message = Message(role, (Text(message if text is None else text),))
        if not isinstance(message, Message):
            raise ConfigError(f'Add a Message, or add("user", "text"), not a {type(message).__name__}.')
        if message.role == "system":
            self.system = message.text
        elif message.role == "tool":
            for result in message.results:
                if result.call_id not in [call.id for call in self._open_calls()]:
                    raise ConfigError(f"No call {result.call_id!r} waits for a result. Add the call first.")
                self._append(Message.tool(result))
        else:
            self._close_calls()
            self._append(message, prompt=message.role == "user")

    def undo(self) -> bool:
        """Go back to before the last prompt. `False` if there is none."""
        self._check_idle()
        branch = self._branch()
        if branch:
            self._move(self._nodes[branch[-1].turn].parent)
        return bool(branch)

    def fork(self, id: str | None = None) -> Conversation:
        """A copy that goes its own way. A pending call stays with the original, so that it runs once."""
        twin = Conversation(id or f"{self.id}-fork")
        twin._options, twin._head, twin._loaded = self._options, self._head, self._loaded
        twin._nodes, twin._summaries, twin._room = dict(self._nodes), dict(self._summaries), dict(self._room)
        twin._dropped, twin._handles = set(self._dropped), self._handles.copy()
        twin._variables = dict(self._variables)
        twin._forget_cells()
        if self._suspension:
            twin._answer_open(DECLINED)
        return twin

    def reset(self) -> None:
        """Forget every message and free every handle."""
        self._check_idle()
        self._commit(Reset())
        self._commit(Options(self.system))

    def __len__(self) -> int:
        return self.count

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Message]:
        return iter(self.messages)

    def __repr__(self) -> str:
        return f"Conversation({self.id!r}, count={self.count})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_listener": None, "_running": None, "_variables": {}}

    def _forget_cells(self) -> None:
        """Make this a copy that running or deleting the original's cells leaves alone."""
        prompts = [node for node in self._nodes.values() if node.cell]
        self._nodes.update({node.id: dataclasses.replace(node, cell=None) for node in prompts})
        self._view = None

    def _check_idle(self) -> None:
        if self._running and self._running.status == "running":
            raise ConversationBusyError(
                f"Conversation {self.id!r} is already running. Wait for it, or use another conversation."
            )

    def _commit(self, record: Record) -> None:
        try:
            self._tell_and_apply(record)
        except KeyboardInterrupt:
            # The file and the memory must agree, and a record that comes twice does no harm.
            self._tell_and_apply(record)
            raise

    def _tell_and_apply(self, record: Record) -> None:
        if self._listener:
            self._listener(self, record)
        self._apply(record)

    def _apply(self, record: Record) -> None:
        match record:
            case Node():
                view, self._view = self._view if record.parent == self._head else None, None
                self._nodes[record.id] = record
                self._head = record.id
                if view is not None and record.turn not in self._dropped:
                    _place(view, record)
                self._view = view
            case Head(node):
                self._view, self._suspension, self._head = None, None, node
            case Drop(turn):
                if self._head is not None and self._nodes[self._head].turn == turn:
                    self._suspension = None
                self._summaries = {node: text for node, text in self._summaries.items() if node < turn}
                self._view = None
                self._dropped.add(turn)
            case Summary(through, text):
                self._summaries[through] = text
            case Wait(suspension):
                self._suspension = suspension
            case Options():
                self._options = record
            case Reset():
                self._clear()

    def _records(self) -> list[Record]:
        """The fewest records that rebuild it."""
        return [
            self._options,
            *self._nodes.values(),
            *map(Drop, sorted(self._dropped)),
            *(Summary(through, text) for through, text in self._summaries.items()),
            Head(self._head),
            *([Wait(self._suspension)] if self._suspension else []),
        ]

    def _append(
        self, message: Message, *, prompt: bool = False, cell: str | None = None, model: str | None = None
    ) -> Node:
        id, branch = len(self._nodes), self._branch()
        node = Node(id, self._head, id if prompt or not branch else branch[-1].turn, message, cell, model)
        self._commit(node)
        return node

    def _move(self, node: int | None) -> None:
        if node != self._head:
            self._commit(Head(node))

    def _path(self, node: int | None) -> list[Node]:
        """From the root to a node, without dropped turns."""
        chain = []
        while node is not None:
            chain.append(self._nodes[node])
            node = chain[-1].parent
        path: list[Node] = []
        for each in reversed(chain):
            if each.turn not in self._dropped:
                _place(path, each)
        return path

    def _branch(self) -> list[Node]:
        if self._view is None:
            self._view = self._path(self._head)
        return self._view

    def _prompts(self) -> list[Node]:
        """The nodes that start the current branch's turns."""
        return [node for node in self._branch() if node.is_prompt]

    def _open_calls(self) -> list[ToolCall]:
        """The calls of the last reply that have no result yet."""
        answered = set()
        for node in reversed(self._branch()):
            if node.message.role != "tool":
                return [call for call in node.message.calls if call.id not in answered]
            answered.add(node.message.results[0].call_id)
        return []

    def _close_calls(self) -> None:
        self._answer_open(DECLINED if self._suspension else UNANSWERED)
        if self._suspension:
            self._commit(Wait(None))

    def _answer_open(self, text: str) -> None:
        for call in self._open_calls():
            self._append(Message.tool(ToolResult(call.id, call.name, text, is_error=True)))

    def _handle_nodes(self) -> dict[str, int]:
        """Every handle on the branch, held or not, with its node."""
        results = ((node.id, node.message.parts[0]) for node in self._branch() if node.message.role == "tool")
        return {part.handle: id for id, part in results if isinstance(part, ToolResult) and part.handle}


def _place(path: list[Node], node: Node) -> None:
    """Append the node; but a result that overtook a suspended call's is put back in call order."""
    path.append(node)
    if node.message.role != "tool" or len(path) < 3 or path[-2].message.role != "tool":
        return
    start = len(path) - 1
    while start > 1 and path[start - 1].message.role == "tool":
        start -= 1
    order = {call.id: index for index, call in enumerate(path[start - 1].message.calls)}
    path[start:] = sorted(path[start:], key=lambda each: order.get(each.message.results[0].call_id, 0))
