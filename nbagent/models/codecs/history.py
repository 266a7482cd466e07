"""From a conversation, whoever wrote it, to messages that one provider will accept.

Each message is prepared and encoded once, and the bytes are kept in its `memo`. How a message is
sent depends only on those before it, so a growing conversation keeps hitting the provider's cache,
and a request in a tool loop can start from the work done for the last one.
"""

from __future__ import annotations

import hashlib
import re
import string
import zlib
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from nbagent.messages import (
    Image,
    Message,
    Opaque,
    Part,
    Reasoning,
    Role,
    Text,
    ToolCall,
    ToolResult,
    dispatch,
    skip,
    unchanged,
)
from nbagent.models.codecs.pictures import why_unsendable

if TYPE_CHECKING:
    from nbagent.models.codecs.codec import Codec

Piece: TypeAlias = tuple[Role, bytes]

# The key in `Reasoning.extra` for the fingerprint of the request that the reasoning answered.
STAMP = "prefix"

_ALPHANUMERIC = string.ascii_letters + string.digits
_BRIDGE = Message.assistant("I have the results.")
_GO_ON = Message.user("Continue.")


class Prefix(NamedTuple):
    """The first `length` messages of a request, encoded, and what is needed to encode the next ones.

    `stamp` is a checksum of all that so far. `taken` holds the call ids that are in use, and `waiting`
    holds the original id and the sent id of each call that has no result yet.
    """

    length: int
    pieces: list[Piece]
    stamp: int | None
    taken: dict[str, int]
    waiting: list[tuple[str, str]]


@dataclass(slots=True, eq=False, repr=False)
class _Entry:
    """A message as one codec will send it. It is `own` if this provider wrote it.

    Its calls are sent with `ids`, unless those are taken. `pictures` is a message for a result's
    pictures and PDFs, where they cannot go inside it. The last three fields are caches.
    """

    role: Role
    parts: tuple[Part, ...]
    ids: tuple[str, ...] = ()
    original_ids: tuple[str, ...] = field(init=False)
    own: bool = False
    warnings: list[str] = field(default_factory=list)
    pictures: _Entry | None = None
    encoded: tuple[tuple[str, ...], Piece] | None = None
    merged: tuple[_Entry, _Entry] | None = None
    unsigned: _Entry | None = None

    def __post_init__(self) -> None:
        self.original_ids = tuple(part.id for part in self.parts if isinstance(part, ToolCall))


def encode_history(codec: Codec, messages: list[Message], tools: bytes | None) -> tuple[Prefix, list[str]]:
    """All the messages encoded, and warnings about what had to be left out."""
    opening, declared, prefix = codec.latest
    if prefix is None or declared != tools or messages[: len(opening)] != opening:
        prefix = Prefix(0, [], zlib.crc32(tools or b"") if codec.traits.binds_signatures else None, {}, [])
    if reply := _last_reply(codec, messages):
        prefix, _ = _extended(codec, prefix, messages[:reply])
        codec.latest = messages[: reply + 1], tools, prefix
    return _extended(codec, prefix, messages)


def _last_reply(codec: Codec, messages: list[Message]) -> int:
    """Where the last reply begins, or 0. Nothing is merged or moved across that place."""
    for at in reversed(range(1, len(messages))):
        answers = messages[at].role == "assistant" and messages[at - 1].role in ("user", "tool")
        if answers and _entry(codec, messages[at]).parts:
            return at
    return 0


def _extended(codec: Codec, prefix: Prefix, messages: list[Message]) -> tuple[Prefix, list[str]]:
    """Encode the messages that follow the prefix. The prefix is copied, since threads may share it."""
    entries, warnings = _arrange(codec, messages[prefix.length :])
    pieces, stamp = list(prefix.pieces), prefix.stamp
    taken, waiting = dict(prefix.taken), list(prefix.waiting)
    for entry in entries:
        ids = entry.ids
        if entry.role == "tool":
            ids = _answered(entry, waiting)
        elif ids:
            ids = _unique(ids, taken)
            waiting = list(zip(entry.original_ids, ids, strict=True))
        if stamp is not None and entry.own:
            entry = _validly_signed(entry, stamp)
        encoded = entry.encoded
        if encoded is None or encoded[0] != ids:
            encoded = entry.encoded = ids, (entry.role, codec.message(entry.role, entry.parts, ids))
        pieces.append(encoded[1])
        if stamp is not None:
            stamp = zlib.crc32(encoded[1][1], stamp)
    return Prefix(len(messages), pieces, stamp, taken, waiting), warnings


def by_role(pieces: list[Piece], roles: dict[Role, bytes]) -> list[tuple[bytes, bytes]]:
    """Join neighbours that have the same role on the wire. The system message is left out."""
    spoken = (piece for piece in pieces if piece[0] != "system")
    runs = groupby(spoken, lambda piece: roles[piece[0]])
    return [(role, b",".join([piece[1] for piece in run])) for role, run in runs]


def portable_id(seed: str) -> str:
    """Nine letters and digits, which every provider takes as a call's id. The same seed gives the same id."""
    digest = hashlib.sha256(seed.encode(errors="replace")).digest()
    return "".join([_ALPHANUMERIC[byte % len(_ALPHANUMERIC)] for byte in digest[:9]])


def _arrange(codec: Codec, messages: list[Message]) -> tuple[list[_Entry], list[str]]:
    """The entries in an order that the provider accepts, and warnings about those since its last reply."""
    key, merges, bridges = codec.memo_key, codec.merges_messages, codec.traits.bridge
    entries: list[_Entry] = []
    pictures: list[_Entry] = []
    warnings: list[str] = []

    def add(entry: _Entry) -> None:
        before = entries[-1].role if entries else None
        if before == entry.role and merges:
            entry = _merged(entries.pop(), entry)
        elif before == "tool" and bridges and entry.role == "user":
            entries.append(_entry(codec, _BRIDGE))
        entries.append(entry)

    def add_pictures() -> None:
        while pictures:
            add(pictures.pop(0))

    for message in messages:
        entry = message.memo.get(key) or _entry(codec, message)
        if entry.warnings:
            warnings += entry.warnings
        elif warnings and entry.role == "assistant":
            warnings = []
        if entry.role == "tool":
            entries.append(entry)
            if entry.pictures:
                pictures.append(entry.pictures)
        elif entry.parts:
            if pictures:
                add_pictures()
            add(entry)
    add_pictures()
    if entries and entries[-1].role == "assistant" and not (entries[-1].own and codec.continues_replies):
        add(_entry(codec, _GO_ON))
    return entries, list(dict.fromkeys(warnings))


def _entry(codec: Codec, message: Message) -> _Entry:
    entry: _Entry | None = message.memo.get(codec.memo_key)
    if entry is None:
        prepare = {"assistant": _assistant, "tool": _result}.get(message.role, _prompt)
        sent = message.with_files(lambda file: file.as_text() if codec.why_not_pdf(file) else file).as_sent()
        entry = message.memo[codec.memo_key] = prepare(codec, sent)
    return entry


def _prompt(codec: Codec, message: Message) -> _Entry:
    warnings = []

    def picture(image: Image) -> Part:
        if reason := why_unsendable(image, codec.model, codec.traits, codec.image_types):
            warnings.append(f"A picture was left out: {reason}.")
            return Text(f"\n[{warnings[-1]}]")
        return image

    def sendable(part: Part) -> Part | None:
        return dispatch(
            part,
            text=lambda text: text if text.text.strip() else None,
            image=picture,
            attachment=unchanged,
            call=skip,
            result=skip,
            reasoning=skip,
            opaque=skip,
        )

    parts = list(filter(None, map(sendable, message.parts)))
    if not parts and message.role == "user":
        parts.append(Text("(empty)"))
    return _Entry(message.role, tuple(parts), warnings=warnings)


def _result(codec: Codec, message: Message) -> _Entry:
    (result,) = message.results
    reasons = [why_unsendable(image, codec.model, codec.traits, codec.image_types) for image in result.images]
    images = tuple(image for image, reason in zip(result.images, reasons, strict=True) if not reason)
    warnings = [f"A picture was left out: {reason}." for reason in reasons if reason]
    text = "\n".join([result.text, *(f"[{warning}]" for warning in warnings)])
    inside = codec.result_images and codec.traits.result_images
    result = replace(result, name=_name(result.name), text=text, images=images)
    entry = _Entry("tool", (result if inside else replace(result, images=(), files=()),), warnings=warnings)
    if (images or result.files) and not inside:
        entry.pictures = _Entry("user", (Text(f"Returned by {result.name}:"), *images, *result.files))
    return entry


def _assistant(codec: Codec, message: Message) -> _Entry:
    own = message.provider == codec.provider

    def sendable(part: Part) -> Part | None:
        """What a provider signed, or ran itself, goes back only to that provider."""
        return dispatch(
            part,
            text=lambda text: text if own else Text(text.text),
            image=skip,
            attachment=skip,
            call=lambda call: ToolCall(
                call.id, _name(call.name), call.arguments, call.extra if own else None
            ),
            result=skip,
            reasoning=lambda reasoning: reasoning if own else None,
            opaque=lambda opaque: opaque if own and opaque.data else None,
        )

    parts: list[Part] = []
    for part in filter(None, map(sendable, message.parts)):
        if not own and isinstance(part, Text) and parts and isinstance(before := parts[-1], Text):
            parts[-1] = Text(before.text + part.text)
        else:
            parts.append(part)
    if not any(isinstance(p, ToolCall | Opaque) or (isinstance(p, Text) and p.text.strip()) for p in parts):
        return _Entry("assistant", ())
    pattern = codec.own_ids if own else "[A-Za-z0-9_-]{1,40}"
    if codec.traits.short_ids:
        pattern = "[A-Za-z0-9]{9}"
    ids = tuple(call.id if re.fullmatch(pattern, call.id) else portable_id(call.id) for call in message.calls)
    return _Entry("assistant", tuple(parts), ids, own)


def _name(name: str) -> str:
    """A model can make up a tool's name that no provider would accept back."""
    return re.sub("[^A-Za-z0-9_-]", "_", name[:64]) or "_"


def _merged(first: _Entry, second: _Entry) -> _Entry:
    merged = second.merged
    if merged is None or merged[0] is not first:
        parts = (*first.parts, Text("\n\n"), *second.parts)
        both = _Entry(first.role, parts, first.ids + second.ids, first.own or second.own)
        merged = second.merged = first, both
    return merged[1]


def _unique(ids: tuple[str, ...], taken: dict[str, int]) -> tuple[str, ...]:
    """Some servers number each reply's calls from zero, and others refuse an id that comes twice."""
    unique = []
    for wanted in ids:
        given = wanted
        while given in taken:
            taken[wanted] += 1
            given = portable_id(f"{wanted} {taken[wanted]}")
        taken[given] = 0
        unique.append(given)
    return tuple(unique)


def _answered(entry: _Entry, waiting: list[tuple[str, str]]) -> tuple[str, ...]:
    """The id that this result's call was sent with."""
    result = entry.parts[0]
    assert isinstance(result, ToolResult)
    for position, (original, sent) in enumerate(waiting):
        if original == result.call_id:
            del waiting[position]
            return (sent,)
    return (result.call_id,)


def _validly_signed(entry: _Entry, stamp: int) -> _Entry:
    """The entry, without its reasoning if anything before it has changed since that was signed."""
    if all((part.extra or {}).get(STAMP) == stamp for part in entry.parts if isinstance(part, Reasoning)):
        return entry
    if entry.unsigned is None:
        parts = tuple(part for part in entry.parts if not isinstance(part, Reasoning))
        entry.unsigned = _Entry(entry.role, parts, entry.ids)
    return entry.unsigned
