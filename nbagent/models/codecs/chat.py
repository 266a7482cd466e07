"""Chat Completions, as OpenAI and the many compatible servers speak it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from nbagent.errors import BadReplyError, ProviderError
from nbagent.messages import (
    Attachment,
    Image,
    Json,
    Opaque,
    Part,
    Reasoning,
    Role,
    Text,
    ToolCall,
    ToolResult,
)
from nbagent.models.base import TOOL_CHOICES, Request, ToolSpec
from nbagent.models.codecs.codec import Codec, arguments_text, declaration, openai_content, text_of
from nbagent.models.codecs.framing import DONE
from nbagent.models.codecs.history import Piece
from nbagent.models.codecs.reader import Reader, arguments, count, cut_short, detail, refusal, string
from nbagent.models.codecs.schemas import openai_format
from nbagent.models.codecs.wire_json import array, dumps, parse_object
from nbagent.usage import Usage


class _Call:
    """A call whose fragments are still arriving."""

    def __init__(self, index: object, call_id: str) -> None:
        self.index = index
        self.id = call_id
        self.name = ""
        self.fragments: list[str] = []
        self.extra: Json | None = None

    @property
    def arguments(self) -> str:
        return "".join(self.fragments)


class ChatReader(Reader):
    def __init__(self, request: Request, provider: str, stamp: int | None) -> None:
        super().__init__(request, provider, stamp)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        # Reasoning is sent back in the form it came in: under its `field`, with any `details` or `signature`.
        self._signed: Json = {}
        self._refusal: list[str] = []
        self._drafts: list[_Call] = []
        self._sources: list[object] = []
        self._finish = ""
        self._whole = False

    def read(self, payload: Json) -> None:
        if usage := payload.get("usage") or ("x_groq" in payload and (payload["x_groq"] or {}).get("usage")):
            self.usage = _usage(usage)
        if payload.get("error"):
            return self.fail(payload)
        choices = payload.get("choices")
        if not choices:
            only_a_message = choices is None and payload.keys() & {"detail", "message"}
            if payload.get("object") == "error" or only_a_message:
                return self.fail(payload)
            self.done = payload is DONE
            return
        choice = choices[0]
        if choice.get("index"):
            return  # a further candidate, asked for through extra_body
        if delta := choice.get("delta"):
            if len(delta) == 1 and type(text := delta.get("content")) is str:
                self.say(text, self._text)  # nearly every chunk of a long answer
            else:
                self._delta(delta)
        elif "delta" not in choice and (message := choice.get("message")):
            self._whole = True
            self._delta(message)
        if finish := choice.get("finish_reason"):
            self._finish = string(finish)
        if choice.get("error"):
            self.fail(choice)

    def _delta(self, delta: Json) -> None:
        for field in ("reasoning_content", "reasoning"):
            if delta.get(field):
                self._signed["field"] = field
                self.think(delta[field], self._reasoning)
                break
        for fragment in delta.get("reasoning_details") or ():
            self._reasoning_detail(fragment)
        if delta.get("refusal"):
            self._refusal.append(string(delta["refusal"]))
        for fragment in delta.get("tool_calls") or ():
            self._call_fragment(fragment)
        if delta.get("function_call"):
            self._call_fragment({"function": delta["function_call"]})
        self._sources += delta.get("annotations") or delta.get("executed_tools") or ()
        content = delta.get("content")
        if type(content) is list:
            self._content_list(content)
        elif content:
            self.say(content, self._text)

    def _content_list(self, content: list[Json]) -> None:
        """Mistral's reasoning models send blocks."""
        for block in content:
            if block.get("type") == "thinking":
                self._signed["field"] = "content"
                if block.get("signature"):
                    self._signed["signature"] = block["signature"]
                for thought in block.get("thinking") or ():
                    self.think(thought.get("text"), self._reasoning)
            else:
                self.say(string(block.get("text")), self._text)

    def _reasoning_detail(self, fragment: Json) -> None:
        """OpenRouter streams each signed block in fragments, and wants it back whole."""
        details = self._signed.setdefault("details", [])
        last = details[-1] if details else {}
        same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if self._whole or not last or not same or "data" in fragment or last.get("signature"):
            details.append(dict(fragment))
            return
        for key, value in fragment.items():
            if value:
                last[key] = string(last.get(key)) + value if key in ("text", "summary") else value

    def _call_fragment(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, call_id = fragment.get("index"), str(fragment.get("id") or "")
        name, text = string(function.get("name")), arguments(function.get("arguments"))
        call = None if self._whole else self._continued(index, call_id, name, text)
        if call and name and text.lstrip().startswith("{") and parse_object(call.arguments) is not None:
            if call_id and (call.id, call.name, call.arguments) == (call_id, name, text):
                return  # the same call, sent twice
            call = None  # a server that gives every call the same index and id
        if call is None:
            self.count_call()
            call = _Call(index, call_id)
            self._drafts.append(call)
        call.id = call.id or call_id
        if name != call.name:
            call.name += name
        if text:
            call.fragments.append(text)
        if fragment.get("extra_content"):
            call.extra = {"extra_content": fragment["extra_content"]}

    def _continued(self, index: object, call_id: str, name: str, text: str) -> _Call | None:
        """A new id starts a call. An anonymous fragment continues the latest one at its index."""
        at_index = [call for call in reversed(self._drafts) if index is None or call.index == index]
        if call_id and (same := next((call for call in at_index if call.id == call_id), None)):
            return same
        if not at_index:
            return self._drafts[-1] if self._drafts and text and not (name or call_id) else None
        latest = at_index[0]
        if call_id and (name or not text) and (latest.id or latest.fragments):
            return None
        if name and latest.name and name != latest.name:
            # Another call, unless one tool's name is arriving in pieces.
            so_far = latest.name + name
            if latest.fragments or not any(tool.name.startswith(so_far) for tool in self.request.tools):
                return None
        return latest

    def stop(self) -> str:
        if not (self._finish or self.done or self._whole):
            raise cut_short()
        if self._refusal or self._finish == "content_filter":
            raise refusal("".join(self._refusal) or "a content filter blocked the reply")
        if self._finish in ("error", "insufficient_system_resource", "abort"):
            raise ProviderError(f"The server gave up on the reply ({self._finish}).", retryable=True)
        if "MALFORMED_FUNCTION_CALL" in self._finish.upper():
            raise BadReplyError(f"The model wrote a malformed call ({self._finish}).")
        if not (self._finish or self._text or self._drafts):
            raise BadReplyError(
                "The reply was empty. Some servers answer so when the prompt overflows the window."
            )
        return "max_tokens" if self._finish in ("length", "model_length", "max_tokens") else "end"

    def parts(self) -> Iterator[Part]:
        if self._signed:
            yield Reasoning("".join(self._reasoning), self._signed)
        if self._sources:
            yield Opaque({}, "web_search", detail(self._sources))
        if self._text:
            yield Text("".join(self._text))
        for call in self._drafts:
            yield ToolCall(call.id, call.name, call.arguments, call.extra)


def _usage(usage: Json) -> Usage:
    prompt, completion = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    reasoning = count(usage, "completion_tokens_details", "reasoning_tokens")
    # Gemini's compatible endpoint counts reasoning in the total alone.
    uncounted = max(0, count(usage, "total_tokens") - prompt - completion) if prompt else 0
    cached = count(usage, "prompt_tokens_details", "cached_tokens") or count(usage, "prompt_cache_hit_tokens")
    cost: Any = usage.get("cost")
    # With the user's own upstream key, OpenRouter reports only its fee.
    billed = type(cost) in (int, float) and 0 <= cost < math.inf and not usage.get("is_byok")
    return Usage(
        prompt,
        completion + uncounted,
        cached,
        count(usage, "prompt_tokens_details", "cache_write_tokens"),
        reasoning or uncounted,
        cost=float(cost) if billed else None,
    )


class ChatCodec(Codec):
    reader = ChatReader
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
