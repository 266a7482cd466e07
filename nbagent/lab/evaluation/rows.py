"""A report's rows, and the figures that sum them up."""

from __future__ import annotations

import math
import pickle
import statistics
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nbagent.lab.evaluation.checks import Verdict
from nbagent.lab.evaluation.stored import Entry
from nbagent.lab.evaluation.trial import Trial
from nbagent.results import RunResult
from nbagent.usage import Usage

_Z = 1.959964  # For 95 percent.


@dataclass(frozen=True, slots=True, eq=False)
class Row:
    """One run of one variant on one case. `number` counts cases from 1, and `sample` repeats from 0.

    `passed` is `None` if a budget, an interrupt or a judge's failure left it open. `usage` is the
    variant's own. `reused` rows came from the results file.
    """

    variant: str
    number: int
    sample: int
    passed: bool | None
    status: str
    case: dict[str, Any] = field(repr=False)
    prompt: str = field(repr=False)
    text: str = field(repr=False)
    verdicts: tuple[Verdict, ...] = field(repr=False)
    limit: str | None = field(repr=False)
    error: str | None = field(repr=False)
    error_type: str | None = field(repr=False)
    turns: int = field(repr=False)
    tool_call_count: int = field(repr=False)
    usage: Usage = field(repr=False)
    judge_usage: Usage = field(repr=False)
    seconds: float = field(repr=False)
    private: bool = field(repr=False)
    reused: bool = field(repr=False)
    # Transcripts are most of an evaluation's size, and are seldom looked at.
    _packed: bytes = field(repr=False)

    @classmethod
    def of(cls, trial: Trial, entry: Entry, *, reused: bool) -> Row:
        result = entry.run.restore()
        for message in (*result.messages, *(turn.message for turn in result.requests)):
            message.memo.clear()
        return cls(
            variant=trial.variant,
            number=trial.number,
            sample=trial.sample,
            passed=_passed(entry),
            status=result.status,
            case=trial.case,
            prompt=trial.prompt.text,
            text=result.text,
            verdicts=entry.verdicts,
            limit=result.limit,
            error=result.error,
            error_type=result.error_type,
            turns=result.turns,
            tool_call_count=result.tool_call_count,
            usage=result.usage,
            judge_usage=Usage.sum(each.restore().usage for each in entry.judging),
            seconds=result.seconds,
            private=result.private,
            reused=reused,
            _packed=_pack(entry),
        )

    def for_display(self) -> Row:
        """The row, without its prompt, answer and reasons if it is private."""
        if not self.private:
            return self
        verdicts = tuple(each.without_reason() for each in self.verdicts)
        return replace(self, case={}, prompt="(private)", text="", verdicts=verdicts, error=self.error_type)

    @property
    def result(self) -> RunResult:
        """The run with its trace and messages, but without `output` and the objects that tools returned."""
        return self.entry.run.restore()

    @property
    def entry(self) -> Entry:
        """The row as the results file would hold it."""
        entry: Entry = pickle.loads(zlib.decompress(self._packed))
        return entry


@dataclass(frozen=True, slots=True)
class Score:
    """One variant's figures. What cannot be known is `None`.

    `total` counts the runs that passed or failed, and `errors` those among them that gave no answer.
    `interval` is Wilson's, at 95 percent. `cost` and `tokens` are means for a run, without the judge's.
    `seconds` is the median time of a run that answered, and `slowest` the 95th percentile.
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

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Score:
        decided = [row for row in rows if row.passed is not None]
        passed, total = sum(1 for row in decided if row.passed), len(decided)
        # A run that never reached the model would make its variant look cheap.
        billed = [row.usage for row in rows if row.turns and row.limit != "budget"]
        usage = Usage.sum(billed)
        cost = usage.cost
        times = sorted(row.seconds for row in rows if row.status == "done")
        return cls(
            passed,
            total,
            sum(1 for row in decided if row.status != "done"),
            passed / total if total else None,
            # Repeats of a case tend to agree, so only cases count as evidence.
            wilson(passed / total, len({row.number for row in decided})) if total else None,
            cost / len(billed) if billed and cost is not None else None,
            usage.total_tokens / len(billed) if usage.total_tokens else None,
            statistics.median(times) if times else None,
            times[math.ceil(0.95 * len(times)) - 1] if times else None,
        )


def _pack(entry: Entry) -> bytes:
    data = pickle.dumps(entry)
    # Setting up zlib's full window takes longer than compressing a short transcript.
    return zlib.compress(data, 1, wbits=10 if len(data) < 2048 else zlib.MAX_WBITS)


def _passed(entry: Entry) -> bool | None:
    if entry.run.status != "done":
        return None if entry.run.limit == "budget" else False
    verdicts = [each.passed for each in entry.verdicts]
    if False in verdicts:
        return False
    return None if None in verdicts else True


def heading_of(check: str, model_labelled: bool) -> str:
    """A check's name, marked if it is a model that judges."""
    return f"{check} (model-labelled)" if model_labelled else check


def wilson(rate: float, count: int) -> tuple[float, float]:
    weight = _Z**2 / count
    centre = (rate + weight / 2) / (1 + weight)
    spread = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return max(0.0, min(rate, centre - spread)), min(1.0, max(rate, centre + spread))
