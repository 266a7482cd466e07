"""The panel's heading and tabs."""

from __future__ import annotations

from typing import Any

import ipywidgets

from nbagent.notebook import controls
from nbagent.notebook.panel.chat import Chat
from nbagent.notebook.panel.desk import Desk, Tab, offer
from nbagent.notebook.panel.history import History
from nbagent.notebook.panel.settings import Settings, model_name
from nbagent.notebook.panel.style import STYLE
from nbagent.notebook.panel.tools import Tools
from nbagent.notebook.panel.trying import Rerun, Try
from nbagent.notebook.panel.usage import UsageTab
from nbagent.notebook.state import State
from nbagent.render.elements import badge, escape
from nbagent.render.formats import one_line, plural


class Panel:
    """A kernel has one, however many cells show it. It is a listener of the state.

    Only the tab in front is kept current; the others catch up when they are opened.
    """

    def __init__(self, state: State) -> None:
        self.desk = desk = Desk(state)
        self._try = Try(desk)
        self._tabs: dict[str, Tab] = {
            "Tools": Tools(desk, self._open_try),
            "Try": self._try,
            "Chat": Chat(desk),
            "Rerun": Rerun(desk),
            "History": History(desk),
            "Usage": UsageTab(desk),
            "Settings": Settings(desk),
        }
        self._book = ipywidgets.Tab([tab.widget for tab in self._tabs.values()], titles=list(self._tabs))
        self._book.observe(lambda _: desk.act(lambda: None), "selected_index")
        self._title = controls.html().add_class("nba-grow")
        self._picker = ipywidgets.Dropdown(description="Conversation")
        desk.on_change(self._picker, desk.choose)
        heading = controls.row(self._title, self._picker).add_class("nba-heading")
        self.widget: Any = controls.styled(STYLE, heading, desk.problem.add_class("nba-problem"), self._book)
        self.widget.add_class("nba-panel")
        self._was_private: tuple[object, ...] = ()

    @classmethod
    def of(cls, state: State) -> Panel:
        panel = next((each for each in state.listeners if isinstance(each, cls)), None)
        if panel and panel.widget.comm is None:  # Someone closed every widget.
            state.listeners.remove(panel)
            state.observers.remove(panel._chat.observe)
            panel = None
        if panel is None:
            panel = cls(state)
            state.listeners.append(panel)
            state.observers.append(panel._chat.observe)
        return panel

    @property
    def _chat(self) -> Any:
        return self._tabs["Chat"]

    def __call__(self) -> None:
        if self.widget.comm is None:
            return
        desk, tabs = self.desk, list(self._tabs.values())
        # A tab that is out of sight is still part of the widget state that a notebook may save.
        privacy = (desk.conversation, True) if desk.private else ()
        due = tabs if privacy and privacy != self._was_private else [tabs[self._book.selected_index or 0]]
        self._was_private = privacy
        for refresh in (self._refresh_heading, *(tab.refresh for tab in due)):
            try:
                refresh()
            except Exception as error:
                desk.report(error)

    def _refresh_heading(self) -> None:
        state, conversation = self.desk.state, self.desk.conversation
        offer(self._picker, [(one_line(id, 40), id) for id in state.conversations], conversation.id)
        facts = f"{one_line(model_name(state), 60)} · {plural(state.budget.total_tokens, 'token')}"
        marks = [badge("private", "purple")] * self.desk.private
        marks += [badge("waiting for you in Chat", "amber")] * bool(conversation.pending)
        controls.write(
            self._title, f'<b>nbagent</b> <span class="nba-quiet">{escape(facts)}</span> {" ".join(marks)}'
        )

    def _open_try(self, name: str) -> None:
        self._try.chosen = name
        self._book.selected_index = list(self._tabs).index("Try")
