"""One call of one tool: checking its arguments, running it, and holding what came of it."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import json
import time
import traceback
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from nbagent.errors import ToolError, did_you_mean
from nbagent.host import Host
from nbagent.messages import WHOLE_CALL, Json, Outcome, ToolCall
from nbagent.models.keys import masked
from nbagent.results import ToolRecord
from nbagent.run.private_work import working
from nbagent.settings import Settings
from nbagent.tools.bare_errors import bare
from nbagent.tools.context import Suspend, ToolContext
from nbagent.tools.definition import Tool, is_generator
from nbagent.tools.meaning import as_meant, decoded
from nbagent.tools.objects import Scope
from nbagent.tools.previews import cap
from nbagent.tools.yielded import Yielded

_PACKAGE = str(Path(__file__).parent.parent)
_ERROR_CHARS = 8000
_CROSS_LOOP = (
    " (Async tools run on a background event loop. Make the client or lock inside the tool, or use "
    "`await agent.arun(...)` to run tools on your own loop.)"
)


class Invocation:
    """`execute` and `wait` may run on another thread and be abandoned, so they leave what came of the
    call here, and only the loop copies it to the record. `outcome` is `None` until there is one.
    """

    def __init__(
        self, call: ToolCall, settings: Settings, host: Host, context_for: Callable[[Invocation], ToolContext]
    ) -> None:
        self.id = call.id
        self.record = ToolRecord(call.id, call.name, {})
        self._settings = settings
        self._host = host
        self._context_for = context_for
        self.aim(call)
        self.values: Json = {}
        # A person's answers to the tool's questions, and how many of them this start of it has taken.
        self.answers: list[str] = []
        self.answers_taken = 0
        self.shown = self.started = self.hooked = self.recalled = False
        # Whether the record's text is all there is to the value. `None` until the record has the outcome.
        self.is_whole: bool | None = None
        self.outcome: Outcome | None = None
        self.value: Any = None
        self.traceback = ""
        self.seconds = 0.0
        self.coroutine: Coroutine[Any, Any, Any] | None = None
        self.suspend: Suspend | None = None
        self.interrupt: BaseException | None = None
        # A driver that runs the tool on another thread puts a way back to its own here.
        self.relay: Callable[[Callable[[], Any]], Any] = lambda function: function()

    @property
    def context(self) -> ToolContext:
        """Made when asked for: kept here, it would form a cycle that holds the tool's value."""
        return self._context_for(self)

    @property
    def is_parallel(self) -> bool:
        return bool(self.tool and self.tool.parallel)

    def aim(self, call: ToolCall) -> None:
        """Make this the call that will run."""
        self.call = call
        self.tool: Tool | None = self._settings.tools.on_offer(self._settings.context).get(call.name)
        self.record.name, self.record.args, self.record.arguments = call.name, call.args, call.arguments

    def check(self, scope: Scope) -> None:
        """Turn the arguments into values, or fail the call with how to mend it."""
        call, tool = self.call, self.tool
        if tool is None:
            names = list(self._settings.tools.by_name())
            offer = (
                f"The tools are: {', '.join(names)}." if names else "There are no tools; answer without them."
            )
            text = f"No tool named {call.name!r:.80}.{did_you_mean(call.name, names)} {offer}"
            return self.fail(text, Outcome.UNKNOWN_TOOL)
        try:
            self.values = tool.signature.convert(_parsed(call.arguments), scope)
        except Exception as error:
            if self.take_as_meant(scope):
                return
            reason = str(error) if isinstance(error, ToolError) else _described(error)
            self.fail(f"Invalid arguments for {tool.name}: {reason}. Fix them and call {tool.name} again.")

    def take_as_meant(self, scope: Scope) -> bool:
        """If the arguments do not fit but their meaning does, make that the call. Gives whether it did.

        Hooks, policies and the person who approves then all see the arguments that the tool will get.
        """
        if self.tool is None:
            return False
        signature, written = self.tool.signature, self.call.arguments
        with contextlib.suppress(Exception):
            given = json.loads(written)
            meant = as_meant(decoded(given) if isinstance(given, str) else given, signature.schema(scope))
            if meant == given or not isinstance(meant, dict) or _fits(self.tool, written, scope):
                return False
            self.values = signature.convert(meant, scope)
            self.aim(dataclasses.replace(self.call, arguments=json.dumps(meant, ensure_ascii=False)))
            return True
        return False

    def succeed(self, value: object) -> None:
        self.value, self.outcome = value, Outcome.OK

    def fail(self, message: str, outcome: Outcome = Outcome.FAILED) -> None:
        self.value, self.outcome = message, outcome

    def withhold(self, message: str) -> None:
        """Fail a call that has its outcome already. What the tool did stays done."""
        if self.started and self.outcome is Outcome.OK:
            self.record.took_effect = WHOLE_CALL
        self.fail(message)

    def deny(self, message: str) -> None:
        self.record.approval = "denied"
        self.fail(message, Outcome.DENIED)

    def execute(self) -> None:
        """Run the function. An async one leaves `coroutine`, for `wait` to finish."""
        assert self.tool
        self.started, self.suspend, self.coroutine, self.answers_taken = True, None, None, 0
        started = time.perf_counter()
        try:
            with self._host.capture(self.record), working(private=self._settings.private):
                self.value = self.tool.signature.call(self.tool.function, self.values, self.context)
                self.value = self._begun(self.value)
                if inspect.iscoroutine(self.value):
                    self.coroutine = self.value
                else:
                    self.outcome = Outcome.OK
        except BaseException as error:
            self._caught(error)
        self.seconds += time.perf_counter() - started

    async def wait(self) -> None:
        assert self.coroutine
        started = time.perf_counter()
        try:
            with self._host.capture(self.record), working(private=self._settings.private):
                returned = await self.coroutine
                self.value = self._begun(returned)
                if inspect.isasyncgen(returned) and self.value is not returned:
                    self.value = await self.value
                self.outcome = Outcome.OK
        except BaseException as error:
            self._caught(error)
        self.seconds += time.perf_counter() - started

    def _begun(self, value: Any) -> Any:
        """A tool that is written with `yield` has done nothing until its first values are read."""
        assert self.tool
        if inspect.isgenerator(value) and is_generator(self.tool.function):
            return Yielded.of(value)
        if inspect.isasyncgen(value) and is_generator(self.tool.function):
            return Yielded.of_async(value)
        return value

    def _caught(self, error: BaseException) -> None:
        """Keep whatever a tool raised, also `sys.exit`, which must not take the kernel with it."""
        if isinstance(error, Suspend):
            self.suspend = error
        elif isinstance(error, ToolError):
            self.fail(str(error))
        elif isinstance(error, KeyboardInterrupt):
            self.interrupt = error
        elif self.outcome is None and not (type(error).__name__ == "CancelledError" and self.interrupt):
            self.traceback = _traceback(error)
            self.fail(bare(error) if self._settings.schemas_only else _described(error))


def _parsed(arguments: str) -> Json:
    try:
        args = json.loads(arguments) if arguments.strip() else {}
    except (ValueError, RecursionError) as error:
        raise ToolError(f"they are not valid JSON ({error})") from None
    if args is not None and not isinstance(args, dict):
        raise ToolError("they must be one JSON object, with a key for each parameter")
    return args or {}


def _fits(tool: Tool, arguments: str, scope: Scope) -> bool:
    try:
        tool.signature.convert(_parsed(arguments), scope)
    except Exception:
        return False
    return True


def _described(error: BaseException) -> str:
    try:
        text = cap(masked(str(error)), _ERROR_CHARS)
    except Exception:
        text = ""
    hint = _CROSS_LOOP if "a different event loop" in text or "a different loop" in text else ""
    return f"{type(error).__name__}: {text}{hint}" if text else type(error).__name__


def _traceback(error: BaseException) -> str:
    """From the tool's own frame on."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith((_PACKAGE, contextlib.__file__)):
        frames = frames.tb_next
    return cap(masked("".join(traceback.format_exception(type(error), error, frames))), _ERROR_CHARS)
