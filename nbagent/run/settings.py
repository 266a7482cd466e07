"""Everything that can be set on an agent or on one run. `docs/reference.md` explains each."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from nbagent.errors import ConfigError, did_you_mean
from nbagent.events import Event
from nbagent.history.summary import Summarizer
from nbagent.messages import Json
from nbagent.results import Pending
from nbagent.run import approvals, hooks
from nbagent.run.budget import Budget
from nbagent.tools.toolkit import Toolkit

if TYPE_CHECKING:
    from nbagent.models.limiter import RateLimiter
    from nbagent.models.prices import Price
    from nbagent.recording.recording import Recording

WEB_SEARCH = "web_search"

# These belong to one server. They never follow a run to another provider.
_SERVER = ("base_url", "api_key", "headers")
_CONNECTION = (*_SERVER, "proxy", "verify", "http_client", "window", "text_tools")
_MAKE_THE_MODEL = frozenset({"model", *_CONNECTION})
_COUNTS = {
    "max_turns": 1,
    "max_retries": 0,
    "max_tokens": 1,
    "max_messages": 1,
    "max_chars": 1,
    "max_result_chars": 1,
}
_KINDS: dict[str, tuple[Any, str]] = {
    "system": (str, "text (for live text, use state=)"),
    "state": (Callable, "a function that returns text"),
    "on_event": (Callable, "a function of the event"),
    "namespace": (Mapping, "a dict of variables, such as globals()"),
    "budget": (Budget, "Budget(max_cost=..., max_total_tokens=...)"),
}


Recorder: TypeAlias = "Recording"  # By name, since only a run that has one pays for its import.


@dataclass(eq=False, repr=False)
class Settings:
    model: Any = None
    _: KW_ONLY
    tools: Any = ()
    system: str | None = None

    base_url: str | None = None
    api_key: str | None = None
    headers: Mapping[str, str] | None = None
    proxy: str | None = None
    verify: Any = None
    http_client: Any = None
    window: int | None = None
    text_tools: bool = False
    limiter: RateLimiter | None = None
    price: Price | None = None

    max_turns: int = 20
    timeout: float | None = None
    request_timeout: float | None = None
    max_retries: int = 2
    max_cost: float | None = None
    max_total_tokens: int | None = None
    budget: Budget | None = None

    max_tokens: int | None = None
    temperature: float | None = None
    reasoning_effort: str | None = None
    tool_choice: Any = "auto"
    output_type: Any = None
    provider_tools: Sequence[str | Json] = ()
    extra_body: Mapping[str, Any] | None = None

    max_messages: int | None = None
    max_chars: int | None = None
    max_result_chars: int | None = None
    summarizer: Summarizer | None = None

    namespace: Mapping[str, Any] | None = None
    schemas_only: bool = False
    state: Callable[[], str] | None = None
    context: Any = None

    approve: Any = None
    wait_for: Callable[[Pending], Any] | bool | None = None
    private: bool = False

    hooks: Any = None
    on_event: Callable[[Event], object] | None = None
    source: str | None = None

    recording: Any = None
    fresh: bool = False

    # The name that `model` was made from, the sample's index, and the tools approved for good.
    _named: str | None = field(default=None, init=False)
    _sample: int = field(default=0, init=False)
    _always: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        self._settle()
        vars(self)["_made"] = True

    def __setattr__(self, name: str, value: Any) -> None:
        """The model object holds the connection, so assigning either is an override that lasts."""
        if name in _MAKE_THE_MODEL and "_made" in vars(self):
            vars(self).update(vars(self._with({name: value})))
        else:
            object.__setattr__(self, name, value)

    def _with(self, overrides: Mapping[str, Any]) -> Self:
        """A copy for one run. It shares the toolkit and what was approved for good."""
        changed = copy.copy(self)
        if overrides:
            names = [each.name for each in fields(Settings) if each.init]
            for name in overrides.keys() - names:
                raise ConfigError(f"No setting named {name!r}.{did_you_mean(name, names)}")
            vars(changed).update(overrides)
            if not _MAKE_THE_MODEL.isdisjoint(overrides):
                vars(changed).update(self._reconnected(overrides))
        changed._settle()
        return changed

    def _reconnected(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """What else changes with the model or its connection: the model is made again from its name."""
        model = overrides.get("model", self.model)
        model = default_model() if model is None else (model is self.model and self._named) or model
        if isinstance(model, str):
            same_provider = self._named and provider_of(model) == provider_of(self._named)
            same_server = same_provider and overrides.get("base_url", self.base_url) == self.base_url
            cleared = {} if same_server else dict.fromkeys(_SERVER)
        elif "model" in overrides:
            cleared = {**dict.fromkeys(_SERVER), "text_tools": False}
        elif given := [name for name in _SERVER if overrides.get(name)]:
            raise ConfigError(
                f"{given[0]} goes with a model's name. {model.name} is an object, with its own."
            )
        else:
            cleared = {}
        if model is not self.model and model != self._named:
            cleared = {**cleared, "price": None, "window": None}  # They describe the model that is replaced.
        return {**cleared, **overrides, "model": model, "_named": None}

    def _settle(self) -> None:
        """Turn names and lists into objects, and refuse what cannot work."""
        self._settle_model()
        if not isinstance(self.tools, Toolkit):
            self._settle_tools()
        for name, least in _COUNTS.items():
            value = getattr(self, name)
            optional = name not in ("max_turns", "max_retries")
            if not (value is None and optional) and (type(value) is not int or value < least):
                raise ConfigError(f"{name} must be a whole number, {least} or more, not {value!r}.")
        for name in ("timeout", "request_timeout"):
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, int | float) and value > 0
            ):
                raise ConfigError(f"{name} must be a number of seconds above 0, not {value!r}.")
        for name, (kind, wanted) in _KINDS.items():
            if (value := getattr(self, name)) is not None and not isinstance(value, kind):
                raise ConfigError(f"{name} must be {wanted}, not a {type(value).__name__}.")
        if isinstance(self.provider_tools, str | Mapping):
            self.provider_tools = (self.provider_tools,)
        if self.summarizer is not None and not isinstance(self.summarizer, Summarizer):
            raise ConfigError("summarizer needs a summarize(messages) method, as LLMSummarizer(model) has.")
        if self.wait_for and not callable(self.wait_for):
            raise ConfigError("wait_for takes a function of the pending request, or False to never wait.")
        if self.recording is not None and self.recording is not False:
            from nbagent.recording.recording import Recording

            if not isinstance(self.recording, Recording):
                self.recording = Recording(self.recording)
        approvals.check_policy(self.approve)
        hooks.by_point(self.hooks)

    def _settle_model(self) -> None:
        model = default_model() if self.model is None else self.model
        if isinstance(model, str):
            from nbagent.models.catalog import resolve

            self._named = model
            model = resolve(model, **{name: getattr(self, name) for name in _CONNECTION})
        elif not (hasattr(model, "stream") and hasattr(model, "name")) or isinstance(model, type):
            raise ConfigError(
                f"A {type(model).__name__} is not a model. Give a name like 'ollama:qwen3', "
                "or an object with a name and stream(request)."
            )
        elif self.text_tools:
            from nbagent.models.text_tools import TextTools

            model = model if isinstance(model, TextTools) else TextTools(model)
        vars(self)["model"] = model

    def _settle_tools(self) -> None:
        many = isinstance(self.tools, list | tuple | set | frozenset)
        given = list(self.tools) if many else [] if self.tools is None else [self.tools]
        tools = [each for each in given if not (isinstance(each, str) and each == WEB_SEARCH)]
        if len(tools) < len(given) and WEB_SEARCH not in self.provider_tools:
            self.provider_tools = (*self.provider_tools, WEB_SEARCH)
        self.tools = Toolkit(tools if many else tools[0] if tools else ())


def default_model() -> str:
    return os.environ.get("NBAGENT_MODEL", "").strip() or "local"


def provider_of(name: str) -> str:
    return name.partition(":")[0].removesuffix("-chat").removesuffix("-responses")
