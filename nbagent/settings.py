"""Every setting of an agent or a run, each declared once.

A field's declaration makes it a keyword and an attribute of `Agent`, and says what else it is: a flag
of `%%agent`, a trait of `%config NBAgent`, a part of each request, a part of an evaluation's keys.
"""

from __future__ import annotations

import dataclasses
import numbers
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from nbagent import hooks as hook_points
from nbagent.budget import Budget
from nbagent.errors import ConfigError, did_you_mean
from nbagent.events import Observer
from nbagent.history.conversation import Conversation
from nbagent.history.summary import Summarizer
from nbagent.history.surroundings import Surroundings
from nbagent.jsonl import as_path
from nbagent.messages import Json
from nbagent.models import catalog
from nbagent.models.base import is_model, own_window
from nbagent.models.limiter import RateLimiter
from nbagent.models.prices import Price
from nbagent.models.providers import vendor_of
from nbagent.policy import Policy, check_policy
from nbagent.results import Pending
from nbagent.tools.toolkit import Toolkit, ToolList

WEB_SEARCH = "web_search"


@dataclass(frozen=True, slots=True)
class Kind:
    """The values that a setting takes. `plain` is the type that its flag and its trait read them as."""

    wanted: str
    accepts: Callable[[Any], bool]
    plain: type | None = None


def whole(least: int) -> Kind:
    return Kind(f"a whole number, {least} or more", lambda value: type(value) is int and value >= least, int)


def instance(kind: Any, wanted: str) -> Kind:
    return Kind(wanted, lambda value: isinstance(value, kind))


def _checked_by(check: Callable[[object], object]) -> Kind:
    """For a value whose own module says what is wrong with it, by raising `ConfigError`."""

    def accepts(value: object) -> bool:
        check(value)
        return True

    return Kind("", accepts)


def _is_numeral(value: object) -> bool:
    return isinstance(value, str) and value.strip().replace(".", "", 1).isdigit()


ANYTHING = Kind("anything", lambda value: True)
SWITCH = Kind("true or false", lambda value: True, bool)
WORD = Kind("text", lambda value: True, str)
# Some servers take a number as text, as it comes from an environment variable.
NUMBER = Kind("a number", lambda value: isinstance(value, numbers.Number) or _is_numeral(value), float)
AMOUNT = Kind("a number, 0 or more", lambda value: isinstance(value, int | float) and value >= 0, float)
SECONDS = Kind(
    "a number of seconds above 0", lambda value: isinstance(value, int | float) and value > 0, float
)
_PROMPT = Kind("text (for live text, use state=)", lambda value: isinstance(value, str), str)
_LIMITER = Kind("a RateLimiter(...)", lambda value: not value or hasattr(value, "acquire"))
_PRICE = Kind("a Price(input, output)", lambda value: not value or isinstance(value, Price))
_WAITER = Kind(
    "a function of the pending request, or False to never wait", lambda value: not value or callable(value)
)


@dataclass(frozen=True, slots=True)
class Declaration:
    """What a setting is, beside a keyword."""

    default: Any
    help: str
    kind: Kind = ANYTHING
    _: KW_ONLY
    # It is a flag of `%%agent`: with this word for its value in the help, or `True` for a switch.
    flag: str | bool = False
    # It is a trait of `%config NBAgent`.
    trait: bool = False
    # That trait holds for every agent in the kernel, and not only for the magics.
    kernel_wide: bool = False
    # It goes to the model in each request, so a recording matches on it.
    sent: bool = False
    # It can change an answer, so stored evaluation rows depend on it. What is sent always can.
    shapes_answer: bool = False
    # An agent that runs as a tool takes it from its caller, unless it has its own.
    inherited: bool = False
    # It belongs to one server, and never follows a run to another.
    per_server: bool = False

    def check(self, name: str, value: object) -> None:
        if (value is None and self.default is None) or self.kind.accepts(value):
            return
        # Only a number's value is quoted, since text may be a key.
        given = repr(value) if self.kind.plain in (int, float) else f"a {type(value).__name__}"
        raise ConfigError(f"{name} must be {self.kind.wanted}, not {given}.")


def setting(default: Any, help: str, kind: Kind = ANYTHING, **roles: Any) -> Any:
    """A field of `HasSettings`. The arguments are those of `Declaration`."""
    return field(default=default, metadata={Declaration: Declaration(default, help, kind, **roles)})


@dataclass(eq=False, repr=False)
class HasSettings:
    """The fields that a changeable `Agent` and a run's frozen `Settings` have in common."""

    model: Any = setting(
        None, "provider:model, or the name of a variable that holds a model or an Agent.", trait=True
    )
    _: KW_ONLY
    tools: Any = setting((), "Functions, toolkits, agents, and names of built-ins.")
    system: str | None = setting(None, "The system prompt.", _PROMPT, trait=True, shapes_answer=True)

    # The model object is made from its name and these, which `catalog.resolve` checks.
    base_url: str | None = setting(None, "The server of that model.", WORD, trait=True, per_server=True)
    api_key: str | Callable[[], str] | None = setting(
        None, "The key for that server, or a function that returns it.", trait=True, per_server=True
    )
    sign_in: bool | None = setting(
        None,
        "Send that server your cloud sign-in. By default only the vendor's own gets it.",
        trait=True,
        per_server=True,
    )
    headers: Mapping[str, str] | None = setting(
        None, "More headers for that server.", trait=True, per_server=True
    )
    proxy: str | None = setting(None, "The proxy's URL.", trait=True)
    verify: Any = setting(None, "A CA file or folder, an SSLContext or a bool.", trait=True)
    http_client: Any = setting(None, "An httpx.Client to send requests with.")
    window: int | None = setting(
        None,
        "The model's context window, in tokens.",
        Kind("a number of tokens", lambda value: True, int),
        trait=True,
        shapes_answer=True,
    )
    text_tools: bool = setting(False, "Describe the tools in the prompt.", SWITCH, flag=True, trait=True)

    limiter: RateLimiter | None = setting(None, "A rate limit, which agents can share.", _LIMITER)
    price: Price | None = setting(None, "What the model's tokens cost.", _PRICE)

    max_turns: int = setting(
        20, "The most model round trips in one run.", whole(1), flag="N", trait=True, shapes_answer=True
    )
    timeout: float | None = setting(None, "Seconds for one run.", SECONDS, flag="SECONDS", trait=True)
    request_timeout: float | None = setting(
        None, "Seconds of silence from the server to put up with.", SECONDS, flag="SECONDS", trait=True
    )
    max_retries: int = setting(2, "The most repeats of one request.", whole(0), flag="N", trait=True)
    max_cost: float | None = setting(None, "US dollars for one run.", AMOUNT, flag="DOLLARS", trait=True)
    max_total_tokens: int | None = setting(
        None, "Tokens for one run.", dataclasses.replace(AMOUNT, plain=int), flag="N", trait=True
    )
    budget: Budget | None = setting(
        None, "A budget that runs share.", instance(Budget, "Budget(max_cost=..., max_total_tokens=...)")
    )

    max_tokens: int | None = setting(
        None, "The most tokens in one reply.", whole(1), flag="N", trait=True, sent=True
    )
    temperature: float | None = setting(
        None, "The sampling temperature.", NUMBER, flag="T", trait=True, sent=True
    )
    reasoning_effort: str | None = setting(
        None,
        "How hard a reasoning model thinks, such as low or high.",
        WORD,
        flag="LEVEL",
        trait=True,
        sent=True,
    )
    tool_choice: Any = setting(
        "auto", "auto, none, required, or a tool's name.", WORD, flag="CHOICE", shapes_answer=True
    )
    output_type: Any = setting(None, "The type that the answer must have.", shapes_answer=True)
    provider_tools: Sequence[str | Json] = setting((), "Tools that the provider runs.", shapes_answer=True)
    extra_body: Mapping[str, Any] | None = setting(None, "More fields for the request's body.", sent=True)

    max_messages: int | None = setting(
        None, "The most messages in one request.", whole(1), flag="N", trait=True, shapes_answer=True
    )
    max_chars: int | None = setting(
        None, "The most characters in one request.", whole(1), flag="N", trait=True, shapes_answer=True
    )
    max_result_chars: int | None = setting(
        None,
        "The most characters of one tool result that the model gets.",
        whole(1),
        trait=True,
        shapes_answer=True,
    )
    summarizer: Summarizer | None = setting(
        None,
        "A model's name, or a Summarizer, for what no longer fits.",
        instance(Summarizer, "an object with summarize(messages), such as LLMSummarizer(model)"),
        trait=True,
        shapes_answer=True,
    )

    namespace: Mapping[str, Any] | None = setting(
        None,
        "The variables that tools can be handed.",
        instance(Mapping, "a dict of variables, such as globals()"),
        inherited=True,
    )
    schemas_only: bool = setting(
        False,
        "Send shapes and types of objects, and no cell values.",
        SWITCH,
        flag=True,
        trait=True,
        kernel_wide=True,
        shapes_answer=True,
        inherited=True,
    )
    state: Callable[[], str] | None = setting(
        None,
        "A function whose text ends the system message.",
        Kind("a function that returns text", callable),
        shapes_answer=True,
    )
    context: Any = setting(None, "Data for tools, hooks and the model.", shapes_answer=True, inherited=True)

    approve: Policy = setting(
        None,
        "allow, ask or deny: for all tools, or by tool name or pattern.",
        _checked_by(check_policy),
        trait=True,
        shapes_answer=True,
    )
    wait_for: Callable[[Pending], Any] | bool | None = setting(
        None, "Who answers approvals and questions.", _WAITER, shapes_answer=True, inherited=True
    )
    private: bool = setting(
        False,
        "Keep content out of traces, logs, recordings and autosaves.",
        SWITCH,
        flag=True,
        trait=True,
        kernel_wide=True,
        shapes_answer=True,
        inherited=True,
    )

    hooks: Any = setting(
        None,
        "Functions that see each request and call.",
        _checked_by(hook_points.by_point),
        shapes_answer=True,
    )
    on_event: Observer | None = setting(None, "Gets each event.", Kind("a function of the event", callable))
    source: str | None = setting(
        None, "A label for the run's events and usage.", WORD, flag="LABEL", inherited=True
    )

    recording: Any = setting(None, "A Recording, the path of one, or False for none.")
    fresh: bool = setting(False, "Replace the recorded replies.", SWITCH, flag=True, inherited=True)

    # The name that `model` was made from, if it was given as one.
    model_made_from: str | None = field(default=None, init=False)
    # The tools that a person has approved for good. An agent shares this set with all of its runs.
    always_approved: set[str] = field(default_factory=set, init=False)


DECLARED: dict[str, Declaration] = {
    each.name: each.metadata[Declaration] for each in dataclasses.fields(HasSettings) if each.init
}
_FIELDS = [each.name for each in dataclasses.fields(HasSettings)]
_PER_SERVER = [name for name, each in DECLARED.items() if each.per_server]
_MAKE_THE_MODEL = frozenset({"model", *catalog.OPTIONS})


def declared(role: Callable[[Declaration], object]) -> list[str]:
    """The names of the settings whose declarations pass this test."""
    return [name for name, each in DECLARED.items() if role(each)]


class Settings(HasSettings):
    """A checked snapshot that cannot be changed. Its `model` is an object, and its `tools` a `Toolkit`."""

    tools: Toolkit
    # The notebook's cells, if the model may read them, and the tools without those that read more.
    surroundings: Surroundings | None = None
    own_tools: Toolkit

    def __init__(self, values: Mapping[str, object]) -> None:
        vars(self).update(values)

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(f"Settings are frozen. Use replace({name}=...).")

    @classmethod
    def of(cls, base: HasSettings, conversation: Conversation | None = None, /, **changes: Any) -> Settings:
        """The settings of `base` as they are now, then the conversation's system prompt, then `changes`."""
        for name in changes.keys() - DECLARED.keys():
            raise ConfigError(f"No setting named {name!r}.{did_you_mean(name, DECLARED)}")
        values = {name: getattr(base, name) for name in _FIELDS}
        if conversation is not None and conversation.system is not None:
            values["system"] = conversation.system
        values |= changes
        if not _MAKE_THE_MODEL.isdisjoint(changes):
            values |= _reconnected(base, changes)
        _settle_model(values)
        _settle_tools(values)
        for name in changes if isinstance(base, Settings) else DECLARED:  # A snapshot was checked already.
            DECLARED[name].check(name, values[name])
        _settle_recording(values)
        if isinstance(base, Settings) and base.surroundings:
            values |= {"surroundings": base.surroundings, "own_tools": base.own_tools}
        return cls(values)

    def with_surroundings(self, surroundings: Surroundings, readers: Toolkit) -> Settings:
        """For a run whose model is shown these cells, and has these tools for the rest."""
        added = {
            "surroundings": surroundings,
            "tools": Toolkit([self.tools, readers]),
            "own_tools": self.tools,
        }
        return Settings(vars(self) | added)

    def without_surroundings(self) -> Settings:
        if self.surroundings is None:
            return self
        return Settings(vars(self) | {"surroundings": None, "tools": self.own_tools})

    def replace(self, /, **changes: Any) -> Settings:
        return Settings.of(self, **changes) if changes else self

    def with_defaults(self, defaults: Mapping[str, object]) -> Settings:
        """With these values for the settings that are unset or off."""
        changes = {}
        for name, default in defaults.items():
            value = getattr(self, name)
            is_off = not value if DECLARED[name].kind is SWITCH else value is None or value is False
            if is_off and default is not value:
                changes[name] = default
        return self.replace(**changes)

    @property
    def model_window(self) -> int | None:
        """The context window in tokens: as it was set, or else as the model knows it without a look-up."""
        return self.window or own_window(self.model)

    @property
    def model_asked_for(self) -> str:
        """The name that the model was given by. Its own can change, as when its weights load."""
        return self.model_made_from or str(self.model.name)


def after_assigning(agent: HasSettings, name: str, value: Any) -> dict[str, object]:
    """The attributes that change when this one is assigned. Raises `ConfigError` if it cannot be."""
    if name == "tools" and isinstance(value, list | tuple | Iterator):
        value = ToolList(value)
    elif name == "recording" and isinstance(value, str | os.PathLike):
        value = as_path(value)
    checked = Settings.of(agent, **{name: value})
    if name in _MAKE_THE_MODEL:
        return {each: getattr(checked, each) for each in (*_MAKE_THE_MODEL, "model_made_from", "price")}
    return {name: value}


def _reconnected(base: HasSettings, changes: Mapping[str, Any]) -> dict[str, Any]:
    """What changes with the model or its connection. A model that had a name is made again from it."""
    model = changes.get("model", base.model)
    if model is None:
        model = catalog.default_model()
    elif model is base.model and base.model_made_from:
        model = base.model_made_from
    cleared: dict[str, Any] = {}
    if isinstance(model, str):
        same_vendor = base.model_made_from and vendor_of(model) == vendor_of(base.model_made_from)
        if not same_vendor or changes.get("base_url", base.base_url) != base.base_url:
            cleared = dict.fromkeys(_PER_SERVER)
    elif "model" in changes:
        cleared = {**dict.fromkeys(_PER_SERVER), "text_tools": False}
    elif given := [name for name in _PER_SERVER if changes.get(name)]:
        raise ConfigError(f"{given[0]} goes with a model's name. {model.name} is an object, with its own.")
    if model is not base.model and model != base.model_made_from:
        cleared |= {"price": None, "window": None}  # They describe the model that is replaced.
    return {**cleared, **changes, "model": model, "model_made_from": None}


def _settle_model(values: dict[str, Any]) -> None:
    model = catalog.default_model() if values["model"] is None else values["model"]
    if isinstance(model, str):
        values["model_made_from"] = model
        model = catalog.resolve(model, **{name: values[name] for name in catalog.OPTIONS})
    elif not is_model(model):
        raise ConfigError(
            f"A {type(model).__name__} is not a model. Give a name like 'ollama:qwen3', "
            "or an object with a name and stream(request)."
        )
    elif values["text_tools"]:
        from nbagent.models.text_tools.model import TextTools

        model = model if isinstance(model, TextTools) else TextTools(model)
    values["model"] = model


def _settle_tools(values: dict[str, Any]) -> None:
    """Make a toolkit of them. "web_search" is named among the tools, but it is the provider that runs it."""
    if isinstance(values["provider_tools"], str | Mapping):
        values["provider_tools"] = (values["provider_tools"],)
    tools = values["tools"]
    if isinstance(tools, Toolkit):
        return
    if tools is None:
        tools = ()
    elif isinstance(tools, str):
        tools = [tools]
    if isinstance(tools, list | ToolList | tuple | set | frozenset):
        own = [each for each in tools if not (isinstance(each, str) and each == WEB_SEARCH)]
        if len(own) < len(tools) and WEB_SEARCH not in values["provider_tools"]:
            values["provider_tools"] = (*values["provider_tools"], WEB_SEARCH)
        tools = own
    values["tools"] = Toolkit(tools)


def _settle_recording(values: dict[str, Any]) -> None:
    recording = values["recording"]
    if recording is not None and recording is not False:
        from nbagent.recording.recording import Recording  # Only a run that has one pays for the import.

        if not isinstance(recording, Recording):
            values["recording"] = Recording(recording)
