"""An evaluation under way: take up the stored rows, and run the rest."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace

from nbagent import host
from nbagent.drivers import many
from nbagent.lab.evaluation.checks import Judge
from nbagent.lab.evaluation.outages import Outages
from nbagent.lab.evaluation.plan import Plan, Trial
from nbagent.lab.evaluation.report import Report
from nbagent.lab.evaluation.rows import Row
from nbagent.lab.evaluation.stored import Entry, ResultsFile
from nbagent.lab.evaluation.trial import attempt, is_worth_keeping, recheck
from nbagent.settings import Settings

# For each open recording, the keys of the rows that were run under it.
_run_under: weakref.WeakKeyDictionary[object, set[str]] = weakref.WeakKeyDictionary()


class Evaluation:
    def __init__(self, plan: Plan, trials: list[Trial]) -> None:
        self._plan, self._trials = plan, trials
        self._file: ResultsFile | None = None
        self._stored: dict[str, Row] = {}
        self._rows: dict[int, Row] = {}
        self._outages = Outages()
        self._stopped: dict[str, Row] = {}
        self._failed = 0

    def take_up(self, file: ResultsFile) -> None:
        self._file = file
        wanted = {each.key: each for each in self._trials if self._may_be_stored(each)}
        for entry in file.read(wanted):
            self._stored.pop(entry.key, None)
            if is_worth_keeping(self._plan, wanted[entry.key], entry):
                self._stored[entry.key] = Row.of(wanted[entry.key], entry, reused=True)

    def run(self, concurrency: int, executor: Executor | None) -> None:
        workers = None
        if executor is not None:
            from nbagent.lab.evaluation.workers import Workers

            workers = Workers(executor, self._plan)
        with host.current().progress(len(self._trials)) as show:

            def tick() -> None:
                show(len(self._rows), f"{self._failed:,} failed" if self._failed else "")

            # Stored rows come first, so that the report has them however soon the rest is stopped.
            stored = (each for each in self._trials if each.key in self._stored)
            many.drive(map(self._reuse, stored), concurrency, tick)
            if workers:
                workers.drive(self._remaining(), concurrency, self._keep, tick)
            else:
                self._run_here(concurrency, tick)

    def report(self, agents: dict[str, Settings]) -> Report:
        rows = [self._rows[id(each)] for each in self._trials if id(each) in self._rows]
        checks = {each.name: isinstance(each, Judge) for each in self._plan.checks}
        is_staged = bool(self._plan.stubs or self._plan.setup) or any(
            trial.stubs or any(each.calls for each in trial.dialogue.history) for trial in self._trials
        )
        return Report(rows, agents, checks, len(self._trials) - len(rows), self._stopped, is_staged)

    def _may_be_stored(self, trial: Trial) -> bool:
        """A row that can be replayed is run once under each recording. If it were not, its tools would never
        run in a test, and pruning would take its replies for unused.
        """
        settings = self._plan.agents[trial.variant]
        recording = settings.recording
        is_recorded = recording and not settings.private and recording.takes_model(settings.model)
        if is_recorded and trial.key not in _run_under.get(recording, ()):
            return False
        return not settings.fresh

    def _run_here(self, concurrency: int, tick: Callable[[], object]) -> None:
        jobs = map(self._attempt, self._remaining())
        if setup := self._plan.setup:  # The first run shows whether runs have state of their own.
            many.drive(itertools.islice(jobs, 1), 1, tick)
            concurrency = concurrency if setup.is_apart else 1
        many.drive(jobs, concurrency, tick)

    def _remaining(self) -> Iterator[Trial]:
        for trial in self._trials:
            if id(trial) in self._rows or trial.variant in self._stopped:
                continue
            if not any(each.exhausted for each in self._plan.budgets_of(trial)):
                yield trial

    def _attempt(self, trial: Trial) -> many.Job[None]:
        return attempt(self._plan, trial, lambda entry: self._keep(trial, entry))

    def _reuse(self, trial: Trial) -> many.Job[None]:
        stored = self._stored.pop(trial.key).entry
        if trial.variant not in self._stopped:
            yield from recheck(self._plan, trial, stored, lambda new: self._keep(trial, new, stored))

    def _keep(self, trial: Trial, entry: Entry, stored: Entry | None = None) -> None:
        row = self._rows[id(trial)] = Row.of(trial, entry, reused=stored is not None)
        if row.passed is False:
            self._failed += 1
        if self._outages.is_hopeless(trial.variant, entry.helper_error or entry.run.error_type):
            self._stopped.setdefault(trial.variant, _with_cause(row, entry))
        if recording := self._plan.agents[trial.variant].recording:
            _run_under.setdefault(recording, set()).add(trial.key)
        if self._file and not (stored and _verdicts(stored) == _verdicts(entry)):
            # After a failed write the evaluation stops, and the runs that it ends must not fail again.
            file, self._file = self._file, None
            file.add(entry)
            self._file = file


def _with_cause(row: Row, entry: Entry) -> Row:
    """The row, with a judge's error if it has none of its own."""
    if row.error_type:
        return row
    reasons = " ".join(each.reason for each in row.verdicts if each.passed is None)
    return replace(row, error_type=entry.helper_error, error=reasons)


def _verdicts(entry: Entry) -> list[tuple[str, bool | None, float | None]]:
    return [(each.key, each.passed, each.score) for each in entry.verdicts]
