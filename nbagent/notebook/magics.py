"""The magics. Each reads its line and calls a command. Our own errors come out as one line."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_cell_magic, magics_class, no_var_expand

from nbagent.errors import AgentError, ConfigError, FileError
from nbagent.notebook import commands, prompt_cell
from nbagent.notebook.display.static import show
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import CONVERSATION, parse
from nbagent.render.outputs import plain


def _reference() -> str:
    from nbagent.notebook.commands.help import docstring

    return docstring()


@magics_class
class AgentMagics(Magics):
    def __init__(self, state: KernelState) -> None:
        super().__init__(state.shell)
        self._state = state

    @no_var_expand
    @line_cell_magic
    def agent(self, line: str, cell: str | None = None) -> None:
        """Ask a model, with the notebook's functions as its tools. `%agent help` lists everything."""
        with _short_errors():
            if cell is None or line.strip() in ("-h", "--help"):
                return commands.dispatch(self._state, line)
            from nbagent.notebook.commands.conversing import ask_in_cell

            body, whole = self._state.cells.body("agent", cell)
            options, text = prompt_cell.read(line, body)
            ask_in_cell(self._state, options, text, whole_cell=whole)

    # IPython calls this for `%agent?` and `%%agent?`, so the tables are laid out only if someone asks.
    vars(agent)["getdoc"] = _reference

    @no_var_expand
    @cell_magic
    def agent_system(self, line: str, cell: str) -> None:
        """The body becomes the system prompt; with `-c NAME`, of that conversation. Blank clears it."""
        with _short_errors():
            state, options = self._state, parse(line, [CONVERSATION], prose=True)
            if options.text:
                raise ConfigError("The system prompt goes on the lines below %%agent_system.")
            text = state.cells.body("agent_system", cell)[0].strip() or None
            name = options.get("conversation")
            (state.conversation(name) if name else state.config).system = text
            where = f" for {name!r}" if name else ""
            show(state.shell, f"System prompt {'set' if text else 'cleared'}{where}.")

    @no_var_expand
    @cell_magic
    def agent_tools(self, line: str, cell: str) -> None:
        """Run the body, and register the functions that it defines, except those that start with `_`."""
        from nbagent.notebook.commands.tools import announce_tools

        state, shell = self._state, self._state.shell
        if line.strip():
            raise UsageError("%%agent_tools takes no options. The code goes on the lines below it.")
        source: str = shell.transform_cell(cell)
        file = shell.compile.cache(source, shell.execution_count, raw_code=source)
        tree: Any = shell.compile.ast_parse(source, file)
        exec(shell.compile(tree, file, "exec"), shell.user_global_ns, shell.user_ns)
        defined = [
            each.name for each in tree.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
        ]
        with _short_errors():
            state.tools.add(*(name for name in defined if not name.startswith("_")))
            announce_tools(state)


@contextlib.contextmanager
def _short_errors() -> Iterator[None]:
    """Show our errors without their traceback. The cell still fails, so that Run All stops."""
    try:
        yield
    except (AgentError, KeyboardInterrupt) as error:
        if isinstance(error, ConfigError | FileError) and error.result is None:
            raise UsageError(plain(str(error))) from None
        line = plain(f"{type(error).__name__}: {error}".rstrip(": "))
        vars(error)["_render_traceback_"] = lambda: [line]
        raise
