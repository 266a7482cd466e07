"""The Settings tab: the model, the system prompt and the limits, as `%config NBAgent` has them."""

from __future__ import annotations

import math
from typing import Any

from nbagent.agent import Agent
from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.models.catalog import default_model
from nbagent.models.keys import without_credentials
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.panel.context import PanelContext
from nbagent.notebook.widgets import controls
from nbagent.render.elements import remark
from nbagent.render.formats import visible
from nbagent.settings import AMOUNT, DECLARED, Kind, whole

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
    """Apply makes all of the changes or none. A field that was edited keeps its text until then."""

    def __init__(self, panel: PanelContext) -> None:
        self._panel = panel
        self._boxes: dict[str, Any] = {}
        self._shown: dict[str, str] = {}
        self._conversation: Conversation | None = None
        self._drafts: dict[Conversation, str] = {}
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
        self._follow_conversation()
        for name, box in self._boxes.items():
            if (text := visible(self._text(name))) != (shown := self._shown.get(name, "")):
                self._shown[name] = text
                if box.value == shown:
                    box.value = text
                controls.write(self._note, "")

    def _follow_conversation(self) -> None:
        """Each conversation has its own draft of its own system prompt. A private one's is put away."""
        panel, box = self._panel, self._boxes[_OWN]
        controls.reveal(box, not panel.private)
        conversation = None if panel.private else panel.conversation
        if conversation is self._conversation:
            return
        if self._conversation and box.value != self._shown[_OWN]:
            self._drafts[self._conversation] = box.value
        self._conversation = conversation
        shown = self._shown[_OWN] = visible(self._text(_OWN))
        box.value = self._drafts.pop(conversation, shown) if conversation else shown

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
        for name in edited:
            self._boxes[name].value = self._shown[name] = visible(self._text(name))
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
        kind = _kind(name)
        try:
            number = int(text) if kind.plain is int else float(text)
        except ValueError:
            number = math.nan
        if not (abs(number) < math.inf and kind.accepts(number)):
            raise ConfigError(f"“{LIMITS[name]}” takes {kind.wanted}, not {text!r:.40}. Nothing was changed.")
        return number


def model_name(state: KernelState) -> str:
    """The kernel's model as a person would name it, without making it."""
    model = state.config.model or default_model()
    model = model.model if isinstance(model, Agent) else model
    return str(getattr(model, "name", model))


def _kind(name: str) -> Kind:
    """What a limit takes. A few declarations are more lenient than makes sense for a typed value."""
    if name in ("kernel_max_cost", "temperature"):
        return AMOUNT
    return whole(0) if name == "max_total_tokens" else DECLARED[name].kind


def _assign(config: object, values: dict[str, object]) -> None:
    for name, value in values.items():
        setattr(config, name, value)
