"""What a match depends on. This is part of the file format: a change makes every recording miss."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from nbagent.history.branch import Branch
from nbagent.messages import Json, Message, ToolCall, ToolResult, dispatch, skip
from nbagent.models.base import Request, ToolSpec
from nbagent.models.keys import map_text, redact
from nbagent.recording import scrubbing
from nbagent.recording.entries import RequestIds, RequestPiece, digest
from nbagent.tools.definition import MATCHED

Item = TypeVar("Item", Message, ToolSpec)


@dataclass(frozen=True, slots=True)
class Outline:
    """A request as it is matched, and the pieces that its ids stand for, in the order of `RequestIds.ids`.

    `built_ins` are the names of the tools whose descriptions and schemas do not count.
    """

    ids: RequestIds
    lists: tuple[list[RequestPiece], ...]
    built_ins: frozenset[str]

    def reworded(self, recorded: Sequence[RequestPiece]) -> list[RequestPiece]:
        """These recorded tools, with each built-in as this request words it."""
        ours = {_name(each): each for each in self.lists[1] if _name(each) in self.built_ins}
        return [ours.get(_name(each), each) for each in recorded]

    def fits_tools(self, recorded: Sequence[RequestPiece]) -> bool:
        """Whether these are the request's tools, however the built-ins among them were worded then."""
        return [each.content for each in self.reworded(recorded)] == [each.content for each in self.lists[1]]


def _name(tool: RequestPiece) -> str:
    return str((tool.content or {}).get("tool"))  # A damaged file may hold anything there.


class Matcher:
    def __init__(self, scrub: object) -> None:
        self._scrubbers = scrubbing.scrubbers(scrub)
        # Recordings that scrub alike share what a message's memo holds.
        self._memo = f"recording {os.urandom(8).hex()}" if self._scrubbers else "recording"

    def outline(self, request: Request) -> Outline:
        start = 1 if request.messages and request.messages[0].role == "system" else 0
        settings = [self._piece("", found)] if (found := _settings(request)) else []
        tools = self._chain(sorted(request.tools, key=lambda each: each.name), _tool)
        # A system message that is only there to carry an addition is no part of the match.
        system = self._chain(
            [each for each in request.messages[:start] if each.text or not each.addition], _message
        )
        messages = self._chain((each for each in request.messages[start:] if not each.is_context), _message)
        last_ids = _last_id(system), _last_id(tools), _last_id(settings), _last_id(messages)
        ids = RequestIds(*last_ids, request.sample, request.cells_digest)
        built_ins = frozenset(each.name for each in request.tools if each.built_in)
        return Outline(ids, (settings, tools, system, messages), built_ins)

    def call_id(self, branch: Branch, call: ToolCall, sample: int, question: str = "") -> str:
        """An id for this call at this point of this conversation. The call's arguments are never scrubbed."""
        end = branch.settled
        ids = [each.id for each in branch.nodes[end - 1].message.calls] if end else []
        place = ids.index(call.id) if call.id in ids else None
        done, before = branch.memo.get(self._memo, (0, ""))
        if added := [node.message for node in branch.nodes[done:end]]:
            before = _last_id(self._chain(added, _message, before))
            branch.memo[self._memo] = end, before
        return digest([before, place, redact(_call(call)), sample, self.scrubbed(question)])

    def scrubbed(self, text: str) -> str:
        return scrubbing.scrubbed(redact(text), self._scrubbers)

    def _chain(
        self, items: Iterable[Item], content: Callable[[Item], Json], after: str = ""
    ) -> list[RequestPiece]:
        """An item is scrubbed once, and hashed again only when what comes before it has changed."""
        pieces = []
        for item in items:
            piece: RequestPiece | None = item.memo.get(self._memo)
            if piece is None:
                piece = item.memo[self._memo] = self._piece(after, content(item))
            elif piece.after != after:
                new_id = digest([after, piece.content])
                piece = item.memo[self._memo] = RequestPiece(new_id, after, piece.content)
            pieces.append(piece)
            after = piece.id
        return pieces

    def _piece(self, after: str, content: Json) -> RequestPiece:
        clean = {
            name: value if name in ("role", "images", "files") else map_text(value, self.scrubbed)
            for name, value in content.items()
        }
        if clean.get("role") == "tool" and "text" in clean:
            clean["text"] = scrubbing.without_kernel_paths(clean["text"])
        return RequestPiece(digest([after, clean]), after, clean)


def _last_id(pieces: list[RequestPiece]) -> str:
    return pieces[-1].id if pieces else ""


def _message(message: Message) -> Json:
    content: Json = {"role": message.role}
    texts: list[str] = []
    images: list[str] = []
    calls: list[str] = []
    results: list[ToolResult] = []
    for part in message.parts:
        dispatch(
            part,
            text=lambda text: texts.append(text.text),
            image=lambda image: images.append(digest(image.data)),
            attachment=skip,  # Listed below, with those of a result.
            call=lambda call: calls.append(_call(call)),
            result=results.append,
            # These come only from a reply, which the request before it already stands for.
            reasoning=skip,
            opaque=skip,
        )
    if not results:
        content |= {"text": "".join(texts), "images": images, "calls": calls}
    for result in results:
        # A plot's bytes differ between machines, so a tool's pictures are only counted.
        content |= {"name": result.name, "is_error": result.is_error}
        content |= {"text": result.text, "images": len(result.images)}
    # What a library makes of a file may change, so the content counts, and its text does not.
    content["files"] = [f"{file.name} {file.digest}" for file in message.files]
    return {name: value for name, value in content.items() if value}


def _call(call: ToolCall) -> str:
    args = call.args
    written = json.dumps(args, ensure_ascii=False, sort_keys=True) if args else call.arguments.strip()
    return f"{call.name}({written or '{}'})"


def _tool(spec: ToolSpec) -> Json:
    parameters = spec.memo.get(MATCHED, spec.parameters)
    return {"tool": spec.name, "description": spec.description, "parameters": _as_json(parameters)}


def _settings(request: Request) -> Json:
    settings = request.given_settings
    if request.temperature is not None:
        settings["temperature"] = float(request.temperature)
    if not request.provider_tools:
        settings.pop("provider_tools", None)
    if settings.pop("extra_body", None):
        settings["extra_body"] = dict(request.extra_body or {})
    return {name: _as_json(value) for name, value in settings.items()}


def _as_json(value: object) -> object:
    return json.loads(json.dumps(value, default=repr))
