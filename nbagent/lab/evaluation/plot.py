"""Pass rate against cost. It is an SVG in a data URI, which an untrusted notebook keeps and cannot run."""

from __future__ import annotations

import base64
import math
from collections.abc import Mapping

from nbagent.lab.evaluation.scores import Score
from nbagent.render import formats
from nbagent.render.elements import COLOURS, literal, remark

_PALETTE = ("blue", "amber", "purple", "green", "red", "grey")
_WIDTH, _HEIGHT = 640, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 450, 12, 198
_LINE_HEIGHT = 15
_GREY = f"rgb({COLOURS['grey']})"


def colour(index: int) -> str:
    return _PALETTE[index % len(_PALETTE)]


def dollars(cost: float | None) -> str:
    """One run may cost far less than a cent, so three digits show however small it is."""
    if not cost or cost >= 0.01:
        return formats.cost(cost)
    return f"${cost:.{min(12, 2 - math.floor(math.log10(cost)))}f}".rstrip("0")


def html(scores: Mapping[str, Score]) -> str:
    """A variant whose cost is unknown is left out and named. If nothing has a price, tokens stand in."""
    priced = any(score.cost for score in scores.values())
    amounts = {name: score.cost if priced else score.tokens for name, score in scores.items()}
    points = {name: x for name, x in amounts.items() if x is not None and scores[name].rate is not None}
    if not points or not max(points.values()):
        return ""
    step = _step(max(points.values()) / 4)
    ticks = [step * index for index in range(math.floor(max(points.values()) / step) + 2)]
    shapes = _axes(ticks, priced) + _points(scores, points, ticks[-1])
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" font-size="12">{"".join(shapes)}</svg>'
    )
    data = base64.b64encode(svg.encode()).decode()
    description = f"Pass rate against {'cost' if priced else 'tokens'}, with 95% intervals"
    missing = ", ".join(formats.one_line(name, 40) for name, x in amounts.items() if x is None)
    return (
        f'<div><img src="data:image/svg+xml;base64,{data}" alt="{description}" style="max-width:100%"></div>'
        + (remark(f"Not plotted, as the cost is unknown: {missing}.") if missing else "")
    )


def _step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * each for each in (1, 2, 5, 10, 20) if power * each >= least)


def _x(fraction: float) -> float:
    return round(_LEFT + fraction * (_RIGHT - _LEFT), 1)


def _y(rate: float) -> float:
    return round(_BOTTOM - rate * (_BOTTOM - _TOP), 1)


def _text(x: float, y: float, text: str, anchor: str = "middle", fill: str = _GREY, more: str = "") -> str:
    safe = literal(text).replace("\ufffe", "").replace("\uffff", "")  # XML forbids these two.
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{fill}"{more}>{safe}</text>'


def _axes(ticks: list[float], priced: bool) -> list[str]:
    shapes = []
    for rate in (0, 0.25, 0.5, 0.75, 1):
        shapes.append(f'<path d="M{_LEFT} {_y(rate)}H{_RIGHT}" stroke="{_GREY}" opacity="0.3"/>')
        shapes.append(_text(_LEFT - 8, _y(rate) + 4, f"{rate:.0%}", "end"))
    for tick in ticks:
        shapes.append(_text(_x(tick / ticks[-1]), _BOTTOM + 17, dollars(tick) if priced else f"{tick:,g}"))
    title = "Cost a run" if priced else "Tokens a run (no variant has a price above zero)"
    shapes.append(_text(_x(0.5), _HEIGHT - 5, title))
    return [*shapes, _text(-_y(0.5), 11, "Pass rate", more=' transform="rotate(-90)"')]


def _points(scores: Mapping[str, Score], points: Mapping[str, float], most: float) -> list[str]:
    """Each with its interval, and with its name at the side, where names cannot cover one another."""
    shapes, indexes = [], {name: index for index, name in enumerate(scores)}
    gap, previous = min(_LINE_HEIGHT, (_HEIGHT - 2 * _TOP) / len(points)), -math.inf
    for place, name in enumerate(sorted(points, key=lambda name: -(scores[name].rate or 0))):
        score, fill = scores[name], f"rgb({COLOURS[colour(indexes[name])]})"
        assert score.rate is not None and score.interval
        x, y, (low, high) = _x(points[name] / most), _y(score.rate), map(_y, score.interval)
        side = previous = min(max(y, previous + gap), _HEIGHT - gap * (len(points) - place))
        shapes += [
            f'<path d="M{x} {y}H{_RIGHT}L{_RIGHT + 12} {side}" stroke="{fill}" fill="none" '
            'stroke-dasharray="2 3" opacity="0.6"/>',
            f'<path d="M{x} {low}V{high}M{x - 4} {low}h8M{x - 4} {high}h8" stroke="{fill}"/>',
            f'<circle cx="{x}" cy="{y}" r="5" fill="{fill}"/>',
            _text(_RIGHT + 16, side + 4, formats.one_line(name, 26), "start", fill),
        ]
    return shapes
