"""OpenAI's Responses API, with nothing stored on the server."""

from __future__ import annotations

from collections.abc import Iterator

from nbagent.errors import BadReplyError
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
from nbagent.models.codecs.codec import Codec, arguments_text, declaration, openai_content, present, text_of
from nbagent.models.codecs.counters import count, openai_usage
from nbagent.models.codecs.history import Piece
from nbagent.models.codecs.reader import Dialect, Reader, cut_short, detail, refusal, string, tool_call
from nbagent.models.codecs.schemas import openai_format
from nbagent.models.codecs.wire_json import array, dumps, elements

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_THINKING = (
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
    "response.reasoning.delta",
)


class ResponsesReader(Reader):
    """Deltas are only displayed. The reply is made from the finished items, which hold encrypted content."""

    def __init__(self, request: Request, dialect: Dialect) -> None:
        super().__init__(request, dialect)
        self._items: dict[object, Json] = {}
        self._unfinished: dict[object, list[str]] = {}
        self._shown: list[str] = []
        self._thought: list[str] = []
        self._refusal: list[str] = []
        self._response: Json = {}

    def read(self, payload: Json) -> None:
        kind = payload.get("type")
        if kind == "response.output_text.delta":
            self.say(payload["delta"], self._shown)
        elif kind in _THINKING:
            self.think(payload["delta"], self._thought)
        elif kind == "response.reasoning_summary_part.added" and self._thought:
            self.think("\n\n", self._thought)
        elif kind == "response.refusal.delta":
            self._refusal.append(string(payload["delta"]))
        elif kind == "response.function_call_arguments.delta":
            key = payload.get("item_id") or next(reversed(self._unfinished), None)
            self._unfinished.get(key, []).append(string(payload["delta"]))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._item(payload["item"], payload.get("output_index"), finished=kind.endswith("done"))
        elif kind in _LAST_EVENTS:
            self._last({"status": kind.removeprefix("response.")} | payload["response"])
        elif kind == "response.done":  # OpenRouter's name for any of them
            self._last(payload["response"])
        elif kind is None and "output" in payload:
            self._last(payload)
        elif kind == "error" or payload.get("error"):
            self.fail(payload)

    def _item(self, item: Json, index: object, *, finished: bool) -> None:
        key = item.get("id") or item.get("call_id") or index
        known = key in self._items
        if item.get("type") == "function_call" and not known:
            self.count_call()
        if finished:
            self._items[key] = item
            self._unfinished.pop(key, None)
        elif not known:
            self._items[key], self._unfinished[key] = item, []

    def _last(self, response: Json) -> None:
        self._response, self.done = response, True
        self.usage = openai_usage(response.get("usage"))
        if response.get("error") or response.get("status") == "failed":
            return self.fail(response.get("error") or "the response failed")
        # Some servers stream only some kinds of item, and some give an item another id here.
        streamed = {item.get("type") for item in self._items.values()}
        for index, item in enumerate(response.get("output") or ()):
            if item.get("type") not in streamed or item.get("id") in self._unfinished:
                self._item(item, f"last {index}", finished=True)
        billed = count(response, "tool_usage", "web_search", "num_requests")
        self.usage.web_searches = billed or sum(map(_is_search, self._items.values()))

    def stop(self) -> str:
        if not self.done:
            raise cut_short()
        refused = [
            string(part.get("refusal")) for item in self._items.values() for part in _content(item, "refusal")
        ]
        if refused or self._refusal:
            raise refusal("".join(refused or self._refusal))
        reason = (self._response.get("incomplete_details") or {}).get("reason")
        status = self._response.get("status") or "completed"
        if reason == "content_filter":
            raise refusal("a content filter blocked the reply")
        if reason in ("max_output_tokens", "max_tokens"):
            return "max_tokens"
        if status != "completed":
            raise BadReplyError(f"The reply was left unfinished ({reason or status}).")
        return "end"

    def parts(self) -> Iterator[Part]:
        parts = [
            part for key, item in self._items.items() if (part := self._part(item, self._unfinished.get(key)))
        ]
        kept, shown = text_of(parts), "".join(self._shown)
        if not self._thought:
            thoughts = [part.text for part in parts if isinstance(part, Reasoning) and part.text]
            self.think("\n\n".join(thoughts), self._thought)
        elif not any(isinstance(part, Reasoning) and part.text for part in parts):
            parts = _with_thought(parts, "".join(self._thought))
        if kept.startswith(shown):
            self.say(kept[len(shown) :], self._shown)
        elif shown.startswith(kept):
            parts.append(Text(shown[len(kept) :]))  # a message that was never finished
        return iter(parts)

    def _part(self, item: Json, fragments: list[str] | None) -> Part | None:
        kind = string(item.get("type"))
        if kind == "function_call":
            args = "".join(fragments or ()) or item.get("arguments")
            return tool_call(item.get("call_id"), item.get("name"), args, present(id=item.get("id")))
        if fragments is not None:
            return None
        if kind == "message":
            text = "".join(string(part.get("text")) for part in _content(item, "output_text", "text"))
            return Text(text, present(id=item.get("id"), phase=item.get("phase"))) if text else None
        if kind == "reasoning":
            summary = item.get("summary") or []
            text = "\n\n".join(
                string(part.get("text")) for part in summary or _content(item, "reasoning_text", "text")
            )
            signed = present(
                id=item.get("id"), summary=summary, encrypted_content=item.get("encrypted_content")
            )
            return Reasoning(text, signed)
        shown = {key: value for key, value in item.items() if key != "result"}  # which can be a whole picture
        return Opaque(item, kind.removesuffix("_call"), detail(shown))


def _content(item: Json, *kinds: str) -> list[Json]:
    content = item.get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [part for part in parts if part.get("type") in kinds]


def _is_search(item: Json) -> bool:
    """Opening a page, or looking in one, is free."""
    return item.get("type") == "web_search_call" and (item.get("action") or {}).get("type") in (
        "search",
        None,
    )


def _with_thought(parts: list[Part], thought: str) -> list[Part]:
    """For reasoning that came only in deltas."""
    for at, part in enumerate(parts):
        if isinstance(part, Reasoning):
            return [*parts[:at], Reasoning(thought, part.extra), *parts[at + 1 :]]
    return [Reasoning(thought), *parts]


class ResponsesCodec(Codec):
    reader_class = ResponsesReader
    path = "/responses"

    def web_search(self) -> Json:
        return {"type": "web_search"}

    def tool(self, tool: ToolSpec) -> Json:
        # Left unsaid, the server turns strict on, and the model fills optional parameters with junk.
        return {"type": "function", **declaration(tool), "strict": False}

    def message(self, role: Role, parts: tuple[Part, ...], ids: tuple[str, ...]) -> bytes:
        if role == "assistant":
            return elements(_output_items(parts, ids))
        if isinstance(result := parts[0], ToolResult):
            output = _input((Text(result.text), *result.media))
            return dumps({"type": "function_call_output", "call_id": ids[0], "output": output})
        # The system prompt goes as a message too: some models place `instructions` beyond the cached prefix.
        return dumps({"role": role, "content": _input(parts)})

    def body(self, request: Request, pieces: list[Piece], tools: bytes | None, choice: str) -> Json:
        body: Json = {
            "tools": tools,
            "input": array([piece[1] for piece in pieces]),
            "model": self.model,
            "stream": True,
            "store": False,
            "max_output_tokens": request.max_tokens,
            "temperature": self.temperature(request),
        }
        if choice != "auto":
            body["tool_choice"] = choice if choice in TOOL_CHOICES else {"type": "function", "name": choice}
        if self.traits.effort != "never":
            body["include"] = ["reasoning.encrypted_content"]
        if effort := self.effort(request):
            body["reasoning"] = present(effort=effort, summary=None if effort == "none" else "auto")
        if schema := self.output_schema(request):
            body["text"] = {"format": {"type": "json_schema", **openai_format(schema)}}
        return body


def _input(parts: tuple[Part, ...]) -> str | list[Json]:
    return openai_content(parts, "input_text", _block)


def _block(part: Image | Attachment) -> Json:
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    return {"type": "input_file", "filename": part.name, "file_data": part.url}


def _output_items(parts: tuple[Part, ...], ids: tuple[str, ...]) -> list[Json]:
    kept = [part for part in parts if not isinstance(part, Text) or part.text.strip()]
    while isinstance(kept[-1], Reasoning):
        kept.pop()  # the server refuses reasoning without the item that it led to
    # With storage off, reasoning without its encrypted content is refused, as are ids that point to it.
    whole = all((part.extra or {}).get("encrypted_content") for part in kept if isinstance(part, Reasoning))
    call_ids = iter(ids)
    items: list[Json] = []
    for part in kept:
        if isinstance(part, Opaque):
            items.append(part.data)
        elif isinstance(part, Reasoning) and whole:
            items.append({"type": "reasoning", **(part.extra or {})})
        elif isinstance(part, Text | ToolCall):
            extra = {key: value for key, value in (part.extra or {}).items() if whole or key != "id"}
            if isinstance(part, ToolCall):
                call = {"call_id": next(call_ids), "name": part.name, "arguments": arguments_text(part)}
                items.append({"type": "function_call", **extra, **call})
            elif "id" in extra:
                content = [{"type": "output_text", "text": part.text, "annotations": []}]
                message = {"type": "message", "role": "assistant", "status": "completed"}
                items.append({**message, **extra, "content": content})
            else:
                items.append({"role": "assistant", **extra, "content": part.text})
    return items
