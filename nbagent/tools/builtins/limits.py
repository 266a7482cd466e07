"""Bounds on what a built-in collects and returns."""

from __future__ import annotations

from dataclasses import dataclass

from nbagent.errors import ConfigError
from nbagent.tools.context import ToolContext

# Under the cap on a tool's result, so that a page is never cut a second time.
PAGE_CHARS = 12_000


def require_positive(**options: float) -> None:
    for name, value in options.items():
        if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
            raise ConfigError(f"{name}= must be a number above 0, not {value!r}.")


@dataclass(frozen=True, slots=True)
class TimeLimit:
    """A built-in's limit for one call."""

    seconds: float

    def within(self, context: ToolContext | None) -> float:
        """Seconds for a call that starts now: fewer, if its run has fewer left."""
        left = context.deadline.remaining() if context else None
        return self.seconds if left is None else min(self.seconds, left)
