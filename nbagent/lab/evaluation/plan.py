"""What an evaluation is to do."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from nbagent import host
from nbagent.budget import Budget
from nbagent.lab.evaluation.cases import Case
from nbagent.lab.evaluation.checks import Check, Judge
from nbagent.lab.evaluation.dialogues import Dialogue
from nbagent.lab.evaluation.fixtures import Setup
from nbagent.lab.evaluation.simulated import SimulatedUser
from nbagent.messages import Message
from nbagent.settings import Settings


@dataclass(slots=True)
class Trial:
    """One variant on one case. `number` counts cases from 1, and `sample` counts repeats from 0.

    `stubs` are the case's own.
    """

    variant: str
    number: int
    sample: int
    case: Case
    dialogue: Dialogue
    stubs: Mapping[str, object]
    key: str = ""

    @property
    def prompt(self) -> Message:
        return self.dialogue.opening


@dataclass(frozen=True, slots=True)
class Plan:
    """What every trial shares. `check_keys` has a digest of each check, if results are stored."""

    agents: dict[str, Settings]
    checks: list[Check | Judge]
    check_keys: list[str]
    budget: Budget | None
    stubs: Mapping[Any, object] = field(default_factory=dict)
    setup: Setup | None = None
    user: SimulatedUser | None = None

    @property
    def helpers(self) -> list[Settings]:
        """The judges, and the model that plays the user."""
        judges = [each.settings for each in self.checks if isinstance(each, Judge)]
        return [*judges, self.user.settings] if self.user else judges

    def changed(self, change: Callable[[Settings], Settings]) -> Plan:
        """With `change` applied to the settings of every variant and helper."""
        agents = {name: change(each) for name, each in self.agents.items()}
        return replace(self.with_helpers_changed(change), agents=agents)

    def with_helpers_changed(self, change: Callable[[Settings], Settings]) -> Plan:
        checks = [
            replace(each, settings=change(each.settings)) if isinstance(each, Judge) else each
            for each in self.checks
        ]
        user = self.user and replace(self.user, settings=change(self.user.settings))
        return replace(self, checks=checks, user=user)

    def budgets_of(self, trial: Trial) -> list[Budget]:
        """Every budget that the trial's run is charged to."""
        return list(filter(None, [self.budget, self.agents[trial.variant].budget, *host.current().budgets]))
