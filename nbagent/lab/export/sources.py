"""The code that objects came from: the cells that the kernel has cached, or the calling script."""

from __future__ import annotations

import ast
import contextlib
import inspect
import linecache
import re
import symtable
import sys
import sysconfig
import textwrap
import types
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nbagent import host, syntax

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef

_CELL = re.compile(r"ipykernel_\d+[/\\]\d+\.py$|^<ipython-input-")
_PACKAGES = re.compile("(site|dist)-packages")
_MUTATORS = (
    "add append appendleft clear discard extend insert pop popitem popleft remove setdefault sort update"
)


@dataclass(frozen=True, slots=True)
class Found:
    """A node, with the file or cell that it is in."""

    node: Any
    file: str
    source: str

    @property
    def text(self) -> str:
        """As it was written, with its decorators and comments, at the left margin."""
        node = self.node
        if not isinstance(node, Definition):
            return ast.get_source_segment(self.source, node) or ast.unparse(node)
        text = textwrap.dedent("\n".join(self.source.split("\n")[_first_line(node) - 1 : node.end_lineno]))
        with contextlib.suppress(SyntaxError):
            if _constants(syntax.parse(text).body[0]) == _constants(node):
                return text
        return ast.unparse(node)  # Taking off the indent would have changed a string.


class Sources:
    """The user's code. An export copies from the caller's and the kernel's modules, and imports any other."""

    def __init__(self) -> None:
        frames = [frame for frame in _stack() if not _is_library(frame)]
        kernel: Any = host.current().namespace
        self.variables: Mapping[str, Any] = ChainMap(
            *(dict(frame.f_locals) for frame in frames), *(frame.f_globals for frame in frames), kernel
        )
        self._modules = {"__main__", *(frame.f_globals.get("__name__") for frame in frames)}
        self._trees: dict[str, Found] = {}
        # The cache has each cell where it first ran, and the history says when it ran last.
        history = kernel.get("_ih") or ()
        last_run = {source.strip(): count for count, source in enumerate(history)}
        cells = [file for file in list(linecache.cache) if _CELL.search(file)]
        count, ranks = 0, {}
        for file in cells:
            count = ranks[file] = last_run.get("".join(linecache.getlines(file)).strip(), count)
        for file in [*(frame.f_code.co_filename for frame in frames), *sorted(cells, key=ranks.__getitem__)]:
            self._trees.pop(file, None)
            self._read(file)

    @property
    def defers_annotations(self) -> bool:
        imports = (each.node for each in self._statements() if isinstance(each.node, ast.ImportFrom))
        return any(node.module == "__future__" and "annotations" in bound_by(node) for node in imports)

    @property
    def trees(self) -> list[ast.AST]:
        return [each.node for each in self._trees.values()]

    def is_own(self, module: str | None) -> bool:
        """Whether an export has to copy this module's code, since it could not import it."""
        return module in self._modules or module not in sys.modules

    def can_import(self, value: object, module: str, attribute: str) -> bool:
        return not self.is_own(module) and getattr(sys.modules[module], attribute, object()) is value

    def bindings(self, name: str) -> list[Found]:
        """The top-level statements that bind a name, the latest first."""
        return [each for each in self._statements() if name in bound_by(each.node)][::-1]

    def additions(self, name: str, assigned: Found) -> list[Found]:
        """What adds to a toolset after its assignment: `@name.tool`, or `name.add_tool(...)`."""
        statements = list(self._statements())
        found = {}
        for each in statements[statements.index(assigned) + 1 :]:
            if any(
                ast.unparse(one).startswith(f"{name}.") for one in getattr(each.node, "decorator_list", ())
            ):
                found[each.node.name] = each
            elif isinstance(each.node, ast.Expr) and each.text.startswith(f"{name}.add_"):
                found[each.text] = each
        return list(found.values())

    def calls(self, name: str) -> set[str]:
        """The text of each top-level call of a function with this name."""
        calls = (node for each in self._actions() for node in ast.walk(each) if isinstance(node, ast.Call))
        return {ast.unparse(call) for call in calls if called_name(call) == name}

    def function(self, code: types.CodeType) -> Found | None:
        """The `def` or `lambda` that compiled to this, even if its cell has been edited since."""
        whole = self._read(code.co_filename)
        if whole is None:
            return None
        nodes = [
            node
            for node in ast.walk(whole.node)
            if isinstance(node, Function | ast.Lambda)
            and (_first_line(node), getattr(node, "name", "<lambda>")) == (code.co_firstlineno, code.co_name)
        ]
        if len(nodes) > 1:  # Lambdas that share a line differ in where their instructions are.
            spans = set(code.co_positions())
            nodes = [node for node in nodes if any(_span(part) in spans for part in ast.walk(node))][-1:]
        return Found(nodes[0], whole.file, whole.source) if nodes else None

    def of_class(self, kind: type) -> Found | None:
        """A class has no code object, so take the latest statement of those that are most like it."""
        with contextlib.suppress(TypeError, OSError):
            self._read(inspect.getfile(kind))
        candidates = [
            Found(node, whole.file, whole.source)
            for whole in self._trees.values()
            if kind.__name__ in whole.source
            for node in ast.walk(whole.node)
            if isinstance(node, ast.ClassDef) and node.name == kind.__name__
        ]
        return min(reversed(candidates), key=lambda each: _differences(each, kind), default=None)

    def changers(self, name: str) -> tuple[bool, bool]:
        """Whether a function changes this variable, and whether a cell has, by itself or by calling one."""
        nodes = [each.node for each in self._statements() if name in each.source]
        functions = {node.name for node in nodes if isinstance(node, Definition) and _changes(node, name)}
        actions = self._actions()
        calls = (node for each in actions for node in ast.walk(each) if isinstance(node, ast.Call))
        calls_one = any(getattr(call.func, "id", "") in functions for call in calls)
        return bool(functions), calls_one or any(_changes(each, name) for each in actions)

    def _actions(self) -> list[ast.AST]:
        """The top-level statements other than `def` and `class`."""
        return [each.node for each in self._statements() if not isinstance(each.node, Definition)]

    def _statements(self) -> Iterator[Found]:
        def inside(node: ast.AST) -> Iterator[ast.AST]:
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
                    yield from inside(child)
                elif isinstance(child, ast.stmt):
                    yield child

        for whole in list(self._trees.values()):
            yield from (Found(node, whole.file, whole.source) for node in inside(whole.node))

    def _read(self, file: str) -> Found | None:
        if file not in self._trees:
            source = "".join(linecache.getlines(file))
            with contextlib.suppress(SyntaxError, ValueError):
                self._trees[file] = Found(syntax.parse(source), file, source)
        return self._trees.get(file)


def is_installed(module: str) -> bool:
    """Whether another process of this environment can import it, from whatever folder."""
    top = module.partition(".")[0]
    if top in ("nbagent", *sys.stdlib_module_names) and top != "__main__":
        return True
    file = getattr(sys.modules.get(top), "__file__", None) or getattr(sys.modules.get(module), "__file__", "")
    return bool(_PACKAGES.search(file or "")) or str(file).startswith(sysconfig.get_path("stdlib"))


def bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, Definition):
        return [node.name]
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [each.asname or each.name.partition(".")[0] for each in node.names]
    return [
        each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
    ]


def called_name(call: ast.Call) -> str:
    """The last part of the function's name: `tool` for `nbagent.tool(...)`."""
    return ast.unparse(call.func).rpartition(".")[2]


def all_free_names(code: str) -> list[str]:
    now, later = free_names(code)
    return now + later


def free_names(code: str) -> tuple[list[str], list[str]]:
    """The globals that code needs in order to run, and those that its functions need once called."""
    now: list[str] = []
    later: list[str] = []

    def visit(table: symtable.SymbolTable, deferred: bool) -> None:
        for symbol in table.get_symbols():
            if symbol.is_declared_global() or (symbol.is_referenced() and symbol.is_global()):
                (later if deferred else now).append(symbol.get_name())
        for child in table.get_children():
            runs_later = child.get_type() == "function" and not child.get_name().endswith(("comp", "genexpr"))
            visit(child, deferred or runs_later)

    with syntax.warnings_as("ignore"):
        visit(symtable.symtable(code, "<export>", "exec"), False)
    return now, later


def hinted_names(code: str) -> list[str]:
    """Names in type hints that `free_names` misses: quoted, or shadowed by a field as in `date: date`."""

    def names(node: ast.AST | None) -> Iterator[str]:
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            with contextlib.suppress(SyntaxError, ValueError):
                yield from names(syntax.parse(node.value))
        elif isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith(("Literal", "Annotated")):
            yield from names(node.value)
            if isinstance(node.slice, ast.Tuple) and ast.unparse(node.value).endswith("Annotated"):
                yield from names(node.slice.elts[0])
        elif node is not None and not isinstance(node, ast.Call):
            for child in ast.iter_child_nodes(node):
                yield from names(child)

    hints = (
        getattr(node, "annotation", getattr(node, "returns", None)) for node in ast.walk(syntax.parse(code))
    )
    return [name for hint in hints for name in names(hint)]


def _stack() -> Iterator[types.FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def _is_library(frame: types.FrameType) -> bool:
    # The kernel's launcher calls itself `__main__` too, so its file decides.
    module = frame.f_globals.get("__name__") or ""
    return is_installed(module) or bool(_PACKAGES.search(frame.f_code.co_filename))


def _first_line(node: Any) -> int:
    return int(min(each.lineno for each in [node, *getattr(node, "decorator_list", ())]))


def _span(node: ast.AST) -> tuple[int | None, ...]:
    return tuple(getattr(node, name, 0) for name in ("lineno", "end_lineno", "col_offset", "end_col_offset"))


def _constants(node: ast.AST) -> list[object]:
    """The values of its literals. Docstrings are left out, since their indent does not matter."""
    docstrings = [each.value for each in ast.walk(node) if isinstance(each, ast.Expr)]
    return [
        each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and each not in docstrings
    ]


def _differences(found: Found, kind: type) -> int:
    """In how many members a `class` statement differs from the class."""
    members, body = vars(kind), found.node.body
    methods = [
        getattr(members.get(each.name), "__code__", None) for each in body if isinstance(each, Function)
    ]
    count = sum(1 for code in methods if code and code.co_filename != found.file)
    bound = {name for each in body for name in bound_by(each)}
    fields = {name for each in body if isinstance(each, ast.AnnAssign) for name in bound_by(each.target)}
    declared = set(getattr(kind, "__annotations__", ()))
    count += len(bound - fields - set(members)) + len(fields ^ declared)
    return count + len(set(getattr(kind, "__members__", ())) - bound)


def _changes(statement: ast.AST, name: str) -> bool:
    def root(node: ast.AST) -> str:
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return str(getattr(node, "id", ""))

    for node in ast.walk(statement):
        if isinstance(node, ast.Global) and name in node.names:
            return True
        is_written = not isinstance(getattr(node, "ctx", None), ast.Load)
        is_changed = is_written or getattr(node, "attr", "") in _MUTATORS.split()
        if isinstance(node, ast.Attribute | ast.Subscript) and is_changed and root(node) == name:
            return True
    return False
