"""The figures that sum up a variant's rows."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from nbagent.lab.evaluation.rows import Row
from nbagent.usage import Usage
from nbagent.wording import plural

Z_95 = 1.959964
UNKNOWN = "–"
_MOST_NUMBERS = 20


@dataclass(frozen=True, slots=True)
class Score:
    """One variant's figures. What cannot be known is `None`.

    `total` counts the runs that passed or failed. `errors` counts those that lack an answer, even if it was
    the provider that failed.
    `interval` is Wilson's, at 95 percent. `cost` and `tokens` are means for a run, without the judge's.
    `seconds` is the median time of a run that answered, and `slowest` the 95th percentile.
    `always` is the share of cases on which every repeat passed, and `means` has each scoring check's mean.
    """

    passed: int
    total: int
    errors: int
    rate: float | None
    interval: tuple[float, float] | None
    cost: float | None
    tokens: float | None
    seconds: float | None
    slowest: float | None
    always: float | None = field(default=None, repr=False)
    means: dict[str, float] = field(default_factory=dict, repr=False, hash=False)

    @classmethod
    def of(cls, rows: Sequence[Row], *, given_up: bool = False) -> Score:
        """A variant that was `given_up` ran on too few of the cases to have a rate."""
        decided = [] if given_up else [row for row in rows if row.passed is not None]
        passed, total = sum(1 for row in decided if row.passed), len(decided)
        # A run that never reached the model would make its variant look cheap.
        billed = [row.usage for row in rows if row.turns and row.limit != "budget"]
        usage = Usage.sum(billed)
        cost = usage.cost
        times = sorted(row.seconds for row in rows if row.status == "done")
        return cls(
            passed,
            total,
            sum(1 for row in rows if row.status != "done" and not row.passed and row.limit != "budget"),
            passed / total if total else None,
            # Repeats of a case tend to agree, so only cases count as evidence.
            wilson(passed / total, len({row.number for row in decided})) if total else None,
            cost / len(billed) if billed and cost is not None else None,
            usage.total_tokens / len(billed) if usage.total_tokens else None,
            statistics.median(times) if times else None,
            times[math.ceil(0.95 * len(times)) - 1] if times else None,
            _always(decided, repeats=len({row.sample for row in rows})),
            _means(decided),
        )


def _always(rows: Sequence[Row], repeats: int) -> float | None:
    """A case that lacks a repeat had fewer chances to fail, so it is left out."""
    whole = [all(passes) for passes in outcomes_by_case(rows).values() if len(passes) == repeats]
    return statistics.fmean(whole) if whole else None


def _means(rows: Sequence[Row]) -> dict[str, float]:
    scores: dict[str, list[float]] = {}
    for row in rows:
        for verdict in row.verdicts:
            if verdict.score is not None:
                scores.setdefault(verdict.name, []).append(verdict.score)
    return {name: statistics.mean(each) for name, each in scores.items()}


def outcomes_by_case(rows: Iterable[Row]) -> dict[int, list[bool]]:
    """Whether each run passed, by its case's number. Runs without a verdict are left out."""
    outcomes: dict[int, list[bool]] = {}
    for row in rows:
        if row.passed is not None:
            outcomes.setdefault(row.number, []).append(row.passed)
    return outcomes


def percent(rate: float | None) -> str:
    if rate is None:
        return UNKNOWN
    # One failure in a thousand is not 100%.
    return f"{min(max(rate, 0.001), 0.999):.1%}" if 0 < rate < 0.01 or 0.99 < rate < 1 else f"{rate:.0%}"


def case_numbers(numbers: Sequence[int]) -> str:
    """As in "3 cases: 2, 5, 7"."""
    listed = [str(each) for each in numbers[:_MOST_NUMBERS]]
    if len(listed) < len(numbers):
        listed.append("…")
    return f"{plural(len(numbers), 'case')}: {', '.join(listed)}"


def heading_of(check: str, model_labelled: bool) -> str:
    """A check's name, marked if it is a model that judges."""
    return f"{check} (model-labelled)" if model_labelled else check


def wilson(rate: float, count: int) -> tuple[float, float]:
    weight = Z_95**2 / count
    centre = (rate + weight / 2) / (1 + weight)
    spread = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return max(0.0, min(rate, centre - spread)), min(1.0, max(rate, centre + spread))
