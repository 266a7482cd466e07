"""What a run is given in place of the real world: stubs for its tools, and fresh state from `setup`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MethodType
from typing import Any, NoReturn

from nbagent.errors import ConfigError, did_you_mean
from nbagent.lab.evaluation.cases import Case
from nbagent.lab.evaluation.expected_calls import name_of_tool
from nbagent.settings import HasSettings, Settings
from nbagent.tools.definition import Guard, Tool, is_async
from nbagent.tools.marks import Marks
from nbagent.tools.objects import Scope
from nbagent.tools.toolkit import Toolkit

# Held by a worker thread whose setup has changed state that the whole process shares.
_sharing = threading.RLock()


# Gives the tool to run in place of one with this name, or `None` to leave it.
Swap = Callable[[str, Tool], Tool | None]

# How far inside a setup's state its objects and tools are looked for, as in `{"tools": [refund]}`.
_LEVELS = 3


class _Swapped(Toolkit):
    """Another toolkit, in which some tools look the same to the model and run other functions.

    So do those of the agents that are among its tools.
    """

    def __init__(self, kit: Toolkit, swap: Swap) -> None:
        super().__init__([kit])
        self._swap = swap

    def by_name(self) -> dict[str, Tool]:
        return {
            name: self._swap(name, each) or self._within(each) for name, each in super().by_name().items()
        }

    def _within(self, tool: Tool) -> Tool:
        if not tool.inner_agent:
            return tool
        return dataclasses.replace(tool, inner_agent=_swapped(Settings.of(tool.inner_agent), self._swap))


def _swapped(settings: Settings, swap: Swap) -> Settings:
    return settings.replace(tools=_Swapped(settings.tools, swap))


def _all_tools(agents: Iterable[Settings]) -> Iterator[tuple[str, Tool]]:
    """With those of the agents that are among the tools. An agent may be among its own."""
    waiting, seen = list(agents), set()
    while waiting:
        for name, each in waiting.pop().tools.by_name().items():
            yield name, each
            if each.inner_agent and id(each.inner_agent) not in seen:
                seen.add(id(each.inner_agent))
                waiting.append(Settings.of(each.inner_agent))


def check_stubs(stubs: object, agents: Iterable[Settings]) -> None:
    """A stub with a wrong name would let the real tool run."""
    if not isinstance(stubs, Mapping):
        raise ConfigError(f'stubs= takes {{"tool": function or value}}, or a column of those: {stubs!r:.60}.')
    tools = dict(_all_tools(agents))
    for given, stub in stubs.items():
        name = name_of_tool(given)
        if (real := tools.get(name)) is None:
            raise ConfigError(f"No variant has a tool {name!r} to stub.{did_you_mean(name, tools)}")
        if callable(stub):
            _check_fits(stub, real)


def stubbed(settings: Settings, stubs: Mapping[Any, object]) -> Settings:
    """A stub is a function of the arguments, the value to give or the exception to raise."""
    named = {name_of_tool(name): stub for name, stub in stubs.items()}

    def swap(name: str, real: Tool) -> Tool | None:
        return _stub(named[name], real) if name in named else None

    return _swapped(settings, swap) if stubs else settings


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
    """The state is the run's context. The objects and tools that it holds stand in for the agent's."""
    if state is None:
        return settings
    levels: list[list[object]] = [[state]]
    while len(levels) < _LEVELS:
        levels.append([inner for each in levels[-1] for inner in _held_by(each)])

    # Each real tool is held on to, so that its function's id stays its own.
    known: dict[tuple[str, int], tuple[Tool, Callable[..., Any] | None]] = {}

    def swap(name: str, real: Tool) -> Tool | None:
        if (key := (name, id(real.function))) not in known:
            known[key] = real, _nearest(levels, name, real)
        _, function = known[key]
        return None if function is None else _running(real, function, real.approve)

    for name, each in _all_tools([settings]):  # What is unclear raises before anything is sent.
        swap(name, each)
    return _swapped(settings, swap).replace(context=state)


def _nearest(levels: list[list[object]], name: str, real: Tool) -> Callable[..., Any] | None:
    for level in levels:
        found = {id(each): new for each in level if (new := _stand_in(each, name, real.function))}
        if len(found) > 1:
            raise ConfigError(f"setup gave {len(found)} objects that could run {name}. Give only one.")
        if found:
            return found.popitem()[1]
    return None


def _held_by(value: object) -> Iterable[object]:
    if isinstance(value, HasSettings):
        value = Settings.of(value).tools
    held: Iterable[object]
    if isinstance(value, Mapping):
        held = value.values()
    elif isinstance(value, list | tuple | Toolkit):
        held = value
    elif dataclasses.is_dataclass(value) and not isinstance(value, Tool | type):
        held = [getattr(value, each.name, None) for each in dataclasses.fields(value)]
    else:
        held = () if callable(value) else getattr(value, "__dict__", {}).values()
    return (each for each in held if not isinstance(each, str | int | float | None))


def _stand_in(given: object, name: str, real: Callable[..., Any]) -> Callable[..., Any] | None:
    """What runs in place of `real`, if `given` is a tool of that name, or an object with that method."""
    if isinstance(given, Tool):
        return given.function if given.name == name and not given.inner_agent else None
    if inspect.isroutine(given):
        return given if given.__name__ == name else None
    if isinstance(real, functools.partial) and (inner := _stand_in(given, name, real.func)):
        return functools.partial(inner, *real.args, **real.keywords)
    if not inspect.ismethod(real):
        return None
    # By name, since a class whose cell was run again is another class.
    kinds = {(each.__module__, each.__qualname__) for each in type(given).__mro__}
    if (type(real.__self__).__module__, type(real.__self__).__qualname__) not in kinds:
        return None
    method: Callable[..., Any] = getattr(given, real.__name__, None) or MethodType(real.__func__, given)
    return method


def _stub(stub: object, real: Tool) -> Tool:
    """The real tool's guard is not the stub's."""
    if callable(stub):
        return _running(real, stub, Marks(stub).options.get("approve", False))
    return _running(
        real, functools.partial(_raise if isinstance(stub, Exception) else _constant, stub), False
    )


def _running(real: Tool, function: Callable[..., Any], approve: Guard) -> Tool:
    cleared: dict[str, Any] = dict.fromkeys(("marks", "inner_agent", "at_hand", "as_code"))
    return dataclasses.replace(real, function=function, approve=approve, replay=False, **cleared)


def _constant(value: object, /, *args: object, **kwargs: object) -> object:
    return value


def _raise(error: Any, /, *args: object, **kwargs: object) -> NoReturn:
    raise error.with_traceback(None)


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
