"""`improve`: hold some cases out, search on the rest, and compare."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from nbagent import host, optional
from nbagent.agent import Agent
from nbagent.errors import ConfigError
from nbagent.lab import variants
from nbagent.lab.evaluation.rows import Row
from nbagent.lab.evaluation.scores import percent
from nbagent.lab.improve import edits
from nbagent.lab.improve.improvement import Improvement, diffs, spent
from nbagent.lab.improve.material import Material
from nbagent.lab.improve.runs import Halt, Runs, identity_of
from nbagent.lab.improve.search import Search
from nbagent.lab.improve.split import Split, split
from nbagent.lab.improve.texts import Candidate, Texts
from nbagent.lab.improve.writing import Writer
from nbagent.progress import Progress
from nbagent.run.run import in_effect
from nbagent.settings import DECLARED, Settings
from nbagent.wording import plural

# The other options describe the agent and its cases, and would spoil the writer.
_FOR_THE_WRITER_TOO = (
    *("budget", "limiter", "concurrency", "max_retries", "request_timeout"),
    *("results", "recording", "fresh"),
)


def improve(
    agent: Agent,
    cases: object,
    *,
    checks: object = None,
    writer: object = None,
    max_runs: int = 200,
    held_out: float | None = None,
    only: Iterable[str] | None = None,
    seed: int = 0,
    share_traces: bool = False,
    **options: Any,
) -> Improvement:
    """Search for a better system prompt and better descriptions, and test them on cases that were held out.

    `writer` is the model or agent that reads failed runs and rewrites; by default, the agent's own model.
    `max_runs` bounds the agent's runs and the writer's together. `held_out` is a share or a number of the
    cases. `only` names the texts that may change. `share_traces` lets the writer read a private agent's runs.
    `cases`, `checks` and the other options are those of `evaluate`. Tools really run.

    An interrupt or an error carries the best so far as `.result`, and the same call then continues.
    """
    gepa = optional.require("gepa", "improve runs on Python below 3.15, and", "improve")
    if not isinstance(agent, Agent):
        raise ConfigError(f"improve takes an Agent, not a {type(agent).__name__}.")
    if type(seed) is not int:
        raise ConfigError(f"seed must be a whole number, not {seed!r:.60}.")
    repeat = options.get("repeat", 1)
    variants.check_shared(options.get("budget"), max_runs=max_runs, repeat=repeat)
    # A system prompt that went to every run as an option would hide each rewrite of it.
    agent = agent.replace(**{name: options.pop(name) for name in ("system", "tools") if name in options})
    overrides = {name: value for name, value in options.items() if name in DECLARED and name != "budget"}
    settings = in_effect(Settings.of(agent, **overrides))
    if "recording" in options:  # A path is opened once, for the whole search.
        options["recording"] = settings.recording

    texts = Texts(agent, only)
    material = Material(agent, cases, checks, options)
    settings = settings.with_defaults({"private": material.is_private})
    if settings.private:
        _check_leave(share_traces, options)
    parts = split(material.dialogues, held_out, seed, max_runs, repeat)
    job = _Job(texts, material, parts, settings, _writer_for(settings, writer), max_runs)
    host.current().remark(job.notice())
    found = job.drive(gepa, seed)
    if found.difference and found.difference.verdict != "worse":
        edits.offer(found.changes, texts.tools)
    return found


class _Job:
    def __init__(
        self, texts: Texts, material: Material, parts: Split, settings: Settings, writer: Agent, max_runs: int
    ) -> None:
        self._texts, self._material, self._split = texts, material, parts
        self._settings, self._max_runs = settings, max_runs
        options = material.options
        budgets = [options.get("budget"), settings.budget, *host.current().budgets]
        self._runs = Runs(max_runs, list(filter(None, budgets)), self._show_count)
        shared = {name: value for name, value in options.items() if name in _FOR_THE_WRITER_TOO}
        if writer.private:  # The file would not keep its answers.
            shared.pop("results", None)
        self._identity = identity_of(texts.agent_with(texts.original), options)
        self._writer_name = writer.model.name
        self._search = Search(
            texts, parts, self._runs, self._run, Writer(writer, self._runs, shared), self._show_best
        )
        self._before: list[Row] = []
        self._after: list[Row] = []
        self._bar: Progress = lambda finished, remark: None
        self._draw: Callable[[str], object] = lambda html: None

    def notice(self) -> str:
        held, cases = len(self._split.held_out), len(self._material.cases)
        said = [f"Up to {plural(self._max_runs, 'run')}. {held} of {cases} cases are held out."]
        if tools := ", ".join(self._texts.tools):
            said.append(f"Tools really run, many times, unless they are guarded or stubbed: {tools}.")
        return " ".join([*said, f"The writer, {self._writer_name}, reads the other cases' runs."])

    def drive(self, gepa: Any, seed: int) -> Improvement:
        surroundings = host.current()
        try:
            with surroundings.progress(self._max_runs) as self._bar, surroundings.board() as self._draw:
                ended = self._compare(gepa, seed)
        except BaseException as error:
            stopped = "it was interrupted" if isinstance(error, KeyboardInterrupt) else "an error stopped it"
            vars(error)["result"] = self._found(stopped)
            if finished := self._runs.used - self._runs.undecided:
                error.add_note(
                    "The best so far is in this exception's .result. Run it again to continue: "
                    f"its {plural(finished, 'finished run')} will not be paid for again."
                )
            surroundings.stopped_by(error)
            raise
        self._runs.finish()
        return self._found(ended)

    def _compare(self, gepa: Any, seed: int) -> str:
        """The original's held-out runs come first, since their price says how much to keep back."""
        try:
            self._before = self._on_held_out(self._texts.original)
        except Halt as halt:
            return str(halt)
        self._runs.reserve(self._before)
        ended = self._search.drive(gepa, seed)
        self._runs.reserve(())
        with contextlib.suppress(Halt):
            self._after = self._on_held_out(self._search.best)
        return ended

    def _on_held_out(self, candidate: Candidate) -> list[Row]:
        return [row for rows in self._run(candidate, self._split.held_out).values() for row in rows]

    def _run(self, candidate: Candidate, numbers: Sequence[int]) -> dict[int, list[Row]]:
        cases = {number: self._material.cases[number] for number in numbers}
        agent, identity = self._texts.agent_with(candidate), (self._identity, candidate)
        return self._runs.of(agent, cases, self._material.options, identity)

    def _found(self, ended: str) -> Improvement:
        best, rates = self._search.best, self._search.rates
        return Improvement(
            agent=self._texts.agent_with(best),
            changes=self._texts.changes(best),
            descriptions=self._texts.descriptions(best),
            held_out=self._split.held_out,
            before=self._before,
            after=self._after,
            search_rates=(rates[0], rates[-1]) if rates else None,
            tried=self._search.tried,
            runs=self._runs.used,
            undecided=self._runs.undecided,
            usage=self._runs.usage,
            ended=ended,
            private=self._settings.private,
        )

    def _show_count(self, used: int) -> None:
        said, rates = [spent(self._runs.usage)], self._search.rates
        if rates:
            said.insert(0, f"best {percent(rates[-1])}, from {percent(rates[0])}")
        self._bar(used, " · ".join(said))

    def _show_best(self) -> None:
        self._draw(diffs(self._texts.changes(self._search.best), private=self._settings.private))


def _check_leave(share_traces: bool, options: Mapping[str, object]) -> None:
    if share_traces is not True:
        raise ConfigError(
            "These runs are private, and the writer would read their prompts, calls and answers. "
            "To allow that, give share_traces=True, or --share-traces."
        )
    if options.get("results") is not None:
        raise ConfigError(
            "A results file keeps no private traces, so a search could not continue from it. "
            "Leave it out: in the same kernel, the same call continues without one."
        )


def _writer_for(settings: Settings, given: object) -> Agent:
    """It shares the agent's privacy, and its budget and recording unless it has its own."""
    if given is None:
        own = {name: getattr(settings, name) for name in ("limiter", "price", "hooks", "request_timeout")}
        writer = Agent(settings.model, **own)
    else:
        writer = given if isinstance(given, Agent) else Agent(given)
    shared = {"budget": settings.budget, "recording": settings.recording, "source": "writer"}
    unset = {name: value for name, value in shared.items() if getattr(writer, name) is None}
    return writer.replace(**unset, private=settings.private or writer.private)
