"""One session with an MCP server, on the background loop."""

from __future__ import annotations

import asyncio
import contextlib
import os
import queue
import tempfile
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from nbagent.errors import ConfigError, ToolError
from nbagent.flag import Flag
from nbagent.messages import Json
from nbagent.models import keys
from nbagent.tools import background
from nbagent.tools.mcp.http_clients import new_client
from nbagent.tools.mcp.signing_in import SignIn, sign_in_for
from nbagent.tools.mcp.targets import Http, OAuthClient, Stdio, remember_tokens
from nbagent.tools.watchdog import watched

_MAX_PAGES = 1000
_LOG_BYTES = 1500
_CLOSE_SECONDS = 15
# How a server that speaks only the older transport, SSE, refuses the newer one.
_WRONG_TRANSPORT = (400, 404, 405)

Ask = Callable[[Any], Awaitable[Json]]


@dataclass(eq=False, slots=True)
class _Caller:
    """Whom a call's questions go to. Its `clock` stands still while any are open."""

    ask: Ask
    clock: asyncio.Timeout
    open_questions: int = 0


_caller: ContextVar[_Caller | None] = ContextVar("nbagent_mcp_caller", default=None)


class Connection:
    """`offer` gets the server's tools when it connects, and again after a call if they have changed."""

    def __init__(self, name: str, target: Stdio | Http, timeout: float, offer: Callable[[list[Any]], None]):
        self.name, self.target, self.timeout, self.offer = name, target, timeout, offer
        self.instructions = ""
        self._client: Client | None = None
        self._log: Any = None
        self._was_attached = False
        self._stale = False
        self._status = 0
        self._callers: list[_Caller] = []
        self._sign_in: SignIn | None = None
        self._auth = target.auth if isinstance(target, Http) else None
        if isinstance(target, Http) and isinstance(self._auth, OAuthClient):
            self._sign_in = sign_in_for(target.url, self._auth)
            self._auth = self._sign_in.auth
        if not isinstance(self._auth, httpx2.Auth | None):
            raise ConfigError(
                "auth= takes False, or an object from mcp.client.oauth such as BearerAuth(token)."
            )

    def open(self) -> None:
        if background.on_background_loop():
            raise ConfigError("An MCP server cannot be attached from inside an async tool. Use a plain one.")
        sign_in = self._sign_in
        if not (sign_in and sign_in.demand):
            try:
                return self._start()
            except ConfigError:
                if not (sign_in and sign_in.demand):
                    raise
        demand, sign_in.demand = sign_in.demand, None
        sign_in.with_person(self.name, demand)
        self._start()

    def _start(self) -> None:
        # No future is shared with the loop, since an interrupt can leave one's lock taken.
        self._outcome: queue.SimpleQueue[ConfigError | None] = queue.SimpleQueue()
        self._closing = asyncio.Event()
        self._ended = ended = Flag()
        background.start(self._live(), lambda _: ended.set())
        try:
            if failure := self._outcome.get(timeout=self.timeout):
                raise failure
        except queue.Empty:
            self.close()
            raise ConfigError(self._too_slow()) from None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        background.call_soon(self._closing.set)
        if not background.on_background_loop():
            self._ended.wait(_CLOSE_SECONDS)

    async def call(self, tool: str, arguments: Json, show: Callable[[str], None], ask: Ask) -> Any:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            show(
                self.target.masked(message or "")
                or (f"{progress:g} of {total:g}" if total else f"{progress:g}")
            )

        client = self._client
        if client is None:
            raise ToolError(f"The MCP server {self.name!r} is closed. The user must attach it again.")
        caller = _Caller(ask, asyncio.timeout(self.timeout))
        _caller.set(caller)
        self._callers.append(caller)
        try:
            async with caller.clock:
                result = await client.call_tool(tool, arguments, progress_callback=report)
        except TimeoutError:
            raise ToolError(self._too_slow()) from None
        except (ConnectionClosedError, SessionNotFoundError) as error:
            raise ToolError(f"The MCP server {self.name!r} is gone: {self._explain(error)}") from None
        except MCPError as error:
            raise ToolError(error.error.message) from None
        except OAuthError as error:
            self._note_demand(error)
            raise ToolError(
                f"The MCP server {self.name!r} wants a sign-in. The user must attach it again. ({error})"
            ) from None
        finally:
            self._callers.remove(caller)
        if self._stale:
            with contextlib.suppress(MCPError, TimeoutError):  # The call's own result must not be lost.
                await asyncio.wait_for(self._list(client), self.timeout)
        return result

    async def _elicited(self, context: object, params: Any) -> types.ElicitResult | types.ErrorData:
        """Put a server's question to whoever made the call. An older server does not say which call asks."""
        caller = _caller.get()
        if caller is None or caller not in self._callers:
            working = [each for each in self._callers if not each.open_questions] or self._callers
            if len(working) != 1:
                reason = "The user can be asked only while exactly one tool call is running."
                return types.ErrorData(code=types.INVALID_REQUEST, message=reason)
            caller = working[0]
        caller.open_questions += 1
        caller.clock.reschedule(None)
        try:
            return types.ElicitResult(**await caller.ask(params))
        finally:
            caller.open_questions -= 1
            if caller in self._callers and not caller.open_questions:
                caller.clock.reschedule(asyncio.get_running_loop().time() + self.timeout)

    async def _live(self) -> None:
        """Hold the session until it is closed. The SDK must be entered and left in one task."""

        async def cancel_on_close(scope: anyio.CancelScope) -> None:
            await self._closing.wait()
            scope.cancel()

        # A kernel's stderr has no file behind it that a child could write to.
        with tempfile.TemporaryFile("a+b") as self._log:
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(cancel_on_close, tasks.cancel_scope)
                    await self._serve_either_way()
            except Exception as error:
                self._note_demand(error)
                if not self._was_attached:
                    reason = f"The MCP server {self.name!r} could not be attached: {self._explain(error)}"
                    self._outcome.put(ConfigError(reason))
            finally:
                self._client = None

    async def _serve_either_way(self) -> None:
        """Most configurations do not say which HTTP transport a server speaks."""
        is_sse = isinstance(self.target, Http) and self.target.is_sse
        try:
            await self._serve(sse=is_sse)
        except Exception:
            status = self._status
            if self._was_attached or status not in _WRONG_TRANSPORT:
                raise
            try:
                await self._serve(sse=not is_sse)
            except Exception as error:
                self._note_demand(error)
            if not self._was_attached:
                self._status = status
                raise

    async def _serve(self, *, sse: bool) -> None:
        async with contextlib.AsyncExitStack() as stack:
            transport = await self._transport(stack, sse=sse)
            client = await stack.enter_async_context(
                Client(
                    transport,
                    message_handler=self._notified,
                    elicitation_callback=self._elicited,
                    cache=None,
                    mode="legacy" if sse else "auto",
                )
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
            self._was_attached = True
            self._outcome.put(None)
            await asyncio.Event().wait()

    async def _transport(self, stack: contextlib.AsyncExitStack, *, sse: bool) -> Any:
        if isinstance(self.target, Stdio):
            command, *args = watched(self.target.command)
            launch = StdioServerParameters(
                command=command, args=args, env=self.target.env, cwd=self.target.cwd
            )
            return stdio_client(launch, errlog=self._log)

        async def note_status(response: httpx2.Response) -> None:
            self._status = response.status_code
            remember_tokens(response.request.headers)

        http = new_client(
            headers=self.target.headers,
            auth=self._auth,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [note_status]},
        )
        if sse:
            return sse_client(self.target.url, httpx_client_factory=lambda *_, **__: http)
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
        self.offer([each for each in tools if self.target.offers(each.name)])

    def _note_demand(self, error: BaseException) -> None:
        if self._sign_in and isinstance(cause := _first(error), AuthorizationRequiredError):
            self._sign_in.demand = cause

    def _too_slow(self) -> str:
        return f"The MCP server {self.name!r} did not answer within {self.timeout:g} s."

    def _explain(self, error: BaseException) -> str:
        """The cause, with the HTTP status or the last that the server wrote to stderr."""
        error = _first(error)
        reason = (str(error.__cause__ or error) or type(error).__name__).rstrip(".")
        if isinstance(error, httpx2.HTTPStatusError):  # Its text has the URL, which may hold a key.
            reason = error.response.reason_phrase
        if self._status >= 400:
            reason += f" (HTTP {self._status}). Check its URL and headers"
        last = ""
        if not self._log.closed:
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
            last = self._log.read().decode(errors="replace").strip()
        said = f"{reason}. Its last words on stderr:\n{last}" if last else f"{reason}."
        return keys.redact(self.target.masked(said))


def _first(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
