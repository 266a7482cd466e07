"""A report as HTML, and as the text that nbval compares. Both stay small, however many cases there are."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from nbagent.lab.evaluation import faults, plot
from nbagent.lab.evaluation.differences import Difference
from nbagent.lab.evaluation.rows import Row
from nbagent.lab.evaluation.scores import UNKNOWN, Score, heading_of, percent
from nbagent.lab.evaluation.tool_choices import in_order
from nbagent.privacy import STORAGE
from nbagent.render import comparison, formats
from nbagent.render.elements import (
    Html,
    badge,
    banner,
    card,
    coloured,
    details,
    escape,
    label,
    pre,
    remark,
    table,
    tick,
)
from nbagent.render.formats import clip, duration, number, one_line, text_table
from nbagent.render.html import Steps
from nbagent.usage import Usage
from nbagent.wording import plural

if TYPE_CHECKING:
    from nbagent.lab.evaluation.report import Report

MOST_DISAGREEMENTS = 50
MOST_DIFFERENCES = 5
MOST_TRACES = 100
MOST_TRACE_CHARS = 1_500_000
MOST_IN_TEXT = 10
_OPEN_UP_TO = 10


def text(report: Report, *, whole: bool = False) -> str:
    """Recorded notebooks hold the short form, so its wording is fixed. Anything new goes in the `whole`."""
    headers, lines = _scores(report, whole=whole)
    blocks = [_headline(report), text_table(headers, lines, right=range(1, len(headers)))]
    blocks += _errors(report, whole=whole) + _warnings(report)
    if whole:
        blocks += [f"{heading}\n{difference!r}" for heading, difference in _differences(report)]
        blocks += [repr(choices)] if (choices := report.tool_choices) else []
    if disagreements := report.disagreements:
        numbers = [str(rows[0].number) for rows in disagreements[:MOST_DISAGREEMENTS]]
        if len(numbers) < len(disagreements):
            numbers.append("…")
        blocks.append(f"Variants disagree on {plural(len(disagreements), 'case')}: {', '.join(numbers)}")
    if failures := report.failures:
        listed = [_failure(row.for_display(), whole=whole) for row in failures[:MOST_IN_TEXT]]
        if len(listed) < len(failures):
            listed.append("  …")
        blocks.append("\n".join([f"{plural(len(failures), 'failure')}:", *listed]))
    return "\n\n".join(blocks)


def html(report: Report) -> str:
    headers, lines = _scores(report, whole=True)
    for index, line in enumerate(lines):
        dot = coloured("●", plot.colour(index))
        line[0] = Html(f'<b style="white-space:nowrap">{dot} {escape(line[0])}</b>')
    open_rows = [row for row in report.rows if row.passed is None]
    return (
        f'<div style="margin:4px 0;font-weight:600">{escape(_headline(report))}</div>'
        + "".join(banner(escape(each), "red") for each in _errors(report, whole=True))
        + "".join(banner(escape(each)) for each in _warnings(report))
        + _scrolling(table(headers, lines, right=range(1, len(headers))))
        + remark(_spending(report))
        + "".join(_spaced(label(heading) + each.html) for heading, each in _differences(report))
        + plot.html(report.scores)
        + _tool_choices(report)
        + _disagreements(report)
        + _traces(plural(len(report.failures), "failure"), report.failures, "report.failures")
        + _traces(f"{number(len(open_rows))} without a verdict", open_rows, "report.rows")
    )


def _failure(row: Row, *, whole: bool) -> str:
    return f"  {faults.title(row)}: {one_line(faults.explained(row), 400) if whole else faults.fault(row)}"


def _repeats(report: Report) -> int:
    return len({row.sample for row in report.rows})


def _headline(report: Report) -> str:
    cases, repeats = len({row.number for row in report.rows}), _repeats(report)
    line = f"{plural(len(report.scores), 'variant')} on {plural(cases, 'case')}"
    if repeats > 1:
        line += f", {repeats} times each"
    return line if report.model_labelled else f"{line}. With no checks, a run passes if it gives an answer"


def _errors(report: Report, *, whole: bool) -> list[str]:
    """What kept runs from being scored. An error's own words vary, so the short form has only its type."""

    def named(row: Row) -> str:
        return one_line((whole and row.for_display().error) or row.error_type or faults.fault(row), 600)

    errors = [
        f"{one_line(name, 40)} was stopped, and has no score: {named(row)}"
        for name, row in report.stopped.items()
    ]
    failed: dict[str, list[Row]] = {}
    for row in report.rows:
        if row.passed is None and row.error_type and row.variant not in report.stopped:
            failed.setdefault(row.variant, []).append(row)
    for name, rows in failed.items():
        errors.append(
            f"{plural(len(rows), 'run')} of {one_line(name, 40)} could not be scored: {named(rows[0])}"
        )
    return errors


def _warnings(report: Report) -> list[str]:
    warnings = []
    if report.not_run:
        warnings.append(f"Not run: {number(report.not_run)}, because a budget ran out or it was stopped.")
    if undecided := sum(1 for row in report.rows if row.passed is None):
        warnings.append(f"Without a verdict, and not in the rates: {number(undecided)}.")
    return warnings


def _scores(report: Report, *, whole: bool) -> tuple[list[str], list[list[str]]]:
    # A lone check's column would repeat the pass rate. A judge's stays, to say that it is model-labelled.
    checks = {
        name: marked
        for name, marked in report.model_labelled.items()
        if marked or len(report.model_labelled) > 1
    }
    counts = Counter((row.variant, each.name, each.passed) for row in report.rows for each in row.verdicts)
    headers = ["Variant", "Passed", "Rate", "95% interval"]
    headers += [heading_of(one_line(name, 30), marked) for name, marked in checks.items()]
    headers.append("No answer")
    repeats = _repeats(report)
    scoring = list(dict.fromkeys(check for score in report.scores.values() for check in score.means))
    if whole:
        headers += [f"All {repeats} pass"] if repeats > 1 else []
        headers += [f"Mean {one_line(check, 30)}" for check in scoring]
        headers += ["Tokens a run", "Cost a run", "Median", "95th pct"]
    lines = []
    for name, score in report.scores.items():
        interval = "–".join(map(percent, score.interval)) if score.interval else UNKNOWN
        line = [one_line(name, 40), f"{score.passed:,}/{score.total:,}", percent(score.rate), interval]
        for check in checks:
            passed, failed = counts[name, check, True], counts[name, check, False]
            line.append(percent(passed / (passed + failed) if passed + failed and score.total else None))
        line.append(number(score.errors))
        if whole:
            line += [percent(score.always)] if repeats > 1 else []
            line += [_mean(score.means.get(check)) for check in scoring]
            line += _costs(score)
        lines.append(line)
    return headers, lines


def _mean(mean: float | None) -> str:
    if mean is None:
        return UNKNOWN
    return f"{mean:,.0f}" if abs(mean) >= 100 else f"{mean:.3g}"


def _costs(score: Score) -> list[str]:
    times = [UNKNOWN if each is None else duration(each) for each in (score.seconds, score.slowest)]
    return [number(round(score.tokens)) if score.tokens else UNKNOWN, plot.dollars(score.cost), *times]


def _spending(report: Report) -> str:
    usage, judges = report.usage, Usage.sum(row.judge_usage for row in report.rows)
    cost = formats.cost(usage.cost if usage.total_tokens or usage.cost else None)
    facts = [f"In all: {number(usage.total_tokens)} tokens, cost {cost}"]
    if judges.total_tokens:
        facts.append(
            f"of that, judges: {number(judges.total_tokens)} tokens, cost {formats.cost(judges.cost)}"
        )
    if reused := sum(1 for row in report.rows if row.reused):
        facts.append(f"{plural(reused, 'row')} from the results file")
    return " · ".join(facts)


def _scored(report: Report) -> list[str]:
    return [name for name, score in report.scores.items() if score.total]


def _differences(report: Report) -> list[tuple[str, Difference]]:
    """The second variant against the first; of more, the best against each of its nearest rivals."""
    names, best = _scored(report), report.best
    if best is None:
        return []
    if len(names) == 2:
        pairs = [(names[0], names[1])]
    else:
        rivals = sorted(
            (name for name in names if name != best), key=lambda name: -(report.scores[name].rate or 0)
        )
        pairs = [(name, best) for name in rivals[:MOST_DIFFERENCES]]
    return [
        (f"{one_line(after, 40)} against {one_line(before, 40)}", report.difference(before, after))
        for before, after in pairs
    ]


def _tool_choices(report: Report) -> str:
    choices = report.tool_choices
    return details("<b>Expected against called tools</b>", choices.html, open=True) if choices else ""


def _disagreements(report: Report) -> str:
    cases = report.disagreements
    if not cases:
        return remark("The variants agree on every case.") if len(_scored(report)) > 1 else ""
    lines = [
        [rows[0].number, _prompt(rows, 70), *(_outcome(rows, name) for name in report.scores)]
        for rows in cases[:MOST_DISAGREEMENTS]
    ]
    body = _scrolling(table(["Case", "Prompt", *(one_line(name, 40) for name in report.scores)], lines))
    body += _more(len(cases) - len(lines), "report.disagreements")
    return details(
        f"<b>Variants disagree on {plural(len(cases), 'case')}</b>", body, open=len(cases) <= _OPEN_UP_TO
    )


def _prompt(rows: list[Row], limit: int) -> str:
    """The case's prompt, unless it was private for any variant."""
    return one_line(max(rows, key=lambda row: row.private).for_display().prompt, limit)


def _outcome(rows: list[Row], variant: str) -> Html:
    own = [row for row in rows if row.variant == variant and row.passed is not None]
    if not own:
        return Html(UNKNOWN)
    passed = sum(1 for row in own if row.passed)
    count = f"{passed}/{len(own)} " if len(own) > 1 else ""
    shown = next((row for row in own if not row.passed), own[0]).for_display()
    if not shown.passed and (wrong := faults.wrong_call(shown)):
        answer = one_line(wrong, 70)
    elif shown.status == "done":
        answer = one_line(shown.text, 50)
    else:
        answer = f"called {in_order(shown.called)}" if shown.passed else faults.fault(shown)
    return Html(f"{tick(passed == len(own))} {count}{escape(answer)}")


def _traces(heading: str, rows: list[Row], where: str) -> str:
    steps, room, cards = Steps(), MOST_TRACE_CHARS, []
    for row in rows[:MOST_TRACES]:
        cards.append(_trace(row.for_display(), steps))
        if (room := room - len(cards[-1])) <= 0:
            break
    body = "".join(cards) + _more(len(rows) - len(cards), f"{where}, where each row's .result is its trace")
    return details(f"<b>{heading}</b>", body, open=len(rows) <= _OPEN_UP_TO) if rows else ""


def _trace(row: Row, steps: Steps) -> str:
    mark = coloured("✗", "red") if row.passed is False else coloured("?", "amber")
    blame = badge(one_line(faults.wrong_call(row) or faults.fault(row), 60), "red")
    summary = (
        f"{mark} <b>{escape(faults.title(row))}</b>"
        f' <span style="opacity:0.75">{escape(_prompt([row], 60))}</span>'
        f' <span style="float:right;margin-left:12px">{blame}</span>'
    )
    body = "" if row.private else label("Prompt") + pre(clip(row.prompt, 4000))
    # As in the rest of the report, which CI publishes as a page, a private answer is left out too.
    body += comparison.run(STORAGE.result(row.result), steps)
    for each in row.verdicts:
        sign = coloured("?", "amber") if each.passed is None else tick(each.passed)
        marked = badge("model-labelled", "purple") + " " if each.model_labelled else ""
        scored = "" if each.score is None else badge(f"{each.score:g}") + " "
        reason = scored + escape(clip(each.reason, 2000))
        name = escape(one_line(each.name))
        body += f'<div style="margin:4px 0 8px;font-size:13px">{sign} <b>{name}</b> {marked}{reason}</div>'
    return card(summary, body)


def _more(count: int, where: str) -> str:
    return remark(f"… and {number(count)} more, in {where}.") if count else ""


def _spaced(body: str) -> str:
    return f'<div style="margin:10px 0">{body}</div>'


def _scrolling(body: str) -> str:
    return f'<div style="overflow:auto">{body}</div>'
