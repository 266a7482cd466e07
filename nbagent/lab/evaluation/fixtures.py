"""What a run is given in place of the real world: stubs for its tools, and fresh state from `setup`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MethodType
from typing import Any

from nbagent.errors import ConfigError, did_you_mean
from nbagent.lab.evaluation.cases import Case
from nbagent.settings import Settings
from nbagent.tools.definition import Guard, Tool, is_async
from nbagent.tools.marks import Marks
from nbagent.tools.objects import Scope
from nbagent.tools.toolkit import Toolkit

# Held by a worker thread whose setup has changed state that the whole process shares.
_sharing = threading.RLock()


class _Swapped(Toolkit):
    """Another toolkit, in which some tools look the same to the model and run other functions."""

    def __init__(self, kit: Toolkit, swap: Mapping[str, Callable[[Tool], Tool]]) -> None:
        super().__init__([kit])
        self._swap = swap

    def by_name(self) -> dict[str, Tool]:
        tools = super().by_name()
        return tools | {name: swap(tools[name]) for name, swap in self._swap.items() if name in tools}


def check_stubs(stubs: object, agents: Iterable[Settings]) -> None:
    """A stub with a wrong name would let the real tool run."""
    if not isinstance(stubs, Mapping):
        raise ConfigError(f'stubs= takes {{"tool": function or value}}, or a column of those: {stubs!r:.60}.')
    tools = {name: each for agent in agents for name, each in agent.tools.by_name().items()}
    for name, stub in stubs.items():
        if (real := tools.get(_name(name))) is None:
            raise ConfigError(
                f"No variant has a tool {_name(name)!r} to stub.{did_you_mean(_name(name), tools)}"
            )
        if callable(stub):
            _check_fits(stub, real)


def stubbed(settings: Settings, stubs: Mapping[Any, object]) -> Settings:
    """A stub is a function of the arguments, or the value to give. The real tool's guard is not its own."""
    swap = {_name(name): functools.partial(_stub, stub) for name, stub in stubs.items()}
    return settings.replace(tools=_Swapped(settings.tools, swap)) if stubs else settings


class Setup:
    """A function of nothing or of the case, which may `yield` and then tidy up.

    It `is_apart` once it has given a run state of its own. One that gives nothing has reset shared state.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function) or is_async(function):
            raise ConfigError(f"setup= takes an ordinary function of () or of (case), not {function!r:.60}.")
        self.function = function
        self.is_apart = False

    @contextlib.contextmanager
    def around(self, settings: Settings, case: Case, number: int) -> Iterator[tuple[Settings, object]]:
        """The settings for one run, and its state."""
        with contextlib.ExitStack() as tidying, contextlib.ExitStack() as sharing:
            sharing.enter_context(_sharing)
            try:
                state = self._make(case, tidying)
            except Exception as error:
                raise ConfigError(f"Case {number}: setup raised {error!r:.200}.") from error
            self.is_apart = state is not None
            if self.is_apart:
                sharing.close()
            try:
                yield _given(settings, state), state
            finally:
                tidying.close()

    def _make(self, case: Case, tidying: contextlib.ExitStack) -> object:
        parameters = inspect.signature(self.function).parameters.values()
        takes_case = any(each.default is each.empty or each.name == "case" for each in parameters)
        arguments = [case.copy()] if takes_case else []
        if not inspect.isgeneratorfunction(inspect.unwrap(self.function)):
            return self.function(*arguments)
        return tidying.enter_context(contextlib.contextmanager(inspect.unwrap(self.function))(*arguments))


def _given(settings: Settings, state: object) -> Settings:
    """The state is the run's context. Tools that are methods of its class become its own."""
    if state is None:
        return settings
    swap = {
        name: functools.partial(_rebound, method)
        for name, each in settings.tools.by_name().items()
        if (method := _as_method_of(state, each.function))
    }
    return settings.replace(context=state, tools=_Swapped(settings.tools, swap) if swap else settings.tools)


def _as_method_of(state: object, function: Callable[..., Any]) -> Callable[..., Any] | None:
    if isinstance(function, functools.partial) and (inner := _as_method_of(state, function.func)):
        return functools.partial(inner, *function.args, **function.keywords)
    if inspect.ismethod(function) and type(function.__self__) is type(state):
        return MethodType(function.__func__, state)
    return None


def _stub(stub: object, real: Tool) -> Tool:
    if callable(stub):
        return _running(real, stub, Marks(stub).options.get("approve", False))
    return _running(real, functools.partial(_constant, stub), False)


def _rebound(method: Callable[..., Any], real: Tool) -> Tool:
    return _running(real, method, real.approve)


def _running(real: Tool, function: Callable[..., Any], approve: Guard) -> Tool:
    cleared: dict[str, Any] = dict.fromkeys(("marks", "inner_agent", "at_hand", "as_code"))
    return dataclasses.replace(real, function=function, approve=approve, replay=False, **cleared)


def _constant(value: object, /, *args: object, **kwargs: object) -> object:
    return value


def _check_fits(stub: Callable[..., Any], real: Tool) -> None:
    """Otherwise the model would be told of a `TypeError`, and blamed for what follows."""
    names = [*real.signature.schema(Scope({}, {})).get("properties", ()), *real.signature.contexts]
    positional = getattr(real.signature, "positional", ())
    try:
        inspect.signature(stub).bind(*positional, **{name: None for name in names if name not in positional})
    except TypeError:
        raise ConfigError(
            f"The stub of {real.name} must take ({', '.join(names)}), and takes {inspect.signature(stub)}."
        ) from None


def _name(tool: Any) -> str:
    if isinstance(tool, str):
        return tool
    return tool.name if isinstance(tool, Tool) else Tool.from_function(tool).name
