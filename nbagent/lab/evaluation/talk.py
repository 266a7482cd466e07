"""One variant's conversation on one case."""

from __future__ import annotations

from dataclasses import replace

from nbagent.drivers.many import Job
from nbagent.history.conversation import Conversation
from nbagent.lab import variants
from nbagent.lab.evaluation import exchanges, outages
from nbagent.lab.evaluation.plan import Plan, Trial
from nbagent.lab.evaluation.stored import Entry, StoredTurn
from nbagent.lab.pipelines import Pipeline
from nbagent.messages import Message
from nbagent.results import RunResult
from nbagent.settings import Settings


class Helpers:
    """Asks a trial's judges and its simulated user, and keeps count of what they used."""

    def __init__(self, plan: Plan, trial: Trial) -> None:
        self._plan, self._trial = plan, trial
        self._turns: list[StoredTurn] = []
        self._error_type: str | None = None

    def ask(self, settings: Settings, question: Message, *, private: bool) -> Job[RunResult]:
        settings = settings.with_defaults({"private": private})
        yield (run := variants.start(settings, question, self._trial.sample, [self._plan.budget]))
        self._turns += (StoredTurn.of(turn, content=False) for turn in run.result.requests)
        self._error_type = run.result.error_type or self._error_type
        return run.result

    def added_to(self, entry: Entry) -> Entry:
        return replace(entry, judging=(*entry.judging, *self._turns), helper_error=self._error_type)


class Talk:
    """`results` has a run for each prompt so far. A call that is held is declined by the next prompt."""

    def __init__(self, plan: Plan, trial: Trial, settings: Settings, helpers: Helpers) -> None:
        self._plan, self._trial, self._helpers = plan, trial, helpers
        dialogue = trial.dialogue
        if dialogue.private:
            settings = settings.replace(private=True)
        if dialogue.system not in (settings.system or ""):
            settings = settings.replace(system="\n\n".join(filter(None, [settings.system, dialogue.system])))
        self._settings = settings
        self._conversation = Conversation(messages=dialogue.history)
        self._prompts: list[Message] = []
        self.results: list[RunResult] = []

    def hold(self) -> Job[RunResult]:
        """Say all that the case has to say, until a run ends badly. Gives the runs as one."""
        dialogue = self._trial.dialogue
        for ask in dialogue.asks:
            if self._can_go_on():
                yield from self._say(ask.prompt)
        stuck = (yield from self._let_the_user_talk()) if dialogue.goal.strip() else None
        if not self.results:
            return self._cut_short(RunResult(model=self._settings.model.name), stuck)
        is_lone = len(dialogue.asks) == len(self.results) == 1
        whole = self.results[0] if is_lone else exchanges.joined(self._prompts, self.results)
        return self._cut_short(whole, stuck) if stuck else whole

    def _can_go_on(self) -> bool:
        return not self.results or self.results[-1].status in ("done", "pending")

    def _say(self, prompt: Message) -> Job[None]:
        self._prompts.append(prompt)
        if isinstance(self._settings.model, Pipeline):
            self.results.append(self._piped(self._settings.model, prompt))
            return
        budgets = [self._plan.budget]
        yield (run := variants.start(self._settings, prompt, self._trial.sample, budgets, self._conversation))
        self.results.append(run.result)

    def _piped(self, pipeline: Pipeline, prompt: Message) -> RunResult:
        settings, conversation = self._settings, self._conversation
        conversation.add(prompt)
        case = self._trial.case.copy()
        result = pipeline.answer(conversation.messages, case, settings.context, private=settings.private)
        conversation.add("assistant", result.text)
        for budget in filter(None, {self._plan.budget, settings.budget}):
            if id(budget) not in result.charged_to:
                budget.charge(result.usage)
        return result

    def _let_the_user_talk(self) -> Job[RunResult | None]:
        """Gives the simulated user's run, if that could not go on."""
        user, goal = self._plan.user, self._trial.dialogue.goal
        assert user
        for _ in range(user.most_turns):
            if not self._can_go_on():
                break
            private = self._settings.private or any(each.private for each in self.results)
            question = user.question(goal, self._conversation.messages)
            written = yield from self._helpers.ask(user.settings, question, private=private)
            if written.status != "done":
                return written
            if (prompt := user.message(written.text)) is None:
                break
            yield from self._say(prompt)
        return None

    def _cut_short(self, whole: RunResult, users: RunResult | None) -> RunResult:
        """The variant is not to blame if the simulated user fails."""
        private = whole.private or self._settings.private
        if users and users.limit == "budget":
            return replace(whole, status="incomplete", limit="budget", private=private)
        error = f"{outages.NO_USER}: The simulated user wrote nothing. {users.reason if users else ''}"
        return replace(
            whole, status="failed", error=error.strip(), error_type=outages.NO_USER, private=private
        )
