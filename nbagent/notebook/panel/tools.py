"""The Tools tab: the notebook's functions, which of them are registered, and how the model sees each."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import ipywidgets

from nbagent.errors import AgentError
from nbagent.messages import estimate_tokens
from nbagent.models.base import ToolSpec
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.overview import rule
from nbagent.notebook.panel.context import PanelContext, empty
from nbagent.notebook.widgets import controls
from nbagent.render.elements import badge, code_box, coloured, escape, remark
from nbagent.render.formats import clip, one_line
from nbagent.render.highlight import highlight
from nbagent.settings import WEB_SEARCH
from nbagent.tools import by_name
from nbagent.tools.definition import Tool
from nbagent.tools.objects import Scope
from nbagent.wording import plural

MOST_ROWS = 40
_NO_FUNCTIONS = empty("Define a function in a cell, and it appears here.")


class Tools:
    def __init__(self, panel: PanelContext, open_try: Callable[[str], None]) -> None:
        self._panel = panel
        self._open_try = open_try
        self._rows: dict[str, _Row] = {}
        self._search = ipywidgets.Text(placeholder="Filter by name")
        panel.on_change(self._search, lambda _: None)
        self._list = controls.column().add_class("nba-list")
        self._total = controls.html()
        self._built_ins = {name: _checkbox(panel, name) for name in by_name.MODULES}
        more = controls.row(controls.html(remark("Add a built-in")), *self._built_ins.values())
        self.widget = controls.column(self._search, self._list, self._total, more.add_class("nba-built-ins"))

    def refresh(self) -> None:
        state = self._panel.state
        registered = state.tools.names
        names = list(dict.fromkeys([*state.tools.functions(), *state.tools.objects(), *registered]))
        wanted = self._search.value.strip().lower()
        matching = [name for name in names if wanted in name.lower()]
        kept = set(sorted(matching, key=lambda name: name not in registered)[:MOST_ROWS])
        self._rows = {
            name: self._rows.get(name) or _Row(self._panel, name, self._open_try)
            for name in matching
            if name in kept
        }
        scope = Scope(state.shell.user_ns)
        for row in self._rows.values():
            row.refresh(scope)
        controls.replace_children(self._list, [row.widget for row in self._rows.values()])
        controls.reveal(self._search, len(names) > 12 or bool(wanted))
        for name, box in self._built_ins.items():
            box.value = name in registered
            controls.reveal(box, name not in names)
        rest = len(matching) - len(kept)
        hidden = f" {rest:,} more are not listed; filter to find them." if rest else ""
        controls.write(self._total, remark(_total(state, scope) + hidden) if names else _NO_FUNCTIONS)


class _Row:
    def __init__(self, panel: PanelContext, name: str, open_try: Callable[[str], None]) -> None:
        self._state = panel.state
        self._name = name
        self._drawn: object = None
        self._refused: tuple[object, ...] | None = None
        self._tools: list[Tool] = []
        self._box = _checkbox(panel, name)
        self._about = controls.html().add_class("nba-grow")
        self._try = panel.button("Try", lambda: open_try(self._tools[0].name), "Run it with no model")
        self.widget = controls.row(self._box, self._about, self._try).add_class("nba-tool")

    def refresh(self, scope: Scope) -> None:
        state, name = self._state, self._name
        self._box.value = name in state.tools.names
        # Reading a signature is slow, and the registry remembers only those that it could read.
        source = (id(scope.variables.get(name)), self._box.value)
        if source == self._refused:
            return
        try:
            self._tools, self._refused = _tools(state, name), None
        except AgentError as error:
            self._tools, self._refused, self._drawn = [], source, None
            why = coloured(one_line(str(error), 300), "red")
            controls.write(self._about, f'<div style="padding:5px 0;font-size:12px">{why}</div>')
        else:
            described = [
                (each.spec(scope), rule(state, each.name, each.approve, each.path)) for each in self._tools
            ]
            if described != self._drawn:
                self._drawn = described
                nothing = "Searches the web, on the provider's side." if name == WEB_SEARCH else "No tools."
                body = "".join(_describe(*each, named=each[0].name != name) for each in described)
                controls.write(self._about, body or remark(nothing))
        controls.reveal(self._try, bool(self._tools))


def warnings(spec: ToolSpec) -> list[str]:
    """What the tool leaves unsaid, so that a model would have to guess it."""
    parameters = spec.parameters.get("properties", {})
    found = [] if spec.description.strip() else ["no docstring"]
    schemas = {name: each if isinstance(each, dict) else {} for name, each in parameters.items()}
    if bare := [name for name, each in schemas.items() if not each.get("description")]:
        found.append(f"undescribed: {', '.join(bare)}")
    if loose := [name for name, each in schemas.items() if each.keys() <= {"description", "default"}]:
        found.append(f"no type: {', '.join(loose)}")
    return found


def _checkbox(panel: PanelContext, name: str) -> Any:
    tools = panel.state.tools
    plain = re.sub(r"[^\w.-]", "_", name[:64])
    box = ipywidgets.Checkbox(description=plain, tooltip=plain, indent=False)
    panel.on_change(box, lambda ticked: tools.add(name) if ticked else tools.remove(name))
    return box


def _tools(state: KernelState, name: str) -> list[Tool]:
    member = None if name == WEB_SEARCH else state.tools.member(name)
    return [member] if isinstance(member, Tool) else list(member or ())


def _total(state: KernelState, scope: Scope) -> str:
    try:
        tools = [each for name in state.tools.names for each in _tools(state, name)]
    except AgentError:
        return "A registered function cannot be a tool. Mend it, or untick it."
    tokens = sum(estimate_tokens(each.spec(scope).chars) for each in tools)
    return f"{plural(len(tools), 'tool')} registered: about {plural(tokens, 'token')} in every request."


def _describe(spec: ToolSpec, rule: str, *, named: bool) -> str:
    marks = [badge(one_line(each, 48), "amber") for each in warnings(spec)]
    if rule != "allow":
        words = {"ask": "asks first", "deny": "denied"}.get(rule, rule)
        marks.append(badge(words, "red" if rule == "deny" else "blue"))
    name = f"<b>{escape(spec.name)}</b> " if named else ""
    gist = escape(one_line(spec.description.partition("\n")[0], 70))
    tokens = plural(estimate_tokens(spec.chars), "token")
    seen = {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
    schema = highlight(clip(controls.as_json(seen, indent=2), 20_000), "json")
    return (
        f'<details><summary><span class="nba-quiet" style="float:right;margin:1px 0 0 8px">~{tokens}</span>'
        f"{name}{gist} {' '.join(marks)}</summary>"
        f"{code_box(schema, scroll=True)}</details>"
    )
