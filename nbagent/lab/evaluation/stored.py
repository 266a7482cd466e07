"""A finished run as plain data, and the results file that holds them. `docs/evaluating.md` has the format."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nbagent import jsonl
from nbagent.history.old_results import with_outcome
from nbagent.lab.evaluation.checks import Verdict
from nbagent.messages import Image, Message, ToolCall
from nbagent.privacy import STORAGE
from nbagent.render.formats import clip
from nbagent.results import Note, Pending, RunResult, Step, ToolRecord, Turn
from nbagent.storable import plain, revive
from nbagent.usage import COUNTERS, Usage

FORMAT = jsonl.Format("evaluation", 2)

_SHOWN_CHARS = 4000


def _check_amounts(*amounts: float | None) -> None:
    if not all(each is None or 0 <= each < 1e15 for each in amounts):
        raise ValueError("a count, cost or time is negative or out of range")


@dataclass(frozen=True, slots=True)
class StoredTurn:
    type: Literal["turn"]
    model: str
    message: Message | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost: float | None = None
    seconds: float = 0.0
    kind: str = "reply"
    replayed: bool = False
    source: str | None = None
    web_searches: int = 0

    def __post_init__(self) -> None:
        _check_amounts(self.cost, self.seconds, *(getattr(self, name) for name in COUNTERS))

    @classmethod
    def of(cls, turn: Turn, *, content: bool = True) -> StoredTurn:
        return cls(
            "turn",
            turn.model,
            turn.message if content and turn.message.parts else None,
            **turn.usage.as_counts(),
            cost=turn.usage.cost,
            seconds=_rounded(turn.seconds),
            kind=turn.kind,
            replayed=turn.replayed,
            source=turn.source,
        )

    def restore(self) -> Turn:
        usage = Usage(**{name: getattr(self, name) for name in COUNTERS}, cost=self.cost)
        message = self.message or Message.assistant()
        return Turn(message, usage, self.model, self.seconds, self.kind, self.replayed, self.source)


@dataclass(frozen=True, slots=True)
class StoredCall:
    type: Literal["call"]
    id: str
    name: str
    state: str
    arguments: str = "{}"
    output: str = ""
    images: tuple[Image, ...] = ()
    handle: str | None = None
    printed: str = ""
    traceback: str = ""
    approval: str | None = None
    seconds: float = 0.0
    nested: StoredRun | None = None

    def __post_init__(self) -> None:
        _check_amounts(self.seconds)

    @classmethod
    def of(cls, record: ToolRecord) -> StoredCall:
        fields = {name: getattr(record, name) for name in _CALL_FIELDS}
        fields.update(printed=clip(record.printed, _SHOWN_CHARS), seconds=_rounded(record.seconds))
        return cls("call", **fields, nested=StoredRun.of(record.nested) if record.nested else None)

    def restore(self, kind: Callable[..., ToolRecord]) -> ToolRecord:
        args, nested = ToolCall("", "", self.arguments).args, self.nested and self.nested.restore(kind)
        return kind(args=args, nested=nested, **{name: getattr(self, name) for name in _CALL_FIELDS})


_CALL_FIELDS = [each.name for each in dataclasses.fields(StoredCall) if each.name not in ("type", "nested")]


@dataclass(frozen=True, slots=True)
class StoredNote:
    type: Literal["note"]
    text: str
    kind: str = "info"
    stable: bool = False

    def restore(self) -> Note:
        return Note(self.text, self.kind, self.stable)


@dataclass(frozen=True, slots=True)
class StoredRun:
    """A `RunResult` without the objects that tools returned or displayed."""

    status: str
    model: str
    text: str = ""
    limit: str | None = None
    error: str | None = None
    error_type: str | None = None
    pending: Pending | None = None
    seconds: float = 0.0
    private: bool = False
    messages: tuple[Message, ...] = ()
    steps: tuple[StoredTurn | StoredCall | StoredNote, ...] = ()

    def __post_init__(self) -> None:
        _check_amounts(self.seconds)

    @classmethod
    def of(cls, result: RunResult) -> StoredRun:
        steps = tuple(map(_stored_step, result.steps))
        shared = {name: getattr(result, name) for name in _RUN_FIELDS}
        return cls(**shared, seconds=_rounded(result.seconds), messages=tuple(result.messages), steps=steps)

    def restore(self, kind: Callable[..., ToolRecord] = ToolRecord) -> RunResult:
        steps = [
            step.restore(kind) if isinstance(step, StoredCall) else step.restore() for step in self.steps
        ]
        shared = {name: getattr(self, name) for name in _RUN_FIELDS}
        return RunResult(**shared, seconds=self.seconds, messages=list(self.messages), steps=steps)

    @property
    def is_final(self) -> bool:
        """Whether the variant itself decided how it ended. If not, it is worth another try."""
        return self.status == "done" or self.limit in ("max_turns", "max_tokens")

    def without_private(self) -> StoredRun:
        """With only names, counts and times of whichever agents in it are private."""
        if not self.private and not any(isinstance(step, StoredCall) and step.nested for step in self.steps):
            return self
        return StoredRun.of(STORAGE.result(self.restore()))

    def completed(self) -> StoredRun:
        """With each call's outcome and the error's type filled in. An older file has them only as words."""
        error_type = self.error_type or (self.error and self.error.partition(":")[0])
        return dataclasses.replace(
            self, messages=tuple(map(with_outcome, self.messages)), error_type=error_type
        )


def _stored_step(step: Step) -> StoredTurn | StoredCall | StoredNote:
    if isinstance(step, Turn):
        return StoredTurn.of(step)
    if isinstance(step, ToolRecord):
        return StoredCall.of(step)
    return StoredNote("note", step.text, step.kind, step.stable)


_RUN_FIELDS = ("status", "model", "text", "limit", "error", "error_type", "pending", "private")


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of a results file. `variant`, `case` and `sample` are for people; only `key` is matched.

    `judging` has the turns of the judges and of the simulated user, and `helper_error` the type of an error
    that one of those ended with.
    """

    key: str
    variant: str
    case: int
    sample: int
    run: StoredRun
    verdicts: tuple[Verdict, ...] = ()
    judging: tuple[StoredTurn, ...] = ()
    helper_error: str | None = None


class ResultsFile:
    """Holds the file against other evaluations until it is closed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = jsonl.open_locked(path, wait=False)

    def read(self, wanted: Container[str]) -> Iterator[Entry]:
        """The entries with these keys, oldest first."""
        lines = FORMAT.read(self.path)[::-1]
        while lines:
            number, line = lines.pop()
            try:
                if not isinstance(key := line.get("key"), str) or key in wanted:
                    entry = revive(Entry, line)
                    yield dataclasses.replace(entry, run=entry.run.completed())
            except ValueError as error:
                raise jsonl.damaged(self.path, number, str(error)) from None

    def add(self, entry: Entry) -> None:
        verdicts = entry.verdicts
        if entry.run.private:
            verdicts = tuple(each.without_reason() for each in verdicts)
        line = plain(dataclasses.replace(entry, run=entry.run.without_private(), verdicts=verdicts))
        FORMAT.append(self._file, [line])

    def close(self) -> None:
        self._file.close()


def _rounded(seconds: float) -> float:
    """Rounded up to a tenth of a millisecond. The inner `round` keeps a rounded value from growing."""
    return max(0.0, math.ceil(round(seconds * 1e4, 6)) / 1e4)
