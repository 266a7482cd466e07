"""A pending run's place in its cell: the trace, and a widget below it. Both change after the cell has ended.

A page that was reloaded has forgotten which output a display's id stands for. The plugin finds it again by
the id in its metadata. Without the plugin only the widget still changes, and with it the page may still have
loaded an older save. Buttons must never stand under another call's question, so the widget has a copy of
the trace, which shows wherever the trace is out of date.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import ipywidgets

from nbagent.messages import Json
from nbagent.notebook.display.static import UnseenDisplay, appends_updates
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.widgets import controls
from nbagent.notebook.widgets.notice import notice
from nbagent.render.elements import remark, root

_NO_KERNEL = "The buttons have lost their kernel. Run this cell again, after those that it needs."
_NOT_SAVED = "The page was reloaded, so the notebook still saves this cell as it was before."


class PendingOutput:
    """Make it in the running cell, whose display of that id shows the trace. `slot` takes the controls."""

    def __init__(self, state: KernelState, display_id: str) -> None:
        self._shell = state.shell
        self._link, self._cell = state.link, state.cells.running.id
        self._id = display_id
        self._is_lab = state.cells.running.is_lab
        self._has_plugin = state.link.is_there
        self._needs_copy = state.cells.is_interactive
        self._version = 0
        self._last_chart: tuple[Json, Json] = ({}, {})
        self.slot: Any = ipywidgets.VBox()
        self._copy = controls.html(maths=True).add_class("nba-copy")
        self._widget = controls.styled(controls.STYLE, self._copy, self.slot).add_class("nba-under-cell")
        self._below = UnseenDisplay(state.shell)
        self._below.update(controls.bundle(self._widget), self._named({}, self._below.id))

    def show(self, data: Json, metadata: Json, *, asks: bool = False) -> None:
        """Make this the trace. If it `asks`, there are buttons below it."""
        self._version += 1
        if self._needs_copy and self._version > 1:
            self._copy.value = data["text/html"] + root(remark(_NOT_SAVED)) + self._style_of_copy()
        if asks and self._is_lab:
            line = notice(_NO_KERNEL, f"nba-{self._id}", f"nba-version-{self._version}")
            data = {**data, "text/html": data["text/html"] + line}
        elif self._version == 1:
            return  # The cell shows just this already.
        place = {"display_id": self._id}
        self._shell.display_pub.publish(data, self._named(metadata, self._id), transient=place, update=True)

    @property
    def may_mislead(self) -> bool:
        """Whether an old trace could be on show. Only in JupyterLab does the copy take its place."""
        return self._version > 1 and self._needs_copy and not self._is_lab

    @property
    def can_change(self) -> bool:
        """False if a change would land in the running cell."""
        return not appends_updates(self._shell)

    def add_charts(self, charts: Sequence[tuple[Json, Json]]) -> None:
        """Only the plugin can add outputs to an ended cell. Without it, the last takes the widget's place."""
        if charts and self._link.is_there:
            outputs = [
                {"output_type": "display_data", "data": data, "metadata": meta} for data, meta in charts
            ]
            self._link.tell("append", id=self._cell, outputs=outputs)
        elif charts:
            self._last_chart = charts[-1]

    def close(self) -> None:
        """Leave only the trace and the charts."""
        data, metadata = self._last_chart
        self._below.update(data, self._named(metadata, self._below.id))
        if self._needs_copy:
            controls.replace_children(self.slot, [])
            self._copy.remove_class("nba-copy")  # Wherever the widget is still on show, the trace is stale.
        else:
            controls.close(self._widget)

    def _style_of_copy(self) -> str:
        """On a page whose trace is out of date, the copy takes its place."""
        stale = f".nba-{self._id}:not(.nba-version-{self._version})"
        return (
            f"<style>.nbagent:has(+ {stale}){{display:none}}"
            f".jp-OutputArea-child:has({stale}) ~ * .nba .nba-copy{{display:flex}}</style>"
        )

    def _named(self, metadata: Json, display_id: str) -> Json:
        if not self._has_plugin:
            return metadata
        return {"nbagent": {**metadata.get("nbagent", {}), "display": display_id}}
