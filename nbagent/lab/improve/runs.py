"""Every run of a search passes through here, to be counted, bounded and paid for only once."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nbagent import progress
from nbagent.agent import Agent
from nbagent.budget import Budget
from nbagent.errors import UnfinishedError
from nbagent.lab.evaluation.cases import Case
from nbagent.lab.evaluation.evaluate import evaluate
from nbagent.lab.evaluation.keys import digest
from nbagent.lab.evaluation.report import Report
from nbagent.lab.evaluation.rows import Row
from nbagent.run.run import in_effect
from nbagent.settings import Settings
from nbagent.usage import Usage

# These say how runs are carried out, and cannot change their answers.
_MEANS = frozenset(
    [
        *("budget", "concurrency", "executor", "limiter", "recording", "results"),
        *("api_key", "max_retries", "request_timeout"),
    ]
)
_MOST_UNDECIDED_IN_A_ROW = 5

# The rows of this process's searches that have not finished, by a digest of what they depend on.
_paid: dict[str, list[Row]] = {}


class Halt(BaseException):
    """The search cannot go on, for this reason. gepa would swallow an `Exception` and try again."""


class Runs:
    """`used` counts runs, stored ones too, so that a search which goes on takes the same path as before.

    `show` gets that count as it grows. `undecided` counts those that have no verdict. If the search
    `is_cut_short`, the same call continues it.
    """

    def __init__(self, max_runs: int, budgets: Sequence[Budget], show: Callable[[int], None]) -> None:
        self.used = self.undecided = 0
        self.usage = Usage(cost=0.0)
        self.is_cut_short = False
        self._max_runs = max_runs
        self._budgets = budgets
        self._show = show
        self._reserved: Sequence[Row] = ()
        self._rows: dict[str, list[Row]] = {}
        self._undecided_in_a_row = 0

    def reserve(self, like: Sequence[Row]) -> None:
        """Keep back the runs, money and tokens for as much again as these rows, and for no earlier ones."""
        self._reserved = like

    def finish(self) -> None:
        """The next search starts anew, since the data that tools read may have changed."""
        for key in () if self.is_cut_short else self._rows:
            _paid.pop(key, None)

    def check_room(self, count: int) -> None:
        """Raises `Halt` unless so many more runs can be afforded."""
        if self.used + count + len(self._reserved) > self._max_runs:
            raise Halt("max_runs allowed no more")
        if not self._reserved:
            return
        # Better texts are mostly longer, so each run is taken to cost twice as much as the original's.
        share, usage = 2 * (1 + count / len(self._reserved)), _usage_of(self._reserved)
        for budget in self._budgets:
            money, tokens = budget.max_cost, budget.max_total_tokens
            if money is not None and budget.cost + share * (usage.cost or 0) > money:
                raise self._short_of_budget()
            if tokens is not None and budget.total_tokens + share * usage.total_tokens > tokens:
                raise self._short_of_budget()

    def of(
        self, agent: Agent, cases: Mapping[int, Case], options: Mapping[str, Any], identity: object
    ) -> dict[int, list[Row]]:
        """Each case's rows. `identity` stands for the agent and the options.

        Raises `Halt` at a limit, and `UnfinishedError` if a provider keeps failing.
        """
        keys = {number: digest(identity, number, case) for number, case in cases.items()}
        new = [number for number in cases if keys[number] not in self._rows]
        if new:
            self.check_room(len(new) * options.get("repeat", 1))
        for key in map(keys.__getitem__, new):
            if key in _paid and not options.get("fresh"):
                self._take(key, [dataclasses.replace(row, reused=True) for row in _paid[key]])
        if unpaid := {number: keys[number] for number in new if keys[number] not in self._rows}:
            self._evaluate(agent, [cases[number] for number in unpaid], unpaid, options)
        return {number: self._rows[key] for number, key in keys.items()}

    def _evaluate(
        self, agent: Agent, cases: list[Case], keys: dict[int, str], options: Mapping[str, Any]
    ) -> None:
        repeat = options.get("repeat", 1)
        try:
            with progress.diverted(lambda finished, _: self._show(self.used + finished)):
                report = evaluate(agent, cases, **options)
        except BaseException as error:
            if isinstance(partial := vars(error).pop("result", None), Report):
                self._keep(partial, keys, repeat)
                vars(error).pop("__notes__", None)  # They speak of that report.
            raise
        self._keep(report, keys, repeat)
        for row in report.stopped.values():
            raise _failing(row)
        if report.not_run or any(row.limit == "budget" for row in report.rows):
            raise self._short_of_budget()
        for row in report.rows:
            self._undecided_in_a_row = self._undecided_in_a_row + 1 if row.passed is None else 0
            if self._undecided_in_a_row == _MOST_UNDECIDED_IN_A_ROW:
                raise _failing(row)

    def _keep(self, report: Report, keys: dict[int, str], repeat: int) -> None:
        """Take up the rows, under their cases' own numbers."""
        numbers = list(keys)
        by_case: dict[int, list[Row]] = {}
        for row in report.rows:
            number = numbers[row.number - 1]
            by_case.setdefault(number, []).append(dataclasses.replace(row, number=number))
        for number, rows in by_case.items():
            if sum(row.passed is not None for row in rows) == repeat:
                _paid[keys[number]] = rows
        for number, rows in by_case.items():
            self._take(keys[number], rows)

    def _take(self, key: str, rows: list[Row]) -> None:
        self._rows[key] = rows
        self.used += len(rows)
        self.undecided += sum(row.passed is None for row in rows)
        self.usage += _usage_of(rows)
        self._show(self.used)

    def _short_of_budget(self) -> Halt:
        self.is_cut_short = True
        return Halt("the budget allowed no more")


def identity_of(agent: Agent, options: Mapping[str, Any]) -> str:
    """Take it once for a search, since what an agent's `state` says may change as its tools run."""
    settings = in_effect(Settings.of(agent))
    shaping = {name: value for name, value in options.items() if name not in _MEANS}
    # A recording that was opened since would lack the runs that are not sent again.
    recording = options.get("recording", settings.recording)
    return digest(settings, shaping, recording and recording.path)


def _usage_of(rows: Sequence[Row]) -> Usage:
    return Usage.sum(usage for row in rows for usage in (row.usage, row.judge_usage))


def _failing(row: Row) -> UnfinishedError:
    shown = row.for_display()
    reason = shown.error or next((each.reason for each in shown.verdicts if each.passed is None), "")
    return UnfinishedError(f"The search stopped, as runs of {row.variant} get no verdict. {reason}".rstrip())
