"""Where a cell's prompt goes in its conversation, when cells are run again, moved and deleted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from nbagent.history.conversation import Conversation
from nbagent.history.records import Node
from nbagent.results import Note
from nbagent.wording import plural

_NAMED = 4
_LABEL_CHARS = 40


@dataclass(frozen=True, slots=True)
class Place:
    """Where a new prompt goes. The branch's prompts either stay `above` it or are `set_aside`.

    If it `replaces` one, then the first that is set aside is the cell's own, from an earlier run.
    """

    conversation: Conversation
    above: Sequence[Node]
    set_aside: Sequence[Node] = ()
    replaces: bool = False

    def go_back(self, conversation: Conversation) -> None:
        """Move the head of the conversation, or of a fork of it, to this place."""
        if self.set_aside:
            conversation.tree.rewind(self.set_aside[0].parent if self.replaces else None)

    def fork(self) -> Conversation:
        """A copy of the conversation as the new prompt would find it."""
        fork = self.conversation.fork(self.conversation.id)
        self.go_back(fork)
        return fork

    def what_changes(self) -> list[Note]:
        if not self.set_aside:
            return []
        text, others = "Starts afresh.", self.set_aside
        if self.replaces:
            own = self.set_aside[0]
            text = f"Replaces this cell's earlier turn, {names(self.conversation, [own])}."
            others = [node for node in self.set_aside if node.cell != own.cell]
        if others:
            text += f" Set aside: {names(self.conversation, others)}."
        return [Note(text, "history")]

    def what_it_follows(self) -> list[Note]:
        """The kernel cannot see the cells' order, so each output says what came before it."""
        return [Note(f"Follows {names(self.conversation, self.above)}.", "history")] if self.above else []


def place(conversation: Conversation, cell: str | None, *, afresh: bool = False) -> Place:
    """Just before the cell's earlier prompt, if this branch has one; else at the end, or the start."""
    prompts = conversation.tree.branch().prompts()
    if afresh:
        return Place(conversation, (), prompts)
    for index, node in enumerate(prompts):
        if cell and node.cell == cell:
            return Place(conversation, prompts[:index], prompts[index:], replaces=True)
    return Place(conversation, prompts)


def names(conversation: Conversation, prompts: Sequence[Node]) -> str:
    """The openings of the last few prompts, for a note."""
    if conversation.private:
        return plural(len(prompts), "private turn")
    earlier = f"{len(prompts) - _NAMED} earlier, " if len(prompts) > _NAMED else ""
    return earlier + ", ".join(f"“{label(conversation, node)}”" for node in prompts[-_NAMED:])


def label(conversation: Conversation, node: Node, limit: int = _LABEL_CHARS) -> str:
    """The opening of a message. Every listing of a conversation's text is made of these."""
    if conversation.private:
        return "(private)"
    text = " ".join(node.message.text[: limit * 4].split())
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"
