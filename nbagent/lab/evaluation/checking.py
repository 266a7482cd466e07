"""Which checks apply to a case and to each of its turns, and what they come to together."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from nbagent.errors import ConfigError
from nbagent.lab.evaluation.cases import Case, columns_in, fill
from nbagent.lab.evaluation.checks import Check, Judge, Verdict
from nbagent.lab.evaluation.dialogues import Dialogue


@dataclass(frozen=True, slots=True)
class Target:
    """The whole case, or its `turn`, counted from 0, which has `own` columns among those of `case`."""

    case: Case
    turn: int | None = None
    own: frozenset[str] = frozenset()


def applying(checks: Sequence[Check | Judge], case: Case, dialogue: Dialogue) -> list[list[Target]]:
    """Each check's targets. Of a table's cases, some may expect only calls and leave the text blank."""
    found = [_targets(check, case, dialogue) for check in checks]
    columns = [[name for each in check.templates for name in columns_in(each)] for check in checks]
    is_blank = [all(is_unset(case, name) for name in names) for names in columns]
    if all(is_blank):
        return found
    return [
        [each for each in targets if each.turn is not None]
        if names and blank and isinstance(check, Check) and check.needs_text
        else targets
        for check, targets, names, blank in zip(checks, found, columns, is_blank, strict=True)
    ]


def _targets(check: Check | Judge, case: Case, dialogue: Dialogue) -> list[Target]:
    """A check is about each turn that has a column which it names, and about the case if that has them all.

    A function names none, so it is tried on every turn. Raises `ConfigError` if a column is missing.
    """
    named = {name.casefold() for template in check.templates for name in columns_in(template)}
    turns = [each for each in _turns(case, dialogue) if each.own & named or not check.templates]
    for each in turns:
        _fill_all(check, each.case)
    if not turns and not case.is_kept:
        _fill_all(check, case)
        return [Target(case)]
    with contextlib.suppress(ConfigError):
        _fill_all(check, case)
        if not any(is_unset(case, name) for name in named):
            turns.append(Target(case))
    return turns


def is_unset(case: Case, name: str) -> bool:
    """A table gives every case every column, so an empty cell counts as none."""
    value = case.get(name)
    return value is None or (isinstance(value, str) and not value)


def combined(verdicts: Sequence[tuple[Target, Verdict]]) -> Verdict:
    """One check's verdict on a case: it must pass wherever it applies."""
    if len(verdicts) == 1 and verdicts[0][0].turn is None:
        return verdicts[0][1]
    passes = [verdict.passed for _, verdict in verdicts]
    passed = False if False in passes else None if None in passes else True
    reasons = [
        verdict.reason if target.turn is None else f"Turn {target.turn + 1}: {verdict.reason}".rstrip()
        for target, verdict in verdicts
        if verdict.passed is passed and (verdict.reason or not passed)
    ]
    scores = [verdict.score for _, verdict in verdicts if verdict.score is not None]
    whole = [verdict.tools for target, verdict in verdicts if target.turn is None]
    tools = [each for each in whole or [verdict.tools for _, verdict in verdicts] if each is not None]
    return replace(
        verdicts[0][1],
        passed=passed,
        reason=" ".join(reasons),
        score=statistics.fmean(scores) if scores else None,
        tools=sum(tools, ()) if tools else None,
    )


def _turns(case: Case, dialogue: Dialogue) -> Iterator[Target]:
    for index, ask in enumerate(dialogue.asks):
        if own := frozenset(name.casefold() for name in ask.own) - {"prompt"}:
            yield Target(case.with_columns(ask.own), index, own)


def _fill_all(check: Check | Judge, case: Case) -> None:
    for template in check.templates:
        fill(template, case)
