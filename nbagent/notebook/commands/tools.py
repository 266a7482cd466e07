"""`%agent tools`: list the kernel's tools, change them, and say which need approval."""

from __future__ import annotations

from nbagent.errors import ConfigError, did_you_mean
from nbagent.notebook.display.static import show
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.notebook.overview import rule
from nbagent.notebook.registry import Offered
from nbagent.policy import VERDICTS
from nbagent.render import elements, formats
from nbagent.settings import WEB_SEARCH

TOOL_ACTIONS = ("add", "remove", *VERDICTS)


def tools(state: KernelState, line: Parsed) -> None:
    if not line.words:
        return _list_tools(state)
    action, *words = line.words
    names = [name for word in words for name in word.split(",") if name]
    if action not in TOOL_ACTIONS:
        near = did_you_mean(action, TOOL_ACTIONS) or f" To register it, write %agent tools add {action}."
        raise ConfigError(f"%agent tools has no action {action!r:.60}.{near}")
    if not names:
        raise ConfigError(f"Write it as: %agent tools {action} NAME...")
    if action in VERDICTS:
        _set_policy(state, action, names)
    elif action == "add":
        state.tools.add(*names)
    else:
        state.tools.remove(*names)
    announce_tools(state)


def announce_tools(state: KernelState) -> None:
    names = [name if rule == "allow" else f"{name} ({rule})" for name, rule, _ in _rows(state)]
    show(state.shell, f"Tools: {', '.join(names) or 'none'}")


def _list_tools(state: KernelState) -> None:
    if not (rows := _rows(state)):
        return show(state.shell, "No tools. Put @tool on a function, or write %agent tools add NAME.")
    headers = ("Tool", "Approval", "Description")
    show(state.shell, formats.text_table(headers, rows), elements.table(headers, rows))


def _rows(state: KernelState) -> list[tuple[str, str, str]]:
    rows = [
        (each.name, rule(state, each.name, each.approve, each.path), each.description.partition("\n")[0])
        for each in Offered(state.tools)
    ]
    if WEB_SEARCH in state.tools.names:
        rows.append((WEB_SEARCH, rule(state, WEB_SEARCH, True), "Searches the web, on the provider's side."))
    return rows


def _set_policy(state: KernelState, verdict: str, names: list[str]) -> None:
    """A toolkit's name stands for its tools, and a variable's for the name that its tool has."""
    offered = Offered(state.tools).by_name()
    chosen: list[str] = []
    for name in names:
        if name in offered or name == WEB_SEARCH or "*" in name:
            chosen.append(name)
        else:
            state.tools.check(name)
            own = Offered(state.tools, [name]).by_name()
            functions = [each.function for each in own.values()]
            chosen += [each.name for each in offered.values() if each.function in functions] or list(own)
    # A method's verdict is kept under its path too, since a clash can change the name that it goes by.
    paths = [each.path for each in offered.values() if each.path and each.name in chosen]
    state.config.approve = {**state.config.approve, **dict.fromkeys(chosen + paths, verdict)}
    state.take_back_always(chosen)
