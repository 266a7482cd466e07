"""The History tab: every exchange of every branch, with undo, redo and fork."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from nbagent.errors import ConfigError
from nbagent.history.tree import Bookmark, Tree
from nbagent.notebook.config import TRAITS
from nbagent.notebook.overview import HISTORY_HEADERS, history_rows
from nbagent.notebook.panel.context import PanelContext, empty
from nbagent.notebook.widgets import controls
from nbagent.render.elements import Html, badge, remark, table

MOST_ROWS = 200
_COLOURS = {"in context": "green", "set aside": "grey"}


class _Undone(NamedTuple):
    """The tree's size and head after an undo, where it stood before, and the change's key in the log."""

    tree: Tree
    size: int
    head_after: int | None
    before: Bookmark
    change: str | None


class History:
    def __init__(self, panel: PanelContext) -> None:
        self._panel = panel
        self._version: object = None
        self._table = controls.html().add_class("nba-table")
        self._name = controls.text_box("A name for the fork (optional)")
        undo = panel.button("Undo last turn", self._undo, "Set it aside; nothing is destroyed")
        self._undone: list[_Undone] = []
        self._redo_button = panel.button("Redo", self._redo, "Bring back the turn that was just undone")
        fork = panel.button("Fork", self._fork, "Copy this conversation, and go on in the copy")
        controls.on_enter(self._name, fork.click)
        self.widget = controls.column(self._table, controls.row(undo, self._redo_button, self._name, fork))

    def refresh(self) -> None:
        panel, config = self._panel, self._panel.state.config
        # Once a conversation has gone on, what was undone no longer fits at its end.
        moved_on = {each.tree for each in self._undone if each.size != each.tree.size}
        self._undone = [each for each in self._undone if each.tree not in moved_on]
        controls.reveal(self._redo_button, self._last_undone() is not None)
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
        conversation, log = self._panel.conversation, self._panel.state.placing.log
        tree = conversation.tree
        tree.give_keys()
        log.note_taken_back(conversation)  # What was taken back earlier is no part of this undo.
        before = tree.bookmark()
        if not conversation.undo():
            raise ConfigError("There is nothing to undo.")
        change = log.note_taken_back(conversation)
        self._undone.append(_Undone(tree, tree.size, tree.head, before, change))

    def _last_undone(self) -> _Undone | None:
        tree = self._panel.conversation.tree
        last = next((each for each in reversed(self._undone) if each.tree is tree), None)
        return last if last and (last.size, last.head_after) == (tree.size, tree.head) else None

    def _redo(self) -> None:
        if (undone := self._last_undone()) is None:
            raise ConfigError("There is nothing to redo: the conversation has changed since.")
        undone.tree.check_idle()
        undone.tree.return_to(undone.before)
        self._panel.state.placing.log.forget_change(undone.change)
        self._undone.remove(undone)

    def _fork(self) -> None:
        conversation, conversations = self._panel.conversation, self._panel.state.conversations
        numbered = (f"{conversation.id}-{number}" for number in itertools.count(2))
        name = self._name.value.strip() or next(each for each in numbered if each not in conversations)
        if name in conversations:
            raise ConfigError(f"There is a conversation named {name!r} already. Give the fork another name.")
        self._panel.choose(conversations.open(conversation.fork(name)).id)
        self._name.value = ""
