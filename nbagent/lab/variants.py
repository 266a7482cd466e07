"""The agents that are compared or evaluated, and how one of their runs is started."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import Any

from nbagent.agent import Agent
from nbagent.budget import Budget
from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.lab.pipelines import Pipeline
from nbagent.messages import Message
from nbagent.models.base import is_model
from nbagent.run.run import Run
from nbagent.settings import Settings

CONCURRENCY = 8


def with_names(given: object) -> Iterable[tuple[object, Any]]:
    """The items of a dict with their keys. Those of a list, or a single item, have `None` for a name."""
    if isinstance(given, Mapping):
        return given.items()
    items = given if isinstance(given, list | tuple) else [given]
    return [(None, each) for each in items]


def named(variants: object) -> dict[str, Agent]:
    """Agents by name, from agents, models or functions. One without a name takes its model's."""
    agents: dict[str, Agent] = {}
    for name, given in with_names(variants):
        if given is None:
            raise ConfigError("A variant is an Agent, a model, a model's name or a function, not None.")
        if callable(given) and not is_model(given) and not isinstance(given, type):
            given = Pipeline(given)
        agent = given if isinstance(given, Agent) else Agent(given)
        agents[unused(agent.model.name if name is None else str(name), agents)] = agent
    if not agents:
        raise ConfigError("There is nothing to run. Give the variants as {name: agent}.")
    return agents


def unused(name: str, taken: Container[str]) -> str:
    """The name, numbered if it is taken."""
    candidate, count = name, 1
    while candidate in taken:
        count += 1
        candidate = f"{name} ({count})"
    return candidate


def check_shared(budget: object, **counts: object) -> None:
    for name, count in counts.items():
        if type(count) is not int or count < 1:
            raise ConfigError(f"{name} must be a whole number, 1 or more, not {count!r}.")
    if not isinstance(budget, Budget | None):
        raise ConfigError(f"budget= takes Budget(max_cost=..., max_total_tokens=...), not {budget!r:.60}.")


def start(
    settings: Settings,
    prompt: Message,
    sample: int,
    budgets: Iterable[Budget | None],
    conversation: Conversation | None = None,
    cell: str | None = None,
) -> Run:
    """A run among many, charged to `budgets` beside the agent's own.

    A person could not tell which run wants approval, so only a `wait_for` of the agent's own is asked.
    """
    if settings.wait_for is None:
        settings = settings.replace(wait_for=False)
    return Run(settings, conversation or Conversation(), prompt, cell=cell, budgets=budgets, sample=sample)
