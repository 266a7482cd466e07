"""Whether an agent does worse than it did on the same cases, by more than its runs vary.

A `Difference` asks about other cases like these, and so needs many to say anything. A gate asks only about
these, so repeats count as evidence, and one case that always passed and now always fails is enough.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Outcomes = Mapping[int, Sequence[bool]]

FALSE_ALARMS = 0.05
# Against a baseline with more repeats, the test would otherwise fail on a single unlucky run.
LEAST_LOST = 3


@dataclass(frozen=True, slots=True)
class Change:
    """`better` and `worse` are case numbers.

    `lost` is how many fewer runs passed than would have at the old rates, and `chance` is how often noise
    alone gives such a drop.
    """

    cases: int
    before: float
    after: float
    better: list[int]
    worse: list[int]
    lost: float
    chance: float

    @classmethod
    def of(cls, before: Outcomes, after: Outcomes) -> Change | None:
        """`None` if no case is on both sides."""
        numbers = sorted(before.keys() & after.keys())
        if not numbers:
            return None
        old = {number: statistics.fmean(before[number]) for number in numbers}
        new = {number: statistics.fmean(after[number]) for number in numbers}
        return cls(
            cases=len(numbers),
            before=statistics.fmean(old.values()),
            after=statistics.fmean(new.values()),
            better=[number for number in numbers if new[number] > old[number]],
            worse=[number for number in numbers if new[number] < old[number]],
            lost=round(sum((old[number] - new[number]) * len(after[number]) for number in numbers), 9),
            chance=_chance([(before[number], after[number]) for number in numbers]),
        )

    @property
    def is_regression(self) -> bool:
        return self.lost >= LEAST_LOST and self.chance < FALSE_ALARMS


def _chance(cases: Sequence[tuple[Sequence[bool], Sequence[bool]]]) -> float:
    """The one-sided Cochran-Mantel-Haenszel test, with each case as a stratum.

    If nothing changed, a case's passes fall at random among its old and new runs. Without repeats, this is
    McNemar's test.
    """
    surplus = variance = 0.0
    for old, new in cases:
        runs, passes = len(old) + len(new), sum(old) + sum(new)
        surplus += sum(new) - len(new) * passes / runs
        variance += len(old) * len(new) * passes * (runs - passes) / (runs**2 * (runs - 1))
    return statistics.NormalDist().cdf(surplus / math.sqrt(variance)) if variance else 1.0
