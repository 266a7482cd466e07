"""The notebook as it stands, with each exchange at its cell: what `%agent export FILE.ipynb` writes."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from nbagent.errors import ConfigError
from nbagent.history.branch import Exchange
from nbagent.lab.analysis import nodes
from nbagent.lab.analysis.plain_notebook import Asked, Entry
from nbagent.lab.analysis.work import Writer
from nbagent.messages import Json, Message
from nbagent.notebook import manual_calls
from nbagent.notebook.cell_text import around_prompts, is_only_prompt, result_variables, typed_prompts
from nbagent.notebook.chronicle import Happened, key_of
from nbagent.notebook.document import as_run, sources
from nbagent.notebook.frontend.link import PluginError
from nbagent.notebook.kernel import KernelState
from nbagent.tools import builtins
from nbagent.tools.definition import Tool
from nbagent.tools.effects import assigned, parsed
from nbagent.tools.saved_cells import has_hiding_comment, is_tagged, joined
from nbagent.wording import plural

FROM_BEFORE = (
    "From before this kernel started, so without outputs: {}. "
    "A long one may lack code, until its prompt is run again."
)
_PRIVATE = "Left out as private, with any code: {}."
_UNDONE = "Left out as undone: {}. A change made in place or by your own tools is not repeated."
_UNANSWERED = "Left out, with no answer that this kernel knows of: {}."
_PENDING = "Still waiting for you, so without the call that waits: {}."


@dataclass(frozen=True, slots=True)
class _Held:
    """`key` is the one that the tree knows it by, and `cell` the one that asked."""

    conversation: str
    messages: Sequence[Message]
    key: str
    cell: str | None = None
    is_on_branch: bool = False
    is_from_before: bool = False


def writer(state: KernelState, cells: Collection[Json] = ()) -> Writer:
    """Its variables take no name of the user's. Those that inserted `cells` assign are not the user's."""
    namespace = state.shell.user_ns
    inserted = (parsed(joined(cell["source"])) for cell in cells if _is_inserted(cell))
    ours = {*state.chronicle.variables, *(name for each in inserted for name in assigned(each))}

    @functools.cache
    def tools() -> dict[str, Tool]:
        return {"python": builtins.python(), **manual_calls.available(state)}

    return Writer(namespace, namespace.keys() - ours, tools)


class Analysis:
    """Of every conversation, or `only` one. `notes` are for the user."""

    def __init__(self, state: KernelState, only: str | None) -> None:
        self._state, self._only = state, only
        self._counts: Counter[str] = Counter()
        self._undone = set(state.displaced.undone)
        self._held: dict[str, _Held] = {}
        self._on_screen: dict[str | None, list[str]] = {}
        self._gather()
        document = state.access.document()
        standing = _standing(document, state.chronicle.cells)
        cells = [cell for cell, _ in standing if cell]
        self.entries = list(self._all_entries(standing))
        self.writer = writer(state, cells)
        self.notes = [f"It has the cells {document.origin}."]
        self.notes += [note.format(plural(count, "turn")) for note, count in self._counts.items()]
        if hidden := sum(is_tagged(cell) or has_hiding_comment(joined(cell["source"])) for cell in cells):
            self.notes.append(f"It has {plural(hidden, 'cell')} that you hid from the model.")

    def _gather(self) -> None:
        """Where a fork has a copy of an exchange, the one that is on a branch counts, and then the first."""
        state = self._state
        for id in {*state.conversations, *state.placing.log.keys_on_screen()}:
            state.placing.follow_cells(id, whole=True)
        conversations = list(state.conversations.values())
        for conversation in conversations:
            conversation.tree.give_keys()
            for exchange in conversation.tree.branch().exchanges():
                self._hold(conversation.id, exchange, conversation.tree.is_loaded(exchange.prompt), True)
            if conversation.pending and not conversation.private and self._only in (None, conversation.id):
                self._counts[_PENDING] += 1
        for conversation in conversations:
            for exchange in conversation.tree.by_key().values():
                self._hold(conversation.id, exchange, conversation.tree.is_loaded(exchange.prompt), False)
        for key, (id, messages) in state.chronicle.forgotten.items():
            self._held.setdefault(key, _Held(id, messages, key))
        for conversation in conversations:
            shown = state.placing.on_screen(conversation)
            self._undone |= shown.undone
            for cell, key in shown.prompts:
                self._on_screen.setdefault(cell, []).append(key)
            for exchange in shown.exchanges:
                self._hold(conversation.id, exchange, True, False)

    def _hold(self, conversation: str, exchange: Exchange, is_from_before: bool, is_on_branch: bool) -> None:
        prompt = exchange.prompt
        held = _Held(
            conversation, exchange.messages, str(prompt.key), prompt.cell, is_on_branch, is_from_before
        )
        self._held.setdefault(key_of(prompt), held)

    def _all_entries(self, standing: Sequence[as_run.Standing]) -> Iterator[Entry]:
        placed = {key for _, ran in standing if ran for key in (*ran.keys, *ran.later)}
        placed.update(*self._on_screen.values())
        ids = {cell.get("id") for cell, _ in standing if cell}
        # These were loaded from a file, or asked with --append by an earlier run of their cell.
        unplaced: dict[str | None, list[str]] = {}
        for key, held in self._held.items():
            if held.is_on_branch and key not in placed:
                unplaced.setdefault(held.cell if held.cell in ids else None, []).append(key)
        loaded = unplaced.pop(None, [])
        seen: set[str] = set()
        for cell, ran in standing:
            if cell and cell["cell_type"] == "code":
                id = cell.get("id")
                keys = [*unplaced.get(id, ()), *self._on_screen.get(id, ()), *(ran.keys if ran else ())]
                keys = [key for key in dict.fromkeys(keys) if key not in seen]
                seen.update(keys)
                if loaded and (keys or typed_prompts(joined(cell["source"]))):
                    yield self._without_cell(loaded)
                    loaded = []
                yield from self._entries(cell, ran, keys)
            elif cell:
                yield Entry(cell)
            yield self._without_cell(ran.later if ran else ())
        yield self._without_cell(loaded)

    def _without_cell(self, keys: Sequence[str]) -> Entry:
        return Entry(None, list(map(self._asked, keys)))

    def _entries(self, cell: Json, ran: Happened | None, keys: list[str]) -> Iterator[Entry]:
        """A cell with prompts among its code becomes several, so that all runs in the order that it did."""
        source = joined(cell["source"])
        prompts, variables, stretches = (
            typed_prompts(source),
            result_variables(source),
            around_prompts(source),
        )
        is_as_run = ran is not None and ran.source.strip() == source.strip()
        failed = bool(ran and ran.failed and is_as_run)
        if prompts and not keys:
            self._counts[_UNANSWERED] += len(prompts)
        if not prompts:
            is_unused = ran is None and not cell.get("execution_count")
            is_copy = is_unused or _is_inserted(cell) or source.strip() in self._state.chronicle.offered
            yield Entry(cell, list(map(self._asked, keys)), failed=failed, may_be_copy=is_copy)
        elif len(stretches) - 1 == len(prompts) == len(keys):
            for code, key, typed, variable in zip(stretches, keys, prompts, variables, strict=False):
                yield Entry(nodes.code(code))
                # What is typed stands for what was sent only if the cell is as it ran.
                yield Entry(None, [self._asked(key, typed if is_as_run else "", variable)], lost=[variable])
            yield Entry(nodes.code(stretches[-1]), failed=failed)
        else:
            own = None if is_only_prompt(source) else nodes.code(source)
            asked = list(map(self._asked, keys)) or [None]
            yield Entry(own, asked, failed=failed, lost=variables)

    def _asked(self, key: str, typed: str = "", variable: str = "") -> Asked | None:
        """`None` for one that is left out."""
        if (held := self._held.get(key)) is None:
            self._counts[_UNANSWERED] += 1
            return None
        if self._only not in (None, held.conversation):
            return None
        is_undone = not held.is_on_branch and held.key in self._undone
        conversation = self._state.conversations.get(held.conversation)
        if conversation and conversation.private and key not in self._state.chronicle.forgotten:
            self._counts[_PRIVATE] += 1
            return None
        has_calls = any(each.results for each in held.messages)
        if is_undone and not self._state.displaced.of(held.key):
            if has_calls:
                self._counts[_UNDONE] += 1
            return None
        if held.is_from_before:
            self._counts[FROM_BEFORE] += 1
        return Asked(held.conversation, held.messages, typed, variable, is_undone)


def _standing(document: sources.Document, history: Sequence[Happened]) -> list[as_run.Standing]:
    try:
        cells = document.whole() if document.is_whole else []
    except PluginError as error:
        raise ConfigError(f"The notebook could not be read: {error} Run this cell again.") from None
    line_up = as_run.in_editor if isinstance(document, sources.InEditor) else as_run.from_file
    return list(line_up(cells, history))


def _is_inserted(cell: Json) -> bool:
    return "nbagent" in cell.get("metadata", {})
