"""What the core needs from its surroundings. This class is a plain script; a kernel overrides it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from nbagent.events import Event
from nbagent.results import Pending, ToolRecord


class Host:
    """A script: no variables on offer, nothing captured, and nobody to ask."""

    @property
    def namespace(self) -> Mapping[str, Any]:
        """The variables that tools may be handed by name."""
        return {}

    @property
    def defaults(self) -> Mapping[str, Any]:
        """Settings for every run that does not give its own, such as `recording`."""
        return {}

    @property
    def budgets(self) -> tuple[Any, ...]:
        """Budgets that every run is charged to, beside its own."""
        return ()

    @contextlib.contextmanager
    def capture(self, record: ToolRecord) -> Iterator[None]:
        """Collect what this thread or task prints, displays and plots into the record."""
        yield

    def ask(self, pending: Pending) -> Any:
        """Put a question to a person. `None` leaves the run pending."""
        return None

    def compile(self, code: str) -> tuple[str, str]:
        """Turn a cell's source into Python, and give it a file name for tracebacks."""
        return code, "<python>"

    def observe(self, event: Event) -> None:
        """See each run's start and end, however it was started."""

    def tool_defined(self, function: Callable[..., Any]) -> None:
        """`@tool` was put on a function."""


_SCRIPT = Host()
finders: list[Callable[[], Host | None]] = []


def current() -> Host:
    """The host that this process runs in."""
    return next((host for find in finders if (host := find())), _SCRIPT)
