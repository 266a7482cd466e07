"""Bounds on what a built-in collects and returns."""

from __future__ import annotations

from nbagent.errors import ConfigError

# Under the cap on a tool's result, so that a page is never cut a second time.
PAGE_CHARS = 12_000


def require_positive(**options: float) -> None:
    for name, value in options.items():
        if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
            raise ConfigError(f"{name}= must be a number above 0, not {value!r}.")
