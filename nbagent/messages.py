"""Messages and their parts: what a conversation is made of, whichever provider it goes to.

Parts that a provider signed or encrypted keep that data in `extra`. It goes back only to the
provider named in `Message.provider`.
"""

from __future__ import annotations

import base64
import enum
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Never, TypeAlias, TypeVar

from nbagent.errors import ConfigError

T = TypeVar("T")

Json: TypeAlias = dict[str, Any]
Role: TypeAlias = Literal["system", "user", "assistant", "tool"]

# Roughly what providers bill for a picture, in characters, so that trimming can weigh it.
_IMAGE_CHARS = 3000

PDF = "application/pdf"
# Marks a field that lasts only as long as the process.
LIVE = {"live": True}
# As `took_effect`: the call counts as failed, but the tool ran to its end.
WHOLE_CALL = "*"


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
class Attachment:
    """A file as a conversation holds it. `text` is what a model reads of it, and `summary` its kind and size.

    A recording knows it by its `name` and by the `digest` of its content. A PDF also has its `pages` and its
    `data`, as base64, for the models that take one; a scanned one has no text. `loads` has, for the handle of
    each table, the code that reads that table.

    No file stores the rest: the `tables` by handle and their size, the text for `schemas_only` if there is
    one, and what the person should know about how it was read.
    """

    name: str
    summary: str
    digest: str = field(repr=False)
    text: str = field(default="", repr=False)
    data: str = field(default="", repr=False)
    pages: int = field(default=0, repr=False)
    loads: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    type: Literal["attachment"] = field(default="attachment", repr=False)
    tables: dict[str, Any] = field(default_factory=dict, repr=False, compare=False, metadata=LIVE)
    table_bytes: int = field(default=0, repr=False, compare=False, metadata=LIVE)
    schema: str = field(default="", repr=False, compare=False, metadata=LIVE)
    remarks: tuple[str, ...] = field(default=(), repr=False, compare=False, metadata=LIVE)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.summary})"

    @property
    def url(self) -> str:
        """A PDF as a `data:` URL."""
        return f"data:{PDF};base64,{self.data}"

    @property
    def chars(self) -> int:
        return len(self.text) or self.pages * _IMAGE_CHARS

    def for_one_run(self, *, schemas_only: bool) -> Attachment:
        """With tables of its own, since a tool may change them, and with only what may be sent."""
        own = replace(self, tables={handle: table.copy() for handle, table in self.tables.items()})
        return replace(own, text=self.schema, digest=f"{self.digest} schema") if schemas_only else own

    def as_text(self) -> str:
        text = self.text or "[It has no text that could be sent.]"
        return f"\n\n<file name={json.dumps(self.name, ensure_ascii=False)}>\n{text}\n</file>"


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


class Outcome(enum.StrEnum):
    """How a call ended. Code decides by this, and never by the words that the model was given."""

    OK = "ok"
    FAILED = "failed"
    UNKNOWN_TOOL = "unknown_tool"
    DENIED = "denied"  # By a person or by a policy.
    DECLINED = "declined"  # It was pending, and the person went on to something else.
    INTERRUPTED = "interrupted"


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What the model is told about one call. `handle` names the live object that `text` previews.

    `edited` holds the arguments, as JSON, that a person put in place of the model's. Of code that did not
    reach its end, `took_effect` is the part that ran; it is empty too if a hook answered in the tool's place,
    and `"*"` if a failed call ran to its end. A result that was made by hand has no `outcome`.
    """

    call_id: str
    name: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    handle: str | None = None
    type: Literal["result"] = field(default="result", repr=False)
    outcome: Outcome | None = field(default=None, kw_only=True, repr=False, compare=False)
    edited: str | None = field(default=None, kw_only=True, repr=False, compare=False)
    took_effect: str | None = field(default=None, kw_only=True, repr=False, compare=False)
    files: tuple[Attachment, ...] = field(default=(), kw_only=True, repr=False)

    @property
    def media(self) -> tuple[Image | Attachment, ...]:
        return (*self.images, *self.files)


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


Part: TypeAlias = Text | Image | Attachment | ToolCall | ToolResult | Reasoning | Opaque


def dispatch(
    part: Part,
    *,
    text: Callable[[Text], T],
    image: Callable[[Image], T],
    attachment: Callable[[Attachment], T],
    call: Callable[[ToolCall], T],
    result: Callable[[ToolResult], T],
    reasoning: Callable[[Reasoning], T],
    opaque: Callable[[Opaque], T],
) -> T:
    """Hand a part to the function for its kind.

    Whatever must account for a whole message goes through here. A new kind of part is a new keyword,
    so no such place can pass over it by accident.
    """
    match part:
        case Text():
            return text(part)
        case Image():
            return image(part)
        case Attachment():
            return attachment(part)
        case ToolCall():
            return call(part)
        case ToolResult():
            return result(part)
        case Reasoning():
            return reasoning(part)
        case Opaque():
            return opaque(part)
    raise _unknown(part)


def skip(part: Part) -> None:
    """For `dispatch`: this kind is left out on purpose."""


def unchanged(part: Part) -> Part:
    """For `dispatch`: this kind stays as it is."""
    return part


def _unknown(part: Never) -> ConfigError:
    return ConfigError(
        f"A {type(part).__name__} cannot be part of a message. Use Text, Image, ToolCall, ToolResult, "
        "Reasoning or Opaque, from nbagent.messages."
    )


@dataclass(frozen=True, slots=True)
class Message:
    """One message. A `tool` message holds exactly one `ToolResult`.

    `addition` is what nbagent adds for the model's benefit, such as a hint. Only `as_sent` has it in
    the text. It is outside `text`, `chars`, a recording's match and the transcript, so its wording can
    change without failing a recorded notebook. `added_images`, such as a picture of a chart, are alike.

    A message that `is_context` shows the model the notebook's cells. It is made for one request, and is in
    no conversation, recording or transcript.

    `memo` caches what is derived from the message, such as its wire form, so that a long
    conversation is encoded once and not once a turn. It is never stored or compared.
    """

    role: Role
    parts: tuple[Part, ...]
    provider: str = field(default="", repr=False)
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    addition: str = field(default="", kw_only=True, repr=False)
    is_context: bool = field(default=False, kw_only=True, repr=False)
    added_images: tuple[Image, ...] = field(default=(), kw_only=True, repr=False)
    # Its own attachments and those of its result. Each request looks at this for every message.
    files: tuple[Attachment, ...] = field(default=(), init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        files: tuple[Attachment, ...] = ()
        for part in self.parts:
            if not isinstance(part, Part):
                raise _unknown(part)
            if isinstance(part, Attachment | ToolResult):
                files += (part,) if isinstance(part, Attachment) else part.files
        object.__setattr__(self, "files", files)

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

    def as_sent(self) -> Message:
        """The message as a model reads it, with the addition after its text."""
        if not self.addition and not self.added_images:
            return self
        tail = f"\n\n{self.addition}" if self.text and self.addition else self.addition
        if self.results:
            images = (*self.images, *self.added_images)
            return Message.tool(replace(self.results[0], text=self.text + tail, images=images))
        return replace(
            self, parts=(*self.parts, Text(tail), *self.added_images), addition="", added_images=()
        )

    def with_files(self, change: Callable[[Attachment], Attachment | str]) -> Message:
        """The message with each attachment changed, or turned into that text."""
        if not self.files:
            return self
        if not self.results:
            changed = (change(part) if isinstance(part, Attachment) else part for part in self.parts)
            return replace(
                self, parts=tuple(Text(each) if isinstance(each, str) else each for each in changed)
            )
        files = list(map(change, self.files))
        text = self.text + "".join(each for each in files if isinstance(each, str))
        kept = tuple(each for each in files if isinstance(each, Attachment))
        return replace(self, parts=(replace(self.results[0], text=text, files=kept),))

    def rewritten(self, change: Callable[[str], str]) -> Message:
        """The message with `change` applied to all that is written in it; itself, if nothing changes."""
        parts = tuple(_rewritten(part, change) for part in self.parts)
        changed = replace(self, parts=parts, addition=change(self.addition))
        return self if changed == self else changed


def _chars(part: Part) -> int:
    return dispatch(
        part,
        text=lambda text: len(text.text),
        image=lambda _: _IMAGE_CHARS,
        attachment=lambda attachment: attachment.chars,
        call=lambda call: len(call.name) + len(call.arguments),
        result=lambda result: len(result.text) + sum(map(_chars, result.media)),
        reasoning=lambda reasoning: len(reasoning.text),
        opaque=lambda opaque: len(json.dumps(opaque.data)),
    )


def _rewritten(part: Part, change: Callable[[str], str]) -> Part:
    def in_attachment(attachment: Attachment) -> Attachment:
        # What had to be taken out of a PDF's text is still in its data.
        text = change(attachment.text)
        return attachment if text == attachment.text else replace(attachment, text=text, data="")

    def in_result(result: ToolResult) -> Part:
        return replace(
            result,
            text=change(result.text),
            edited=result.edited and change(result.edited),
            took_effect=result.took_effect and change(result.took_effect),
            files=tuple(map(in_attachment, result.files)),
        )

    def in_reasoning(reasoning: Reasoning) -> Part:
        # A signature fits only the text that was signed, and a provider refuses one that does not fit.
        text = change(reasoning.text)
        return reasoning if text == reasoning.text else Reasoning(text)

    return dispatch(
        part,
        text=lambda text: replace(text, text=change(text.text)),
        image=unchanged,
        attachment=in_attachment,
        call=lambda call: replace(call, arguments=change(call.arguments)),
        result=in_result,
        reasoning=in_reasoning,
        opaque=unchanged,
    )


def estimate_tokens(chars: int) -> int:
    """The usual four characters a token, for when no provider has counted."""
    return (chars + 3) // 4
