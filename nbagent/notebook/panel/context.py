"""What the panel's tabs share: the chosen conversation, and one way to act and to report errors."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from nbagent.history.conversation import Conversation
from nbagent.notebook.clicks import after_pause
from nbagent.notebook.kernel import DEFAULT, KernelState
from nbagent.notebook.widgets import controls
from nbagent.notebook.widgets.choices import Choices
from nbagent.policy import Answer
from nbagent.render.elements import banner, escape
from nbagent.render.html import pending_request
from nbagent.results import Pending, RunResult


class Tab(Protocol):
    """`refresh` is called after every cell while the tab is in front, so it must be quick when idle."""

    widget: Any

    def refresh(self) -> None: ...


class PanelContext:
    def __init__(self, state: KernelState) -> None:
        self.state = state
        self.problem = controls.html()
        self._id = DEFAULT

    @property
    def conversation(self) -> Conversation:
        return self.state.conversation(self._id)

    @property
    def private(self) -> bool:
        return self.conversation.private or self.state.config.private

    @property
    def version(self) -> tuple[object, ...]:
        """Equal for as long as the chosen conversation stays as it is."""
        return self.conversation.tree.version, self.private

    def choose(self, id: str) -> None:
        self._id = self.state.conversation(id).id

    def act(self, job: Callable[[], object]) -> None:
        """Do the job between cells, show any error, and bring every view up to date."""
        self.state.clicks.add(lambda: self.do(job))

    def do(self, job: Callable[[], object]) -> None:
        """Like `act`, but at once, for a caller that is between cells already."""
        controls.write(self.problem, "")
        try:
            job()
        except Exception as error:
            self.report(error)
        finally:
            self.state.tools.follow()
            self.state.changed()

    def button(self, text: str, job: Callable[[], object], tooltip: str = "", primary: bool = False) -> Any:
        """A button that acts, and takes no other click until it has, nor the rest of a double click."""
        made, busy = controls.button(text, tooltip, primary=primary), threading.Lock()

        def release() -> None:
            busy.release()
            made.disabled = False

        def work() -> None:
            try:
                job()
            finally:
                after_pause(release)

        def clicked(_: object) -> None:
            if busy.acquire(blocking=False):
                made.disabled = True
                self.act(work)

        made.on_click(clicked)
        return made

    def on_change(self, widget: Any, job: Callable[[Any], object]) -> None:
        """Act on each value that a person gives the widget, and on none that the panel does."""

        def changed(change: Any) -> None:
            if controls.is_from_person(widget):
                self.act(lambda: job(change.new))

        widget.observe(changed, "value")

    def question(self, pending: Pending, respond: Callable[[Answer], object], *, private: bool) -> list[Any]:
        """The widgets that show what a run waits for, and that take the answer."""
        headline = RunResult(status="pending", pending=pending).reason
        request = banner(f"<b>{escape(headline)}</b>{pending_request(pending, private)}")
        choices = Choices(self.state, pending, lambda given: self.do(lambda: respond(given)), private=private)
        return [controls.html(request), choices.widget]

    def report(self, error: Exception) -> None:
        of_a_run = getattr(error, "result", None)
        controls.write(self.problem, controls.failure(error, private=bool(of_a_run and of_a_run.private)))


def empty(text: str) -> str:
    """What a tab shows when it has nothing to list."""
    return f'<div class="nba-empty">{escape(text)}</div>'


def offer(dropdown: Any, options: Sequence[tuple[str, object]], wanted: object) -> None:
    """Set a dropdown's options and choose `wanted`, or else the first."""
    if list(dropdown.options) != options:
        dropdown.options = options
    values = [value for _, value in options]
    dropdown.value = wanted if wanted in values else next(iter(values), None)
