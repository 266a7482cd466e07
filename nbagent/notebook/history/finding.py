"""The exchanges that keys stand for: from memory, or after a restart, from the cells' outputs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence

from nbagent.history.branch import Exchange
from nbagent.history.conversation import Conversation
from nbagent.history.lineup import Found
from nbagent.history.records import Node
from nbagent.messages import Message
from nbagent.notebook.cell_text import typed_prompts
from nbagent.notebook.frontend.link import Link, PluginError
from nbagent.notebook.frontend.outline import Outline
from nbagent.notebook.history import entries, steps
from nbagent.notebook.history.entries import Entry, Unreadable, checksum
from nbagent.notebook.history.log import CellLog
from nbagent.results import Note
from nbagent.tools.saved_cells import HIDDEN_TAG
from nbagent.wording import first, plural

FIX = "Explain this error briefly, and give the corrected cell."

# So many cells' stored steps fit one message.
_AT_ONCE = 8
_UNTRUSTED = "Jupyter does not trust the output. Run the cell again, or use the command Trust Notebook"
_RESTARTED = "The kernel has restarted since this exchange, so variables that its calls made may be gone."
_EXTENDED = "Values, files or cells went with this prompt, and were not kept when the kernel restarted."
_EDITED = "The user has edited this prompt since it was answered."


class Finder:
    """For one prompt. With `restores`, outputs may be read; with `schemas_only`, not their tools' results."""

    def __init__(
        self, log: CellLog, link: Link, outline: Outline, *, restores: bool, schemas_only: bool
    ) -> None:
        self._link = link
        self._outline = outline
        self._restores = restores
        self._schemas_only = schemas_only
        self._restored = 0
        self._left_out: dict[str, list[int]] = {}
        # By key, the place and the entry of each prompt on screen, and of the output that shows most of it.
        self._prompts: dict[str, tuple[int, Entry]] = {}
        self._fullest: dict[str, tuple[int, Entry]] = {}
        for place, slot in enumerate(outline.slots):
            if not slot.histories:
                continue
            faults: list[str] = []
            for entry in log.shown(slot, faults):
                if entry.kind == "prompt":
                    self._prompts.setdefault(entry.key, (place, entry))
                    self._fullest.setdefault(entry.key, (place, entry))
                elif entry.resumes and slot.trusted and not slot.is_hidden:
                    self._fullest[entry.resumes] = (place, entry)
            if faults and place < outline.position:
                self._leave_out(place, faults[0])

    def find(
        self, keys: Sequence[str], conversation: Conversation, others: Iterable[Conversation]
    ) -> list[Found]:
        """Those that can be had and may be sent, in this order."""
        found: dict[str, Found] = {}
        # What is private never moves to a conversation that is not.
        for each in (conversation, *(each for each in others if conversation.private or not each.private)):
            if missing := [key for key in keys if key not in found]:
                held = each.tree.by_key()
                found |= {key: Found(held[key], each.tree) for key in missing if key in held}
        shown = [key for key in keys if not self._is_hidden(key, found.get(key))]
        found |= self._restore(
            [key for key in shown if key not in found and key in self._prompts], conversation
        )
        return [found[key] for key in shown if key in found]

    def notes(self) -> list[Note]:
        notes = []
        if self._restored:
            notes.append(
                Note(f"Restored {plural(self._restored, 'turn')} from the answers above.", "history")
            )
        for why, places in self._left_out.items():
            numbers = [str(place + 1) for place in sorted(set(places))]
            which = "the turn of cell" if len(numbers) == 1 else "the turns of cells"
            notes.append(Note(f"Left out {which} {first(', '.join(numbers), 60)}: {why}.", "warning"))
        return notes

    def _leave_out(self, place: int, why: str) -> None:
        self._left_out.setdefault(why, []).append(place)

    def _is_hidden(self, key: str, found: Found | None) -> bool:
        places = [self._prompts[key][0]] if key in self._prompts else []
        if found and found.exchange.prompt.cell in self._outline.places:
            places.append(self._outline.places[found.exchange.prompt.cell])
        for place in places:
            if place != self._outline.position and self._outline.slots[place].is_hidden:
                self._leave_out(place, f"it is marked {HIDDEN_TAG}")
                return True
        return False

    def _restore(self, keys: list[str], conversation: Conversation) -> dict[str, Found]:
        allowed = []
        for key in keys:
            place, entry = self._prompts[key]
            if why := self._why_not(place, entry):
                self._leave_out(place, why)
            else:
                allowed.append(key)
        found = {}
        for start in range(0, len(allowed), _AT_ONCE):
            batch = allowed[start : start + _AT_ONCE]
            ids = [self._outline.slots[self._fullest[key][0]].id for key in batch]
            try:
                stored = self._link.ask("stored", ids=ids)
            except PluginError:
                for key in allowed[start:]:
                    self._leave_out(self._prompts[key][0], "the plugin did not send it. Run this cell again")
                break
            for key, histories in zip(batch, stored, strict=True):
                try:
                    found[key] = Found(self._exchange(key, histories, conversation), None)
                except Unreadable as error:
                    self._leave_out(self._prompts[key][0], str(error))
        self._restored += len(found)
        return found

    def _why_not(self, place: int, entry: Entry) -> str:
        if not self._restores:
            return "it is from before the kernel started, and NBAgent.store_turns is off"
        if not self._outline.slots[place].trusted:
            return _UNTRUSTED
        return "it was private, so its output does not store it" if entry.private else ""

    def _exchange(self, key: str, histories: list[object], conversation: Conversation) -> Exchange:
        (place, asking), (_, fullest) = self._prompts[key], self._fullest[key]
        stored = (data for history in histories for data in entries.unchecked(history))
        whole = next((entries.checked(data) for data in stored if data.get("key") == fullest.key), None)
        if whole is None or whole.steps is None:
            raise Unreadable("its output does not store it")
        slot = self._outline.slots[place]
        replies = steps.as_messages(whole.steps, withhold=self._schemas_only and not whole.schemas_only)
        prompt = _prompt(asking, slot.source, made_calls=any(step.calls for step in whole.steps))
        # A fork's copy belongs to no cell.
        cell = slot.id if asking.conversation == conversation.id else None
        opening = Node(0, None, 0, prompt, cell, key=key, notebook=self._outline.notebook)
        return Exchange([opening, *(Node(at, at - 1, 0, message) for at, message in enumerate(replies, 1))])


def _prompt(entry: Entry, source: str, *, made_calls: bool) -> Message:
    """The prompt as its cell has it now, with what the model should know has been lost."""
    typed = typed_prompts(source)
    text = next((each for each in typed if checksum(each) == entry.asked), None)
    remarks = [_RESTARTED] if made_calls else []
    if entry.extended:
        remarks.append(_EXTENDED)
    if text is None and len(typed) == 1:
        text = typed[0]
        remarks.append(_EDITED)
    elif text is None:
        text = "[This prompt was made by code, and is no longer known.]"
    return dataclasses.replace(Message.user(text or FIX), addition=" ".join(remarks))
