"""Tokens, cost and time: a run's summary and its table by turn, and a kernel's totals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nbagent.render import formats
from nbagent.render.elements import badge, bold_row, details, escape, label, remark, table
from nbagent.render.formats import duration, number, one_line, text_table
from nbagent.render.outputs import View
from nbagent.results import RunResult, Turn
from nbagent.usage import Usage
from nbagent.wording import plural

KEPT_AT_EACH_END = 25

_COUNTERS = {
    "Tokens in": "prompt_tokens",
    "Cache read": "cache_read_tokens",
    "Cache write": "cache_write_tokens",
    "Tokens out": "completion_tokens",
    "Reasoning": "reasoning_tokens",
    "Searches": "web_searches",
}
_ALWAYS = ("Tokens in", "Tokens out")


class Row(NamedTuple):
    """Some turns that went to one model, for `totals`."""

    model: str
    conversation: str | None
    source: str | None
    usage: Usage
    replayed: bool
    turns: int


def usage_line(result: RunResult) -> str:
    """The model, turns, calls, tokens, cost and time of a run, on one line."""
    return " · ".join(filter(None, [*_facts(result), *_marks(result)]))


def summary(result: RunResult) -> str:
    """The same line as HTML, which opens into a table by turn."""
    marks = (badge(mark, "purple" if mark == "private" else "blue") for mark in _marks(result))
    failed = [badge("failed", "red")] if result.status == "failed" else []
    line = " ".join([escape(" · ".join(_facts(result))), *marks, *failed])
    return details(line, _by_turn(result) if result.requests else remark("No request was answered."))


def _facts(result: RunResult) -> list[str]:
    usage, requests = result.usage, result.requests
    facts = [one_line(result.model), plural(result.turns, "turn")]
    if result.tool_call_count:
        facts.append(plural(result.tool_call_count, "tool call"))
    if not requests and result.status in ("failed", "interrupted"):
        # Nothing was counted, which is not to say that nothing was billed.
        return list(filter(None, [*facts, duration(result.seconds)]))
    facts.append(f"{number(usage.prompt_tokens)} tokens in, {number(usage.completion_tokens)} out")
    if requests and all(turn.replayed for turn in requests):
        facts.append("nothing spent")
    elif (spent := result.spent.cost) is None:
        facts.append("cost unknown")
    else:
        partly_replayed = any(turn.replayed for turn in requests)
        facts.append(f"{formats.cost(spent)} spent" if partly_replayed else formats.cost(spent))
    return list(filter(None, [*facts, duration(result.seconds)]))


def _marks(result: RunResult) -> list[str]:
    requests = result.requests
    replayed = sum(1 for turn in requests if turn.replayed)
    marks = ["private"] if result.private else []
    if 0 < replayed < len(requests):
        marks.append(f"{replayed:,} of {len(requests):,} replayed")
    elif replayed:
        marks.append("replayed")
    return marks


def _by_turn(result: RunResult) -> str:
    requests = result.requests
    own = {id(step) for step in result.steps}
    counters = _counters(result.usage)

    def line(name: str, turns: Sequence[Turn], model: str = "") -> list[str]:
        usage = Usage.sum(turn.usage for turn in turns)
        seconds = duration(sum(turn.seconds for turn in turns))
        return [name, model, *_counts(usage, counters), formats.cost(usage.cost), seconds]

    def single(index: int) -> list[str]:
        turn = requests[index]
        applies = {turn.kind: turn.kind != "reply", "nested": id(turn) not in own, "replayed": turn.replayed}
        marks = [mark for mark in applies if applies[mark]]
        name = number(index + 1) + (f" ({', '.join(marks)})" if marks else "")
        return line(name, [turn], one_line(turn.model))

    count, kept = len(requests), KEPT_AT_EACH_END
    rows: list[Sequence[str]]
    if count > 2 * kept + 1:
        middle = line(f"{kept + 1:,} to {count - kept:,}", requests[kept:-kept])
        rows = [*map(single, range(kept)), middle, *map(single, range(count - kept, count))]
    else:
        rows = list(map(single, range(count)))
    if replayed := [turn for turn in requests if turn.replayed]:
        rows.append(bold_row(line("Replayed", replayed)))
        if len(replayed) < count:
            rows.append(bold_row(line("Spent", [turn for turn in requests if not turn.replayed])))
    elif count > 1:
        rows.append(bold_row(line("Total", requests)))
    headers = ["Turn", "Model", *counters, "Cost", "Time"]
    return table(headers, rows, right=range(2, len(headers)))


def totals(rows: Iterable[tuple[str, str | None, str | None, Usage, bool, int]]) -> View:
    """Tables by model, by conversation and, where runs had one, by source. Each row is as a `Row`."""
    entries = [Row(*row) for row in rows]
    if not entries:
        nothing = "No model has been asked yet."
        return View(nothing, remark(nothing), nothing)
    groupings = {
        "Model": [entry.model for entry in entries],
        "Conversation": [entry.conversation or "(one-shot)" for entry in entries],
    }
    if any(entry.source for entry in entries):
        groupings["Source"] = [entry.source or "(none)" for entry in entries]
    counters = _counters(Usage.sum(entry.usage for entry in entries))
    replays = any(entry.replayed for entry in entries)
    money = ["Spent", "Replayed turns", "Replayed cost"] if replays else ["Cost"]
    text, html, terminal = [], [], []
    for title, keys in groupings.items():
        groups: dict[str, list[Row]] = {}
        for key, entry in zip(keys, entries, strict=True):
            groups.setdefault(key, []).append(entry)
        named = list(groups.items())
        if len(groups) > 1:
            named.append(("Total", entries))
        headers = [title, "Turns", *counters, *money]
        lines = [_total(name, group, counters, replays) for name, group in named]
        right = range(1, len(headers))
        # The text leaves out costs and cache counts, which depend on when a notebook is run.
        steady = [headers.index(header) for header in (title, "Turns", *_ALWAYS)]
        picked = [[line[index] for index in steady] for line in (headers, *lines)]
        text.append(text_table(picked[0], picked[1:], right=right))
        terminal.append(text_table(headers, lines, right=right))
        shown = [*lines[: len(groups)], *map(bold_row, lines[len(groups) :])]
        html.append(label(f"By {title.lower()}") + table(headers, shown, right=right))
    return View("\n\n".join(text), "".join(html), "\n\n".join(terminal))


def _total(name: str, group: list[Row], counters: list[str], replays: bool) -> list[str]:
    line = [one_line(name), number(sum(row.turns for row in group))]
    line += _counts(Usage.sum(row.usage for row in group), counters)
    line.append(formats.cost(Usage.sum(row.usage for row in group if not row.replayed).cost))
    if replays:
        replayed = [row for row in group if row.replayed]
        line.append(number(sum(row.turns for row in replayed)))
        line.append(formats.cost(Usage.sum(row.usage for row in replayed).cost))
    return line


def _counters(total: Usage) -> list[str]:
    return [header for header, name in _COUNTERS.items() if header in _ALWAYS or getattr(total, name)]


def _counts(usage: Usage, counters: list[str]) -> list[str]:
    return [number(getattr(usage, _COUNTERS[header])) for header in counters]
