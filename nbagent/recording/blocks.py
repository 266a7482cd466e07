"""The `with Recording(...)` blocks that are open. Every run looks here, so it imports nothing."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbagent.recording.recording import Recording

_in_process: list[Recording] = []
_in_context: ContextVar[tuple[Recording, ...]] = ContextVar("nbagent_recordings", default=())


def enter(recording: Recording) -> None:
    _in_process.append(recording)
    _in_context.set((*_in_context.get(), recording))


def leave(recording: Recording) -> None:
    _in_process.remove(recording)
    if (own := _in_context.get())[-1:] == (recording,):
        _in_context.set(own[:-1])


def innermost() -> Recording | None:
    """This thread's or task's own block. A worker thread inherits none, so it takes the latest."""
    still_open = list(_in_process)
    own = [each for each in _in_context.get() if each in still_open]
    return (own or still_open)[-1] if still_open else None
