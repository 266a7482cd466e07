"""Tab completion for the magics' lines."""

from __future__ import annotations

import re
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, context_matcher

from nbagent.models.base import TOOL_CHOICES
from nbagent.models.catalog import model_names, provider_names
from nbagent.notebook.commands import COMMANDS
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import ASK, CONVERSATION, Option
from nbagent.tools.previews import user_variables

_LINE = re.compile(r"\s*(%%agent|%%agent_system|%agent)\s(.*)")
_CELL_OPTIONS = {"%%agent": ASK, "%%agent_system": (CONVERSATION,)}


def matcher(state: KernelState) -> object:
    def complete(context: CompletionContext) -> Any:
        match = _LINE.fullmatch(context.text_until_cursor)
        if match is None:
            return {"completions": []}
        *words, partial = re.split(r"\s+", match[2].lstrip())
        flag, equals, value = partial.partition("=")
        if equals and flag.startswith("--"):
            words, partial = [*words, flag], value
        partial = partial.rpartition(",")[2]
        choices = dict.fromkeys(_choices(state, match[1], words, partial))
        found = [each for each in choices if each.startswith(partial)]
        # IPython replaces only its own idea of the last word, which ends at a dash or a colon.
        known = len(partial) - len(context.token)
        before = context.token[: max(0, -known)]
        completions = [SimpleCompletion(before + each[max(0, known) :], type="param") for each in found]
        return {"completions": completions, "suppress": bool(completions), "ordered": True}

    return context_matcher(identifier="nbagent", priority=100)(complete)


def _choices(state: KernelState, magic: str, words: list[str], partial: str) -> list[str]:
    if magic == "%agent" and not words:
        return list(COMMANDS)
    options = _CELL_OPTIONS.get(magic, ())
    if magic == "%agent" and words[0] in COMMANDS:
        options = COMMANDS[words[0]].options
    for option in options:
        if option.value and words and words[-1] in option.flags:
            return _values(state, option, partial)
    if partial.startswith("-") or magic != "%agent":
        return [flag for each in options for flag in reversed(each.flags)]
    return _arguments(state, words, partial)


def _values(state: KernelState, option: Option, partial: str) -> list[str]:
    namespace = state.shell.user_ns
    match option.name:
        case "model" | "summarizer" | "writer":
            return _models(state)
        case "tools":
            return [*state.tools.candidates(), *state.tools.methods_for(partial)]
        case "tool-choice":
            return [*TOOL_CHOICES, *state.tools.names]
        case "conversation":
            return list(state.conversations)
        case "vars" | "checks" | "stubs" | "setup":
            return list(user_variables(namespace))
        case "type":
            return [name for name, value in namespace.items() if isinstance(value, type) and name[0] != "_"]
        case "mode":
            return ["auto", "replay", "record", "reuse"]
        case "reasoning-effort":
            return ["none", "low", "medium", "high"]
    return []


def _arguments(state: KernelState, words: list[str], partial: str) -> list[str]:
    from nbagent.notebook.commands.tools import TOOL_ACTIONS

    match words:
        case ["model"]:
            return _models(state)
        case ["key"]:
            return provider_names()
        case ["help"]:
            return list(COMMANDS)
        case ["recording"] if partial.isalpha():  # Otherwise IPython offers files.
            return ["off", "prune"]
        case ["notebook"]:
            return ["on", "off"]
        case ["mcp"]:
            return ["add", "remove"]
        case ["tools"]:
            return list(TOOL_ACTIONS)
        case ["tools", "add", *_]:
            return [*state.tools.candidates(), *state.tools.methods_for(partial)]
        case ["tools", _, *_]:
            return [*state.tools.names, *state.tools.methods_for(partial)]
        case ["rerun"]:
            return state.tools.names
    return []


def _models(state: KernelState) -> list[str]:
    return [*state.model_variables(), "local", *model_names(), *(f"{name}:" for name in provider_names())]
