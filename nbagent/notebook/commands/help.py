"""`%agent help`, made from the same tables that parse the magics."""

from __future__ import annotations

from nbagent.notebook.commands import COMMANDS, named
from nbagent.notebook.display.static import show
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import ASK, Parsed
from nbagent.render import elements, formats

_CELL_MAGICS = [
    ("%%agent [OPTIONS]", "Ask the model. The body is the prompt, and may name a {variable}."),
    ("%%agent_system [-c NAME]", "The body becomes the system prompt."),
    ("%%agent_tools", "Run the body, and register the functions that it defines."),
]
_CONFIG = ("%config NBAgent", "List the lasting settings.")


def help(state: KernelState, line: Parsed) -> None:
    chosen = {name: named(name) for name in line.words} or COMMANDS
    rows = [(f"%agent {name} {command.usage}".strip(), command.help) for name, command in chosen.items()]
    if line.words:
        heading, options = "Option", chosen[line.words[0]].options
    else:
        heading, options, rows = "Option of %%agent", ASK, [*_CELL_MAGICS, *rows, _CONFIG]
    tables = [(("Magic", "What it does"), rows)]
    if flags := [(f"{', '.join(each.flags)} {each.value}".strip(), each.help) for each in options]:
        tables.append(((heading, "What it does"), flags))
    text = "\n\n".join(formats.text_table(*table) for table in tables)
    html = "".join(
        elements.table(headers, [(elements.Html(elements.code(left)), right) for left, right in body])
        for headers, body in tables
    )
    show(state.shell, text, html, reference=True)
