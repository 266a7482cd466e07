"""One prompt, several agents, side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from nbagent import host
from nbagent.agent import Agent
from nbagent.budget import Budget
from nbagent.drivers import many
from nbagent.errors import ConfigError, did_you_mean
from nbagent.history.conversation import Conversation
from nbagent.lab import variants
from nbagent.messages import Json, Message
from nbagent.render import comparison as view
from nbagent.render.outputs import output
from nbagent.results import Note, RunResult
from nbagent.run.run import Run
from nbagent.settings import Settings
from nbagent.tools.prompting import prompt_message
from nbagent.usage import Usage


class Comparison(Mapping[str, RunResult]):
    """Each run's `RunResult`, by name, in the order given. Repeats are named `name #1`, `name #2`."""

    def __init__(
        self, results: Mapping[str, RunResult], notes: Iterable[Note] = (), together: int = 1
    ) -> None:
        self._results = dict(results)
        self._notes = list(notes)
        self._together = together

    @property
    def usage(self) -> Usage:
        """Of all the runs together."""
        return Usage.sum(result.usage for result in self.values())

    def __getitem__(self, name: str) -> RunResult:
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return view.text(self, self._notes)

    def __str__(self) -> str:
        return view.text(self, self._notes, usage=True)

    def _repr_mimebundle_(self, **_: object) -> tuple[Json, Json]:
        return output(repr(self), view.html(self, self._notes, self._together))


def compare(
    agents: object,
    prompt: str | Message,
    *,
    repeat: int = 1,
    conversation: str | Conversation | None = None,
    images: Iterable[object] = (),
    files: Iterable[object] = (),
    concurrency: int = variants.CONCURRENCY,
    budget: Budget | None = None,
    **overrides: Any,
) -> Comparison:
    """Put one prompt to each of `{name: agent}`, or of a list, `repeat` times, with requests overlapping.

    Each run starts from a copy of `conversation`, if one is given. `overrides`, such as `limiter`, go to
    every agent. A run that fails raises nothing: its result says why.
    """
    variants.check_shared(budget, repeat=repeat, concurrency=concurrency)
    named = variants.named(agents)
    base = _conversation(conversation, named.values())
    settled = {name: Settings.of(agent, base, **overrides) for name, agent in named.items()}
    runs = start_all(settled, prompt_message(prompt, images, files), base, repeat, budget)
    comparison = Comparison({name: run.result for name, run in runs.items()}, together=repeat)
    try:
        drive_all(runs, concurrency)
    except BaseException as error:
        vars(error)["result"] = comparison
        raise
    return comparison


def start_all(
    agents: Mapping[str, Settings],
    prompt: Message,
    base: Conversation,
    repeat: int,
    budget: Budget | None = None,
    cell: str | None = None,
) -> dict[str, Run]:
    """The runs by name, each with a fork of `base`."""
    runs = {}
    for name, settings in agents.items():
        for sample in range(repeat):
            label = f"{name} #{sample + 1}" if repeat > 1 else name
            runs[label] = variants.start(settings, prompt, sample, [budget], base.fork(base.id), cell)
    return runs


def drive_all(runs: Mapping[str, Run], concurrency: int = variants.CONCURRENCY) -> None:
    ended = 0

    def job(run: Run) -> many.Job[None]:
        nonlocal ended
        yield run
        ended += 1

    try:
        with host.current().progress(len(runs)) as show:
            many.drive(map(job, runs.values()), concurrency, lambda: show(ended, ""))
    finally:
        for run in runs.values():
            if run.result.status == "running":  # An interrupt came before its turn.
                run.result.status = "interrupted"


def _conversation(given: str | Conversation | None, agents: Iterable[Agent]) -> Conversation:
    if given is None or isinstance(given, Conversation):
        return given or Conversation()
    known = {id: each for agent in reversed(list(agents)) for id, each in agent.conversations.items()}
    if not isinstance(given, str) or given not in known:
        raise ConfigError(
            f"No agent here has a conversation named {given!r:.60}.{did_you_mean(str(given), known)} "
            "Give an id or a Conversation."
        )
    return known[given]
