"""The panel's heading and tabs."""

from __future__ import annotations

import ipywidgets

from nbagent.history.conversation import Conversation
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.panel.call_tabs import Rerun, Try
from nbagent.notebook.panel.chat import Chat
from nbagent.notebook.panel.context import PanelContext, Tab, offer
from nbagent.notebook.panel.history import History
from nbagent.notebook.panel.settings import SettingsTab, model_name
from nbagent.notebook.panel.style import STYLE, paging
from nbagent.notebook.panel.tools import Tools
from nbagent.notebook.panel.usage import UsageTab
from nbagent.notebook.widgets import controls
from nbagent.render.elements import badge, escape
from nbagent.render.formats import one_line
from nbagent.wording import plural


class Panel:
    """A kernel has one, however many cells show it. It is a listener of the state.

    Only the tab in front is kept current; the others catch up when they are opened.
    """

    def __init__(self, state: KernelState) -> None:
        self.context = panel = PanelContext(state)
        self._try = Try(panel)
        self.chat = Chat(panel)
        self._tabs: dict[str, Tab] = {
            "Tools": Tools(panel, self._open_try),
            "Try": self._try,
            "Chat": self.chat,
            "Rerun": Rerun(panel),
            "History": History(panel),
            "Usage": UsageTab(panel),
            "Settings": SettingsTab(panel),
        }
        # ipywidgets' own Tab takes no clicks if JupyterLab first draws it out of view.
        self._bar = ipywidgets.ToggleButtons(options=list(self._tabs)).add_class("nba-tabs")
        panel.on_change(self._bar, lambda _: None)
        pages = ipywidgets.VBox([tab.widget for tab in self._tabs.values()]).add_class("nba-pages")
        self._title = controls.html().add_class("nba-grow")
        self._picker = ipywidgets.Dropdown(description="Conversation")
        panel.on_change(self._picker, panel.choose)
        heading = controls.row(self._title, self._picker).add_class("nba-heading")
        problem = panel.problem.add_class("nba-problem")
        self.widget = controls.styled(STYLE + paging(len(self._tabs)), heading, problem, self._bar, pages)
        self.widget.add_class("nba-panel")
        self._last_private: Conversation | None = None

    @classmethod
    def of(cls, state: KernelState) -> Panel:
        panel = next((each for each in state.listeners if isinstance(each, cls)), None)
        if panel and panel.widget.comm is None:  # Someone closed every widget.
            state.listeners.remove(panel)
            state.observers.remove(panel.chat.observe)
            panel = None
        if panel is None:
            panel = cls(state)
            state.listeners.append(panel)
            state.observers.append(panel.chat.observe)
        return panel

    def __call__(self) -> None:
        if self.widget.comm is None:
            return
        panel, tabs = self.context, list(self._tabs.values())
        due = [tabs[self._bar.index]]
        private = panel.conversation if panel.private else None
        if private and private is not self._last_private:
            due = tabs  # A tab that is out of sight is still part of the state that a notebook may save.
        self._last_private = private
        for refresh in (self._refresh_heading, *(tab.refresh for tab in due)):
            try:
                refresh()
            except Exception as error:
                panel.report(error)

    def _refresh_heading(self) -> None:
        state, conversation = self.context.state, self.context.conversation
        offer(self._picker, [(one_line(id, 40), id) for id in state.conversations], conversation.id)
        facts = f"{one_line(model_name(state), 60)} · {plural(state.budget.total_tokens, 'token')}"
        marks = [badge("private", "purple")] if self.context.private else []
        if state.budget.exhausted:
            marks.append(badge("budget spent", "amber"))
        if conversation.pending:
            marks.append(badge("waiting for you in Chat", "amber"))
        controls.write(
            self._title, f'<b>nbagent</b> <span class="nba-quiet">{escape(facts)}</span> {" ".join(marks)}'
        )

    def _open_try(self, name: str) -> None:
        self._try.chosen = name
        self._bar.value = "Try"
