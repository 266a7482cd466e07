"""The subcommands that run the model: asking, and answering what a run waits for."""

from __future__ import annotations

from nbagent.errors import ConfigError
from nbagent.notebook import running
from nbagent.notebook.options import Parsed
from nbagent.notebook.state import State
from nbagent.run.approvals import Answer, Approve, Deny, typed


def ask(state: State, line: Parsed) -> None:
    running.ask(state, line, line.text, whole_cell=state.cells.is_one_line)


def fix(state: State, line: Parsed) -> None:
    line.values["error"] = True
    ask(state, line)


def approve(state: State, line: Parsed) -> None:
    edited = Approve() if not line.text else typed(line.text)
    if not isinstance(edited, Approve):
        raise ConfigError('Edited arguments are one JSON object, as in %agent approve {"rows": 10}.')
    _resume(state, line, Approve(edited.always or bool(line.get("always")), edited.args), "approval")


def deny(state: State, line: Parsed) -> None:
    _resume(state, line, Deny(line.text), None)


def answer(state: State, line: Parsed) -> None:
    if not line.text:
        raise ConfigError("Write it as: %agent answer TEXT")
    _resume(state, line, line.text, "question")


def _resume(state: State, line: Parsed, given: Answer, kind: str | None) -> None:
    conversation = running.pending_conversation(state, line.get("conversation"))
    pending = conversation.pending
    if pending and kind == "approval" != pending.kind:
        raise ConfigError(f"{pending.name} waits for an answer, not an approval. Use %agent answer TEXT.")
    if pending and kind == "question" != pending.kind and not typed(str(given)):
        raise ConfigError(f"{pending.name} waits for approval. Use %agent approve or %agent deny [REASON].")
    run = running.restart(state, conversation, given, {"wait_for": False} if line.get("no_wait") else {})
    running.show(state, run, whole_cell=state.cells.is_one_line, output=line.get("output"))
