"""Which calls need a person's yes, and what a person's answer means."""

from __future__ import annotations

import fnmatch
import inspect
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from nbagent.errors import ConfigError
from nbagent.messages import Json, ToolCall
from nbagent.results import Pending
from nbagent.tools.definition import Guard, Tool

VERDICTS = ("allow", "ask", "deny")  # From the most lenient to the strictest.


@dataclass(frozen=True, slots=True)
class Approve:
    """Yes. With `always`, for every later call of this tool too. `args` replace the model's arguments."""

    always: bool = False
    args: Json | None = None


@dataclass(frozen=True, slots=True)
class Deny:
    """No. The model is told the reason."""

    reason: str = ""


Answer: TypeAlias = Approve | Deny | str
# One verdict for all tools, verdicts by name or pattern, or a function of the call.
Policy: TypeAlias = str | Mapping[str, str | None] | Callable[[ToolCall], str | None] | None


def check_policy(policy: object) -> None:
    if callable(policy):
        return
    for verdict in policy.values() if isinstance(policy, Mapping) else [policy]:
        if verdict is not None and verdict not in VERDICTS:
            raise ConfigError(
                f"approve= takes 'allow', 'ask' or 'deny', not {verdict!r}: one for all tools, a dict by "
                "tool name, or a function of the call that returns one."
            )


def ruling(policy: Policy, call: ToolCall) -> str | None:
    """What an agent's policy says of a call; `None` leaves it to the tool."""
    verdict: object = policy
    if isinstance(policy, Mapping):
        # The tool's own name wins, then the longest pattern.
        patterns = [pattern for pattern in policy if fnmatch.fnmatchcase(call.name, pattern)]
        verdict = policy.get(call.name, policy[max(patterns, key=len)] if patterns else None)
    elif callable(policy):
        verdict = policy(call)
    if verdict is not None and verdict not in VERDICTS:
        raise ConfigError(
            f"The approve= function returned {verdict!r}. Return 'allow', 'ask', 'deny' or None."
        )
    return verdict if isinstance(verdict, str) else None


def ruling_by_path(policy: Policy, tool: Tool) -> str | None:
    """What a policy says of `desk.refund`. That holds when a clash of names gives the method another."""
    return policy.get(tool.path) if tool.path and isinstance(policy, Mapping) else None


def is_guarded(guard: Guard, values: Json) -> bool:
    """Whether a tool's own `approve=` wants a yes. A function that fails is taken to want one."""
    if isinstance(guard, bool):
        return guard
    try:
        return bool(_call_with(guard, values))
    except Exception:
        return True


def _call_with(guard: Callable[..., Any], values: Json) -> Any:
    """Give it the arguments that it names; or, if it has one parameter of another name, all as a dict."""
    parameters = inspect.signature(guard).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return guard(**values)
    if len(parameters) == 1 and parameters.keys().isdisjoint(values):
        return guard(dict(values))
    return guard(**{name: value for name, value in values.items() if name in parameters})


def pending(call: ToolCall, question: str | None = None) -> Pending:
    """A question that a tool asks, or without one, the request to approve the call."""
    id = os.urandom(8).hex()
    if question is not None:
        return Pending(id, "question", call, question)
    arguments = ", ".join(
        f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in call.args.items()
    )
    return Pending(id, "approval", call, f"Run {call.name}({arguments})?")


def understood(waiting: Pending, answer: object) -> Answer:
    """An answer in any of its forms, as `Approve`, `Deny` or, for a question, text.

    Only a plain yes approves. Other text is a no, with that text as the reason.
    """
    if isinstance(answer, Deny):
        return answer
    if waiting.kind != "approval":
        if isinstance(answer, bool | Approve):
            return "yes" if answer else "no"
        return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False, default=str)
    if isinstance(answer, bool):
        return Approve() if answer else Deny()
    if isinstance(answer, Mapping):
        answer = Approve(args=dict(answer))
    if isinstance(answer, Approve):
        try:
            json.dumps(answer.args)
        except (TypeError, ValueError) as error:
            raise ConfigError(
                f"Edited arguments must be JSON, with objects given by name: {error}."
            ) from None
        return answer
    if isinstance(answer, str):
        return typed(answer) or Deny(answer.strip())
    raise ConfigError(
        f"{answer!r:.60} does not answer an approval. Give True, False, 'always', Deny(reason), or a dict "
        "of edited arguments."
    )


def typed(text: str) -> Approve | Deny | None:
    """`y`, `a`, `n [reason]` or a JSON object of arguments, as a person types them; else `None`."""
    text = text.strip()
    word, _, rest = text.partition(" ")
    word = word.lower().rstrip(",:.")
    if word in ("n", "no", "deny"):
        return Deny(rest.strip())
    if not rest and word in ("y", "yes", "approve", "a", "always"):
        return Approve(always=word in ("a", "always"))
    try:
        args = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return Approve(args=args) if isinstance(args, dict) else None
