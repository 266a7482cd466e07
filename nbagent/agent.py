"""`Agent`: the front door to the loop."""

from __future__ import annotations

import copy
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from nbagent import loop
from nbagent.drivers import blocking
from nbagent.errors import ConfigError, did_you_mean
from nbagent.events import Event
from nbagent.history.conversation import Conversation
from nbagent.history.conversations import Conversations
from nbagent.jsonl import PathLike
from nbagent.messages import Message
from nbagent.models.base import Request
from nbagent.results import RunResult
from nbagent.run.request import preview
from nbagent.run.resuming import resumption
from nbagent.run.run import Continuation, Run
from nbagent.settings import DECLARED, HasSettings, Settings, after_assigning
from nbagent.tools.definition import Guard, Tool
from nbagent.tools.prompting import prompt_message
from nbagent.tools.toolkit import derived

Which = str | Conversation | None


@dataclass(eq=False, repr=False, kw_only=True)
class Agent(HasSettings):
    """A model with tools, a system prompt and limits.

    `model` is a name such as "anthropic:claude-sonnet-5-5", or a model object. Every setting is an
    attribute, and any can be given to `run`, `ask` or `stream` for that run alone. `conversation` is
    the one that `ask` uses unless told otherwise, and `conversations` has them all by id.
    """

    conversation: Any = "default"
    conversations: Conversations = field(default_factory=Conversations, init=False)

    def __post_init__(self) -> None:
        given = self.tools
        self._adopt(vars(Settings.of(self)))
        # The toolkit, if the agent made it. One that it was given may be changed by its owner at any time.
        self._own_tools = None if self.tools is given else self.tools
        self.conversation = self.conversations.open(self.conversation or "default")
        self._is_made = True

    def __setattr__(self, name: str, value: Any) -> None:
        """Assigning a setting is an override that lasts: it is checked, and may remake the model."""
        if "_is_made" not in vars(self):
            object.__setattr__(self, name, value)
        elif name in DECLARED:
            self._adopt(after_assigning(self, name, value))
        else:
            self._refuse_typo(name)
            object.__setattr__(self, name, value)

    def _adopt(self, values: Mapping[str, object]) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _refuse_typo(self, name: str) -> None:
        """Programs keep data of their own on an agent, so only what is nearly a setting's name is refused."""
        if type(self) is not Agent or hasattr(self, name) or name.startswith("_"):
            return
        # One word with another ending, such as `models` or `approved`, is a word in its own right.
        settings = [each for each in DECLARED if "_" in each or not name.startswith(each[:-1])]
        swapped = [each for each in DECLARED if sorted(each) == sorted(name)]
        if near := did_you_mean(name, swapped) or did_you_mean(name, settings, likeness=0.9):
            raise ConfigError(f"No setting named {name!r}.{near}")

    def run(
        self,
        prompt: str | Message,
        *,
        images: Iterable[object] = (),
        files: Iterable[object] = (),
        **overrides: Any,
    ) -> RunResult:
        """Answer one prompt, remembering nothing.

        `images` are paths, bytes, figures or Pillow images, and `files` are paths, bytes or `File`s.
        """
        return blocking.drive(
            self._start(prompt_message(prompt, images, files), _one_shot(overrides), overrides)
        )

    def ask(
        self,
        prompt: str | Message,
        *,
        conversation: Which = None,
        images: Iterable[object] = (),
        files: Iterable[object] = (),
        **overrides: Any,
    ) -> RunResult:
        """Answer a prompt as the next turn of a conversation."""
        return blocking.drive(
            self._start(prompt_message(prompt, images, files), self._open(conversation), overrides)
        )

    def stream(
        self,
        prompt: str | Message,
        *,
        conversation: Which = None,
        images: Iterable[object] = (),
        files: Iterable[object] = (),
        **overrides: Any,
    ) -> Iterator[Event]:
        """Yield a run's events; the last has the `result`. It is one-shot unless `conversation` is given."""
        chosen = Conversation() if conversation is None else self._open(conversation)
        return blocking.stream(self._start(prompt_message(prompt, images, files), chosen, overrides))

    async def arun(
        self,
        prompt: str | Message,
        *,
        images: Iterable[object] = (),
        files: Iterable[object] = (),
        **overrides: Any,
    ) -> RunResult:
        """`run`, awaitable. Async tools run on the caller's event loop."""
        return await _awaited(
            self._start(prompt_message(prompt, images, files), _one_shot(overrides), overrides)
        )

    async def aask(
        self,
        prompt: str | Message,
        *,
        conversation: Which = None,
        images: Iterable[object] = (),
        files: Iterable[object] = (),
        **overrides: Any,
    ) -> RunResult:
        """`ask`, awaitable."""
        return await _awaited(
            self._start(prompt_message(prompt, images, files), self._open(conversation), overrides)
        )

    def astream(
        self,
        prompt: str | Message,
        *,
        conversation: Which = None,
        images: Iterable[object] = (),
        files: Iterable[object] = (),
        **overrides: Any,
    ) -> AsyncGenerator[Event, None]:
        """`stream`, for `async for`. Async tools run on the caller's event loop."""
        from nbagent.drivers import awaitable

        chosen = Conversation() if conversation is None else self._open(conversation)
        return awaitable.Stream(self._start(prompt_message(prompt, images, files), chosen, overrides))

    def resume(self, result: RunResult | Which, answer: Any, **overrides: Any) -> RunResult:
        """Answer what a pending run waits for, and go on. After a load, give its conversation or id.

        An approval takes `True`, `False`, "always", `Deny(reason)` or a dict of edited arguments.
        """
        return blocking.drive(self._restart(result, answer, overrides))

    async def aresume(self, result: RunResult | Which, answer: Any, **overrides: Any) -> RunResult:
        """`resume`, awaitable."""
        return await _awaited(self._restart(result, answer, overrides))

    def request(
        self,
        prompt: str | Message,
        *,
        conversation: Which = None,
        images: Iterable[object] = (),
        files: Iterable[object] = (),
        **overrides: Any,
    ) -> Request:
        """What `ask` would send, after trimming and hooks. No model is called, not even the summarizer."""
        chosen = self._open(conversation)
        draft = preview(Settings.of(self, chosen, **overrides), chosen, prompt_message(prompt, images, files))
        return draft.outgoing()[0]

    def compact(self, conversation: Which = None, **overrides: Any) -> RunResult:
        """Summarise a conversation now, with the `summarizer` or else this agent's model."""
        chosen = self._open(conversation)
        return blocking.drive(Run(Settings.of(self, chosen, **overrides), chosen), loop.compact)

    def replace(self, *, descriptions: Mapping[str, str] | None = None, **settings: Any) -> Self:
        """A new agent with other settings, or other words for `{"tool": ..., "tool.parameter": ...}`.

        This one and its tools are unchanged. The new one has no conversation yet, and no answer of "always".
        """
        changed = Settings.of(self, **settings)
        kit = changed.tools
        is_lent = kit is settings.get("tools", self.tools) and kit is not self._own_tools
        tools = derived(kit, {} if descriptions is None else descriptions, follows=is_lent)
        conversations = Conversations()
        made = copy.copy(self)
        vars(made).update(
            vars(changed),
            tools=tools,
            _own_tools=tools,
            always_approved=set(),
            conversations=conversations,
            conversation=conversations.open("default"),
        )
        return made

    def as_tool(self, name: str = "agent", description: str | None = None, *, approve: Guard = False) -> Tool:
        """This agent as another's tool. Each call is a one-shot run, nested in the caller's trace."""
        description = description or "Hand a task to another agent, in full, and get its answer."
        made = Tool.single_input(name, description, lambda task: self.run(task).text, approve=approve)
        made.inner_agent = self
        return made

    def reset(self, conversation: Which = None) -> None:
        """Forget a conversation's messages and free its handles."""
        self._open(conversation).reset()

    def save(self, path: PathLike, *, auto: bool = False) -> None:
        """Write the conversations as JSON Lines. With `auto`, resume the file and append after each step."""
        id = self._open(None).id
        if auto:
            self.conversations.save_automatically(path)
        else:
            self.conversations.save(path)
        self.conversation = self.conversations[id]

    def load(self, path: PathLike) -> None:
        """Take in a file's conversations. One that would be overwritten is kept under a numbered id."""
        id = self._open(None).id
        self.conversations.load(path)
        self.conversation = self.conversations[id]

    def __repr__(self) -> str:
        return f"Agent({self.model.name!r}, tools={list(Settings.of(self).tools.by_name())})"

    def _open(self, conversation: Which) -> Conversation:
        return self.conversations.open(self.conversation if conversation is None else conversation)

    def _start(self, prompt: Message, conversation: Conversation, overrides: dict[str, Any]) -> Run:
        """A run that no driver has touched yet."""
        return Run(Settings.of(self, conversation, **overrides), conversation, prompt)

    def _restart(self, result: RunResult | Which, answer: Any, overrides: dict[str, Any]) -> Run:
        if not isinstance(result, RunResult):
            conversation = self._open(result)
            settings = Settings.of(self, conversation, **overrides)
            return Run(settings, conversation, resumption(settings, conversation, answer))
        if result.pending is None:
            raise ConfigError(f"Nothing is pending: that run is {result.status}.")
        continuation = Continuation.of(result)
        # After a load, the conversation that is in use is another object with the same question.
        loaded = self.conversations.get(continuation.conversation.id)
        if loaded and loaded.pending == result.pending:
            continuation.conversation = loaded
        settings, conversation = continuation.settings.replace(**overrides), continuation.conversation
        return Run(settings, conversation, resumption(settings, conversation, answer, result))


async def _awaited(run: Run) -> RunResult:
    from nbagent.drivers import awaitable

    return await awaitable.drive(run)


def _one_shot(overrides: dict[str, Any]) -> Conversation:
    if "conversation" in overrides:
        raise ConfigError("run remembers nothing, so it takes no conversation. Use ask.")
    return Conversation()
