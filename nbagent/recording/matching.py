"""What a match depends on. This is part of the file format: a change makes every recording miss."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from nbagent.messages import Image, Json, Message, Text, ToolCall
from nbagent.models.base import Request, ToolSpec
from nbagent.models.keys import redact
from nbagent.recording import scrubbing
from nbagent.recording.entries import Question, Sent, digest, mapped

Item = TypeVar("Item", Message, ToolSpec)


@dataclass(frozen=True, slots=True)
class Outline:
    """A request as it is matched, and the pieces that its ids stand for, in the order of `Question.ids`."""

    question: Question
    lists: tuple[list[Sent], ...]


class Matcher:
    def __init__(self, scrub: Any) -> None:
        self._scrubbers = scrubbing.scrubbers(scrub)
        # Recordings that scrub alike share what a message's memo holds.
        self._memo = f"recording {os.urandom(8).hex()}" if self._scrubbers else "recording"

    def outline(self, request: Request) -> Outline:
        start = int(bool(request.messages) and request.messages[0].role == "system")
        settings = [self._piece("", found)] if (found := _settings(request)) else []
        tools = self._chain(sorted(request.tools, key=lambda each: each.name), _tool)
        system = self._chain(request.messages[:start], _message)
        messages = self._chain(request.messages[start:], _message)
        question = Question(
            _last_id(system), _last_id(tools), _last_id(settings), _last_id(messages), request.sample
        )
        return Outline(question, (settings, tools, system, messages))

    def call_id(self, messages: Sequence[Message], call: ToolCall, sample: int, question: str = "") -> str:
        """Stands for this call at this point of this conversation. Its arguments are never scrubbed."""
        end = len(messages)
        while end and messages[end - 1].role == "tool":
            end -= 1
        ids = [each.id for each in messages[end - 1].calls] if end else []
        place = ids.index(call.id) if call.id in ids else None
        before = _last_id(self._chain(messages[:end], _message))
        return digest([before, place, redact(_call(call)), sample, self.scrubbed(question)])

    def scrubbed(self, text: str) -> str:
        return scrubbing.scrubbed(redact(text), self._scrubbers)

    def _chain(self, items: Iterable[Item], content: Callable[[Item], Json]) -> list[Sent]:
        """An item is scrubbed once, and hashed again only when what comes before it has changed."""
        pieces, after = [], ""
        for item in items:
            piece: Sent | None = item.memo.get(self._memo)
            if piece is None:
                piece = item.memo[self._memo] = self._piece(after, content(item))
            elif piece.after != after:
                piece = item.memo[self._memo] = Sent(digest([after, piece.content]), after, piece.content)
            pieces.append(piece)
            after = piece.id
        return pieces

    def _piece(self, after: str, content: Json) -> Sent:
        clean = {
            name: value if name in ("role", "images") else mapped(value, self.scrubbed)
            for name, value in content.items()
        }
        return Sent(digest([after, clean]), after, clean)


def _last_id(pieces: list[Sent]) -> str:
    return pieces[-1].id if pieces else ""


def _message(message: Message) -> Json:
    content: Json = {"role": message.role}
    for result in message.results:
        # A plot's bytes differ between machines, so a tool's pictures are only counted.
        content |= {
            "name": result.name,
            "is_error": result.is_error,
            "text": result.text,
            "images": len(result.images),
        }
    if not message.results:
        content |= {
            "text": "".join(part.text for part in message.parts if isinstance(part, Text)),
            "images": [digest(part.data) for part in message.parts if isinstance(part, Image)],
            "calls": [_call(call) for call in message.calls],
        }
    return {name: value for name, value in content.items() if value}


def _call(call: ToolCall) -> str:
    args = call.args
    written = json.dumps(args, ensure_ascii=False, sort_keys=True) if args else call.arguments.strip()
    return f"{call.name}({written or '{}'})"


def _tool(spec: ToolSpec) -> Json:
    return {"tool": spec.name, "description": spec.description, "parameters": _as_json(spec.parameters)}


def _settings(request: Request) -> Json:
    settings = {
        "tool_choice": None if request.tool_choice == "auto" else request.tool_choice,
        "output_schema": request.output_schema,
        "max_tokens": request.max_tokens,
        "temperature": None if request.temperature is None else float(request.temperature),
        "reasoning_effort": request.reasoning_effort,
        "provider_tools": request.provider_tools or None,
        "extra_body": dict(request.extra_body) if request.extra_body else None,
    }
    return {name: _as_json(value) for name, value in settings.items() if value is not None}


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=repr))
