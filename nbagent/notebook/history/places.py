"""Where a cell's prompt goes in its conversation, when cells are run again, moved and deleted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from nbagent.history.conversation import Conversation
from nbagent.history.lineup import Found, is_lined_up, line_up
from nbagent.history.records import Node
from nbagent.results import Note, Pending
from nbagent.wording import plural

_NAMED = 4
_LABEL_CHARS = 40


@dataclass(frozen=True, slots=True)
class Place:
    """Where a new prompt goes. The branch's prompts either stay `above` it or are `set_aside`.

    If it `replaces` one, then the first that is set aside is the cell's own, from an earlier run. Where
    the cells' order is known, `lineup` has the exchanges that stand above, which need not be a branch yet.
    """

    conversation: Conversation
    above: Sequence[Node]
    set_aside: Sequence[Node] = ()
    replaces: bool = False
    lineup: Sequence[Found] | None = None
    remarks: Sequence[Note] = ()

    @property
    def declines(self) -> Pending | None:
        """What the conversation waits for, if going to this place gives up on it."""
        if self.lineup is None:
            return self.conversation.pending if self.set_aside else None
        return None if is_lined_up(self.conversation.tree, self.lineup) else self.conversation.pending

    def go_back(self, conversation: Conversation) -> None:
        """Move the head of the conversation, or of a fork of it, to this place."""
        if self.lineup is not None:
            if self.declines:
                conversation.tree.close_calls()
            line_up(conversation.tree, self.lineup)
        elif self.set_aside:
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
        follows = [Note(f"Follows {names(self.conversation, self.above)}.", "history")] if self.above else []
        return [*follows, *self.remarks]

    def what_stays(self) -> list[Note]:
        """In place of `what_changes`, for a prompt that got no reply."""
        if not self.replaces:
            return []
        own = names(self.conversation, self.set_aside[:1])
        return [
            Note(
                f"There was no reply, so this cell's earlier turn, {own}, stays in the conversation.",
                "history",
            )
        ]


def place(conversation: Conversation, cell: str | None, *, afresh: bool = False) -> Place:
    """Where the cells' order is not known: just before the cell's earlier prompt, or else at the end."""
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
