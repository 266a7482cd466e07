"""A rate limit that agents and threads can share."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable

from nbagent.errors import ConfigError
from nbagent.models.deadline import Deadline

MINUTE = 60.0
# Waiters poll, because an interrupt can leave a `threading.Condition` with its lock in the wrong state.
_POLL_SECONDS = 0.02


class Ticket:
    """One request's claim on a limiter. `tokens` is an estimate until the provider has counted.

    `check` raises if the request is no longer to be sent.
    """

    __slots__ = ("check", "started", "tokens")

    def __init__(self, tokens: int = 0, check: Callable[[], None] = lambda: None) -> None:
        self.check = check
        self.tokens = tokens
        self.started = 0.0


class RateLimiter:
    """Holds requests back to stay within limits over any sixty seconds. Give one to several agents.

    A request that is larger than `tokens_per_minute` goes when it has the minute to itself. A copy,
    such as one pickled for another process, has the same limits and starts empty.
    """

    def __init__(
        self,
        requests_per_minute: int | None = None,
        tokens_per_minute: int | None = None,
        concurrent: int | None = None,
    ) -> None:
        self.requests_per_minute = requests_per_minute
        self.tokens_per_minute = tokens_per_minute
        self.concurrent = concurrent
        for name, limit in vars(self).items():
            if limit is not None and (type(limit) not in (int, float) or not 1 <= limit < math.inf):
                raise ConfigError(f"{name} must be at least 1, or None for no limit, not {limit!r}.")
        self._lock = threading.Lock()
        self._recent: deque[Ticket] = deque()
        self._running: set[Ticket] = set()

    def delay(self, ticket: Ticket) -> float:
        """Seconds until the limits by the minute would let this request go."""
        with self._lock:
            return self._delay(ticket)

    def acquire(self, ticket: Ticket, deadline: Deadline) -> None:
        """Wait for room. Call this inside the `try` whose `finally` releases the ticket."""
        while True:
            with self._lock:
                delay = self._delay(ticket)
                has_room = not delay and len(self._running) + 1 <= (self.concurrent or math.inf)
                ticket.check()  # After the look for room: whoever made that has paid by then.
                if has_room:
                    ticket.started = time.monotonic()
                    self._running.add(ticket)
                    if self.requests_per_minute or self.tokens_per_minute:
                        self._recent.append(ticket)
                    return
            # Look again within a second, since an estimate may have been corrected downwards.
            deadline.sleep(min(delay, 1.0) or _POLL_SECONDS)

    def release(self, ticket: Ticket) -> None:
        """Free the ticket's slot. It is safe to call twice, or for a ticket that never got one."""
        self._running.discard(ticket)

    def _delay(self, ticket: Ticket) -> float:
        horizon = time.monotonic() - MINUTE
        while self._recent and self._recent[0].started <= horizon:
            self._recent.popleft()
        extra_requests = len(self._recent) + 1 - (self.requests_per_minute or math.inf)
        extra_tokens = -math.inf
        if self.tokens_per_minute:
            extra_tokens = sum(old.tokens for old in self._recent) + ticket.tokens - self.tokens_per_minute
        delay = 0.0
        for old in self._recent:
            if extra_requests <= 0 and extra_tokens <= 0:
                break
            extra_requests -= 1
            extra_tokens -= old.tokens
            delay = old.started - horizon
        return delay

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.requests_per_minute, self.tokens_per_minute, self.concurrent)

    def __repr__(self) -> str:
        limits = (f"{name}={limit}" for name, limit in vars(self).items() if name[0] != "_" and limit)
        return f"RateLimiter({', '.join(limits)})"
