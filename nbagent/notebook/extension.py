"""Loading and unloading the extension."""

from __future__ import annotations

import re
from typing import Any

from nbagent.notebook.cell_text import without_leading_comments
from nbagent.notebook.completion import matcher
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.magics import AgentMagics

_QUESTION = re.compile(r"([ \t]*)%agent[ \t]+(\S.*\?)\s*")


def load(shell: Any) -> None:
    state = KernelState.of(shell)
    if state.loaded:
        return
    state.loaded = True
    shell.register_magics(AgentMagics(state))
    shell.configurables.append(state.config)
    shell.events.register("pre_run_cell", state.before_cell)
    shell.events.register("post_run_cell", state.after_cell)
    shell.input_transformers_cleanup.insert(0, _protect)
    shell.input_transformers_cleanup.append(_give_a_body)
    shell.Completer.custom_matchers.append(matcher(state))


def unload(shell: Any) -> None:
    state = KernelState.of(shell)
    if not state.loaded:
        return
    state.loaded = False
    for kind, names in AgentMagics.magics.items():
        for name in names:
            shell.magics_manager.magics[kind].pop(name, None)
    shell.configurables[:] = [
        each for each in shell.configurables if each is not state.config and not isinstance(each, AgentMagics)
    ]
    shell.events.unregister("pre_run_cell", state.before_cell)
    shell.events.unregister("post_run_cell", state.after_cell)
    shell.input_transformers_cleanup.remove(_protect)
    shell.input_transformers_cleanup.remove(_give_a_body)
    matchers = shell.Completer.custom_matchers
    matchers[:] = [each for each in matchers if getattr(each, "matcher_identifier", None) != "nbagent"]


def _protect(lines: list[str]) -> list[str]:
    """Keep IPython from reading `%agent ask why?` as a call for help, and allow comments above `%%agent`."""
    source = without_leading_comments("".join(lines))
    if source.startswith("%%"):
        return source.splitlines(keepends=True) if source.startswith("%%agent") else lines
    protected, quotes = [], 0
    for line in lines:
        match = None if quotes % 2 else _QUESTION.fullmatch(line)
        if match:
            protected.append(f"{match[1]}get_ipython().run_line_magic('agent', {match[2]!r})\n")
        else:
            protected.append(line)
            quotes += line.count('"""') + line.count("'''")
    return protected


def _give_a_body(lines: list[str]) -> list[str]:
    """IPython refuses a cell magic without a body, but `%%agent --error` needs none."""
    return [*lines, "\n"] if len(lines) == 1 and lines[0].startswith("%%agent") else lines


# This keeps it out of the terminal's test for a finished cell, which a blank line would pass.
vars(_give_a_body)["has_side_effects"] = True
