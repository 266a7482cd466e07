"""The pending calls that this process has let go on. A saved or copied conversation still waits for them.

A call from another process is known by its id and its file, so each copy of a test's fixture can be resumed.
"""

from __future__ import annotations

from pathlib import Path

from nbagent.results import Pending

_asked_here: set[str] = set()
_used_up: dict[tuple[str, Path | None], object] = {}


def note_asked(pending: Pending) -> None:
    _asked_here.add(pending.id)


def use_up(pending: Pending, file: Path | None) -> bool:
    """`True` for only the first caller, on whichever thread. `file` is where it was loaded from."""
    mine = object()
    return _used_up.setdefault(_key(pending, file), mine) is mine


def is_used_up(pending: Pending, file: Path | None) -> bool:
    return _key(pending, file) in _used_up


def _key(pending: Pending, file: Path | None) -> tuple[str, Path | None]:
    return pending.id, None if pending.id in _asked_here else file
