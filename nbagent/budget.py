"""A limit on money or tokens, for one run or shared between many."""

from __future__ import annotations

import threading

from nbagent.errors import ConfigError
from nbagent.usage import Usage

_lock = threading.Lock()


class Budget:
    """Checked before each request, so requests already under way can take it past the limit.

    `max_cost` is in US dollars. Replayed turns count too, so that a replay ends where the live run did.
    """

    def __init__(self, max_cost: float | None = None, max_total_tokens: int | None = None) -> None:
        for name, limit in (("max_cost", max_cost), ("max_total_tokens", max_total_tokens)):
            if limit is not None and not (isinstance(limit, int | float) and limit >= 0):
                raise ConfigError(f"{name} must be a number, 0 or more, not {limit!r}.")
        self.max_cost = max_cost
        self.max_total_tokens = max_total_tokens
        self.total_tokens = 0
        self._cost = 0.0
        self._unread: list[Usage] = []

    def charge(self, usage: Usage) -> None:
        with _lock:
            self.total_tokens += usage.total_tokens
            self._unread.append(usage)

    @property
    def cost(self) -> float:
        """What has been charged at known prices."""
        with _lock:
            self._cost += sum(usage.cost or 0.0 for usage in self._unread)
            self._unread.clear()
            return self._cost

    @property
    def exhausted(self) -> bool:
        if self.max_total_tokens is not None and self.total_tokens >= self.max_total_tokens:
            return True
        return self.max_cost is not None and self.cost >= self.max_cost

    def __repr__(self) -> str:
        return f"Budget(max_cost={self.max_cost}, max_total_tokens={self.max_total_tokens})"
