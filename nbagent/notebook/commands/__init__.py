"""The subcommands of `%agent`. Each is one function of the kernel's state and its parsed line."""

from __future__ import annotations

import importlib
from dataclasses import dataclass

from nbagent.errors import ConfigError, did_you_mean
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import (
    ASK,
    BASE_URL,
    CONVERSATION,
    IMPROVE,
    MODEL,
    NO_WAIT,
    OUTPUT,
    Option,
    parse,
)


@dataclass(frozen=True, slots=True)
class Command:
    """`function` is `module.function` in this package, imported on first use.

    `words` has the fewest and the most words that it takes. With `prose`, it gets its text unsplit.
    """

    function: str
    usage: str
    help: str
    words: tuple[int, int] = (0, 0)
    options: tuple[Option, ...] = ()
    prose: bool = False


_MANY = 10_000
_ANSWER = (CONVERSATION, OUTPUT, NO_WAIT)
_ALWAYS = Option("always", "", "", "Approve every later call of this tool too.")
_AUTO = Option("auto", "", "", "Resume the file, and append to it after each step.")
_FORCE = Option("force", "", "", "Overwrite files that are not unedited exports.")
_VARIABLES = Option("variables", "", "", "Also put back the variables that it rebound or deleted.")
_LAST = Option("last", "", "", "Only that of the last turn.")
_CHECK = Option("check", "", "", "Then run the exported notebook in a fresh kernel.")
_ENV_FILE = Option("file", "f", "FILE", "A .env file to take keys and addresses from.")
_ALL = Option("all", "", "", "Every conversation.")
_APPROVE = Option("approve", "", "", "Ask before each of the server's tools runs.")
_ONLY = Option("only", "", "NAME", "Of a file's servers, only this one.", many=True)

COMMANDS = {
    "ask": Command("conversing.ask", "TEXT", "Ask in one line.", options=ASK, prose=True),
    "fix": Command("conversing.fix", "[TEXT]", "Ask about the last traceback.", options=ASK, prose=True),
    "model": Command("setup.model", "[NAME]", "Choose the model, or show it.", (0, 1), (BASE_URL,)),
    "key": Command(
        "setup.key",
        "[PROVIDER]",
        "Type a key without saving it, or read a .env file.",
        (0, 1),
        (BASE_URL, _ENV_FILE),
    ),
    "tools": Command(
        "tools.tools", "[add|remove|allow|ask|deny NAME...]", "List or change the tools.", (0, _MANY)
    ),
    "notebook": Command(
        "setup.notebook", "[on|off]", "Let every prompt read the notebook, or show if it may.", (0, 1)
    ),
    "skills": Command("attaching.skills", "FOLDER...", "Offer the skills in these folders.", (1, _MANY)),
    "mcp": Command(
        "attaching.mcp",
        "[add FILE | add NAME URL | add NAME COMMAND... | remove NAME]",
        "Attach an MCP server's tools.",
        options=(_APPROVE, _ONLY),
        prose=True,
    ),
    "approve": Command(
        "conversing.approve",
        "[JSON]",
        "Run the pending call.",
        options=(_ALWAYS, *_ANSWER),
        prose=True,
    ),
    "deny": Command("conversing.deny", "[REASON]", "Refuse the pending call.", options=_ANSWER, prose=True),
    "answer": Command("conversing.answer", "TEXT", "Answer a tool's question.", options=_ANSWER, prose=True),
    "usage": Command("setup.usage", "", "Total the kernel's tokens and cost."),
    "history": Command("history.history", "", "Show branches and the context.", options=(CONVERSATION,)),
    "undo": Command("history.undo", "", "Take back the last turn.", options=(CONVERSATION, _VARIABLES)),
    "cells": Command("cells.cells", "", "Insert the code that ran, as cells.", options=(CONVERSATION, _LAST)),
    "improve": Command(
        "improve.improve",
        "CASES",
        "Search for better descriptions and a better system prompt. Tools really run.",
        (1, 1),
        IMPROVE,
    ),
    "fork": Command("history.fork", "NAME", "Copy a conversation.", (1, 1), (CONVERSATION,)),
    "compact": Command("history.compact", "", "Summarise now.", options=(CONVERSATION, MODEL)),
    "reset": Command("history.reset", "", "Forget a conversation.", options=(CONVERSATION, _ALL)),
    "save": Command("history.save", "FILE", "Write the conversations.", (1, 1), (_AUTO,)),
    "load": Command("history.load", "FILE", "Read conversations.", (1, 1)),
    "inspect": Command("inspect.inspect", "[TURN]", "Show a request that was sent.", (0, 1), (CONVERSATION,)),
    "export": Command(
        "export.export",
        "FILE",
        "Write a plain .ipynb, a .py module with its test, or a .html or .md transcript.",
        (1, 1),
        (CONVERSATION, _FORCE, _CHECK),
    ),
    "rerun": Command(
        "rerun.rerun",
        "[N|TOOL]",
        "Run a recorded call again, with no model.",
        (0, 1),
        (CONVERSATION,),
    ),
    "case": Command(
        "case.case",
        "FILE",
        "Keep the last turn as a case for evaluations.",
        (1, 1),
        (
            CONVERSATION,
            Option("call", "", "CALL", "A call that was expected: NAME or 'NAME(a=1)'.", many=True),
            Option("no-call", "", "", "No call was expected."),
            Option("text", "", "TEXT", "What the answer must hold. Give several as alternatives.", many=True),
        ),
    ),
    "panel": Command("panel.panel", "", "Show the workbench's widgets.", options=(CONVERSATION,)),
    "recording": Command(
        "recording.recording",
        "[FILE | off | prune]",
        "Record replies in a file, and replay them.",
        (0, 1),
        (
            Option("mode", "", "MODE", "auto, replay, record or reuse."),
            Option("any-model", "", "", "Also record models that the file does not have yet."),
            Option("scrub", "", "REGEX", "Text that must not break a match.", many=True),
        ),
    ),
    "help": Command("help.help", "[COMMAND]", "Show this.", (0, 1)),
}


def dispatch(state: KernelState, line: str) -> None:
    name, _, rest = " ".join(line.split(None, 1)).partition(" ")
    name = "help" if name in ("", "-h", "--help") else name
    command = named(name)
    if rest.strip() in ("-h", "--help"):
        command, rest = COMMANDS["help"], name
    parsed = parse(rest, command.options, prose=command.prose)
    if not command.words[0] <= len(parsed.words) <= command.words[1]:
        flags = "".join(f" [{each.flags[0]} {each.value}]".replace(" ]", "]") for each in command.options)
        raise ConfigError(f"Write it as: %agent {name} {command.usage}".rstrip() + flags)
    module, _, function = command.function.rpartition(".")
    getattr(importlib.import_module(f"{__name__}.{module}"), function)(state, parsed)
    state.changed()


def named(name: str) -> Command:
    if name not in COMMANDS:
        near = did_you_mean(name, COMMANDS) or " To ask the model, write %agent ask TEXT."
        raise ConfigError(f"%agent has no command {name!r:.60}.{near} See %agent help.")
    return COMMANDS[name]
