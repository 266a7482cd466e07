"""One call of one tool: checking its arguments, running it, and holding what came of it."""

from __future__ import annotations

import contextlib
import inspect
import json
import time
import traceback
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from nbagent import events
from nbagent.errors import ToolError, did_you_mean
from nbagent.messages import Json, ToolCall
from nbagent.results import ToolRecord
from nbagent.run import approvals, asking
from nbagent.run.approvals import Deny
from nbagent.run.state import Run
from nbagent.run.steps import Ask
from nbagent.tools.context import Suspend, ToolContext
from nbagent.tools.definition import Tool, is_async
from nbagent.tools.previews import cap

_PACKAGE = str(Path(__file__).parent.parent)
_ERROR_CHARS = 8000
_CROSS_LOOP = (
    " (Async tools run on a background event loop. Make the client or lock inside the tool, or use "
    "`await agent.arun(...)` to run tools on your own loop.)"
)


class Invocation:
    """`call` and `wait` may run on another thread and be abandoned, so they leave the outcome here,
    and only the loop copies it to the record.

    `state` is `None` until there is an outcome, and then a `ToolRecord.state`.
    """

    def __init__(self, run: Run, call: ToolCall) -> None:
        self.run = run
        self.id = call.id
        self.record = ToolRecord(call.id, call.name, {})
        self.aim(call)
        self.values: Json = {}
        self.answers: list[str] = []
        self.shown = self.started = self.hooked = self.recalled = False
        self.state: str | None = None
        self.value: Any = None
        self.traceback = ""
        self.seconds = 0.0
        self.coroutine: Coroutine[Any, Any, Any] | None = None
        self.suspend: Suspend | None = None
        self.interrupt: BaseException | None = None
        # A driver that runs the tool on another thread puts a way back to its own here.
        self.relay: Callable[[Callable[[], Any]], Any] = lambda function: function()
        self._asked = 0

    @property
    def context(self) -> ToolContext:
        """Made when asked for: kept here, it would form a cycle that holds the tool's value."""
        run, settings = self.run, self.run.settings
        return ToolContext(
            self.record,
            run.conversation,
            settings.context,
            run.scope,
            run.host,
            settings.schemas_only,
            self._progress,
            self._ask,
        )

    def aim(self, call: ToolCall) -> None:
        """Make this the call that will run."""
        self.tool_call = call
        self.tool: Tool | None = self.run.settings.tools.by_name().get(call.name)
        self.record.name, self.record.args, self.record.arguments = call.name, call.args, call.arguments

    def check(self) -> None:
        """Turn the arguments into values, or fail the call with how to mend it."""
        call, tool = self.tool_call, self.tool
        if self.run.settings.tool_choice == "none":
            return self.fail("Not run: tools are switched off for this request. Answer without them.")
        if tool is None:
            names = list(self.run.settings.tools.by_name())
            offer = (
                f"The tools are: {', '.join(names)}." if names else "There are no tools; answer without them."
            )
            return self.fail(f"No tool named {call.name!r:.80}.{did_you_mean(call.name, names)} {offer}")
        try:
            self.values = tool._signature.convert(_parsed(call.arguments), self.run.scope)
        except Exception as error:
            reason = str(error) if isinstance(error, ToolError) else _described(error)
            self.fail(f"Invalid arguments for {tool.name}: {reason}. Fix them and call {tool.name} again.")

    def fail(self, message: str, state: str = "error") -> None:
        self.value, self.state = message, state

    def deny(self, answer: Deny) -> None:
        reason = f" Their reason: {answer.reason}" if answer.reason else ""
        self.record.approval = "denied"
        self.fail(f"The user denied this call.{reason}", "denied")

    def call(self) -> None:
        """Run the function. An async one leaves `coroutine`, for `wait` to finish."""
        assert self.tool
        self.started, self.suspend, self.coroutine, self._asked = True, None, None, 0
        started = time.perf_counter()
        try:
            with self.run.host.capture(self.record):
                self.value = self.tool._signature.call(self.tool.function, self.values, self.context)
                if inspect.iscoroutine(self.value):
                    self.coroutine = self.value
                else:
                    self.state = "ok"
        except BaseException as error:
            self._caught(error)
        self.seconds += time.perf_counter() - started

    async def wait(self) -> None:
        assert self.coroutine
        started = time.perf_counter()
        try:
            with self.run.host.capture(self.record):
                self.value = await self.coroutine
                self.state = "ok"
        except BaseException as error:
            self._caught(error)
        self.seconds += time.perf_counter() - started

    def _caught(self, error: BaseException) -> None:
        """Keep whatever a tool raised, also `sys.exit`, which must not take the kernel with it."""
        if isinstance(error, Suspend):
            self.suspend = error
        elif isinstance(error, ToolError):
            self.fail(str(error))
        elif isinstance(error, KeyboardInterrupt):
            self.interrupt = error
        elif self.state is None and not (type(error).__name__ == "CancelledError" and self.interrupt):
            self.traceback = _traceback(error)
            self.fail(_described(error))

    def _progress(self, text: str) -> None:
        if self.record.state == "running":
            self.run.emit(events.ToolProgress(self.record, text))

    def _ask(self, question: str) -> str:
        if self._asked == len(self.answers):
            wait_for = self.run.settings.wait_for
            # A tool that was abandoned must not put a question to anyone.
            if self.interrupt or (callable(wait_for) and is_async(wait_for)):
                raise Suspend(question, asked=False)
            answer = self.relay(lambda: self._consult(question))
            if answer is None:
                raise Suspend(question, asked=True)
            if isinstance(answer, Deny):
                raise ToolError(f"The user declined to answer. {answer.reason}".strip())
            self.answers.append(answer)
        self._asked += 1
        return self.answers[self._asked - 1]

    def _consult(self, question: str) -> Any:
        steps = asking.consult(self.run, approvals.pending(self.tool_call, question))
        try:
            step = next(steps)
            assert isinstance(step, Ask)
            steps.send(step.function())
        except StopIteration as stop:
            return stop.value


def _parsed(arguments: str) -> Json:
    try:
        args = json.loads(arguments) if arguments.strip() else {}
    except (ValueError, RecursionError) as error:
        raise ToolError(f"they are not valid JSON ({error})") from None
    if args is not None and not isinstance(args, dict):
        raise ToolError("they must be one JSON object, with a key for each parameter")
    return args or {}


def _described(error: BaseException) -> str:
    try:
        text = cap(str(error), _ERROR_CHARS)
    except Exception:
        text = ""
    hint = _CROSS_LOOP if "a different event loop" in text or "a different loop" in text else ""
    return f"{type(error).__name__}: {text}{hint}" if text else type(error).__name__


def _traceback(error: BaseException) -> str:
    """From the tool's own frame on."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith((_PACKAGE, contextlib.__file__)):
        frames = frames.tb_next
    return cap("".join(traceback.format_exception(type(error), error, frames)), _ERROR_CHARS)
