"""mistralrs, in this process, for the weights that llama.cpp cannot be given."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import sys
import threading
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from nbagent.errors import ContextOverflowError, ModelUnavailableError, ProviderError
from nbagent.events import Event, ReasoningDelta, Reply
from nbagent.flag import Flag
from nbagent.messages import Json, Message, Part, Reasoning, Text
from nbagent.models.base import Request
from nbagent.models.deadline import Deadline
from nbagent.models.local import engine
from nbagent.models.local.engine import Shape
from nbagent.models.markup.sorter import Sorter
from nbagent.usage import Usage

# How often a waiting caller looks at its deadline, in seconds.
_POLL = 0.05
# Left free, whitespace is where a small model gets lost. Keywords that cannot be enforced are skipped.
_GUIDANCE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}
_PROSE = r"/[^{\s](?s:.*)/"
# Kept from opening with a brace, a model that wants to call writes the call after a quote or a fence.
_PROSE_ONLY = r'/[^{\s"`][^{]*/'

_engines: dict[tuple[Path, str | None, str | None], Engine] = {}
_loading = threading.Lock()


class _GrammarError(ProviderError):
    """The schema uses something that decoding cannot be constrained to."""


def load(path: Path, dtype: str | None, quantize: str | None) -> Engine:
    """The process's engine for these weights."""
    key = (path, dtype, quantize)
    with _loading:
        if key not in _engines:
            _engines[key] = Engine(_runner(*key))
        return _engines[key]


def _runner(path: Path, dtype: str | None, quantize: str | None) -> Any:
    # The logger reads RUST_LOG once, as it starts. It is put back for the sake of child processes.
    silenced = "RUST_LOG" not in os.environ
    if silenced:
        os.environ["RUST_LOG"] = "off"
    try:
        import mistralrs

        api: Any = mistralrs
        if path.is_dir():
            # On a CPU, F16 reads a prompt about three times as fast as Q8_0 does, and writes six times
            # as fast as the BF16 that most weights come in. On a Mac the wheel uses the GPU.
            on_cpu = "F32" if quantize else "F16"
            usual = "Auto" if sys.platform == "darwin" else on_cpu
            which = api.Which.Plain(model_id=str(path), dtype=getattr(api.ModelDType, dtype or usual))
        else:
            tokenizer = path.with_name("tokenizer.json")
            which = api.Which.GGUF(
                quantized_model_id=str(path.parent),
                quantized_filename=path.name,
                tokenizer_json=str(tokenizer) if tokenizer.exists() else None,
                dtype=getattr(api.ModelDType, dtype or "Auto"),
            )
        return api.Runner(which=which, in_situ_quant=quantize, token_source="none", prefix_cache_n=4)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A Rust panic is not an Exception.
        raise ModelUnavailableError(f"mistralrs could not load {path}: {error}") from error
    finally:
        if silenced:
            os.environ.pop("RUST_LOG", None)


class Engine:
    """Loaded weights. Requests run one at a time, so one reply never depends on another in its batch."""

    has_native_calls = False

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self._busy = threading.Lock()
        self.window: int = runner.max_sequence_length()

    def wire(self, request: Request, shape: Shape) -> Json:
        messages, grammar = map(engine.as_plain_text, request.messages), _grammar(shape)
        return {
            "messages": [{"role": message.role, "content": message.text} for message in messages],
            "max_tokens": request.max_tokens or engine.DEFAULT_MAX_TOKENS,
            "temperature": request.temperature or 0.0,
            # A grammar leaves no room for thinking.
            "enable_thinking": not grammar and request.reasoning_effort not in (None, "none", "off"),
            **({"grammar": grammar, "grammar_type": "lark"} if grammar else {}),
            **(request.extra_body or {}),
        }

    def generate(self, name: str, request: Request, shape: Shape) -> Generator[Event, None, None]:
        try:
            yield from self._reply(name, request, shape)
        except _GrammarError:
            yield engine.unconstrained()
            yield from self._reply(name, request, Shape())

    def _reply(self, name: str, request: Request, shape: Shape) -> Iterator[Event]:
        text, reasoning, last = [], [], None
        events: list[Event] = []
        sorter = Sorter(request, events)
        with contextlib.closing(self._chunks(self.wire(request, shape), request.deadline)) as chunks:
            for last in chunks:
                delta = last.choices[0].delta
                if delta.reasoning_content:
                    reasoning.append(delta.reasoning_content)
                    sorter.reasoning_came_apart()
                    yield ReasoningDelta(delta.reasoning_content)
                if delta.content:
                    text.append(delta.content)
                    sorter.feed(delta.content)
                    yield from events
                    events.clear()
        finish = last and last.choices[0].finish_reason
        if last is None or last.usage is None or finish not in ("stop", "length"):
            raise ProviderError(f"{name} stopped before the end of its reply ({finish}).")
        parts: list[Part] = []
        if reasoning:
            parts.append(Reasoning("".join(reasoning)))
        if text:
            parts.append(Text("".join(text)))
        cached = getattr(getattr(last.usage, "prompt_tokens_details", None), "cached_tokens", 0)
        usage = Usage(last.usage.prompt_tokens, last.usage.completion_tokens, cached, cost=0.0)
        stop = "max_tokens" if finish == "length" else "end"
        parts = sorter.finish(parts, stop)
        yield from events
        yield Reply(Message("assistant", tuple(parts), "local"), usage, stop)

    def _chunks(self, body: Json, deadline: Deadline) -> Generator[Any, None, None]:
        """mistralrs' chunks for one request. Leaving the generator, in any way, ends the generation."""
        # mistralrs waits for a chunk without looking at signals, so another thread does the waiting.
        chunks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        stop = Flag()
        deadline.check()
        try:
            threading.Thread(
                target=self._pump, args=(body, chunks, stop), name="nbagent-local", daemon=True
            ).start()
            while True:
                deadline.check()
                try:
                    chunk = chunks.get(timeout=_POLL)
                except queue.Empty:
                    continue
                if chunk is None:
                    return
                if isinstance(chunk, ProviderError):
                    raise chunk
                yield chunk
        finally:
            stop.set()

    def _pump(self, body: Json, chunks: queue.SimpleQueue[Any], stop: Flag) -> None:
        from mistralrs import ChatCompletionRequest

        try:
            with self._busy:
                if stop.is_set():
                    return
                request = ChatCompletionRequest(model="default", stream=True, **body)
                # Dropping the stream is what ends the generation, so it is never given a name.
                for chunk in self._runner.send_chat_completion_request(request):
                    if stop.is_set():
                        break
                    chunks.put(chunk)
        except BaseException as error:
            chunks.put(self._explain(str(error)))
        finally:
            chunks.put(None)

    def _explain(self, message: str) -> ProviderError:
        if "sequence length is greater" in message:
            return ContextOverflowError(
                f"The request is longer than the embedded model's window of {self.window:,} tokens. "
                "Shorten the prompt, or start afresh with %agent reset."
            )
        kind = _GrammarError if message.startswith("Invalid grammar") else ProviderError
        return kind(f"The embedded model failed: {message}")


def _grammar(shape: Shape) -> str:
    if shape.schema is None:
        return f"start: {_PROSE_ONLY}" if shape.prose else ""
    rule = f"%json {json.dumps({**engine.closed(shape.schema), 'x-guidance': _GUIDANCE})}"
    return f"start: call | PROSE\nPROSE: {_PROSE}\ncall: {rule}" if shape.prose else f"start: {rule}"
