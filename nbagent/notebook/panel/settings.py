"""The Settings tab: the model, the system prompt and the limits, as `%config NBAgent` has them."""

from __future__ import annotations

import math
from typing import Any

from traitlets import Int

from nbagent.agent import Agent
from nbagent.errors import ConfigError
from nbagent.notebook import controls
from nbagent.notebook.commands.setup import without_credentials
from nbagent.notebook.panel.desk import Desk
from nbagent.notebook.state import State
from nbagent.render.elements import remark
from nbagent.render.formats import visible
from nbagent.run.settings import default_model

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


class Settings:
    """Nothing changes until Apply, and then all of it or none. A field is left alone while it is edited."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._boxes: dict[str, Any] = {}
        self._shown: dict[str, str] = {}
        self._conversation: object = None
        self._apply_button = desk.button("Apply", self._apply, primary=True)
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
        desk = self._desk
        if self._conversation != (desk.conversation, desk.private):
            self._conversation = (desk.conversation, desk.private)
            self._shown.pop(_OWN, None)
            controls.reveal(self._boxes[_OWN], not desk.private)
        for name, box in self._boxes.items():
            if (text := visible(self._text(name))) != self._shown.get(name):
                box.value = self._shown[name] = text
                controls.write(self._note, "")

    def _text(self, name: str) -> str:
        desk = self._desk
        if name == _OWN:
            return "" if desk.private else desk.conversation.system or ""
        if name == "model":
            return model_name(desk.state)
        value = getattr(desk.state.config, name)
        if value is None:
            return ""
        return without_credentials(value) if name == "base_url" else str(value)

    def _apply(self) -> None:
        state, config = self._desk.state, self._desk.state.config
        controls.write(self._note, "")
        edited = [name for name, box in self._boxes.items() if box.value != self._shown.get(name, "")]
        values = {name: self._value(name) for name in edited if name != _OWN}
        # A server that was given for one provider never gets another's requests.
        if "model" in values and not state._shares_server(values["model"] or default_model()):
            values.setdefault("base_url", None)
        before = {name: getattr(config, name) for name in values}
        try:
            _assign(config, values)
            state.agent()
        except Exception as error:
            _assign(config, before)
            raise ConfigError(f"{error} Nothing was changed.") from None
        if _OWN in edited:
            self._desk.conversation.system = self._value(_OWN)
        self._shown.clear()
        self.refresh()
        is_agent = isinstance(state._model(config.model), Agent)
        own = f" {model_name(state)} is an Agent, so its own limits hold." if is_agent else ""
        controls.write(self._note, remark(f"Applied.{own}"))

    def _value(self, name: str) -> Any:
        text = self._boxes[name].value.strip()
        if name not in LIMITS:
            return text or None
        trait = self._desk.state.config.traits()[name]
        if not text:
            return trait.default_value
        whole = isinstance(trait, Int)
        try:
            number = int(text) if whole else float(text)
        except ValueError:
            number = -1
        if not 0 <= number < math.inf:
            raise ConfigError(
                f"“{LIMITS[name]}” takes a {'whole ' * whole}number, 0 or more, not {text!r:.40}."
            )
        return number


def model_name(state: State) -> str:
    """The kernel's model as a person would name it, without making it."""
    model = state.config.model or default_model()
    model = model.model if isinstance(model, Agent) else model
    return str(getattr(model, "name", model))


def _assign(config: Any, values: dict[str, Any]) -> None:
    for name, value in values.items():
        setattr(config, name, value)
