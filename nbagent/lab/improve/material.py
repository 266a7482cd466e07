"""The cases and options of a search, made fit for evaluating a few cases at a time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from nbagent import progress
from nbagent.agent import Agent
from nbagent.budget import Budget
from nbagent.errors import ConfigError
from nbagent.lab.evaluation import kept
from nbagent.lab.evaluation.cases import Case, Files
from nbagent.lab.evaluation.checks import Check, chose, collect, contains
from nbagent.lab.evaluation.dialogues import Reading
from nbagent.lab.evaluation.evaluate import evaluate
from nbagent.lab.evaluation.loading import load

_FILES = "attached files"


class Material:
    """`cases` and their `dialogues` are by number, from 1. `options` are for `evaluate`, checks included.

    Raises `ConfigError` for whatever `evaluate` would refuse, in any of the cases.
    """

    def __init__(self, agent: Agent, cases: object, checks: object, options: Mapping[str, Any]) -> None:
        loaded = load(cases, options.get("encoding"))
        self.cases = dict(enumerate(loaded, 1))
        self.options = {**options, "checks": checks if collect(checks) else _usual_checks(loaded)}
        if not self.options["checks"]:
            raise ConfigError(
                "improve needs checks, to tell a good run from a bad one. Give some, or give the cases "
                "a column 'tools' with the calls that are wanted, or 'expected' with text for the answer."
            )
        self._read_files(Files(options.get("files")))

        # With nothing to spend, this checks every case and runs none.
        idle: dict[str, Any] = {"budget": Budget(max_total_tokens=0), "results": None, "executor": None}
        with progress.diverted(lambda finished, remark: None):
            evaluate(agent, loaded, **self.options | idle)

        goal = options.get("goal", "{goal}") if options.get("user") is not None else None
        prompt, history, turns = map(options.get, ("prompt", "history", "turns"))
        reading = Reading(prompt, history, turns, goal, Files(self.options.get("files")), False)
        self.dialogues = {number: reading.dialogue(case) for number, case in self.cases.items()}

        # `evaluate` refuses a column that none of its cases has.
        for column in (history, turns, options.get("stubs")):
            for case in loaded:
                if isinstance(column, str) and not case.has(column):
                    case[column] = None

    @property
    def is_private(self) -> bool:
        return any(each.private for each in self.dialogues.values())

    def _read_files(self, files: Files) -> None:
        """Once, and not for each batch."""
        given = self.options.get("files")
        if isinstance(given, str) and any(case.has(given) for case in self.cases.values()):
            for case in self.cases.values():
                case[_FILES] = files.of(case)
            self.options["files"] = _FILES
        elif given is not None:
            self.options["files"] = files.of(self.cases[1]) or given


def _usual_checks(cases: list[Case]) -> list[Check]:
    if any(case.is_kept for case in cases):
        return kept.checks_for(cases)
    by_column = {"tools": chose, "expected": contains}
    return [make() for column, make in by_column.items() if any(case.has(column) for case in cases)]
