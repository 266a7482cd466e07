"""Conversations on disk. `docs/conversations.md` describes the lines."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterable
from pathlib import Path

from nbagent import jsonl
from nbagent.errors import FileError
from nbagent.history.conversation import Conversation
from nbagent.history.old_results import with_outcome
from nbagent.history.records import Node, Options, Record, Wait
from nbagent.history.tree import Tree
from nbagent.messages import Json
from nbagent.storable import plain, revive

FORMAT = jsonl.Format("conversations", 1)

_EXCHANGE = "turn"  # What the file calls a record's `exchange`.


def write(path: Path, conversations: Iterable[Conversation]) -> None:
    FORMAT.write(path, (_line(each.id, record) for each in conversations for record in each.tree.records()))


def read(path: Path) -> dict[str, Conversation]:
    """Raises `FileError`, naming the line, unless the whole file makes sense."""
    conversations: dict[str, Conversation] = {}
    for number, line in FORMAT.read(path):
        try:
            id = line.get("conversation")
            if not isinstance(id, str):
                raise ValueError("it names no conversation")
            if id not in conversations:
                conversations[id] = Conversation(id)
            conversations[id].tree.restore(_record(line))
        except ValueError as error:
            raise jsonl.damaged(path, number, str(error)) from None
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

    def __call__(self, tree: Tree, record: Record) -> None:
        """What is private never reaches the file: a private conversation writes only that it is so."""
        nested_privately = isinstance(record, Wait) and record.suspension and record.suspension.private
        if isinstance(record, Options):
            record = Options(private=True) if record.private else record
        elif nested_privately or (tree.options.private and record.kind != "reset"):
            return
        self._unwritten.append(_line(tree.id, record))
        try:
            self.flush()
        except FileError as error:
            if self.failure is None:
                logging.getLogger("nbagent").warning("Autosave failed. %s", error)
            self.failure = error

    @property
    def is_current(self) -> bool:
        """Whether its path still leads to the file that it has open."""
        return jsonl.is_current(self._file)

    def flush(self) -> None:
        if not self.is_current:
            raise FileError(f"{self.path} was moved, deleted or replaced. Save with --auto again.")
        lines = list(self._unwritten)
        FORMAT.append(self._file, lines)
        del self._unwritten[: len(lines)]
        self.failure = None

    def close(self) -> None:
        self._file.close()


def _line(id: str, record: Record) -> Json:
    return {"conversation": id, **_renamed(plain(record), "exchange", _EXCHANGE)}


def _record(line: Json) -> Record:
    record: Record = revive(Record, _renamed(line, _EXCHANGE, "exchange"))
    if isinstance(record, Node):
        return dataclasses.replace(record, message=with_outcome(record.message))
    return record


def _renamed(fields: Json, old: str, new: str) -> Json:
    return {new if name == old else name: value for name, value in fields.items()}
