"""The HTTP client for an MCP server and for its sign-in."""

from __future__ import annotations

from typing import Any

import httpx2

_THIS_MACHINE = ("all://localhost", "all://127.0.0.1", "all://[::1]")


def new_client(**options: Any) -> httpx2.AsyncClient:
    """It uses the environment's proxy, except for this machine, which a company's proxy cannot reach."""
    return httpx2.AsyncClient(mounts=dict.fromkeys(_THIS_MACHINE), **options)
