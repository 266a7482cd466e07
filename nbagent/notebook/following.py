"""Keeping conversations in step with cells that are run again, moved and deleted."""

from __future__ import annotations

from collections.abc import Collection

from nbagent.history.conversation import Conversation
from nbagent.history.records import Drop, Node
from nbagent.results import Note

_NAMED = 4
_LABEL_CHARS = 40


def rewind(conversation: Conversation, cell: str | None, *, afresh: bool = False) -> list[Note]:
    """Go back to just before the cell's turn, if it is on this branch; with `afresh`, to the start."""
    prompts = conversation._prompts()
    index = 0 if afresh else next((at for at, node in enumerate(prompts) if cell and node.cell == cell), None)
    if index is None or not prompts:
        return []
    conversation._move(None if afresh else prompts[index].parent)
    replaced = not afresh and prompts[index]
    later = [node for node in prompts[index:] if afresh or node.cell != cell]
    sentences = [
        f"Replaces this cell's earlier turn, {names(conversation, [replaced])}."
        if replaced
        else "Starts afresh.",
        f"Set aside: {names(conversation, later)}." if later else "",
    ]
    return [Note(" ".join(filter(None, sentences)), "history")]


def followed(conversation: Conversation) -> list[Note]:
    """The kernel cannot see the cells' order, so each output says what came before it."""
    prompts = conversation._prompts()
    return [Note(f"Follows {names(conversation, prompts)}.", "history")] if prompts else []


def forget(conversation: Conversation, cells: Collection[str]) -> list[Node]:
    """Take these cells' turns out of every branch. Gives those that were in the context."""
    were_sent = [node for node in conversation._prompts() if node.cell in cells]
    for node in list(conversation._nodes.values()):
        if node.cell in cells and node.turn not in conversation._dropped:
            conversation._commit(Drop(node.turn))
    return were_sent


def names(conversation: Conversation, prompts: list[Node]) -> str:
    if conversation.private:
        return f"{len(prompts)} private turn{'s' * (len(prompts) != 1)}"
    earlier = f"{len(prompts) - _NAMED} earlier, " if len(prompts) > _NAMED else ""
    return earlier + ", ".join(f"“{label(node)}”" for node in prompts[-_NAMED:])


def label(prompt: Node, limit: int = _LABEL_CHARS) -> str:
    text = " ".join(prompt.message.text[: limit * 4].split())
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"
