"""Versioned JSON Lines, the form of every file that nbagent stores.

The first line is `{"nbagent": KIND, "version": N}`, and each further line is one JSON object.
"""

from __future__ import annotations

import codecs
import contextlib
import io
import json
import os
import re
import sys
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeAlias

from nbagent import decoding
from nbagent.errors import FileError
from nbagent.messages import Json
from nbagent.models.keys import masked_json

PathLike: TypeAlias = str | os.PathLike[str]

# Windows lets nobody else read a locked file, and we read our own. So there the lock is on a neighbour.
LOCKS_A_NEIGHBOUR = sys.platform == "win32"
_LOCK_POLL_SECONDS = 0.002
_HEADER_BYTES = 512
_VERSION = re.compile(rb'"version"\s*:\s*(\d)\b')


@dataclass(frozen=True, slots=True)
class Format:
    """One kind of file, at the version that this release writes."""

    kind: str
    version: int

    @property
    def header(self) -> Json:
        return {"nbagent": self.kind, "version": self.version}

    def read(self, path: Path) -> list[tuple[int, Json]]:
        """The records with their line numbers. A last line that was cut short is left out."""
        with _reporting("read", path):
            lines = as_utf8(path.read_bytes()).split(b"\n")
        records: list[tuple[int, Json]] = []
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            record = _parse(line)
            if record is None and number == len(lines) and (records or self._begins_header(line)):
                break
            if not records:
                self._check_header(path, number, record or {})
            if record is None:
                raise damaged(path, number, "it is not a JSON object")
            records.append((number, record))
        return records[1:]

    def is_kind_of(self, path: Path) -> bool:
        """Whether there is a file that says it is of this kind, in any version."""
        return path.is_file() and (_parse(_first_line(path)) or {}).get("nbagent") == self.kind

    def check(self, path: Path) -> None:
        """Refuse a file that holds something else, before it is overwritten."""
        first = _first_line(path)
        if not self._begins_header(first):
            self._check_header(path, 1, _parse(first) or {})

    def write(self, path: Path, records: Iterable[Json]) -> None:
        """Replace the file in one step, so that a failure leaves the old one whole."""
        replace(path, encode(self.header, *records))

    def append(self, file: IO[bytes], records: Iterable[Json]) -> None:
        """Add records to a file from `open_locked`. A failure takes back whatever it had written."""
        data = encode(*records)
        with _reporting("write", Path(file.name)):
            size = _mend(file)
            self._upgrade(file)
            remaining = memoryview(data if size else encode(self.header) + data)
            try:
                while remaining:
                    remaining = remaining[file.write(remaining) :]
            except OSError:
                file.truncate(size)
                raise

    def _upgrade(self, file: IO[bytes]) -> None:
        """Each version so far only adds to the one before, so an older file needs nothing but our number."""
        file.seek(0)
        header = file.read(_HEADER_BYTES).lstrip(codecs.BOM_UTF8 + b" \r\n").partition(b"\n")[0]
        if (found := _VERSION.search(header)) and int(found[1]) < self.version:
            with open(file.name, "r+b") as same:  # The other can only append.
                same.seek(same.read(_HEADER_BYTES).index(header) + found.start(1))
                same.write(b"%d" % self.version)

    def _begins_header(self, line: bytes) -> bool:
        headers = ({**self.header, "version": each + 1} for each in range(self.version))
        return any(encode(header).startswith(line) for header in headers)

    def _check_header(self, path: Path, number: int, header: Json) -> None:
        kind, version = header.get("nbagent"), header.get("version")
        if kind != self.kind or type(version) is not int:
            found = f" It holds nbagent {kind!r:.40} data." if kind and kind != self.kind else ""
            raise FileError(
                f"{path}, line {number}: not an nbagent {self.kind} file.{found} Name another file."
            )
        if version > self.version:
            raise FileError(
                f"{path}, line {number}: format version {version} is newer than this release's "
                f"{self.version}. Upgrade nbagent to open it."
            )


def as_path(path: PathLike) -> Path:
    """Absolute, so that a later change of directory does not move the file."""
    return Path(path).expanduser().resolve()


def damaged(path: Path, number: int, reason: str) -> FileError:
    return FileError(
        f"{path}, line {number} is damaged: {reason}. Mend or remove that line, or restore a copy."
    )


def encode(*records: Json) -> bytes:
    """A line for each, with known keys masked. Every record that is stored passes through here."""
    lines = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in masked_json(records))
    # A lone surrogate, which UTF-8 cannot hold, comes out as its JSON escape.
    return lines.encode("utf-8", "backslashreplace")


def as_stored(record: Json) -> Json:
    """The record as a file would give it back."""
    stored: Json = json.loads(encode(record))
    return stored


def replace(path: Path, data: bytes) -> None:
    """`write_whole`, with a failure reported as a `FileError`."""
    with _reporting("write", path):
        write_whole(path, data)


def write_whole(path: Path, data: bytes) -> None:
    """Write any file through a neighbour that takes its place, so that a failure leaves the old one."""
    draft = path.with_name(f".nbagent-{os.urandom(8).hex()}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def open_locked(path: Path, *, wait: bool) -> IO[bytes]:
    """Open a file for `Format.append`, creating it, and keep other writers out until it is closed."""
    with _reporting("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        while True:
            file = _LockedFile(os.fspath(path), "a+")
            try:
                file.lock(wait)
                if is_current(file):  # The last holder of the lock may have replaced the file.
                    return file
            except BaseException:
                file.close()
                raise
            file.close()


def is_current(file: IO[bytes]) -> bool:
    """Whether the open file is still the one that its name leads to."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
    except FileNotFoundError:
        return False


class _LockedFile(io.FileIO):
    """Closing it releases its lock."""

    _neighbour: io.FileIO | None = None

    def lock(self, wait: bool) -> None:
        import filelock

        _locked.add(self)
        if LOCKS_A_NEIGHBOUR:
            self._neighbour = io.FileIO(f"{self.name}.lock", "a+")
        descriptor = (self._neighbour or self).fileno()
        # Some network file systems have no locks; one writer is still fine there.
        with contextlib.suppress(OSError):
            if not filelock.lock_descriptor(descriptor, blocking=wait, poll_interval=_LOCK_POLL_SECONDS):
                raise FileError(
                    f"{self.name} is being written by another kernel or agent. Name another file."
                )

    def close(self) -> None:
        super().close()
        if self._neighbour:
            self._neighbour.close()


_locked: weakref.WeakSet[_LockedFile] = weakref.WeakSet()


def _close_inherited() -> None:
    """A forked child shares each lock, and would keep it after the writer has died."""
    for file in list(_locked):
        file.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inherited)


def _mend(file: IO[bytes]) -> int:
    """Make the file end with a whole line of UTF-8, and give its size."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 2))
    ending = file.read(2)
    if not size or (ending.endswith(b"\n") and b"\0" not in ending):
        return size
    file.seek(0)
    raw = file.read()
    data = as_utf8(raw)
    last = data[data.rfind(b"\n") + 1 :]
    if not raw.endswith(data):  # It is UTF-16 or has lone CRs, and our lines would not match those.
        file.truncate(0)
        file.write(data)
    if _parse(last) is not None:
        file.write(b"\n")
    else:
        file.truncate(0 if last == data else file.seek(0, os.SEEK_END) - len(last))
    return file.seek(0, os.SEEK_END)


def as_utf8(data: bytes) -> bytes:
    """Text as editors save it, with a BOM, as UTF-16 or with lone CRs, as plain UTF-8."""
    if decoding.encoding_of(data, decoding.UNICODE) == "utf-16":
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def _first_line(path: Path) -> bytes:
    with _reporting("read", path), path.open("rb") as file:
        return as_utf8(file.read(4096)).strip().partition(b"\n")[0]


def _parse(line: bytes) -> Json | None:
    try:
        record = json.loads(line.decode())
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


@contextlib.contextmanager
def _reporting(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(
            f"Cannot {verb} {path}: {error.strerror or error}. Check the path and the disk."
        ) from error
