"""Shipping: an agent as a module with a test and a recording, or a conversation as a document."""

from __future__ import annotations

from collections.abc import Iterable

from nbagent.agent import Agent
from nbagent.errors import ConfigError, did_you_mean
from nbagent.history.conversation import Conversation
from nbagent.jsonl import PathLike, as_path
from nbagent.lab.export.exported import Example, Exported
from nbagent.settings import HasSettings, Settings

__all__ = ["Example", "Exported", "export", "export_conversation", "export_evaluation"]


def export(
    agent: Agent, path: PathLike, conversation: str | Conversation | None = None, *, force: bool = False
) -> Exported:
    """Write `FILE.py` with `test_FILE.py` and a recording, or the transcript as `FILE.html` or `FILE.md`.

    No model is called and no tool runs. Only `force` overwrites a file that is not an unedited export.
    """
    chosen = _chosen(agent, conversation)
    return export_conversation(
        Settings.of(agent, chosen), chosen, agent.conversations.values(), path, force=force
    )


def export_conversation(
    settings: Settings, chosen: Conversation, others: Iterable[Conversation], path: PathLike, *, force: bool
) -> Exported:
    """`export`, for settings that belong to no agent. `others` may have used the same tools."""
    from nbagent.lab.export import shipping

    file = as_path(path)
    if file.suffix.lower() not in (".py", ".html", ".htm", ".md"):
        raise ConfigError(
            f"Cannot export to {file.name!r}. Name a .py, .html or .md file. "
            "In a notebook, %agent export also writes .ipynb."
        )
    if chosen.private:
        raise ConfigError(f"Conversation {chosen.id!r} is private, so it is not exported. Choose another.")
    if file.suffix.lower() == ".py":
        return shipping.conversation(settings, chosen, others, file, force)
    return shipping.transcript(settings, chosen, file, force)


def export_evaluation(
    agent: HasSettings, path: PathLike, cases: Iterable[Example], *, force: bool = False
) -> Exported:
    """As `export` to `FILE.py`, with one test for each case that `agent` passed. The others are left out."""
    from nbagent.lab.export import shipping

    file = as_path(path)
    if file.suffix.lower() != ".py":
        raise ConfigError(f"Cannot export an evaluation to {file.name!r}. Name a .py file.")
    return shipping.evaluation(Settings.of(agent), list(cases), file, force)


def _chosen(agent: Agent, which: str | Conversation | None) -> Conversation:
    if not isinstance(agent, Agent):
        raise ConfigError(f"export takes an Agent and then a path, not a {type(agent).__name__}.")
    if isinstance(which, Conversation):
        return which
    if which is not None and which not in agent.conversations:
        raise ConfigError(f"No conversation named {which!r}.{did_you_mean(str(which), agent.conversations)}")
    return agent.conversations.open(agent.conversation if which is None else which)
