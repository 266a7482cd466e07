"""Changed texts as edits to the cells that hold them."""

from __future__ import annotations

import ast
import inspect
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from nbagent import host, syntax
from nbagent.errors import AgentError
from nbagent.lab.improve.docstrings import reworded
from nbagent.lab.improve.texts import SYSTEM, Change
from nbagent.tools.definition import Tool
from nbagent.tools.descriptions import tool_of
from nbagent.tools.signature import innermost
from nbagent.wording import plural

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# `%config NBAgent.system = "..."` is an assignment but for its first word. Other magics are not Python.
_CONFIG = re.compile(r"^%config ", re.MULTILINE)
_MAGIC = re.compile(r"^([ \t]*)[%!]", re.MULTILINE)
_NOT_PYTHON = re.compile(r"\s*%%(?!(agent_tools|time|capture)\b)")
_SYSTEM_CELL = re.compile(r"(\s*%%agent_system\b[^\n]*\n)(.*)", re.DOTALL)


def offer(changes: Mapping[str, Change], tools: Mapping[str, Tool]) -> None:
    """Show each edit under its cell, for the person to accept or reject."""
    surroundings = host.current()
    if not (changes and surroundings.has_editor):
        return
    try:
        cells = surroundings.code_cells()
        edited, left = edit(cells, changes, tools)
        for id, source in edited.items():
            surroundings.propose(id, cells[id], source)
    except AgentError as error:
        surroundings.remark(f"The changes could not all be offered as edits. {error}")
        return
    if edited:
        surroundings.remark(
            f"The changes are offered as edits under {plural(len(edited), 'cell')}. After you accept one, "
            "run its cell again, and any that makes an Agent from it."
        )
    if left:
        surroundings.remark(
            f"These have no single place in the cells, so copy them by hand: {', '.join(left)}."
        )


def edit(
    cells: Mapping[str, str], changes: Mapping[str, Change], tools: Mapping[str, Tool]
) -> tuple[dict[str, str], list[str]]:
    """The new source of each cell that changes, and the names of the texts that have no sure place."""
    sources, left = dict(cells), []
    for name, change in changes.items():
        if name == SYSTEM:
            found = _as_system_prompt(sources, change)
        else:
            found = _as_description(sources, tools[tool_of(name)], name.partition(".")[2], change)
        if len(found) == 1:
            sources.update(found)
        else:
            left.append(name)
    return {id: source for id, source in sources.items() if source != cells[id]}, left


def _as_system_prompt(sources: Mapping[str, str], change: Change) -> list[tuple[str, str]]:
    """An edit for each `%%agent_system` cell and each literal that holds the old one."""
    found = []
    for id, source in sources.items():
        if (cell := _SYSTEM_CELL.fullmatch(source)) and cell[2].strip() == change.before:
            found.append((id, cell[1] + change.after))
        for node in _strings(_parsed(source), change.before):
            found.append((id, _with(source, node, _literal(change.after))))
    return found


def _as_description(
    sources: Mapping[str, str], tool: Tool, parameter: str, change: Change
) -> list[tuple[str, str]]:
    """An edit for each definition that could be the tool's."""
    function = inspect.unwrap(innermost(tool.function)[0])
    if getattr(function, "__module__", None) != "__main__":
        return []
    found = []
    for id, source in sources.items():
        for node in ast.walk(_parsed(source)):
            is_it = isinstance(node, _Function) and node.name == getattr(function, "__name__", None)
            if is_it and (edited := _in_definition(source, node, tool, parameter, change)):
                found.append((id, edited))
    return found


def _in_definition(source: str, node: Any, tool: Tool, parameter: str, change: Change) -> str | None:
    """`@tool(description=...)` and `Annotated[...]` come before the docstring, as they do for the model."""
    if parameter:
        declared = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
        if parameter not in [each.arg for each in declared]:
            return None
        places = [each for each in declared if each.arg == parameter]
    else:
        places = [each for each in ast.walk(ast.Module(node.decorator_list, [])) if _is_description(each)]
    if literals := [found for place in places for found in _strings(place, change.before)]:
        return _with(source, literals[0], _literal(change.after))
    if not parameter and (places or tool.inner_agent):
        return None

    first, old = node.body[0], ast.get_docstring(node)
    new = reworded(old or "", parameter, change.before, change.after)
    indent = _lines(source)[first.lineno - 1][: first.col_offset].decode()
    if new is None or indent.strip():  # The body may be on the line of its `def`.
        return None
    if old is not None:
        return _with(source, first, _docstring(new, indent))
    lines = _lines(source)
    start = min(each.lineno for each in (first, *getattr(first, "decorator_list", ())))
    lines.insert(start - 1, f"{indent}{_docstring(new, indent)}\n".encode())
    return b"".join(lines).decode()


def _is_description(node: ast.AST) -> bool:
    return isinstance(node, ast.keyword) and node.arg == "description"


def _parsed(source: str) -> ast.AST:
    """Every node is where it is in the source. A cell that cannot be read has none."""
    for code in (source, _MAGIC.sub(r"\1pass #", _CONFIG.sub("_config.", source))):
        try:
            return syntax.parse("" if _NOT_PYTHON.match(source) else code)
        except (SyntaxError, ValueError):
            continue
    return syntax.parse("")


def _strings(tree: ast.AST, text: str) -> Iterator[ast.Constant]:
    """The literals that hold this text, other than the pieces of an f-string."""
    nodes = list(ast.walk(tree))
    pieces = [piece for node in nodes if isinstance(node, ast.JoinedStr) for piece in node.values]
    for node in nodes:
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in pieces
        if is_text and text and vars(node)["value"].strip() == text.strip():
            yield node  # type: ignore[misc]


def _with(source: str, node: Any, code: str) -> str:
    """The source with this code in place of the node, whose columns count bytes."""
    lines = _lines(source)
    head: bytes = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
    tail: bytes = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
    return head.decode() + code + tail.decode()


def _lines(source: str) -> list[bytes]:
    return source.encode().splitlines(keepends=True)


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _docstring(text: str, indent: str) -> str:
    first, *rest = re.sub(r'"(?=""|\Z)', r'\\"', text.replace("\\", "\\\\")).split("\n")
    lines = [first, *(indent + line if line else "" for line in rest), *([indent] if rest else [])]
    return '"""' + "\n".join(lines) + '"""'
