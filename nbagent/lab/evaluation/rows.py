"""A report's rows."""

from __future__ import annotations

import pickle
import zlib
from dataclasses import dataclass, field, replace
from typing import Any

from nbagent.lab.evaluation.checks import Verdict
from nbagent.lab.evaluation.outages import is_outage
from nbagent.lab.evaluation.plan import Trial
from nbagent.lab.evaluation.stored import Entry
from nbagent.results import RunResult
from nbagent.usage import Usage


@dataclass(frozen=True, slots=True, eq=False)
class Row:
    """One run of one variant on one case. `number` counts cases from 1, and `sample` repeats from 0.

    `passed` is `None` if a budget, an interrupt, or the failure of a provider or a judge left it open.
    `called` names the tools that the model chose, in order. `usage` is the variant's own. `reused` rows came
    from the results file.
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
    called: tuple[str, ...] = field(repr=False)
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
            passed=verdict_of(entry),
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
            called=tuple(each.name for each in result.tool_calls),
            _packed=_pack(entry),
        )

    def for_display(self) -> Row:
        """The row, without its prompt, answer and reasons if it is private."""
        if not self.private:
            return self
        verdicts = tuple(each.without_reason() for each in self.verdicts)
        return replace(self, case={}, prompt="(private)", text="", verdicts=verdicts, error=self.error_type)

    @property
    def expected_tools(self) -> tuple[str, ...] | None:
        """The tools that a check asked for; `None` if none spoke of tools."""
        return next((each.tools for each in self.verdicts if each.tools is not None), None)

    @property
    def result(self) -> RunResult:
        """The run with its trace and messages, but without `output` and the objects that tools returned."""
        return self.entry.run.restore()

    @property
    def entry(self) -> Entry:
        """The row as the results file would hold it."""
        entry: Entry = pickle.loads(zlib.decompress(self._packed))
        return entry


def _pack(entry: Entry) -> bytes:
    data = pickle.dumps(entry)
    # Setting up zlib's full window takes longer than compressing a short transcript.
    return zlib.compress(data, 1, wbits=10 if len(data) < 2048 else zlib.MAX_WBITS)


def verdict_of(entry: Entry) -> bool | None:
    """Whether the run passed; `None` if that is open."""
    run = entry.run
    if run.status != "done" and not entry.verdicts:
        return None if run.limit == "budget" or is_outage(run.error_type) else False
    verdicts = [each.passed for each in entry.verdicts]
    if False in verdicts:
        return False
    return None if None in verdicts else True
