"""The exported module: the code of an agent, and a record of what it lacks."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from nbagent.lab.export import agents, layout, stamps
from nbagent.lab.export.collecting import Collector, Piece
from nbagent.lab.export.sources import all_free_names
from nbagent.lab.export.values import NotCarried
from nbagent.settings import HasSettings, Settings
from nbagent.tools.definition import Tool
from nbagent.tools.toolkit import Toolkit

_MAIN = '''\
def {main}() -> None:
    """Answer the question on the command line. At a terminal, guarded calls are put to you."""
    if len({sys}.argv) < 2:
        {sys}.exit(f'Usage: python {{{sys}.argv[0]}} "question"')

    def ask(pending):
        return {input}(f"{{pending.question}} ")

    try:
        result = {agent}.run(" ".join({sys}.argv[1:]){waiting})
    except {AgentError} as error:
        {sys}.exit(f"{{error.__class__.__name__}}: {{error}}")
    print(result.text)
    if result.status != "done":
        {sys}.exit(result.reason)


if __name__ == "__main__":
    {main}()
'''


class Module:
    """The exported file. `settings` are what its agent will have, without whatever could not be carried.

    `variables` are the objects that tools were handed by name.
    """

    def __init__(self, collector: Collector, original: Settings, variables: Mapping[str, object]) -> None:
        self.collector = collector
        self._missing: dict[str, str] = {}
        self._used: list[str] = []
        self._tool_names: dict[Tool, list[str]] = {}
        self.name, self._system = collector.free("agent"), collector.free("SYSTEM")
        self.keywords = self._connection(original)
        self.keywords["tools"], toolkit = self.tools(original.tools)
        carried: dict[str, Any] = {}
        for name, value in agents.settings(original).items():
            if (code := self.setting(name, value)) is not None:
                self.keywords[name], carried[name] = code, value
        if "system" in carried:
            carried["system"] = collector.secrets.mask(carried["system"])
        self.variables = {name: value for name, value in variables.items() if self._variable(name, value)}
        if names := [name for name in variables if name in collector.pieces]:
            self.keywords["namespace"] = layout.dict_of((layout.string(name), name) for name in names)
        shipped = HasSettings(original.model, tools=toolkit, namespace=self.variables, **carried)
        self.settings = Settings.of(shipped)

    @property
    def pieces(self) -> dict[str, Piece]:
        return self.collector.needed(self._used)

    @property
    def missing(self) -> dict[str, str]:
        of_pieces = {name: why for each in self.pieces.values() for name, why in each.missing.items()}
        return of_pieces | self._missing

    def setting(self, name: str, value: Any) -> str | None:
        """The code of a setting's value, or `None` if it cannot be carried."""
        if name == "state" and getattr(value, "__module__", "").startswith("nbagent."):
            self._missing["--vars"] = "it describes the kernel's variables"
            return None
        if name == "system" and value and (masked := self.collector.secrets.mask(value)) != value:
            self._missing["[redacted]"] = "a secret inside a longer text is masked"
            value = masked
        try:
            code = self.collector.expression(value)
        except (NotCarried, RecursionError) as error:
            held = self.collector.variable(value)
            self._missing[f"{held}, given as {name}=" if held else f"{name}="] = str(error)
            return None
        return self._taken(name, code)

    def tools(self, toolkit: Toolkit) -> tuple[str, Toolkit]:
        """The code of `tools=`, and the tools that it gives."""
        listed, carried = [], Toolkit()
        for item in agents.members(toolkit):
            try:
                listed.append(self._taken("tools", agents.member(self.collector, item)))
            except (NotCarried, RecursionError) as error:
                kind = "tool" if isinstance(item, Tool) else "toolkit"
                self._missing[f"the {kind} {self.collector.variable(item) or item.name}".strip()] = str(error)
                continue
            carried.add(item)
            for each in [item] if isinstance(item, Tool) else item:
                # Where a tool has a name in the module, it needs only what that name does.
                own = [name for name, piece in self.collector.pieces.items() if piece.value is each.function]
                self._tool_names[each] = own if own and each is not item else all_free_names(listed[-1])
        return layout.list_of(listed), carried

    def needs_of(self, tool: Tool) -> Iterable[Piece]:
        for each, names in self._tool_names.items():
            if each.function == tool.function:
                return self.collector.needed(names).values()
        return []

    def text(self, file: str) -> str:
        collector, keywords = self.collector, dict(self.keywords)
        name_of_main = collector.free("main")
        name_of_sys = collector.imported("sys")
        error = collector.imported("nbagent", "AgentError")
        ask = "input" if collector.free("input") == "input" else collector.imported("builtins", "input")
        waiting = (
            "" if "wait_for" in keywords else f", wait_for=ask if {name_of_sys}.stdin.isatty() else False"
        )
        main = _MAIN.format(
            main=name_of_main, agent=self.name, sys=name_of_sys, AgentError=error, input=ask, waiting=waiting
        )
        blocks = []
        if "system" in keywords:
            blocks.append(f"{self._system} = {keywords['system']}")
            keywords["system"] = self._system
        model = [keywords.pop("model")] if "model" in keywords else []
        agent = layout.call(collector.imported("nbagent", "Agent"), *model, **keywords)
        blocks += [f"{self.name} = {agent}", main]
        self._used += [name for block in blocks for name in all_free_names(block)]
        pieces = self.pieces.values()
        head = [f'# {stamps.BLANK}\n"""An agent, exported by nbagent. Run it as: python {file} QUESTION"""']
        if missing := self.missing:
            lines = (layout.comment(f"- {name}: {why}.") for name, why in missing.items())
            head.append("\n".join(["# Not carried:", *lines]))
        if collector.sources.defers_annotations:
            head.append("from __future__ import annotations")
        head += _import_blocks(line for each in pieces if each.is_import for line in each.code.split("\n"))
        return _joined([*head, *(each.code for each in pieces if not each.is_import), *blocks])

    def _connection(self, original: Settings) -> dict[str, str]:
        try:
            keywords = agents.connection(
                self.collector, original.model, original.model_made_from, self._missing
            )
        except (NotCarried, RecursionError) as error:
            name = self.collector.variable(original.model) or original.model.name
            self._missing[f"the model {name}"] = (
                f"{error}, so the module uses NBAGENT_MODEL or the default model"
            )
            return {}
        if original.window:
            keywords["window"] = str(original.window)
        return {name: self._taken(name, code) for name, code in keywords.items()}

    def _variable(self, name: str, value: object) -> bool:
        """Define it in the module, and say whether its value could be carried."""
        try:
            if not name.isidentifier():
                raise NotCarried("its name is not a variable's")
            self._used.append(name)
            return name not in self.collector.define(name, value).missing
        except NotCarried as error:
            self._missing[name] = str(error)
            return False

    def _taken(self, name: str, code: str) -> str:
        """Take the secrets out of a keyword's code, and add the names that it uses to the module."""
        code = self.collector.scrubbed(f"{name} = {code}", self._missing).removeprefix(f"{name} = ")
        self._used += all_free_names(code)
        return code


def _import_blocks(lines: Iterable[str]) -> list[str]:
    """The standard library's imports and then the others, sorted, with one line for each module."""
    plain: set[str] = set()
    named: dict[str, set[str]] = {}
    for line in lines:
        if line.startswith("from "):
            named.setdefault(line.split()[1], set()).add(line.partition(" import ")[2])
        else:
            plain.add(line)
    merged = sorted(plain)
    for module, names in sorted(named.items()):
        flat = f"from {module} import {', '.join(sorted(names))}"
        wrapped = layout.bracketed(f"from {module} import (", sorted(names), ")")
        merged.append(flat if len(flat) <= 88 else wrapped)
    standard = [line for line in merged if line.split()[1].partition(".")[0] in sys.stdlib_module_names]
    others = [line for line in merged if line not in standard]
    return ["\n".join(group) for group in (standard, others) if group]


def _joined(blocks: list[str]) -> str:
    is_definition = [block.startswith(("def ", "async def ", "class ", "@")) for block in blocks]
    gaps = ["\n\n\n" if before or after else "\n\n" for before, after in itertools.pairwise(is_definition)]
    return "".join(block + gap for block, gap in zip(blocks, [*gaps, ""], strict=True))
