"""What an evaluation found."""

from __future__ import annotations

import csv
import importlib
import io
import itertools
import math
import re
from typing import Any

from nbagent import jsonl
from nbagent.errors import ConfigError, did_you_mean
from nbagent.lab.evaluation import view
from nbagent.lab.evaluation.differences import Difference
from nbagent.lab.evaluation.rows import Row
from nbagent.lab.evaluation.scores import Score, heading_of
from nbagent.lab.evaluation.tool_choices import ToolChoices
from nbagent.lab.export import Example, Exported, export_evaluation
from nbagent.lab.pipelines import Pipeline
from nbagent.lab.variants import unused
from nbagent.messages import Json
from nbagent.render.formats import visible
from nbagent.render.outputs import output, plain
from nbagent.settings import Settings
from nbagent.usage import Usage

_FORMULA = re.compile(r"[\t\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(?:\.\d+)?")


class Report:
    """`rows` has a `Row` for each run, case by case, and `scores` a `Score` for each variant, by name.

    `not_run` counts the runs that a budget or an interrupt kept from finishing or starting. `stopped`
    has the last row, with its error, of each variant that was given up, because its provider kept failing.
    """

    def __init__(
        self,
        rows: list[Row],
        agents: dict[str, Settings],
        checks: dict[str, bool],
        not_run: int,
        stopped: dict[str, Row] | None = None,
        is_staged: bool = False,
    ) -> None:
        self.rows = rows
        self.not_run = not_run
        self.stopped = stopped or {}
        self.scores = {name: Score.of(self._rows_of(name), given_up=name in self.stopped) for name in agents}
        self._agents = agents
        self._is_staged = is_staged  # Whether transcripts may have calls that the real tools never ran.
        self.model_labelled = checks  # For each check, whether a model gives its verdicts.

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if row.passed is False]

    @property
    def disagreements(self) -> list[list[Row]]:
        """The rows of each case that some variants pass more often than others."""
        cases = (list(rows) for _, rows in itertools.groupby(self._scored_rows(), lambda row: row.number))
        return [rows for rows in cases if _disagree(rows)]

    @property
    def best(self) -> str | None:
        """The variant with the highest pass rate; of equals, the cheapest. `None` if none has a rate."""

        def rank(name: str) -> tuple[float, float]:
            score = self.scores[name]
            return -(score.rate or 0), math.inf if score.cost is None else score.cost

        scored = (name for name, score in self.scores.items() if score.rate is not None)
        return min(scored, key=rank, default=None)

    @property
    def tool_choices(self) -> ToolChoices:
        """How often each variant called which tools, for each that a check expected."""
        return ToolChoices.of(self._scored_rows(), self.scores)

    @property
    def usage(self) -> Usage:
        """Of every row, reused ones and the judges' requests included."""
        return Usage.sum(usage for row in self.rows for usage in (row.usage, row.judge_usage))

    def difference(self, before: str, after: str) -> Difference:
        """How the variant `after` did against `before`, case by case."""
        self._check_name(before)
        self._check_name(after)
        rows = self._scored_rows()
        return Difference.of(*([row for row in rows if row.variant == name] for name in (before, after)))

    def to_dataframe(self) -> Any:
        """One line for each row, in pandas; in polars if only that is installed."""
        for library, options in (("pandas", {}), ("polars", {"infer_schema_length": None})):
            try:
                module = importlib.import_module(library)
            except ImportError:
                continue
            return module.DataFrame(self._records(self.rows), **options)
        raise ConfigError("to_dataframe needs pandas or polars. Install one, or use to_csv(path).")

    def to_csv(self, path: jsonl.PathLike) -> None:
        """The same lines, for a spreadsheet. Text that it would take for a formula gets a leading `'`.

        A private run's prompt, answer and columns are left out.
        """
        records, buffer = self._records([row.for_display() for row in self.rows]), io.StringIO()
        lines = [list(records[0]) if records else [], *(record.values() for record in records)]
        csv.writer(buffer, quoting=csv.QUOTE_ALL).writerows(map(_cell, line) for line in lines)
        jsonl.replace(jsonl.as_path(path), buffer.getvalue().encode("utf-8-sig"))

    def export(self, name: str, path: jsonl.PathLike, *, force: bool = False) -> Exported:
        """Write a variant as a module, with a recording and a pytest file for the cases that it passed."""
        self._check_name(name)
        if isinstance(self._agents[name].model, Pipeline):
            raise ConfigError(f"{name} is a function, and only an Agent can be exported.")
        if self._is_staged:
            raise ConfigError(
                "An exported test would really run the calls that had stubs or a setup, or were in a "
                "history. Write the agent with nbagent.export(agent, path), and test it with `nbagent eval`."
            )
        rows = [row for row in self.rows if (row.variant, row.sample, row.status) == (name, 0, "done")]
        if any(row.private for row in rows):
            raise ConfigError(
                f"{name} is private, so its cases are not written out. Evaluate it in the open."
            )
        if not rows:
            raise ConfigError(f"{name} answered no case, so there is nothing to make tests from.")
        cases = [
            Example(row.prompt, row.result.messages, bool(row.passed), f"case {row.number}") for row in rows
        ]
        return export_evaluation(self._agents[name], path, cases, force=force)

    def __repr__(self) -> str:
        return view.text(self)

    def __str__(self) -> str:
        return plain(view.text(self, whole=True))

    def _repr_mimebundle_(self, **_: object) -> tuple[Json, Json]:
        return output(repr(self), view.html(self))

    def _check_name(self, name: str | None) -> None:
        if name is None and self.best is None:
            raise ConfigError("No variant has a score, so none is the best. The report says why.")
        if name not in self._agents:
            near = did_you_mean(str(name), self._agents) or f" There are: {', '.join(self._agents)}."
            raise ConfigError(f"No variant named {name!r}.{near}")

    def _rows_of(self, name: str) -> list[Row]:
        return [row for row in self.rows if row.variant == name]

    def _scored_rows(self) -> list[Row]:
        return [row for row in self.rows if row.variant not in self.stopped]

    def _records(self, rows: list[Row]) -> list[Json]:
        columns = list(dict.fromkeys(column for row in rows for column in row.case))
        scoring = dict.fromkeys(each.name for row in rows for each in row.verdicts if each.score is not None)
        has_tools = any(row.expected_tools is not None for row in rows)
        records = []
        for row in rows:
            record = self._record(row, columns)
            # These come last, so that they take neither the place nor the name of a case's column.
            scores = {each.name: each.score for each in row.verdicts}
            for name in scoring:
                record[unused(f"{name} score", record)] = scores.get(name)
            if has_tools:
                record[unused("expected_tools", record)] = ", ".join(row.expected_tools or ())
                record[unused("called_tools", record)] = ", ".join(row.called)
            records.append(record)
        return records

    def _record(self, row: Row, columns: list[str]) -> Json:
        record: Json = {
            "variant": row.variant,
            "case": row.number,
            "sample": row.sample,
            "passed": row.passed,
            "status": row.status,
            "limit": row.limit,
            "error": row.error,
            "prompt": row.prompt,
            "answer": row.text,
            "turns": row.turns,
            "tool_calls": row.tool_call_count,
            "prompt_tokens": row.usage.prompt_tokens,
            "completion_tokens": row.usage.completion_tokens,
            "cost": row.usage.cost if row.turns else None,
            "judge_cost": row.judge_usage.cost,
            "seconds": row.seconds,
        }
        passed = {each.name: each.passed for each in row.verdicts}
        for name, by_model in self.model_labelled.items():
            record[unused(heading_of(name, by_model), record)] = passed.get(name)
        for column in columns:
            record[unused(f"case.{column}" if column in record else column, record)] = row.case.get(column)
        return record


def _disagree(rows: list[Row]) -> bool:
    passes: dict[str, list[bool]] = {}
    for row in rows:
        if row.passed is not None:
            passes.setdefault(row.variant, []).append(row.passed)
    return len({each.count(True) / len(each) for each in passes.values()}) > 1


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = visible(str(value))
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
