"""What a piece of code would do to variables, as far as reading it can tell."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence

from nbagent import syntax

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPOUND = (ast.For, ast.AsyncFor, ast.While, ast.With, ast.AsyncWith, ast.If, ast.Try, ast.Match)
# The last argument of these magics is Python, which runs among the same variables.
_WRAPPING_MAGICS = ("time", "capture", "prun")
# These change a list, a dict, a set or an array.
_CHANGING_METHODS = frozenset(
    {"append", "extend", "insert", "remove", "pop", "popitem", "clear", "update", "setdefault", "add"}
    | {"discard", "sort", "reverse", "fill"}
)
# In these libraries most methods of those names give a new table. By library, the ones that do not.
_CHANGING_IN_TABLES = {
    "pandas": {"insert", "pop", "update"},
    "polars": {"append", "extend"},
    "duckdb": set[str](),
}


def parsed(source: str) -> ast.Module:
    """Empty for what is not Python."""
    try:
        return syntax.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def assigned(tree: ast.AST) -> list[str]:
    """The global names that it binds or deletes, in order."""
    names = []
    for node in _at_top_level(tree):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                names.append(name)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                names.append(name)
            case ast.alias(name, asname):
                names.append(asname or name.partition(".")[0])
    names += [name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names]
    return list(dict.fromkeys(names))


def changed_in_place(tree: ast.AST, variables: Mapping[str, object]) -> list[str]:
    """The names whose objects it writes into. What the functions that it calls do is not seen."""
    names = (each for name, reached in _writes(tree, variables) for each in (name, *reached))
    return list(dict.fromkeys(names))


def changed_before_assigned(tree: ast.Module, variables: Mapping[str, object]) -> set[str]:
    return {each for _, reached in _writes(tree, variables) for each in reached}


def up_to(code: str, python: str, place: tuple[int, int], *, raised: str = "") -> str:
    """The statements of the code that had ended when it stopped at this line and column of its `python` form.

    A loop or a block that `raised` that exception has done part of its work, so it stays, with a handler.
    """
    statements = parsed(python).body
    ended = [each for each in statements if _end(each) <= place]
    broken = next((each for each in statements if (each.lineno, each.col_offset) <= place < _end(each)), None)
    # IPython turns each magic into one line of Python, and leaves out blank lines, a margin and prompts.
    lines, translated = code.strip("\n").rstrip().split("\n"), python.rstrip().split("\n")
    if len(lines) != len(translated) or lines[0].startswith((" ", "\t", ">>>")):
        lines = translated
    line, column = _end(ended[-1]) if ended else (0, 0)
    kept = lines[:line]
    if broken and broken.lineno == line:  # As in `a = 1; 1 / 0`.
        kept[-1] = translated[line - 1].encode()[:column].decode()
    if raised and isinstance(broken, _COMPOUND):
        for call in exits(broken) if raised == "SystemExit" else ():
            make_sys_exit(call)
        block = textwrap.indent(ast.unparse(broken), "    ")
        kept += ["try:", block, f"except {raised}:", "    pass  # It stopped here."]
    return "\n".join(kept)


def exits(tree: ast.AST) -> Iterator[ast.Call]:
    """Its calls of `exit` and `quit`, which would shut a kernel down."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("exit" | "quit")):
                yield node


def make_sys_exit(call: ast.Call) -> None:
    function = syntax.expression("__import__('sys').exit")
    for node in ast.walk(function):
        ast.copy_location(node, call.func)
    call.func = function


def _writes(tree: ast.AST, variables: Mapping[str, object]) -> Iterator[tuple[str, list[str]]]:
    """For each write into an object: the name that it goes through, and the `variables` with that object."""
    # For each name that the code has bound by now, the variables whose objects it may have been given.
    bound: dict[str, list[str]] = {}
    given: dict[ast.expr, Sequence[ast.expr]] = {}

    def holders(name: str) -> list[str]:
        if name in bound:
            return bound[name]
        # Equal numbers and strings may be one object, and none of them can change.
        if isinstance(value := variables.get(name), Hashable):
            return []
        return [other for other, held in list(variables.items()) if held is value and type(other) is str]

    def value_of(name: str) -> object:
        return variables.get(next(iter(bound.get(name, ())), name))

    for node in _at_top_level(tree):
        match node:
            case ast.Assign(targets, value):
                given |= dict.fromkeys(targets, (value,))
            case ast.AugAssign(target):
                given[target] = [target]
            case ast.For(target, ast.List(items) | ast.Tuple(items)):
                given[target] = items
            case ast.Name(name, ast.Store()):
                sources = (each.id for each in given.get(node, ()) if isinstance(each, ast.Name))
                bound[name] = [each for source in sources for each in holders(source)]
        if through := _root(_written_into(node, value_of)):
            yield through, holders(through)


def _written_into(node: ast.AST, value_of: Callable[[str], object]) -> ast.expr | None:
    match node:
        case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
            return node
        case ast.AugAssign(target):
            return target
        case ast.Expr(ast.Call(ast.Attribute(owner, method))):
            if method in _changing_methods(value_of(_root(owner) or "")):
                return owner
        case ast.Call(ast.Attribute(owner), _, keywords) if any(map(_is_inplace, keywords)):
            return owner
    return None


def _at_top_level(node: ast.AST) -> Iterator[ast.AST]:
    """Without the insides of definitions, and the variables of comprehensions."""
    yield node
    children: Iterable[ast.AST]
    match node:
        case ast.Assign(targets, value):
            children = [value, *targets]
        case ast.Call(
            ast.Attribute(attr="run_line_magic" | "run_cell_magic"),
            [ast.Constant(magic), *_, ast.Constant(str(body))],
        ) if magic in _WRAPPING_MAGICS:
            children = parsed(body).body
        case _:
            children = () if isinstance(node, (*_SCOPES, ast.comprehension)) else ast.iter_child_nodes(node)
    for child in children:
        yield from _at_top_level(child)


def _end(node: ast.stmt) -> tuple[int, int]:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def _changing_methods(value: object) -> Container[str]:
    library = str(type(value).__module__).partition(".")[0].lstrip("_")
    return _CHANGING_IN_TABLES.get(library, _CHANGING_METHODS)


def _is_inplace(keyword: ast.keyword) -> bool:
    return keyword.arg == "inplace" and getattr(keyword.value, "value", True) is not False


def _root(node: ast.expr | None) -> str | None:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
