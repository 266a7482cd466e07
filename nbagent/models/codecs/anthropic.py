"""Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar

from nbagent.errors import BadReplyError, ConfigError
from nbagent.messages import (
    PDF,
    Attachment,
    Image,
    Json,
    Message,
    Opaque,
    Part,
    Reasoning,
    Role,
    Text,
    ToolCall,
    ToolResult,
)
from nbagent.models.base import Request, ToolSpec
from nbagent.models.codecs.codec import Codec, arguments_object, declaration, present, text_of
from nbagent.models.codecs.counters import count
from nbagent.models.codecs.history import Piece, by_role
from nbagent.models.codecs.reader import (
    Dialect,
    Reader,
    cut_short,
    detail,
    is_signed,
    refusal,
    string,
    tool_call,
)
from nbagent.models.codecs.schemas import for_anthropic
from nbagent.models.codecs.wire_json import array, dumps, elements, parse_object
from nbagent.usage import Usage

_ROLES: dict[Role, bytes] = {"user": b"user", "tool": b"user", "assistant": b"assistant"}
_CHOICES = {"auto": None, "none": {"type": "none"}, "required": {"type": "any"}}
_CACHED = {"type": "ephemeral"}
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 30_000}
_SMALLEST_BUDGET = 1024
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


class AnthropicReader(Reader):
    def __init__(self, request: Request, dialect: Dialect) -> None:
        super().__init__(request, dialect)
        # Each block as it began, and the fragments of its text or input.
        self._blocks: dict[object, tuple[Json, list[str]]] = {}
        self._counters: Json = {}
        self._ending: Json = {}
        # Some gateways put the whole content in the first event.
        self._opening: list[Json] = []

    def read(self, payload: Json) -> None:
        kind = payload.get("type")
        if kind == "content_block_delta":
            self._delta(*self._blocks[payload["index"]], payload["delta"])
        elif kind == "content_block_start":
            self._start(payload["index"], payload["content_block"])
        elif kind == "message_start":
            self._count(payload["message"].get("usage"))
            self._opening = payload["message"].get("content") or []
        elif kind == "message_delta":
            self._ending |= present(**payload.get("delta") or {}) or {}
            self._count(payload.get("usage"))
        elif kind == "message_stop":
            if not self._blocks:
                self._whole(self._opening)
            self.done = True
        elif kind == "error" or payload.get("error"):
            self.fail(payload)
        elif kind in ("message", None) and "content" in payload:
            self._whole(payload["content"])
            self._count(payload.get("usage"))
            self._ending, self.done = payload, True

    def _whole(self, content: str | list[Json]) -> None:
        for index, block in enumerate(
            [{"type": "text", "text": content}] if isinstance(content, str) else content
        ):
            self._start(index, block)

    def _start(self, index: object, block: Json) -> None:
        if index in self._blocks:
            raise BadReplyError("The reply is garbled: one of its blocks began twice.")
        fragments: list[str] = []
        self._blocks[index] = block, fragments
        if block["type"] == "text":
            self.say(string(block.get("text")), fragments)
        elif block["type"] == "thinking":
            self.think(block.get("thinking"), fragments)
        elif block["type"] == "tool_use":
            self.count_call()

    def _delta(self, block: Json, fragments: list[str], delta: Json) -> None:
        kind = delta["type"]
        if kind == "text_delta":
            self.say(delta["text"], fragments)
        elif kind == "thinking_delta":
            self.think(delta["thinking"], fragments)
        elif kind == "input_json_delta":
            fragments.append(string(delta["partial_json"]))
        elif kind == "signature_delta":
            block["signature"] = string(block.get("signature")) + delta["signature"]
        elif kind == "citations_delta":
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta["citation"])

    def _count(self, usage: Json | None) -> None:
        counters = self._counters
        counters |= {name: value for name, value in (usage or {}).items() if value is not None}
        read = count(counters, "cache_read_input_tokens")
        written = count(counters, "cache_creation_input_tokens")
        self.usage = Usage(
            count(counters, "input_tokens") + read + written,
            count(counters, "output_tokens"),
            read,
            written,
            count(counters, "output_tokens_details", "thinking_tokens"),
            web_searches=count(counters, "server_tool_use", "web_search_requests"),
        )

    def stop(self) -> str:
        reason = self._ending.get("stop_reason")
        if not self.done:
            raise cut_short()
        if reason == "refusal":
            details = self._ending.get("stop_details") or {}
            words = filter(None, (string(details.get("category")), string(details.get("explanation"))))
            raise refusal(": ".join(words) or "the model declined to answer")
        if reason == "schema_enforcement_failed":
            raise BadReplyError("The reply could not be held to its schema (schema_enforcement_failed).")
        if reason == "model_context_window_exceeded":
            self.warn("The reply was cut off by the model's context window. Shorten the conversation.")
            return "max_tokens"
        self.promised_calls = reason == "tool_use"
        return {"max_tokens": "max_tokens", "pause_turn": "pause"}.get(string(reason), "end")

    def parts(self) -> Iterator[Part]:
        for block, fragments in self._blocks.values():
            kind, text = string(block["type"]), "".join(fragments)
            if kind == "text":
                yield Text(text, present(citations=block.get("citations") or None))
            elif kind == "thinking":
                yield Reasoning(text, present(signature=block.get("signature") or None))
            elif kind == "redacted_thinking":
                yield Reasoning("", {"data": block["data"]})
            elif kind == "tool_use":
                yield tool_call(block.get("id"), block.get("name"), text or block.get("input"))
            elif kind in _SERVER_CALLS:
                block["input"] = parse_object(text) or block.get("input") or {}
                yield Opaque(block, string(block.get("name")), detail(block["input"]))
            else:
                yield Opaque(block, kind.replace("_tool_result", " result"), detail(block.get("content")))


class AnthropicCodec(Codec):
    reader_class = AnthropicReader
    path = "/messages"
    # Later versions refuse a temperature for every model, and compatible servers know only this one.
    headers: ClassVar[dict[str, str]] = {"anthropic-version": "2023-06-01"}
    continues_replies = True

    def tool(self, tool: ToolSpec) -> Json:
        return declaration(tool, "input_schema")

    def messages(self, request: Request) -> list[Message]:
        """A paused turn that was never continued ends in a search with no result, which would be refused."""
        messages = list(request.messages)
        for position, (message, next_message) in enumerate(pairwise(request.messages)):
            if next_message.role == "user" and message.parts and _is_server_call(message.parts[-1]):
                parts = list(message.parts)
                while parts and _is_server_call(parts[-1]):
                    parts.pop()
                trimmed = Message(message.role, tuple(parts), message.provider)
                messages[position] = message.memo.setdefault("without server call", trimmed)
        return messages

    def message(self, role: Role, parts: tuple[Part, ...], ids: tuple[str, ...]) -> bytes:
        if role == "system":
            # A breakpoint of its own keeps the tools and the prompt cached when the history is trimmed.
            return dumps({"type": "text", "text": text_of(parts), "cache_control": _CACHED})
        call_ids = iter(ids)
        blocks = [block for part in parts if (block := _block(part, call_ids))]
        while blocks[-1].get("type") in ("thinking", "redacted_thinking") and len(blocks) > 1:
            blocks.pop()  # a message may not end in thinking, as one that was cut off can
        return elements(blocks)

    def forcing(self, request: Request) -> str:
        return "ask" if self.traits.effort == "budget" and self.reasoning(request) else self.traits.forcing

    def enforces(self, request: Request, schema: Json) -> bool:
        # Citations, which come with a search, cannot be combined with a schema.
        return (
            super().enforces(request, schema) and not request.provider_tools and bool(for_anthropic(schema))
        )

    def body(self, request: Request, pieces: list[Piece], tools: bytes | None, choice: str) -> Json:
        max_tokens = request.max_tokens or self.traits.max_tokens
        thinking, effort = self._thinking(request, max_tokens)
        schema = self.output_schema(request)
        output_format = schema and {"type": "json_schema", "schema": for_anthropic(schema)}
        system = [data for role, data in pieces if role == "system"]
        return {
            "tools": tools,
            "system": array(system) if system else None,
            "messages": array([b'{"role":"%b","content":[%b]}' % each for each in by_role(pieces, _ROLES)]),
            "model": self.model,
            "max_tokens": max_tokens,
            "stream": True,
            "cache_control": _CACHED,
            "tool_choice": _CHOICES.get(choice, {"type": "tool", "name": choice}),
            "temperature": self.temperature(request),
            "thinking": thinking,
            "output_config": present(effort=effort, format=output_format),
        }

    def _thinking(self, request: Request, max_tokens: int) -> tuple[Json | None, str | None]:
        effort = self.effort(request)
        if not self.reasoning(request):
            return {"type": self.traits.thinking_off} if self.traits.reasons else None, None
        if self.traits.effort != "budget":
            return {"type": "adaptive", "display": "summarized"}, effort
        if effort not in _BUDGETS:
            raise ConfigError(
                f"reasoning_effort must be none or one of {', '.join(_BUDGETS)}, not {effort!r}."
            )
        if max_tokens <= _SMALLEST_BUDGET:
            raise ConfigError(f"{self.model} needs max_tokens above {_SMALLEST_BUDGET} in order to reason.")
        if not self._exchange_began_with_thinking(request.messages):
            return None, None
        budget = max(_SMALLEST_BUDGET, min(_BUDGETS[effort], max_tokens * 3 // 4))
        return {"type": "enabled", "budget_tokens": budget}, None

    def _exchange_began_with_thinking(self, messages: list[Message]) -> bool:
        """Budgeted thinking cannot be switched on in a tool loop that another model began."""
        first = None
        for message in reversed(messages):
            if message.role == "user":
                break
            if message.role == "assistant":
                first = message
        if first is None:
            return True
        return first.provider == self.provider and any(map(is_signed, first.parts))


def _is_server_call(part: Part) -> bool:
    return isinstance(part, Opaque) and part.data.get("type") in _SERVER_CALLS


def _block(part: Part, ids: Iterator[str]) -> Json | None:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text, **(part.extra or {})} if part.text.strip() else None
    if isinstance(part, Image):
        source = {"type": "base64", "media_type": part.media_type, "data": part.data}
        return {"type": "image", "source": source}
    if isinstance(part, Attachment):
        source = {"type": "base64", "media_type": PDF, "data": part.data}
        return {"type": "document", "source": source, "title": part.name}
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": next(ids), "name": part.name, "input": arguments_object(part)}
    if isinstance(part, ToolResult):
        content: str | list[Json] = part.text if part.text.strip() else "(no output)"
        if part.images or part.files:
            inside: list[Part] = [Text(part.text), *part.media]
            content = [block for inner in inside if (block := _block(inner, ids))]
        result = {"type": "tool_result", "tool_use_id": next(ids), "content": content}
        return result | {"is_error": True} if part.is_error else result
    if isinstance(part, Opaque):
        return part.data
    extra = part.extra or {}
    if "data" in extra:
        return {"type": "redacted_thinking", "data": extra["data"]}
    if "signature" in extra:
        return {"type": "thinking", "thinking": part.text, "signature": extra["signature"]}
    return None
