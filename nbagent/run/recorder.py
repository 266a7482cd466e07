"""A run's use of a recording: its models, what a person answers, and the results of replayed tools."""

from __future__ import annotations

import dataclasses
import json

from nbagent.history.conversation import Conversation
from nbagent.messages import ToolCall
from nbagent.models.base import Model
from nbagent.policy import Answer, Approve, Deny
from nbagent.recording.entries import Answered, Returned
from nbagent.recording.replaying import Recorded
from nbagent.recording.tape import Tape
from nbagent.results import Note, Pending, ToolRecord
from nbagent.settings import Settings

_MOST_VALUE_CHARS = 1_000_000


class Recorder:
    """A run that is private, or whose model the file does not take, writes nothing; nor do its agents."""

    def __init__(
        self,
        settings: Settings,
        conversation: Conversation,
        sample: int,
        cell: str | None,
        outer: Recorder | None,
    ) -> None:
        self.recording: Tape = settings.recording
        self._settings = settings
        self._conversation = conversation
        self._sample = sample
        self._cell = cell
        allowed = outer is None or outer.recording is not self.recording or outer.writes
        self.writes: bool = (
            allowed
            and self.recording.is_writable
            and not settings.private
            and self.recording.takes_model(settings.model)
        )
        self._asked: list[str] = []

    def wrap(self, model: Model) -> Model:
        if hasattr(model, "recorded_in"):
            return model
        return Recorded(model, self.recording, writes=self.writes)

    def _asking(self, pending: Pending) -> Answered:
        """The entry for this asking, as yet unanswered. A cell that is run again takes its old place."""
        if known := self.recording.known_asking(pending.id):
            return known
        id = self._id(pending.call, "" if pending.kind == "approval" else pending.question)
        self._asked.append(id)
        asker = (self._cell, self._asked.count(id)) if self._cell else object()
        return self.recording.place_of_asking(pending.id, Answered(id, pending.question, "none"), asker)

    def recall_answer(self, pending: Pending) -> Answer | None:
        if self.recording.is_writable or not (found := self._answered(self._asking(pending))):
            return None
        self.recording.mark_used(found)
        if found.answer in ("approve", "always"):
            return Approve(found.answer == "always", found.args)
        if found.answer == "deny":
            return Deny(found.text)
        return found.text if found.answer == "text" else None

    def keep_answer(self, pending: Pending, answer: Answer | None) -> None:
        if not self.writes:
            return
        entry = asking = self._asking(pending)
        if isinstance(answer, Approve):
            entry = dataclasses.replace(
                asking, answer="always" if answer.always else "approve", args=answer.args
            )
        elif isinstance(answer, Deny):
            entry = dataclasses.replace(asking, answer="deny", text=answer.reason)
        elif answer is not None:
            entry = dataclasses.replace(asking, answer="text", text=answer)
        found = self._answered(asking)
        if found and (found.answer, found.text, found.args) == (entry.answer, entry.text, entry.args):
            self.recording.mark_used(found)
        # Silence replaces no answer. It is kept only where an earlier asking's answer would stand in for it.
        elif answer is not None or (found and found.repeat < asking.repeat):
            self.recording.keep_entry(entry)

    def recall_result(self, call: ToolCall) -> Returned | None:
        """`None` lets the tool run."""
        recording, settings = self.recording, self._settings
        if settings.fresh and recording.mode != "replay":
            return None
        found = recording.find_entry(Returned(self._id(call), call.name).key)
        if isinstance(found, Returned):
            recording.mark_used(found)
            return found if found.value or not found.partial else None
        if recording.mode == "replay":
            from nbagent.recording import misses

            raise misses.of_result(recording, ToolCall("", call.name, "…") if settings.private else call)
        return None

    def keep_result(self, call: ToolCall, record: ToolRecord, *, whole: bool) -> list[Note]:
        """Gives what the person should know about it."""
        notes: list[Note] = []
        if not self.writes:
            return notes
        # Under schemas_only, the values that the model may not see stay out of the file too.
        value = () if self._settings.schemas_only else _storable(record.value)
        entry = Returned(
            self._id(call), call.name, record.output, record.is_error, record.images, value, not whole
        )
        if entry.partial and not value:
            text = f"{call.name} will run in a replay too, since its result cannot be stored as JSON."
            notes.append(Note(text, "recording"))
            entry = Returned(entry.id, entry.name, partial=True)
        if self.recording.find_entry(entry.key) == entry:
            self.recording.mark_used(entry)
        else:
            self.recording.keep_entry(entry)
        return notes

    def _answered(self, asking: Answered) -> Answered | None:
        for repeat in range(asking.repeat, -1, -1):
            found = self.recording.find_entry(dataclasses.replace(asking, repeat=repeat).key)
            if isinstance(found, Answered):
                return found
        return None

    def _id(self, call: ToolCall, question: str = "") -> str:
        return self.recording.matcher.call_id(self._conversation.tree.branch(), call, self._sample, question)


def _storable(value: object) -> tuple[object, ...]:
    """A copy of the value, if JSON gives it back as it is."""
    try:
        text = json.dumps(value, allow_nan=False)
        copy = json.loads(text)
        return (
            (copy,) if len(text) <= _MOST_VALUE_CHARS and type(copy) is type(value) and copy == value else ()
        )
    except (TypeError, ValueError, RecursionError):
        return ()
