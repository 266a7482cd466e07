"""Conversations on disk. `docs/conversations.md` describes the lines."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from nbagent import jsonl
from nbagent.history.conversation import Conversation
from nbagent.history.old_results import with_outcome
from nbagent.history.records import Node, Record
from nbagent.messages import Json
from nbagent.storable import plain, revive

FORMAT = jsonl.Format("conversations", 2)

_EXCHANGE = "turn"  # What the file calls a record's `exchange`.


def write(path: Path, conversations: Iterable[Conversation]) -> None:
    FORMAT.write(path, (line(each.id, record) for each in conversations for record in each.tree.records()))


def read(path: Path) -> dict[str, Conversation]:
    """Raises `FileError`, naming the line, unless the whole file makes sense."""
    conversations: dict[str, Conversation] = {}
    for number, fields in FORMAT.read(path):
        try:
            id = fields.get("conversation")
            if not isinstance(id, str):
                raise ValueError("it names no conversation")
            if id not in conversations:
                conversations[id] = Conversation(id)
                conversations[id].tree.file = path
            conversations[id].tree.restore(_record(fields))
        except ValueError as error:
            raise jsonl.damaged(path, number, str(error)) from None
    return conversations


def line(id: str, record: Record) -> Json:
    return {"conversation": id, **_renamed(plain(record), "exchange", _EXCHANGE)}


def _record(fields: Json) -> Record:
    record: Record = revive(Record, _renamed(fields, _EXCHANGE, "exchange"))
    if isinstance(record, Node):
        return dataclasses.replace(record, message=with_outcome(record.message))
    return record


def _renamed(fields: Json, old: str, new: str) -> Json:
    return {new if name == old else name: value for name, value in fields.items()}
