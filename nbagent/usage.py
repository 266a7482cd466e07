"""Tokens and what they cost."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

Cost: TypeAlias = float | Callable[[], float | None] | None

COUNTERS = (
    "prompt_tokens",
    "completion_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "web_searches",
)


@dataclass(slots=True, init=False)
class Usage:
    """Tokens and cost. Prompt tokens include cached ones; completion tokens include reasoning.

    `web_searches` are those that the provider ran and charges for.
    `cost` may be given as a function, so that the price tables load only if someone reads it.
    """

    prompt_tokens: int
    completion_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    # Not in the repr, which recorded notebooks hold.
    web_searches: int = field(repr=False)
    amounts: tuple[Cost, ...] = field(repr=False, compare=False)

    def __init__(
        self,
        prompt_tokens: int = 0,
        completion_tokens: int = 0,
        cache_read_tokens: int = 0,
        cache_write_tokens: int = 0,
        reasoning_tokens: int = 0,
        *,
        cost: Cost = None,
        web_searches: int = 0,
    ) -> None:
        self.prompt_tokens = prompt_tokens
        self.completion_tokens = completion_tokens
        self.cache_read_tokens = cache_read_tokens
        self.cache_write_tokens = cache_write_tokens
        self.reasoning_tokens = reasoning_tokens
        self.web_searches = web_searches
        self.amounts = (cost,)

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @property
    def cost(self) -> float | None:
        """US dollars, or `None` if the price of any part is unknown."""
        total = 0.0
        for cost in self.amounts:
            amount = cost() if callable(cost) else cost
            if amount is None:
                return None
            total += amount
        return total

    def as_counts(self) -> dict[str, int]:
        """The counters by name, as the constructor takes them."""
        return {name: getattr(self, name) for name in COUNTERS}

    def with_cost(self, cost: Cost) -> Usage:
        return Usage(**self.as_counts(), cost=cost)

    @classmethod
    def sum(cls, usages: Iterable[Usage]) -> Usage:
        parts = list(usages)
        total = cls(**{name: sum(getattr(usage, name) for usage in parts) for name in COUNTERS})
        total.amounts = tuple(cost for usage in parts for cost in usage.amounts)
        return total

    def __add__(self, other: Usage) -> Usage:
        return Usage.sum((self, other))


class Estimate(Usage):
    """Tokens of a reply that broke off. What it was billed is unknown, unless the model is free."""

    __slots__ = ()
