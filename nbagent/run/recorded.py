"""A run's use of a recording: its models, what a person answers, and the results of replayed tools."""

from __future__ import annotations

import dataclasses
import json
from typing import TYPE_CHECKING, Any

from nbagent.messages import ToolCall
from nbagent.models.base import Model
from nbagent.recording.entries import Answered, Returned
from nbagent.recording.replaying import Recorded
from nbagent.results import Note, Pending, ToolRecord
from nbagent.run.approvals import Answer, Approve, Deny

if TYPE_CHECKING:
    from nbagent.recording.recording import Recording
    from nbagent.run.state import Run

_MOST_VALUE_CHARS = 1_000_000


class RunRecorder:
    """A run that is private, or whose model the file does not take, writes nothing; nor do its agents."""

    def __init__(self, run: Run, recording: Recording, outer: RunRecorder | None) -> None:
        self.recording = recording
        self._run = run
        allowed = outer is None or outer.recording is not recording or outer._writes
        self._writes: bool = (
            allowed
            and recording.mode != "replay"
            and not run.settings.private
            and recording._takes(run.settings.model)
        )
        self._asked: list[str] = []

    def wrap(self, model: Model) -> Model:
        if hasattr(model, "recorded_in"):
            return model
        return Recorded(model, self.recording, writes=self._writes)

    def _asking(self, pending: Pending) -> Answered:
        """The entry for this asking, as yet unanswered. A cell that is run again takes its old place."""
        if known := self.recording._askings.get(pending.id):
            return known
        id = self._id(pending.call, "" if pending.kind == "approval" else pending.question)
        self._asked.append(id)
        cell = self._run.lineage[-1].cell
        asker = (cell, self._asked.count(id)) if cell else object()
        askers = self.recording._askers.setdefault(id, [])
        if asker not in askers:
            askers.append(asker)
        asking = Answered(id, pending.question, "none", repeat=askers.index(asker))
        return self.recording._askings.setdefault(pending.id, asking)

    def _recall_answer(self, pending: Pending) -> Answer | None:
        if self.recording.mode != "replay" or not (found := self._answered(self._asking(pending))):
            return None
        self.recording._use(found)
        if found.answer in ("approve", "always"):
            return Approve(found.answer == "always", found.args)
        return Deny(found.text) if found.answer == "deny" else found.text if found.answer == "text" else None

    def _keep_answer(self, pending: Pending, answer: Answer | None) -> None:
        if not self._writes:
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
            self.recording._use(found)
        # Silence replaces no answer. It is kept only where an earlier asking's answer would stand in for it.
        elif answer is not None or (found and found.repeat < asking.repeat):
            self.recording._keep(entry)

    def _recall_result(self, call: ToolCall) -> Returned | None:
        """`None` lets the tool run."""
        recording, settings = self.recording, self._run.settings
        if settings.fresh and recording.mode != "replay":
            return None
        found = recording._find(Returned(self._id(call), call.name).key)
        if isinstance(found, Returned):
            recording._use(found)
            return found if found.value or not found.partial else None
        if recording.mode == "replay":
            from nbagent.recording import misses

            raise misses.of_result(recording, ToolCall("", call.name, "…") if settings.private else call)
        return None

    def _keep_result(self, call: ToolCall, record: ToolRecord, *, whole: bool) -> None:
        if not self._writes:
            return
        # Under schemas_only, the values that the model may not see stay out of the file too.
        value = () if self._run.settings.schemas_only else _storable(record.value)
        entry = Returned(
            self._id(call), call.name, record.output, record.is_error, record.images, value, not whole
        )
        if entry.partial and not value:
            text = f"{call.name} will run in a replay too, since its result cannot be stored as JSON."
            self._run.note(Note(text, "recording"))
            entry = Returned(entry.id, entry.name, partial=True)
        if self.recording._find(entry.key) == entry:
            self.recording._use(entry)
        else:
            self.recording._keep(entry)

    def _answered(self, asking: Answered) -> Answered | None:
        for repeat in range(asking.repeat, -1, -1):
            found = self.recording._find(dataclasses.replace(asking, repeat=repeat).key)
            if isinstance(found, Answered):
                return found
        return None

    def _id(self, call: ToolCall, question: str = "") -> str:
        run = self._run
        return self.recording._matcher.call_id(
            run.conversation.messages, call, run.settings._sample, question
        )


def _storable(value: Any) -> tuple[Any, ...]:
    """A copy of the value, if JSON gives it back as it is."""
    try:
        text = json.dumps(value, allow_nan=False)
        copy = json.loads(text)
        return (
            (copy,) if len(text) <= _MOST_VALUE_CHARS and type(copy) is type(value) and copy == value else ()
        )
    except (TypeError, ValueError, RecursionError):
        return ()
