"""`%agent help`, made from the same tables that parse the magics."""

from __future__ import annotations

from nbagent.notebook.commands import COMMANDS, named
from nbagent.notebook.display.static import show
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import ASK, Parsed
from nbagent.render import elements, formats

_CELL_MAGICS = [
    (
        "%%agent [OPTIONS] [TEXT]",
        "Ask the model. The text and the body are the prompt, which may name a {variable}.",
    ),
    ("%%agent_system [-c NAME]", "The body becomes the system prompt."),
    ("%%agent_tools", "Run the body, and register the functions that it defines."),
]
_CONFIG = ("%config NBAgent", "List the lasting settings.")


def help(state: KernelState, line: Parsed) -> None:
    tables = _tables(line.words)
    text = "\n\n".join(formats.text_table(*table) for table in tables)
    html = "".join(
        elements.table(headers, [(elements.Html(elements.code(left)), right) for left, right in body])
        for headers, body in tables
    )
    show(state.shell, text, html, reference=True)


def docstring() -> str:
    """What `%%agent?` and `%agent?` show: the same tables, with the options first."""
    tables = (formats.text_table(*table) for table in reversed(_tables([])))
    return "\n\n".join(["Ask a model, with the notebook's functions as its tools.", *tables])


def _tables(names: list[str]) -> list[tuple[tuple[str, str], list[tuple[str, str]]]]:
    """The headers and rows for the named command, or with no name, for everything."""
    chosen = {name: named(name) for name in names} or COMMANDS
    rows = [(f"%agent {name} {command.usage}".strip(), command.help) for name, command in chosen.items()]
    if names:
        heading, options = "Option", chosen[names[0]].options
    else:
        heading, options, rows = "Option of %%agent", ASK, [*_CELL_MAGICS, *rows, _CONFIG]
    tables = [(("Magic", "What it does"), rows)]
    if flags := [(f"{', '.join(each.flags)} {each.value}".strip(), each.help) for each in options]:
        tables.append(((heading, "What it does"), flags))
    return tables
