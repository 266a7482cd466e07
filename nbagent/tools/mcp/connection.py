"""One session with an MCP server, on the background loop. The only module that imports the SDK."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import os
import tempfile
from collections.abc import Callable
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from nbagent.errors import ConfigError, ToolError
from nbagent.messages import Json
from nbagent.tools import background
from nbagent.tools.mcp.config import Http, Stdio
from nbagent.tools.watchdog import watched

_MAX_PAGES = 1000
_LOG_BYTES = 1500
_CLOSE_SECONDS = 15


class Connection:
    """`offer` gets the server's tools when it connects, and again after a call if they have changed."""

    def __init__(self, name: str, target: Stdio | Http, timeout: float, offer: Callable[[list[Any]], None]):
        self.name, self.target, self.timeout, self.offer = name, target, timeout, offer
        self.instructions = ""
        self._client: Client | None = None
        self._log: Any = None
        self._stale = False
        self._status = 0
        self._ready: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._closing: concurrent.futures.Future[None] = concurrent.futures.Future()

    def open(self) -> None:
        if background.on_background_loop():
            raise ConfigError("An MCP server cannot be attached from inside an async tool. Use a plain one.")
        self._life = background.submit(self._live())
        try:
            self._ready.result(self.timeout)
        except BaseException as error:
            self.close()
            if not isinstance(error, Exception) or (self._ready.done() and isinstance(error, ConfigError)):
                raise
            raise ConfigError(self._too_slow()) from None

    def close(self) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            self._closing.set_result(None)
        if not background.on_background_loop():
            concurrent.futures.wait([self._life], _CLOSE_SECONDS)

    async def call(self, tool: str, arguments: Json, show: Callable[[str], None] | None) -> Any:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            if show:
                show(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

        client = self._client
        if client is None:
            raise ToolError(f"The MCP server {self.name!r} is closed. The user must attach it again.")
        try:
            async with asyncio.timeout(self.timeout):
                result = await client.call_tool(tool, arguments, progress_callback=report)
        except TimeoutError:
            raise ToolError(self._too_slow()) from None
        except (ConnectionClosedError, SessionNotFoundError) as error:
            raise ToolError(f"The MCP server {self.name!r} is gone: {self._explain(error)}") from None
        except MCPError as error:
            raise ToolError(error.error.message) from None
        if self._stale:
            with contextlib.suppress(MCPError, TimeoutError):  # The call's own result must not be lost.
                await asyncio.wait_for(self._list(client), self.timeout)
        return result

    async def _live(self) -> None:
        """Hold the session until it is closed. The SDK must be entered and left in one task."""

        async def cancel_on_close(scope: anyio.CancelScope) -> None:
            await asyncio.shield(asyncio.wrap_future(self._closing))
            scope.cancel()

        # A kernel's stderr has no file behind it that a child could write to.
        with tempfile.TemporaryFile("a+b") as self._log:
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(cancel_on_close, tasks.cancel_scope)
                    await self._serve()
            except Exception as error:
                if not self._ready.done():
                    reason = f"The MCP server {self.name!r} could not be attached: {self._explain(error)}"
                    self._ready.set_exception(ConfigError(reason))
            finally:
                self._client = None

    async def _serve(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            transport = await self._transport(stack)
            client = await stack.enter_async_context(
                Client(transport, message_handler=self._notified, cache=None)
            )
            tools = client.server_capabilities.tools
            if tools and tools.list_changed:
                # Older servers announce changes unasked, and refuse a subscription.
                with contextlib.suppress(MCPError, ListenNotSupportedError):
                    await stack.enter_async_context(client.listen(tools_list_changed=True))
            self.offer([])
            if tools:
                await self._list(client)
            self._client, self.instructions = client, client.instructions or ""
            self._ready.set_result(None)
            await asyncio.Event().wait()

    async def _transport(self, stack: contextlib.AsyncExitStack) -> Any:
        if isinstance(self.target, Stdio):
            command, *args = watched(self.target.command)
            launch = StdioServerParameters(
                command=command, args=args, env=self.target.env, cwd=self.target.cwd
            )
            return stdio_client(launch, errlog=self._log)

        async def note_status(response: httpx2.Response) -> None:
            self._status = response.status_code

        http = httpx2.AsyncClient(
            headers=self.target.headers,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [note_status]},
        )
        await stack.enter_async_context(http)
        return streamable_http_client(self.target.url, http_client=http, keep_open_on_network_error=True)

    async def _notified(self, message: object) -> None:
        if getattr(message, "method", "") == "notifications/tools/list_changed":
            self._stale = True

    async def _list(self, client: Client) -> None:
        self._stale = False
        tools: list[Any] = []
        cursors: list[str | None] = [None]
        while len(cursors) <= _MAX_PAGES:
            page = await client.list_tools(cursor=cursors[-1])
            tools += page.tools
            if not page.next_cursor or page.next_cursor in cursors:
                break
            cursors.append(page.next_cursor)
        self.offer(tools)

    def _too_slow(self) -> str:
        return f"The MCP server {self.name!r} did not answer within {self.timeout:g} s."

    def _explain(self, error: BaseException) -> str:
        """The cause, with the HTTP status or the last that the server wrote to stderr."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        reason = (str(error.__cause__ or error) or type(error).__name__).rstrip(".")
        if self._status >= 400:
            return f"{reason} (HTTP {self._status}). Check its URL and headers."
        if self._log.closed:
            return f"{reason}."
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
        last = self._log.read().decode(errors="replace").strip()
        return f"{reason}. Its last words on stderr:\n{last}" if last else f"{reason}."
