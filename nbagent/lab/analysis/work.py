"""The agent's work as code: what each exchange did, with handles as variables."""

from __future__ import annotations

import ast
import itertools
import textwrap
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nbagent.history.branch import PastCall, past_calls
from nbagent.history.handles import ANY_HANDLE, HANDLE
from nbagent.history.records import Node
from nbagent.lab.analysis import nodes
from nbagent.lab.analysis.calls import CallWriter
from nbagent.lab.analysis.deeds import Deed, deed_of
from nbagent.lab.export import layout
from nbagent.lab.export.values import NotCarried
from nbagent.messages import WHOLE_CALL, Attachment, Json, Message, Outcome
from nbagent.render.formats import visible
from nbagent.tools.definition import Tool
from nbagent.tools.effects import parsed
from nbagent.tools.handles_in_code import with_names

_NEVER_RAN = (Outcome.DENIED, Outcome.DECLINED, Outcome.UNKNOWN_TOOL)


@dataclass(slots=True, eq=False)
class Piece:
    """The code of one call, or of reading one table. It `needs` the variables of other pieces.

    Its value gets `variables` only once other code wants it, and would like the `name` of its handle.
    `trouble` says why it could not be written. One that is not `is_whole` lost statements, and has no value.
    """

    code: str
    outputs: Sequence[Json] = ()
    needs: list[Piece] = field(default_factory=list)
    name: str = ""
    variables: list[str] = field(default_factory=list)
    trouble: str = ""
    is_quiet: bool = False
    is_whole: bool = True
    may_fail: bool = False

    @property
    def source(self) -> str:
        """What reorders or hides text is made visible, so that the code is what the user reads."""
        return visible(self.assigned_to(self.variables)).strip("\n")

    @property
    def inline(self) -> str:
        """The source for a cell that it shares, where a cell magic cannot stand."""
        if not self.source.startswith("%%"):
            return self.source
        head, _, body = self.source.partition("\n")
        name, _, line = head.removeprefix("%%").partition(" ")
        return layout.call("get_ipython().run_cell_magic", *map(layout.string, (name, line, body)))

    def cell(self) -> Json:
        metadata = {"tags": [nodes.EXPECTS_ERROR]} if self.may_fail else {}
        return {**nodes.code(self.source, self.outputs), "metadata": metadata}

    @property
    def last_expression(self) -> ast.Expr | None:
        statements = parsed(_without_magics(self.code)).body if self.is_whole else []
        return statements[-1] if statements and isinstance(statements[-1], ast.Expr) else None

    def assigned_to(self, variables: Sequence[str]) -> str:
        if not variables or (last := self.last_expression) is None:
            return self.code
        lines = self.code.rstrip().split("\n")
        line, at = lines[last.lineno - 1].encode(), last.col_offset
        lines[last.lineno - 1] = f"{line[:at].decode()}{' = '.join(variables)} = {line[at:].decode()}"
        return "\n".join(lines if self.is_quiet else [*lines, variables[0]])


@dataclass(slots=True)
class Work:
    """One exchange. `parts` are its code and the model's words, in order. `calls` has each call's piece."""

    prompt: Message
    parts: list[Piece | str] = field(default_factory=list)
    calls: list[Piece | None] = field(default_factory=list)

    @property
    def pieces(self) -> list[Piece]:
        return [part for part in self.parts if isinstance(part, Piece)]

    @property
    def answer(self) -> str:
        return last if self.parts and isinstance(last := self.parts[-1], str) else ""


class Writer:
    """Give it the exchanges in the order in which their code is to run. No variable gets a `taken` name."""

    def __init__(
        self, namespace: Mapping[str, Any], taken: Container[str], tools: Callable[[], dict[str, Tool]]
    ) -> None:
        self.variables: set[str] = set()
        self._namespace = namespace
        self._taken = taken
        self._tools = tools
        self._by_handle: dict[tuple[str, str], Piece] = {}
        self._latest_named: dict[str, Piece] = {}

    def work(self, conversation: str, messages: Sequence[Message]) -> Work:
        work = Work(messages[0])
        chain = [Node(at, at - 1 if at else None, 0, each) for at, each in enumerate(messages)]
        calls = {each.node.id: each for each in past_calls(chain)}
        for at, message in enumerate(messages):
            if message.role == "assistant" and message.text.strip():
                work.parts.append(message.text)
            elif past := calls.get(at):
                pieces = list(self._pieces(conversation, past))
                work.parts += pieces
                work.calls.append(pieces[-1] if pieces and not self._is_agent(past) else None)
            work.parts += self._tables(conversation, message.files)
        return work

    def variable_for(self, piece: Piece) -> str:
        """A variable that holds its value by now.

        Each conversation has a `result_1`, so a piece whose name a later one has taken gets a second.
        """
        is_latest = self._latest_named.get(piece.name) is piece
        names = itertools.chain([piece.name], (f"{piece.name}_{number}" for number in itertools.count(2)))
        free = (name for name in names if name not in self._taken)
        name = next(free)
        if not is_latest:
            name = next(each for each in free if each in piece.variables or each not in self.variables)
        if name not in piece.variables:
            piece.variables.append(name)
        self.variables.add(name)
        return name

    def _name(self, piece: Piece, conversation: str, handle: str) -> None:
        piece.name = handle[1:]
        self._latest_named[piece.name] = piece
        self._by_handle[conversation, handle] = self._by_handle["", handle] = piece

    def _is_agent(self, past: PastCall) -> bool:
        return bool(deed_of(past, self._tools).inner)

    def _tables(self, conversation: str, files: Sequence[Attachment]) -> Iterator[Piece]:
        for file in files:
            for handle, code in file.loads:
                piece = Piece(f"import pandas\n\n{code}", is_quiet=True)
                if not code:
                    piece = _left_out(f"Reading {file.name}", "it was attached as bytes, and is in no file")
                self._name(piece, conversation, handle)
                self.variable_for(piece)
                yield piece

    def _pieces(self, conversation: str, past: PastCall) -> Iterator[Piece]:
        deed, result = deed_of(past, self._tools), past.result
        if deed.is_private:
            yield _left_out(f"The work of {past.call.name}", "it is private")
        elif deed.inner:
            yield from self.work(f"{conversation}.{past.call.name}", deed.inner).pieces
        elif deed.ran and result.outcome not in _NEVER_RAN and result.took_effect != "":
            needs: list[Piece] = []
            try:
                code = self._code(deed, past, lambda handle: self._variable_of(conversation, handle, needs))
                piece = Piece(code, deed.outputs, needs, may_fail=deed.has_broken_chart)
            except NotCarried as error:
                piece = _left_out(f"The call of {past.call.name}", str(error))
            self._name(piece, conversation, result.handle or "@call_result")
            if result.handle and deed.tool and not deed.tool.is_built_in and not piece.trouble:
                self.variable_for(piece)
            if piece.code.strip():
                yield piece

    def _variable_of(self, conversation: str, handle: str, needs: list[Piece]) -> str:
        """A fork, and an agent that is used as a tool, may name the handles of another conversation."""
        piece = self._by_handle.get((conversation, handle)) or self._by_handle.get(("", handle))
        if piece is None or piece.last_expression is None:
            raise NotCarried(f"it needs {handle}, which no code here makes{_way_back(handle)}")
        needs.append(piece)
        return self.variable_for(piece)

    def _code(self, deed: Deed, past: PastCall, variable_of: Callable[[str], str]) -> str:
        tool, result = deed.tool, past.result
        if tool is None:
            raise NotCarried("that tool is gone; run the cell that adds it")
        if tool.inner_agent:
            raise NotCarried("the work of an agent is not kept over a restart")
        broke_off = result.is_error and result.took_effect != WHOLE_CALL
        if tool.is_built_in:
            if tool.as_code is None:  # It only reads.
                return ""
            code = (result.took_effect or "") if broke_off else tool.as_code(deed.args)
            # In a command, or in code that parses, `@file_cache` is no handle.
            if not tool.runs or parsed(code).body:
                return code
            return with_names(code, {each[0] for each in ANY_HANDLE.finditer(code)}, variable_of)
        if result.outcome == Outcome.INTERRUPTED:
            raise NotCarried("it was interrupted")
        writer = CallWriter(self._namespace, variable_of)
        code = writer.call(tool, deed.args)
        if broke_off:
            handler = "except Exception as error:  # It failed, perhaps with part of its work done."
            code = f"try:\n{textwrap.indent(code, '    ')}\n{handler}\n    print(error)"
        return "\n\n".join([*writer.setup, code])


def with_needs(pieces: Sequence[Piece], among: Sequence[Piece]) -> list[Piece]:
    """These pieces and all that they need, in the order of `among`."""
    wanted = set(pieces)
    for piece in reversed(among):
        if piece in wanted:
            wanted.update(piece.needs)
    return [piece for piece in among if piece in wanted]


def _way_back(handle: str) -> str:
    return "" if HANDLE.fullmatch(handle) else "; run the prompt that attached its file again"


def _left_out(what: str, why: str) -> Piece:
    trouble = f"{what} is left out: {why}."
    return Piece(nodes.comment(trouble), trouble=trouble)


def _without_magics(code: str) -> str:
    """With the same lines and columns, as far as finding the last expression needs."""
    if parsed(code).body:
        return code
    lines = code.split("\n")
    return "\n".join(
        line[: -len(line.lstrip())] + "_" if line.lstrip().startswith(("%", "!")) else line for line in lines
    )
