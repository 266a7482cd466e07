"""The model protocol: a request in, a stream of events out."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from nbagent.events import Event
from nbagent.messages import Json, Message
from nbagent.models.deadline import Deadline

TOOL_CHOICES = ("auto", "none", "required")


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as the model sees it. `memo` caches its wire forms, as on a `Message`."""

    name: str
    description: str
    parameters: Json
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def chars(self) -> int:
        size: int | None = self.memo.get("chars")
        if size is None:
            size = self.memo["chars"] = len(self.name + self.description + json.dumps(self.parameters))
        return size


@dataclass(slots=True)
class Request:
    """One request, in no provider's terms. The system message, if there is one, comes first.

    `tool_choice` is one of `TOOL_CHOICES` or a tool's name. `output_schema` always has an object at
    its root, and the system message already asks for it, so a model that cannot enforce it may
    ignore it. `provider_tools` holds names such as "web_search", or a provider's own declarations.

    The fields from `context` on are never sent. `context` is the host's data. `sample` tells
    repeats of one request apart, and `fresh` asks a recording for a new reply. `max_retries` bounds
    every kind of repeated request, and `timeout` is the longest silence to put up with.
    """

    messages: list[Message]
    tools: tuple[ToolSpec, ...] = ()
    tool_choice: str = "auto"
    output_schema: Json | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    reasoning_effort: str | None = None
    provider_tools: tuple[str | Json, ...] = ()
    extra_body: Mapping[str, Any] | None = None
    context: Any = field(default=None, repr=False)
    sample: int = field(default=0, repr=False)
    fresh: bool = field(default=False, repr=False)
    private: bool = field(default=False, repr=False)
    max_retries: int = field(default=2, repr=False)
    timeout: float | None = field(default=None, repr=False)
    deadline: Deadline = field(default_factory=Deadline, repr=False, compare=False)

    @property
    def system(self) -> str:
        """The system message's text, or an empty string."""
        return self.messages[0].text if self.messages and self.messages[0].role == "system" else ""

    @property
    def chars(self) -> int:
        """The size of the messages and the tools together."""
        return sum(message.chars for message in self.messages) + sum(tool.chars for tool in self.tools)


@runtime_checkable
class Model(Protocol):
    """Anything that answers a request. Making one does no I/O and needs no key or weights.

    `stream` may be called from several threads at once. It yields deltas and notices, ends with one
    `Reply`, and raises a `ProviderError` for anything that is not an answer.

    A model may also have `window` (tokens, or `None` if unknown), `price` (a `Price`) and
    `wire(request)`, which gives what would be sent, without credentials, as a JSON object.
    """

    @property
    def name(self) -> str:
        """`provider:model`."""

    def stream(self, request: Request) -> Iterator[Event]: ...


class Wrapper:
    """A model that adds something to another, and otherwise looks like it."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def name(self) -> str:
        return self.model.name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_") or attribute == "model":
            raise AttributeError(attribute)
        return getattr(self.model, attribute)
