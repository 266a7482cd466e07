"""`evaluate`: lay out the trials, take up the stored ones, run the rest."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from nbagent import decoding, host, jsonl
from nbagent.budget import Budget
from nbagent.drivers import many
from nbagent.errors import AgentError, ConfigError
from nbagent.lab import variants
from nbagent.lab.evaluation import cases as case_lists
from nbagent.lab.evaluation.cases import Case
from nbagent.lab.evaluation.checks import Judge, collect
from nbagent.lab.evaluation.report import Report
from nbagent.lab.evaluation.rows import Row
from nbagent.lab.evaluation.stored import Entry, ResultsFile
from nbagent.lab.evaluation.trial import Plan, Trial, attempt, recheck
from nbagent.messages import Message
from nbagent.run import attached
from nbagent.run.run import in_effect
from nbagent.settings import Settings
from nbagent.tools.prompting import prompt_message

Prompt = str | Callable[[Any], str | Message] | None

# The other overrides describe the variants, and would spoil a judge.
_FOR_JUDGES_TOO = ("limiter", "recording", "fresh", "private", "max_retries", "request_timeout")


def evaluate(
    agents: object,
    cases: object,
    *,
    prompt: Prompt = None,
    checks: object = (),
    results: jsonl.PathLike | None = None,
    repeat: int = 1,
    concurrency: int = variants.CONCURRENCY,
    executor: Executor | None = None,
    budget: Budget | None = None,
    encoding: str | None = None,
    files: object = None,
    **overrides: Any,
) -> Report:
    """Run each of `{name: agent}` on each case, `repeat` times, and check the answers.

    `cases` is a list, a DataFrame, or a CSV or JSON Lines file. `prompt` is a template such as
    "Translate {text}", or a function of the case. `checks` are functions of `(result)` or `(result, case)`
    and those of `nbagent.checks`. Rows go to the file `results` as they finish, and a later call takes
    them up. `overrides`, such as `limiter`, go to every agent. An interrupt or an error carries the
    report so far as `.result`. `encoding` is for a file of cases that is not in UTF-8, UTF-16 or
    Windows-1252. `files` names a column of files to attach, or lists those for every case.
    """
    decoding.check_name(encoding)
    variants.check_shared(budget, repeat=repeat, concurrency=concurrency)
    given = {name: Settings.of(agent, **overrides) for name, agent in variants.named(agents).items()}
    shared = {name: value for name, value in overrides.items() if name in _FOR_JUDGES_TOO}
    collected = collect(checks)
    for index, check in enumerate(collected):
        if isinstance(check, Judge):
            collected[index] = dataclasses.replace(check, settings=check.settings.replace(**shared))
    # What the kernel adds to the settings belongs in their keys, and must follow them to a worker.
    plan = Plan(given, collected, [""] * len(collected), budget).changed(in_effect)
    loaded = case_lists.load(cases, encoding)
    if isinstance(files, str) and not Path(files).suffix:
        case_lists.check_column("files", files, loaded)
    folder = Path(cases).expanduser().parent if isinstance(cases, str | os.PathLike) else None
    trials = _trials(plan, loaded, prompt, repeat, case_lists.Files(files, folder))
    evaluation = _Evaluation(plan, trials)
    try:
        with contextlib.ExitStack() as stack:
            if results is not None:
                _assign_keys(plan, trials)
                file = ResultsFile(jsonl.as_path(results))
                stack.callback(file.close)
                evaluation.take_up(file)
            evaluation.run(concurrency, executor)
    except BaseException as error:
        report = vars(error)["result"] = evaluation.report(given)
        if report.rows:
            again = " Run it again to continue." if results is not None else ""
            error.add_note(f"{len(report.rows):,} finished rows are in this exception's .result.{again}")
        raise
    return evaluation.report(given)


class _Evaluation:
    def __init__(self, plan: Plan, trials: list[Trial]) -> None:
        self._plan, self._trials = plan, trials
        self._file: ResultsFile | None = None
        self._stored: dict[str, Row] = {}
        self._rows: dict[int, Row] = {}
        self._failed = 0

    def take_up(self, file: ResultsFile) -> None:
        self._file = file
        wanted = {each.key: each for each in self._trials if not self._plan.agents[each.variant].fresh}
        for entry in file.read(wanted):
            self._stored.pop(entry.key, None)
            if entry.run.is_final:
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
                many.drive(map(self._attempt, self._remaining()), concurrency, tick)

    def report(self, agents: dict[str, Settings]) -> Report:
        rows = [self._rows[id(each)] for each in self._trials if id(each) in self._rows]
        checks = {each.name: isinstance(each, Judge) for each in self._plan.checks}
        return Report(rows, agents, checks, len(self._trials) - len(rows))

    def _remaining(self) -> Iterator[Trial]:
        for trial in self._trials:
            budgets = self._plan.budgets_of(trial)
            if id(trial) not in self._rows and not any(each.exhausted for each in budgets):
                yield trial

    def _attempt(self, trial: Trial) -> many.Job[None]:
        return attempt(self._plan, trial, lambda entry: self._keep(trial, entry))

    def _reuse(self, trial: Trial) -> many.Job[None]:
        stored = self._stored.pop(trial.key).entry
        yield from recheck(self._plan, trial, stored, lambda new: self._keep(trial, new, stored))

    def _keep(self, trial: Trial, entry: Entry, stored: Entry | None = None) -> None:
        row = self._rows[id(trial)] = Row.of(trial, entry, reused=stored is not None)
        if row.passed is False:
            self._failed += 1
        if self._file and not (stored and _verdicts(stored) == _verdicts(entry)):
            # After a failed write the evaluation stops, and the runs that it ends must not fail again.
            file, self._file = self._file, None
            file.add(entry)
            self._file = file


def _verdicts(entry: Entry) -> list[tuple[str, bool | None]]:
    return [(each.key, each.passed) for each in entry.verdicts]


def _trials(
    plan: Plan, cases: list[Case], prompt: Prompt, repeat: int, files: case_lists.Files
) -> list[Trial]:
    """The trials, case by case, so that an early stop treats the variants alike. A bad case raises here."""
    if not (prompt is None or isinstance(prompt, str) or callable(prompt)):
        raise ConfigError(f"prompt= takes a template or a function of the case, not {prompt!r:.60}.")
    schemas_only = any(agent.schemas_only for agent in plan.agents.values())
    trials = []
    for number, case in enumerate(cases, 1):
        message = _prepared(number, case, prompt, plan, files, schemas_only)
        trials += [
            Trial(name, number, sample, case, message) for sample in range(repeat) for name in plan.agents
        ]
    if isinstance(prompt, str) and len(cases) > 1 and not case_lists.names_a_column(prompt, cases[0]):
        raise ConfigError(
            "The prompt names no column, so every case would be asked the same. "
            f"Put one in braces, such as {{{next(iter(cases[0]), 'column')}}}."
        )
    return trials


def _prepared(
    number: int, case: Case, prompt: Prompt, plan: Plan, files: case_lists.Files, schemas_only: bool
) -> Message:
    try:
        for check in plan.checks:
            for template in check.templates:
                case_lists.fill(template, case)
        message = case_lists.prompt_for(case, prompt, schemas_only=schemas_only)
        message = prompt_message(
            message, files=[each for each in files.of(case) if each.part() not in message.parts]
        )
        for settings in plan.agents.values():
            attached.fitted(message, settings)
        return message
    except AgentError as error:
        raise ConfigError(f"Case {number}: {error}") from None
    except Exception as error:
        raise ConfigError(f"Case {number}: making its prompt raised {error!r:.200}.") from error


def _assign_keys(plan: Plan, trials: list[Trial]) -> None:
    from nbagent.lab.evaluation.keys import digest

    plan.check_keys[:] = [
        digest(each.settings, each.criteria)
        if isinstance(each, Judge)
        else digest(each.function, each.templates)
        for each in plan.checks
    ]
    agents = {name: digest(agent) for name, agent in plan.agents.items()}
    cases = {each.number: each for each in trials}
    contents = {number: digest(each.case, each.prompt) for number, each in cases.items()}
    # A case that is there twice, or one agent under two names, is sampled twice.
    seen: Counter[tuple[str, str, int]] = Counter()
    for trial in trials:
        identity = (agents[trial.variant], contents[trial.number], trial.sample)
        trial.key = digest(*identity, seen[identity])
        seen[identity] += 1
