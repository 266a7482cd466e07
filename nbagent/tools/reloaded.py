"""IPython 9's `%autoreload` puts new code into a function and leaves it its old annotations."""

from __future__ import annotations

import ast
import contextlib
import inspect
import sys
import tokenize
from typing import Any

from nbagent import syntax
from nbagent.tools import hints

_PATCHER = "IPython.extensions.deduperreload.deduperreload"


def with_current_hints(declared: dict[str, inspect.Parameter], target: Any) -> dict[str, inspect.Parameter]:
    """The parameters with the hints that the function's file has now, if it may have been patched."""
    function = inspect.unwrap(getattr(target, "__func__", target))
    if _PATCHER not in sys.modules or not inspect.isfunction(function) or hasattr(target, "__signature__"):
        return declared
    written = _written(function)
    if not written.keys() >= declared.keys():
        return declared
    current = dict(declared)
    for name, parameter in declared.items():
        node = written[name]
        with contextlib.suppress(Exception):
            hint = hints.resolved(ast.unparse(node), function.__globals__) if node else parameter.empty
            current[name] = parameter.replace(annotation=hint)
    return current


def _written(function: Any) -> dict[str, ast.expr | None]:
    """Each parameter's annotation, for a function of the user's own module."""
    file = function.__globals__.get("__file__")
    if not file or function.__module__ == "__main__" or hints.is_installed(function.__module__ or ""):
        return {}
    try:
        with tokenize.open(file) as source:
            node: Any = syntax.parse(source.read())
        for name in function.__qualname__.split("."):
            node = [each for each in node.body if getattr(each, "name", None) == name][-1]
        return {each.arg: each.annotation for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    except (OSError, SyntaxError, ValueError, IndexError, AttributeError):
        return {}
