"""Summarizers, whose text stands in for the part of a conversation that no longer fits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from nbagent.errors import BadReplyError, ConfigError, did_you_mean
from nbagent.events import Reply
from nbagent.messages import Message
from nbagent.models import catalog
from nbagent.models.base import Model, Request
from nbagent.models.retry import Retrying
from nbagent.wording import first

PROMPT = (
    "Summarise the conversation below in 5 to 15 plain sentences, so that it can go on without the "
    "original. Give the outcomes, the decisions made, the user's constraints and the open questions. "
    "Write only the summary."
)
_RESULT_CHARS = 200


@runtime_checkable
class Summarizer(Protocol):
    def summarize(self, messages: Sequence[Message]) -> str:
        """Text to stand in for these messages."""


class LLMSummarizer:
    """Asks a model, usually a cheaper one. `connection` is `base_url`, `api_key` and the like."""

    def __init__(
        self,
        model: Model | str,
        *,
        prompt: str = PROMPT,
        temperature: float | None = 0,
        max_tokens: int | None = 1024,
        reasoning_effort: str | None = None,
        extra_body: dict[str, Any] | None = None,
        **connection: Any,
    ) -> None:
        for name in connection.keys() - catalog.OPTIONS:
            own = ("prompt", "temperature", "max_tokens", "reasoning_effort", "extra_body")
            near = did_you_mean(name, (*own, *catalog.OPTIONS))
            raise ConfigError(f"LLMSummarizer has no setting named {name!r}.{near}")
        if isinstance(model, str):
            model = catalog.resolve(model, **connection)
        self.model: Model = model
        self.prompt = prompt
        self.temperature = temperature
        self.max_tokens = max_tokens
        self.reasoning_effort = reasoning_effort
        self.extra_body = extra_body

    def request(self, messages: Sequence[Message]) -> Request:
        """The one request that `summarize` sends."""
        return Request(
            [Message.user(f"{self.prompt}\n\n{transcript(messages)}")],
            max_tokens=self.max_tokens,
            temperature=self.temperature,
            reasoning_effort=self.reasoning_effort,
            extra_body=self.extra_body,
        )

    def summarize(self, messages: Sequence[Message]) -> str:
        if not messages:
            return ""
        events = Retrying(self.model).stream(self.request(messages).masked())
        replies = [event for event in events if isinstance(event, Reply)]
        if not replies:
            raise BadReplyError(f"{self.model.name} ended without a reply.")
        return replies[-1].message.text.strip()


def transcript(messages: Sequence[Message]) -> str:
    """Role-labelled lines, without arguments, reasoning or the bulk of results."""
    lines = []
    for message in messages:
        if message.role == "tool":
            pieces = [
                f"[{result.name} {'error' if result.is_error else 'ok'}] {first(result.text, _RESULT_CHARS)}"
                for result in message.results
            ]
        else:
            pieces = [message.text, *(f"[called {call.name}]" for call in message.calls)]
        pieces += ["[image]"] * len(message.images)
        pieces += [f"[file {file.name}] {first(file.text, _RESULT_CHARS)}" for file in message.files]
        if text := " ".join(filter(None, pieces)):
            lines.append(f"{message.role}: {text}")
    return "\n".join(lines)
