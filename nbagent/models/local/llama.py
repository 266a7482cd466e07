"""llama.cpp as an engine. Its server speaks Chat Completions, so the usual client does the talking."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path

from nbagent.errors import ContextOverflowError, ProviderConnectionError, ProviderError
from nbagent.events import Event, Reply, TextDelta
from nbagent.messages import Json, ToolCall, estimate_tokens
from nbagent.models.base import Request
from nbagent.models.deadline import Deadline
from nbagent.models.http.model import HttpModel
from nbagent.models.local import engine, templates
from nbagent.models.local.engine import Shape
from nbagent.models.local.llama_process import LlamaProcess, Running, crash

# A reply that opens with a brace is ended there, and asked for again with the schema.
_BRACE_OR_PROSE = r"root ::= [^ \t\r\n] [^\x00]*"
# Kept from opening with a brace, a model that wants to call writes the call after a quote or a fence.
_PROSE_ONLY = r'root ::= [^{ \t\r\n"`] [^{]*'
# Their makers advise against greedy decoding, and not every file of theirs says so.
_SAMPLING: dict[str, Json] = {
    "qwen3": {"temperature": 0.7, "top_p": 0.8, "top_k": 20, "min_p": 0},
    "smollm3": {"temperature": 0.6, "top_p": 0.95, "min_p": 0},
}
# It opens a call on a greeting too, but by less than this in log odds, where a wanted call leads by about 5.
# A system prompt that asks it not to has the opposite effect.
_ALWAYS: dict[str, Json] = {"granite-4.0-350m": {"logit_bias": [["<tool_call>", -1.4]]}}

# By process id too, since a forked child cannot watch over its parent's process.
_engines: dict[tuple[int, Path], Engine] = {}


def load(path: Path, template: str, deadline: Deadline) -> Engine:
    """The process's engine for this GGUF file, which has this chat template."""
    found = _engines.setdefault((os.getpid(), path), Engine(path, template))
    found.start(deadline)
    return found


def wire(request: Request, shape: Shape, weights: str) -> Json:
    body: Json = HttpModel("llamacpp", "local").wire(_shaped(request, shape, weights))["body"]
    return body


class Engine:
    """Requests take turns, so one reply never depends on another in its batch."""

    def __init__(self, path: Path, template: str) -> None:
        self.has_native_calls = False
        self._process = LlamaProcess(path, templates.completed(template))
        self._weights = path.name

    def start(self, deadline: Deadline) -> None:
        self.has_native_calls = self._process.running(deadline).has_native_calls

    def wire(self, request: Request, shape: Shape) -> Json:
        return wire(request, shape, self._weights)

    def generate(self, name: str, request: Request, shape: Shape) -> Generator[Event, None, None]:
        if shape.schema and shape.prose:
            if not (yield from self._unless_brace(name, request, shape)):
                return
            shape = Shape(shape.schema)
        try:
            yield from self._send(name, request, shape)
        except ProviderError as error:
            # The client goes on without a refused schema only if it may retry, and knows the server's words.
            if error.status not in (400, 500) or isinstance(error, ContextOverflowError) or not shape.schema:
                raise
            yield engine.unconstrained()
            yield from self._send(name, request, Shape())

    def _unless_brace(self, name: str, request: Request, shape: Shape) -> Generator[Event, None, bool]:
        """Pass on a reply in prose. `True`, and no reply, if the model wants to write JSON."""
        has_begun = False
        with contextlib.closing(self._send(name, request, shape)) as events:
            for event in events:
                if isinstance(event, TextDelta) and not has_begun:
                    if event.text.startswith("{"):
                        return True
                    has_begun = True
                yield event
        return False

    def _send(self, name: str, request: Request, shape: Shape) -> Generator[Event, None, None]:
        request = _shaped(request, shape, self._weights)
        tokens = estimate_tokens(request.chars) + (request.max_tokens or 0)
        while True:
            running = self._process.running(request.deadline, tokens)
            try:
                yield from _exchange(running, name, request)
                return
            except ContextOverflowError:
                if running.context >= running.trained:
                    raise ContextOverflowError(
                        f"The request is longer than the embedded model's window of {running.trained:,} "
                        "tokens. Shorten the prompt, or start afresh with %agent reset."
                    ) from None
                tokens = 2 * running.context


def _exchange(running: Running, name: str, request: Request) -> Iterator[Event]:
    client = HttpModel("llamacpp", "local", base_url=running.address, api_key=running.key)
    client.name = name
    try:
        for event in client.stream(request):
            if isinstance(event, Reply):
                # The server's ids are random, and the loop's are not.
                parts = (
                    replace(each, id="") if isinstance(each, ToolCall) else each
                    for each in event.message.parts
                )
                message = replace(event.message, parts=tuple(parts), provider="local")
                event = replace(event, message=message, usage=event.usage.with_cost(0.0))
            yield event
    except ProviderConnectionError:
        # One that was stopped has made way for a larger one, so the usual retry is right.
        if (ended := running.child.ending(wait=2)) and not ended.was_stopped:
            raise ProviderError(
                f"{name} gave no reply: {crash(ended)} "
                "Your variables are safe, and the next prompt starts it again."
            ) from None
        raise


def _row(table: dict[str, Json], weights: str) -> Json:
    return next((row for name, row in table.items() if name in weights.lower()), {})


def _shaped(request: Request, shape: Shape, weights: str) -> Request:
    thinks = request.reasoning_effort not in (None, "none", "off") and not shape.prose
    more: Json = {"chat_template_kwargs": {"enable_thinking": thinks}, **_row(_ALWAYS, weights)}
    if request.temperature is None:
        more |= _row(_SAMPLING, weights)
    if shape.prose:
        more["grammar"] = _BRACE_OR_PROSE if shape.schema else _PROSE_ONLY
    return replace(
        request,
        messages=list(map(engine.as_plain_text, request.messages)),
        output_schema=None if shape.prose else engine.closed(shape.schema),
        max_tokens=request.max_tokens or engine.DEFAULT_MAX_TOKENS,
        reasoning_effort=None,
        provider_tools=(),
        extra_body={**more, **(request.extra_body or {})},
    )
