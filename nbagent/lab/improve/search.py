"""The search itself. gepa picks a version and a few cases, and keeps a rewrite that does better on them."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nbagent.lab.evaluation.differences import Difference
from nbagent.lab.evaluation.rows import Row
from nbagent.lab.evaluation.scores import Score
from nbagent.lab.improve import blame
from nbagent.lab.improve.runs import Halt, Runs
from nbagent.lab.improve.split import Split
from nbagent.lab.improve.texts import Candidate, Texts
from nbagent.lab.improve.writing import Writer

# The rows of a version on these cases, by case.
Run = Callable[[Candidate, Sequence[int]], dict[int, list[Row]]]

_MOST_EMPTY_ANSWERS = 5


class Search:
    """`best` is the version with the highest pass rate so far, the earliest of equals.

    `rates` has that rate for the original and for each better version, and `tried` counts the versions.
    `improved` is called whenever `rates` grows.
    """

    def __init__(
        self, texts: Texts, split: Split, runs: Runs, run: Run, writer: Writer, improved: Callable[[], object]
    ) -> None:
        self.best: Candidate = texts.original
        self.rates: list[float | None] = []
        self._texts = texts
        self._split = split
        self._runs = runs
        self._run = run
        self._writer = writer
        self._improved = improved
        self._known = [dict(texts.original)]
        self._best_rows: list[Row] = []
        self._credits: dict[int, float] = {}
        self._failure: Exception | None = None
        self._batch: list[int] = []
        self._setbacks = 0  # The rewrites that did no better on their batch.
        self._empty_answers = 0
        self._rounds_without_failure = 0

    @property
    def tried(self) -> int:
        return len(self._known) - 1

    def drive(self, gepa: Any, seed: int) -> str:
        """Search to the end, and say why it ended."""
        self._gepa = gepa
        try:
            gepa.optimize(
                dict(self._texts.original),
                trainset=self._split.seen,
                valset=self._split.scored,
                adapter=self,
                module_selector=self._select,
                reflection_minibatch_size=self._split.batch,
                stop_callbacks=self._has_nothing_to_learn,
                callbacks=[self],
                logger=self,
                track_best_outputs=False,
                seed=seed,
            )
        except Halt as halt:
            if self._failure is None:
                return str(halt)
        if self._failure:
            raise self._failure
        return "no failure was left to learn from"

    def _has_nothing_to_learn(self, gepa_state: object) -> bool:
        """Asked before each round. In twice as many rounds as it takes to see all cases, one is whole."""
        self._rounds_without_failure += 1
        return self._rounds_without_failure > 2 * math.ceil(len(self._split.seen) / self._split.batch)

    def _select(
        self, state: object, traces: list[list[Row]], scores: object, index: int, candidate: Candidate
    ) -> list[str]:
        """It stays with one kind of text for as long as rewriting that kind helps."""
        if all(row.passed for rows in traces for row in rows):
            return []
        failures = [row for row in self._known_runs(candidate) if not row.passed]
        return blame.suspects(self._texts.open, failures, self._setbacks)

    def _known_runs(self, candidate: Candidate) -> list[Row]:
        """The worst run of each case in the batch, and in the version's scoring, which is paid for."""
        by_case = self._run(candidate, [*self._batch, *self._split.scored])
        decided = ([row for row in rows if row.passed is not None] for rows in by_case.values())
        return [min(rows, key=_credit) for rows in decided if rows]

    # What gepa asks of an adapter, a callback and a logger

    def evaluate(self, batch: list[int], candidate: Candidate, capture_traces: bool = False) -> Any:
        self._batch, by_case = batch, self._run(candidate, batch)
        traces = [[row for row in by_case[number] if row.passed is not None] for number in batch]
        for number, rows in zip(batch, traces, strict=True):
            if rows:
                self._credits[number] = statistics.fmean(map(_credit, rows))
        # gepa wants a number for every case. One without a verdict repeats its last, and so decides nothing.
        scores = [self._credits.get(number, 1.0) for number in batch]
        return self._gepa.EvaluationBatch(outputs=batch, scores=scores, trajectories=traces)

    def make_reflective_dataset(
        self, candidate: Candidate, eval_batch: Any, components_to_update: list[str]
    ) -> dict[str, list[dict[str, Row]]]:
        runs = self._known_runs(candidate)
        return {name: [{"row": row} for row in blame.evidence(name, runs)] for name in components_to_update}

    def propose_new_texts(
        self, candidate: Candidate, dataset: Mapping[str, Sequence[Mapping[str, Row]]], names: list[str]
    ) -> dict[str, str]:
        if not names:
            return {}
        self._rounds_without_failure = 0
        self._setbacks += 1
        # No writer is paid for a version that could not be scored.
        self._runs.check_room(len(names) + self._split.runs_to_score(self._batch))
        try:
            written = self._writer.rewrite(
                candidate, {name: [each["row"] for each in dataset[name]] for name in names}
            )
        except Exception as error:
            self._failure = error
            raise Halt from None
        if (version := {**candidate, **written}) not in self._known:
            self._known.append(version)
            self._empty_answers = 0
            return written
        self._empty_answers += 1
        if self._empty_answers == _MOST_EMPTY_ANSWERS:
            complaint = self._writer.complaint.rstrip(".")
            self._runs.is_cut_short = bool(complaint)
            raise Halt(f"the writer failed: {complaint}" if complaint else "the writer had nothing new")
        return written

    def on_valset_evaluated(self, event: Mapping[str, Any]) -> None:
        by_case = self._run(event["candidate"], self._split.scored)
        rows = [row for each in by_case.values() for row in each]
        if self._best_rows:
            self._setbacks -= 1
        if not self._best_rows or (Difference.of(self._best_rows, rows).gain or 0) > 0:
            self.best, self._best_rows = dict(event["candidate"]), rows
            self.rates.append(Score.of(rows).rate)
            self._improved()

    def log(self, message: str) -> None:
        """gepa's own account is dropped."""


def _credit(row: Row) -> float:
    """A failed run gets a little for each check that it passed, so that a step on the way counts."""
    if row.passed:
        return 1.0
    return sum(bool(each.passed) for each in row.verdicts) / (2 * len(row.verdicts) or 1)
