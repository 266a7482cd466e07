"""Token counts from the wire, under the many names that servers give them."""

from __future__ import annotations

import math
from typing import Any

from nbagent.messages import Json
from nbagent.usage import Usage

# For each counter, where servers put it. The first that has a number counts.
_PLACES = {
    "prompt_tokens": ("prompt_tokens", "input_tokens"),
    "completion_tokens": ("completion_tokens", "output_tokens"),
    "cache_read_tokens": (
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "prompt_token_details.cached_tokens",  # Mistral
        "num_cached_tokens",  # Mistral
        "prompt_cache_hit_tokens",  # DeepSeek
        "cached_tokens",  # Moonshot and Together
        "cache_read_input_tokens",  # gateways to Claude
    ),
    "cache_write_tokens": (
        "prompt_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens",
        "cache_creation_input_tokens",
    ),
    "reasoning_tokens": (
        "completion_tokens_details.reasoning_tokens",
        "output_tokens_details.reasoning_tokens",
        "reasoning_tokens",  # Perplexity and SGLang
    ),
    "web_searches": (
        "server_tool_use.web_search_requests",
        "server_tool_use_details.web_search_requests",
        "num_search_queries",  # Perplexity
    ),
}
_PATHS = [(name, place.split(".")) for name, places in _PLACES.items() for place in places]


def count(counters: Any, *path: str) -> int:
    """A token counter, which may be absent or null at any level."""
    for name in path:
        counters = counters.get(name) if isinstance(counters, dict) else None
    return int(counters) if type(counters) in (int, float) and 0 < counters < 2**53 else 0


def openai_usage(counters: Any) -> Usage:
    """The `usage` of either of OpenAI's protocols, as any server writes it."""
    if not isinstance(counters, dict):
        return Usage()
    counts: dict[str, Any] = {}
    for name, path in _PATHS:
        if path[0] in counters and not counts.get(name):
            counts[name] = count(counters, *path)
    usage = Usage(**counts, cost=_billed(counters))
    uncounted = count(counters, "total_tokens") - usage.total_tokens
    if usage.prompt_tokens and uncounted > 0:
        cached = usage.cache_read_tokens + usage.cache_write_tokens
        is_audio = counters.get("prompt_audio_seconds") is not None  # Voxtral
        if is_audio or (uncounted == cached and uncounted != usage.reasoning_tokens):
            usage.prompt_tokens += uncounted
        else:  # Gemini's compatible endpoint and xAI count reasoning in the total alone
            usage.completion_tokens += uncounted
            usage.reasoning_tokens = usage.reasoning_tokens or uncounted
    return usage


def timed_usage(timings: Json) -> Usage:
    """What llama.cpp's `timings` tell, which it sends even when it was not asked for usage."""
    cached = count(timings, "cache_n")
    return Usage(count(timings, "prompt_n") + cached, count(timings, "predicted_n"), cached)


def _billed(counters: Json) -> float | None:
    cost: Any = counters.get("cost")
    if isinstance(cost, dict):  # Perplexity
        cost = cost.get("total_cost")
    # With the user's own upstream key, OpenRouter reports only its fee.
    is_whole = type(cost) in (int, float) and 0 <= cost < math.inf and not counters.get("is_byok")
    return float(cost) if is_whole else None
