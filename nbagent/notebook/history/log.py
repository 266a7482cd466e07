"""What each cell did to the conversations: as this kernel saw it, or else as the cell's output says."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from nbagent.history.conversation import Conversation
from nbagent.history.records import Node, new_key
from nbagent.history.tree import Tree
from nbagent.messages import Json
from nbagent.notebook.cell_text import typed_prompts
from nbagent.notebook.cells import Cells
from nbagent.notebook.frontend.outline import Outline, Outlines, Slot
from nbagent.notebook.history import entries, steps
from nbagent.notebook.history.entries import Entry, Unreadable, checksum
from nbagent.notebook.history.order import TOP, Before, Order, Placed
from nbagent.render.outputs import plain
from nbagent.render.text import transcript
from nbagent.results import RunResult


@dataclass(slots=True)
class _LastRun:
    """What a cell did when it last ran. The source is unknown if that is learnt from a saved conversation."""

    source: str | None
    entries: list[Entry]


@dataclass(slots=True)
class _Sightings:
    """What the branches of one tree have shown: the exchanges without a cell, and what followed what."""

    loose: dict[str, None] = field(default_factory=dict)
    before: dict[str, Before | None] = field(default_factory=dict)


class CellLog:
    def __init__(self, cells: Cells, outlines: Outlines) -> None:
        self._cells = cells
        self._outlines = outlines
        self._last_runs: dict[str | None, _LastRun] = {}
        self._execution: object = None
        self._entered: list[Entry] = []
        self._changes: dict[str, tuple[str | None, Entry]] = {}
        self._sightings: weakref.WeakKeyDictionary[Tree, _Sightings] = weakref.WeakKeyDictionary()
        self._checked: dict[str, Entry] = {}
        # By conversation, `Entry.chained` over all that ran. Without cell ids, that is the notebook's order.
        self._chains: dict[str, int] = {}

    # Writing

    def begin(self, kind: Any, conversation: str, **fields: Any) -> Entry:
        """An entry of the running cell, which is not entered yet."""
        source = self._cells.running.source
        return Entry(
            kind, conversation, new_key(), source=checksum(source), typed="%agent" in source, **fields
        )

    def chain_above(self, conversation: str) -> int | None:
        """What an answer in the running cell follows on screen; `None` if that cannot be known."""
        outline = self._outlines.current()
        if outline is None:
            return None if self._cells.running.id else self._chains.get(conversation, 0)
        shown = [
            entry
            for slot in outline.slots[: outline.position]
            if slot.histories
            for entry in self.shown(slot)
            if not entry.typed or "%agent" in slot.source
        ]
        chain = 0
        for entry in (*shown, *self._of_running_cell()):
            if entry.conversation == conversation:
                chain = entry.chained(chain)
        return chain

    def enter(self, entry: Entry, result: RunResult | None = None, *, store: bool = False) -> Json:
        """Note what the running cell did, and give the metadata for its output. `result` is what that shows.

        A run that goes on from a button is entered again, for the same output.
        """
        if result:
            mark = entries.mark_of(f"{entry.asked} {plain(transcript(result))}")
            entry = dataclasses.replace(entry, mark=mark, private=result.private)
        if self._cells.running.source and entry.key not in [each.key for each in self._of_running_cell()]:
            self._entered.append(entry)
            self._chains[entry.conversation] = entry.chained(self._chains.get(entry.conversation, 0))
        if entry.kind == "change":
            self._changes[entry.key] = (self._cells.running.id, entry)
        self._checked[f"{entry.key} {entry.mark}"] = entry
        if result and store and not result.private:
            entry = dataclasses.replace(entry, steps=steps.of_result(result))
        return entries.as_metadata(entry)

    def earlier(self, conversation: str) -> list[Entry]:
        """The prompts of the running cell's last run, which this run replaces."""
        last = self._last_runs.get(self._cells.running.id)
        found = last.entries if last and not self._of_running_cell() else []
        return [each for each in found if each.kind == "prompt" and each.conversation == conversation]

    def keep_earlier(self, kept: Iterable[Entry]) -> None:
        """The running cell adds to these entries of its last run, and does not replace them."""
        self._of_running_cell()[:0] = kept

    def cell_ended(self, *, failed: bool) -> None:
        running, entered = self._cells.running, self._of_running_cell()
        last = self._last_runs.get(running.id)
        if not running.id or not (entered or last or "%agent" in running.source):
            return
        if failed and not entered and typed_prompts(running.source):
            # A prompt that got no reply leaves the earlier exchange where it was.
            if last:
                last.source = running.source
        else:
            self._last_runs[running.id] = _LastRun(running.source, entered)

    def _of_running_cell(self) -> list[Entry]:
        if (execution := self._cells.running.execution) != self._execution:
            self._execution, self._entered = execution, []
        return self._entered

    # Reading

    def shown(self, slot: Slot, faults: list[str] | None = None) -> list[Entry]:
        """The entries in a cell's outputs, without their steps. `faults` collects why any cannot be read."""
        found = []
        for history in slot.histories:
            try:
                for data in entries.unchecked(history):
                    name = f"{data.get('key')} {data.get('mark', 0)}"
                    if name not in self._checked:
                        self._checked[name] = entries.checked(data)
                    found.append(self._checked[name])
            except Unreadable as error:
                if faults is not None:
                    faults.append(str(error))
        return found

    def order(self, conversation: Conversation, outline: Outline) -> Order:
        tree, running = conversation.tree, self._cells.running.id
        tree.give_keys()
        self.note_taken_back(conversation)
        sightings = self._look_at(conversation, outline)
        standing: list[Placed] = []
        unknown: list[Placed] = []
        for place, slot in enumerate(outline.slots):
            if not slot.source and slot.id != running:
                continue
            own = self._of_running_cell() if slot.id == running else self._of_cell(slot)
            for entry in (each for each in own if each.conversation == conversation.id):
                stands = slot.id == running or entry.fits(slot.source)
                placed = Placed(place if stands else TOP, slot.id, entry)
                if entry.kind == "change" and entry.key not in self._changes:
                    if not slot.trusted:
                        continue
                    unknown.append(placed)
                if stands:
                    standing.append(placed)
        changes = [
            Placed(_place_of(entry, cell, outline), cell, entry)
            for cell, entry in self._changes.values()
            if entry.conversation == conversation.id
        ]
        brought = {key for each in (*unknown, *changes) for key in each.entry.brings}
        loose = [key for key in sightings.loose if key not in brought]
        return Order(standing, [*unknown, *changes], loose, sightings.before)

    def note_taken_back(self, conversation: Conversation) -> str | None:
        """Enter an undo or a reset from the panel or from Python, which has no cell. Gives its key."""
        if not (keys := conversation.tree.collect_taken_back()):
            return None
        entry = Entry("change", conversation.id, new_key(), removes=tuple(keys))
        self._changes[entry.key] = (None, entry)
        return entry.key

    def forget_change(self, key: str | None) -> None:
        """What that entry took back counts again."""
        self._changes.pop(key or "", None)

    def keys_on_screen(self) -> dict[str, list[str]]:
        """By conversation, the exchanges that the notebook's outputs name."""
        outline = self._outlines.current()
        found: dict[str, list[str]] = {}
        for slot in outline.slots if outline else ():
            for entry in self.shown(slot):
                found.setdefault(entry.conversation, []).extend(entry.brings)
                if entry.kind == "prompt":
                    found[entry.conversation].append(entry.key)
        return found

    def known_keys(self, conversation: str) -> list[str]:
        """Every exchange of the conversation that some cell stands for, or did."""
        ran = (entry for last in self._last_runs.values() for entry in last.entries)
        own = [each.key for each in ran if each.kind == "prompt" and each.conversation == conversation]
        return [*own, *self.keys_on_screen().get(conversation, ())]

    def _of_cell(self, slot: Slot) -> Sequence[Entry]:
        """Outputs say what counts. Where they name nothing new, the kernel may know more than they do."""
        if slot.kind != "code":
            return ()
        shown, last = self.shown(slot), self._last_runs.get(slot.id)
        if last is None or not {each.key for each in shown} <= {each.key for each in last.entries}:
            return shown
        if last.source is None:
            return shown or last.entries
        return last.entries if shown or last.source == slot.source else ()

    def _look_at(self, conversation: Conversation, outline: Outline) -> _Sightings:
        """Learn from the current branch what no cell has told: it may have been loaded from a file."""
        sightings = self._sightings.setdefault(conversation.tree, _Sightings())
        prompts = conversation.tree.branch().prompts()
        # A notebook that was renamed is known by its cells.
        ours = {
            outline.notebook,
            *(node.notebook for node in prompts if node.cell and node.cell in outline.places),
        }
        unseen = {node.cell for node in prompts} - self._last_runs.keys()
        before: Before | None = None
        for node in prompts:
            key = str(node.key)
            if node.cell is None or (node.cell in unseen and node.notebook not in ours):
                sightings.loose[key] = None
            elif node.cell in unseen:
                self._learn(conversation, node)
            if key not in sightings.loose or key not in sightings.before:
                sightings.before[key] = before
            before = Before(key, None if key in sightings.loose else node.cell)
        return sightings

    def _learn(self, conversation: Conversation, prompt: Node) -> None:
        last = self._last_runs.setdefault(prompt.cell, _LastRun(None, []))
        last.entries.append(Entry("prompt", conversation.id, str(prompt.key), typed=True))


def _place_of(change: Entry, cell: str | None, outline: Outline) -> int:
    place = outline.places.get(cell, TOP)
    if place == TOP or outline.slots[place].kind != "code" or not change.fits(outline.slots[place].source):
        return TOP
    return place
