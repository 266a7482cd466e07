"""The lines of a recording. `docs/testing.md` describes them, and a change here needs a new version."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from nbagent import jsonl
from nbagent.messages import Image, Json, Message
from nbagent.models.keys import map_text, redact
from nbagent.results import Note
from nbagent.storable import plain, revive
from nbagent.usage import Usage

FORMAT = jsonl.Format("recording", 1)


@dataclass(frozen=True, slots=True)
class RequestPiece:
    """A piece of a request. Its id covers the pieces before it, so one id stands for a whole list."""

    id: str
    after: str = ""
    content: Json | None = None
    kind: Literal["sent"] = "sent"

    @property
    def key(self) -> str:
        return self.id


@dataclass(frozen=True, slots=True)
class RequestIds:
    """A request, as the ids of the last piece of each of its lists.

    If the model read the notebook, `cells` has a digest of the code above, a dot, and one of the Markdown.
    The second is empty where only the code could be seen.
    """

    system: str = ""
    tools: str = ""
    settings: str = ""
    messages: str = ""
    sample: int = 0
    cells: str = ""

    @property
    def ids(self) -> tuple[str, ...]:
        return self.settings, self.tools, self.system, self.messages

    def key(self, model: str) -> str:
        return " ".join([*self.ids, str(self.sample), model, *filter(None, [self.cells])])


@dataclass(frozen=True, slots=True)
class Counts:
    """A `Usage` as the file holds it. `cost` is there only if the model itself reported one."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None
    web_searches: int = 0

    @classmethod
    def of(cls, usage: Usage) -> Counts:
        return cls(**usage.as_counts(), cost=usage.cost)

    def usage(self) -> Usage:
        return Usage(**plain(self))


@dataclass(frozen=True, slots=True)
class Failure:
    type: Literal["ContextOverflowError", "RefusalError", "BadReplyError"]
    text: str
    status: int | None = None


@dataclass(frozen=True, slots=True)
class RecordedReply:
    """A model's `message` or `error`. `asked` is the name that was asked for, if that was not `model`."""

    model: str
    request: RequestIds
    asked: str = ""
    message: Message | None = None
    error: Failure | None = None
    stop: str = "end"
    usage: Counts | None = None
    retried: tuple[Counts, ...] = ()
    notes: tuple[Note, ...] = ()
    kind: Literal["reply"] = "reply"

    def __post_init__(self) -> None:
        if (self.message is None) == (self.error is None):
            raise ValueError("a reply holds either a message or an error")
        if self.message and (self.message.role != "assistant" or self.message.results):
            raise ValueError("a reply's message must be the assistant's")

    @property
    def key(self) -> str:
        return self.request.key(self.asked or self.model)


@dataclass(frozen=True, slots=True)
class Answered:
    """What a person said. `repeat` is how often the very same question was asked before."""

    id: str
    question: str
    answer: Literal["approve", "always", "deny", "text", "none"]
    text: str = ""
    args: Json | None = None
    repeat: int = 0
    kind: Literal["answer"] = "answer"

    @property
    def key(self) -> str:
        return f"answer {self.id} {self.repeat}"


@dataclass(frozen=True, slots=True)
class Returned:
    """The outcome of a replayed tool. `value` is a list of one item, or empty where JSON cannot hold it.

    With `partial`, `text` only previews the value, which the model is given a handle to.
    """

    id: str
    name: str
    text: str = ""
    is_error: bool = False
    images: tuple[Image, ...] = ()
    value: tuple[Any, ...] = ()
    partial: bool = False
    kind: Literal["result"] = "result"

    @property
    def key(self) -> str:
        return f"result {self.id}"


Entry: TypeAlias = RequestPiece | RecordedReply | Answered | Returned

_KINDS = {"sent": RequestPiece, "reply": RecordedReply, "answer": Answered, "result": Returned}


def to_line(entry: Entry) -> Json:
    """A recording is made to be shared, so even short keys are masked."""
    line: Json = map_text(plain(entry), redact)
    return line


def from_line(line: Json) -> Entry:
    """Raises `ValueError` with what is wrong."""
    kind = line.get("kind")
    if not isinstance(kind, str) or kind not in _KINDS:
        raise ValueError(f"its kind is none of {', '.join(_KINDS)}")
    entry: Entry = revive(_KINDS[kind], line)
    return entry


def digest(data: object) -> str:
    text = json.dumps(data, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
