"""Calls that are under way at a server, which may put questions to the person.

A tool whose question nobody can answer is started again when the run is resumed. The server may have acted
before it asked, so its call is never sent again: it stays open meanwhile, and is taken up where it waits.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from typing import Any

from nbagent.errors import ToolError
from nbagent.messages import Json
from nbagent.tools import background
from nbagent.tools.context import Suspend, ToolContext
from nbagent.tools.mcp import forms
from nbagent.tools.mcp.connection import Connection

_MOST_WAITING = 64


@dataclass(frozen=True, slots=True)
class _Question:
    params: Any
    reply: Future[Json] = field(default_factory=Future)


class _Call:
    """`context` is that of the tool's latest start. `waits_for` is the question that left it waiting."""

    def __init__(
        self, connection: Connection, tool: str, arguments: Json, context: ToolContext | None
    ) -> None:
        self.tool, self.arguments, self.context = tool, arguments, context
        self.waits_for: str | None = ""
        self._server = connection.name
        self._question: _Question | None = None
        self._answers_used = 0
        self._arrivals: asyncio.Queue[_Question | None] = asyncio.Queue()
        self._result = background.submit(self._send(connection))

    def cancel(self) -> None:
        self._result.cancel()

    async def result(self) -> Any:
        """See the call to its end. This may be awaited on any loop, and again after `Suspend`."""
        for _ in range(self._answers_used):  # A tool that starts again is given all its answers again.
            await self._ask("")
        while question := self._question or await asyncio.wrap_future(
            background.submit(self._arrivals.get())
        ):
            self._question = question
            reply = await self._reply_to(question)
            self._question = None
            with contextlib.suppress(InvalidStateError):  # The server has stopped waiting.
                question.reply.set_result(reply)
        return await asyncio.wrap_future(self._result)

    async def _reply_to(self, question: _Question) -> Json:
        answers = []

        async def ask(text: str) -> str:
            answers.append(await self._ask(text))
            return answers[-1]

        reply = await forms.answered(self._server, question.params, ask)
        self._answers_used += len(answers)
        return reply

    async def _ask(self, text: str) -> str:
        context = self.context
        if context is None:
            raise RuntimeError(
                f"The MCP server {self._server!r} has a question, so only an agent can call it."
            )
        if (
            background.on_background_loop()
        ):  # Every session lives on that loop, and a person takes their time.
            return await asyncio.wrap_future(background.spawn(lambda: context.ask(text)))
        return context.ask(text)

    async def _send(self, connection: Connection) -> Any:
        async def put(params: Any) -> Json:
            question = _Question(params)
            self._arrivals.put_nowait(question)
            return await asyncio.wrap_future(question.reply)

        def show(text: str) -> None:
            if self.context:
                self.context.progress(text)

        try:
            return await connection.call(self.tool, self.arguments, show, put)
        finally:
            self._arrivals.put_nowait(None)


class Calls:
    """One server's calls. It keeps those that wait for an answer."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._waiting: list[_Call] = []
        self._lock = threading.Lock()

    async def result(self, tool: str, arguments: Json, context: ToolContext | None) -> Any:
        with self._lock:
            call = self._taken_up(tool, arguments, context) if context else None
        call = call or _Call(self._connection, tool, arguments, context)
        try:
            return await call.result()
        except Suspend as suspend:
            call.waits_for = suspend.question
            with self._lock:
                self._waiting.append(call)
                if len(self._waiting) > _MOST_WAITING:
                    self._waiting.pop(0).cancel()
            raise
        except BaseException:
            call.cancel()
            raise

    def _taken_up(self, tool: str, arguments: Json, context: ToolContext) -> _Call | None:
        """The waiting call that this start of the tool goes on with; `None` if it is a new call."""
        resumed = context.conversation.tree.answering
        is_resumed = resumed and resumed.call.id == context.call_id and resumed.pending.kind == "question"
        question = resumed.pending.question if resumed and is_resumed else None
        own = [
            each
            for each in self._waiting
            if each.context and each.context.conversation is context.conversation
        ]
        for call in (*own, *self._waiting):  # After a load, the conversation is another object.
            assert call.context
            is_alike = (call.context.call_id, call.tool, call.arguments) == (context.call_id, tool, arguments)
            if call.context.record is context.record or (is_alike and call.waits_for == question):
                self._waiting.remove(call)
                call.context = context
                return call
        for call in own:  # The person went on to something else.
            self._waiting.remove(call)
            call.cancel()
        if is_resumed:
            raise ToolError(
                f"The MCP server {self._connection.name!r} no longer waits for this answer. "
                "The call may have done part of its work before it asked, and was not sent again. "
                "Tell the user so before you repeat it."
            )
        return None
