"""`Conversation`: what users see of a tree of messages."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator

from nbagent.errors import ConfigError
from nbagent.history.tree import Tree
from nbagent.messages import Message, Role, Text
from nbagent.results import Pending

_ROLES: dict[str, Role] = {"user": "user", "assistant": "assistant", "system": "system"}


class Conversation:
    """Undoing and re-running move the head and destroy nothing. `messages` is the current branch.

    `tree` holds the messages, and is for nbagent alone.
    """

    def __init__(self, id: str = "default", messages: Iterable[Message] = ()) -> None:
        if not isinstance(id, str):
            raise ConfigError(f"A conversation's id is text, not a {type(id).__name__}. Or give messages=.")
        self.tree = Tree(id)
        for message in messages:
            self.add(message)

    @property
    def id(self) -> str:
        return self.tree.id

    @id.setter
    def id(self, id: str) -> None:
        self.tree.id = id

    @property
    def messages(self) -> list[Message]:
        return [node.message for node in self.tree.branch().nodes]

    @property
    def count(self) -> int:
        """How many messages the current branch has."""
        return len(self.tree.branch().nodes)

    @property
    def pending(self) -> Pending | None:
        suspension = self.tree.suspension
        return suspension.pending if suspension else None

    @property
    def system(self) -> str | None:
        """A system prompt for this conversation alone, in place of the agent's."""
        return self.tree.options.system

    @system.setter
    def system(self, text: str | None) -> None:
        self.tree.set_options(dataclasses.replace(self.tree.options, system=text))

    @property
    def private(self) -> bool:
        """Whether a private run has used it. That lasts until `reset`."""
        return self.tree.options.private

    def add(self, message: Message | str, text: str | None = None) -> None:
        """Add a `Message`, or `add("user", "text")`. Calls still waiting for results are declined."""
        tree = self.tree
        with tree.lock:
            tree.check_idle()
            message = _as_message(message, text)
            if message.role == "system":
                self.system = message.text
            elif message.role == "tool":
                for result in message.results:
                    if result.call_id not in [call.id for call in tree.branch().open_calls()]:
                        raise ConfigError(
                            f"No call {result.call_id!r} waits for a result. Add the call first."
                        )
                    tree.append(dataclasses.replace(message, parts=(result,)))
            else:
                tree.close_calls()
                tree.append(message, prompt=message.role == "user")

    def undo(self) -> bool:
        """Go back to before the last prompt. `False` if there is none."""
        return self.tree.undo()

    def fork(self, id: str | None = None) -> Conversation:
        """A copy that goes its own way. A pending call stays with the original, so that it runs once."""
        twin = Conversation(id or f"{self.id}-fork")
        twin.tree = self.tree.copy(twin.id)
        twin.tree.forget_cells()
        if twin.pending:
            twin.tree.close_calls()
        return twin

    def reset(self) -> None:
        """Forget every message and free every handle."""
        self.tree.reset()

    def __copy__(self) -> Conversation:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), tree=self.tree.copy(self.id))
        return twin

    def __len__(self) -> int:
        return self.count

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Message]:
        return iter(self.messages)

    def __repr__(self) -> str:
        return f"Conversation({self.id!r}, count={self.count})"


def _as_message(given: Message | str, text: str | None) -> Message:
    if isinstance(given, Message):
        return given
    if not isinstance(given, str):
        raise ConfigError(f'Add a Message, or add("user", "text"), not a {type(given).__name__}.')
    if text is None:
        return Message.user(given)
    if given not in _ROLES:
        raise ConfigError(f"A message's role is 'user', 'assistant' or 'system', not {given!r}.")
    return Message(_ROLES[given], (Text(text),))
