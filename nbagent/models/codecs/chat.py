"""Requests over Chat Completions, as OpenAI and the many compatible servers speak it."""

from __future__ import annotations

from nbagent.messages import (
    Attachment,
    Image,
    Json,
    Part,
    Reasoning,
    Role,
    ToolCall,
    ToolResult,
)
from nbagent.models.base import TOOL_CHOICES, Request, ToolSpec
from nbagent.models.codecs.chat_reader import ChatReader
from nbagent.models.codecs.codec import Codec, arguments_text, declaration, openai_content, text_of
from nbagent.models.codecs.history import Piece
from nbagent.models.codecs.schemas import openai_format
from nbagent.models.codecs.wire_json import array, dumps


class ChatCodec(Codec):
    reader_class = ChatReader
    path = "/chat/completions"
    own_ids = ".+"  # some models read their own ids, such as "functions.add:0"
    result_images = False
    merges_messages = True  # many chat templates demand that roles alternate

    def tool(self, tool: ToolSpec) -> Json:
        return {"type": "function", "function": declaration(tool)}

    def message(self, role: Role, parts: tuple[Part, ...], ids: tuple[str, ...]) -> bytes:
        if isinstance(parts[0], ToolResult):
            return dumps({"role": "tool", "tool_call_id": ids[0], "content": parts[0].text})
        if role == "assistant":
            return dumps(self._assistant(parts, ids))
        return dumps({"role": role, "content": openai_content(parts, "text", self._block)})

    def takes_pdfs(self) -> bool:
        return super().takes_pdfs() and bool(self.traits.pdf_block)

    def _block(self, part: Image | Attachment) -> Json:
        if isinstance(part, Image):
            return {"type": "image_url", "image_url": {"url": part.url}}
        if self.traits.pdf_block == "document_url":
            return {"type": "document_url", "document_url": part.url, "document_name": part.name}
        return {"type": "file", "file": {"filename": part.name, "file_data": part.url}}

    def _assistant(self, parts: tuple[Part, ...], ids: tuple[str, ...]) -> Json:
        text = text_of(parts)
        message: Json = {"role": "assistant", "content": text if text.strip() else None}
        if self.traits.needs_reasoning:
            message["reasoning_content"] = ""
        for part in parts:
            if isinstance(part, Reasoning) and part.extra:
                message |= _replayed(part.text, part.extra, text)
        if calls := [part for part in parts if isinstance(part, ToolCall)]:
            message["tool_calls"] = [
                {
                    "id": call_id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": arguments_text(call)},
                    **(call.extra or {}),
                }
                for call, call_id in zip(calls, ids, strict=True)
            ]
        return message

    def forcing(self, request: Request) -> str:
        thinking_is_off = self.traits.needs_reasoning and request.reasoning_effort == "none"
        return "native" if thinking_is_off else self.traits.forcing

    def body(self, request: Request, pieces: list[Piece], tools: bytes | None, choice: str) -> Json:
        traits = self.traits
        body: Json = {
            "tools": tools,
            "messages": array([piece[1] for piece in pieces]),
            "model": self.model,
            "stream": True,
            traits.max_tokens_field: request.max_tokens,
            "temperature": self.temperature(request),
        }
        if traits.stream_options and (request.extra_body or {}).get("stream", True):
            body["stream_options"] = {"include_usage": True}
        if choice != "auto":
            named = {"type": "function", "function": {"name": choice}}
            body["tool_choice"] = choice if choice in TOOL_CHOICES else named
        if traits.opt_in_cache:
            body["cache_control"] = {"type": "ephemeral"}
        if schema := self.output_schema(request):
            body["response_format"] = {"type": "json_schema", "json_schema": openai_format(schema)}

        effort = self.effort(request)
        if effort == "max" and not traits.max_effort_in_chat:
            effort = "xhigh"
        if tools and traits.tools_need_responses and traits.reasons and not (effort or traits.must_reason):
            effort = "none"
        if effort and traits.effort == "object":
            body["reasoning"] = {"effort": effort}
        elif effort == "none" and traits.needs_reasoning:
            body["thinking"] = {"type": "disabled"}
        else:
            body["reasoning_effort"] = effort
        return body


def _replayed(reasoning: str, extra: Json, text: str) -> Json:
    """Reasoning in the form that the server sent it in."""
    if "details" in extra:
        return {"reasoning_details": extra["details"]}
    if extra.get("field") != "content":
        return {extra["field"]: reasoning} if "field" in extra else {}
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}
    if "signature" in extra:
        thinking["signature"] = extra["signature"]
    answer = [{"type": "text", "text": text}] if text.strip() else []
    return {"content": [thinking, *answer]}
