"""What the two engines have in common."""

from __future__ import annotations

import re
from collections.abc import Generator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from nbagent.events import Event, Notice
from nbagent.messages import Attachment, Json, Message, Text
from nbagent.models.base import Request
from nbagent.results import Note

DEFAULT_MAX_TOKENS = 1024

# A tokenizer would read these as the end of a turn or of a result, wherever they stand.
_MARKER = re.compile(r"<(?=\|\w+\|>|/?tool_(?:call|response)>)")


class Shape(NamedTuple):
    """A reply may be JSON of the `schema`, or with `prose`, words. With neither, it may be anything."""

    schema: Json | None = None
    prose: bool = False


class Engine(Protocol):
    """Loaded weights. With `has_native_calls`, a request may have tools."""

    has_native_calls: bool

    def wire(self, request: Request, shape: Shape) -> Json: ...

    def generate(self, name: str, request: Request, shape: Shape) -> Generator[Event, None, None]:
        """`name` is the model's, for an error."""


def unconstrained() -> Notice:
    return Notice(Note("The reply could not be constrained to this schema, so it is only checked."))


def as_plain_text(message: Message) -> Message:
    """The message without pictures, control markers and broken characters."""
    if "local" not in message.memo:
        plain = message.with_files(Attachment.as_text).as_sent()
        notes = "\n[An image was left out: this model reads only text.]" * len(plain.images)
        if notes and plain.results:
            plain = Message.tool(replace(plain.results[0], text=plain.text + notes, images=()))
        elif notes:
            plain = Message(plain.role, (Text(plain.text + notes), *plain.calls))
        plain = plain.rewritten(lambda text: _MARKER.sub("<\u200b", text).encode("utf-8", "replace").decode())
        message.memo["local"] = None if plain is message else plain
    return message.memo["local"] or message


def closed(schema: Any) -> Any:
    """The schema without room for keys that it does not name, which a small model would fill."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    # Closing the parts of an allOf would leave nothing that fits them all.
    if not isinstance(schema, dict) or "allOf" in schema:
        return schema
    copy = {name: closed(item) for name, item in schema.items()}
    if copy.get("type") == "object" and copy.get("properties"):
        copy.setdefault("additionalProperties", False)
    return copy
