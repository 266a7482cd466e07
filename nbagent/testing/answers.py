"""A stand-in for the person who approves calls and answers questions."""

from __future__ import annotations

from typing import Any

from nbagent.errors import ConfigError
from nbagent.results import Pending


class ScriptedAnswers:
    """For `wait_for=`: gives these answers in order. `asked` holds each request that it got.

    An answer is `True`, `False`, "always", `Deny(reason)`, a dict of edited arguments, text for a
    question, `None` to leave the run pending, or a function of the request that gives one of those.
    """

    def __init__(self, *answers: Any) -> None:
        self.asked: list[Pending] = []
        self._answers = answers

    def __call__(self, pending: Pending) -> Any:
        self.asked.append(pending)
        if len(self.asked) > len(self._answers):
            raise ConfigError(
                f"The answers ran out after {len(self._answers)}, at: {pending.question} Add another."
            )
        answer = self._answers[len(self.asked) - 1]
        return answer(pending) if callable(answer) else answer
