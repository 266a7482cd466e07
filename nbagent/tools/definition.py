"""`Tool`, and the `@tool` decorator."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

from nbagent import host
from nbagent.errors import ToolDefinitionError
from nbagent.messages import Json
from nbagent.models.base import ToolSpec
from nbagent.tools import foreign
from nbagent.tools.marks import MARK, Marks
from nbagent.tools.objects import Scope
from nbagent.tools.signature import FunctionSignature, SchemaSignature, innermost

F = TypeVar("F", bound=Callable[..., Any])
Guard = bool | Callable[..., Any]

# Where a spec keeps the schema that recordings know it by, if that is not the one that the model sees.
MATCHED = "matched"
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_following = threading.Lock()


@dataclass(slots=True, eq=False)
class Tool:
    """A function with what a model needs to call it. Make one with a `from_` method or `single_input`.

    `parallel` lets calls overlap, on other threads. `approve` is `True`, or a function of the
    arguments, to ask a person first. With `replay`, a recording keeps the result and the tool is
    not run again.

    `inner_agent` is the `Agent` that this tool stands for, if any. Only a built-in has a `stock_description`:
    the one that nbagent gave it. A replayed tool that can do its work only in some places has `at_hand`,
    which is told whether the recording is in replay mode, and says whether to run the tool after all.
    `marks` are what `follow` compares the function with. A built-in that changes things has `as_code`, which
    gives a call's arguments as code that does the same. If it runs Python, `runs` names that parameter.
    A method that a notebook registered has the `path` that it was found by, such as `desk.refund`.
    """

    name: str
    description: str
    function: Callable[..., Any] = field(repr=False)
    signature: FunctionSignature | SchemaSignature = field(repr=False)
    parallel: bool = False
    approve: Guard = False
    replay: bool = False
    inner_agent: Any = field(default=None, repr=False)
    stock_description: str | None = field(default=None, repr=False)
    at_hand: Callable[[bool], bool] | None = field(default=None, repr=False, kw_only=True)
    marks: Marks | None = field(default=None, repr=False, kw_only=True)
    as_code: Callable[[Json], str] | None = field(default=None, repr=False, kw_only=True)
    runs: str = field(default="", repr=False, kw_only=True)
    path: str = field(default="", repr=False, kw_only=True)
    _spec: tuple[Marks | None, ToolSpec | None] = field(default=(None, None), init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            raise ToolDefinitionError(
                f"{self.name!r} cannot be a tool's name. Providers take up to 64 ASCII letters, digits, "
                "_ and -. Give it one with tool(name=...)."
            )
        if not isinstance(self.approve, bool) and not callable(self.approve):
            raise ToolDefinitionError(f"approve= of {self.name} must be True, False or a function.")

    @classmethod
    def from_function(cls, function: Callable[..., Any], **options: Any) -> Tool:
        """From any function, method, partial, callable object, or other library's tool.

        `options` are those of `tool`.
        """
        if isinstance(function, Tool):
            return dataclasses.replace(
                function, **{key: each for key, each in options.items() if each is not None}
            )
        if adapter := function if isinstance(function, foreign.Adapter) else foreign.adapted(function):
            return cls._from_adapter(adapter, **options)
        if not callable(function):
            raise ToolDefinitionError(f"A tool must be a function, not a {type(function).__name__}.")
        target, marks = innermost(function)[0], Marks(function)
        if isinstance(inner := getattr(target, "__self__", target), Tool):
            options = {"approve": inner.approve, **options}
        options = {"marks": marks, **marks.options, **options}
        name = options.pop("name", None) or _name_of(function, target)
        signature = FunctionSignature(function, name)
        description = options.pop("description", None) or signature.description
        return cls(name, description, function, signature, **options)

    @classmethod
    def _from_adapter(cls, adapter: foreign.Adapter, **options: Any) -> Tool:
        options = {**Marks(adapter.source).options, "approve": adapter.guard, **options}
        name = options.pop("name", None) or adapter.name
        description = options.pop("description", None) or adapter.description
        return cls.from_schema(name, description, adapter.schema, adapter, **options)

    @classmethod
    def from_schema(
        cls, name: str, description: str, schema: Json, function: Callable[..., Any], **options: Any
    ) -> Tool:
        """From a raw JSON schema. `function` gets the checked arguments as keywords."""
        marks = Marks(function)
        options = {"marks": marks, "approve": marks.options.get("approve", False), **options}
        return cls(name, description, function, SchemaSignature(schema, function, name), **options)

    @classmethod
    def single_input(
        cls, name: str, description: str, function: Callable[[str], Any], **options: Any
    ) -> Tool:
        """A tool that takes one string, called `input`."""

        def call(input: str) -> Any:
            return function(input)

        marks = Marks(function)
        options = {"marks": marks, "approve": bool(marks.options.get("approve")), **options}
        return cls.from_function(call, name=name, description=description, **options)

    def follow(self) -> None:
        """Take up what has changed in the function itself: its guard, its parameters, its description."""
        before = self.marks
        if before is None or (before.is_current and self.signature.is_current):
            return
        now, signature, description = Marks(before.function, before.options), self.signature, self.description
        if isinstance(signature, FunctionSignature) and now.function is self.function:
            was_own = description == (before.options.get("description") or signature.description)
            with contextlib.suppress(ToolDefinitionError):  # A call then fails, and says why.
                signature = FunctionSignature(self.function, self.name, signature.reworded)
            if was_own:
                description = now.options.get("description") or signature.description
        with _following:
            if self.marks is before:  # Else another thread has done this.
                self._follow_guard(before, now)
                self.signature, self.description = signature, description
                self.marks = now

    def _follow_guard(self, before: Marks, now: Marks) -> None:
        old, new = before.options.get("approve", False), now.options.get("approve", False)
        if now.function is not self.function:  # Its guard would look for parameters that this lacks.
            old, new = bool(old), bool(new)
        if self.approve is old:
            self.approve = new
        elif new and not old:
            self.approve = True

    @property
    def schema(self) -> Json:
        """The JSON schema of the arguments, with the variables that are on offer now."""
        return self.spec(Scope(host.current().namespace)).parameters

    def spec(self, scope: Scope) -> ToolSpec:
        """The tool as the model sees it. An unchanged one is the same object, so it is encoded once."""
        marks = self.marks
        made_for, spec = self._spec
        if spec is None or made_for is not marks or self.signature.live:
            is_reworded = isinstance(self.signature, FunctionSignature) and self.signature.reworded
            in_our_words = self.description == self.stock_description and not is_reworded
            fresh = ToolSpec(self.name, self.description, self.signature.schema(scope), in_our_words)
            if self.signature.is_widened:
                fresh.memo[MATCHED] = self.signature.matched_schema(scope)
            if fresh != spec or made_for is not marks or self.signature.is_widened:
                spec = fresh
                self._spec = marks, spec
        assert spec is not None
        return spec

    @property
    def is_built_in(self) -> bool:
        return self.stock_description is not None

    def renamed(self, name: str) -> Tool:
        return dataclasses.replace(self, name=name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


@overload
def tool(function: F, /, **options: Any) -> F: ...


@overload
def tool(
    *,
    name: str | None = ...,
    description: str | None = ...,
    parallel: bool = ...,
    approve: Guard = ...,
    replay: bool = ...,
) -> Callable[[F], F]: ...


def tool(function: Any = None, /, **options: Any) -> Any:
    """Mark a function as a tool, with `name`, `description`, `parallel`, `approve` or `replay`.

    It stays an ordinary function. At the top level of a cell, it is also registered with the kernel.
    """
    if unknown := options.keys() - {"name", "description", "parallel", "approve", "replay"}:
        raise ToolDefinitionError(
            f"@tool has no option {min(unknown)!r}. It takes name, description, parallel, approve and replay."
        )
    if function is None:
        return lambda function: tool(function, **options)
    made = Tool.from_function(function, **options)  # Refuse it here, where the person is looking.
    if isinstance(function, Tool):
        return made
    if isinstance(made.function, foreign.Adapter) and not inspect.isfunction(function):
        written = inspect.unwrap(made.function.code[0])
        # Unless this is a decorator, that name goes on holding the tool without these options.
        held = host.current().namespace.get(getattr(written, "__name__", ""))
        runs = adapter.code[0] if (adapter := foreign.adapted(held)) else held
        if not callable(runs) or inspect.unwrap(runs) is not written:
            host.current().tool_defined(written)
        return made
    if not inspect.isfunction(function) or hasattr(function, MARK):
        function = _markable(function)
    setattr(function, MARK, {**getattr(function, MARK, {}), **options})
    host.current().tool_defined(function)
    return function


def built_in(function: Callable[..., Any], **options: Any) -> Tool:
    """One of nbagent's own tools."""
    made = Tool.from_function(function, **options)
    made.stock_description = made.description
    return made


def is_marked(function: object) -> bool:
    """Whether `@tool` was put on it."""
    return hasattr(function, MARK)


def is_async(function: object) -> bool:
    target = innermost(function)[0]
    return inspect.iscoroutinefunction(target) or inspect.iscoroutinefunction(type(target).__call__)


def is_generator(function: object) -> bool:
    """Whether it is written with `yield`."""
    if isinstance(function, foreign.Adapter):
        return any(map(is_generator, function.code))
    target = inspect.unwrap(innermost(function)[0])
    tests = (inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    return any(test(each) for test in tests for each in (target, type(target).__call__))


def _markable(function: Any) -> Any:
    """A wrapper to put the options on, since a method cannot hold them and a marked function has its own."""
    stand_in = functools.partial(function)
    if isinstance(function, functools.partial):
        vars(stand_in).update(vars(function))
    vars(stand_in).update(__name__=_name_of(function, innermost(function)[0]), __doc__=function.__doc__)
    return stand_in


def _name_of(function: object, target: object) -> str:
    name: str = getattr(function, "__name__", None) or getattr(target, "__name__", "__call__")
    if name == "__call__":  # A callable object goes by the name of its class.
        return type(getattr(target, "__self__", target)).__name__
    return name
