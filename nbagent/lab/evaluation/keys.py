"""Digests of what a row depends on. They are the same in every process, and change with any edit.

Code counts with the functions, classes and constants that it names. Data that can change while a tool
runs (lists, dicts, frames, names that are assigned again) does not count, or no evaluation could continue.

Our own functions and classes count by their qualified names, and our objects by their attributes' names.
Renaming one changes users' keys, which `tests/samples/keys-v1.json` is there to catch.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import datetime
import decimal
import dis
import enum
import functools
import hashlib
import inspect
import json
import linecache
import os
import re
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from nbagent import syntax
from nbagent.events import Reply
from nbagent.messages import Message
from nbagent.models.base import Described, Wrapper
from nbagent.settings import DECLARED, HasSettings, Settings, declared
from nbagent.storable import plain
from nbagent.tools.definition import Tool
from nbagent.tools.objects import Scope
from nbagent.tools.output_type import OutputType
from nbagent.tools.signature import SchemaSignature

# A setting that is at its default is left out, so declaring a new one keeps the keys. These two count by
# the schema and the text that they give.
_DESCRIBED_APART = ("output_type", "state")
_SETTINGS = [
    name for name in declared(lambda each: each.shapes_answer or each.sent) if name not in _DESCRIBED_APART
]
_WRITTEN_OUT = (bytes, complex, PurePath, enum.Enum, decimal.Decimal, datetime.date, datetime.timedelta)
_CONSTANTS = (str, int, float, tuple, frozenset, re.Pattern, *_WRITTEN_OUT)
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    f"{Path(__file__).parents[2]}{os.sep}",
    "<frozen",
)


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(_Describer().any(values)).encode()).hexdigest()[:32]


class _Describer:
    """Turns objects into JSON data, without addresses, line numbers or the order of sets."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, object]] = {}

    def any(self, value: object) -> object:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, _WRITTEN_OUT):
            return str(value)
        if isinstance(value, re.Pattern):
            return [str(value.pattern), value.flags]
        if isinstance(value, Message):
            return plain(value)
        if isinstance(value, tuple):
            return [self.any(each) for each in value]
        if isinstance(value, set | frozenset):
            return sorted(json.dumps(_Describer().any(each)) for each in value)
        if id(value) in self._seen:
            return {"again": self._seen[id(value)][0]}
        self._seen[id(value)] = len(self._seen), value
        described = self._compound(value)
        if isinstance(value, list | Mapping):  # Equal data reads the same, whether or not it is shared.
            del self._seen[id(value)]
        return described

    def _compound(self, value: object) -> object:
        match value:
            case list():
                return [self.any(each) for each in value]
            case Mapping():
                return {str(key): self.any(value[key]) for key in sorted(value, key=str)}
            case HasSettings():
                return self._agent(Settings.of(value))
            case Tool():
                spec = [value.name, value.description, value.signature.matched_schema(Scope({}, {}))]
                return [*spec, self.any(_guard(value)), self.any(value.inner_agent or value.function)]
            case FunctionType():
                return self._function(value)
            case MethodType():
                return [self.any(value.__func__), self.any(value.__self__)]
            case functools.partial():
                return self.any((value.func, value.args, value.keywords))
            case type():
                return self._class(value)
            case ModuleType():
                return value.__name__
        return self._object(value)

    def _agent(self, agent: Settings) -> object:
        changed = {name: held for name in _SETTINGS if not _is_default(name, held := getattr(agent, name))}
        return {
            "model": self.any(agent.model),
            "settings": self.any(changed),
            "tools": self.any(agent.tools.by_name()),
            "prompts": agent.tools.prompts(),
            "output": None if agent.output_type is None else OutputType(agent.output_type).schema,
            "state": str(agent.state()) if agent.state else None,
        }

    def _object(self, value: Any) -> object:
        kind, attributes = type(value), getattr(value, "__dict__", {})
        if isinstance(value, Described):
            return self.any(value.describe_model().identity)
        if isinstance(value, Wrapper):
            return [self.any(kind), self.any(value.model)]
        if isinstance(value, Reply):
            return [plain(value.message), value.stop]
        if "__wrapped__" in attributes:
            return self.any(value.__wrapped__)
        if dataclasses.is_dataclass(value):
            attributes = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
        if _is_library(kind) and not kind.__module__.startswith("nbagent."):
            return [kind.__qualname__, getattr(value, "__qualname__", None)]
        later = (each for name, each in _methods(kind).items() if name not in ("__init__", "__post_init__"))
        assigned = _names((each.__code__ for each in later), "STORE_ATTR")
        return [self.any(kind), self._steady(attributes, assigned)]

    def _class(self, kind: type) -> object:
        if _is_library(kind):
            return kind.__qualname__
        constants = {name: each for name, each in vars(kind).items() if not name.startswith("_")}
        return [kind.__name__, self.any(_methods(kind)), self._steady(constants, set())]

    def _function(self, function: FunctionType) -> object:
        code, captured = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                captured[name] = cell.cell_contents
        assigned = _names([code], "STORE_GLOBAL", "STORE_DEREF")
        if _is_library_file(code.co_filename):
            return [function.__qualname__, self._steady(captured, assigned)]
        scope = function.__globals__
        captured |= {name: scope[name] for name in _names([code], "LOAD_GLOBAL") if name in scope}
        # What is reached as `helpers.clean`, in a module of the user's own.
        for name, module in list(captured.items()):
            if isinstance(module, ModuleType) and not _is_library(module):
                used = _names([code], "LOAD_ATTR", "LOAD_METHOD") & vars(module).keys()
                captured |= {f"{name}.{each}": vars(module)[each] for each in used}
        defaults = dict(enumerate(function.__defaults__ or ())) | (function.__kwdefaults__ or {})
        return [_source(code), self._steady(defaults, set()), self._steady(captured, assigned)]

    def _steady(self, named: Mapping[Any, Any], assigned: set[str]) -> object:
        """Describe those that cannot change during a run: code, constants and models never `assigned` to."""
        return self.any(
            {
                name: each
                for name, each in named.items()
                if name not in assigned
                and (_is_constant(each) or isinstance(each, HasSettings) or hasattr(type(each), "stream"))
            }
        )


def _guard(tool: Tool) -> object:
    """Stored keys do not count the guard that a raw schema's tool takes from its function."""
    marked = tool.marks.options.get("approve") if tool.marks else None
    return False if isinstance(tool.signature, SchemaSignature) and tool.approve is marked else tool.approve


def _is_default(name: str, value: object) -> bool:
    return (
        value is None
        or value is False
        or (type(value) in (str, int, tuple) and value == DECLARED[name].default)
    )


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, _CONSTANTS) or callable(value)


def _is_library(kind: type | ModuleType) -> bool:
    module = kind if isinstance(kind, ModuleType) else inspect.getmodule(kind)
    if module is None or module.__name__ == "__main__":
        return False
    return _is_library_file(getattr(module, "__file__", None) or "<frozen")


def _is_library_file(name: str) -> bool:
    return name.startswith(_LIBRARIES) or "site-packages" in name


def _methods(kind: type) -> dict[str, FunctionType]:
    """The class's methods, with inherited ones and without those that a decorator generated."""
    members = {name: each for base in reversed(kind.__mro__) for name, each in vars(base).items()}
    inner = {name: getattr(each, "fget", getattr(each, "__func__", each)) for name, each in members.items()}
    return {
        name: each
        for name, each in inner.items()
        if isinstance(each, FunctionType)
        and each.__code__.co_filename != "<string>"
        and (_is_library(kind) or not _is_library_file(each.__code__.co_filename))
    }


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _nested(each)


def _names(codes: Iterable[CodeType], *operations: str) -> set[str]:
    steps = (step for code in codes for each in _nested(code) for step in dis.get_instructions(each))
    return {step.argval for step in steps if step.opname in operations}


def _source(code: CodeType) -> str:
    """The definition without comments and decorators, which reads the same under every Python.

    A file may have been edited since it was imported, so its text counts only if it compiles to this code.
    """
    compiled = _bytecode(code)
    definitions, codes = _definitions("".join(linecache.getlines(code.co_filename)))
    found = definitions.get((code.co_firstlineno, code.co_name), [])
    return found[0] if len(found) == 1 and (code.co_firstlineno, compiled) in codes else compiled


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> tuple[dict[tuple[int, str], list[str]], set[tuple[int, str]]]:
    try:
        with syntax.warnings_as("ignore"):
            tree = syntax.parse(text)
            whole = compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}, set()
    definitions: dict[tuple[int, str], list[str]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            definitions.setdefault((node.lineno, "<lambda>"), []).append(ast.unparse(node))
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            line = min(each.lineno for each in (node, *node.decorator_list))
            node.decorator_list = []
            definitions[line, node.name] = [ast.unparse(node)]
    return definitions, {(each.co_firstlineno, _bytecode(each)) for each in _nested(whole)}


def _bytecode(code: CodeType) -> str:
    constants = [_bytecode(each) if isinstance(each, CodeType) else digest(each) for each in code.co_consts]
    return digest(code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants)
