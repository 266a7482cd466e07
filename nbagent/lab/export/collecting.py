"""Gathering the code that some objects need, transitively, in an order that runs."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import inspect
import sys
import types
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nbagent import syntax
from nbagent.lab.export import agents, layout, values
from nbagent.lab.export.secrets import Secrets
from nbagent.lab.export.sources import (
    Found,
    Function,
    Sources,
    called_name,
    free_names,
    hinted_names,
    is_installed,
)
from nbagent.lab.export.values import NotCarried
from nbagent.models.keys import MASK
from nbagent.tools import foreign
from nbagent.tools.definition import Tool
from nbagent.tools.mcp.server import MCPServer

MAX_CONSTANT_CHARS = 100_000

_CONTAINERS = ("set", "list", "dict", "Counter", "defaultdict", "deque", "OrderedDict")
_UNDEFINED = object()


@dataclass(slots=True)
class Piece:
    """The code that binds one name. `missing` says what it lacks, and why.

    If tools alter the value, `changes` is "restarts" when the code gives the first value, and "drifted"
    when it gives a later one. `needs_now` are the names that the code uses on import, and `needs` also
    has those that its functions use when they are called.
    """

    value: Any
    code: str = ""
    missing: dict[str, str] = field(default_factory=dict)
    note: str = ""
    changes: str = ""
    needs_now: list[str] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)

    @property
    def is_import(self) -> bool:
        return self.code.startswith(("import ", "from "))


class Collector:
    """Gathers `pieces`, and notes the `users_names` among them. Our own imports shadow none in `avoid`."""

    def __init__(self, sources: Sources, secrets: Secrets, avoid: Mapping[str, object]) -> None:
        self.sources = sources
        self.secrets = secrets
        self.pieces: dict[str, Piece] = {}
        self.users_names: dict[str, object] = {}
        self._avoid = avoid

    def free(self, name: str, value: object = _UNDEFINED) -> str:
        """The name, with underscores added for as long as it already means another value."""
        while (
            self._avoid.get(name, value) is not value
            or self.pieces.get(name, Piece(value)).value is not value
        ):
            name += "_"
        return name

    def imported(self, module: str, attribute: str = "") -> str:
        """The name under which the export has a module, or something in one."""
        __import__(module)
        value = getattr(sys.modules[module], attribute) if attribute else sys.modules[module]
        name = self.free(attribute or module, value)
        self.pieces.setdefault(
            name, Piece(value, _import(module, attribute, name), note=_shipping_note(module))
        )
        return name

    def expression(self, value: object) -> str:
        """Code that gives the value. Raises `NotCarried`."""
        if (code := values.simple(self, value)) is not None:
            return code
        name = self.variable(value) or getattr(value, "__name__", None)
        own = self.variable(value) or isinstance(value, type) or self._definition(name, value)
        if not (own and isinstance(name, str) and name.isidentifier()):
            return self._rebuilt(value)
        if why := self.define(name, value).missing.get(name):
            raise NotCarried(why)
        return name

    def variable(self, value: object) -> str | None:
        """The name of a variable that holds the value. A function's or a class's own name is preferred."""
        variables = self.sources.variables
        names = [name for name, held in variables.items() if held is value and name[:1] != "_"]
        own = getattr(value, "__name__", None) if callable(value) else None
        return own if isinstance(own, str) and variables.get(own) is value else min(names, default=None)

    def define(self, name: str, value: object) -> Piece:
        """Bind the name in the export, to `None` if its value cannot be carried."""
        if (piece := self.pieces.get(name)) and (piece.value is value or values.same(piece.value, value)):
            self.users_names[name] = value
            return piece
        clash = name in self.users_names
        self.users_names.setdefault(name, value)
        if clash:
            raise NotCarried(f"it needs another {name} than other code does")
        piece = self.pieces[name] = Piece(value)
        try:
            code = self._binding(name, piece)
        except (NotCarried, RecursionError, SyntaxError) as error:
            why = str(error) if isinstance(error, NotCarried) else "it cannot be written at the top level"
            piece.missing, piece.note, piece.changes = {name: why}, "", ""
            code = f"{layout.comment(f'Not carried: {why}. Define it here.')}\n{name} = None"
        piece.code = code
        if not piece.is_import:
            piece.code = self.scrubbed(code, piece.missing)
        piece.needs_now, later = free_names(piece.code)
        piece.needs_now += hinted_names(piece.code)
        piece.needs = piece.needs_now + later
        return piece

    def follow(self, code: str, namespace: Mapping[str, object], own: str = "") -> str:
        """Define the names that this code uses, other than its `own`, and give the code back."""
        now, later = free_names(code)
        hinted = [
            name for name in hinted_names(code) if name in namespace and values.is_type(namespace[name])
        ]
        for name in dict.fromkeys(now + hinted + later):
            value = namespace.get(name, vars(builtins).get(name, _UNDEFINED))
            from_ipython = name in ("display", "get_ipython")
            if name != own and (value is not vars(builtins).get(name) or from_ipython) and name != "__name__":
                self.define(name, value)
        return code

    def statement(self, code: str, own: str = "") -> str:
        """Like `follow`, but the code runs on import, so it is refused if it uses a name left as `None`."""
        self.follow(code, self.sources.variables, own)
        for name in free_names(code)[0]:
            if name != own and name in self.pieces and name in self.pieces[name].missing:
                raise NotCarried(f"it is made from {name}")
        return code

    def scrubbed(self, code: str, missing: dict[str, str]) -> str:
        """The code without secrets, each of which is entered in `missing`."""

        def lookup(variable: str) -> str:
            missing[f"${variable}"] = "it looks like a secret, so it is read from the environment"
            return f'{self.imported("os")}.environ.get("{variable}", "")'

        clean = self.secrets.scrub(code, lookup)
        if clean.count(MASK) > code.count(MASK):
            missing[MASK] = "a secret inside a longer text is masked"
        return clean

    def needed(self, names: Iterable[str]) -> dict[str, Piece]:
        """These pieces and all that they need, each after those that it needs in order to run."""
        reached = self._walk(names, "needs")
        ordered = self._walk(reached, "needs_now")
        return {name: self.pieces[name] for name in ordered}

    def _walk(self, names: Iterable[str], edges: str) -> list[str]:
        seen: set[str] = set()
        order: list[str] = []

        def visit(name: str) -> None:
            if name in self.pieces and name not in seen:
                seen.add(name)
                for each in getattr(self.pieces[name], edges):
                    visit(each)
                order.append(name)

        for name in names:
            visit(name)
        return order

    def _binding(self, name: str, piece: Piece) -> str:
        value, bindings = piece.value, self.sources.bindings(name)
        if value is _UNDEFINED:
            raise NotCarried("it is not defined")
        if name == "get_ipython":
            raise NotCarried("magics and !commands need IPython")
        if code := self._as_import(name, piece, bindings):
            return code
        latest = bindings[0] if bindings else None
        assigned = latest if latest and _is_assignment(latest.node) else None
        if found := self._definition(name, value):
            wraps_itself = assigned and name in free_names(assigned.text)[1] + _read_names(assigned.node)
            if not (assigned and found.node.col_offset and not wraps_itself):
                code = self.follow(found.text, self._scope(value), name)
                if assigned and wraps_itself:
                    code += f"\n\n\n{self.statement(assigned.text, name)}"
                return code
        elif latest and isinstance(latest.node, Function) and latest.node.decorator_list and callable(value):
            return self.follow(latest.text, self.sources.variables, name)
        if assigned and name in _read_names(assigned.node):
            assigned = None
        return self._assignment(name, piece, assigned)

    def _assignment(self, name: str, piece: Piece, assigned: Found | None) -> str:
        value = piece.value
        if assigned and foreign.is_foreign(value):
            piece.note = f"{name} is made again by its assignment."
            adding = (each.text for each in self.sources.additions(name, assigned))
            return self.statement("\n\n\n".join([assigned.text, *adding]), name)
        by_function, by_cell = self.sources.changers(name)
        if by_function and assigned and not by_cell and _is_fresh(assigned.node.value):
            piece.changes = "restarts"
            piece.note = f"Tools change {name}; it starts again from its first value."
            return self.statement(assigned.text)
        if by_function:
            piece.changes = "drifted"
            piece.note = f"Tools change {name}; it starts from the value that it has now."
        if assigned and len(assigned.text) <= MAX_CONSTANT_CHARS:
            with contextlib.suppress(ValueError, TypeError):
                if values.same(syntax.literal(assigned.node.value), value):
                    return assigned.text
            if values.is_type(value) or isinstance(value, types.FunctionType):
                return self.statement(assigned.text)
        try:
            code = values.simple(self, value) or self._rebuilt(value)
        except NotCarried:
            if not (assigned and (self.sources.is_own(type(value).__module__) or _is_remade(value))):
                raise
            piece.note = f"{name} is made again by its assignment, without later changes to it."
            return self.statement(assigned.text)
        if len(code) > MAX_CONSTANT_CHARS:
            raise NotCarried(f"{values.described(value)} that is too large to write out")
        return f"{name} = {code}"

    def _rebuilt(self, value: Any) -> str:
        if isinstance(value, type | types.FunctionType) and value.__name__ != "<lambda>":
            name: str = value.__name__
            if self._definition(name, value) and name not in self.pieces:
                self.define(name, value)
            if (piece := self.pieces.get(name)) and piece.value is value and piece.code:
                return name
            raise NotCarried("its source cannot be found")
        if isinstance(value, types.FunctionType) and (found := self.sources.function(value.__code__)):
            return self.follow(ast.unparse(found.node), self._scope(value))
        return agents.rebuilt(self, value) or values.rebuilt(self, value)

    def _as_import(self, name: str, piece: Piece, bindings: list[Found]) -> str | None:
        value = piece.value
        if isinstance(value, types.ModuleType):
            if self.sources.is_own(value.__name__):
                raise NotCarried("a module that cannot be imported")
            # `import xml.etree.ElementTree` binds `xml`, and more than `import xml` would.
            plain = [
                alias for each in bindings if isinstance(each.node, ast.Import) for alias in each.node.names
            ]
            dotted = {each.name for each in plain if each.name.startswith(f"{name}.") and not each.asname}
            piece.note = _shipping_note(value.__name__)
            lines = [f"import {each}" for each in sorted(dotted) if each in sys.modules]
            return "\n".join(lines) or _import(value.__name__, "", name)
        places = [
            (each.node.module or "", alias.name.replace("*", name))
            for each in bindings + self.sources.bindings("*")
            if isinstance(each.node, ast.ImportFrom) and not each.node.level
            for alias in each.node.names
            if (alias.asname or alias.name) in (name, "*")
        ]
        for module, attribute in [*places, *values.homes(value)]:
            if self.sources.can_import(value, module, attribute):
                piece.note = _shipping_note(module)
                return _import(module, attribute, name)
        return None

    def _definition(self, name: object, value: object) -> Found | None:
        """The `def` or `class` statement of this name that the value came from."""
        written = _written(value)
        found = None
        if isinstance(written, type) and self.sources.is_own(written.__module__):
            found = self.sources.of_class(written)
        elif isinstance(written, types.FunctionType) and not is_installed(written.__module__ or "__main__"):
            found = self.sources.function(written.__code__)
        return found if found and getattr(found.node, "name", None) == name else None

    def _scope(self, value: object) -> Mapping[str, Any]:
        """What the names in a function's or a class's code mean."""
        written = _written(value)
        members = vars(written).values() if isinstance(written, type) else [written]
        enclosed: dict[str, Any] = {}
        for function in [each for each in members if isinstance(each, types.FunctionType)]:
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):
                    enclosed[name] = cell.cell_contents
        home = getattr(written, "__globals__", None) or getattr(
            sys.modules.get(written.__module__), "__dict__", {}
        )
        callers: Any = self.sources.variables if "<locals>" in written.__qualname__ else {}
        return ChainMap(enclosed, home, callers)


def _written(value: Any) -> Any:
    """The function as the user wrote it, without the `Tool` or the decorators around it."""
    while True:
        if isinstance(value, Tool):
            value = value.function
        elif isinstance(value, foreign.Adapter):
            value = value.code[0]
        elif foreign.is_tool(value) and not inspect.isroutine(value):
            value = foreign.adapted(value)
        elif isinstance(value, functools.partial) and not value.args and not value.keywords:
            value = value.func
        elif (
            callable(value)
            and not inspect.ismethod(value)
            and "__wrapped__" in getattr(value, "__dict__", ())
        ):
            value = inspect.unwrap(value)
        else:
            return value


def _import(module: str, attribute: str, name: str) -> str:
    if not attribute and module.endswith(f".{name}"):
        module, attribute = module.rpartition(".")[::2]
    head = f"from {module} import {attribute}" if attribute else f"import {module}"
    return head if name == (attribute or module) else f"{head} as {name}"


def _shipping_note(module: str) -> str:
    """A note that the module has to be shipped too; empty if it is installed."""
    top = module.partition(".")[0]
    return "" if is_installed(module) else f"It imports {top}, which is not in site-packages. Ship that too."


def _is_assignment(node: ast.AST) -> bool:
    targets = getattr(node, "targets", [getattr(node, "target", getattr(node, "name", None))])
    is_one = type(node).__name__ in ("Assign", "AnnAssign", "TypeAlias") and len(targets) == 1
    return is_one and isinstance(targets[0], ast.Name) and getattr(node, "value", None) is not None


def _read_names(node: Any) -> list[str]:
    return [each.id for each in ast.walk(node.value) if isinstance(each, ast.Name)]


def _is_fresh(node: ast.expr) -> bool:
    """Whether an expression is a literal, or makes a container and does nothing else."""
    return all(called_name(each) in _CONTAINERS for each in ast.walk(node) if isinstance(each, ast.Call))


def _is_remade(value: object) -> bool:
    """Whether its assignment can make it again: a wrapped function, or our object but not an MCP server."""
    package = type(value).__module__.partition(".")[0]
    return package in ("functools", "nbagent") and not isinstance(value, MCPServer)
