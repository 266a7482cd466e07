"""`--code`: the code of an answer, as a new cell that has not been run."""

from __future__ import annotations

import ast
import re

from nbagent import syntax
from nbagent.messages import Message
from nbagent.notebook.kernel import KernelState
from nbagent.results import RunResult

_BLOCK = re.compile(
    r"^ {0,3}(`{3,}|~{3,})[ \t]*(?:python3?|py|ipython)?[ \t]*\n(.*?)^ {0,3}\1", re.M | re.S | re.I
)
_ANY_BLOCK = re.compile(r"^ {0,3}(`{3,}|~{3,}).*?\n.*?^ {0,3}\1", re.M | re.S)


def offer(state: KernelState, prompt: Message, result: RunResult) -> None:
    if result.status != "done":
        return
    blocks = [block for each in _ANY_BLOCK.finditer(result.text) if (block := _BLOCK.match(each[0]))]
    if blocks or _is_python(result.text):
        code = "\n\n".join(block[2].rstrip() for block in blocks) if blocks else result.text.strip()
        _add(state, prompt, code)
    else:
        print("The answer holds no Python code, so no cell was added.")


def _add(state: KernelState, prompt: Message, code: str) -> None:
    """With the plugin, the cell takes the place of the one that this prompt added before."""
    if state.outlines.current():
        state.access.editor(prompt).insert("code", code, None)
    else:
        state.shell.set_next_input(code, replace=False)


def _is_python(text: str) -> bool:
    try:
        statements = syntax.parse(text).body
    except (SyntaxError, ValueError):
        return False
    # A one-word answer parses too.
    return not all(
        isinstance(each, ast.Expr) and isinstance(each.value, ast.Name | ast.Constant) for each in statements
    )
