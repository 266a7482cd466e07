"""Type hints as they are found: under `TYPE_CHECKING`, in aliases, or naming what does not exist."""

from __future__ import annotations

import ast
import builtins
import contextlib
import dataclasses
import functools
import inspect
import linecache
import sys
import types
import typing
from collections.abc import Iterator
from typing import Any

from nbagent import syntax

_MOST_LEVELS = 8


def globals_of(target: Any) -> dict[str, Any]:
    """The names that a callable's hints were written among."""
    target = inspect.unwrap(target)
    if not inspect.isroutine(target):
        target = target.__init__ if inspect.isclass(target) else target.__call__
    return getattr(target, "__globals__", {})


def resolved(annotation: Any, names: dict[str, Any]) -> Any:
    """The hint as Python itself would evaluate it. Raises whatever that does."""
    if annotation is inspect.Parameter.empty or isinstance(annotation, type):
        return annotation
    holder = types.SimpleNamespace(__annotations__={"hint": annotation})
    # Given names of its own, `typing` does not trust what it remembers of a forward reference.
    return typing.get_type_hints(holder, names, {}, include_extras=True)["hint"]


class Names(dict[str, Any]):
    """Reads hints as a type checker would, and takes any part that it cannot read for `Any`.

    `missing` has the names that were not found.
    """

    def __init__(self, names: dict[str, Any]) -> None:
        self.missing: set[str] = set()
        self._homes = [names]

    def read(self, hint: Any, levels: int = _MOST_LEVELS) -> Any:
        if not levels:  # An alias that holds itself.
            return Any
        if isinstance(hint, typing.ForwardRef):
            hint = hint.__forward_arg__
        try:
            if isinstance(hint, str):
                return self._written(syntax.expression(hint.strip()), levels)
            return self._evaluated(hint, levels)
        except Exception:
            return Any

    def _written(self, node: ast.expr, levels: int) -> Any:
        if isinstance(node, ast.BinOp):  # An alias may be a string, which `|` does not take.
            return union([self.read(ast.unparse(each), levels) for each in (node.left, node.right)])
        try:
            hint = eval(ast.unparse(node), {}, self)
        except Exception:
            if not isinstance(node, ast.Subscript):
                raise
            outer = eval(ast.unparse(node.value), {}, self)
            inner = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            parts = tuple(self.read(ast.unparse(each), levels - 1) for each in inner)
            with contextlib.suppress(TypeError):
                return outer[parts[0] if len(parts) == 1 else parts]
            hint = outer
        return self.read(hint, levels - 1)

    def _evaluated(self, hint: Any, levels: int) -> Any:
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if hint is None:
            return types.NoneType
        if origin is typing.Annotated:
            return typing.Annotated[self.read(arguments[0], levels), *arguments[1:]]
        if origin in (typing.Union, types.UnionType):
            return union([self.read(each, levels) for each in arguments])
        if not arguments or origin is typing.Literal or any(isinstance(each, list) for each in arguments):
            return hint
        return origin[tuple(self.read(each, levels - 1) for each in arguments)]

    def __missing__(self, name: str) -> Any:
        if hasattr(builtins, name) and name not in self._homes[0]:
            return getattr(builtins, name)
        for home in self._homes:
            if name in home:
                return home[name]
            if statement := _imports(home.get("__file__") or "").get(name):
                with contextlib.suppress(Exception):
                    return self._imported(name, statement, home)
        self.missing.add(name)
        raise KeyError(name)

    def _imported(self, name: str, statement: ast.Import | ast.ImportFrom, home: dict[str, Any]) -> Any:
        bound = {"__package__": home.get("__package__"), "__name__": home.get("__name__")}
        with syntax.warnings_as("ignore"):
            exec(ast.unparse(statement), bound)
        # What an alias quotes is to be found in the module that has the alias.
        source = sys.modules.get(getattr(statement, "module", None) or "")
        if source and not any(each is vars(source) for each in self._homes):
            self._homes.append(vars(source))
        return bound[name]


def is_installed(module: str) -> bool:
    """Whether it belongs to a library, and not to the user."""
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in sys.stdlib_module_names or "-packages" in file


def is_importable(target: Any) -> bool:
    """Whether another process can find this function, or this object's class, by its name."""
    target = inspect.unwrap(target)
    named = target if hasattr(target, "__qualname__") else type(target)
    return getattr(named, "__module__", None) != "__main__" and "<" not in named.__qualname__


def union(members: list[Any]) -> Any:
    return typing.Union[tuple(members)]  # noqa: UP007


def classes_in(hint: Any, seen: set[type] | None = None) -> Iterator[type]:
    """Every class that a hint is made of, those of its records' fields included."""
    seen = set() if seen is None else seen
    kind = typing.get_origin(hint) or hint
    parts = [*typing.get_args(hint)]
    if isinstance(kind, type) and kind not in seen:
        seen.add(kind)
        yield kind
        if dataclasses.is_dataclass(kind) or issubclass(kind, dict | tuple):
            with contextlib.suppress(Exception):
                parts += fields_of(kind).values()
    elif isinstance(kind, typing.NewType):
        parts.append(kind.__supertype__)
    for part in parts:
        yield from classes_in(part, seen)


def unpacked(hint: Any) -> Any:
    """The `Options` of `Unpack[Options]`; `None` for any other hint."""
    return typing.get_args(hint)[0] if typing.get_origin(hint) is typing.Unpack else None


def fields_of(record: type) -> dict[str, Any]:
    """The hints of its fields, which may name the class itself even if that is a function's own."""
    try:
        return typing.get_type_hints(record, include_extras=True)
    except NameError:
        return typing.get_type_hints(record, localns={record.__name__: record}, include_extras=True)


def _imports(file: str) -> dict[str, ast.Import | ast.ImportFrom]:
    return _imports_in("".join(linecache.getlines(file)))


@functools.lru_cache(maxsize=32)
def _imports_in(source: str) -> dict[str, ast.Import | ast.ImportFrom]:
    """For each name that a module imports under `if TYPE_CHECKING`, a statement that imports it alone."""
    body = syntax.parse(source).body
    blocks = [each for each in body if isinstance(each, ast.If) and "TYPE_CHECKING" in ast.unparse(each.test)]
    found: dict[str, ast.Import | ast.ImportFrom] = {}
    for node in (each for block in blocks for each in ast.walk(block)):
        if isinstance(node, ast.Import):
            found |= {each.asname or each.name.partition(".")[0]: ast.Import([each]) for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            for each in node.names:
                found[each.asname or each.name] = ast.ImportFrom(node.module, [each], node.level)
    return found
