"""What a piece of code would do to variables, as far as reading it can tell."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Container, Iterator, Mapping

from nbagent import syntax

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPOUND = (ast.For, ast.AsyncFor, ast.While, ast.With, ast.AsyncWith, ast.If, ast.Try, ast.Match)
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
    targets: list[ast.expr] = []
    for node in _at_top_level(tree):
        match node:
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store() | ast.Del()):
                targets.append(node)
            case ast.AugAssign(target):
                targets.append(target)
            case ast.Expr(ast.Call(ast.Attribute(owner, method))):
                if method in _changing_methods(variables.get(_root(owner) or "")):
                    targets.append(owner)
            case ast.Call(ast.Attribute(owner), _, keywords) if any(map(_is_inplace, keywords)):
                targets.append(owner)
    return list(dict.fromkeys(filter(None, map(_root, targets))))


def changed_before_assigned(tree: ast.Module, variables: Mapping[str, object]) -> set[str]:
    found, bound = set[str](), set[str]()
    for statement in tree.body:
        found |= set(changed_in_place(statement, variables)) - bound
        bound.update(assigned(statement))
    return found


def up_to(code: str, python: str, line: int, *, raised: str = "") -> str:
    """The statements of the code that had ended when it stopped in this line of its form as `python`.

    A loop or a block that `raised` that exception has done part of its work, so it stays, with a handler.
    """
    statements = parsed(python).body
    at = next((at for at, each in enumerate(statements) if line <= (each.end_lineno or 0)), len(statements))
    # IPython turns each magic into one line of Python, and leaves out blank lines at the start.
    lines = code.strip("\n").rstrip().split("\n")
    if len(lines) != len(python.rstrip().split("\n")):
        lines = python.split("\n")
    ended = [each.end_lineno or 0 for each in statements[:at] if (each.end_lineno or 0) < line]
    kept = lines[: max(ended, default=0)]
    if raised and statements[at:] and isinstance(broken := statements[at], _COMPOUND):
        block = textwrap.indent(ast.unparse(broken), "    ")
        kept += ["try:", block, f"except {raised}:", "    pass  # It stopped here."]
    return "\n".join(kept)


def _at_top_level(node: ast.AST) -> Iterator[ast.AST]:
    """Without the insides of definitions, and the variables of comprehensions."""
    yield node
    if not isinstance(node, (*_SCOPES, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            yield from _at_top_level(child)


def _changing_methods(value: object) -> Container[str]:
    library = str(type(value).__module__).partition(".")[0].lstrip("_")
    return _CHANGING_IN_TABLES.get(library, _CHANGING_METHODS)


def _is_inplace(keyword: ast.keyword) -> bool:
    return keyword.arg == "inplace" and getattr(keyword.value, "value", True) is not False


def _root(node: ast.expr) -> str | None:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
