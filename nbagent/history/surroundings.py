"""The cells around a conversation, and how they are fitted into a request.

They are never stored. Each request gets them as they stand, each before the first prompt below it, so a
request starts as the one before it did for as long as the cells do.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from nbagent.history.records import Node
from nbagent.messages import Image, Message, Text

# Cells are cut this many at a time, so that a new one at the bottom seldom moves the start.
_STEP = 8
_CUT = "[The cells above cell {} are left out.]"
# A prompt's memo has its cell's index under this.
PLACE = "place"


@dataclass(frozen=True, slots=True)
class Piece:
    """What the model is shown of the cell at this index."""

    place: int
    text: str
    images: tuple[Image, ...] = ()

    @property
    def chars(self) -> int:
        return Message.user(self.text, self.images).chars + 3


@dataclass(frozen=True, slots=True)
class Surroundings:
    """`pieces` are in the notebook's order, and are all that stand above unless `is_cut`.

    `most_chars` bounds what is sent. `title` tells the user where the cells were read from, and `digest`
    is what a recording knows them by.
    """

    instruction: str
    pieces: Sequence[Piece]
    is_cut: bool
    most_chars: int
    title: str
    digest: str = ""

    def fitted(self, request_chars: int | None) -> list[Piece]:
        """The nearest pieces that fit. They take at most a third of a request that is bounded."""
        room = min(self.most_chars, request_chars // 3) if request_chars else self.most_chars
        room -= len(_CUT) + 10
        kept: list[Piece] = []
        for piece in reversed(self.pieces):
            if piece.chars > room and not kept and room > 0:
                piece = Piece(piece.place, f"{piece.text[: max(0, room - 4)]}…")
            if (room := room - piece.chars) < 0:
                break
            kept.insert(0, piece)
        if not kept or (len(kept) == len(self.pieces) and not self.is_cut):
            return kept
        start = -(-kept[0].place // _STEP) * _STEP
        if len(stepped := [piece for piece in kept if piece.place >= start]) * 2 > len(kept):
            kept = stepped
        return [Piece(kept[0].place, _CUT.format(kept[0].place + 1)), *kept] if kept[0].place else kept

    def woven(self, messages: list[Message], prompts: Sequence[Node], pieces: list[Piece]) -> list[Message]:
        """The messages, with each piece before the first of their prompts that is not above it."""
        sent = set(map(id, messages))
        before: dict[int, Message] = {}
        for node in prompts:
            place = node.message.memo.get(PLACE, -1)
            due = pieces if node is prompts[-1] else [piece for piece in pieces if piece.place <= place]
            if due and id(node.message) in sent:
                before[id(node.message)], pieces = _as_message(due), pieces[len(due) :]
        return [each for message in messages for each in (before.pop(id(message), None), message) if each]


def _as_message(pieces: Sequence[Piece]) -> Message:
    parts: list[Text | Image] = []
    for piece in pieces:
        text = f"\n\n{piece.text}" if parts else piece.text
        # Some servers join a text to what follows it, a picture or the prompt, with nothing between them.
        parts += [Text(f"{text}\n" if piece.images or piece is pieces[-1] else text), *piece.images]
    return Message("user", tuple(parts), is_context=True)


def as_shown(messages: Sequence[Message]) -> str:
    """All that a request tells the model of the notebook, word for word. A picture is only named."""
    texts = [message.addition for message in messages[:1] if message.role == "system"]
    for message in messages:
        if message.is_context:
            texts.append(
                "".join(part.text if isinstance(part, Text) else "[picture]" for part in message.parts)
            )
    return "\n\n".join(filter(None, texts))
