"""What tokens and searches cost. A price comes from the user, the provider or genai-prices, never online."""

from __future__ import annotations

import contextlib
import functools
import math
import re
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nbagent.errors import ConfigError
from nbagent.models.providers import PROVIDERS, vendor
from nbagent.models.traits import made_by
from nbagent.usage import Estimate, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# The providers that genai-prices knows by another name.
_SELLERS = {"gemini": "google", "vertex": "google", "bedrock": "aws", "foundry": "azure"}


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars per million tokens. Cached tokens cost the same as `input` unless priced apart."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        cached = (rate for rate in (self.cache_read, self.cache_write) if rate is not None)
        for rate in (self.input, self.output, *cached):
            if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 <= rate < math.inf:
                raise ConfigError(f"A price is dollars per million tokens, zero or more, not {rate!r}.")

    def of(self, usage: Usage) -> float:
        """What the usage costs at this price."""
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        return (
            max(0, usage.prompt_tokens - read - written) * self.input
            + read * (self.input if self.cache_read is None else self.cache_read)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + usage.completion_tokens * self.output
        ) / 1e6


class Unlisted:
    """The `price` of a model that is paid for though its name looks free, as on Ollama's own cloud."""


_own: dict[str, Price] = {}


def set_price(model_name: str, price: Price | None) -> None:
    """Price a model's requests from now on, in this process. `None` goes back to the bundled price."""
    if price is None:
        _own.pop(_plain(model_name), None)
    elif isinstance(price, Price):
        _own[_plain(model_name)] = price
    else:
        raise ConfigError(f"Give a Price(input, output) in dollars per million tokens, not {price!r}.")


def own_prices() -> dict[str, Price]:
    """What `set_price` was given, for another process to set too."""
    return dict(_own)


def priced(usage: Usage, model_name: str, price: Price | Unlisted | None = None) -> Usage:
    """The same usage with a cost, which is worked out when it is first read."""
    return usage.with_cost(_Cost(usage, model_name, price))


def is_priced(model_name: str, price: Price | Unlisted | None = None) -> bool:
    """Whether this model's cost can be known before its provider reports one."""
    return _Cost(Usage(1, 1), model_name, price)() is not None


class _Cost:
    """A cost that is worked out at the first call. Unlike a closure, it can be pickled."""

    __slots__ = ("amount", "model", "price", "settled", "time", "unlisted", "usage")

    def __init__(self, usage: Usage, model: str, price: Price | Unlisted | None) -> None:
        self.usage = usage
        self.model = _plain(model)
        self.price = price if isinstance(price, Price) else _own.get(self.model)
        self.unlisted = isinstance(price, Unlisted)
        self.time = time.time()  # some prices depend on the date or the hour
        self.settled = False
        self.amount: float | None = None

    def __call__(self) -> float | None:
        if not self.settled:
            self.amount = self._work_out()
            self.settled = True
        return self.amount

    def _work_out(self) -> float | None:
        counted = self.usage.total_tokens > 0 and not isinstance(self.usage, Estimate)
        if self.price:
            is_free = not (self.price.input or self.price.output)
            return self.price.of(self.usage) + self._search_fees() if counted or is_free else None
        if (reported := self.usage.cost) is not None:
            return reported
        provider, _, model = self.model.partition(":")
        if provider in ("local", "ollama"):
            cloud = provider == "ollama" and (self.unlisted or model.endswith(("-cloud", ":cloud")))
            return None if cloud else 0.0
        tokens = self._listed(provider, model, _tokens(self.usage)) if counted else None
        # The data also lists models whose token prices it lacks, and those come out as zero.
        if tokens is None or not (tokens or model.endswith(":free")):
            return None
        return tokens + self._search_fees()

    def _search_fees(self) -> float:
        """A host that has no fee listed is taken to charge what the model's maker does."""
        if not self.usage.web_searches:
            return 0.0
        provider, _, model = self.model.partition(":")
        searches = {"web_searches": self.usage.web_searches}
        return (
            self._listed(provider, model, searches)
            or self._listed(*made_by(provider, model), searches)
            or 0.0
        )

    def _listed(self, provider: str, model: str, counts: dict[str, Any]) -> float | None:
        if (listing := _listing(provider, model)) is None:
            return None
        from datetime import UTC, datetime

        import genai_prices

        seller, entry = listing
        when = datetime.fromtimestamp(self.time, UTC)
        try:
            found = entry.calc_price(genai_prices.Usage(**counts), seller, genai_request_timestamp=when)
        except ValueError:
            return None
        return float(found.total_price)


def _tokens(usage: Usage) -> dict[str, int]:
    """The counters by genai-prices' names."""
    return {
        "input_tokens": usage.prompt_tokens,
        "output_tokens": usage.completion_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
    }


@functools.cache
def listed_window(model_name: str) -> int | None:
    """The context window that genai-prices gives. It is slow to load, so ask only when the answer matters."""
    provider, _, model = _plain(model_name).partition(":")
    # Any server can stand behind `openai`, with names and windows of its own.
    if provider == "openai" and not re.match(r"gpt-\d|o\d|chatgpt", model):
        return None
    listing = _listing(provider, model)
    return listing[1].context_window if listing else None


def _listing(provider: str, model: str) -> tuple[Provider, ModelInfo] | None:
    """The model's entry in genai-prices. The name as given comes first, since a region can cost more."""
    if not model or (provider in PROVIDERS and not PROVIDERS[provider].needs_key):
        return None
    from genai_prices.data_snapshot import get_snapshot

    # Bedrock's names may come at the end of an ARN.
    given = model.rpartition("/")[2] if provider == "bedrock" else model
    for name in (given, made_by(provider, model)[1]):
        with contextlib.suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, _SELLERS.get(provider, provider), None)
    return None


def _plain(model_name: str) -> str:
    provider, colon, model = model_name.partition(":")
    return vendor(provider) + colon + model
