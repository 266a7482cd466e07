"""Failures that say nothing about a variant, and when to stop trying it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from nbagent import errors
from nbagent.results import RunResult


def _family(kind: type[Exception]) -> Iterator[str]:
    yield kind.__name__
    for each in kind.__subclasses__():
        yield from _family(each)


# It stands for the error's type in a run that could not go on, because nobody played the user.
NO_USER = "SimulatedUserFailed"
# Likewise for a run whose worker died, or could not take it. Others' runs are lost with it.
NO_WORKER = "WorkerFailed"
# A refusal is the model's answer. A function variant's own client goes by the names that vendors' SDKs share.
_OUTAGES = {
    *_family(errors.ProviderError),
    *_family(errors.ConfigError),
    *("AuthenticationError", "APIConnectionError", "APITimeoutError", "InternalServerError"),
    NO_USER,
    NO_WORKER,
} - {errors.RefusalError.__name__}
_LASTING = {*_family(errors.AuthError), *_family(errors.QuotaError), *_family(errors.ModelUnavailableError)}
_MOST_IN_A_ROW = 5


def is_outage(error_type: str | None) -> bool:
    return error_type in _OUTAGES


def with_inner(result: RunResult) -> RunResult:
    """The run, as failed if an agent among its tools was last left without its provider."""
    latest = {each.name: each.nested for each in result.tool_calls if each.nested}
    for inner in map(with_inner, latest.values()):
        if is_outage(inner.error_type):
            error = inner.error_type if inner.private else inner.error
            return replace(result, status="failed", limit=None, error=error, error_type=inner.error_type)
    return result


class Outages:
    """Counts each variant's failures in a row."""

    def __init__(self) -> None:
        self._in_a_row: Counter[str] = Counter()

    def is_hopeless(self, variant: str, error_type: str | None) -> bool:
        """Take note of how a run ended. Cases that are too long may stand together, so they do not count."""
        if not is_outage(error_type) or error_type == errors.ContextOverflowError.__name__:
            self._in_a_row[variant] = 0
            return False
        self._in_a_row[variant] += 1
        return error_type in _LASTING or self._in_a_row[variant] >= _MOST_IN_A_ROW
