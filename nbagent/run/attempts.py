"""The attempts at one request: a note for each retry, and what is left of them if the last one fails."""

from __future__ import annotations

from nbagent import events
from nbagent.errors import BadReplyError, ProviderConnectionError, ProviderError, RefusalError
from nbagent.events import Event, Reply
from nbagent.messages import Message, estimate_tokens
from nbagent.models.base import Request
from nbagent.models.keys import redact
from nbagent.models.prices import priced
from nbagent.results import Note
from nbagent.run.run import Run
from nbagent.usage import Estimate, Usage


class Attempts:
    """Give `observe` each event of the model."""

    def __init__(self, run: Run, request: Request) -> None:
        self._run = run
        self._request = request
        self._said: list[str] = []
        self._thought_chars = 0
        self._said_before = ""
        self._unreported: list[Usage] = []
        # By the place of its note among the run's steps.
        self._retries: dict[int, events.Retry] = {}

    def observe(self, event: Event) -> None:
        """Enter what a model reports in the trace, and tell the observers."""
        if type(event) is events.TextDelta:  # Nearly every event is one, so it is told apart first.
            self._said.append(event.text)
        elif isinstance(event, events.ReasoningDelta):
            self._thought_chars += len(event.text)
        elif isinstance(event, events.Notice):
            note = self._run.add_note(event.note)
            # The wait is long, and a result's notes show only after it.
            if note.kind == "download" and not self._run.is_watched:
                self._run.host.remark(note.text)
        elif isinstance(event, events.Retry):
            self._retry(event)
        self._run.emit(event)

    def give_up(self, error: ProviderError, seconds: float) -> None:
        """Account for the last attempt, and keep in the trace the text that had arrived."""
        run, reason = self._run, redact(str(error))
        for place, retry in self._retries.items():
            if retry.reason == reason:  # The error itself says so.
                run.result.steps[place] = Note(_heading(retry), "retry")
        text = "".join(self._said).strip() or self._said_before
        # A hook must see a reply before it is kept, and what a provider blocked is not ours to keep.
        if text and not (
            run.settings.private or run.hooks["after_request"] or isinstance(error, RefusalError)
        ):
            run.add_note(Note(text, "fragment"))
        if _left_no_bill(error) and (self._unreported or self._streamed_chars):
            self._charge_estimate(error.usage, seconds)
        else:
            run.charge_failure(run.model, error, "dropped")

    @property
    def _streamed_chars(self) -> int:
        return sum(map(len, self._said)) + self._thought_chars

    def _retry(self, retry: events.Retry) -> None:
        run = self._run
        run.charge_failure(run.model, retry, "retried")
        if self._streamed_chars and not retry.usage:
            self._unreported.append(self._estimate(None))
        self._said_before = "".join(self._said).strip() or self._said_before
        self._said, self._thought_chars = [], 0
        is_repeat = any(each.reason == retry.reason for each in self._retries.values())
        self._retries[len(run.result.steps)] = retry
        note_retry(run, retry, with_reason=not is_repeat)

    def _estimate(self, reported: Usage | None) -> Usage:
        """This attempt's tokens. Some providers count the request's at the start, and the rest at the end."""
        usage = Usage(**reported.as_counts()) if reported else Usage()
        if chars := self._streamed_chars:
            usage.prompt_tokens = usage.prompt_tokens or estimate_tokens(self._request.chars)
            usage.completion_tokens = max(usage.completion_tokens, estimate_tokens(chars))
        return usage

    def _charge_estimate(self, reported: Usage | None, seconds: float) -> None:
        run = self._run
        counts = Usage.sum([*self._unreported, self._estimate(reported)]).as_counts()
        run.charge(run.model, Reply(Message.assistant(), Estimate(**counts)), "dropped", seconds)
        # A budget takes an unknown cost as nothing, so it is charged the likely one.
        likely = priced(
            Usage(**counts), run.model.name, run.settings.price or getattr(run.model, "price", None)
        )
        for budget in run.budgets:
            budget.charge(Usage(cost=lambda: likely.cost))
        run.note(Note("The provider never gave its final count, so the tokens are an estimate."))


def note_retry(run: Run, retry: events.Retry, *, with_reason: bool = True) -> None:
    heading = _heading(retry)
    run.add_note(Note(f"{heading}: {retry.reason}" if with_reason else heading, "retry", if_private=heading))


def _heading(retry: events.Retry) -> str:
    return f"Retry {retry.attempt} after {retry.wait:.1f} s"


def _left_no_bill(error: ProviderError) -> bool:
    """Whether the reply broke off before its final count. A garbled one may have come to its end."""
    if isinstance(error, BadReplyError) and error.usage:
        return False
    # An error that would come again is recorded, and its replay has to count the same turns.
    return error.retryable or isinstance(error, ProviderConnectionError)
