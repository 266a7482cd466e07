"""Conversations on disk. `docs/conversations.md` describes the lines."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from nbagent import jsonl
from nbagent.errors import FileError
from nbagent.history.conversation import Conversation
from nbagent.history.records import Drop, Head, Node, Options, Record, Summary, Wait
from nbagent.messages import Json

FORMAT = jsonl.Format("conversations", 1)


def plain(value: Any) -> Any:
    """A message, part or record as JSON data, without what is empty by default."""
    if isinstance(value, tuple):
        return [plain(each) for each in value]
    if not dataclasses.is_dataclass(value):
        return value
    fields = [(each, getattr(value, each.name)) for each in dataclasses.fields(value) if each.init]
    fields.sort(key=lambda pair: pair[0].name not in ("kind", "type"))
    return {each.name: plain(held) for each, held in fields if held or held != each.default}


def revive(kind: Any, data: Any) -> Any:
    """The inverse of `plain`. Raises `ValueError`, naming the first field at fault."""
    from pydantic import ValidationError

    try:
        return _adapter(kind).validate_python(data)
    except ValidationError as error:
        fault = error.errors(include_url=False, include_input=False)[0]
        raise ValueError(
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg']:.200}".removeprefix(": ")
        ) from None


def write(path: Path, conversations: Iterable[Conversation]) -> None:
    FORMAT.write(path, (_line(each.id, record) for each in conversations for record in each._records()))


def read(path: Path) -> dict[str, Conversation]:
    """Raises `FileError`, naming the line, unless the whole file makes sense."""
    conversations: dict[str, Conversation] = {}
    for number, line in FORMAT.read(path):
        try:
            id = line.get("conversation")
            if not isinstance(id, str):
                raise ValueError("it names no conversation")
            record = revive(Record, line)
            conversation = conversations.get(id) or conversations.setdefault(id, Conversation(id))
            _check(conversation, record)
        except ValueError as error:
            raise jsonl.damaged(path, number, str(error)) from None
        conversation._apply(record)
    for conversation in conversations.values():
        conversation._loaded = len(conversation._nodes)
    return conversations


class Autosave:
    """Appends each change to a file as it happens, and holds the file against other writers.

    When a write fails, the run goes on, `failure` says why, and the next change tries all of it again.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.failure: FileError | None = None
        self._file = jsonl.open_locked(path, wait=False)
        self._unwritten: list[Json] = []

    def __call__(self, conversation: Conversation, record: Record) -> None:
        nested_privately = isinstance(record, Wait) and record.suspension and record.suspension.private
        if isinstance(record, Options):
            record = Options(private=True) if record.private else record
        elif nested_privately or (conversation.private and record.kind != "reset"):
            return
        self._unwritten.append(_line(conversation.id, record))
        try:
            self.flush()
        except FileError as error:
            if self.failure is None:
                logging.getLogger("nbagent").warning("Autosave failed. %s", error)
            self.failure = error

    def flush(self) -> None:
        if not jsonl.is_current(self._file):
            raise FileError(f"{self.path} was moved, deleted or replaced. Save with --auto again.")
        lines = list(self._unwritten)
        FORMAT.append(self._file, lines)
        del self._unwritten[: len(lines)]
        self.failure = None

    def close(self) -> None:
        self._file.close()


def _line(id: str, record: Record) -> Json:
    return {"conversation": id, **plain(record)}


@functools.cache
def _adapter(kind: Any) -> Any:
    from pydantic import Field, TypeAdapter

    tagged: Any = Annotated[kind, Field(discriminator="kind")]
    return TypeAdapter(tagged if kind is Record else kind)


def _check(conversation: Conversation, record: Record) -> None:
    nodes = conversation._nodes
    refers: list[int | None] = []
    match record:
        case Node(id, parent, turn, message):
            refers = [parent, None if turn == id else turn]
            # After an interrupt, an id can come twice; the later line holds.
            if not 0 <= id <= len(nodes) or (parent is not None and parent >= id):
                raise ValueError(f"message {id} is out of order, so a line before it is missing")
            shape = (len(message.results), len(message.parts))
            if message.role == "system" or (shape != (1, 1) if message.role == "tool" else shape[0]):
                raise ValueError(f"a {message.role} message cannot hold these parts")
        case Head(node) | Drop(node) | Summary(node):
            refers = [node]
    if missing := [node for node in refers if node is not None and node not in nodes]:
        raise ValueError(f"it refers to message {missing[0]}, which is not in the file")
