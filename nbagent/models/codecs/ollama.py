"""Ollama's own /api/chat, the one route on which the window can be set and truncation turned off."""

from __future__ import annotations

from collections.abc import Iterator

from nbagent.errors import BadReplyError
from nbagent.messages import Image, Json, Part, Reasoning, Role, Text, ToolCall, ToolResult
from nbagent.models.base import Request, ToolSpec
from nbagent.models.codecs.codec import Codec, arguments_object, declaration, present, text_of
from nbagent.models.codecs.counters import count
from nbagent.models.codecs.history import Piece
from nbagent.models.codecs.reader import Dialect, Reader, cut_short, string, tool_call
from nbagent.models.codecs.wire_json import array, dumps
from nbagent.usage import Usage


class OllamaReader(Reader):
    def __init__(self, request: Request, dialect: Dialect) -> None:
        super().__init__(request, dialect)
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._whole_calls: list[ToolCall] = []
        self._reason = ""

    def read(self, payload: Json) -> None:
        if payload.get("error"):
            return self.fail(payload)
        message = payload.get("message") or {}
        if message.get("thinking"):
            self.think(message["thinking"], self._thinking)
        if message.get("content"):
            self.say(message["content"], self._text)
        for found in message.get("tool_calls") or ():
            function = found["function"]
            call = tool_call(found.get("id"), function.get("name"), function.get("arguments"))
            if not (call.id and call in self._whole_calls):
                self.count_call()
                self._whole_calls.append(call)
        if payload.get("done"):
            self.done, self._reason = True, string(payload.get("done_reason"))
            self.usage = Usage(
                count(payload, "prompt_eval_count"),
                count(payload, "eval_count"),
                count(payload, "prompt_eval_cached_count"),
            )

    def stop(self) -> str:
        if not self.done:
            raise cut_short()
        if self._reason in ("load", "unload"):
            raise BadReplyError(f"The server did not answer: it only reported {self._reason!r}.")
        return "max_tokens" if self._reason == "length" else "end"

    def parts(self) -> Iterator[Part]:
        if self._thinking:
            yield Reasoning("".join(self._thinking))
        if self._text:
            yield Text("".join(self._text))
        yield from self._whole_calls


class OllamaCodec(Codec):
    reader_class = OllamaReader
    path = "/chat"
    image_types = ("image/png", "image/jpeg", "image/webp")
    merges_messages = True

    def takes_pdfs(self) -> bool:
        return False

    def tool(self, tool: ToolSpec) -> Json:
        return {"type": "function", "function": declaration(tool)}

    def message(self, role: Role, parts: tuple[Part, ...], ids: tuple[str, ...]) -> bytes:
        message: Json = {"role": role}
        if isinstance(result := parts[0], ToolResult):
            message |= {"tool_name": result.name, "tool_call_id": ids[0]}
            parts = (Text(result.text), *result.images)
        message["content"] = text_of(parts)
        if thinking := "".join(part.text for part in parts if isinstance(part, Reasoning)):
            message["thinking"] = thinking
        if images := [part.data for part in parts if isinstance(part, Image)]:
            message["images"] = images
        if calls := [part for part in parts if isinstance(part, ToolCall)]:
            message["tool_calls"] = [
                {"id": call_id, "function": {"name": call.name, "arguments": arguments_object(call)}}
                for call, call_id in zip(calls, ids, strict=True)
            ]
        return dumps(message)

    def body(self, request: Request, pieces: list[Piece], tools: bytes | None, choice: str) -> Json:
        think: bool | str | None = None
        if effort := self.effort(request):
            think = effort if self.traits.effort == "level" else effort != "none"
        return {
            "tools": None if choice == "none" else tools,
            "messages": array([piece[1] for piece in pieces]),
            "model": self.model,
            "stream": True,
            # Otherwise an overflow silently drops the oldest messages, the question among them.
            "truncate": False,
            "shift": False,
            "think": think,
            "format": self.output_schema(request),
            "options": present(
                num_ctx=self.traits.window, num_predict=request.max_tokens, temperature=request.temperature
            ),
        }
