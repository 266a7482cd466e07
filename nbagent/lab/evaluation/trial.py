"""One variant on one case: run it, or take up a stored run, and apply the checks."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import fields, replace
from typing import NoReturn

from nbagent.drivers.many import Job
from nbagent.lab.evaluation import checking, exchanges, outages
from nbagent.lab.evaluation.cases import Case, Watched
from nbagent.lab.evaluation.checking import Target
from nbagent.lab.evaluation.checks import Check, Judge, Verdict
from nbagent.lab.evaluation.fixtures import stubbed
from nbagent.lab.evaluation.plan import Plan, Trial
from nbagent.lab.evaluation.simulated import transcript
from nbagent.lab.evaluation.stored import Entry, StoredRun
from nbagent.lab.evaluation.talk import Helpers, Talk
from nbagent.lab.pipelines import Pipeline
from nbagent.messages import Message, Text
from nbagent.results import RunResult, ToolRecord
from nbagent.tools.output_type import OutputType

Keep = Callable[[Entry], object]


class NotStored(BaseException):
    """A check needs what the results file lacks. No `except Exception` in the check may swallow it."""


def _not_stored(self: object) -> NoReturn:
    raise NotStored


class _StoredRecord(ToolRecord):
    """A call from the results file, which does not keep these three."""

    value = metadata = displays = property(_not_stored, lambda self, value: None)


class _StoredReturn(RunResult):
    """A function variant's run from the results file, which has what it returned only as text."""

    output = property(_not_stored, lambda self, value: None)

    @classmethod
    def of(cls, result: RunResult) -> RunResult:
        return cls(**{each.name: getattr(result, each.name) for each in fields(result)})


def attempt(plan: Plan, trial: Trial, keep: Keep) -> Job[None]:
    """Run the variant and check its answer. `keep` gets the entry, even if the checks are interrupted."""
    settings, case = plan.agents[trial.variant], trial.case
    with contextlib.ExitStack() as stack:
        if plan.setup:
            settings, state = stack.enter_context(plan.setup.around(settings, case, trial.number))
            case = case.copy()
            case["setup"] = state
        helpers = Helpers(plan, trial)
        talk = Talk(plan, trial, stubbed(stubbed(settings, plan.stubs), trial.stubs), helpers)
        whole = outages.with_inner((yield from talk.hold()))
        entry = Entry(trial.key, trial.variant, trial.number, trial.sample, StoredRun.of(whole))
        yield from _Checking(plan, trial, case, whole, talk.results, helpers).run(entry, keep)


def recheck(plan: Plan, trial: Trial, entry: Entry, keep: Keep) -> Job[None]:
    """Apply today's checks to a stored run. If they need a new run, `keep` is not called."""
    whole = entry.run.restore(_StoredRecord)
    parts = [] if whole.private else exchanges.apart(whole)
    if isinstance(plan.agents[trial.variant].model, Pipeline):
        whole, *parts = map(_StoredReturn.of, (whole, *parts))
    elif (kind := plan.agents[trial.variant].output_type) is not None:
        try:
            for result in (whole, *parts):
                if result.status == "done" and not result.private:
                    result.output = OutputType(kind).parse(result.text)
        except ValueError:
            return
    checks = _Checking(plan, trial, trial.case, whole, parts, Helpers(plan, trial), is_stored=True)
    with contextlib.suppress(NotStored):
        yield from checks.run(entry, keep)


def is_worth_keeping(plan: Plan, trial: Trial, entry: Entry) -> bool:
    """Whether a stored run stands. A call that was held does, if none of its checks needs an answer."""
    if entry.run.status != "pending":
        return entry.run.is_final
    checks = list(itertools.compress(plan.checks, checking.applying(plan.checks, trial.case, trial.dialogue)))
    return bool(checks) and not any(each.needs_answer for each in checks)


class _Checking:
    """`whole` is the run of the case, and `parts` are those of its prompts."""

    def __init__(
        self,
        plan: Plan,
        trial: Trial,
        case: Case,
        whole: RunResult,
        parts: list[RunResult],
        helpers: Helpers,
        *,
        is_stored: bool = False,
    ) -> None:
        self._plan, self._trial, self._case = plan, trial, case
        self._whole, self._parts, self._helpers = whole, parts, helpers
        self._is_stored = is_stored

    def run(self, entry: Entry, keep: Keep) -> Job[None]:
        plan = self._plan
        targets = checking.applying(plan.checks, self._case, self._trial.dialogue)
        applying = [each for each in zip(plan.checks, plan.check_keys, targets, strict=True) if each[2]]
        if not self._can_be_checked([check for check, _, _ in applying]):
            keep(self._helpers.added_to(replace(entry, verdicts=())))
            return
        earlier = {each.key: each for each in entry.verdicts if each.key and each.passed is not None}
        verdicts = []
        for check, key, _ in applying:
            interrupted = Verdict(check.name, None, "It was interrupted.", isinstance(check, Judge), key)
            verdicts.append(replace(earlier.get(key, interrupted), name=check.name))
        is_usable = True
        try:
            # Functions go first, so that no judge is paid for a run that then has to be repeated.
            for index, (check, key, found) in enumerate(applying):
                if verdict := self._applied_again(check, found, verdicts[index]):
                    verdicts[index] = replace(verdict, key=key)
            for index, (check, key, found) in enumerate(applying):
                if isinstance(check, Judge) and verdicts[index].passed is None:
                    verdicts[index] = replace((yield from self._judged(check, found)), key=key)
        except NotStored:
            is_usable = False
            raise
        finally:
            if is_usable:
                keep(self._helpers.added_to(replace(entry, verdicts=tuple(verdicts))))

    def _can_be_checked(self, checks: list[Check | Judge]) -> bool:
        whole = self._whole
        if whole.status == "done":
            return True
        is_open = whole.limit == "budget" or outages.is_outage(whole.error_type)
        return not is_open and not all(each.needs_answer for each in checks)

    def _applied_again(self, check: Check | Judge, found: list[Target], earlier: Verdict) -> Verdict | None:
        """A function may read data that no digest covers, so it runs again, or else its verdict stays."""
        try:
            reads_state = self._plan.setup is not None and not check.templates
            if self._is_stored and (self._whole.private or reads_state):
                raise NotStored
            return self._applied(check, found) if isinstance(check, Check) else None
        except NotStored:
            if earlier.passed is None:
                raise
            return None

    def _applied(self, check: Check, found: list[Target]) -> Verdict:
        verdicts: list[tuple[Target, Verdict]] = []
        for target in found:
            case, result = Watched.of(target.case), self._result(check, target)
            verdict = self._unanswered(check) if result is None else check.apply(result, case)
            if check.templates:
                applies = True
            elif target.turn is not None:
                applies = bool(case.sought & target.own)
            else:
                applies = not verdicts or not any(
                    checking.is_unset(target.case, each) for each in case.sought
                )
            if applies:
                verdicts.append((target, verdict))
        return checking.combined(verdicts)

    def _judged(self, judge: Judge, found: list[Target]) -> Job[Verdict]:
        verdicts = []
        for target in found:
            if (result := self._result(judge, target)) is None:
                verdicts.append((target, self._unanswered(judge)))
                continue
            question = judge.question(self._asked(target), result, target.case)
            judging = yield from self._helpers.ask(judge.settings, question, private=self._whole.private)
            verdicts.append((target, judge.verdict(judging)))
        return checking.combined(verdicts)

    def _result(self, check: Check | Judge, target: Target) -> RunResult | None:
        """`None` if the conversation never got there, or has not the answer that the check needs."""
        if target.turn is not None and target.turn >= len(self._parts):
            return None
        result = self._whole if target.turn is None else self._parts[target.turn]
        return None if check.needs_answer and result.status != "done" else result

    def _unanswered(self, check: Check | Judge) -> Verdict:
        return Verdict(check.name, False, "There was no answer to check.", isinstance(check, Judge))

    def _asked(self, target: Target) -> Message:
        """For a judge: the prompt, after all that was said before it."""
        dialogue = self._trial.dialogue
        if not dialogue.history and len(self._parts) == 1 and dialogue.asks:
            return dialogue.opening
        messages = self._whole.messages
        prompts = [at for at, each in enumerate(messages) if each.role == "user"]
        later = 0 if target.turn is None else len(self._parts) - 1 - target.turn
        said = messages[: prompts[max(0, len(prompts) - 1 - later)] + 1]
        given = (part for each in said if each.role == "user" for part in each.parts)
        media = [part for part in given if not isinstance(part, Text)]
        return Message("user", (Text(transcript(said)), *media))
