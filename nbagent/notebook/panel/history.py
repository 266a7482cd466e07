"""The History tab: every exchange of every branch, with undo and fork."""

from __future__ import annotations

import itertools

from nbagent.errors import ConfigError
from nbagent.notebook.config import TRAITS
from nbagent.notebook.overview import HISTORY_HEADERS, history_rows
from nbagent.notebook.panel.context import PanelContext, empty
from nbagent.notebook.widgets import controls
from nbagent.render.elements import Html, badge, remark, table

MOST_ROWS = 200
_COLOURS = {"in context": "green", "set aside": "grey"}


class History:
    def __init__(self, panel: PanelContext) -> None:
        self._panel = panel
        self._version: object = None
        self._table = controls.html().add_class("nba-table")
        self._name = controls.text_box("A name for the fork (optional)")
        undo = panel.button("Undo last turn", self._undo, "Set it aside; nothing is destroyed")
        fork = panel.button("Fork", self._fork, "Copy this conversation, and go on in the copy")
        controls.on_enter(self._name, fork.click)
        self.widget = controls.column(self._table, controls.row(undo, self._name, fork))

    def refresh(self) -> None:
        panel, config = self._panel, self._panel.state.config
        # What is in context also depends on the limits.
        version = (panel.version, config.values_of(TRAITS))
        if version != self._version:
            self._version = version
            controls.write(self._table, self._html())

    def _html(self) -> str:
        panel = self._panel
        rows = history_rows(panel.state, panel.conversation) if panel.conversation.tree.size else []
        if not rows:
            return empty("This conversation has no turns yet.")
        shown = [
            (*row[:-1], Html(badge(row[-1], _COLOURS.get(row[-1], "amber")))) for row in rows[-MOST_ROWS:]
        ]
        earlier = len(rows) - len(shown)
        note = remark(f"The first {earlier:,} turns are not listed.") if earlier else ""
        return note + table(HISTORY_HEADERS, shown)

    def _undo(self) -> None:
        if not self._panel.conversation.undo():
            raise ConfigError("There is nothing to undo.")

    def _fork(self) -> None:
        conversation, conversations = self._panel.conversation, self._panel.state.conversations
        numbered = (f"{conversation.id}-{number}" for number in itertools.count(2))
        name = self._name.value.strip() or next(each for each in numbered if each not in conversations)
        if name in conversations:
            raise ConfigError(f"There is a conversation named {name!r} already. Give the fork another name.")
        self._panel.choose(conversations.open(conversation.fork(name)).id)
        self._name.value = ""
