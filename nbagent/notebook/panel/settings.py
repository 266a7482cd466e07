"""The Settings tab: the model, the system prompt and the limits, as `%config NBAgent` has them."""

from __future__ import annotations

import math
from typing import Any

from traitlets import Int

from nbagent.agent import Agent
from nbagent.errors import ConfigError
from nbagent.models.catalog import default_model
from nbagent.models.keys import without_credentials
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.panel.context import PanelContext
from nbagent.notebook.widgets import controls
from nbagent.render.elements import remark
from nbagent.render.formats import visible

LIMITS = {
    "max_turns": "Turns in a run",
    "timeout": "Seconds for a run",
    "max_cost": "Dollars for a run",
    "max_total_tokens": "Tokens for a run",
    "max_tokens": "Tokens in a reply",
    "max_messages": "Messages in a request",
    "kernel_max_cost": "Dollars for this kernel",
    "temperature": "Temperature",
}
_OWN = "own_system"


class SettingsTab:
    """Apply makes all of the changes or none. A field is left alone while it is being edited."""

    def __init__(self, panel: PanelContext) -> None:
        self._panel = panel
        self._boxes: dict[str, Any] = {}
        self._shown: dict[str, str] = {}
        self._conversation: object = None
        self._apply_button = panel.button("Apply", self._apply, primary=True)
        self._note = controls.html()
        model = self._box("model", "Model", "provider:model, or a variable")
        server = self._box("base_url", "Server (base URL)", "the provider's own")
        limits = [self._box(name, title, "not set") for name, title in LIMITS.items()]
        self.widget = controls.column(
            controls.row(model, server).add_class("nba-grid"),
            self._box("system", "System prompt", "none", rows=4),
            self._box(_OWN, "System prompt for this conversation alone", "the one above", rows=2),
            controls.row(*limits).add_class("nba-grid"),
            controls.row(self._apply_button, self._note),
        )

    def _box(self, name: str, title: str, placeholder: str, rows: int = 0) -> Any:
        box = self._boxes[name] = controls.text_box(placeholder, rows=rows).add_class("nba-setting")
        box.description = title
        controls.on_enter(box, self._apply_button.click)
        return box

    def refresh(self) -> None:
        panel = self._panel
        if self._conversation != (panel.conversation, panel.private):
            self._conversation = (panel.conversation, panel.private)
            self._shown.pop(_OWN, None)
            controls.reveal(self._boxes[_OWN], not panel.private)
        for name, box in self._boxes.items():
            if (text := visible(self._text(name))) != self._shown.get(name):
                box.value = self._shown[name] = text
                controls.write(self._note, "")

    def _text(self, name: str) -> str:
        panel = self._panel
        if name == _OWN:
            return "" if panel.private else panel.conversation.system or ""
        if name == "model":
            return model_name(panel.state)
        value = getattr(panel.state.config, name)
        if value is None:
            return ""
        return without_credentials(value) if name == "base_url" else str(value)

    def _apply(self) -> None:
        state, config = self._panel.state, self._panel.state.config
        controls.write(self._note, "")
        edited = [name for name, box in self._boxes.items() if box.value != self._shown.get(name, "")]
        values = {name: self._value(name) for name in edited if name != _OWN}
        # A server that was given for one provider never gets another's requests.
        if "model" in values and not state.shares_server(values["model"] or default_model()):
            values.setdefault("base_url", None)
        before = {name: getattr(config, name) for name in values}
        try:
            _assign(config, values)
            state.settings()
        except Exception as error:
            _assign(config, before)
            raise ConfigError(f"{error} Nothing was changed.") from None
        if _OWN in edited:
            self._panel.conversation.system = self._value(_OWN)
        self._shown.clear()
        self.refresh()
        is_agent = isinstance(state.find_model(config.model), Agent)
        own = f" {model_name(state)} is an Agent, so its own limits hold." if is_agent else ""
        controls.write(self._note, remark(f"Applied.{own}"))

    def _value(self, name: str) -> Any:
        text = self._boxes[name].value.strip()
        if name not in LIMITS:
            return text or None
        trait = self._panel.state.config.traits()[name]
        if not text:
            return trait.default_value
        whole = isinstance(trait, Int)
        try:
            number = int(text) if whole else float(text)
        except ValueError:
            number = -1
        if not 0 <= number < math.inf:
            kind = "a whole number" if whole else "a number"
            raise ConfigError(f"“{LIMITS[name]}” takes {kind}, 0 or more, not {text!r:.40}.")
        return number


def model_name(state: KernelState) -> str:
    """The kernel's model as a person would name it, without making it."""
    model = state.config.model or default_model()
    model = model.model if isinstance(model, Agent) else model
    return str(getattr(model, "name", model))


def _assign(config: object, values: dict[str, object]) -> None:
    for name, value in values.items():
        setattr(config, name, value)
