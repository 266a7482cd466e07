"""How two sets of runs on the same cases differ, and whether chance could explain it."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from nbagent.lab.evaluation.rows import Row
from nbagent.lab.evaluation.scores import Z_95, case_numbers, outcomes_by_case, percent
from nbagent.messages import Json
from nbagent.render.elements import badge, escape, remark
from nbagent.render.outputs import output
from nbagent.wording import plural

_COLOURS = {"better": "green", "worse": "red", "too close to call": "grey"}


@dataclass(frozen=True, slots=True)
class Difference:
    """The pass rates `before` and `after`, on the `cases` that have a verdict on both sides.

    Each case counts once, with the mean of its repeats. `interval` holds the true `gain` at 95 percent.
    `better` and `worse` are case numbers. With no case in common, the rates and the interval are `None`.
    """

    before: float | None
    after: float | None
    gain: float | None
    interval: tuple[float, float] | None
    cases: int
    better: tuple[int, ...]
    worse: tuple[int, ...]

    @classmethod
    def of(cls, before: Sequence[Row], after: Sequence[Row]) -> Difference:
        """Rows are paired by their `number`."""
        old, new = _rates(before), _rates(after)
        changes = {number: new[number] - old[number] for number in sorted(old.keys() & new.keys())}
        if not changes:
            return cls(None, None, None, None, 0, (), ())
        return cls(
            before=statistics.fmean(old[number] for number in changes),
            after=statistics.fmean(new[number] for number in changes),
            gain=round(statistics.fmean(changes.values()), 12) + 0.0,  # Thirds that cancel give exactly 0.
            interval=paired_interval(list(changes.values())),
            cases=len(changes),
            better=tuple(number for number, change in changes.items() if change > 0),
            worse=tuple(number for number, change in changes.items() if change < 0),
        )

    @property
    def verdict(self) -> Literal["better", "worse", "too close to call"]:
        """What `after` is. It is better or worse only if the whole interval is on that side of zero."""
        if self.interval and self.interval[0] > 0:
            return "better"
        if self.interval and self.interval[1] < 0:
            return "worse"
        return "too close to call"

    @property
    def html(self) -> str:
        """For a view that holds the difference among other things."""
        line = f"{badge(self.verdict, _COLOURS[self.verdict])} {escape(self._figures())}"
        return f'<div style="margin:4px 0;font-size:13px">{line}</div>{remark(self._changes())}'

    def __repr__(self) -> str:
        return f"{self.verdict.capitalize()}: {self._figures()} {self._changes()}".rstrip()

    def _repr_mimebundle_(self, **_: object) -> tuple[Json, Json]:
        return output(repr(self), self.html)

    def _figures(self) -> str:
        if self.gain is None or self.interval is None:
            return "no case has a verdict on both sides."
        low, high = map(_points, self.interval)
        return (
            f"from {percent(self.before)} to {percent(self.after)} on {plural(self.cases, 'case')}, "
            f"{_points(self.gain)} points (95% interval {low} to {high})."
        )

    def _changes(self) -> str:
        sides = {"Better": self.better, "Worse": self.worse}
        said = [f"{word} on {case_numbers(numbers)}." for word, numbers in sides.items() if numbers]
        if self.cases and not said:
            return "No case changed."
        return " ".join(said)


def paired_interval(changes: Sequence[float]) -> tuple[float, float]:
    """Bonett and Price's 95% interval for the mean of changes between -1 and 1.

    It is the normal interval after adding one case that got better and one that got worse. Those two keep
    it wide when the cases are few, or when none changed.
    """
    padded = [*changes, 1.0, -1.0]
    centre = statistics.fmean(padded)
    spread = Z_95 * math.sqrt(statistics.fmean((each - centre) ** 2 for each in padded) / len(padded))
    return max(-1.0, centre - spread), min(1.0, centre + spread)


def _rates(rows: Sequence[Row]) -> dict[int, float]:
    return {number: sum(passes) / len(passes) for number, passes in outcomes_by_case(rows).items()}


def _points(change: float) -> str:
    """With a decimal where rounding would hide which side of zero it is on."""
    points = change * 100
    if not points:
        return "0"
    return f"{points:+.1f}" if abs(points) < 1 else f"{points:+.0f}"
