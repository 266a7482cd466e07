"""Status reports: the `on_event` callback, `logging` and OpenTelemetry."""

from __future__ import annotations

import dataclasses
import logging
import sys
from collections.abc import Callable

from nbagent import events
from nbagent.events import Event
from nbagent.messages import Message, ToolCall
from nbagent.results import Note, Pending, RunResult, Step, ToolRecord, Turn

log = logging.getLogger("nbagent")

HIDDEN = "[private]"


class Reporter:
    """Passes one run's events on. In a private run, it takes the content out of them first."""

    def __init__(self, on_event: Callable[[Event], object] | None, *, private: bool, traced: bool) -> None:
        self._private = private
        self._on_event = on_event
        self._spans: Callable[[Event], None] | None = None
        # Only a program that has set up OpenTelemetry has imported it, so nobody else pays for it.
        if traced and "opentelemetry.trace" in sys.modules:
            from nbagent.run.spans import Spans

            self._spans = Spans()

    def __call__(self, event: Event) -> None:
        logged = type(event) is not events.TextDelta and log.isEnabledFor(logging.INFO)
        if not (self._on_event or self._spans or logged):
            return
        shown = redacted(event) if self._private else _without_private_runs(event)
        if shown is None:
            return
        _log(shown)
        for observer in (self._spans, self._on_event):
            try:
                if observer:
                    observer(shown)
            except Exception as error:
                log.warning("An observer raised %s.", type(error).__name__, exc_info=not self._private)


def redacted(event: Event) -> Event | None:
    """The event with names, counts and times only; `None` if that leaves nothing."""
    replace = dataclasses.replace
    match event:
        case events.RunStarted():
            return replace(event, prompt=HIDDEN)
        case events.TurnStarted():
            return event
        case events.TurnFinished(turn):
            return replace(event, turn=_bare_turn(turn))
        case events.Retry():
            return replace(event, reason=HIDDEN)
        case events.ToolStarted(record) | events.ToolFinished(record):
            return replace(event, record=_bare_record(record))
        case events.Asking(pending):
            return replace(event, pending=_bare_pending(pending))
        case events.Nested(record, inner) if bare := redacted(inner):
            return replace(event, record=_bare_record(record), event=bare)
        case events.RunFinished(result):
            return replace(event, result=_bare_result(result))
    return None


def _without_private_runs(event: Event) -> Event | None:
    """The event, with what it holds of a private agent that runs as a tool redacted."""
    if type(event) is events.TextDelta:
        return event
    match event:
        case events.Nested(record, inner):
            shown = (
                redacted(inner) if record.nested and record.nested.private else _without_private_runs(inner)
            )
            return shown and dataclasses.replace(event, record=_screened(record), event=shown)
        case events.ToolFinished(record) if record.nested:
            return dataclasses.replace(event, record=_screened(record))
        case events.RunFinished(result):
            return dataclasses.replace(event, result=_screened_result(result))
    return event


def _screened(record: ToolRecord) -> ToolRecord:
    nested = record.nested and _screened_result(record.nested)
    return record if nested is record.nested else dataclasses.replace(record, nested=nested)


def _screened_result(result: RunResult) -> RunResult:
    if result.private:
        return _bare_result(result)
    steps = [_screened(step) if isinstance(step, ToolRecord) else step for step in result.steps]
    unchanged = all(new is old for new, old in zip(steps, result.steps, strict=True))
    return result if unchanged else dataclasses.replace(result, steps=steps)


def _bare_turn(turn: Turn) -> Turn:
    return dataclasses.replace(turn, message=Message.assistant())


def _bare_record(record: ToolRecord) -> ToolRecord:
    nested = record.nested and _bare_result(record.nested)
    kept = {name: getattr(record, name) for name in ("state", "approval", "seconds")}
    return ToolRecord(record.id, record.name, {}, output=HIDDEN, nested=nested, **kept)


def _bare_pending(pending: Pending) -> Pending:
    return dataclasses.replace(pending, call=ToolCall(pending.call.id, pending.name), question=HIDDEN)


def _bare_result(result: RunResult) -> RunResult:
    steps: list[Step] = [
        _bare_turn(step) if isinstance(step, Turn) else _bare_record(step)
        for step in result.steps
        if not isinstance(step, Note)
    ]
    pending = result.pending and _bare_pending(result.pending)
    error = result.error and result.error.partition(":")[0]
    return dataclasses.replace(
        result,
        text="",
        output=None,
        messages=[],
        steps=steps,
        pending=pending,
        error=error,
        _continuation=None,
    )


def _log(event: Event) -> None:
    """Names, counts and times at INFO; prompts, arguments and results only at DEBUG."""
    detail = ""
    match event:
        case events.RunStarted(prompt, model):
            status, detail = f"run started on {model}", prompt
        case events.TurnFinished(turn):
            status = f"{turn.model} replied in {turn.seconds:.2f} s, {turn.usage.total_tokens} tokens"
        case events.Retry(reason, attempt, wait):
            status, detail = f"retry {attempt} in {wait:.1f} s", reason
        case events.ToolStarted(record):
            status, detail = f"tool {record.name!r:.80} started", record.arguments
        case events.ToolFinished(record):
            status, detail = f"tool {record.name!r:.80} finished: {record.state}", record.output
        case events.Asking(pending):
            status = f"waiting for a person: {pending.kind} for {pending.name!r:.80}"
        case events.RunFinished(result):
            status, detail = f"run finished: {result.status}, {result.turns} turns", result.reason
        case _:
            return
    label = f"[{event.source}] " if event.source else ""
    log.info("%s%s", label, status, extra={"source": event.source, "event_type": event.type})
    if detail:
        log.debug("%s%.2000r", label, detail)
