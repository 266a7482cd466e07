"""Replies over Chat Completions, in all the shapes that compatible servers give them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from nbagent.errors import BadReplyError, ProviderError
from nbagent.messages import (
    Json,
    Opaque,
    Part,
    Reasoning,
    Text,
    ToolCall,
)
from nbagent.models.base import Request
from nbagent.models.codecs.counters import openai_usage, timed_usage
from nbagent.models.codecs.framing import DONE
from nbagent.models.codecs.reader import Dialect, Reader, arguments, cut_short, detail, refusal, string
from nbagent.models.codecs.wire_json import parse_object
from nbagent.usage import Usage

_RARE = {"message", "usage", "error"}
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")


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
    def __init__(self, request: Request, dialect: Dialect) -> None:
        super().__init__(request, dialect)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        # Reasoning is sent back in the form it came in: under its `field`, with any `details` or `signature`.
        self._signed: Json = {}
        self._refusal: list[str] = []
        self._drafts: list[_Call] = []
        self._sources: list[object] = []
        self._finish = ""
        self._whole = False
        # Perplexity sends the message so far beside each delta, and an empty delta beside a whole one.
        self._beside: Json = {}
        self._pictures = 0

    def read(self, payload: Json) -> None:
        if usage := payload.get("usage") or ("x_groq" in payload and (payload["x_groq"] or {}).get("usage")):
            self._count(openai_usage(usage))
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
        if not delta or choice.get("finish_reason") or not _RARE.isdisjoint(choice):
            self._rest_of(choice, payload)

    def _rest_of(self, choice: Json, payload: Json) -> None:
        """What a choice may have beside its delta."""
        if choice.get("usage"):  # Moonshot
            self._count(openai_usage(choice["usage"]))
        if message := choice.get("message"):
            if choice.get("delta") is None or payload.get("object") == "chat.completion":
                self._whole = True
            self._beside = message
        elif "delta" not in choice and choice.get("text"):
            self.say(choice["text"], self._text)
        if finish := choice.get("finish_reason"):
            self._finish = string(finish)
        if finish or self._whole:
            self._sources += payload.get("search_results") or payload.get("citations") or ()
            if payload.get("timings") and not self.usage.total_tokens:
                self.usage = timed_usage(payload["timings"])
        if choice.get("error"):
            self.fail(choice)

    def _count(self, usage: Usage) -> None:
        """Some servers send zeros in the chunks before or after the one that counts."""
        if usage.total_tokens or not self.usage.total_tokens:
            self.usage = usage

    def _take_message(self) -> None:
        """Take from the whole message whatever no delta has given."""
        given = {"content": self._text, "tool_calls": self._drafts, "function_call": self._drafts}
        given |= {"refusal": self._refusal, "annotations": self._sources}
        given |= dict.fromkeys((*_REASONING_FIELDS, "reasoning_details"), self._reasoning)
        message = {field: value for field, value in self._beside.items() if not given.get(field)}
        self._delta(message, whole=True)

    def _delta(self, delta: Json, *, whole: bool = False) -> None:
        field = next((field for field in _REASONING_FIELDS if delta.get(field)), None)
        if field:
            self._signed["field"] = field
            self.think(_text_in(delta[field]), self._reasoning)
        for fragment in delta.get("reasoning_details") or ():
            self._reasoning_detail(fragment, whole)
            if not field:
                self.think(_text_in(fragment), self._reasoning)
        if delta.get("refusal"):
            self._refusal.append(string(delta["refusal"]))
        for fragment in _listed(delta.get("tool_calls")):
            self._call_fragment(fragment, whole)
        # Some servers repeat a call in the older field.
        if delta.get("function_call") and not delta.get("tool_calls"):
            self._call_fragment({"function": delta["function_call"]}, whole)
        self._sources += delta.get("annotations") or delta.get("executed_tools") or ()
        self._pictures += len(delta.get("images") or ())
        for block in _listed(delta.get("content") or (delta.get("audio") or {}).get("transcript")):
            self._content(block)

    def _content(self, block: str | Json) -> None:
        """Mistral, Databricks and gateways to Claude send blocks in place of text."""
        if not isinstance(block, dict):
            self.say(block, self._text)
        elif block.get("type") == "thinking":
            self._signed["field"] = "content"
            if block.get("signature"):
                self._signed["signature"] = block["signature"]
            self.think(_text_in(block), self._reasoning)
        elif block.get("type") == "reasoning":
            self.think(_text_in(block), self._reasoning)
        elif block.get("type") == "refusal":
            self._refusal.append(string(block.get("refusal")))
        else:
            self.say(string(block.get("text")), self._text)

    def _reasoning_detail(self, fragment: Json, whole: bool) -> None:
        """OpenRouter streams each signed block in fragments, and wants it back whole."""
        details = self._signed.setdefault("details", [])
        last = details[-1] if details else {}
        same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if whole or not last or not same or "data" in fragment or last.get("signature"):
            details.append(dict(fragment))
            return
        for key, value in fragment.items():
            if value:
                last[key] = string(last.get(key)) + value if key in ("text", "summary") else value

    def _call_fragment(self, fragment: Json, whole: bool) -> None:
        function = fragment.get("function") or fragment
        index, call_id = fragment.get("index"), str(fragment.get("id") or "")
        name, text = string(function.get("name")), arguments(function.get("arguments"))
        if not (call_id or name or text or fragment.get("extra_content")):
            return  # Snowflake sends a blank call with every answer
        call = None if whole else self._continued(index, call_id, name, text)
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
        self._take_message()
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
        if self._pictures:
            self.warn("The reply has a picture, which nbagent does not keep.")
        self.promised_calls = self._finish in ("tool_calls", "function_call")
        return "max_tokens" if self._finish in ("length", "model_length", "max_tokens") else "end"

    def parts(self) -> Iterator[Part]:
        if self._signed or self._reasoning:
            yield Reasoning("".join(self._reasoning), self._signed or None)
        if self._sources:
            yield Opaque({}, "web_search", detail(self._sources))
        if self._text:
            yield Text("".join(self._text))
        for call in self._drafts:
            yield ToolCall(call.id, call.name, call.arguments, call.extra)


def _listed(value: Any) -> list[Any]:
    """A field that holds a list, or only what would be its one item."""
    if not value:
        return []
    return value if isinstance(value, list) else [value]


def _text_in(reasoning: Any) -> str:
    """Reasoning as text, however deep in blocks it came."""
    if isinstance(reasoning, list):
        return "".join(map(_text_in, reasoning))
    if isinstance(reasoning, dict):
        fields = ("text", "thinking", "summary", "content", "reasoning")
        return _text_in(next(filter(None, map(reasoning.get, fields)), None))
    return string(reasoning)
