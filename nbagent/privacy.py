"""What leaves a private run. Results and events pass through here on their way to a view, a log or a file.

Each exit builds its copy from what may go, so a field or an event that is added later stays behind.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from nbagent import events
from nbagent.events import Event
from nbagent.messages import Image, Message, Opaque, ToolCall
from nbagent.results import Change, Note, Pending, RunResult, Step, ToolRecord, Turn


@dataclass(frozen=True, slots=True)
class Exit:
    """Names, counts and times go through every exit, and `blank` stands in for the rest.

    One that is `for_reader` also passes the answer, the notes, and which tools the provider ran.
    """

    for_reader: bool
    blank: str

    def result(self, result: RunResult) -> RunResult:
        """The result, without the content of whichever runs in it are private."""
        return self._result(result, result.private, keeps_answer=self.for_reader)

    def event(self, event: Event, private: bool, *, muted: bool = False) -> Event | None:
        """The event of a run that may be `private`; `None` if nothing of it may go.

        The words of a `muted` run are the result of a private run's tool.
        """
        match event:
            case events.TextDelta():
                return event if not private or (self.for_reader and not muted) else None
            case events.Nested(record, inner):
                is_private = private or bool(record.nested and record.nested.private)
                passed = self.event(inner, is_private, muted=private)
                return passed and replace(event, record=self._record(record, private), event=passed)
            case events.ToolStarted(record) | events.ToolFinished(record) if private or record.nested:
                return replace(event, record=self._record(record, private))
            case events.RunFinished(result):
                return replace(event, result=self._result(result, private, keeps_answer=self.for_reader))
            case _ if not private:
                return event
            case events.RunStarted():
                return replace(event, prompt=self.blank)
            case events.TurnStarted():
                return event
            case events.TurnFinished(turn):
                return replace(event, turn=self._turn(turn))
            case events.Retry():
                return replace(event, reason=self.blank)
            case events.Asking(pending):
                return replace(event, pending=self.pending(pending))
            case events.Notice() if self.for_reader:
                return event
        return None

    def pending(self, pending: Pending) -> Pending:
        """A private run's request, without its arguments and its question."""
        return Pending(pending.id, pending.kind, ToolCall(pending.call.id, pending.name), self.blank)

    def _result(self, result: RunResult, private: bool, *, keeps_answer: bool) -> RunResult:
        private = private or result.private
        steps = [passed for step in result.steps if (passed := self._step(step, private))]
        if not private:
            unchanged = all(new is old for new, old in zip(steps, result.steps, strict=True))
            return result if unchanged else replace(result, steps=steps)
        return RunResult(
            text=result.text if keeps_answer else "",
            output=result.output if keeps_answer else None,
            status=result.status,
            limit=result.limit,
            pending=result.pending and self.pending(result.pending),
            error=result.error_type,
            error_type=result.error_type,
            steps=steps,
            model=result.model,
            conversation=result.conversation,
            source=result.source,
            private=True,
            seconds=result.seconds,
        )

    def _step(self, step: Step, private: bool) -> Step | None:
        if isinstance(step, ToolRecord):
            return self._record(step, private)
        if not private:
            return step
        if isinstance(step, Note):
            return step if self.for_reader else None
        return self._turn(step)

    def _turn(self, turn: Turn) -> Turn:
        parts = turn.message.parts if self.for_reader else ()
        ran = tuple(Opaque({}, part.name) for part in parts if isinstance(part, Opaque))
        return replace(turn, message=Message("assistant", ran))

    def _record(self, record: ToolRecord, private: bool) -> ToolRecord:
        nested = record.nested and self._result(record.nested, private, keeps_answer=False)
        if not private:
            return record if nested is record.nested else replace(record, nested=nested)
        return ToolRecord(
            record.id,
            record.name,
            {},
            state=record.state,
            output=self.blank,
            images=tuple(Image("") for _ in record.images) if self.for_reader else (),
            approval=record.approval,
            seconds=record.seconds,
            nested=nested,
            withheld=True,
            changes=tuple(Change("", each.kind, "") for each in record.changes) if self.for_reader else (),
        )


DISPLAY = Exit(for_reader=True, blank="")
# For logs, spans, `on_event` and the results of an evaluation.
STORAGE = Exit(for_reader=False, blank="[private]")
