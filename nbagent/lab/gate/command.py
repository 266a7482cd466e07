"""The command from start to end. `nbagent/cli.py` declares its options."""

from __future__ import annotations

import argparse
import itertools
import sys
import traceback
from pathlib import Path
from typing import Any

from nbagent import jsonl
from nbagent.agent import Agent
from nbagent.budget import Budget
from nbagent.errors import AgentError, ConfigError
from nbagent.lab.evaluation import chats, checks, kept, loading
from nbagent.lab.evaluation.cases import Case
from nbagent.lab.evaluation.evaluate import evaluate
from nbagent.lab.evaluation.report import Report
from nbagent.lab.gate import documents, findings
from nbagent.lab.gate.baseline import Baseline
from nbagent.lab.gate.findings import Finding, Status
from nbagent.lab.gate.results import Results, draft_of
from nbagent.lab.gate.subject import Subject
from nbagent.models.limiter import RateLimiter
from nbagent.render.outputs import plain

# Options that go to `evaluate` under their own names, if they are given.
_PASSED_ON = ("prompt", "history", "turns", "user", "files", "repeat", "concurrency", "encoding", "timeout")
_FOR_AN_AGENT = ("model", "base_url", "temperature")


def run(options: argparse.Namespace) -> Status:
    _check_paths(options)
    gate = _Gate(options)
    try:
        found = gate.findings()
    except KeyboardInterrupt as error:
        found = [gate.ended_by(error, Status.INTERRUPTED, "The run was stopped.")]
    except AgentError as error:
        found = [gate.ended_by(error, Status.ERROR, str(error))]
    except (Exception, SystemExit) as error:  # Python would exit with 1, or as a tool chose: like a verdict.
        found = [gate.ended_by(error, Status.ERROR, "".join(traceback.format_exception(error)).rstrip())]
    gate.publish(found)
    return max(each.status for each in found)


class _Gate:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._name: str = options.module.stem
        self._report: Report | None = None
        self._results: Results | None = None

    def findings(self) -> list[Finding]:
        options, baseline = self._options, None
        if options.baseline:
            baseline = Baseline(options.baseline, options.baseline_variant, self._name)
        subject = Subject.load(options.module, options.ignore)
        arguments = _arguments(subject, options)
        cases = loading.load(options.cases, options.encoding)
        if not arguments.get("checks"):
            arguments["checks"] = _usual_checks(cases, options, arguments.get("turns"))
        if options.results:
            self._results = Results(jsonl.as_path(options.results), self._name, resume=options.resume)
            arguments["results"] = self._results.draft
        report = self._report = evaluate({self._name: subject.agent}, cases, **arguments)

        found = [findings.of_run(report, options.max_unscored)]
        if found[0].status is not Status.PASSED:
            return found
        if self._results:
            self._results.finish(report.rows)
        if options.min_pass is not None:
            found.append(findings.of_rate(report.scores[self._name], options.min_pass))
        if baseline:
            found.append(findings.of_baseline(report, baseline))
        return found

    def ended_by(self, error: BaseException, status: Status, text: str) -> Finding:
        """Keeps the report so far, if the error has one."""
        if isinstance(so_far := getattr(error, "result", None), Report) and so_far.rows:
            self._report = so_far
        return Finding(findings.RUN, status, text)

    def publish(self, found: list[Finding]) -> None:
        options = self._options
        if self._report:
            print(f"{self._report}\n", flush=True)
        for finding in findings.telling(found):
            print(plain(str(finding)), file=sys.stderr if finding.status > Status.FAILED else sys.stdout)
        if found[0].status is Status.PASSED and len(found) == 1:
            print("No pass rate was required. To fail on one, give --min-pass or --baseline.")
        if self._report and self._results and self._results.draft.exists():
            print(f"The rows so far are in {self._results.draft}. Add --resume to continue.", file=sys.stderr)
        for path, document in ((options.junit, documents.junit), (options.html, documents.html)):
            if path:
                jsonl.replace(jsonl.as_path(path), document(self._name, self._report, found))


def _arguments(subject: Subject, options: argparse.Namespace) -> dict[str, Any]:
    """For `evaluate`: the module's, with the options on top."""
    flags = {name: getattr(options, name) for name in (*_PASSED_ON, *_FOR_AN_AGENT)}
    flags = {name: value for name, value in flags.items() if value is not None}
    if not isinstance(subject.agent, Agent) and (unfit := [name for name in _FOR_AN_AGENT if name in flags]):
        raise ConfigError(f"--{unfit[0].replace('_', '-')} is for an Agent, and this `agent` is a function.")
    if taken := [name for name in subject.arguments if name not in flags]:
        print(
            f"From {options.module}: agent, {', '.join(taken)}. --ignore NAME leaves one out.\n", flush=True
        )

    arguments = subject.arguments | flags
    if options.max_cost is not None or options.max_total_tokens is not None:
        arguments["budget"] = Budget(options.max_cost, options.max_total_tokens)
    if options.requests_per_minute is not None:
        arguments["limiter"] = RateLimiter(options.requests_per_minute)
    return arguments


def _usual_checks(cases: list[Case], options: argparse.Namespace, turns: str | None) -> list[checks.Check]:
    """Never none, with which any answer would pass."""
    if fitting := kept.checks_for(cases):
        return fitting
    # A turn, or a chat that ends with its answer, has its own expectation.
    has_own = turns or any(chats.is_chat(value) for value in cases[0].values())
    if not has_own and all(case.get("expected") is None for case in cases):
        raise ConfigError(
            f"Nothing says what a right answer is. Give {options.cases} a column `expected`, or define "
            f"`checks = [...]` in {options.module}. The columns are {', '.join(map(repr, cases[0])):.300}."
        )
    return [checks.contains()]


def _check_paths(options: argparse.Namespace) -> None:
    """Nothing is written over an input, or over another output."""
    if options.resume and not options.results:
        raise ConfigError("--resume continues the file that --results names. Give that too.")
    if options.baseline_variant and not options.baseline:
        raise ConfigError("--baseline-variant names a variant in the file of --baseline. Give that too.")
    paths = {
        "the module": options.module,
        "the cases": options.cases,
        "--baseline": options.baseline,
        "--results": options.results,
        "the draft of --results": options.results and draft_of(jsonl.as_path(options.results)),
        "--junit": options.junit,
        "--html": options.html,
    }
    given = [(role, jsonl.as_path(path)) for role, path in paths.items() if path]
    for (role, path), (other_role, other) in itertools.combinations(given, 2):
        if _is_same(path, other):
            raise ConfigError(f"{path} is both {role} and {other_role}. Give each a file of its own.")


def _is_same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one == other
