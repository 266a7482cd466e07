"""`%agent panel`."""

from __future__ import annotations

from nbagent.errors import ConfigError
from nbagent.notebook.options import Parsed
from nbagent.notebook.state import State

_WITHOUT_WIDGETS = "The nbagent panel. It needs a running kernel and a front end with ipywidgets."


def panel(state: State, line: Parsed) -> None:
    if getattr(state.shell, "kernel", None) is None:
        raise ConfigError(
            "The panel needs a notebook. In a terminal, see %agent help for the same as magics."
        )
    from nbagent.notebook.controls import bundle
    from nbagent.notebook.panel.frame import Panel

    shown = Panel.of(state)
    if name := line.get("conversation"):
        shown.desk.choose(name)
    state.shell.display_pub.publish({**bundle(shown.widget), "text/plain": _WITHOUT_WIDGETS})
