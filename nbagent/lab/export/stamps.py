"""Writing a set of files, each stamped with its own digest, so that a later export sees any edit."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from nbagent import jsonl
from nbagent.errors import FileError

VERSION = 1
# Each file holds this near its top, in a comment of its own language.
BLANK = f"nbagent export, format {VERSION}, digest {'0' * 16}"

_STAMP = re.compile(rb"nbagent export, format (\d+), digest ([0-9a-f]{16})")


def write(files: Mapping[Path, str], *, force: bool) -> None:
    """Write all of them or none. Without `force`, only an unedited export is overwritten."""
    before = {path: _read(path) for path in files}
    faults = [f"{path.name} {fault}" for path, old in before.items() if old and (fault := _fault(old))]
    if faults and not force:
        raise FileError(
            f"Nothing was written: {'; '.join(faults)}. "
            "Name another file, or overwrite with --force (force=True)."
        )
    touched: list[Path] = []
    try:
        for path, text in files.items():
            data = text.encode("utf-8", "backslashreplace")
            touched.append(path)
            jsonl.replace(path, data.replace(BLANK.encode(), BLANK[:-16].encode() + _digest(data), 1))
    except BaseException:
        for path in touched:
            with contextlib.suppress(OSError, FileError):
                if (old := before[path]) is None:
                    path.unlink()
                elif _read(path) != old:
                    jsonl.replace(path, old)
        raise


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror}. Name another file.") from None


def _fault(data: bytes) -> str:
    data = jsonl.as_utf8(data)
    stamp = _STAMP.search(data[:1000])
    if stamp is None:
        return "was not written by an export"
    if int(stamp[1]) > VERSION:
        return "was exported by a newer nbagent"
    blank = data[: stamp.start(2)] + b"0" * 16 + data[stamp.end(2) :]
    return "" if _digest(blank) == stamp[2] else "has been edited since it was exported"


def _digest(data: bytes) -> bytes:
    """Line endings and trailing blanks do not count, since editors and git change them unasked."""
    lines = b"\n".join(line.rstrip() for line in data.strip().split(b"\n"))
    return hashlib.sha256(lines).hexdigest()[:16].encode()
