"""`Agent`: the front door to the loop."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nbagent.drivers import blocking
from nbagent.errors import ConfigError, FileError
from nbagent.events import Event
from nbagent.history import trimming
from nbagent.history.conversation import Conversation
from nbagent.history.shelf import Shelf
from nbagent.history.summary import LLMSummarizer
from nbagent.jsonl import PathLike
from nbagent.messages import Image, Message
from nbagent.models.base import Request
from nbagent.results import Note, RunResult
from nbagent.run import approvals, composing
from nbagent.run.settings import Settings
from nbagent.run.state import ALREADY_ANSWERED, Resumption, Run
from nbagent.run.steps import Steps
from nbagent.run.summarising import summarise
from nbagent.tools.definition import Guard, Tool
from nbagent.tools.previews_images import as_image, image_from_bytes

Which = str | Conversation | None


@dataclass(eq=False, repr=False, kw_only=True)
class Agent(Settings):
    """A model with tools, a system prompt and limits.

    `model` is a name such as "anthropic:claude-sonnet-5-5", or a model object. Every setting is an
    attribute, and any can be given to `run`, `ask` or `stream` for that run alone. `conversation` is
    the one that `ask` uses unless told otherwise, and `conversations` has them all by id.
    """

    conversation: Any = "default"
    conversations: Shelf = field(default_factory=Shelf, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.conversation = self.conversations.open(self.conversation or "default")

    def run(self, prompt: str | Message, *, images: Iterable[Any] = (), **overrides: Any) -> RunResult:
        """Answer one prompt, remembering nothing. `images` are paths, bytes, figures or Pillow images."""
        return blocking.drive(self._start(prompt, _one_shot(overrides), images, overrides))

    def ask(
        self,
        prompt: str | Message,
        *,
        conversation: Which = None,
        images: Iterable[Any] = (),
        **overrides: Any,
    ) -> RunResult:
        """Answer a prompt as the next turn of a conversation."""
        return blocking.drive(self._start(prompt, self._open(conversation), images, overrides))

    def stream(
        self,
        prompt: str | Message,
        *,
        conversation: Which = None,
        images: Iterable[Any] = (),
        **overrides: Any,
    ) -> Iterator[Event]:
        """Yield a run's events; the last has the `result`. It is one-shot unless `conversation` is given."""
        chosen = Conversation() if conversation is None else self._open(conversation)
        return blocking.stream(self._start(prompt, chosen, images, overrides))

    async def arun(self, prompt: str | Message, *, images: Iterable[Any] = (), **overrides: Any) -> RunResult:
        """`run`, awaitable. Async tools run on the caller's event loop."""
        return await _awaited(self._start(prompt, _one_shot(overrides), images, overrides))

    async def aask(
        self,
        prompt: str | Message,
        *,
        conversation: Which = None,
        images: Iterable[Any] = (),
        **overrides: Any,
    ) -> RunResult:
        """`ask`, awaitable."""
        return await _awaited(self._start(prompt, self._open(conversation), images, overrides))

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
        images: Iterable[Any] = (),
        **overrides: Any,
    ) -> Request:
        """What `ask` would send, after trimming and hooks. No model is called, not even the summarizer."""
        run = self._start(prompt, self._open(conversation).fork(), images, overrides)
        assert isinstance(run.opening, Message)
        run.conversation.add(run.opening)
        request = composing.draft(run)
        request.messages = composing.select(run, composing.bounds(run, request.tools)).messages
        return composing.hooked(run, request)[0]

    def compact(self, conversation: Which = None, **overrides: Any) -> RunResult:
        """Summarise a conversation now, with the `summarizer` or else this agent's model."""
        chosen = self._open(conversation)
        run = Run(self._for(chosen, overrides), chosen, None)
        return blocking.drive(run, compacting(run))

    def as_tool(self, name: str = "agent", description: str | None = None, *, approve: Guard = False) -> Tool:
        """This agent as another's tool. Each call is a one-shot run, nested in the caller's trace."""
        description = description or "Hand a task to another agent, in full, and get its answer."
        made = Tool.single_input(name, description, lambda task: self.run(task).text, approve=approve)
        made._agent = self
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
        settled = self._with({})
        return f"Agent({settled.model.name!r}, tools={list(settled.tools.by_name())})"

    def _open(self, conversation: Which) -> Conversation:
        return self.conversations.open(self.conversation if conversation is None else conversation)

    def _for(self, conversation: Conversation, overrides: dict[str, Any]) -> Agent:
        own = {} if conversation.system is None else {"system": conversation.system}
        return self._with({**own, **overrides})

    def _start(
        self,
        prompt: str | Message,
        conversation: Conversation,
        images: Iterable[Any],
        overrides: dict[str, Any],
    ) -> Run:
        """A run that no driver has touched yet."""
        settings, message = self._for(conversation, overrides), _message(prompt, images)
        return Run(settings, conversation, message)

    def _restart(
        self,
        result: RunResult | Which,
        answer: Any,
        overrides: dict[str, Any],
    ) -> Run:
        previous = result if isinstance(result, RunResult) else None
        if isinstance(result, RunResult):
            if result.pending is None:
                raise ConfigError(f"Nothing is pending: that run is {result.status}.")
            conversation = result._continuation.conversation
            # After a load, the conversation that is in use is another object with the same question.
            loaded = self.conversations.get(conversation.id)
            if loaded and loaded.pending == result.pending:
                conversation = result._continuation.conversation = loaded
            settings = result._continuation.settings._with(overrides)
        else:
            conversation = self._open(result)
            settings = self._for(conversation, overrides)
        suspension = conversation._suspension
        if suspension is None or (previous and previous.pending != suspension.pending):
            raise ConfigError(ALREADY_ANSWERED)
        if answer is None:
            raise ConfigError("resume needs an answer: True, False, Deny(reason), edited arguments, or text.")
        answer, call = approvals.understood(suspension.pending, answer), suspension.call
        # After a restart the tool may not be defined yet, and the answer would be used up on nothing.
        if call.id and call.name not in settings.tools and not isinstance(answer, approvals.Deny):
            raise ConfigError(
                f"The call is still pending, because there is no tool named {call.name!r} now. "
                "Define and add it, then answer again; or deny the call."
            )
        return Run(settings, conversation, Resumption(suspension, answer, previous))


async def _awaited(run: Run) -> RunResult:
    from nbagent.drivers import awaitable

    return await awaitable.drive(run)


def compacting(run: Run) -> Steps[None]:
    """The work of `Agent.compact`, as the body of a run."""
    run.summarizer = run.summarizer or LLMSummarizer(run.settings.model)
    yield from summarise(run, trimming.Bounds(messages=1))
    summary = composing.select(run, trimming.Bounds()).summary
    run.result.text = summary.text.removeprefix(trimming.SUMMARY_HEADING) if summary else ""
    if summary is None and run.summarizer:
        run.note(Note("There is too little to summarise.", stable=True))
    run.result.status = "done"


def _one_shot(overrides: dict[str, Any]) -> Conversation:
    if "conversation" in overrides:
        raise ConfigError("run remembers nothing, so it takes no conversation. Use ask.")
    return Conversation()


def _message(prompt: str | Message, images: Any) -> Message:
    if not isinstance(prompt, str) and not (isinstance(prompt, Message) and prompt.role == "user"):
        raise ConfigError(f"A prompt is text or a user Message, not a {type(prompt).__name__}.")
    many = isinstance(images, list | tuple | Iterator)
    pictures = [_image(each) for each in (images if many else [] if images is None else [images])]
    parts = Message.user(prompt).parts if isinstance(prompt, str) else prompt.parts
    message = Message("user", (*parts, *pictures))
    if not message.text.strip() and not message.images:
        raise ConfigError("The prompt is empty. Write what to ask.")
    return message


def _image(given: Any) -> Image:
    data = given
    if isinstance(given, str | os.PathLike):
        try:
            data = Path(given).expanduser().read_bytes()
        except OSError as error:
            raise FileError(f"Cannot read the image {given}: {error.strerror}.") from None
    image = (
        data
        if isinstance(data, Image)
        else image_from_bytes(data)
        if isinstance(data, bytes)
        else as_image(data)
    )
    if image is None:
        raise ConfigError(
            f"{given!r:.80} is not an image. Give a PNG, JPEG, GIF or WebP, a figure or a Pillow image."
        )
    return image
