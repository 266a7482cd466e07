"""`%agent help`, made from the same tables that parse the magics."""

from __future__ import annotations

from collections.abc import Iterable

from nbagent.notebook.commands import COMMANDS, named
from nbagent.notebook.display.static import show
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import ASK, Option, Parsed
from nbagent.render import elements, formats

_CELL_MAGICS = [
    ("%%agent [OPTIONS]", "Ask the model. The body is the prompt, and may name a {variable}."),
    ("%%agent_system [-c NAME]", "The body becomes the system prompt."),
    ("%%agent_tools", "Run the body, and register the functions that it defines."),
    ("%config NBAgent", "List the lasting settings."),
]


def help(state: KernelState, line: Parsed) -> None:
    chosen = {name: named(name) for name in line.words} or COMMANDS
    rows = [(f"%agent {name} {command.usage}".strip(), command.help) for name, command in chosen.items()]
    tables = [
        (("Magic", "What it does"), rows if line.words else [*_CELL_MAGICS[:3], *rows, _CELL_MAGICS[3]])
    ]
    if options := chosen[line.words[0]].options if line.words else ASK:
        tables.append((("Option" if line.words else "Option of %%agent", "What it does"), _rows(options)))
    text = "\n\n".join(formats.text_table(*table) for table in tables)
    html = "".join(
        elements.table(headers, [(elements.Html(elements.code(left)), right) for left, right in body])
        for headers, body in tables
    )
    show(state.shell, text, html, reference=True)


def _rows(options: Iterable[Option]) -> list[tuple[str, str]]:
    return [(f"{', '.join(each.flags)} {each.value}".strip(), each.help) for each in options]
