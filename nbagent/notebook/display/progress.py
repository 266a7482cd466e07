"""A progress bar that nbval cannot see, and that is gone at the end."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from IPython.core.interactiveshell import InteractiveShell

from nbagent.notebook.display.static import UnseenDisplay, appends_updates
from nbagent.progress import Progress, throttled
from nbagent.render.elements import COLOURS, remark


@contextlib.contextmanager
def bar(shell: InteractiveShell, total: int) -> Iterator[Progress]:
    if appends_updates(shell):  # Every state of the bar would stay in the cell.
        yield throttled(total, lambda fraction, text: None)
        return
    display = UnseenDisplay(shell)

    def draw(fraction: float, text: str) -> None:
        body = (
            '<div style="max-width:480px;margin-top:6px;border-radius:4px;'
            'background-color:rgba(128,128,128,0.2)">'
            f'<div style="width:{fraction:.1%};height:8px;border-radius:4px;'
            f'background-color:rgb({COLOURS["blue"]})"></div></div>'
        )
        display.draw(body + remark(text))

    try:
        yield throttled(total, draw)
    finally:
        display.draw("")


@contextlib.contextmanager
def board(shell: InteractiveShell) -> Iterator[Callable[[str], object]]:
    """What has been found so far, beside a bar."""
    if appends_updates(shell):
        yield lambda html: None
        return
    display = UnseenDisplay(shell)
    try:
        yield display.draw
    finally:
        display.draw("")
