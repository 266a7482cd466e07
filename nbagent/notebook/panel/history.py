"""The History tab: every turn of every branch, with undo and fork."""

from __future__ import annotations

import itertools

from nbagent.errors import ConfigError
from nbagent.notebook import controls
from nbagent.notebook.commands import history
from nbagent.notebook.panel.desk import Desk
from nbagent.render.elements import Html, badge, remark, table

MOST_ROWS = 200
_COLOURS = {"in context": "green", "set aside": "grey"}


class History:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._version: object = None
        self._table = controls.html().add_class("nba-table")
        self._name = controls.text_box("A name for the fork (optional)")
        undo = desk.button("Undo last turn", self._undo, "Set it aside; nothing is destroyed")
        fork = desk.button("Fork", self._fork, "Copy this conversation, and go on in the copy")
        controls.on_enter(self._name, fork.click)
        self.widget = controls.column(self._table, controls.row(undo, self._name, fork))

    def refresh(self) -> None:
        desk, config = self._desk, self._desk.state.config
        # What is in context also depends on the limits.
        version = (desk.version, config.model, config.max_messages, config.max_chars, config.system)
        if version == self._version:
            return
        self._version = version
        controls.write(self._table, self._html())

    def _html(self) -> str:
        desk = self._desk
        rows = history.rows(desk.state, desk.conversation) if desk.conversation._nodes else []
        if not rows:
            return '<div class="nba-empty">This conversation has no turns yet.</div>'
        shown = [
            (*row[:-1], Html(badge(row[-1], _COLOURS.get(row[-1], "amber")))) for row in rows[-MOST_ROWS:]
        ]
        earlier = len(rows) - len(shown)
        note = remark(f"The first {earlier:,} turns are not listed.") if earlier else ""
        return note + table(history.HEADERS, shown)

    def _undo(self) -> None:
        if not self._desk.conversation.undo():
            raise ConfigError("There is nothing to undo.")

    def _fork(self) -> None:
        conversation, shelf = self._desk.conversation, self._desk.state.conversations
        numbered = (f"{conversation.id}-{number}" for number in itertools.count(2))
        name = self._name.value.strip() or next(each for each in numbered if each not in shelf)
        if name in shelf:
            raise ConfigError(f"There is a conversation named {name!r} already. Give the fork another name.")
        self._desk.choose(shelf.open(conversation.fork(name)).id)
        self._name.value = ""
