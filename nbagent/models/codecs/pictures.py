"""Which pictures a model can be sent, and how many."""

from __future__ import annotations

from dataclasses import replace

from nbagent.messages import Image, Message, Part, Text
from nbagent.models.traits import Traits


def why_unsendable(image: Image, model: str, traits: Traits, media_types: tuple[str, ...]) -> str:
    """Why the picture cannot go to this model, as a clause; empty if it can."""
    if not traits.vision or traits.most_images == 0:
        return f"{model} cannot see pictures"
    if image.media_type not in media_types:
        return f"{model} does not take {image.media_type}"
    if len(image.data) * 3 // 4 > traits.image_bytes:
        return f"it is larger than the limit of {traits.image_bytes / 2**20:g} MB"
    return ""


def newest_pictures(messages: list[Message], model: str, most: int | None) -> tuple[list[Message], list[str]]:
    """The messages with a note in place of all but the `most` newest pictures, and a warning when it is news.

    A model that takes none is left to `why_unsendable`.
    """
    if not most:
        return messages, []
    counts = [
        message.memo["pictures"] if "pictures" in message.memo else _count(message) for message in messages
    ]
    surplus = sum(counts) - most
    if surplus <= 0:
        return messages, []
    reason = f"{model} takes at most {most} in one request"
    warning = f"The oldest {surplus} of {surplus + most} pictures were left out: {reason}."
    kept = []
    for message, count in zip(messages, counts, strict=True):
        dropped = min(count, surplus)
        surplus -= dropped
        kept.append(without_first(message, dropped, reason) if dropped else message)
    return kept, [warning] if any(counts[last_reply(messages) :]) else []


def last_reply(messages: list[Message]) -> int:
    """Where the model last spoke. What follows is new to it."""
    return next((at for at in reversed(range(len(messages))) if messages[at].role == "assistant"), 0)


def _count(message: Message) -> int:
    count = message.memo["pictures"] = len(message.images) + len(message.added_images)
    return count


def without_first(message: Message, count: int, reason: str) -> Message:
    """The message with a note in place of each of its first `count` pictures."""
    key = "without pictures", count, reason
    shorter: Message | None = message.memo.get(key)
    if shorter is None:
        note = f"\n[A picture was left out: {reason}.]"
        sent = message.as_sent()
        parts: list[Part] = list(sent.parts)
        if sent.results:
            (result,) = sent.results
            parts = [replace(result, text=result.text + note * count, images=result.images[count:])]
        for at in [at for at, part in enumerate(parts) if isinstance(part, Image)][:count]:
            parts[at] = Text(note)
        shorter = message.memo[key] = replace(sent, parts=tuple(parts))
    return shorter
