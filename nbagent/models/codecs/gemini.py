"""Gemini's generateContent."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from urllib.parse import quote

from nbagent.errors import BadReplyError, ConfigError, ProviderError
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
from nbagent.models.codecs.codec import Codec, arguments_object, declaration, present
from nbagent.models.codecs.counters import count
from nbagent.models.codecs.history import Piece, by_role
from nbagent.models.codecs.reader import Dialect, Reader, cut_short, detail, refusal, string, tool_call
from nbagent.models.codecs.schemas import for_gemini, recursive
from nbagent.models.codecs.wire_json import array, elements
from nbagent.models.traits import EFFORTS, Traits
from nbagent.usage import Usage

_ROLES: dict[Role, bytes] = {"user": b"user", "tool": b"user", "assistant": b"model"}
_CHOICES = {"auto": None, "none": {"mode": "NONE"}, "required": {"mode": "ANY"}}
# Each effort in tokens, for the older models.
_BUDGETS = {"none": 0, "minimal": 512, "low": 2048, "medium": 8192, "high": 24_576}
_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE", "MODEL_ARMOR")
_BOTCHED = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "MALFORMED_RESPONSE", "OTHER")
_SIGNATURE = "thoughtSignature"
_CONTINUATION = "continuationToken"
# What Google documents for a call that Gemini did not make itself.
_NO_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()


class GeminiReader(Reader):
    def __init__(self, request: Request, dialect: Dialect) -> None:
        super().__init__(request, dialect)
        # A finished part, or unsigned text that may still grow: whether it is thought, and its pieces.
        self._parts: list[Part | tuple[bool, list[str]]] = []
        self._ending: Json = {}
        self._sources: dict[str, list[object]] = {}
        self._queries: set[str] = set()

    def read(self, payload: Json) -> None:
        usage = payload.get("usageMetadata")
        if usage and any(count(usage, name) for name in usage):  # Vertex also sends it with no counters
            thoughts = count(usage, "thoughtsTokenCount")
            self.usage = Usage(
                count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
                count(usage, "candidatesTokenCount") + thoughts,
                count(usage, "cachedContentTokenCount"),
                reasoning_tokens=thoughts,
                web_searches=self.usage.web_searches,
            )
        if payload.get("error"):
            return self.fail(payload)
        if blocked := (payload.get("promptFeedback") or {}).get("blockReason"):
            raise refusal(f"a safety filter blocked the prompt ({blocked})")
        for candidate in payload.get("candidates") or ():
            if candidate.get("index"):
                continue
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._part(part)
            if grounding := candidate.get("groundingMetadata"):
                found = [grounding.get("webSearchQueries"), grounding.get("groundingChunks")]
                self._sources.setdefault("web_search", []).append(found)
                self._queries.update(filter(None, grounding.get("webSearchQueries") or ()))
                searches = len(self._queries)
                self.usage.web_searches = min(searches, 1) if self.dialect.traits.one_search_fee else searches
            if pages := candidate.get("urlContextMetadata"):
                self._sources.setdefault("url_context", []).append(pages)
            if candidate.get("finishReason"):
                self._ending = candidate

    def _part(self, part: Json) -> None:
        signed = {_SIGNATURE: part[_SIGNATURE]} if part.get(_SIGNATURE) else None
        if "functionCall" in part:
            function = part["functionCall"]
            call = tool_call(function.get("id"), function.get("name"), function.get("args"), signed)
            if not (call.id and call in self._parts):
                self.count_call()
                self._parts.append(call)
        elif "text" in part or not part.keys() - {_SIGNATURE, "thought"}:
            self._text(string(part.get("text")), bool(part.get("thought")), signed)
        else:
            kind = next(key for key in part if key not in (_SIGNATURE, "thought"))
            self._parts.append(Opaque(part, kind, "" if kind == "inlineData" else detail(part[kind])))

    def _text(self, text: str, thought: bool, signed: Json | None) -> None:
        last = self._parts[-1] if self._parts else None
        fragments: list[str] = []
        if signed:
            # A signature belongs to its own part, which must not be joined with others.
            self._parts.append(Reasoning(text, signed) if thought else Text(text, signed))
        elif isinstance(last, tuple) and last[0] == thought:
            fragments = last[1]
        elif text:
            self._parts.append((thought, fragments))
        (self.think if thought else self.say)(text, fragments)

    def stop(self) -> str:
        said = reason = string(self._ending.get("finishReason"))
        if "finishMessage" in self._ending:
            said += f": {self._ending['finishMessage']!s:.500}"
        if not reason:
            raise cut_short()
        if reason.removeprefix("IMAGE_") in _BLOCKED:
            raise refusal(f"a safety filter blocked the reply ({said})")
        if reason in _BOTCHED:
            raise BadReplyError(f"The model botched its reply ({said}). Ask again, or use another model.")
        if reason == "CONTINUATION" and self._ending.get(_CONTINUATION):
            return "pause"
        if reason not in ("STOP", "MAX_TOKENS"):
            raise ProviderError(f"The reply was left unfinished ({said}).")
        return "end" if reason == "STOP" else "max_tokens"

    def parts(self) -> Iterator[Part]:
        for name, found in self._sources.items():
            if text := detail(found):
                yield Opaque({}, name, text)
        for part in self._parts:
            if isinstance(part, tuple):
                is_thought, fragments = part
                part = Reasoning("".join(fragments)) if is_thought else Text("".join(fragments))
            yield part
        if self._ending.get("finishReason") == "CONTINUATION":
            yield Reasoning("", {_CONTINUATION: self._ending[_CONTINUATION]})


class GeminiCodec(Codec):
    reader_class = GeminiReader
    image_types = ("image/png", "image/jpeg", "image/webp")

    def __init__(self, model: str, provider: str, traits: Traits) -> None:
        super().__init__(model, provider, traits)
        resource = model if "/" in model else f"models/{model}"
        self.path = f"/{quote(resource)}:streamGenerateContent?alt=sse"

    def tool(self, tool: ToolSpec) -> Json:
        return declaration(tool, "parametersJsonSchema")

    def tools(self, functions: list[bytes], builtin: list[bytes]) -> bytes | None:
        declarations = [b'{"functionDeclarations":%b}' % array(functions)] if functions else []
        return super().tools(declarations, builtin)

    def messages(self, request: Request) -> list[Message]:
        """An unfinished reply is continued by repeating its request, with a token."""
        end = len(request.messages)
        while end and self._continuation(request.messages[end - 1]):
            end -= 1
        return request.messages[:end]

    def _continuation(self, message: Message) -> object:
        last = message.parts[-1] if message.parts and message.provider == self.provider else None
        return (last.extra or {}).get(_CONTINUATION) if isinstance(last, Reasoning) else None

    def message(self, role: Role, parts: tuple[Part, ...], ids: tuple[str, ...]) -> bytes:
        call_ids = iter(ids)
        if not self.traits.bare_signatures:
            parts = tuple(part for part in parts if not isinstance(part, Text | Reasoning) or part.text)
        encoded = [found for part in parts if (found := _part(part, call_ids))]
        first_call = next((part for part in encoded if "functionCall" in part), None)
        if first_call and self.traits.signed_calls:
            first_call.setdefault(_SIGNATURE, _NO_SIGNATURE)
        return elements(encoded)

    def enforces(self, request: Request, schema: Json) -> bool:
        # Gemini refuses a JSON answer beside a forced call, and most recursive schemas.
        is_forced = bool(request.tools) and request.tool_choice not in ("auto", "none")
        return super().enforces(request, schema) and not is_forced and not recursive(schema)

    def body(self, request: Request, pieces: list[Piece], tools: bytes | None, choice: str) -> Json:
        if schema := self.output_schema(request):
            schema = for_gemini(schema)
        mixed = request.tools and request.provider_tools
        system = [data for role, data in pieces if role == "system"]
        return {
            "tools": tools,
            "systemInstruction": b'{"parts":%b}' % array(system) if system else None,
            "contents": array([b'{"role":"%b","parts":[%b]}' % each for each in by_role(pieces, _ROLES)]),
            "toolConfig": present(
                functionCallingConfig=_CHOICES.get(choice, {"mode": "ANY", "allowedFunctionNames": [choice]}),
                includeServerSideToolInvocations=True if mixed and self.traits.server_tool_flag else None,
            ),
            "generationConfig": present(
                maxOutputTokens=request.max_tokens,
                temperature=request.temperature,
                thinkingConfig=self._thinking(request),
                responseMimeType="application/json" if schema else None,
                responseJsonSchema=schema,
            ),
            _CONTINUATION: self._continuation(request.messages[-1]) if request.messages else None,
        }

    def _thinking(self, request: Request) -> Json | None:
        effort = self.effort(request)
        if effort is None:
            return {"includeThoughts": True} if self.traits.reasons else None
        if effort not in EFFORTS:
            raise ConfigError(f"reasoning_effort must be one of {', '.join(EFFORTS)}, not {effort!r}.")
        if self.traits.effort == "budget":
            return {"includeThoughts": effort != "none", "thinkingBudget": _BUDGETS[effort]}
        # No level stops thinking, so only a model that does not think unasked takes "none".
        return None if effort == "none" else {"includeThoughts": True, "thinkingLevel": effort.upper()}


def _part(part: Part, ids: Iterator[str]) -> Json | None:
    if isinstance(part, Text):
        return {"text": part.text, **(part.extra or {})} if part.text.strip() or part.extra else None
    if isinstance(part, Image):
        return {"inlineData": {"mimeType": part.media_type, "data": part.data}}
    if isinstance(part, Attachment):
        return {"inlineData": {"mimeType": PDF, "data": part.data}}
    if isinstance(part, ToolCall):
        call = {"id": next(ids), "name": part.name, "args": arguments_object(part)}
        return {"functionCall": call, **(part.extra or {})}
    if isinstance(part, ToolResult):
        outcome = {"error" if part.is_error else "output": part.text}
        response: Json = {"id": next(ids), "name": part.name, "response": outcome}
        if part.media:
            response["parts"] = [_part(each, ids) for each in part.media]
        return {"functionResponse": response}
    if isinstance(part, Opaque):
        return part.data
    signature = (part.extra or {}).get(_SIGNATURE)
    return {"text": part.text, "thought": True, _SIGNATURE: signature} if signature else None
