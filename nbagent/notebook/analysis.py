"""The notebook as it stands, with each exchange at its cell: what `%agent export FILE.ipynb` writes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from nbagent.errors import ConfigError
from nbagent.history.branch import Exchange
from nbagent.history.conversation import Conversation
from nbagent.lab.analysis import nodes
from nbagent.lab.analysis.plain_notebook import Asked, Entry
from nbagent.lab.analysis.work import Writer
from nbagent.messages import Json
from nbagent.notebook.cell_text import is_only_prompt, result_variables, typed_prompts
from nbagent.notebook.chronicle import Happened
from nbagent.notebook.document import sources
from nbagent.notebook.frontend.link import PluginError
from nbagent.notebook.kernel import KernelState
from nbagent.tools import builtins
from nbagent.tools.definition import Tool
from nbagent.tools.saved_cells import joined
from nbagent.wording import plural


@dataclass(frozen=True, slots=True)
class _Held:
    conversation: Conversation
    exchange: Exchange
    is_on_branch: bool


def writer(state: KernelState) -> Writer:
    namespace = state.shell.user_ns

    def tools() -> dict[str, Tool]:
        return {"python": builtins.python(), **state.settings().tools.by_name()}

    return Writer(namespace, namespace.keys() - state.chronicle.variables, tools)


class Analysis:
    """Of every conversation, or `only` one. `notes` are for the user; `origin` names the cells' source."""

    def __init__(self, state: KernelState, only: str | None) -> None:
        self.entries: list[Entry] = []
        self.notes: list[str] = []
        self._state, self._only = state, only
        self._private = self._unanswered = 0
        for id in {*state.conversations, *state.placing.log.keys_on_screen()}:
            state.placing.follow_cells(id, whole=True)
        self._held = _exchanges(state)
        cells = list(self._cells())
        placed = {key for _, ran in cells for key in (ran.keys if ran else ())}
        by_cell: dict[str | None, list[str]] = {}
        ids = {cell.get("id") for cell, _ in cells}
        for key, held in self._held.items():
            if held.is_on_branch and key not in placed:
                asked_in = held.exchange.prompt.cell
                by_cell.setdefault(asked_in if asked_in in ids else None, []).append(key)
        loaded = by_cell.pop(None, [])
        for cell, ran in cells:
            keys = [*by_cell.get(cell.get("id"), ()), *(ran.keys if ran else ())]
            if loaded and (keys or typed_prompts(joined(cell["source"]))):
                keys, loaded = [*loaded, *keys], []  # Turns from a file come before those asked here.
            self.entries.append(self._entry(cell, ran, keys))
        self.entries.append(Entry(None, list(filter(None, map(self._asked, loaded)))))
        if self._private:
            self.notes.append(f"Left out as private, with any code: {plural(self._private, 'turn')}.")
        if self._unanswered:
            self.notes.append(
                f"Left out, with no answer in a conversation: {plural(self._unanswered, 'prompt')}."
            )

    def _cells(self) -> Iterator[tuple[Json, Happened | None]]:
        """From the editor; else from the saved file, brought up to date by what ran; else only what ran."""
        state = self._state
        document, ran = state.access.document(), state.chronicle.cells
        self.origin = document.origin
        try:
            cells = document.whole() if document.is_whole else []
        except PluginError as error:
            raise ConfigError(f"The notebook could not be read: {error} Run this cell again.") from None
        is_live = isinstance(document, sources.InEditor)
        places = {cell["id"]: at for at, cell in enumerate(cells) if cell.get("id")}
        matched: dict[int, Happened] = {}
        unsaved: dict[int, list[Happened]] = {}
        last = -1
        for each in ran:
            alike = (
                at for at, cell in enumerate(cells) if joined(cell["source"]).strip() == each.source.strip()
            )
            at = places.get(each.id) if each.id else next((at for at in alike if at not in matched), None)
            if at is not None:
                matched[last := at] = each
            elif not is_live:
                unsaved.setdefault(last, []).append(each)
        for at in range(-1, len(cells)):
            if at >= 0:
                found = matched.get(at)
                is_old = found and not is_live and found.source.strip() != joined(cells[at]["source"]).strip()
                yield (_as_cell(found) if found and is_old else cells[at]), found
            yield from ((_as_cell(each), each) for each in unsaved.get(at, ()))

    def _entry(self, cell: Json, ran: Happened | None, keys: list[str]) -> Entry:
        source = joined(cell["source"]) if cell["cell_type"] == "code" else ""
        prompts, variables = typed_prompts(source), result_variables(source)
        # What is typed stands for what was sent only if the cell is as it ran, and asked each prompt once.
        is_as_asked = ran is not None and ran.source.strip() == source.strip() and len(prompts) <= len(keys)
        typed = dict(zip(keys, prompts, strict=False)) if is_as_asked else {}
        names = dict(zip(keys, variables, strict=False))
        asked = [self._asked(key, typed.get(key, ""), names.get(key, "")) for key in keys]
        self._unanswered += 0 if keys else len(prompts)
        return Entry(
            None if is_only_prompt(source) else cell,
            list(filter(None, asked)),
            failed=bool(ran and ran.failed and ran.source.strip() == source.strip()),
            may_be_copy=ran is None or "nbagent" in cell.get("metadata", {}),
            lost=list(filter(None, variables)),
        )

    def _asked(self, key: str, typed: str = "", variable: str = "") -> Asked | None:
        displaced = self._state.displaced
        if (held := self._held.get(key)) is None:
            id, messages = self._state.chronicle.forgotten.get(key, ("", []))
            return Asked(id, messages, typed, variable) if messages and self._only in (None, id) else None
        if self._only not in (None, held.conversation.id):
            return None
        if held.conversation.private:
            self._private += 1
            return None
        is_undone = not held.is_on_branch and key in displaced.undone
        if is_undone and not displaced.of(key):
            return None
        return Asked(held.conversation.id, held.exchange.messages, typed, variable, is_undone)


def _exchanges(state: KernelState) -> dict[str, _Held]:
    """By key. Where a fork has a copy, the one that is on a branch counts, and then the first."""
    found: dict[str, _Held] = {}
    for conversation in state.conversations.values():
        conversation.tree.give_keys()
        for exchange in conversation.tree.branch().exchanges():
            found.setdefault(str(exchange.prompt.key), _Held(conversation, exchange, True))
    for conversation in state.conversations.values():
        for key, exchange in conversation.tree.by_key().items():
            found.setdefault(key, _Held(conversation, exchange, False))
    return found


def _as_cell(ran: Happened) -> Json:
    return {**nodes.code(ran.source), "id": ran.id}
