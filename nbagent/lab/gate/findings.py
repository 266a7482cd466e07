"""What the command concludes from a report."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from nbagent.lab.evaluation import faults
from nbagent.lab.evaluation.report import Report
from nbagent.lab.evaluation.scores import Score, case_numbers, outcomes_by_case, percent
from nbagent.lab.gate.baseline import Baseline
from nbagent.lab.gate.regression import Change
from nbagent.wording import plural

RUN, MIN_PASS, BASELINE = "the run finished", "the pass rate is high enough", "there is no regression"


class Status(enum.IntEnum):
    """The command's exit status. Of several, the highest holds."""

    PASSED = 0
    FAILED = 1
    ERROR = 2
    INTERRUPTED = 130


@dataclass(frozen=True, slots=True)
class Finding:
    """`rule` is what was required."""

    rule: str
    status: Status
    text: str

    def __str__(self) -> str:
        return f"{self.status.name}: {self.text}"


def telling(findings: Sequence[Finding]) -> list[Finding]:
    """For a reader, who would take "PASSED" above a failure for the outcome: the worst come first."""
    verdicts = [each for each in findings if each.rule != RUN] or findings
    return sorted(verdicts, key=lambda each: -each.status)


def of_run(report: Report, most_unscored: int) -> Finding:
    """A rate over part of the cases could pass an agent that fails the rest."""
    if report.rows and all(row.passed is False and row.status == "failed" for row in report.rows):
        cause = faults.explained(report.rows[0].for_display())
        return Finding(RUN, Status.ERROR, f"Every run ended in an error. {cause}")
    undecided = [row.for_display() for row in report.rows if row.passed is None]
    unscored, scored = len(undecided) + report.not_run, len(report.rows) - len(undecided)
    if report.best is not None and unscored <= most_unscored:
        left = f", and {unscored:,} could not be" if unscored else ""
        return Finding(RUN, Status.PASSED, f"{plural(scored, 'run')} scored{left}.")
    culprits = [row.for_display() for row in report.stopped.values()] or undecided
    if culprits and culprits[0].limit != "budget":
        cause = culprits[0].error or faults.explained(culprits[0])
    else:
        cause = "The budget ran out."
    count = f"{unscored:,} of {plural(unscored + scored, 'run')}"
    return Finding(RUN, Status.ERROR, f"{count} could not be scored. {cause}")


def of_rate(score: Score, least: Fraction) -> Finding:
    rate = f"{score.passed:,} of {score.total:,} passed ({percent(score.rate)})"
    wanted = f"--min-pass of {float(least * 100):g}%"
    if Fraction(score.passed, score.total) < least:
        return Finding(MIN_PASS, Status.FAILED, f"{rate}, which is below the {wanted}.")
    return Finding(MIN_PASS, Status.PASSED, f"{rate}, which meets the {wanted}.")


def of_baseline(report: Report, baseline: Baseline) -> Finding:
    before, after = baseline.outcomes(report.rows), outcomes_by_case(report.rows)
    if (change := Change.of(before, after)) is None:
        text = "None of these cases is in the baseline. Name the right file, or make one with --results."
        return Finding(BASELINE, Status.ERROR, text)
    said = [
        _conclusion(change),
        f"From {percent(change.before)} to {percent(change.after)} on {plural(change.cases, 'case')}.",
    ]
    new = sorted(after.keys() - before.keys())
    for words, numbers in {
        "Worse on": change.worse,
        "Better on": change.better,
        "No baseline for": new,
    }.items():
        if numbers:
            said.append(f"{words} {case_numbers(numbers)}.")
    if change.after < change.before and not change.is_regression:
        said.append("A higher --repeat, here and for the baseline, would settle it.")
    return Finding(BASELINE, Status.FAILED if change.is_regression else Status.PASSED, " ".join(said))


def _conclusion(change: Change) -> str:
    if change.is_regression:
        return "It is worse than the baseline, by more than noise explains."
    if change.after < change.before:
        return "It is below the baseline, but by too little to tell from noise."
    return "It is no worse than the baseline."
