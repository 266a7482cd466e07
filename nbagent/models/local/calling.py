"""How loaded weights are asked for calls and typed answers: in their own template, or else in words."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

from nbagent.events import Event, TextDelta
from nbagent.messages import Json
from nbagent.models.base import Request
from nbagent.models.local import coaching
from nbagent.models.local.engine import Shape
from nbagent.models.local.loading import Loaded
from nbagent.models.text_tools import prompt
from nbagent.models.text_tools.model import TextTools


def wire(loaded: Loaded, request: Request) -> Json:
    """The first request that the engine would get."""
    if _is_coached(loaded, request):
        request = coaching.in_words(request)
    if loaded.engine.has_native_calls:
        return loaded.engine.wire(*native(request))
    return TextTools(_InWords(loaded, request)).wire(request)


def stream(loaded: Loaded, request: Request) -> Iterator[Event]:
    send = functools.partial(_send, loaded)
    if _is_coached(loaded, request):
        return coaching.coached(request, send, functools.partial(send, calls=False))
    return send(request)


def native(request: Request) -> tuple[Request, Shape]:
    """The request for a template that has tools. A reply is either constrained to calls or to the answer."""
    if prompt.offered(request):
        return request, Shape()
    return replace(request, tools=(), tool_choice="auto"), Shape(request.output_schema)


def _is_coached(loaded: Loaded, request: Request) -> bool:
    is_hard = loaded.untrained or (loaded.engine.has_native_calls and request.output_schema is not None)
    return is_hard and bool(request.tools) and request.tool_choice == "auto"


def _send(loaded: Loaded, request: Request, *, calls: bool = True) -> Generator[Event, None, None]:
    model = _InWords(loaded, request, calls)
    if loaded.engine.has_native_calls:
        is_forced = bool(prompt.offered(request)) and request.tool_choice != "auto"
        with contextlib.closing(loaded.engine.generate(model.name, *native(request))) as events:
            for event in events:
                # llama.cpp lets any amount of prose go before a forced call. In words, none can.
                if is_forced and isinstance(event, TextDelta) and event.text.strip():
                    break
                yield event
            else:
                return
    yield from TextTools(model).stream(request)


@dataclass(frozen=True, slots=True)
class _InWords:
    """The model that `TextTools` wraps. It keeps the request as it was, to constrain replies to its tools."""

    loaded: Loaded
    request: Request
    calls: bool = True

    @property
    def name(self) -> str:
        return f"local:{self.loaded.weights}"

    def wire(self, rewritten: Request) -> Json:
        return self.loaded.engine.wire(*self._shaped(rewritten))

    def stream(self, rewritten: Request) -> Iterator[Event]:
        return self.loaded.engine.generate(self.name, *self._shaped(rewritten))

    def _shaped(self, rewritten: Request) -> tuple[Request, Shape]:
        tools, messages = prompt.offered(self.request), rewritten.messages
        if self.loaded.untrained and tools:
            messages = [*coaching.examples(), *messages]
        if rewritten.output_schema is not None:
            shape = Shape(rewritten.output_schema)
        elif self.calls and tools:
            shape = Shape(prompt.reply_schema(tools, prompt.name_key(self.request)), prose=True)
        else:
            shape = Shape(prose=bool(self.request.tools))
        return replace(rewritten, messages=prompt.as_text(messages, "tool")), shape
