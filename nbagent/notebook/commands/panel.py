"""`%agent panel`."""

from __future__ import annotations

from nbagent.errors import ConfigError
from nbagent.notebook.display.static import UnseenDisplay, has_front_end
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.notebook.widgets.notice import notice

_WITHOUT_WIDGETS = "The nbagent panel. It needs a running kernel and a front end with ipywidgets."
_NO_KERNEL = "The panel has lost its kernel. Run this cell again, after the one that loads nbagent."


def panel(state: KernelState, line: Parsed) -> None:
    if not has_front_end(state.shell):
        raise ConfigError(
            "The panel needs a notebook. In a terminal, see %agent help for the same as magics."
        )
    from nbagent.notebook.panel.frame import Panel
    from nbagent.notebook.widgets.controls import bundle

    for id in state.placing.log.keys_on_screen():
        state.placing.follow_cells(id, whole=True)
    shown = Panel.of(state)
    if name := line.get("conversation"):
        shown.context.choose(name)
    if state.cells.running.is_lab:
        UnseenDisplay(state.shell).draw(notice(_NO_KERNEL))
    state.shell.display_pub.publish({**bundle(shown.widget), "text/plain": _WITHOUT_WIDGETS})
