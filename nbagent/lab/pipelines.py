"""A plain function as a variant, so that what a team already has can be scored beside an agent."""

from __future__ import annotations

import inspect
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any

from nbagent.errors import ConfigError, ReplayError
from nbagent.events import Event, Reply
from nbagent.messages import Message
from nbagent.models.base import Request
from nbagent.results import RunResult, Turn
from nbagent.run.private_work import working
from nbagent.tools import background
from nbagent.usage import Usage

_ON_OFFER = ("case", "history", "context")


class Pipeline:
    """The function takes the prompt's text, and any of `case`, `history` and `context` by those names.

    It returns the answer or a `RunResult`, or yields the answer in pieces. As a model, it lets a function
    stand wherever an agent does.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__).replace("<lambda>", "function")
        parameters = inspect.signature(function).parameters
        self._named = [name for name in _ON_OFFER if name in parameters]
        self._takes_prompt = any(name not in _ON_OFFER for name in parameters)
        try:
            inspect.signature(function).bind(*[""] * self._takes_prompt, **dict.fromkeys(self._named))
        except TypeError:
            raise ConfigError(
                f"The variant {self.name} must take the prompt, and may take case, history or context. "
                f"It takes {inspect.signature(function)}."
            ) from None

    def answer(
        self, messages: Sequence[Message], case: Mapping[str, Any], context: object, *, private: bool
    ) -> RunResult:
        """Call it on this thread, with the last message as the prompt. If it raises, the run has failed."""
        result, started = RunResult(model=self.name, messages=list(messages)), time.perf_counter()
        try:
            with working(private=private):
                returned = self._call(messages, case, context)
        except ReplayError:
            raise
        except Exception as error:
            result.status, result.error_type = "failed", type(error).__name__
            result.error = f"{result.error_type}: {error}"
        else:
            if isinstance(returned, RunResult):
                result = returned
            else:
                result.status, result.output = "done", returned
                result.text = _text(returned)
                result.messages.append(Message.assistant(result.text))
                result.steps.append(
                    Turn(result.messages[-1], Usage(), self.name, time.perf_counter() - started)
                )
        result.private = result.private or private
        result.seconds = time.perf_counter() - started
        return result

    def stream(self, request: Request) -> Iterator[Event]:
        messages = [each for each in request.messages if each.role != "system"]
        returned = self._call(messages, {}, request.context)
        text = returned.raise_for_status().text if isinstance(returned, RunResult) else _text(returned)
        yield Reply(Message.assistant(text))

    def _call(self, messages: Sequence[Message], case: Mapping[str, Any], context: object) -> Any:
        offered = {"case": case, "history": list(messages[:-1]), "context": context}
        prompt = [messages[-1].text] if self._takes_prompt else []
        returned = self.function(*prompt, **{name: offered[name] for name in self._named})
        if inspect.isasyncgen(returned):
            returned = _joined(returned)
        if inspect.iscoroutine(returned):
            returned = background.wait(returned)
        return "".join(map(_text, returned)) if inspect.isgenerator(returned) else returned


async def _joined(pieces: AsyncIterator[object]) -> str:
    return "".join([_text(each) async for each in pieces])


def _text(returned: object) -> str:
    return "" if returned is None else str(returned)
