"""Every error of ours.

AgentError                    one raised in a run carries the partial work as `.result`
├── ConfigError               a setting, name or argument that cannot work
│   ├── ToolDefinitionError   a function that cannot be a tool
│   └── ModelUnavailableError a model that is not installed or cannot be had
├── ToolError                 raised by a tool, to fail with just a message
├── ProviderError             the model or its server failed
│   ├── AuthError
│   ├── RateLimitError
│   │   └── QuotaError        no credit left; waiting does not help
│   ├── ContextOverflowError
│   ├── ProviderConnectionError
│   ├── RefusalError          a refusal or a safety block
│   └── BadReplyError         garbled, malformed or over a size limit
├── TokenLimitError           a tool call was cut off by `max_tokens`
├── OutputError               the answer never fitted `output_type`
├── ConversationBusyError     the conversation is already running
├── UnfinishedError           from `RunResult.raise_for_status`
├── FileError                 a file that cannot be read or written
└── ReplayError               a recording has no reply for a request
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from nbagent.usage import Usage


class AgentError(Exception):
    """The base of every nbagent error.

    `result` is the work so far: a `RunResult`, a `Comparison` or a `Report`, by what was running.
    """

    result: Any = None


class ConfigError(AgentError, ValueError):
    """A setting, name or argument that cannot work."""


class ToolDefinitionError(ConfigError, TypeError):
    """A function that cannot be a tool."""


class ModelUnavailableError(ConfigError):
    """A model that is not installed or cannot be had."""


class ToolError(AgentError):
    """Raise this in a tool to give the model just this message, as a failed result."""


class ProviderError(AgentError):
    """The model or its server failed.

    `retry_after` is the wait that the provider asked for, in seconds. `usage` is what the failed
    request was billed, where the provider said. A `replayed` error came from a recording.
    """

    retryable = False
    replayed = False

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retryable: bool | None = None,
        retry_after: float | None = None,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.usage = usage
        if retryable is not None:
            self.retryable = retryable


class AuthError(ProviderError):
    """The key is missing or was refused."""


class RateLimitError(ProviderError):
    """Too many requests or tokens for now."""

    retryable = True


class QuotaError(RateLimitError):
    """The account has no credit or quota left."""

    retryable = False


class ContextOverflowError(ProviderError):
    """The request is larger than the model's window."""


class ProviderConnectionError(ProviderError):
    """The server could not be reached, stalled, or cut its reply short."""

    retryable = True


class RefusalError(ProviderError):
    """The model refused, or a safety filter blocked the prompt or the reply."""


class BadReplyError(ProviderError):
    """The reply was garbled, held a malformed call, or passed a size limit."""

    retryable = True


class TokenLimitError(AgentError):
    """A tool call was cut off by the token limit, and was not run."""


class OutputError(AgentError):
    """The answer did not fit `output_type`, even after the model was told why."""


class ConversationBusyError(AgentError):
    """The conversation is already running."""


class UnfinishedError(AgentError):
    """The run did not end as `done`."""


class FileError(AgentError):
    """A file is missing, damaged, from a newer release, or cannot be written."""


class ReplayError(AgentError):
    """A recording holds no reply for a request."""


def did_you_mean(word: str, choices: Iterable[str], *, likeness: float = 0.6) -> str:
    """A sentence naming the nearest choice, with a leading space; empty if none is near."""
    import difflib

    near = difflib.get_close_matches(word[:200], list(choices), n=1, cutoff=likeness)
    return f" Did you mean {near[0]!r}?" if near else ""
