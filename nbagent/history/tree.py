"""What a conversation holds: an append-only tree of messages, and a head that says where it goes on."""

from __future__ import annotations

import copy
import dataclasses
import functools
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypedDict, TypeVar, Unpack

from nbagent.errors import ConfigError, ConversationBusyError, FileError
from nbagent.history import answered
from nbagent.history.branch import Branch, Exchange, latest_paths
from nbagent.history.handles import Handles, with_distinct_tables
from nbagent.history.records import (
    Drop,
    Head,
    Node,
    Options,
    Record,
    Reset,
    Summary,
    Suspension,
    Wait,
    new_key,
)
from nbagent.messages import Message, Outcome, ToolCall, ToolResult
from nbagent.models.destination import Destination
from nbagent.models.keys import masked
from nbagent.results import RunResult

P = ParamSpec("P")
T = TypeVar("T")

_CONTENT = ("head", "summaries", "variables", "room", "_nodes", "_dropped", "held", "_loaded")
ALREADY_ANSWERED = "Nothing is pending: it was answered already, or a new prompt declined it."
_ANSWERED_ELSEWHERE = (
    "Nothing is pending: that call was answered in another copy of this conversation, and runs only once. "
    "To have it run again, ask again."
)
_UNANSWERED = {
    Outcome.DECLINED: "Not run: the user did not answer, and went on to something else.",
    Outcome.INTERRUPTED: "Interrupted: no result was recorded, so it may or may not have run.",
}


class Listener(Protocol):
    """Hears of each change before it is applied. `failure` says why it could not store the last one."""

    path: Path
    failure: FileError | None

    def __call__(self, tree: Tree, record: Record) -> None: ...


class Bookmark(NamedTuple):
    """Where a conversation stood, and what it waited for."""

    head: int | None
    suspension: Suspension | None


class Origin(TypedDict, total=False):
    """The fields of a `Node` that say where its message came from."""

    cell: str | None
    model: str | None
    key: str | None
    notebook: str | None


def unanswered(call: ToolCall, outcome: Outcome) -> ToolResult:
    """The result of a call that was declined or interrupted."""
    return ToolResult(call.id, call.name, _UNANSWERED[outcome], is_error=True, outcome=outcome)


def _locked(method: Callable[Concatenate[Tree, P], T]) -> Callable[Concatenate[Tree, P], T]:
    @functools.wraps(method)
    def holding_the_lock(tree: Tree, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with tree.lock:
            return method(tree, *args, **kwargs)

    return holding_the_lock


class Tree:
    """Every change is one of these methods, holds the lock, and is made of records. Others only
    read `head`, `options`, `summaries`, `held` and `suspension`.

    `is_listed` says that an agent or a kernel keeps it under its id, so it outlasts its runs.
    """

    def __init__(self, id: str) -> None:
        self.id = id
        self.lock = threading.RLock()
        self.listeners: list[Listener] = []
        self.is_listed = False
        self.options = Options()
        self.file: Path | None = None  # Where it was loaded from.
        self.destination: Destination | None = None  # Where it was last sent by this process.
        self.answering: Suspension | None = None  # What a run was resumed from, until its next reply.
        self._claimant: RunResult | None = None
        self._taken_back: list[str] = []
        self._clear()

    def _clear(self) -> None:
        self._branch: Branch | None = None
        self.head: int | None = None
        self._nodes: dict[int, Node] = {}
        self._dropped: set[int] = set()
        self.summaries: dict[int, str] = {}  # By the last node that each stands in for.
        self.suspension: Suspension | None = None
        self.held = Handles()
        self._loaded: set[int] = set()  # The nodes that came from a file or a cell's output.
        # What the `python` tool has made, in a script that gave it no namespace.
        self.variables: dict[str, Any] = {}
        # By model, the size in characters that it accepted after a larger request had overflowed.
        self.room: dict[str, int] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "lock": None, "listeners": [], "_claimant": None, "variables": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())

    # Reading

    @property
    def size(self) -> int:
        """How many messages it has, on every branch."""
        return len(self._nodes)

    @property
    def newest(self) -> Node:
        return self._nodes[self.size - 1]

    @property
    def version(self) -> tuple[object, ...]:
        """Equal for as long as the messages and what is pending stay as they are."""
        head = None if self.head is None else self._nodes[self.head]
        return self, head, self.size, len(self._dropped), len(self.summaries), self.suspension

    @_locked
    def branch(self) -> Branch:
        """The path from the root to the head, without dropped exchanges."""
        if self._branch is None:
            path, node = [], self.head
            while node is not None:
                path.append(self._nodes[node])
                node = path[-1].parent
            kept = (each for each in reversed(path) if each.exchange not in self._dropped)
            self._branch = Branch(kept, self.summaries)
        return self._branch

    @_locked
    def all_exchanges(self) -> list[Exchange]:
        """Those of every branch that were not dropped, oldest first. Copies of one are among them."""
        return [each for each in latest_paths(self._nodes) if each.id not in self._dropped]

    @_locked
    def by_key(self) -> dict[str, Exchange]:
        """The fullest copy of each exchange that has a key, dropped ones included."""
        exchanges = sorted(latest_paths(self._nodes), key=lambda each: len(each.nodes))
        return {each.prompt.key: each for each in exchanges if each.prompt.key}

    @_locked
    def exchange_before(self, prompt: Node) -> int | None:
        """The id of the exchange that this prompt follows, passing over dropped ones."""
        parent = prompt.parent
        while parent is not None and self._nodes[parent].exchange in self._dropped:
            parent = self._nodes[parent].parent
        return None if parent is None else self._nodes[parent].exchange

    @_locked
    def objects(self) -> dict[int, object]:
        """The objects that handles stand for, by the node of each one's result."""
        return self.held.values()

    @_locked
    def handles(self) -> dict[str, object]:
        """The objects that the current branch can name and that are still in memory, by handle."""
        on_branch, attached = self.branch().handles, self.branch().attached
        found = {name: file.tables[name] for name, file in attached.items() if name in file.tables}
        for node, value in sorted(self.held.values().items(), key=lambda pair: pair[0]):
            if on_branch.get(name := self._nodes[node].message.results[0].handle or "") == node:
                found[name] = value
        return found

    def is_loaded(self, node: Node) -> bool:
        return node.id in self._loaded

    @_locked
    def used_before_loading(self) -> tuple[list[str], list[str]]:
        """The handles, and the tools that worked, of this branch's results from before the process began."""
        branch = self.branch()
        if branch.memo.get("loaded", (None,))[0] != len(self._loaded):
            nodes = (node for node in branch.nodes if node.id in self._loaded)
            results = [result for node in nodes for result in node.message.results]
            tools = dict.fromkeys(result.name for result in results if not result.is_error)
            handles = [result.handle for result in results if result.handle]
            branch.memo["loaded"] = len(self._loaded), handles, list(tools)
        _, handles, worked = branch.memo["loaded"]
        return [*handles, *(name for name, file in branch.attached.items() if not file.tables)], worked

    @_locked
    def outcomes_of(self, call: ToolCall) -> set[Outcome | None]:
        """How the calls of this tool with these arguments have ended, on any branch."""
        found, ids = set(), dict[int, set[str]]()
        for node in self._nodes.values():
            message = node.message
            if message.role == "assistant":
                same = {
                    each.id for each in message.calls if each.name == call.name and each.args == call.args
                }
                ids[node.id] = same
            elif message.role == "tool" and node.parent in ids:
                same = ids[node.id] = ids[node.parent]
                if (result := message.results[0]).call_id in same and not result.edited:
                    found.add(result.outcome)
        return found

    @_locked
    def holds(self, other: Tree) -> bool:
        """Whether this has every message of the other."""
        if not self._nodes and other.options != self.options:
            return False
        theirs = (record for record in other.records() if isinstance(record, Node))
        return all(node.id in self._nodes and _alike(self._nodes[node.id], node) for node in theirs)

    @_locked
    def records(self) -> list[Record]:
        """The fewest records that rebuild it."""
        records: list[Record] = [self.options, *self._nodes.values(), *map(Drop, sorted(self._dropped))]
        records += [Summary(through, text) for through, text in self.summaries.items()]
        records.append(Head(self.head))
        if self.suspension:
            records.append(Wait(self.suspension))
        return records

    # One run at a time

    def check_idle(self) -> None:
        if self._claimant and self._claimant.status == "running":
            raise ConversationBusyError(
                f"Conversation {self.id!r} is already running. Wait for it, or use another conversation."
            )

    @_locked
    def claim(self, result: RunResult, answering: Suspension | None = None, *, goes_on: bool = True) -> None:
        """Take it for the run that has this result. Of two that answer one suspension, only one gets it.

        If the call `goes_on`, no copy of the conversation can have it go on again.
        """
        self.check_idle()
        if answering and self.suspension is not answering:
            raise ConfigError(ALREADY_ANSWERED)
        if answering and goes_on and not answered.use_up(answering.pending, self.file):
            self.close_if_answered()
            raise ConfigError(_ANSWERED_ELSEWHERE)
        self._claimant, self.answering = result, answering

    @_locked
    def close_if_answered(self) -> bool:
        """Stop waiting if a copy of this conversation has had the answer, so the call does not run again."""
        if not (self.suspension and answered.is_used_up(self.suspension.pending, self.file)):
            return False
        self.suspend(None)
        self.close_calls()
        return True

    def is_claimed_by(self, result: RunResult) -> bool:
        return self._claimant is result

    def release(self) -> None:
        self._claimant = None

    # Changing

    @_locked
    def append(self, message: Message, *, prompt: bool = False, **origin: Unpack[Origin]) -> Node:
        """Add a message at the head. A `prompt` starts an exchange, as the first message always does."""
        nodes = self.branch().nodes
        exchange = self.size if prompt or not nodes else nodes[-1].exchange
        if message.files:
            message = with_distinct_tables(message, self.branch().attached)
            for file in message.files:
                if file.tables:
                    self.held.keep_tables(file)
        if message.role == "assistant":  # A server may give a later call the same id.
            self.answering = None
        node = Node(self.size, self.head, exchange, message, **origin)
        self._commit(node)
        return node

    @_locked
    def append_copy(self, node: Node, message: Message, source: Tree | None) -> None:
        """Add `message` in the role that `node` has in `source`. With none, it is from an earlier kernel."""
        origin = Origin(cell=node.cell, model=node.model, key=node.key, notebook=node.notebook)
        copied = self.append(message, prompt=node.is_prompt, **origin)
        if source is None or source.is_loaded(node):
            self._loaded.add(copied.id)
        if source and message.results and message.results[0].handle:
            self.held.take_over(copied.id, source.held, node.id)

    @_locked
    def extend(self, messages: Iterable[Message]) -> None:
        """Add the messages of one exchange."""
        for message in messages:
            self.append(message)

    @_locked
    def foretell(self, results: Sequence[Message]) -> None:
        """Store the last of these results, which are in but cannot be appended yet, in case we are killed.

        Only listeners hear of it. They are later told of the true nodes under the same ids, and those hold.
        """
        id = self.size + len(results) - 1
        parent = id - 1 if len(results) > 1 else self.head
        for listener in self.listeners:
            listener(self, Node(id, parent, self.branch().nodes[-1].exchange, results[-1]))

    @_locked
    def hold(self, node: Node, value: object, size: int) -> None:
        """Keep the object that this result's handle stands for. `size` is in bytes."""
        self.held.keep(node.id, value, size)

    @_locked
    def close_calls(self) -> None:
        """Answer the calls that have no result, so that the conversation can go on without them."""
        outcome = Outcome.DECLINED if self.suspension else Outcome.INTERRUPTED
        for call in self.branch().open_calls():
            self.append(Message.tool(unanswered(call, outcome)))
        if self.suspension:
            self.suspend(None)

    @_locked
    def rewind(self, node: int | None) -> None:
        """Go on from this node, or with `None` from the start. What came after it is kept aside."""
        if node != self.head:
            self._commit(Head(node))

    @_locked
    def bookmark(self) -> Bookmark:
        return Bookmark(self.head, self.suspension)

    @_locked
    def return_to(self, bookmark: Bookmark) -> None:
        self.rewind(bookmark.head)
        if bookmark.suspension and not self.suspension:
            self.suspend(bookmark.suspension)

    @_locked
    def undo(self) -> bool:
        """Rewind to before the last exchange. `False` if there is none."""
        self.check_idle()
        if not (nodes := self.branch().nodes):
            return False
        prompt = self._nodes[nodes[-1].exchange]
        self.rewind(prompt.parent)
        self._taken_back += filter(None, [prompt.key])
        return True

    @_locked
    def collect_taken_back(self) -> list[str]:
        """The keys of the exchanges that `undo` and `reset` took out since this was last called."""
        keys, self._taken_back = self._taken_back, []
        return keys

    @_locked
    def give_keys(self) -> None:
        """Give a key to each prompt that has none. No file is told, so these last only for this process."""
        if bare := [node for node in self._nodes.values() if node.is_prompt and not node.key]:
            self._nodes.update({node.id: dataclasses.replace(node, key=new_key()) for node in bare})
            self._branch = None

    @_locked
    def drop(self, exchange: int) -> None:
        """Take an exchange out of every branch."""
        self._commit(Drop(exchange))

    @_locked
    def drop_cells(self, cells: Collection[str]) -> list[Node]:
        """Drop the exchanges that these cells started. Gives the prompts that leave the current branch."""
        leaving = [node for node in self.branch().prompts() if node.cell in cells]
        for exchange in self.all_exchanges():
            if exchange.prompt.cell in cells:
                self.drop(exchange.id)
        return leaving

    @_locked
    def summarise(self, through: int, text: str) -> None:
        self._commit(Summary(through, text))

    @_locked
    def suspend(self, suspension: Suspension | None) -> None:
        """Wait for a person, or with `None`, stop waiting."""
        self._commit(Wait(suspension))

    @_locked
    def set_options(self, options: Options) -> None:
        if options != self.options:
            self._commit(options)

    @_locked
    def reset(self) -> None:
        """Forget all but the system prompt."""
        self.check_idle()
        self._taken_back += self.by_key()
        self._commit(Reset())
        self._commit(Options(self.options.system))

    @_locked
    def forget_cells(self) -> None:
        """Make this a copy, which running or deleting the original's cells leaves alone."""
        prompts = [node for node in self._nodes.values() if node.cell]
        self._nodes.update({node.id: dataclasses.replace(node, cell=None) for node in prompts})
        self._branch = None

    @_locked
    def copy(self, id: str) -> Tree:
        """A tree with the same messages and objects, which goes its own way from here."""
        twin = Tree(id)
        # The records in its containers are frozen, so a copy one level deep is enough.
        vars(twin).update({name: copy.copy(getattr(self, name)) for name in _CONTENT})
        twin.options, twin.suspension, twin.file = self.options, self.suspension, self.file
        return twin

    @_locked
    def restore(self, record: Record) -> None:
        """Apply a record from a file. Raises `ValueError` if it does not fit those before it."""
        refers: Sequence[int | None] = ()
        match record:
            case Node(id, parent, exchange, message):
                refers = (parent, None if exchange == id else exchange)
                # After an interrupt, an id can come twice; the later line holds.
                if not 0 <= id <= self.size or (parent is not None and parent >= id):
                    raise ValueError(f"message {id} is out of order, so a line before it is missing")
                _check_shape(message)
            case Head(node) | Drop(node) | Summary(node):
                refers = (node,)
        if missing := [node for node in refers if node is not None and node not in self._nodes]:
            raise ValueError(f"it refers to message {missing[0]}, which is not in the file")
        self._apply(record)
        if isinstance(record, Node):
            self._loaded.add(record.id)

    def _commit(self, record: Record) -> None:
        try:
            self._tell_and_apply(record)
        except KeyboardInterrupt:
            # The file and the memory must agree, and a record that comes twice does no harm.
            self._tell_and_apply(record)
            raise

    def _tell_and_apply(self, record: Record) -> None:
        for listener in self.listeners:
            listener(self, record)
        self._apply(record)

    def _apply(self, record: Record) -> None:
        match record:
            case Node():
                # The cached branch is put away meanwhile, so that an interrupt cannot leave half of one.
                branch = self._branch if record.parent == self.head else None
                self._branch = None
                self._nodes[record.id] = record
                self.head = record.id
                if branch is not None and record.exchange not in self._dropped:
                    branch.add(record)
                self._branch = branch
            case Head(node):
                self._branch, self.suspension, self.head = None, None, node
            case Drop(exchange):
                if self.head is not None and self._nodes[self.head].exchange == exchange:
                    self.suspension = None
                self.summaries = {node: text for node, text in self.summaries.items() if node < exchange}
                self._branch = None
                self._dropped.add(exchange)
            case Summary(through, text):
                self.summaries[through] = text
                if self._branch:
                    self._branch.mark_summarised(through)
            case Wait(suspension):
                self.suspension = suspension
            case Options():
                self.options = record
            case Reset():
                self._clear()


def _alike(one: Node, other: Node) -> bool:
    """A message that has been through a file has its keys masked, and is still the same message."""
    return one.parent == other.parent and (
        one.message == other.message or one.message.rewritten(masked) == other.message.rewritten(masked)
    )


def _check_shape(message: Message) -> None:
    if message.role == "tool":
        fits = len(message.results) == len(message.parts) == 1
    else:
        fits = message.role != "system" and not message.results
    if not fits:
        raise ValueError(f"a {message.role} message cannot hold these parts")
