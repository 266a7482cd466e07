"""From a plan and its cases to the trials, with the keys that they are stored under."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from nbagent import host, progress
from nbagent.errors import AgentError, ConfigError
from nbagent.lab.evaluation import chats, checking
from nbagent.lab.evaluation.cases import Case, columns_in, names_a_column
from nbagent.lab.evaluation.checks import Check, Judge
from nbagent.lab.evaluation.dialogues import Dialogue, Reading
from nbagent.lab.evaluation.fixtures import check_stubs
from nbagent.lab.evaluation.plan import Plan, Trial
from nbagent.run import attached


def trials(plan: Plan, cases: list[Case], reading: Reading, repeat: int, stubs: str | None) -> list[Trial]:
    """Case by case, so that an early stop treats the variants alike. A bad case raises here.

    `stubs` names the column that has each case's own.
    """
    laid_out = []
    for number, case in enumerate(cases, 1):
        try:
            dialogue, own = _dialogue(plan, case, reading), _stubs(plan, case, stubs)
        except AgentError as error:
            raise ConfigError(f"Case {number}: {error}") from None
        except Exception as error:
            raise ConfigError(f"Case {number}: making its prompt raised {error!r:.200}.") from error
        laid_out += [
            Trial(name, number, sample, case, dialogue, own)
            for sample in range(repeat)
            for name in plan.agents
        ]
    prompt, varies = reading.prompt, reading.history or reading.turns or reading.goal or stubs
    if isinstance(prompt, str) and len(cases) > 1 and not varies and not names_a_column(prompt, cases[0]):
        raise ConfigError(
            "The prompt names no column, so every case would be asked the same. "
            f"Put one in braces, such as {{{next(iter(cases[0]), 'column')}}}."
        )
    _point_out_unread(cases, reading)
    return laid_out


def _point_out_unread(cases: list[Case], reading: Reading) -> None:
    """Nothing is sent unasked, but the verdicts would mislead. A larger job would say so at every step."""
    if progress.diversion() or callable(reading.prompt):
        return
    read = {name.casefold() for name in columns_in(reading.prompt or "")}
    for name, named in {"history": reading.history, "turns": reading.turns}.items():
        unread = (case for case in cases if len(case) > 1 and not (case.is_kept and name == "history"))
        if not named and name not in read and any(chats.as_list(case.get(name)) for case in unread):
            host.current().remark(f"The column {name!r} is not sent. To send it, give {name}={name!r}.")


def _dialogue(plan: Plan, case: Case, reading: Reading) -> Dialogue:
    dialogue = reading.dialogue(case)
    applying = checking.applying(plan.checks, case, dialogue)
    if applying and not any(applying):
        raise ConfigError(
            f"No check fits its columns, which are {', '.join(map(repr, case))}. Leave out checks=, "
            "or add checks.chose() for its tools and checks.contains() for its text."
        )
    for check, targets in zip(plan.checks, applying, strict=True):
        if isinstance(check, Check) and check.read:
            for target in targets:
                check.read(target.case)
    for settings in plan.agents.values():
        for ask in dialogue.asks:
            attached.fitted(ask.prompt, settings)
    return dialogue


def _stubs(plan: Plan, case: Case, column: str | None) -> Mapping[str, object]:
    if column is None or checking.is_unset(case, column):
        return {}
    given: Any = case[column]
    try:
        stubs: Mapping[str, object] = json.loads(given) if isinstance(given, str) else given
    except ValueError as error:
        raise ConfigError(f'Its {column!r} is not JSON such as {{"tool": "its result"}}: {error}.') from None
    check_stubs(stubs, plan.agents.values())
    return stubs


def assign_keys(plan: Plan, trials: list[Trial]) -> None:
    """What an evaluation does not use is left out of the digests, which keeps those of older files."""
    from nbagent.lab.evaluation.keys import digest

    plan.check_keys[:] = [
        digest(each.settings, each.criteria)
        if isinstance(each, Judge)
        else digest(each.function, each.templates)
        for each in plan.checks
    ]
    user = plan.user and (plan.user.settings, plan.user.most_turns)
    shared = [each for each in (_keyed(plan.stubs), plan.setup and plan.setup.function, user) if each]
    agents = {name: digest(agent, *shared) for name, agent in plan.agents.items()}
    cases = {each.number: each for each in trials}
    contents = {
        number: digest(each.case, *each.dialogue.identity, *each.stubs) for number, each in cases.items()
    }
    # A case that is there twice, or one agent under two names, is sampled twice.
    seen: Counter[tuple[str, str, int]] = Counter()
    for trial in trials:
        identity = (agents[trial.variant], contents[trial.number], trial.sample)
        trial.key = digest(*identity, seen[identity])
        seen[identity] += 1


def _keyed(stubs: Mapping[Any, object]) -> list[tuple[object, object]]:
    """A digest knows an exception only by its class."""
    return [(name, repr(each) if isinstance(each, Exception) else each) for name, each in stubs.items()]
