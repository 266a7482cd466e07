"""`nbagent.last()`."""

from __future__ import annotations

from nbagent import host
from nbagent.errors import ConfigError
from nbagent.results import RunResult


def last() -> RunResult:
    """The result of the kernel's latest prompt, whether a cell, the panel or Python asked it."""
    result = host.current().latest
    if result is None:
        raise ConfigError("No prompt has run in this kernel yet. In a script, keep what agent.run returns.")
    return result
