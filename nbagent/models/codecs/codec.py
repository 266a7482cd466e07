"""What every protocol's request needs: a history, declared tools, a tool choice and extra fields."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from nbagent.errors import ConfigError, did_you_mean
from nbagent.limits import MAX_PDF_BYTES, MAX_PDF_PAGES
from nbagent.messages import Attachment, Image, Json, Message, Part, Role, Text, ToolCall
from nbagent.models.base import TOOL_CHOICES, Request, ToolSpec
from nbagent.models.codecs.fitting import Fitted, fitted
from nbagent.models.codecs.history import Piece, Prefix, encode_history
from nbagent.models.codecs.pictures import newest_pictures
from nbagent.models.codecs.reader import Dialect, Reader
from nbagent.models.codecs.renaming import Renaming, with_sent_names
from nbagent.models.codecs.wire_json import array, dumps, parse_object
from nbagent.models.traits import Traits

_NOT_WHOLE = f"it is over {MAX_PDF_BYTES // 2**20} MB or {MAX_PDF_PAGES} pages, is protected, or holds a key"


class Encoded(NamedTuple):
    """`stamp` is the fingerprint for the reply's signatures, and `warnings` are for the person."""

    body: bytes
    stamp: int | None
    warnings: list[str]


class Codec(ABC):
    """Encodes requests for one model. `provider` marks its replies, whose signatures go back only to it."""

    reader_class: ClassVar[type[Reader]]
    # What follows the API's root in the URL.
    path: str
    headers: ClassVar[dict[str, str]] = {}
    image_types: ClassVar[tuple[str, ...]] = ("image/png", "image/jpeg", "image/webp", "image/gif")
    # A call id from this provider is sent back unchanged if it matches this pattern.
    own_ids: ClassVar[str] = "[A-Za-z0-9_-]{1,64}"
    # Whether the protocol has room for pictures in a tool's result.
    result_images: ClassVar[bool] = True
    # Whether neighbouring messages of one role become one before they are encoded.
    merges_messages: ClassVar[bool] = False
    # Whether a request may end with this provider's own unfinished reply.
    continues_replies: ClassVar[bool] = False

    def __init__(self, model: str, provider: str, traits: Traits) -> None:
        self.model = model
        self.provider = provider
        self.traits = traits
        self.memo_key = sys.intern(f"{type(self).__name__} {provider} {model} {traits}")
        # Kept from the latest request, for the next to start from: its messages up to and including the
        # last reply, its tools, and the encoding of everything before that reply.
        self.latest: tuple[list[Message], bytes | None, Prefix | None] = [], None, None
        # The latest typed answer's schema, as it was given and as it is sent.
        self._answer: tuple[Json | None, Fitted | None] = None, None

    @abstractmethod
    def tool(self, tool: ToolSpec) -> Json:
        """A tool's declaration. Its schema has been fitted."""

    @abstractmethod
    def message(self, role: Role, parts: tuple[Part, ...], ids: tuple[str, ...]) -> bytes:
        """One message, as one or more elements of a JSON array. `ids` are for its calls, or its result."""

    @abstractmethod
    def body(self, request: Request, pieces: list[Piece], tools: bytes | None, choice: str) -> Json:
        """The request's fields. Bytes are JSON already, and a field that is `None` is left out."""

    def encode(self, request: Request) -> Encoded:
        specs, choice, instruction = self._choose(request)
        tools = self.tools([self._declared(spec)[0] for spec in specs], self._provider_tools(request))
        messages, crowded = newest_pictures(self.messages(request), self.model, self.traits.most_images)
        calls, answer = self._renamings(request)
        if calls or answer:
            messages = [with_sent_names(message, calls, answer) for message in messages]
        if instruction:
            messages = [*messages, Message.user(instruction)]
        history, warnings = encode_history(self, messages, tools)
        body = self.body(request, history.pieces, tools, choice if specs else "auto")
        if request.extra_body:
            body = _merged(body, request.extra_body)
        # What is already encoded comes first, so that a request opens with the same bytes as the last.
        fields = [b'"%b":%b' % (name.encode(), raw) for name, raw in body.items() if isinstance(raw, bytes)]
        rest = {name: value for name, value in body.items() if not isinstance(value, bytes | None)}
        if rest:
            fields.append(dumps(rest)[1:-1])
        return Encoded(b"{%b}" % b",".join(fields), history.stamp, warnings + crowded)

    def reader(self, request: Request, provider: str, stamp: int | None) -> Reader:
        """What reads the reply to this request."""
        return self.reader_class(request, Dialect(provider, stamp, self.traits, *self._renamings(request)))

    def messages(self, request: Request) -> list[Message]:
        """The messages to encode."""
        return request.messages

    def takes_pdfs(self) -> bool:
        return self.traits.vision and self.traits.pdfs

    def why_not_pdf(self, pdf: Attachment) -> str:
        """Why only its text can go, as a clause; empty if the PDF itself can."""
        if not self.takes_pdfs():
            return f"{self.model} takes no PDFs"
        return "" if pdf.data else _NOT_WHOLE

    def tools(self, functions: list[bytes], builtin: list[bytes]) -> bytes | None:
        """The request's `tools` field."""
        return array(functions + builtin) if functions or builtin else None

    def forcing(self, request: Request) -> str:
        """How a call is forced in this request; see `Traits.forcing`."""
        return self.traits.forcing

    def web_search(self) -> Json | None:
        return self.traits.web_search

    def reasoning(self, request: Request) -> bool:
        """Whether the model will reason in this request."""
        effort = self.effort(request)
        return self.traits.reasons if effort is None else effort != "none"

    def effort(self, request: Request) -> str | None:
        """The effort to ask for, rounded to one that the model takes."""
        if request.reasoning_effort is None or self.traits.effort == "never":
            return None
        return self.traits.rounded(request.reasoning_effort)

    def temperature(self, request: Request) -> float | None:
        """The temperature, unless it would get the request refused."""
        rule = self.traits.temperature
        refused = rule == "never" or (rule == "unless reasoning" and self.reasoning(request))
        return None if refused else request.temperature

    def output_schema(self, request: Request) -> Json | None:
        """The schema, if the provider can enforce it in this request."""
        found = self._fitted_answer(request)
        return found.schema if found else None

    def enforces(self, request: Request, schema: Json) -> bool:
        """Whether a typed answer's schema goes with this request."""
        may_call = request.provider_tools or (request.tools and request.tool_choice != "none")
        return self.traits.schema == "always" or (self.traits.schema == "alone" and not may_call)

    def _fitted_answer(self, request: Request) -> Fitted | None:
        if (schema := request.output_schema) is None:
            return None
        known, found = self._answer
        if found is None or known != schema:
            # A server that decodes by a grammar takes references, and a union at the root.
            traits = replace(self.traits, inlines_references=False)
            found = fitted(schema, traits, keeps_root=self.traits.schema != "always")
            self._answer = schema, found
        return found if self.enforces(request, found.schema) else None

    def _renamings(self, request: Request) -> tuple[dict[str, Renaming], Renaming | None]:
        """Those of the tools that have one, and that of the typed answer."""
        if not self.traits.name_characters:
            return {}, None
        calls = {tool.name: found for tool in request.tools if (found := self._declared(tool)[1])}
        answer = self._fitted_answer(request)
        return calls, answer.renaming if answer else None

    def _choose(self, request: Request) -> tuple[tuple[ToolSpec, ...], str, str]:
        """The tools to declare, the choice to send, and an instruction if a call cannot be forced."""
        tools, choice = request.tools, request.tool_choice
        if choice in ("auto", "none") or (choice == "required" and not tools):
            return tools, choice, ""
        named = tuple(tool for tool in tools if tool.name == choice)
        if choice not in TOOL_CHOICES and not named:
            hint = did_you_mean(choice, [*TOOL_CHOICES, *(tool.name for tool in tools)])
            raise ConfigError(f"tool_choice is {choice!r}, but no tool has that name.{hint}")
        forcing = self.forcing(request)
        if forcing == "native":
            return tools, choice, ""
        if forcing == "required":
            return named or tools, "required", ""
        wanted = f"the tool `{choice}`" if named else "one of the tools"
        return named or tools, "auto", f"Call {wanted} now. Do not answer before you have its result."

    def _declared(self, tool: ToolSpec) -> tuple[bytes, Renaming | None]:
        found: tuple[bytes, Renaming | None] | None = tool.memo.get(self.memo_key)
        if found is None:
            schema, renaming = fitted(tool.parameters, self.traits)
            found = tool.memo[self.memo_key] = dumps(self.tool(replace(tool, parameters=schema))), renaming
        return found

    def _provider_tools(self, request: Request) -> list[bytes]:
        declared = []
        for tool in request.provider_tools:
            if isinstance(tool, str) and tool != "web_search":
                raise ConfigError(
                    f"No provider tool named {tool!r}. "
                    "Give 'web_search', or the provider's own declaration as a dict."
                )
            found = self.web_search() if isinstance(tool, str) else tool
            if found is None:
                raise ConfigError(
                    f"{self.model} has no web search over this protocol. Take it out of provider_tools, "
                    "or use an openai, anthropic, gemini or openrouter model."
                )
            declared.append(dumps(found))
        return declared


def declaration(tool: ToolSpec, schema_field: str = "parameters") -> Json:
    return {"name": tool.name, "description": tool.description, schema_field: tool.parameters}


def text_of(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


def openai_content(
    parts: tuple[Part, ...], text_type: str, block: Callable[[Image | Attachment], Json]
) -> str | list[Json]:
    """A prompt in either of OpenAI's protocols: plain text, or blocks if it has pictures or PDFs."""
    if not any(isinstance(part, Image | Attachment) for part in parts):
        return text_of(parts)
    content = []
    for part in parts:
        if isinstance(part, Image | Attachment):
            content.append(block(part))
        elif isinstance(part, Text) and part.text.strip():
            content.append({"type": text_type, "text": part.text})
    return content


def arguments_object(call: ToolCall) -> Json:
    """A call's arguments. Broken ones are sent as none, or the server would refuse the request."""
    return parse_object(call.arguments) or {}


def arguments_text(call: ToolCall) -> str:
    """A call's arguments as the model wrote them, where that was a JSON object."""
    parsed = parse_object(call.arguments)
    if parsed is None or "NaN" in call.arguments or "Infinity" in call.arguments:
        return dumps(parsed or {}).decode()
    return call.arguments


def present(**fields: object) -> Json | None:
    """The fields that are not `None`, or `None` if that leaves nothing."""
    return {name: value for name, value in fields.items() if value is not None} or None


def _merged(ours: Json, theirs: Mapping[str, Any]) -> Json:
    merged = dict(ours)
    for name, value in theirs.items():
        both = isinstance(value, Mapping) and isinstance(ours.get(name), dict)
        merged[name] = _merged(ours[name], value) if both else value
    return merged
