"""Summarizers, whose text stands in for the part of a conversation that no longer fits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from nbagent.errors import BadReplyError
from nbagent.events import Reply
from nbagent.messages import Message
from nbagent.models.base import Model, Request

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
        if isinstance(model, str):
            from nbagent.models.catalog import resolve

            model = resolve(model, **connection)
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

        from nbagent.models.retry import Retrying

        replies = [
            event for event in Retrying(self.model).stream(self.request(messages)) if isinstance(event, Reply)
        ]
        if not replies:
            raise BadReplyError(f"{self.model.name} ended without a reply.")
        return replies[-1].message.text.strip()


def transcript(messages: Sequence[Message]) -> str:
    """Role-labelled lines, without arguments, reasoning or the bulk of results."""
    lines = []
    for message in messages:
        if message.role == "tool":
            pieces = [
                f"[{result.name} {'error' if result.is_error else 'ok'}] {result.text[:_RESULT_CHARS]}"
                + "…" * (len(result.text) > _RESULT_CHARS)
                for result in message.results
            ]
        else:
            pieces = [message.text, *(f"[called {call.name}]" for call in message.calls)]
        pieces += ["[image]"] * len(message.images)
        if text := " ".join(filter(None, pieces)):
            lines.append(f"{message.role}: {text}")
    return "\n".join(lines)
