"""One module per library, each with `build(url, model, tool) -> Ask`.

A driver imports its library at the top, so that importing the driver times the library.
One that can display a stream in a notebook also has `show(url, model)`.
"""

from __future__ import annotations

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from typing import Any

Tool = Callable[..., Any]
Ask = Callable[[], "str | Awaitable[str]"]  # runs the loop, streaming; returns the streamed text

PROMPT = "go"
API_KEY = "mock"
MAX_TURNS = 10_000


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def nap(seconds: float) -> str:
    """Sleep, blocking."""
    time.sleep(seconds)
    return "rested"


async def anap(seconds: float) -> str:
    """Sleep, without blocking."""
    await asyncio.sleep(seconds)
    return "rested"


def tool_for(model: str) -> Tool:
    tools: dict[str, Tool] = {"parallel": nap, "aparallel": anap}
    return tools.get(model.partition("-")[0], add)


def loopback_only() -> None:
    """Refuse to resolve any host but 127.0.0.1."""
    resolve = socket.getaddrinfo

    def guarded(host: Any, *args: Any, **kwargs: Any) -> Any:
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise socket.gaierror(f"the benchmark only talks to 127.0.0.1, not {host!r}")
        return resolve(host, *args, **kwargs)

    socket.getaddrinfo = guarded
