"""A recording's file, and its entries in memory. Threads, and other processes, may share it."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from nbagent import jsonl
from nbagent.errors import FileError
from nbagent.recording.entries import FORMAT, Entry, RecordedReply, RequestPiece, from_line, to_line

# Up to this many entries, a replaced one leaves the file at once. Beyond, it stays until a prune,
# since writing a long file again for each reply would take quadratic time.
_REWRITTEN = 500
# A file that has grown counts as appended to if this many bytes before its old end are unchanged.
_TAIL = 256

# A file's inode, size and time of change.
_Signature = tuple[int, int, int]


class Store:
    """A later entry replaces an earlier one with its key. With `anew`, the file's old entries are ignored.

    When a write fails, `failure` says why, the entries stay in memory, and the next write tries again.
    """

    def __init__(self, path: Path, *, anew: bool = False) -> None:
        self.path = path
        self.failure: FileError | None = None
        self._lock = threading.RLock()
        self._entries: dict[str, Entry] = {}
        self._unwritten: dict[str, Entry] = {}
        self._read: _Signature | None = None
        self._tail = b""
        # The signature of the file to be replaced. It ensures that only one copy of a store empties the file.
        self._old: _Signature | None = None
        if anew and (found := self._signature()):
            FORMAT.check(path)
            self._old = found
        self._refresh()

    def __getstate__(self) -> dict[str, object]:
        return {"path": self.path, "_old": self._old}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, failure=None, _lock=threading.RLock(), _read=None, _tail=b"")
        self._entries, self._unwritten = {}, {}

    def get(self, key: str) -> Entry | None:
        with self._lock:
            self._refresh()
            return self._unwritten.get(key) or self._entries.get(key)

    def entries(self) -> dict[str, Entry]:
        with self._lock:
            self._refresh()
            return self._entries | self._unwritten

    def add(
        self,
        entry: Entry,
        lists: Iterable[list[RequestPiece]] = (),
        yields_to: Callable[[Entry], bool] = lambda other: False,
    ) -> Entry:
        """Write the entry and its new pieces, and return it. If it `yields_to` an old entry, return that."""
        with self._lock:
            try:
                with self._locked() as file:
                    other = self._entries.get(entry.key)
                    if other and yields_to(other):
                        return other
                    self._queue(entry, lists)
                    self._flush(file)
                self.failure = None
            except FileError as error:
                self._queue(entry, lists)
                self.failure = error
            return entry

    def prune(self, unused: Callable[[str], bool]) -> int:
        """Drop the entries whose keys are `unused`, and the pieces left over. Returns how many entries."""
        with self._lock:
            if self._signature() is None:
                return 0
            with self._locked() as file:
                before = self._entries | self._unwritten
                kept = {
                    key: each
                    for key, each in before.items()
                    if isinstance(each, RequestPiece) or not unused(key)
                }
                self._rewrite(file, _without_loose_pieces(kept))
            return len(before) - len(kept)

    def _queue(self, entry: Entry, lists: Iterable[list[RequestPiece]]) -> None:
        for pieces in lists:
            start = len(pieces)
            while start and pieces[start - 1].id not in self._entries:
                start -= 1
            self._unwritten |= {each.id: each for each in pieces[start:]}
        self._unwritten[entry.key] = entry

    def _flush(self, file: IO[bytes]) -> None:
        replaces = any(key in self._entries for key in self._unwritten)
        if self._old is not None or (replaces and len(self._entries) <= _REWRITTEN):
            self._rewrite(file, self._entries | self._unwritten)
        else:
            FORMAT.append(file, map(to_line, self._unwritten.values()))
            self._entries |= self._unwritten
            self._unwritten = {}
            self._read = self._signature()
            self._tail = _before(file, os.fstat(file.fileno()).st_size)

    def _rewrite(self, file: IO[bytes], entries: dict[str, Entry]) -> None:
        if sys.platform == "win32":
            file.close()  # An open file cannot be replaced there.
        FORMAT.write(self.path, map(to_line, entries.values()))
        # The lock was on the old file, so another writer may be at the new one already: read it again.
        self._entries, self._unwritten, self._old, self._read = entries, {}, None, None

    @contextlib.contextmanager
    def _locked(self) -> Iterator[IO[bytes]]:
        with jsonl.open_locked(self.path, wait=True) as file:
            self._refresh()
            yield file

    def _refresh(self) -> None:
        """Take in what others have written. A writer holds the lock, so it misses nothing."""
        found = self._signature()
        if found and found == self._old:
            return
        self._old = None
        if found is None:
            self._entries, self._read = {}, None
        elif found != self._read and not self._read_appended(found):
            self._entries = dict(self._parsed())
            self._read, self._tail = found, b""
            with contextlib.suppress(OSError), self.path.open("rb") as file:
                self._tail = _before(file, found[1])

    def _parsed(self) -> Iterator[tuple[str, Entry]]:
        for number, line in FORMAT.read(self.path):
            try:
                entry = from_line(line)
            except ValueError as error:
                raise jsonl.damaged(self.path, number, str(error)) from None
            yield entry.key, entry

    def _read_appended(self, found: _Signature) -> bool:
        """Read only the lines that were appended, if that is all that happened to the file."""
        if not (self._read and self._read[0] == found[0] and self._read[1] < found[1]):
            return False
        try:
            with self.path.open("rb") as file:
                if _before(file, self._read[1]) != self._tail or not self._tail.endswith(b"\n"):
                    return False
                added = [
                    from_line(dict(json.loads(line)))
                    for line in file.read(found[1] - self._read[1]).splitlines()
                ]
                self._read, self._tail = found, _before(file, found[1])
        except (OSError, ValueError, TypeError, RecursionError):
            return False
        self._entries |= {each.key: each for each in added}
        return True

    def _signature(self) -> _Signature | None:
        try:
            status = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise FileError(f"Cannot read {self.path}: {error.strerror}. Check the path.") from error
        return status.st_ino, status.st_size, status.st_mtime_ns


def pieces_of(entries: dict[str, Entry], id: str, stop: Iterable[str] = ()) -> list[RequestPiece]:
    """The list that ends with this id, back to any id in `stop`, as far as the file has it."""
    found: dict[str, RequestPiece] = {}
    while isinstance(piece := entries.get(id), RequestPiece) and id not in found and id not in stop:
        found[id], id = piece, piece.after
    return list(reversed(found.values()))


def _without_loose_pieces(entries: dict[str, Entry]) -> dict[str, Entry]:
    needed: set[str] = set()
    for entry in entries.values():
        for id in entry.request.ids if isinstance(entry, RecordedReply) else ():
            needed.update([each.id for each in pieces_of(entries, id, needed)])
    return {key: each for key, each in entries.items() if key in needed or not isinstance(each, RequestPiece)}


def _before(file: IO[bytes], end: int) -> bytes:
    start = file.seek(max(0, end - _TAIL))
    return file.read(end - start)
