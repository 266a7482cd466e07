"""The changes that a conversation is made of. Applied in order they rebuild it, so its file holds them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal, TypeAlias

from nbagent.messages import Message, ToolCall
from nbagent.results import Pending


@dataclass(frozen=True, slots=True)
class Node:
    """A message in the tree. `exchange` is the id of the prompt that it follows from, or its own.

    A prompt's `key` names its exchange wherever that goes: into a copy, a fork or a cell's output.
    `notebook` tells the notebook of its `cell` from others.
    """

    id: int
    parent: int | None
    exchange: int
    message: Message
    cell: str | None = None
    model: str | None = None  # The model that is known to have written a reply.
    key: str | None = None
    notebook: str | None = None
    kind: Literal["message"] = "message"

    @property
    def is_prompt(self) -> bool:
        return self.exchange == self.id


def new_key() -> str:
    return os.urandom(6).hex()


@dataclass(frozen=True, slots=True)
class Head:
    """The conversation goes on from this node."""

    node: int | None
    kind: Literal["head"] = "head"


@dataclass(frozen=True, slots=True)
class Drop:
    """An exchange leaves the context: a prompt, and all that followed from it."""

    exchange: int
    kind: Literal["drop"] = "drop"


@dataclass(frozen=True, slots=True)
class Summary:
    """Text that stands in for a branch up to and including a node."""

    through: int
    text: str
    kind: Literal["summary"] = "summary"


@dataclass(frozen=True, slots=True)
class Suspension:
    """Where a pending run stopped.

    `call` is the call as it will run, after hooks and edits. `approval` and `answers` are what it
    has been told so far. If an agent that runs as that call is the one waiting, `inner` is its
    suspension and `messages` its transcript, which no autosave takes if that agent is `private`.
    A run that was `schemas_only` goes on so, whoever resumes it.
    """

    pending: Pending
    call: ToolCall
    approval: str | None = None
    answers: tuple[str, ...] = ()
    inner: Suspension | None = None
    messages: tuple[Message, ...] = ()
    private: bool = False
    schemas_only: bool = False


@dataclass(frozen=True, slots=True)
class Wait:
    """The conversation waits for a person, or with `None`, has had its answer."""

    suspension: Suspension | None
    kind: Literal["wait"] = "wait"


@dataclass(frozen=True, slots=True)
class Options:
    """What lasts for the whole conversation."""

    system: str | None = None
    private: bool = False
    kind: Literal["options"] = "options"


@dataclass(frozen=True, slots=True)
class Reset:
    """The messages before this are forgotten."""

    kind: Literal["reset"] = "reset"


Record: TypeAlias = Node | Head | Drop | Summary | Wait | Options | Reset
