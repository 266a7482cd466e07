"""Bounded retries and rate limits, round any model."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Protocol

from nbagent.errors import ProviderError
from nbagent.events import Event, Notice, Reply, Retry
from nbagent.messages import estimate_tokens
from nbagent.models.base import Model, Request, Wrapper, streaming
from nbagent.models.keys import redact
from nbagent.models.limiter import RateLimiter, Ticket
from nbagent.results import Note
from nbagent.usage import Usage

FIRST_WAIT = 0.5
LONGEST_BACKOFF = 8.0
# A provider that asks for more than this gets no retry: the person should decide.
LONGEST_WAIT = 120.0


class Payer(Protocol):
    """Whoever has the budgets that requests are charged to."""

    def check_budgets(self) -> None:
        """Raises `Spent` if one has run out."""

    def charge_early(self, model: Model, usage: Usage) -> None: ...


class Retrying(Wrapper):
    """Sends a request again after an error that may pass, up to `request.max_retries` times.

    Each attempt waits its turn at the limiter. A `Retry` event voids the text streamed before it.
    """

    def __init__(self, model: Model, limiter: RateLimiter | None = None, payer: Payer | None = None) -> None:
        super().__init__(model)
        self.limiter = limiter
        # A run holds this model, and a cycle would keep its tools' values until a full collection.
        self._payer = weakref.ref(payer) if payer else lambda: None

    def stream(self, request: Request) -> Iterator[Event]:
        if not hasattr(self.model, "why_not_pdf"):
            request = request.with_files_as_text()
        attempt = 0
        while True:
            try:
                if self.limiter:
                    yield from self._limited(request, self.limiter)
                else:
                    yield from self.model.stream(request)
                return
            except ProviderError as error:
                attempt += 1
                if not error.retryable or attempt > request.max_retries:
                    raise
                wait = _wait(attempt, error.retry_after)
                if wait is None:
                    raise
                retry = Retry(redact(str(error)), attempt, wait, error.usage)
            yield retry
            request.deadline.sleep(retry.wait)

    def _limited(self, request: Request, limiter: RateLimiter) -> Iterator[Event]:
        ticket = Ticket(estimate_tokens(request.chars) if limiter.tokens_per_minute else 0)
        if payer := self._payer():
            ticket.check = payer.check_budgets
        if (delay := limiter.delay(ticket)) >= 1:
            yield Notice(Note(f"Waiting about {delay:.0f} s for the rate limiter.", kind="wait"))
        try:
            limiter.acquire(ticket, request.deadline)
            with streaming(self.model, request) as events:
                for event in events:
                    if isinstance(event, Reply):
                        # Free the slot first: the caller may now run an agent that shares this limiter.
                        ticket.tokens = event.usage.total_tokens or ticket.tokens
                        if payer:
                            payer.charge_early(self.model, event.usage)
                        limiter.release(ticket)
                    yield event
        except ProviderError as error:
            if error.usage:
                ticket.tokens = error.usage.total_tokens or ticket.tokens
            raise
        finally:
            limiter.release(ticket)

    def __repr__(self) -> str:
        return f"Retrying({self.model!r})"


def _wait(attempt: int, asked: float | None) -> float | None:
    # Not the shared generator: drawing from that would disturb a notebook's seeded results.
    from random import SystemRandom

    jitter = SystemRandom().random() / 4
    if asked is None:
        return min(FIRST_WAIT * 2.0 ** min(attempt - 1, 32), LONGEST_BACKOFF) * (1 - jitter)
    return asked + min(asked, 1.0) * jitter if asked <= LONGEST_WAIT else None
