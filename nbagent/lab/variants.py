"""The agents that are compared or evaluated, and how one of their runs is started."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import Any

from nbagent.agent import Agent
from nbagent.budget import Budget
from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.messages import Message
from nbagent.run.run import Run
from nbagent.settings import Settings

CONCURRENCY = 8


def named(variants: Any) -> dict[str, Agent]:
    """From a dict, a list or a single one, of agents or models. Without a name, each has its model's."""
    if not isinstance(variants, Mapping | list | tuple):
        variants = [variants]
    pairs = variants.items() if isinstance(variants, Mapping) else [(None, each) for each in variants]
    agents: dict[str, Agent] = {}
    for name, given in pairs:
        if given is None:
            raise ConfigError("A variant is an Agent, a model or a model's name, not None.")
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

    Nobody could tell which run a prompt for approval came from, so only the agent's `wait_for` is asked.
    """
    if settings.wait_for is None:
        settings = settings.replace(wait_for=False)
    return Run(settings, conversation or Conversation(), prompt, cell=cell, budgets=budgets, sample=sample)
