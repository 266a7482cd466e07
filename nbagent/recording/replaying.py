"""A model that answers from a recording, and records what the real one says."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from nbagent import errors
from nbagent.errors import BadReplyError, ContextOverflowError, ProviderError, RefusalError
from nbagent.events import Event, Notice, ReasoningDelta, Reply, Retry, TextDelta
from nbagent.models.base import Model, Request, Wrapper, streaming
from nbagent.models.catalog import names_of
from nbagent.recording.entries import Counts, Failure, RecordedReply
from nbagent.recording.matching import Outline
from nbagent.recording.tape import Tape
from nbagent.results import Note
from nbagent.usage import Usage

_LOCAL = "local"
_NO_MODEL = (errors.ModelUnavailableError, errors.AuthError, errors.ProviderConnectionError)


class Recorded(Wrapper):
    """Replays what the recording has, and asks `model` for the rest. Without `writes`, it records nothing."""

    def __init__(self, model: Model, recording: Tape, *, writes: bool = True) -> None:
        super().__init__(model)
        self.recorded_in = recording
        self._writes = writes
        self._answered: str | None = None

    @property
    def name(self) -> str:
        """After a replay, the weights that really answered."""
        return self._answered or self.model.name

    def stream(self, request: Request) -> Iterator[Event]:
        recording = self.recorded_in
        outline = recording.matcher.outline(request)
        found = self._find(outline)
        if found and (recording.mode == "replay" or (not request.fresh and _is_lasting(found))):
            recording.mark_used(found)
            if found.request.cells.partition(".")[0] != request.cells_digest.partition(".")[0]:
                yield Notice(Note("This reply was recorded when the code above was different.", "recording"))
            yield from self._replay(found)
        elif recording.mode == "replay":
            from nbagent.recording import misses

            raise misses.of_request(recording, names_of(self.model)[0], request, outline)
        elif not recording.takes_model(self.model):
            if request.messages and request.messages[-1].role == "user":
                yield Notice(Note(self._unrecorded(), "recording"))
            yield from self._live(request)
        else:
            writes = self._writes and recording.is_writable and not request.private
            try:
                yield from self._record(request, outline) if writes else self._live(request)
            except _NO_MODEL as error:
                # A reader may never have needed a model until this request, and would not know why now.
                if not found and not request.private and recording.came_with_replies_of(self.model):
                    from nbagent.recording import misses

                    error.args = (f"{misses.why_a_model_is_needed(recording, request)}\n\n{error}",)
                raise

    def __repr__(self) -> str:
        return f"{self.recorded_in!r}.wrap({self.model!r})"

    def _find(self, outline: Outline) -> RecordedReply | None:
        names = names_of(self.model)
        # Named weights also match the replies that they gave when they were asked for as plain `local`.
        candidates = [*names, _LOCAL] if names[0].startswith(f"{_LOCAL}:") else names
        for ids in self.recorded_in.spellings(outline):
            for name in candidates:
                found = self.recorded_in.find_reply(ids, name)
                if found and (name in names or found.model == names[0]):
                    return found
        return None

    def _replay(self, found: RecordedReply) -> Iterator[Event]:
        self._answered = found.model
        for attempt, counts in enumerate(found.retried, 1):
            yield Retry("replayed from the recording", attempt, usage=counts.usage(), replayed=True)
        yield from map(Notice, found.notes)
        usage = found.usage.usage() if found.usage else None
        if found.error:
            yield Notice(Note(f"The {found.error.type} is replayed. --fresh asks the model.", "recording"))
            error = getattr(errors, found.error.type)(
                found.error.text, status=found.error.status, retryable=False, usage=usage
            )
            error.replayed = True
            raise error
        assert found.message
        if found.message.reasoning:
            yield ReasoningDelta(found.message.reasoning)
        if found.message.text:
            yield TextDelta(found.message.text)
        yield Reply(found.message, usage or Usage(), found.stop, replayed=True)

    def _live(self, request: Request) -> Iterator[Event]:
        self._answered = None
        with streaming(self.model, request) as events:
            yield from events

    def _record(self, request: Request, outline: Outline) -> Iterator[Event]:
        asked = names_of(self.model)[0]
        retried: list[Counts] = []
        notes: list[Note] = []

        def keep(usage: Usage | None, *, replace: bool, **outcome: Any) -> RecordedReply:
            name = self.model.name
            entry = RecordedReply(
                name,
                outline.ids,
                "" if asked == name else asked,
                usage=Counts.of(usage) if usage else None,
                retried=tuple(retried),
                notes=tuple(notes),
                **outcome,
            )
            held = self.recorded_in.keep_entry(entry, outline, replace=replace)
            return held if isinstance(held, RecordedReply) else entry

        self._answered = None
        try:
            with streaming(self.model, request) as events:
                for event in events:
                    if isinstance(event, Retry) and event.usage:
                        retried.append(Counts.of(event.usage))
                    elif isinstance(event, Notice) and event.note.stable:
                        notes.append(event.note)
                    elif isinstance(event, Reply):
                        held = keep(
                            event.usage, replace=request.fresh, message=event.message, stop=event.stop
                        )
                        # If two equal requests ran at once, both go on with the reply that was recorded.
                        event = dataclasses.replace(
                            event, message=held.message or event.message, stop=held.stop
                        )
                        if failure := self.recorded_in.failure:
                            text = f"Recording failed, so the latest replies are only in memory. {failure}"
                            yield Notice(Note(text, "warning"))
                    yield event
        except ProviderError as error:
            if lasting := _as_failure(error):
                keep(error.usage, replace=False, error=lasting)
            raise

    def _unrecorded(self) -> str:
        recording = self.recorded_in
        return (
            f"{self.model.name} runs live and is not recorded: {recording.path.name} was made with "
            f"{', '.join(sorted(recording.models))}. To add it, open the recording with --any-model "
            "(any_model=True), or run `nbagent record NOTEBOOK`."
        )


def _as_failure(error: ProviderError) -> Failure | None:
    """The error as it is recorded, if the request itself caused it. A refused key, for one, is not."""
    for kind in (ContextOverflowError, RefusalError, BadReplyError):
        if isinstance(error, kind) and not error.retryable:
            return Failure(kind.__name__, str(error), error.status)  # type: ignore[arg-type]
    return None


def _is_lasting(found: RecordedReply) -> bool:
    """Outside replay mode, a refusal or a bad reply is worth another try. An overflow is not."""
    return found.error is None or found.error.type == "ContextOverflowError"
