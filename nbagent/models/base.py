"""The model protocol: a request in, a stream of events out."""

from __future__ import annotations

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, runtime_checkable

from nbagent.events import Event
from nbagent.messages import Attachment, Json, Message
from nbagent.models.deadline import Deadline
from nbagent.models.keys import Mask, map_text

TOOL_CHOICES = ("auto", "none", "required")

# The settings that a request has a field for. Any other that is sent travels in `Request.more_settings`.
SETTING_FIELDS = (
    "tool_choice",
    "output_schema",
    "max_tokens",
    "temperature",
    "reasoning_effort",
    "provider_tools",
    "extra_body",
)


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as the model sees it. `memo` caches its wire forms, as on a `Message`.

    nbagent writes the description of a `built_in` tool and may reword it, so a recording matches
    such a tool by its name alone.
    """

    name: str
    description: str
    parameters: Json
    built_in: bool = field(default=False, repr=False, compare=False)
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
    `more_settings` holds the model's settings that have no field here, by name.

    The fields from `context` on are never sent. `context` is the host's data. `sample` tells
    repeats of one request apart, and `fresh` asks a recording for a new reply. `max_retries` bounds
    the repeats after a failure. Those without something that a server refused do not count, but zero
    forbids them too. `timeout` is the longest silence to put up with.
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
    more_settings: Mapping[str, object] = field(default_factory=dict, kw_only=True, repr=False)
    # What a recording knows the notebook's cells by, if they are among the messages.
    cells_digest: str = field(default="", kw_only=True, repr=False)

    @property
    def given_settings(self) -> dict[str, object]:
        """The settings that shape the answer, without those that are left at the model's default."""
        given = {name: getattr(self, name) for name in SETTING_FIELDS} | dict(self.more_settings)
        if self.tool_choice == "auto":
            del given["tool_choice"]
        return {name: value for name, value in given.items() if value is not None and value != ()}

    def masked(self) -> Request:
        """The request with every known key masked in its messages and tools."""
        mask = Mask.for_content()
        if not mask.secrets:
            return self
        messages = [_masked_message(each, mask) for each in self.messages]
        return replace(self, messages=messages, tools=tuple(_masked_tool(each, mask) for each in self.tools))

    def with_files_as_text(self) -> Request:
        """The request for a model that knows nothing of attachments."""
        if not any(message.files for message in self.messages):
            return self
        return replace(self, messages=list(map(_files_as_text, self.messages)))

    @property
    def system(self) -> str:
        """The system message's text, or an empty string."""
        return self.messages[0].text if self.messages and self.messages[0].role == "system" else ""

    @property
    def chars(self) -> int:
        """The size of the messages and the tools together."""
        return sum(message.chars for message in self.messages) + sum(tool.chars for tool in self.tools)


def _files_as_text(message: Message) -> Message:
    if message.files and "files as text" not in message.memo:
        message.memo["files as text"] = message.with_files(Attachment.as_text)
    return message.memo.get("files as text") or message


def why_not_whole(model: Model, pdf: Attachment) -> str:
    """Why this model gets only the PDF's text, as a clause; empty if it gets the PDF itself."""
    ask = getattr(model, "why_not_pdf", None)
    return ask(pdf) if ask else f"{model.name} takes no PDFs"


def _masked_message(message: Message, mask: Mask) -> Message:
    """A message is searched again when the keys change. If it has none, its memo holds `None`, not itself."""
    known, masked = message.memo.get("masked", (None, None))
    if known != mask.id:
        masked = message.rewritten(mask)
        message.memo["masked"] = mask.id, None if masked is message else masked
    return masked or message


def _masked_tool(tool: ToolSpec, mask: Mask) -> ToolSpec:
    known, masked = tool.memo.get("masked", (None, None))
    if known != mask.id:
        changed = replace(
            tool, description=mask(tool.description), parameters=map_text(tool.parameters, mask)
        )
        masked = None if changed == tool else changed
        tool.memo["masked"] = mask.id, masked
    return masked or tool


@runtime_checkable
class Model(Protocol):
    """Anything that answers a request. Making one does no I/O and needs no key or weights.

    `stream` may be called from several threads at once. It yields deltas and notices, ends with one
    `Reply`, and raises a `ProviderError` for anything that is not an answer.

    A model may also have `window` (tokens, or `None` if unknown), `price` (a `Price`) and
    `wire(request)`, which gives what would be sent, without credentials, as a JSON object. Attached files
    reach it as text, unless it has `why_not_pdf(attachment)`, as our HTTP models do.
    """

    @property
    def name(self) -> str:
        """`provider:model`."""

    def stream(self, request: Request) -> Iterator[Event]: ...


def own_window(model: Model) -> int | None:
    """The window that the model knows without genai-prices, so that upgrading that changes no recording."""
    return getattr(model, "own_window" if hasattr(model, "own_window") else "window", None)


def is_model(value: object) -> bool:
    """Whether this is a model object, and not a name or a class of models."""
    return hasattr(value, "stream") and hasattr(value, "name") and not isinstance(value, type)


@contextlib.contextmanager
def streaming(model: Model, request: Request) -> Iterator[Iterator[Event]]:
    """The model's events. Its stream is closed however the block ends, which frees the connection."""
    events = model.stream(request)
    try:
        yield events
    finally:
        if close := getattr(events, "close", None):
            close()


@dataclass(frozen=True, slots=True)
class Description:
    """What one of our models says of itself, so that no other module has to look inside it.

    `identity` is what its answers depend on. Stored evaluation keys hash it, so it must not change.
    `aliases` are the names that its replies may be recorded under, if it has several.
    To make the model again, give `settings` to an `Agent`. If they are empty, call its class with
    `arguments`.
    """

    identity: tuple[object, ...]
    aliases: tuple[str, ...] = ()
    settings: Mapping[str, object] = field(default_factory=dict, repr=False)
    arguments: Mapping[str, object] = field(default_factory=dict)


class Described(ABC):
    """A model that can describe itself."""

    @abstractmethod
    def describe_model(self) -> Description: ...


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
