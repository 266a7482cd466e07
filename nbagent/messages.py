"""Messages and their parts: what a conversation is made of, whichever provider it goes to.

Parts that a provider signed or encrypted keep that data in `extra`. It goes back only to the
provider named in `Message.provider`.
"""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Json: TypeAlias = dict[str, Any]
Role: TypeAlias = Literal["system", "user", "assistant", "tool"]

# Roughly what providers bill for a picture, in characters, so that trimming can weigh it.
_IMAGE_CHARS = 3000


@dataclass(frozen=True, slots=True)
class Text:
    """Plain text from a person or a model."""

    text: str
    extra: Json | None = field(default=None, repr=False)
    type: Literal["text"] = field(default="text", repr=False)


@dataclass(frozen=True, slots=True)
class Image:
    """A picture, held as base64."""

    data: str = field(repr=False)
    media_type: str = "image/png"
    type: Literal["image"] = field(default="image", repr=False)

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str = "image/png") -> Image:
        return cls(base64.b64encode(data).decode("ascii"), media_type)

    @property
    def url(self) -> str:
        """The picture as a `data:` URL."""
        return f"data:{self.media_type};base64,{self.data}"


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to run a tool. `arguments` is the JSON as the model wrote it, even if broken."""

    id: str
    name: str
    arguments: str = "{}"
    extra: Json | None = field(default=None, repr=False)
    type: Literal["call"] = field(default="call", repr=False)

    @property
    def args(self) -> Json:
        """A fresh copy of the parsed arguments; empty unless they are a JSON object."""
        try:
            parsed = json.loads(self.arguments)
        except (ValueError, RecursionError):
            return {}
        return parsed if isinstance(parsed, dict) else {}

    def arg(self, key: str) -> Any:
        """One argument, or `None` if it is missing or the JSON is broken."""
        return self.args.get(key)

    def input(self) -> str | None:
        """The argument called `input`; as JSON text if it is not a string."""
        value = self.arg("input")
        return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What the model is told about one call. `handle` names the live object that `text` previews."""

    call_id: str
    name: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    handle: str | None = None
    type: Literal["result"] = field(default="result", repr=False)


@dataclass(frozen=True, slots=True)
class Reasoning:
    """A model's thinking. The text may be empty when only a signature was sent."""

    text: str
    extra: Json | None = field(default=None, repr=False)
    type: Literal["reasoning"] = field(default="reasoning", repr=False)


@dataclass(frozen=True, slots=True)
class Opaque:
    """Provider data that only its provider reads, such as a web search that it ran.

    With a `name`, it shows in the trace as a row, with `detail` inside.
    """

    data: Json = field(repr=False)
    name: str = ""
    detail: str = ""
    type: Literal["opaque"] = field(default="opaque", repr=False)


Part: TypeAlias = Text | Image | ToolCall | ToolResult | Reasoning | Opaque


@dataclass(frozen=True, slots=True)
class Message:
    """One message. A `tool` message holds exactly one `ToolResult`.

    `memo` caches what is derived from the message, such as its wire form, so that a long
    conversation is encoded once and not once a turn. It is never stored or compared.
    """

    role: Role
    parts: tuple[Part, ...]
    provider: str = field(default="", repr=False)
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def system(cls, text: str) -> Message:
        return cls("system", (Text(text),))

    @classmethod
    def user(cls, text: str, images: Iterable[Image] = ()) -> Message:
        return cls("user", (Text(text), *images))

    @classmethod
    def assistant(cls, text: str = "", calls: Iterable[ToolCall] = ()) -> Message:
        return cls("assistant", (Text(text), *calls) if text else tuple(calls))

    @classmethod
    def tool(cls, result: ToolResult) -> Message:
        return cls("tool", (result,))

    @property
    def text(self) -> str:
        """The text parts joined; for a tool message, the result's text."""
        return "".join(part.text for part in self.parts if isinstance(part, Text | ToolResult))

    @property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Reasoning))

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(part for part in self.parts if isinstance(part, ToolCall))

    @property
    def results(self) -> tuple[ToolResult, ...]:
        return tuple(part for part in self.parts if isinstance(part, ToolResult))

    @property
    def images(self) -> tuple[Image, ...]:
        """The message's own pictures and those of its result."""
        own = (part for part in self.parts if isinstance(part, Image))
        return (*own, *(image for result in self.results for image in result.images))

    @property
    def chars(self) -> int:
        """The size that `max_chars` counts."""
        size: int | None = self.memo.get("chars")
        if size is None:
            size = self.memo["chars"] = sum(map(_chars, self.parts))
        return size


def _chars(part: Part) -> int:
    if isinstance(part, ToolCall):
        return len(part.name) + len(part.arguments)
    if isinstance(part, ToolResult):
        return len(part.text) + _IMAGE_CHARS * len(part.images)
    if isinstance(part, Image):
        return _IMAGE_CHARS
    if isinstance(part, Opaque):
        return len(json.dumps(part.data))
    return len(part.text)


def estimate_tokens(chars: int) -> int:
    """The usual four characters a token, for when no provider has counted."""
    return (chars + 3) // 4
