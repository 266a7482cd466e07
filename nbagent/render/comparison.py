"""Runs side by side, as HTML and as the text that nbval compares."""

from __future__ import annotations

import dataclasses
import textwrap
from collections.abc import Iterable, Mapping, Sequence

from nbagent.privacy import DISPLAY
from nbagent.render import formats, rows
from nbagent.render import html as trace_html
from nbagent.render.elements import LINE, Html, badge, banner, escape, remark, table
from nbagent.render.formats import duration, number, one_line, visible
from nbagent.render.text import transcript
from nbagent.render.usage import summary, usage_line
from nbagent.results import Note, RunResult
from nbagent.wording import common_start, plural, shorten

MOST_SHOWN = 24
_WORD_CHARS = 12
_HEADERS = ("Run", "Status", "Turns", "Tool calls", "Tokens in", "Tokens out", "Cost", "Time")
_COLOURS = {"done": "green", "failed": "red"}
_NOBODY_IS_ASKED = (
    "Nobody is asked while many runs go at once, so the call did not run. "
    "Allow the tool with Agent(approve={name: 'allow'}), or answer through wait_for=."
)


def text(results: Mapping[str, RunResult], notes: Sequence[Note], *, usage: bool = False) -> str:
    """Each run's transcript under its name. Only with `usage` does it hold costs and times."""
    blocks = ["\n".join(f"· {note.text}" for note in notes if note.stable)]
    # nbval compares the names as they always were.
    names = labels(results, 200) if usage else [one_line(name, 200) for name in results]
    for label, result in zip(names, results.values(), strict=True):
        body = transcript(dataclasses.replace(result, pending=None))
        lines = "\n".join(filter(None, [body, usage_line(result) if usage else ""]))
        blocks.append(f"{label}\n{textwrap.indent(lines, '    ')}")
    return visible("\n\n".join(filter(None, blocks)))


def html(results: Mapping[str, RunResult], notes: Sequence[Note], together: int) -> str:
    """A table of all the runs, and then a column for each, in rows that wrap to fit the notebook.

    Neighbours wrap in threes or pairs. If `together` is over 1, that many belong together, as repeats do.
    """
    steps, shown = trace_html.Steps(), list(zip(labels(results, 120), results.values(), strict=True))
    columns = [_column(label, run(result, steps)) for label, result in shown[:MOST_SHOWN]]
    together = together if together > 1 else len(results)
    size = next(each for each in (3, 2, 1) if together % each == 0)
    groups = "".join(_group(columns[at : at + size]) for at in range(0, len(columns), size))
    hidden = len(results) - len(columns)
    return (
        "".join(map(rows.note_row, notes))
        + table(_HEADERS, map(_figures, labels(results, 60), results.values()), right=range(2, len(_HEADERS)))
        + f'<div style="display:flex;flex-wrap:wrap;margin:0 -4px">{groups}</div>'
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


def _figures(label: str, result: RunResult) -> list[object]:
    usage = result.usage
    counts = (result.turns, result.tool_call_count, usage.prompt_tokens, usage.completion_tokens)
    status = Html(badge(result.limit or result.status, _COLOURS.get(result.status, "amber")))
    cost = formats.cost(usage.cost) if result.requests else "–"
    return [label, status, *map(number, counts), cost, duration(result.seconds)]


def labels(names: Iterable[str], limit: int) -> list[str]:
    """The names in about `limit` characters. Those that start alike keep the place where they part."""
    lines = [" ".join(visible(name).split()) for name in names]
    alike: dict[str, set[str]] = {}
    for line in lines:
        alike.setdefault(shorten(line, limit), set()).add(line)
    found = {}
    for short, group in alike.items():
        if len(members := sorted(group)) == 1:
            found[members[0]] = short
            continue
        parting = common_start(members[0], members[-1])
        # From the start of that word, unless it is a long one.
        word = members[0].rfind(" ", max(parting - _WORD_CHARS, 1), parting)
        cut, head = parting if word < 0 else word + 1, shorten(members[0], limit // 3)
        rests = labels((each[cut:] for each in members), max(limit - len(head), 3 * _WORD_CHARS))
        found |= {each: f"{head} {rest}".strip() for each, rest in zip(members, rests, strict=True)}
    return [found[line] for line in lines]


def _group(columns: list[str]) -> str:
    width = len(columns) * 300  # With each one's margin and border.
    style = f"display:flex;flex-wrap:wrap;flex-grow:1;flex-basis:{width}px;width:{width}px"
    return f'<div style="{style}">{"".join(columns)}</div>'


def _column(label: str, body: str) -> str:
    return (
        f'<div style="flex-grow:1;flex-basis:290px;width:290px;margin:4px;border:{LINE};border-radius:6px">'
        f'<div style="padding:6px 10px;font-weight:600;border-bottom:{LINE};'
        f'background-color:rgba(128,128,128,0.07)">{escape(label)}</div>'
        f'<div style="padding:6px 10px;overflow:auto">{body}</div></div>'
    )
