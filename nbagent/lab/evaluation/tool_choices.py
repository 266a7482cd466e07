"""Expected against called tools."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nbagent.lab.evaluation.rows import Row
from nbagent.lab.evaluation.scores import UNKNOWN
from nbagent.messages import Json
from nbagent.render.elements import Html, escape, remark, table, tick
from nbagent.render.formats import number, one_line, text_table
from nbagent.render.outputs import output

Names = tuple[str, ...]

MOST_LINES = 60
_NOTHING = "No check expected any tools. checks.called and checks.chose do."


@dataclass(frozen=True, slots=True)
class ToolChoices:
    """`counts[variant][expected, called]` is a number of runs. Both are tuples of names, in order.

    It is false if no check spoke of tools.
    """

    counts: dict[str, Counter[tuple[Names, Names]]]

    @classmethod
    def of(cls, rows: Sequence[Row], variants: Iterable[str]) -> ToolChoices:
        # A run that hit a limit was never checked, but another run of its case may say what was expected.
        expected = {row.number: row.expected_tools for row in rows if row.expected_tools is not None}
        counts: dict[str, Counter[tuple[Names, Names]]] = {name: Counter() for name in variants}
        for row in rows:
            if row.passed is not None and row.number in expected and row.variant in counts:
                counts[row.variant][expected[row.number], row.called] += 1
        return cls(counts)

    @property
    def html(self) -> str:
        """For a view that holds the table among other things."""
        if not self:
            return remark(_NOTHING)
        pairs, more = self._shown()
        lines: list[list[str]] = []
        for index, (expected, called) in enumerate(pairs):
            is_first = index == 0 or pairs[index - 1][0] != expected
            heading = Html(f"<b>{escape(in_order(expected))}</b>" if is_first else "")
            marked = Html(f"{tick(fits(expected, called))} {escape(in_order(called))}")
            lines.append([heading, marked, *self._runs(expected, called)])
        headers = self._headers()
        drawn = table(headers, lines, right=range(2, len(headers)))
        return f'<div style="overflow:auto">{drawn}</div>' + (remark(more) if more else "")

    def __bool__(self) -> bool:
        return any(self.counts.values())

    def __repr__(self) -> str:
        if not self:
            return _NOTHING
        pairs, more = self._shown()
        lines = []
        for expected, called in pairs:
            mark = "✓" if fits(expected, called) else "✗"
            lines.append([in_order(expected), f"{mark} {in_order(called)}", *self._runs(expected, called)])
        headers = self._headers()
        return f"{text_table(headers, lines, right=range(2, len(headers)))}\n{more}".rstrip()

    def _repr_mimebundle_(self, **_: object) -> tuple[Json, Json]:
        return output(repr(self), self.html)

    def _headers(self) -> list[str]:
        return ["Expected", "Called", *(one_line(name, 40) for name in self.counts)]

    def _runs(self, expected: Names, called: Names) -> list[str]:
        runs = (each[expected, called] for each in self.counts.values())
        return [number(each) if each else UNKNOWN for each in runs]

    def _shown(self) -> tuple[list[tuple[Names, Names]], str]:
        """The pairs to list, and a line about the rest. Of too many, the commonest wrong ones stay."""
        total: Counter[tuple[Names, Names]] = sum(self.counts.values(), Counter())
        kept = sorted(total, key=lambda pair: (fits(*pair), -total[pair], pair))[:MOST_LINES]
        kept.sort(key=lambda pair: (pair[0], not fits(*pair)))
        rest = len(total) - len(kept)
        return kept, f"… and {number(rest)} more, in report.tool_choices.counts." if rest else ""


def fits(expected: Names, called: Names) -> bool:
    """Whether the expected tools are among those called, in order. With none expected, none may be."""
    remaining = iter(called)
    return all(name in remaining for name in expected) if expected else not called


def in_order(names: Names) -> str:
    return one_line(", then ".join(names), 80) or "no tool"
