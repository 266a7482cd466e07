"""Runs side by side, as HTML and as the text that nbval compares."""

from __future__ import annotations

import dataclasses
import textwrap
from collections.abc import Mapping, Sequence

from nbagent.privacy import DISPLAY
from nbagent.render import formats, rows
from nbagent.render import html as trace_html
from nbagent.render.elements import LINE, Html, badge, banner, escape, remark, table
from nbagent.render.formats import duration, number, one_line, visible
from nbagent.render.text import transcript
from nbagent.render.usage import summary, usage_line
from nbagent.results import Note, RunResult
from nbagent.wording import plural

MOST_SHOWN = 24
_HEADERS = ("Run", "Status", "Turns", "Tool calls", "Tokens in", "Tokens out", "Cost", "Time")
_COLOURS = {"done": "green", "failed": "red"}
_NOBODY_IS_ASKED = (
    "Nobody is asked while many runs go at once, so the call did not run. "
    "Allow the tool with Agent(approve={name: 'allow'}), or answer through wait_for=."
)


def text(results: Mapping[str, RunResult], notes: Sequence[Note], *, usage: bool = False) -> str:
    """Each run's transcript under its name. Only with `usage` does it hold costs and times."""
    blocks = ["\n".join(f"· {note.text}" for note in notes if note.stable)]
    for name, result in results.items():
        body = transcript(dataclasses.replace(result, pending=None))
        lines = "\n".join(filter(None, [body, usage_line(result) if usage else ""]))
        blocks.append(f"{one_line(name, 200)}\n{textwrap.indent(lines, '    ')}")
    return visible("\n\n".join(filter(None, blocks)))


def html(results: Mapping[str, RunResult], notes: Sequence[Note]) -> str:
    """A table of all the runs, and then a column for each, in rows that wrap to fit the notebook."""
    steps, shown = trace_html.Steps(), list(results.items())[:MOST_SHOWN]
    columns = "".join(_column(name, run(result, steps)) for name, result in shown)
    hidden = len(results) - len(shown)
    return (
        "".join(map(rows.note_row, notes))
        + table(_HEADERS, (_figures(*each) for each in results.items()), right=range(2, len(_HEADERS)))
        + f'<div style="display:flex;flex-wrap:wrap;margin:0 -4px">{columns}</div>'
        + (remark(f"… and {plural(hidden, 'more run')}. Index the comparison by name.") if hidden else "")
    )


def run(result: RunResult, steps: trace_html.Steps) -> str:
    """The trace of one run among many. `%agent approve` cannot reach it, so that is not offered."""
    result = DISPLAY.result(result)
    if result.status == "pending":
        ending = banner(f"<b>{escape(result.reason)}</b><div>{escape(_NOBODY_IS_ASKED)}</div>")
    else:
        ending = trace_html.ending(result)
    return steps.run(result) + ending + summary(result)


def _figures(name: str, result: RunResult) -> list[object]:
    usage = result.usage
    counts = (result.turns, result.tool_call_count, usage.prompt_tokens, usage.completion_tokens)
    status = Html(badge(result.limit or result.status, _COLOURS.get(result.status, "amber")))
    cost = formats.cost(usage.cost) if result.requests else "–"
    return [one_line(name, 60), status, *map(number, counts), cost, duration(result.seconds)]


def _column(name: str, body: str) -> str:
    return (
        f'<div style="flex-grow:1;flex-basis:290px;width:290px;margin:4px;border:{LINE};border-radius:6px">'
        f'<div style="padding:6px 10px;font-weight:600;border-bottom:{LINE};'
        f'background-color:rgba(128,128,128,0.07)">{escape(one_line(name, 120))}</div>'
        f'<div style="padding:6px 10px;overflow:auto">{body}</div></div>'
    )
