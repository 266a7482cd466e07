"""The chat's box and its Send button, and the prompts that have left the box but are in no conversation.

The kernel hears of a box's text only when the box loses the focus, and writing to it wipes what it has not
heard of. So it writes only in answer to a click, and a prompt that comes back is listed above the box.
The plugin empties the box itself, in `plugin/src/widgets.ts`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from nbagent.messages import Message
from nbagent.notebook.panel import transcript
from nbagent.notebook.panel.context import PanelContext
from nbagent.notebook.widgets import controls
from nbagent.render.elements import coloured

# Pressing Send takes the focus from the box, so its text comes at most this long before the click.
_PRESS = timedelta(seconds=1)
_CHANGED = "Not sent: the box changed while the click waited for the kernel."

# It gets the prompt, and a function to call with the reason if the conversation did not take that.
Sender = Callable[[str, Callable[[str], None]], None]


@dataclass(eq=False, slots=True)
class _Outgoing:
    """It `may_be_old` if the front end could be holding back a later text, from before the click."""

    text: str
    widget: Any
    may_be_old: bool = False
    is_withdrawn: bool = False


class Composer:
    def __init__(self, panel: PanelContext, send: Sender) -> None:
        self._panel = panel
        self._send = send
        self._box = controls.text_box("Ask something. A {variable} is filled in.", rows=2)
        self._box.observe(self._typed, "value")
        # When the box's text was sent, if it then waited for the kernel; and a prompt whose click did.
        self._waited_since: datetime | None = None
        self._late: _Outgoing | None = None
        button = controls.button("Send", "Interrupt the kernel to stop a run", primary=True)
        button.add_class("nba-send").on_click(self._clicked)
        self._outbox = controls.column()
        self.widget = controls.column(self._outbox, controls.row(self._box, button).add_class("nba-composer"))

    @property
    def _message(self) -> Any:
        shell: Any = self._panel.state.shell
        return shell.parent_header

    def _clicked(self, _: object) -> None:
        box = self._box
        if not box.value.strip():
            return
        outgoing = self._queue(box.value)
        if self._message.get("metadata", {}).get("nbagent_emptied"):
            return
        if self._panel.state.clicks.has_waited:
            # The person may be typing the next prompt. This makes the front end send it, to `_typed`.
            box.blur()
            since, self._late = self._waited_since, outgoing
            outgoing.may_be_old = since is not None and self._message["header"]["date"] - since > _PRESS
            box.value = ""
        else:
            box.value = ""
            box.focus()

    def _typed(self, change: Any) -> None:
        if not controls.is_from_person(self._box):
            return
        self._waited_since = self._message["header"]["date"] if self._panel.state.clicks.has_waited else None
        late, self._late = self._late, None
        if late is None:
            return
        # This was typed before the box was emptied, so it goes back in.
        if late.may_be_old:
            late.is_withdrawn = True
        else:
            self._box.value = change.new.removeprefix(late.text)
        self._box.send_state("value")
        self._box.focus()

    def _queue(self, text: str) -> _Outgoing:
        outgoing = _Outgoing(text, controls.html(transcript.bubble(Message.user(text), waiting=True)))
        self._outbox.children += (outgoing.widget,)
        self._panel.act(lambda: self._deliver(outgoing))
        return outgoing

    def _deliver(self, outgoing: _Outgoing) -> None:
        self._late = None
        self._remove(outgoing.widget)
        if outgoing.is_withdrawn:
            self._give_back(outgoing.text, _CHANGED)
        else:
            self._send(outgoing.text, lambda why: self._give_back(outgoing.text, why))

    def _give_back(self, text: str, why: str) -> None:
        def choice(title: str, job: Callable[[], object]) -> Any:
            def work() -> None:
                if unsent in self._outbox.children:
                    self._remove(unsent)
                    job()

            return self._panel.button(title, work)

        def edit() -> None:
            self._box.value = "\n\n".join(filter(None, [text, self._box.value]))
            self._box.focus()

        again = choice("Send again", lambda: self._send(text, lambda why: self._give_back(text, why)))
        to_box = choice("Edit", edit)
        to_box.on_click(lambda _: self._box.blur())
        reason = controls.html(f'<span style="font-size:12px">{coloured(why, "amber")}</span>')
        choices = controls.row(reason, again, to_box, choice("Discard", lambda: None))
        unsent = controls.column(controls.html(transcript.bubble(Message.user(text))), choices)
        self._outbox.children += (unsent.add_class("nba-unsent"),)

    def _remove(self, widget: Any) -> None:
        controls.replace_children(
            self._outbox, [each for each in self._outbox.children if each is not widget]
        )
