"""The Usage tab: the kernel's totals, and charts of tokens and cost by turn."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from nbagent.notebook.panel.context import PanelContext, empty
from nbagent.notebook.widgets import controls
from nbagent.render import formats
from nbagent.render.elements import COLOURS, coloured, label, literal, remark
from nbagent.render.usage import totals

MOST_BARS = 60
_WIDTH, _HEIGHT = 420, 170
_LEFT, _TOP, _BOTTOM = 58, 10, 150
_KEY = (
    f'<div style="float:right;font-size:11px">{coloured("■", "blue")} in {coloured("■", "purple")} out</div>'
)


class UsageTab:
    def __init__(self, panel: PanelContext) -> None:
        self._ledger = panel.state.ledger
        self._latest: object = False
        self.widget = controls.html().add_class("nba-usage")

    def refresh(self) -> None:
        latest = self._ledger.turns[-1] if self._ledger.turns else None
        if latest is not self._latest:
            self._latest = latest
            body = self._html() if latest else empty("No model has been asked yet.")
            controls.write(self.widget, body)

    def _html(self) -> str:
        rows, turns = self._ledger.rows(), list(self._ledger.turns)[-MOST_BARS:]
        first = sum(row.turns for row in rows) - len(turns) + 1
        usages = [usage for _, usage in turns]
        costs = [usage.cost for usage in usages]
        tips = [
            f"Turn {number}, {model}: {usage.prompt_tokens:,} in, {usage.completion_tokens:,} out, "
            f"cost {formats.cost(usage.cost)}"
            for number, (model, usage) in enumerate(turns, first)
        ]
        stacks = [(usage.prompt_tokens, usage.completion_tokens) for usage in usages]
        tokens = label("Tokens by turn") + _bars(stacks, ("blue", "purple"), tips, first, "{:,.0f}".format)
        if any(costs):
            money = _bars([(cost or 0,) for cost in costs], ("green",), tips, first, _dollars)
            if None in costs:
                money += remark("A turn whose price is unknown has no bar.")
        elif None in costs:
            money = remark("The price of these turns is unknown.")
        else:
            money = remark("These turns cost nothing.")
        charts = f"<div>{_KEY}{tokens}</div><div>{label('Cost by turn')}{money}</div>"
        return f'<div class="nba-charts">{charts}</div><div class="nba-table">{totals(rows).html}</div>'


def _bars(
    stacks: Sequence[Sequence[float]],
    colours: Sequence[str],
    tips: Sequence[str],
    first: int,
    spell: Callable[[float], str],
) -> str:
    top = _round_up(max(map(sum, stacks)) or 2)
    step = (_WIDTH - _LEFT) / max(len(stacks), 6)
    marks = []
    for share in (0, 0.5, 1):
        y = _BOTTOM - share * (_BOTTOM - _TOP)
        marks.append(f'<path d="M{_LEFT} {y}H{_WIDTH}" stroke="rgba(128,128,128,0.3)"/>')
        marks.append(_text(_LEFT - 6, y + 4, "end", spell(top * share)))
    for index, (stack, tip) in enumerate(zip(stacks, tips, strict=True)):
        x, y, pieces = _LEFT + step * (index + 0.15), float(_BOTTOM), []
        for amount, colour in zip(stack, colours, strict=True):
            height = amount / top * (_BOTTOM - _TOP)
            y -= height
            pieces.append(
                f'<rect x="{x:.1f}" y="{y:.1f}" width="{step * 0.7:.1f}" height="{height:.1f}" rx="1.5" '
                f'fill="rgb({COLOURS[colour]})"/>'
            )
        marks.append(f'<g class="nba-bar"><title>{literal(tip)}</title>{"".join(pieces)}</g>')
        if index % math.ceil(len(stacks) / 10) == 0:
            marks.append(_text(x + step * 0.35, _BOTTOM + 15, "middle", str(first + index)))
    return f'<svg role="img" viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(marks)}</svg>'


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return (
        f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" fill="currentColor" opacity="0.65">{text}</text>'
    )


def _round_up(most: float) -> float:
    """A round top for an axis, whose half is round too."""
    unit = 10.0 ** math.floor(math.log10(most))
    return next(unit * factor for factor in (1, 2, 3, 4, 6, 8, 10) if unit * factor >= most)


def _dollars(amount: float) -> str:
    return f"${amount:.7f}".rstrip("0").rstrip(".")
