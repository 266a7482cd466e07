"""The `with Recording(...)` blocks that are open. Every run looks here, so it imports nothing."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbagent.recording.tape import Tape

_in_process: list[Tape] = []
_in_context: ContextVar[tuple[Tape, ...]] = ContextVar("nbagent_recordings", default=())


def enter(recording: Tape) -> None:
    _in_process.append(recording)
    _in_context.set((*_in_context.get(), recording))


def leave(recording: Tape) -> None:
    _in_process.remove(recording)
    if (own := _in_context.get())[-1:] == (recording,):
        _in_context.set(own[:-1])


def innermost() -> Tape | None:
    """This thread's or task's own block. A worker thread inherits none, so it takes the latest."""
    still_open = list(_in_process)
    own = [each for each in _in_context.get() if each in still_open]
    return (own or still_open)[-1] if still_open else None
