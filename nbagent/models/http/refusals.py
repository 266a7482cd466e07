"""Going on without what a server refused, where the user never asked for it.

No table knows every server. Each remedy reads a complaint and gives `Lessons` with one more thing changed.
Later requests to that model at that address start from those.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from nbagent.errors import AuthError, ContextOverflowError, ProviderError, RefusalError
from nbagent.messages import Image, Json, Message
from nbagent.models.codecs.pictures import last_reply, without_first

if TYPE_CHECKING:
    from nbagent.models.base import Request
    from nbagent.models.codecs.codec import Codec
    from nbagent.models.http.failures import Complaint


@dataclass(frozen=True, slots=True)
class Lessons:
    """What a server has refused. `traits` are changes to the model's, and `fields` are keys of `_UNASKED`.

    `schemas` holds hashes of those that it would not take, and `pictures` of the messages whose it would not.
    """

    protocols: frozenset[str] = frozenset()
    traits: Mapping[str, Any] = field(default_factory=dict)
    fields: frozenset[str] = frozenset()
    schemas: frozenset[int] = frozenset()
    pictures: frozenset[int] = frozenset()

    def with_traits(self, **changes: object) -> Lessons:
        return replace(self, traits={**self.traits, **changes})

    def traits_for(self, request: Request | None) -> Mapping[str, Any]:
        """The changes to the model's traits in this request."""
        is_refused = request and self.schemas and hash(repr(request.output_schema)) in self.schemas
        return {**self.traits, "schema": "never"} if is_refused else self.traits

    def fitted(self, request: Request) -> Request:
        """The request without the pictures that were refused."""
        if not self.pictures:
            return request
        messages = [
            without_first(each, len(_pictures([each])), "the server refused it")
            if _picture_key(each) in self.pictures
            else each
            for each in request.messages
        ]
        return replace(request, messages=messages)

    def warnings(self, request: Request) -> list[str]:
        """For a prompt that comes again with the pictures that it was refused for."""
        new = request.messages[last_reply(request.messages) :] if self.pictures else []
        is_refused = any(_picture_key(each) in self.pictures for each in new)
        return ["The pictures were left out, since the server has refused them before."] if is_refused else []

    def trim(self, body: Json, request: Request) -> None:
        """Take the refused fields out of a finished body, unless this request asks for them."""
        for path in self.fields:
            if not _is_asked_for(path, request):
                for holder, name in list(_places(body, path)):
                    del holder[name]
        if "stream" not in body:
            body.pop("stream_options", None)


# By a model's name and address. A kernel makes its model anew for each prompt, so the process holds these.
learned: dict[tuple[str, str], Lessons] = {}


def forget(model_name: str) -> None:
    """Start afresh with this model, whose server may have changed."""
    for key in [key for key in list(learned) if key[0] == model_name]:
        learned.pop(key, None)


@dataclass(frozen=True, repr=False)
class Refusal:
    """A request, the bytes that were `sent` for it, and what the server made of it.

    `protocols` are those that are left to try, starting with the one that was used.
    """

    error: ProviderError
    complaint: Complaint
    request: Request
    sent: bytes
    codec: Codec
    protocols: tuple[str, ...]

    @functools.cached_property
    def body(self) -> Json:
        return dict(json.loads(self.sent))

    def says(self, pattern: str) -> bool:
        """The model's own name, such as `llama-vision`, says nothing."""
        name = rf"(?<![\w-]){re.escape(self.codec.model.lower())}(?![\w-])"
        return bool(re.search(pattern, re.sub(name, "", self.complaint.clues)))

    @property
    def is_of_content(self) -> bool:
        """Whether it is about something in the request, and not about the account or the server."""
        if type(self.error) is not ProviderError:
            return False
        if self.error.status in (None, 500):  # Some servers have no other status for what they do not take.
            return self.says("unsupported|unrecogni[sz]ed|unknown (field|param)|(not|n't) support|grammar")
        return self.error.status in (400, 404, 405, 415, 422, 501)


class Remedy(NamedTuple):
    """`change` tells the person what is done differently."""

    lessons: Lessons
    change: str


def remedy_for(refusal: Refusal, lessons: Lessons) -> Remedy | None:
    """The first remedy that applies. Each takes something away, so none can apply for ever."""
    remedies = (
        _other_protocol,
        _other_limit,
        _unenforced_schema,
        _fewer_fields,
        _without_blocked_pictures,
        # What the user gave goes last.
        _pdf_as_text,
        _fewer_pictures,
    )
    found = (remedy(refusal, lessons) for remedy in remedies)
    return next((each for each in found if each and each.lessons != lessons), None)


def advise_undo(error: ProviderError, request: Request) -> None:
    """Add the way out to an error that a tool's result may have caused.

    A prompt that fails is taken out of its conversation, but a result stays, and goes with each later prompt.
    """
    results = [each for each in request.messages[last_reply(request.messages) :] if each.results]
    is_unexplained = type(error) is ProviderError and error.status in (400, 415, 422, 500)
    if (results and isinstance(error, RefusalError)) or (is_unexplained and _pictures(results)):
        cause = "picture" if _pictures(results) else "result"
        error.args = (
            f"{error} If a tool's {cause} is the cause, later prompts will fail too: "
            "take its turn back with %agent undo or conversation.undo().",
        )


# Protocols

_WANTS_RESPONSES = r"v1/responses|use the responses api|only .{0,30}responses api"
_WRONG_PROTOCOL = (
    "api_not_supported|operationnotsupported|operation is unsupported|operation does not work"
    "|api is (currently )?not supported|not supported (by|on|in|for|with) (the )?responses"
    "|(not|n't) support (the|this) .{0,30}api|responses api is (only )?enabled|not a chat model"
)
_PROTOCOL_NAMES = {"chat": "Chat Completions", "responses": "Responses", "anthropic": "Anthropic's Messages"}


def _other_protocol(refusal: Refusal, lessons: Lessons) -> Remedy | None:
    used, *others = refusal.protocols
    if not others or not refusal.is_of_content:
        return None
    # Gateways that predate the other protocols all speak Chat Completions.
    no_route = refusal.error.status in (404, 405)
    wants_responses = used == "chat" and others[0] == "responses" and refusal.says(_WANTS_RESPONSES)
    if not (wants_responses or refusal.says(_WRONG_PROTOCOL) or (no_route and others[0] == "chat")):
        return None
    changed = replace(lessons, protocols=lessons.protocols | {used})
    return Remedy(changed, f"Requests to this model use {_PROTOCOL_NAMES[others[0]]}")


# PDFs and pictures

_NO_PDF = (
    r"\bpdf|input_file|file_data|document_url|unknown variant .file|(type|value|tag):? .(file|document)\b"
)
_ONLY_TEXT = (
    r"content.{0,40}(must|should) be (a |of type )?(valid )?string|content.{0,60}expected (a )?string"
    r"|only (supports? |accepts? )?.?text\b|text.only|unmarshal array .{0,60}content"
    r"|(unsupported|invalid) content.type|untagged enum \w*content|can only concatenate str \(not .list"
)
_PICTURE = r"\bimages?\b|image_url|input_image|\bvision|multi.?modal|\bpictures?\b"
_TOO_MANY = (
    r"too (many|much) (\w+ )?(image|media)|(number|count) of (\w+ )?image|image count"
    r"|images? (per (request|prompt|message)|in (one|a) (request|prompt))"
    r"|(at most|up to|more than|maximum( of)?|max|only|limit( of| is)?|limited to) (\d+|one|a single) image"
    r"|only (\w+ )?(\d+|one|a single) image|multiple images"
)
_BAD_PICTURE = (
    r"too (large|big|small)|\bsize|dimension|pixel|resolution|\b[mk]b\b|bytes|format\b|media.type|mime"
    r"|base64|corrupt|decod|truncated|valid image|unsupported image\b|image_parse"
    r"|(process|parse|load|read|identify|open) (\w+ ){0,2}image"
)
_BLIND = r"(not|n't) support|data required for image input|not a multimodal"


def _pdf_as_text(refusal: Refusal, lessons: Lessons) -> Remedy | None:
    files = (file for message in refusal.request.messages for file in message.files)
    if not refusal.is_of_content or all(refusal.codec.why_not_pdf(file) for file in files):
        return None
    if not (refusal.says(_NO_PDF) or refusal.says(_ONLY_TEXT)):
        return None
    return Remedy(lessons.with_traits(pdfs=False), "PDFs go as text to this model")


def _fewer_pictures(refusal: Refusal, lessons: Lessons) -> Remedy | None:
    traits, messages = refusal.codec.traits, refusal.request.messages
    count = len(_pictures(messages))
    if traits.most_images is not None:
        count = min(count, traits.most_images)
    if not (count and traits.vision):
        return None
    holders = [each for each in messages if _pictures([each])]
    if not _is_about_pictures(refusal):
        size = sum(len(each.data) for each in _pictures(messages)[-count:])
        is_too_heavy = refusal.error.status == 413 and size > len(refusal.sent) / 2
        # A prompt that is too large by itself is the user's to mend.
        older = holders[:-1] if holders[-1] is messages[-1] and messages[-1].role == "user" else holders
        return _without_pictures(older[: (len(older) + 1) // 2], lessons) if is_too_heavy else None
    if refusal.says(_TOO_MANY):
        most = _number_below(count, refusal.complaint.message, count // 2)
        return Remedy(
            lessons.with_traits(most_images=most), f"This model gets at most {most} of the pictures"
        )
    if refusal.says(_BAD_PICTURE):
        # The server does not say which. Those before its last reply have passed once.
        new = [each for each in messages[last_reply(messages) :] if _pictures([each])]
        return _without_pictures(new or holders, lessons)
    return Remedy(lessons.with_traits(vision=False), "Pictures are left out for this model")


def _without_blocked_pictures(refusal: Refusal, lessons: Lessons) -> Remedy | None:
    """Those from tools that a safety filter objects to. A prompt's own are the user's to take out."""
    if not (isinstance(refusal.error, RefusalError) and refusal.says(_PICTURE)):
        return None
    messages = refusal.request.messages
    new = [each for each in messages[last_reply(messages) :] if _pictures([each])]
    suspects = [each for each in new or messages if each.results and _pictures([each])]
    return _without_pictures(suspects, lessons) if suspects else None


def _without_pictures(holders: list[Message], lessons: Lessons) -> Remedy:
    changed = replace(lessons, pictures=lessons.pictures | set(map(_picture_key, holders)))
    return Remedy(changed, f"Requests go without {len(_pictures(holders))} of the pictures")


def _is_about_pictures(refusal: Refusal) -> bool:
    error = refusal.error
    if not refusal.says(_PICTURE):
        return (refusal.is_of_content or error.status == 500) and refusal.says(_ONLY_TEXT)
    if isinstance(error, ContextOverflowError):
        return refusal.says(_TOO_MANY)
    if isinstance(error, AuthError):
        return error.status == 403  # A plan that does not include pictures.
    # Local servers answer 500 to what they cannot take.
    is_explained = refusal.says(f"{_BLIND}|{_TOO_MANY}|{_BAD_PICTURE}")
    return refusal.is_of_content or (type(error) is ProviderError and is_explained)


def _pictures(messages: list[Message]) -> list[Image]:
    return [image for message in messages for image in (*message.images, *message.added_images)]


def _picture_key(message: Message) -> int:
    """Of the message, and not of each picture, so that a sound one may be sent again without its fellows."""
    call_ids = (each.call_id for each in message.results)
    return hash((message.text, *call_ids, *(each.data for each in _pictures([message]))))


def _number_below(sent: int, message: str, otherwise: int) -> int:
    """The limit that a message names: its largest number below what was sent, other than an index."""
    words = re.sub(r"(?i)\b(one|a single)(?= image)", "1", message)
    numbers = (int(each.replace(",", "")) for each in re.findall(r"(?<![\w.\[,-])\d+(?:,\d{3})*\b", words))
    return max((each for each in numbers if each < sent), default=otherwise)


# The limit on a reply's tokens, and its schema

_UNKNOWN = (
    "unknown|unrecogni[sz]ed|unsupported|unexpected|unavailable|extra|additional prop|invalid param"
    "|(not|n't) (\\w+ )?(support|allow|permit|accept|recogni|available|enabled|valid)|no such|cannot find"
)
_LIMIT_FIELDS = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_SCHEMA_FIELDS = (
    "response_format",
    "text.format",
    "output_config.format",
    "generationConfig.responseJsonSchema",
    "format",
)
_SCHEMA = r"schema|grammar|response.?(format|mime)|text\.format|output_config|structured output|json mode"
_ANY_SCHEMA = (
    r"(response_format|json_schema|structured outputs?|text\.format|output_config|responsejsonschema)"
)


def _other_limit(refusal: Refusal, lessons: Lessons) -> Remedy | None:
    """The name that the limit goes by, or the limit that we chose where the protocol demands one."""
    name, request = refusal.codec.traits.max_tokens_field, refusal.request
    if not refusal.says(name) or name not in refusal.body or name in (request.extra_body or {}):
        return None
    if refusal.protocols[0] == "chat":
        if refusal.is_of_content and refusal.says(_UNKNOWN) and "max_tokens_field" not in lessons.traits:
            other = _LIMIT_FIELDS[name]
            return Remedy(lessons.with_traits(max_tokens_field=other), f"The limit is sent as {other}")
    elif refusal.is_of_content and request.max_tokens is None:
        most = _number_below(refusal.body[name], refusal.complaint.message, 0)
        if most >= 1000:  # A smaller number is something else.
            return Remedy(lessons.with_traits(max_tokens=most), f"Replies are limited to {most:,} tokens")
    return None


def _unenforced_schema(refusal: Refusal, lessons: Lessons) -> Remedy | None:
    """The system message asks for the schema too, and the answer is validated either way."""
    request = refusal.request
    if not (refusal.is_of_content and request.output_schema and refusal.says(_SCHEMA)):
        return None
    sent = [path for path in _SCHEMA_FIELDS if any(_places(refusal.body, path))]
    if not sent or any(_is_in_extra_body(path, request) for path in sent):
        return None
    change = "The answer's type is asked for and validated, but not enforced by the server"
    is_this_one = refusal.says(r"\bschema\b|grammar")
    if refusal.says(_ANY_SCHEMA) and refusal.says(_UNKNOWN) and not is_this_one:
        return Remedy(lessons.with_traits(schema="never"), change)
    return Remedy(replace(lessons, schemas=lessons.schemas | {hash(repr(request.output_schema))}), change)


# Other fields


def _never(request: Request) -> bool:
    return False


def _sets_effort(request: Request) -> bool:
    return request.reasoning_effort is not None


# What codecs add to a body, inner fields first, and when a request counts as asking for it.
# `*` stands for every item of a list.
_UNASKED: dict[str, Callable[[Request], bool]] = {
    "stream_options": _never,
    "reasoning.summary": _never,
    "include": _never,
    "thinking.display": _never,
    "generationConfig.thinkingConfig.includeThoughts": _never,
    "toolConfig.includeServerSideToolInvocations": _never,
    "cache_control": _never,
    "system.*.cache_control": _never,
    "tools.*.strict": _never,
    "messages.*.reasoning_content": _never,
    "messages.*.reasoning_details": _never,
    "messages.*.reasoning": _never,
    "generationConfig.thinkingConfig": _sets_effort,
    "thinking": _sets_effort,
    "reasoning_effort": _sets_effort,
    "truncate": _never,
    "shift": _never,
    "stream": _never,
    # Without it, the server may keep the request.
    "store": lambda request: request.private,
}
# How servers speak of a field without naming it.
_DESCRIBED = {
    "stream_options": "include_usage",
    "summary": "reasoning summar",
    "include": "encrypted.content",
    "cache_control": "prompt caching",
    "stream": r"\bto stream\b|streaming (\w+ )?(is )?(not|unsupported|disabled)|support streaming",
    "thinking": "adaptive thinking|support thinking",
    "thinkingConfig": "thinking is not|support thinking",
}
_IS_NEEDED = r"\bmissing\b|field required|must be passed back"


def _fewer_fields(refusal: Refusal, lessons: Lessons) -> Remedy | None:
    is_forbidden = isinstance(refusal.error, AuthError) and refusal.error.status == 403
    if not (refusal.is_of_content or is_forbidden) or refusal.says(_IS_NEEDED):
        return None
    for path in _UNASKED:
        name = path.rpartition(".")[2]
        is_ours = any(_places(refusal.body, path)) and not _is_asked_for(path, refusal.request)
        if is_ours and refusal.says(_naming(name)):
            everywhere = {each for each in _UNASKED if each.rpartition(".")[2] == name}
            return Remedy(replace(lessons, fields=lessons.fields | everywhere), f"Requests go without {name}")
    return None


def _naming(name: str) -> str:
    """A pattern for a complaint that names this field. A plain word must stand as a field's name does."""
    spelled = "_?".join(re.split("_|(?=[A-Z])", name)).lower()
    pattern = rf"\b{spelled}\b"
    if name.isalpha() and name.islower():
        before = r"""['"`.]|(param|parameter|loc|field|argument|property|key|supplied)s?:? """
        pattern = rf"({before}){name}\b|\b{name}(:|\.\w| is not| is unsupported| not )"
    return f"{pattern}|{_DESCRIBED[name]}" if name in _DESCRIBED else pattern


def _is_asked_for(path: str, request: Request) -> bool:
    return _UNASKED[path](request) or _is_in_extra_body(path, request)


def _is_in_extra_body(path: str, request: Request) -> bool:
    return any(_places(request.extra_body, path))


def _places(value: Any, path: str) -> Iterator[tuple[Any, str]]:
    """Each object that holds the field at this path, with the field's name."""
    step, _, rest = path.partition(".")
    if step == "*":
        for item in value if isinstance(value, list) else ():
            yield from _places(item, rest)
    elif isinstance(value, Mapping) and step in value:
        yield from _places(value[step], rest) if rest else [(value, step)]
