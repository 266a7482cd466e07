"""Status reports: the `on_event` callback, `logging` and OpenTelemetry."""

from __future__ import annotations

import logging
import sys

from nbagent import events, privacy
from nbagent.events import Event, Observer
from nbagent.models.keys import redact

log = logging.getLogger("nbagent")


class Reporter:
    """Passes one run's events on. What is private is taken out of them first."""

    def __init__(self, on_event: Observer | None, *, private: bool, traced: bool) -> None:
        self._private = private
        self._on_event = on_event
        self._spans: Observer | None = None
        # Only a program that has set up OpenTelemetry has imported it, so nobody else pays for it.
        if traced and "opentelemetry.trace" in sys.modules:
            from nbagent.run.spans import Spans

            self._spans = Spans()

    def __call__(self, event: Event) -> None:
        logged = type(event) is not events.TextDelta and log.isEnabledFor(logging.INFO)
        if not (self._on_event or self._spans or logged):
            return
        shown = privacy.STORAGE.event(event, self._private)
        if shown is None:
            return
        _log(shown)
        for observer in (self._spans, self._on_event):
            try:
                if observer:
                    observer(shown)
            except Exception as error:
                log.warning("An observer raised %s.", type(error).__name__, exc_info=not self._private)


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
        log.debug("%s%.2000r", label, redact(detail))
