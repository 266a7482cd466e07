"""A progress bar that nbval cannot see: an empty display, updated, and emptied again at the end."""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING

from nbagent.notebook.display import _metadata
from nbagent.progress import Progress, throttled
from nbagent.render.elements import COLOURS, remark, root

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


@contextlib.contextmanager
def bar(shell: InteractiveShell, total: int) -> Iterator[Progress]:
    publish, place = shell.display_pub.publish, {"display_id": uuid.uuid4().hex[:12]}

    def draw(fraction: float, text: str) -> None:
        body = (
            '<div style="max-width:480px;margin-top:6px;border-radius:4px;'
            'background-color:rgba(128,128,128,0.2)">'
            f'<div style="width:{fraction:.1%};height:8px;border-radius:4px;'
            f'background-color:rgb({COLOURS["blue"]})"></div></div>'
        )
        publish({"text/html": root(body + remark(text))}, _metadata(), transient=place, update=True)

    publish({}, transient=place)
    try:
        yield throttled(total, draw)
    finally:
        publish({}, {}, transient=place, update=True)
