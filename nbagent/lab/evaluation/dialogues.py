"""What is said to a variant in one case: the earlier messages, then one prompt or several."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.lab.evaluation import chats
from nbagent.lab.evaluation.cases import Case, Files, Watched, as_text, fill, prompt_for, prompt_value
from nbagent.messages import Message
from nbagent.tools.prompting import prompt_message

Prompt = str | Callable[[Any], Any] | None


@dataclass(frozen=True, slots=True)
class Ask:
    """A prompt. One of a case's several turns has its `own` columns, which hold what is expected of it."""

    prompt: Message
    own: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Dialogue:
    """After the `asks`, a model plays the user if there is a `goal`. `system` follows the variant's own."""

    asks: tuple[Ask, ...]
    history: tuple[Message, ...] = ()
    system: str = ""
    goal: str = ""
    private: bool = False

    @property
    def opening(self) -> Message:
        return self.asks[0].prompt if self.asks else Message.user(self.goal)

    @property
    def identity(self) -> tuple[object, ...]:
        """What a stored row depends on, beside the case. For a lone prompt, that is the prompt."""
        rest = (self.history, self.system, self.goal, tuple(each.prompt for each in self.asks[1:]))
        return (self.opening, *rest) if any(rest) else (self.opening,)


@dataclass(frozen=True, slots=True)
class Reading:
    """How an evaluation reads its cases. `history` and `turns` name columns, and `goal` is a template."""

    prompt: Prompt
    history: str | None
    turns: str | None
    goal: str | None
    files: Files
    schemas_only: bool

    def dialogue(self, case: Case) -> Dialogue:
        column = self.history or ("history" if case.is_kept else "")
        earlier = case.get(column) if column else None
        history = chats.read(earlier) if _is_filled(earlier) else []
        turns = self._turns(case)
        shaped = [self._shaped(case, own) for own in turns]
        asks = [
            Ask(prompt or _as_typed(own, self.schemas_only), own)
            for prompt, own in zip(shaped, turns, strict=True)
        ]
        has_opening = _is_filled(case.get("prompt")) if self.prompt is None else not any(shaped)
        if has_opening or not (turns or self.goal):
            first = self._unpacked(case, earlier, history)
            asks.insert(0, Ask(first or self._prompt(case)))
        if asks:
            files = [each for each in self.files.of(case) if each.part() not in asks[0].prompt.parts]
            asks[0] = replace(asks[0], prompt=prompt_message(asks[0].prompt, files=files))
        goal = fill(self.goal, case) if self.goal else ""
        if not (asks or goal.strip()):
            raise ConfigError("It has neither a prompt nor a goal.")
        return Dialogue(
            tuple(asks),
            tuple(each for each in history if each.role != "system"),
            "\n\n".join(each.text for each in history if each.role == "system"),
            goal,
            case.is_private or any(map(_is_private, case.values())),
        )

    def _shaped(self, case: Case, own: Mapping[str, Any]) -> Message | None:
        """What `prompt` makes of a turn; `None` if it reads only the case, and so is the case's own."""
        if self.prompt is None:
            return None
        watched = Watched.of(case.with_columns(own))
        prompt = self._prompt(watched)
        return prompt if watched.sought & {name.casefold() for name in own} else None

    def _prompt(self, case: Case) -> Message:
        return prompt_for(case, self.prompt, schemas_only=self.schemas_only)

    def _unpacked(self, case: Case, earlier: object, history: list[Message]) -> Message | None:
        """If the prompt is a chat, its last user message. What comes before that joins the history."""
        value = prompt_value(case, self.prompt)
        if not chats.is_chat(value):
            return prompt_message(value) if callable(self.prompt) else None
        if value is earlier:  # The case's only column was named as its history too.
            history.clear()
        case.is_private = case.is_private or _is_private(value)
        messages = chats.read(value)
        last = max((at for at, each in enumerate(messages) if each.role == "user"), default=None)
        if last is None:
            raise ConfigError("Its messages have none from the user, so there is nothing to ask.")
        history += messages[:last]
        if replies := messages[last + 1 :]:  # Training data ends with the answer that is wanted.
            calls = [{"name": call.name, "arguments": call.args} for each in replies for call in each.calls]
            for name, wanted in (("expected", replies[-1].text), ("tools", calls)):
                if case.get(name) is None:
                    case[name] = wanted
        return prompt_message(messages[last])

    def _turns(self, case: Case) -> list[dict[str, Any]]:
        given = case.get(self.turns) if self.turns else None
        if not _is_filled(given):
            return []
        items = chats.as_list(given)
        if items is None or not all(isinstance(each, str | Message | Mapping) for each in items):
            raise ConfigError(
                f"Its {self.turns!r} is a list of prompts, or of dicts such as "
                f'{{"prompt": "...", "expected": "..."}}, and not {given!r:.80}.'
            )
        return [_turn(each) for each in items]


def _turn(given: str | Message | Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return {"prompt": given}
    # A table of structs gives each turn the keys of all.
    own = {str(name): value for name, value in given.items() if value is not None}
    if own.get("role") == "user" and "content" in own:
        own["prompt"] = own.pop("content")
    return own


def _as_typed(turn: Mapping[str, Any], schemas_only: bool) -> Message:
    if (prompt := Case(turn).get("prompt")) is None:
        raise ConfigError(
            f"A turn has no 'prompt', only {', '.join(map(repr, turn)):.200}. Each turn is what the user "
            "says. Replies that were already given go in a column that history= names."
        )
    return prompt_for(Case(prompt=prompt), None, schemas_only=schemas_only)


def _is_private(value: object) -> bool:
    return isinstance(value, Conversation) and value.private


def _is_filled(value: object) -> bool:
    return bool(as_text(value).strip()) if isinstance(value, str | float | None) else True
