"""One variant on one case: run it, or take up a stored run, and apply the checks."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from nbagent import host
from nbagent.budget import Budget
from nbagent.drivers.many import Job
from nbagent.lab import variants
from nbagent.lab.evaluation.cases import Case
from nbagent.lab.evaluation.checks import Check, Judge, Verdict
from nbagent.lab.evaluation.stored import Entry, StoredRun, StoredTurn
from nbagent.messages import Message
from nbagent.results import RunResult, ToolRecord
from nbagent.settings import Settings
from nbagent.tools.output_type import OutputType

Keep = Callable[[Entry], object]


@dataclass(slots=True)
class Trial:
    """`number` counts cases from 1, and `sample` counts repeats from 0."""

    variant: str
    number: int
    sample: int
    case: Case
    prompt: Message
    key: str = ""


@dataclass(frozen=True, slots=True)
class Plan:
    """What every trial shares. `check_keys` has a digest of each check, if results are stored."""

    agents: dict[str, Settings]
    checks: list[Check | Judge]
    check_keys: list[str]
    budget: Budget | None

    @property
    def judges(self) -> list[Settings]:
        return [each.settings for each in self.checks if isinstance(each, Judge)]

    def changed(self, change: Callable[[Settings], Settings]) -> Plan:
        """With `change` applied to the settings of every variant and judge."""
        checks = [
            replace(each, settings=change(each.settings)) if isinstance(each, Judge) else each
            for each in self.checks
        ]
        agents = {name: change(each) for name, each in self.agents.items()}
        return Plan(agents, checks, self.check_keys, self.budget)

    def budgets_of(self, trial: Trial) -> list[Budget]:
        """Every budget that the trial's run is charged to."""
        return list(filter(None, [self.budget, self.agents[trial.variant].budget, *host.current().budgets]))


class NotStored(BaseException):
    """A check needs what the results file lacks. No `except Exception` in the check may swallow it."""


def _not_stored(self: ToolRecord) -> NoReturn:
    raise NotStored


class _StoredRecord(ToolRecord):
    """A call from the results file, which does not keep these three."""

    value = metadata = displays = property(_not_stored, lambda self, value: None)


def attempt(plan: Plan, trial: Trial, keep: Keep) -> Job[None]:
    """Run the variant and check its answer. `keep` gets the entry, even if the checks are interrupted."""
    run = variants.start(plan.agents[trial.variant], trial.prompt, trial.sample, [plan.budget])
    yield run
    entry = Entry(trial.key, trial.variant, trial.number, trial.sample, StoredRun.of(run.result))
    yield from _check(plan, trial, entry, run.result, keep)


def recheck(plan: Plan, trial: Trial, entry: Entry, keep: Keep) -> Job[None]:
    """Apply today's checks to a stored run. If they need a new run, `keep` is not called."""
    result = entry.run.restore(_StoredRecord)
    kind = plan.agents[trial.variant].output_type
    if kind is not None and result.status == "done" and not result.private:
        try:
            result.output = OutputType(kind).parse(result.text)
        except ValueError:
            return
    with contextlib.suppress(NotStored):
        yield from _check(plan, trial, entry, None if result.private else result, keep)


def _check(plan: Plan, trial: Trial, entry: Entry, result: RunResult | None, keep: Keep) -> Job[None]:
    if entry.run.status != "done":
        keep(entry)
        return
    earlier = {each.key: each for each in entry.verdicts if each.key and each.passed is not None}
    verdicts = []
    for check, key in zip(plan.checks, plan.check_keys, strict=True):
        interrupted = Verdict(check.name, None, "It was interrupted.", isinstance(check, Judge), key)
        verdicts.append(replace(earlier.get(key, interrupted), name=check.name))
    judging = list(entry.judging)
    is_usable = True
    try:
        # Functions go first, so that no judge is paid for a run that then has to be repeated.
        _apply_functions(plan.checks, trial, result, verdicts)
        for index, check in enumerate(plan.checks):
            if isinstance(check, Judge) and verdicts[index].passed is None:
                assert result
                judge = check.settings.with_defaults({"private": result.private})
                question = check.question(trial.prompt, result, trial.case)
                yield (run := variants.start(judge, question, trial.sample, [plan.budget]))
                judging += (StoredTurn.of(turn, content=False) for turn in run.result.requests)
                verdicts[index] = replace(check.verdict(run.result), key=verdicts[index].key)
    except NotStored:
        is_usable = False
        raise
    finally:
        if is_usable:
            keep(replace(entry, verdicts=tuple(verdicts), judging=tuple(judging)))


def _apply_functions(
    checks: Sequence[Check | Judge], trial: Trial, result: RunResult | None, verdicts: list[Verdict]
) -> None:
    """A function may read data that no digest covers, so it runs again. If it cannot, its verdict stays."""
    for index, check in enumerate(checks):
        try:
            if result is None:
                raise NotStored
            if isinstance(check, Check):
                verdicts[index] = replace(check.apply(result, trial.case), key=verdicts[index].key)
        except NotStored:
            if verdicts[index].passed is None:
                raise
