"""`evaluate`: from its arguments to a plan, and from the plan to a report."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from nbagent import decoding, host, jsonl
from nbagent.agent import Agent
from nbagent.budget import Budget
from nbagent.errors import ConfigError
from nbagent.lab import variants
from nbagent.lab.evaluation import kept, laying_out
from nbagent.lab.evaluation.cases import Files, check_column
from nbagent.lab.evaluation.checks import collect
from nbagent.lab.evaluation.dialogues import Prompt, Reading
from nbagent.lab.evaluation.fixtures import Setup, check_stubs
from nbagent.lab.evaluation.loading import load
from nbagent.lab.evaluation.plan import Plan
from nbagent.lab.evaluation.report import Report
from nbagent.lab.evaluation.running import Evaluation
from nbagent.lab.evaluation.simulated import SimulatedUser
from nbagent.lab.evaluation.stored import ResultsFile
from nbagent.lab.pipelines import Pipeline
from nbagent.run.run import in_effect
from nbagent.settings import Settings

# The other overrides describe the variants, and would spoil a judge or a simulated user.
_FOR_HELPERS_TOO = ("limiter", "recording", "fresh", "private", "max_retries", "request_timeout")


def evaluate(
    agents: object,
    cases: object,
    *,
    prompt: Prompt = None,
    checks: object = (),
    results: jsonl.PathLike | None = None,
    repeat: int = 1,
    concurrency: int | None = None,
    executor: Executor | None = None,
    budget: Budget | None = None,
    encoding: str | None = None,
    files: object = None,
    history: str | None = None,
    turns: str | None = None,
    user: object = None,
    goal: str = "{goal}",
    user_turns: int = 5,
    setup: Callable[..., Any] | None = None,
    stubs: Mapping[Any, object] | str | None = None,
    **overrides: Any,
) -> Report:
    """Run each of `{name: agent or function}` on each case, `repeat` times, and check the answers.

    `cases` is a list, a DataFrame, a conversation or a file. `prompt` is a template such as
    "Translate {text}", or a function of the case. `checks` are functions of `(result)` or `(result, case)`
    and those of `nbagent.checks`. Rows go to the file `results` as they finish, and a later call takes
    them up. `overrides`, such as `limiter`, go to every agent. An interrupt or an error carries the
    report so far as `.result`. `encoding` is for a file of cases that is not in UTF-8, UTF-16 or
    Windows-1252. `files` names a column of files to attach, or lists those for every case.

    `history` names a column of earlier messages, and `turns` one of several prompts. `user` is a model that
    plays the user, with the `goal`, for at most `user_turns`. `setup` makes fresh state before each run.
    `stubs` has a function or a value for each tool that must not really run, or names a column of those.
    """
    decoding.check_name(encoding)
    if concurrency is None:
        concurrency = 1 if setup else variants.CONCURRENCY
    variants.check_shared(budget, repeat=repeat, concurrency=concurrency, user_turns=user_turns)
    if not (prompt is None or isinstance(prompt, str) or callable(prompt)):
        raise ConfigError(f"prompt= takes a template or a function of the case, not {prompt!r:.60}.")
    given = {name: Settings.of(agent, **overrides) for name, agent in variants.named(agents).items()}
    collected, loaded = collect(checks), load(cases, encoding)
    collected = collected or collect(kept.checks_for(loaded))
    shared_stubs, stubs_column = ({}, stubs) if isinstance(stubs, str | None) else (stubs, None)
    check_stubs(shared_stubs, given.values())
    if stubs and any(isinstance(each.model, Pipeline) for each in given.values()):
        host.current().remark("Stubs do not reach inside a function variant: the tools it uses really run.")
    for option, column in {"history": history, "turns": turns, "stubs": stubs_column}.items():
        check_column(option, column, loaded)
    if isinstance(files, str) and not Path(files).suffix:
        check_column("files", files, loaded)

    plan = Plan(
        given,
        collected,
        [""] * len(collected),
        budget,
        shared_stubs,
        None if setup is None else Setup(setup),
        None if user is None else SimulatedUser(_playing(user), user_turns),
    )
    shared = {name: value for name, value in overrides.items() if name in _FOR_HELPERS_TOO}
    # What the kernel adds to the settings belongs in their keys, and must follow them to a worker.
    plan = plan.with_helpers_changed(lambda settings: settings.replace(**shared)).changed(in_effect)
    schemas_only = any(agent.schemas_only for agent in plan.agents.values())
    reading = Reading(prompt, history, turns, goal if plan.user else None, Files(files), schemas_only)
    trials = laying_out.trials(plan, loaded, reading, repeat, stubs_column)

    evaluation = Evaluation(plan, trials)
    try:
        with contextlib.ExitStack() as stack:
            if results is not None:
                laying_out.assign_keys(plan, trials)
                file = ResultsFile(jsonl.as_path(results))
                stack.callback(file.close)
                evaluation.take_up(file)
            evaluation.run(concurrency, executor)
    except BaseException as error:
        report = vars(error)["result"] = evaluation.report(given)
        if report.rows:
            again = " Run it again to continue." if results is not None else ""
            error.add_note(f"{len(report.rows):,} finished rows are in this exception's .result.{again}")
        host.current().stopped_by(error)
        raise
    return evaluation.report(given)


def _playing(user: object) -> Settings:
    return Settings.of(user if isinstance(user, Agent) else Agent(user), source="user")
