"""The controls that answer one pending request, once."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from typing import Any

from nbagent.errors import ConfigError
from nbagent.notebook.clicks import after_pause
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.widgets import controls
from nbagent.notebook.widgets.controls import button, reveal, text_box
from nbagent.policy import Answer, Approve, Deny
from nbagent.results import Pending


class Choices:
    """`respond` gets the answer between cells, on the main thread. Closing `widget` withdraws the question.

    If `respond` leaves `widget` open, the person can answer again. If it raises, the error shows here.
    """

    def __init__(
        self, state: KernelState, pending: Pending, respond: Callable[[Answer], object], *, private: bool
    ) -> None:
        self.pending = pending
        self._state = state
        self._respond = respond
        self._private = private
        self._answer_lock = threading.Lock()
        self._editing = False
        self._problem = controls.html()
        self._inputs: list[Any] = []
        rows = self._for_approval() if pending.kind == "approval" else self._for_question()
        self.widget = controls.column(*rows, self._problem)
        if state.clicks.is_acting:
            # They may come up under the pointer, which has just clicked something else.
            self._disable(True)
            after_pause(lambda: self._disable(self._answer_lock.locked()))

    def _for_approval(self) -> list[Any]:
        self._yes = self._button("Approve", "Run this call", self._approval, primary=True)
        always = self._button("Always", "Run it, and every later call of this tool", self._approval_for_good)
        reason = text_box("Why not? The model is told. (optional)")
        deny = self._button("Deny", "Do not run it", lambda: Deny(reason.value.strip()))
        controls.on_enter(reason, deny.click)
        self._inputs.append(reason)
        if self._private or not self.pending.args:
            return [controls.row(self._yes, always, deny, reason)]
        self._edit = button("Edit arguments")
        self._edit.on_click(self._toggle_editor)
        self._original = controls.as_json(self.pending.args, indent=2)
        self._editor = text_box(rows=min(12, self._original.count("\n") + 2)).add_class("nba-code")
        reveal(self._editor, False)
        self._inputs += [self._edit, self._editor]
        return [self._editor, controls.row(self._yes, always, self._edit, deny, reason)]

    def _for_question(self) -> list[Any]:
        box = text_box("Your answer")
        self._inputs.append(box)
        send = self._button("Answer", "Give the tool this answer", lambda: box.value.strip(), primary=True)
        controls.on_enter(box, send.click)
        return [controls.row(box, send, self._button("Decline", "Go on without an answer", Deny))]

    def _button(self, text: str, tooltip: str, answer: Callable[[], Answer], primary: bool = False) -> Any:
        made = button(text, tooltip, primary=primary)
        made.on_click(lambda _: self._clicked(answer))
        self._inputs.append(made)
        return made

    def _toggle_editor(self, _: object) -> None:
        if self._answer_lock.locked():
            return
        self._editing = not self._editing
        self._editor.value = self._original
        reveal(self._editor, self._editing)
        self._edit.description = "Discard edits" if self._editing else "Edit arguments"
        self._yes.description = "Approve as edited" if self._editing else "Approve"

    def _approval(self) -> Approve:
        if not self._editing:
            return Approve()
        try:
            args = json.loads(self._editor.value)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"The arguments are not valid JSON: {error}. Nothing was run.") from None
        if not isinstance(args, dict):
            raise ConfigError("The arguments must be one JSON object. Nothing was run.")
        return Approve(args=args)

    def _approval_for_good(self) -> Approve:
        return Approve(always=True, args=self._approval().args)

    def _clicked(self, answer: Callable[[], Answer]) -> None:
        if self._answer_lock.acquire(blocking=False):
            self._disable(True)
            self._state.clicks.add(lambda: self._deliver(answer))

    def _deliver(self, answer: Callable[[], Answer]) -> None:
        if self.widget.comm is None:
            return  # It was withdrawn while the click waited for a cell.
        given: Answer = ""
        try:
            if (given := answer()) == "":
                raise ConfigError("Type an answer first, or decline.")
            self._respond(given)
        except Exception as error:
            controls.write(self._problem, controls.failure(error, private=self._private and given != ""))
        if self.widget.comm is not None:
            self._disable(False)
            self._answer_lock.release()

    def _disable(self, disabled: bool) -> None:
        for each in self._inputs:
            each.disabled = disabled
