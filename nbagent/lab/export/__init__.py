"""Shipping: an agent as a module with a test and a recording, or a conversation as a document."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nbagent.errors import ConfigError, did_you_mean
from nbagent.history.conversation import Conversation
from nbagent.jsonl import PathLike, as_path
from nbagent.messages import Message

if TYPE_CHECKING:
    from nbagent.agent import Agent


@dataclass(frozen=True, slots=True)
class Example:
    """One case of an evaluation. `messages` is the transcript of its one-shot run."""

    prompt: str
    messages: list[Message]
    passed: bool
    name: str


@dataclass(frozen=True, slots=True, repr=False)
class Exported:
    """The `files` that were written, what was `missing` from them and why, and `notes` to read."""

    files: list[Path]
    missing: dict[str, str]
    notes: list[str]

    def __repr__(self) -> str:
        missing = [f"Not carried: {name} ({why})." for name, why in self.missing.items()]
        return "\n".join([f"Wrote {', '.join(file.name for file in self.files)}.", *missing, *self.notes])


def export(
    agent: Agent, path: PathLike, conversation: str | Conversation | None = None, *, force: bool = False
) -> Exported:
    """Write `FILE.py` with `test_FILE.py` and a recording, or the transcript as `FILE.html` or `FILE.md`.

    No model is called and no tool runs. Only `force` overwrites a file that is not an unedited export.
    """
    from nbagent.lab.export import shipping

    file, chosen = as_path(path), _chosen(agent, conversation)
    if file.suffix.lower() not in (".py", ".html", ".htm", ".md"):
        raise ConfigError(f"Cannot export to {file.name!r}. Name a .py, .html or .md file.")
    if chosen.private:
        raise ConfigError(f"Conversation {chosen.id!r} is private, so it is not exported. Choose another.")
    if file.suffix.lower() == ".py":
        return shipping.conversation(agent._for(chosen, {}), chosen, file, force)
    return shipping.transcript(agent._for(chosen, {}), chosen, file, force)


def export_evaluation(
    agent: Agent, path: PathLike, cases: Iterable[Example], *, force: bool = False
) -> Exported:
    """As `export` to `FILE.py`, with one test for each case that `agent` passed. The others are left out."""
    from nbagent.lab.export import shipping

    file = as_path(path)
    if file.suffix.lower() != ".py":
        raise ConfigError(f"Cannot export an evaluation to {file.name!r}. Name a .py file.")
    return shipping.evaluation(agent._with({}), list(cases), file, force)


def _chosen(agent: Agent, which: str | Conversation | None) -> Conversation:
    if not hasattr(agent, "conversations"):
        raise ConfigError(f"export takes an Agent and then a path, not a {type(agent).__name__}.")
    if isinstance(which, Conversation):
        return which
    if which is not None and which not in agent.conversations:
        raise ConfigError(f"No conversation named {which!r}.{did_you_mean(str(which), agent.conversations)}")
    return agent._open(which)
