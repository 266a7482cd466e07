"""What a search found, and how that is shown."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from nbagent.agent import Agent
from nbagent.lab.evaluation.differences import Difference
from nbagent.lab.evaluation.rows import Row
from nbagent.lab.evaluation.scores import percent
from nbagent.lab.improve.texts import Change
from nbagent.messages import Json
from nbagent.render import elements, formats
from nbagent.render.outputs import output, plain
from nbagent.usage import Usage
from nbagent.wording import plural

_PRIVATE = "The agent is private, so its new texts are only in .changes."


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Improvement:
    """`agent` is the best version found. `changes` has each text that differs, by name.

    `before` and `after` are the rows of the `held_out` cases, and `difference` compares them; it is `None` if
    the search was cut short. `search_rates` are the two pass rates on the cases that versions were chosen by.
    `runs` and `usage` include the writer's, and `undecided` counts the runs that got no verdict. `tried`
    counts the versions, and `ended` says why that is all.
    """

    agent: Agent
    changes: dict[str, Change]
    descriptions: dict[str, str]
    held_out: list[int]
    before: list[Row]
    after: list[Row]
    search_rates: tuple[float | None, float | None] | None
    tried: int
    runs: int
    undecided: int
    usage: Usage
    ended: str
    private: bool

    @property
    def difference(self) -> Difference | None:
        return Difference.of(self.before, self.after) if self.after else None

    @property
    def shown(self) -> bool:
        """Whether the held-out cases show a gain that chance is unlikely to explain."""
        return self.difference is not None and self.difference.verdict == "better"

    def __repr__(self) -> str:
        lines = [self._headline(), *([repr(self.difference)] if self._is_compared else []), self._course()]
        for name, change in self.changes.items():
            lines += ["", name]
            if not self.private:
                lines += difflib.ndiff(change.before.splitlines(), change.after.splitlines())
        return plain("\n".join(line for line in lines if not line.startswith("? ")))

    def __str__(self) -> str:
        return f"{self!r}\n\n{spent(self.usage)}"

    def _repr_mimebundle_(self, **_: object) -> tuple[Json, Json]:
        return output(repr(self), self.html)

    @property
    def html(self) -> str:
        difference = self.difference
        colour = "green" if self.shown else "red" if difference and difference.verdict == "worse" else "amber"
        return (
            elements.banner(elements.escape(self._headline()), colour)
            + (difference.html if difference and self._is_compared else "")
            + diffs(self.changes, private=self.private)
            + elements.remark(self._course())
            + elements.remark(spent(self.usage))
        )

    @property
    def _is_compared(self) -> bool:
        return bool(self.changes and self.after)

    def _headline(self) -> str:
        difference, cases = self.difference, plural(len(self.held_out), "held-out case")
        if not self.changes:
            rate = f" It passes {percent(difference.before)} of {cases}." if difference else ""
            return f"Nothing better was found, so the agent is unchanged.{rate}"
        if difference is None:
            return "No gain is shown: the new texts have not been run on the held-out cases."
        if difference.verdict == "worse":
            return f"The new texts do worse on {cases}. Keep the original."
        if self.shown:
            return f"The gain is shown on {cases}, which the search never saw."
        return f"No gain is shown on {cases}: the difference may be chance. More cases would tell."

    def _course(self) -> str:
        said = f"It tried {plural(self.tried, 'version')} in {plural(self.runs, 'run')}, until {self.ended}."
        if self.search_rates and self.changes:
            first, best = map(percent, self.search_rates)
            said += f" On the cases that it chose by, the rate went from {first} to {best}."
        if self.undecided:
            said += f" Left out, for want of a verdict: {plural(self.undecided, 'run')}."
        return said


def spent(usage: Usage) -> str:
    cost = "" if usage.cost is None else f", {formats.cost(usage.cost)}"
    return f"{plural(usage.total_tokens, 'token')}{cost}"


def diffs(changes: Mapping[str, Change], *, private: bool) -> str:
    """HTML for each text, with the words that went and those that came."""
    if private and changes:
        return elements.remark(f"Changed: {', '.join(changes)}. {_PRIVATE}")
    return "".join(
        elements.label(name) + elements.code_box("".join(_marked(change))) for name, change in changes.items()
    )


def _marked(change: Change) -> Iterator[str]:
    old, new = (re.findall(r"\s+|\S+", text) for text in (change.before, change.after))
    matcher = difflib.SequenceMatcher(str.isspace, old, new, autojunk=False)
    if difflib.SequenceMatcher(None, change.before.split(), change.after.split()).ratio() < 0.5:
        # The few words that two different texts share would only cut them to pieces.
        yield _mark("del", change.before, "red") + ("\n" if change.before else "")
        yield _mark("ins", change.after, "green")
        return
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        went, came = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        yield (
            elements.literal(came)
            if kind == "equal"
            else _mark("del", went, "red") + _mark("ins", came, "green")
        )


def _mark(tag: str, text: str, colour: str) -> str:
    line = "none" if tag == "ins" else "line-through"
    style = f"background-color:rgba({elements.COLOURS[colour]},0.22);text-decoration:{line}"
    return f'<{tag} style="{style}">{elements.literal(text)}</{tag}>' if text else ""
