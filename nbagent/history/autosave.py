"""The one writer of a file that is appended to after each step."""

from __future__ import annotations

import contextlib
import gc
import logging
import os
import threading
import weakref
from pathlib import Path

from nbagent import host, jsonl
from nbagent.errors import FileError
from nbagent.history import files
from nbagent.history.records import Options, Record, Reset, Wait
from nbagent.history.tree import Tree
from nbagent.messages import Json

_writers: weakref.WeakValueDictionary[Path, Autosave] = weakref.WeakValueDictionary()


class Autosave:
    """Appends each change to a file as it happens, on any thread, and holds the file against other writers.

    When a write fails, the run goes on, `failure` says why, and the next change tries all of it again.
    """

    def __init__(self, path: Path, owner: object) -> None:
        self.path = path
        self.failure: FileError | None = None
        self._owner = weakref.ref(owner)
        self._made_in = host.current().execution
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._unwritten: list[Json] = []
        self._ids: weakref.WeakKeyDictionary[Tree, str] = weakref.WeakKeyDictionary()
        if earlier := _writers.get(path):
            earlier.give_way()
        self._file = jsonl.open_locked(path, wait=False)
        _writers[path] = self

    def watch(self, tree: Tree, *, written: bool) -> None:
        """Keep the file up to date with this tree, of which it has nothing unless that is `written`."""
        with tree.lock:
            if self not in tree.listeners:
                tree.listeners.append(self)
            if written:
                self._ids[tree] = tree.id
            else:
                self._write_whole(tree)

    def ignore(self, tree: Tree) -> None:
        with tree.lock, contextlib.suppress(ValueError):
            tree.listeners.remove(self)

    def __call__(self, tree: Tree, record: Record) -> None:
        if self._ids.get(tree) != tree.id:  # It was renamed.
            self._write_whole(tree)
        self._write(tree, [record])

    @property
    def is_current(self) -> bool:
        """Whether it still has the file open, and its path still leads there."""
        return not self._file.closed and jsonl.is_current(self._file)

    def flush(self) -> None:
        if os.getpid() != self._process:
            raise FileError(f"Only the process that this one was forked from saves to {self.path}.")
        with self._lock:
            if self._file.closed:
                raise FileError(f"Another agent now saves to {self.path}. Save this one under another name.")
            if not self.is_current:
                raise FileError(f"{self.path} was moved, deleted or replaced. Save with --auto again.")
            lines = list(self._unwritten)
            files.FORMAT.append(self._file, lines)
            del self._unwritten[: len(lines)]
            self.failure = None

    def give_way(self) -> None:
        """Let go of the file if its agent is gone, or if a later cell wants it, as one that is run again."""
        if self._file.closed:
            return
        if host.current().execution == self._made_in:
            gc.collect()
            if self._owner() is not None:
                return
        with self._lock:
            with contextlib.suppress(FileError):
                self.flush()
            self.close()

    def close(self) -> None:
        self._file.close()

    def _write_whole(self, tree: Tree) -> None:
        """A private conversation leaves what the file had before it turned private."""
        self._write(tree, [tree.options] if tree.options.private else [Reset(), *tree.records()])
        self._ids[tree] = tree.id

    def _write(self, tree: Tree, records: list[Record]) -> None:
        lines = [files.line(tree.id, kept) for each in records if (kept := _public(tree, each))]
        if not lines:
            return
        try:
            self._unwritten += lines
            self.flush()
        except FileError as error:
            if self.failure is None:
                logging.getLogger("nbagent").warning("Autosave failed. %s", error)
            self.failure = error


def leaves_out(tree: Tree) -> bool:
    """Whether the tree has private content, which no autosave takes."""
    return (tree.options.private and tree.size > 0) or bool(tree.suspension and tree.suspension.private)


def _public(tree: Tree, record: Record) -> Record | None:
    """A private conversation writes only that it is so, and that it has stopped waiting."""
    match record:
        case Options(private=True):
            return Options(private=True)
        case Options() | Reset() | Wait(None):
            return record
        case Wait(suspension) if suspension and suspension.private:
            return None
    return None if tree.options.private else record
