"""The user's own cells with nbagent taken out: its magics, its imports, and what cannot run without them."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from nbagent.lab.analysis.stand_ins import STAND_INS
from nbagent.lab.analysis.work import Piece, Work, Writer
from nbagent.tools.effects import assigned, parsed
from nbagent.wording import first

_PACKAGE = "nbagent"
_TOOL, _LAST = "nbagent.tool", "nbagent.last"
_OUR_MAGIC = re.compile(r"(pinfo2? %*)?agent(_tools|_system)? |((re|un)?load_ext nbagent|config NBAgent)\b")
# The bodies of these cell magics are Python.
_WRAPPER = re.compile(r"(?:[ \t]*(?:#.*)?\n)*%%(agent_tools|time|timeit|capture|prun)\b.*\n")
# A line, or a magic with the lines that continue it.
_LINE = re.compile(r"([ \t]*(?:\w+ *= *)?[%!](?:.*\\\n)*.*|.*)\n")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


@dataclass(slots=True)
class _Edit:
    """From and to a line and a byte in it, as `ast` counts them."""

    start: tuple[int, int]
    end: tuple[int, int]
    text: str


@dataclass(slots=True)
class _Found:
    edits: list[_Edit] = field(default_factory=list)
    stand_ins: dict[str, None] = field(default_factory=dict)


class Stripper:
    """Give it the cells in order. `left_out` has the statements that did more than set nbagent up.

    `results` has the variables that hold a run's result, and `latest` is what `nbagent.last()` would give.
    """

    def __init__(self, writer: Writer, as_python: Callable[[str], str]) -> None:
        self.left_out: list[str] = []
        self.results: dict[str, Work] = {}
        self.latest: Work | None = None
        self._writer = writer
        self._as_python = as_python
        # The names that depend on nbagent, each with its dotted name if it was imported.
        self._ours: dict[str, str] = {}

    def lose(self, name: str) -> None:
        """This variable will not exist."""
        self._ours[name] = ""
        self.results.pop(name, None)

    def stripped(self, source: str) -> str:
        wrapper = _WRAPPER.match(source)
        head = wrapper[0] if wrapper and wrapper[1] != "agent_tools" else ""
        body = source[wrapper.end() if wrapper else 0 :].replace("\r\n", "\n").strip("\n").rstrip()
        python = self._as_python(body).rstrip()
        found = _Found()
        self._block(parsed(python).body, found, may_be_empty=True)
        if not found.edits:
            return head + body if wrapper else source
        code = "\n\n\n".join(filter(None, [*found.stand_ins, _edited(body, python, found.edits)]))
        return code and head + code

    def strip(self, piece: Piece) -> None:
        """The agent's code may rest on what is left out too: a tool that runs an agent, or a result."""
        left_out = len(self.left_out)
        piece.code = self.stripped(piece.code)
        if len(self.left_out) > left_out:
            piece.outputs, piece.is_whole = (), False
            for name in piece.variables:
                self.lose(name)
        else:
            for name in piece.variables:
                self._ours.pop(name, None)

    def _block(self, statements: Sequence[ast.stmt], found: _Found, *, may_be_empty: bool = False) -> None:
        dropped = [each for each in statements if not self._statement(each, found)]
        for each in dropped:
            shares_line = sum(each.lineno in (s.lineno, s.end_lineno) for s in statements) > 1
            is_needed = shares_line or (not may_be_empty and len(dropped) == len(statements))
            start = min([each.lineno, *(d.lineno for d in getattr(each, "decorator_list", ()))])
            if is_needed:
                found.edits.append(_Edit((start, each.col_offset), _end(each), "pass"))
            else:
                found.edits.append(_Edit((start, 0), (_end(each)[0] + 1, 0), ""))

    def _statement(self, node: ast.stmt, found: _Found) -> bool:
        """Whether it stays. Nothing is added to `found` for one that does not."""
        if isinstance(node, ast.Import | ast.ImportFrom):
            return self._import(node, found)
        if isinstance(node, ast.Assign) and (work := self._work(node.value)):
            for name in assigned(node):
                self.lose(name)
                self.results[name] = work
            return False
        own = _Found()
        blocks = [] if isinstance(node, _DEFINITIONS) else list(_blocks(node))
        inner = {id(each) for block in blocks for each in block}
        if not self._mend(node, own, inner, _locals(node)):
            for name in assigned(node):
                self.lose(name)
            if not _is_our_magic(getattr(node, "value", None)):
                if not any(self._work(each) for each in ast.walk(node) if isinstance(each, ast.expr)):
                    self.latest = None  # It may have run an agent.
                heading = next(line for line in ast.unparse(node).split("\n") if not line.startswith("@"))
                self.left_out.append(first(heading, 80))
            return False
        for name in [] if blocks else assigned(node):
            self._ours.pop(name, None)
            self.results.pop(name, None)
        found.edits += own.edits
        found.stand_ins |= own.stand_ins
        for block in blocks:
            self._block(block, found)
        return True

    def _import(self, node: ast.Import | ast.ImportFrom, found: _Found) -> bool:
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        others = []
        for alias in node.names:
            dotted, name = prefix + alias.name, alias.asname or alias.name.partition(".")[0]
            if dotted == f"{_PACKAGE}.*":
                self._ours |= {each: prefix + each for each in sys.modules[_PACKAGE].__all__}
            elif dotted.partition(".")[0] == _PACKAGE:
                self._ours[name] = dotted if prefix or alias.asname else _PACKAGE
            else:
                others.append(alias)
                self._ours.pop(name, None)
        if others and others != node.names:
            found.edits.append(_Edit(_start(node), _end(node), ast.unparse(ast.Import(others))))
        return bool(others)

    def _mend(self, node: ast.AST, found: _Found, skipped: set[int], own: set[str]) -> bool:
        """Add the edits that free this code of nbagent. False if none can. `own` are its local names."""
        if isinstance(node, ast.expr):
            if _is_our_magic(node):
                return False
            if (text := self._replacement(node, found)) is not None:
                found.edits.append(_Edit(_start(node), _end(node), text))
                return True
            if isinstance(node, ast.Name):
                return node.id not in self._ours or node.id in own or isinstance(node.ctx, ast.Store)
            if isinstance(node, ast.Call) and node.args and self._dotted(node.func) == _TOOL:
                opening, closing = (
                    ("", "") if isinstance(node.args[0], ast.Name | ast.Attribute) else ("(", ")")
                )
                found.edits.append(_Edit(_start(node), _start(node.args[0]), opening))
                found.edits.append(_Edit(_end(node.args[0]), _end(node), closing))
                return self._mend(node.args[0], found, skipped, own)
        marks = [
            each
            for each in getattr(node, "decorator_list", ())
            if self._dotted(getattr(each, "func", each)) == _TOOL
        ]
        found.edits += [_Edit((each.lineno, 0), (_end(each)[0] + 1, 0), "") for each in marks]
        children = (each for each in ast.iter_child_nodes(node) if id(each) not in skipped)
        return all(self._mend(each, found, skipped, own) for each in children if each not in marks)

    def _replacement(self, node: ast.expr, found: _Found) -> str | None:
        name = self._dotted(node).removeprefix(f"{_PACKAGE}.")
        if name in STAND_INS:
            found.stand_ins[STAND_INS[name]] = None
            return name
        match node:
            case ast.Attribute(owner, "text") if work := self._work(owner):
                return repr(work.answer)
            case ast.Attribute(
                ast.Subscript(ast.Attribute(owner, "tool_calls"), index), "value" | "expression"
            ):
                piece = _call_at(self._work(owner), index)
                return self._writer.variable_for(piece) if piece and piece.last_expression else None
        return None

    def _work(self, node: ast.expr) -> Work | None:
        if isinstance(node, ast.Name):
            return self.results.get(node.id)
        return self.latest if isinstance(node, ast.Call) and self._dotted(node.func) == _LAST else None

    def _dotted(self, node: ast.expr) -> str:
        """The full name of something that was imported from nbagent."""
        if isinstance(node, ast.Attribute):
            return (owner := self._dotted(node.value)) and f"{owner}.{node.attr}"
        return self._ours.get(node.id, "") if isinstance(node, ast.Name) else ""


def _call_at(work: Work | None, index: ast.expr) -> Piece | None:
    try:
        return work.calls[int(ast.unparse(index))] if work else None
    except (ValueError, IndexError):
        return None


def _is_our_magic(node: ast.AST | None) -> bool:
    match node:
        case ast.Call(ast.Attribute(attr="run_line_magic" | "run_cell_magic"), [name, line, *_]):
            words = (str(each.value) for each in (name, line) if isinstance(each, ast.Constant))
            return bool(_OUR_MAGIC.match(" ".join(words) + " "))
    return False


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for name in _BLOCKS:
        block = getattr(node, name, None)
        if block and isinstance(block[0], ast.stmt):
            yield block
        elif block:
            yield from (each.body for each in block)


def _locals(node: ast.stmt) -> set[str]:
    names: set[str] = set()
    for each in ast.walk(node):
        if isinstance(each, ast.arg):
            names.add(each.arg)
        elif isinstance(each, ast.comprehension):
            names.update(assigned(each.target))
        elif isinstance(each, _DEFINITIONS):
            names.update(name for statement in each.body for name in assigned(statement))
    return names


def _start(node: ast.stmt | ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: ast.stmt | ast.expr) -> tuple[int, int]:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def _edited(text: str, python: str, edits: list[_Edit]) -> str:
    """The places are those in `python`, which IPython made of `text`.

    It turns each magic into one line, so the user's own spelling can usually stay.
    """
    typed, translated = _LINE.findall(f"{text}\n"), python.split("\n")
    if len(typed) != len(translated) or text[0].isspace():
        typed = translated
    touched = {place[0] for each in edits for place in (each.start, each.end) if place[1]}
    lines = [f"{(translated if at + 1 in touched else typed)[at]}\n".encode() for at in range(len(typed))]
    starts = [0]
    for line in lines:
        starts.append(starts[-1] + len(line))
    data = b"".join(lines)
    for edit in sorted(edits, key=lambda each: each.start, reverse=True):
        start, end = (starts[line - 1] + column for line, column in (edit.start, edit.end))
        data = data[:start] + edit.text.encode() + data[end:]
    return data.decode().strip("\n")
