"""The embedded model: weights that run in this process, so that nothing leaves the machine."""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbagent.errors import ConfigError, ModelUnavailableError
from nbagent.events import Event, Notice
from nbagent.messages import Json, Message
from nbagent.models.base import Described, Description, Request
from nbagent.models.deadline import Deadline
from nbagent.models.local import coaching, engine, weight_files
from nbagent.models.local.engine import Engine
from nbagent.models.text_tools import prompt
from nbagent.models.text_tools.model import TextTools
from nbagent.results import Note

DEFAULT_WEIGHTS = "Qwen/Qwen3-1.7B"
FALLBACK_WEIGHTS = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_MAX_TOKENS = 1024

_WINDOWS = {"smollm2": 8192, "qwen3": 32768, "qwen2.5": 32768}
_DTYPES = ("Auto", "BF16", "F16", "F32")
# Left free, whitespace is where a small model gets lost. Keywords that cannot be enforced are skipped.
_GUIDANCE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}
_PROSE = r"/[^{\s](?s:.*)/"
# Kept from opening with a brace, a model that wants to call writes the call after a quote or a fence.
_PROSE_ONLY = r'/[^{\s"`][^{]*/'

# Where the fallback's weights are, once it has been needed. Each cell's new model need not ask again.
_fallback: list[Path] = []


class LocalModel(Described):
    """Runs `weights` with mistralrs: a hub name, a folder, or a `.gguf` file on disk or in a hub repository.

    Without `weights` it runs `DEFAULT_WEIGHTS`, or `FALLBACK_WEIGHTS` where those cannot be had.
    `dtype` is "auto", "bf16", "f16" or "f32". `quantize`, such as "Q4K", shrinks the weights as they load.
    `window` is for weights whose window is not known by their name.
    """

    def __init__(
        self,
        weights: str | os.PathLike[str] | None = None,
        *,
        dtype: str | None = None,
        quantize: str | None = None,
        window: int | None = None,
    ) -> None:
        self._weights = os.fspath(weights or "").strip() or None
        self._dtype = next((known for known in _DTYPES if known.lower() == str(dtype).lower()), None)
        if dtype is not None and self._dtype is None:
            raise ConfigError(f"dtype is {dtype!r}, and must be one of {', '.join(_DTYPES).lower()}.")
        self._quantize = quantize
        self._loaded: _Loaded | None = None
        # Trimming reads this, so it must be the same in a replay, where no weights ever load.
        named = (self._weights or FALLBACK_WEIGHTS).lower()
        self.window = window or next((size for family, size in _WINDOWS.items() if family in named), None)

    @property
    def name(self) -> str:
        """`local:WEIGHTS`. The default is plain `local` until its weights have been chosen."""
        weights = self._loaded.weights if self._loaded else self._weights
        return f"local:{weights}" if weights else "local"

    def __repr__(self) -> str:
        return f"LocalModel({self._weights!r})"

    def describe_model(self) -> Description:
        # The name is left out: it changes once the default weights load, which in a replay they never do.
        identity = ("local", self._weights, self._dtype, self._quantize, self.window)
        aliases: tuple[str, ...] = ("local", f"local:{DEFAULT_WEIGHTS}", f"local:{FALLBACK_WEIGHTS}")
        if self._weights:
            aliases = (f"local:{self._weights}",)
        given = {"dtype": self._dtype, "quantize": self._quantize}
        if options := {name: value for name, value in given.items() if value}:
            return Description(identity, aliases, arguments={"weights": self._weights, **options})
        return Description(identity, aliases, settings={"model": aliases[0]})

    def wire(self, request: Request) -> Json:
        """What mistralrs would be given. Worked examples show only once the weights have loaded."""
        if self._is_coached(request):
            request = coaching.in_words(request)
        return TextTools(_Generation(self.name, self._loaded, request)).wire(request)

    def stream(self, request: Request) -> Iterator[Event]:
        if self._loaded is None:
            self._loaded = yield from self._load(request.deadline)
        if self._is_coached(request):
            yield from coaching.coached(request, self._send, functools.partial(self._send, calls=False))
        else:
            yield from self._send(request)

    def _is_coached(self, request: Request) -> bool:
        return bool(
            self._loaded and self._loaded.untrained and request.tools and request.tool_choice == "auto"
        )

    def _send(self, request: Request, *, calls: bool = True) -> Generator[Event, None, None]:
        yield from TextTools(_Generation(self.name, self._loaded, request, calls)).stream(request)

    def _load(self, deadline: Deadline) -> Generator[Event, None, _Loaded]:
        from nbagent.models.local import advice

        for module in ("mistralrs", "huggingface_hub"):
            if importlib.util.find_spec(module) is None:
                raise ModelUnavailableError(advice.not_installed(f"there is no {module}"))
        try:
            weights, path = yield from self._fetch(deadline)
            loaded = engine.load(path, self._dtype, self._quantize)
        except ModelUnavailableError as error:
            raise ModelUnavailableError(
                f"{error}\nTo run weights that are on this machine:\n\n"
                f"    %agent model local:/path/to/folder\n\n{advice.other_models()}"
            ) from error
        return _Loaded(weights, loaded, coaching.is_untrained(weight_files.chat_template(path)))

    def _fetch(self, deadline: Deadline) -> Generator[Event, None, tuple[str, Path]]:
        if self._weights is None and _fallback:
            return FALLBACK_WEIGHTS, _fallback[0]
        weights = self._weights or DEFAULT_WEIGHTS
        try:
            return weights, (yield from weight_files.fetch(weights, deadline))
        except weight_files.HubError as error:
            if self._weights:
                raise
            refusal = str(error)
        yield Notice(Note(f"{refusal} Using {FALLBACK_WEIGHTS}, which is smaller and makes more mistakes."))
        try:
            _fallback[:] = [(yield from weight_files.fetch(FALLBACK_WEIGHTS, deadline))]
        except weight_files.HubError as error:
            raise ModelUnavailableError(f"The embedded model has no weights. {refusal} {error}") from error
        return FALLBACK_WEIGHTS, _fallback[0]


@dataclass(frozen=True, slots=True)
class _Loaded:
    weights: str
    engine: Engine
    untrained: bool
    """Whether the weights must be taught to call tools."""


@dataclass(frozen=True, slots=True)
class _Generation:
    """The model that `TextTools` wraps. It keeps the request as it was, to constrain replies to its tools."""

    name: str
    loaded: _Loaded | None
    request: Request
    calls: bool = True

    def wire(self, rewritten: Request) -> Json:
        messages = rewritten.messages
        if self.loaded and self.loaded.untrained and prompt.offered(self.request):
            messages = [*coaching.examples(), *messages]
        grammar = self._grammar(rewritten.output_schema)
        return {
            "messages": [
                {"role": message.role, "content": _content(message)}
                for message in prompt.as_text(messages, "tool")
            ],
            "max_tokens": rewritten.max_tokens or DEFAULT_MAX_TOKENS,
            "temperature": rewritten.temperature or 0.0,
            # A grammar leaves no room for thinking.
            "enable_thinking": not grammar and rewritten.reasoning_effort not in (None, "none", "off"),
            **({"grammar": grammar, "grammar_type": "lark"} if grammar else {}),
            **(rewritten.extra_body or {}),
        }

    def _grammar(self, schema: Json | None) -> str:
        if schema is not None:
            return f"start: {_json_rule(schema)}"
        if self.calls and (tools := prompt.offered(self.request)):
            calls = prompt.reply_schema(tools, prompt.name_key(self.request))
            return f"start: call | PROSE\nPROSE: {_PROSE}\ncall: {_json_rule(calls)}"
        return f"start: {_PROSE_ONLY}" if self.request.tools else ""

    def stream(self, rewritten: Request) -> Iterator[Event]:
        assert self.loaded
        body = self.wire(rewritten)
        try:
            yield from self.loaded.engine.generate(self.name, body, rewritten.deadline)
        except engine.GrammarError:
            yield Notice(Note("The reply could not be constrained to this schema, so it is only checked."))
            free = {name: value for name, value in body.items() if not name.startswith("grammar")}
            yield from self.loaded.engine.generate(self.name, free, rewritten.deadline)


def _json_rule(schema: Json) -> str:
    # Closing the parts of an allOf would leave nothing that fits them all.
    closed = schema if '"allOf"' in json.dumps(schema) else _closed(schema)
    return f"%json {json.dumps({**closed, 'x-guidance': _GUIDANCE})}"


def _closed(schema: Any) -> Any:
    """The schema without room for keys that it does not name, which a small model would fill."""
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {name: _closed(item) for name, item in schema.items()}
    if copy.get("type") == "object" and copy.get("properties"):
        copy.setdefault("additionalProperties", False)
    return copy


def _content(message: Message) -> str:
    left_out = ["[An image was left out: this model reads only text.]" for _ in message.images]
    text = "\n".join([message.as_sent().text, *left_out])
    # The tokenizer would read a marker such as <|im_end|> in a tool's result as the end of the turn.
    text = re.sub(r"<(?=\|\w+\|>)", "<\u200b", text)
    return text.encode("utf-8", "replace").decode()
