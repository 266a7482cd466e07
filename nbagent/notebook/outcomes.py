"""A trial's outcome as HTML and text: what the model would get, alone or beside what it got before."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from nbagent.messages import Image, ToolCall
from nbagent.notebook.trials import Recorded
from nbagent.render import displays, formats, rows, text
from nbagent.render.elements import MONO, badge, code_box, details, escape, label, pre, remark
from nbagent.render.formats import clip, one_line, plural
from nbagent.render.highlight import highlight
from nbagent.results import RunResult, ToolRecord

MAX_RESULT_CHARS = 100_000
MAX_DIFF_LINES = 2000
_PRIVATE = "This conversation is private, so arguments and results are not shown."
_COLOURS = {"ok": "green", "error": "red", "same": "green", "changed": "blue"}


def as_record(old: Recorded) -> ToolRecord:
    call, result = old.call, old.result
    state = "error" if result.is_error else "ok"
    return ToolRecord(call.id, call.name, call.args, call.arguments, state, result.text, images=result.images)


def signature(call: ToolCall, *, private: bool, limit: int = 80) -> str:
    arguments = formats.arguments(ToolRecord(call.id, call.name, call.args, call.arguments))
    return f"{one_line(call.name, 64)}({'…' if private else one_line(arguments, limit)})"


def alone(result: RunResult) -> str:
    record = result.tool_calls[0]
    facts = f"{plural(len(record.output), 'character')} · {formats.duration(record.seconds)}"
    heading = _heading(record, record.state, facts, result.private)
    if result.private:
        return heading + remark(_PRIVATE)
    return heading + _side("The model would get", record) + _extras(record)


def beside(old: Recorded, result: RunResult) -> str:
    before, now = as_record(old), result.tool_calls[0]
    heading = _heading(before, verdict(old, now), f"call {old.number}", result.private)
    if result.private:
        return heading + remark(_PRIVATE)
    sides = "".join(
        f'<div style="display:inline-block;vertical-align:top;width:49%;margin-right:{gap}">{side}</div>'
        for side, gap in ((_side("Before", before), "2%"), (_side("Now", now), "0"))
    )
    return f"{heading}<div>{sides}</div>{_difference(before.output, now.output)}{_extras(now)}"


def beside_as_text(old: Recorded, result: RunResult) -> str:
    before, now, private = as_record(old), result.tool_calls[0], result.private
    return "\n".join(
        [
            f"Call {old.number}: {verdict(old, now)}",
            text.call_line(before, private),
            "Before:",
            text.result_line(before, private),
            "Now:",
            text.result_line(now, private),
        ]
    )


def verdict(old: Recorded, now: ToolRecord) -> str:
    if now.state in ("pending", "denied", "interrupted"):
        return "not finished" if now.state == "interrupted" else "not run"
    was = (old.result.text, old.result.is_error, old.result.images)
    return "same" if was == (now.output, now.is_error, now.images) else "changed"


def _heading(record: ToolRecord, word: str, facts: str, private: bool) -> str:
    call = signature(ToolCall("", record.name, record.arguments), private=private, limit=200)
    return (
        f'<div style="margin:2px 0 8px"><span style="{MONO};font-size:13px">{escape(call)}</span> '
        f"{badge(word, _COLOURS.get(word, 'amber'))} "
        f'<span style="font-size:12px;opacity:0.65">{escape(facts)}</span></div>'
    )


def _side(title: str, record: ToolRecord) -> str:
    if record.state == "pending":
        return label(title) + remark("It waits for a person.")
    title += " (an error)" * record.is_error
    return label(title) + pre(clip(record.output, MAX_RESULT_CHARS) or "(empty)") + _pictures(record.images)


def _pictures(images: Iterable[Image]) -> str:
    return "".join(displays.image(each.media_type, each.data) for each in images)


def _difference(before: str, now: str) -> str:
    old, new = before.splitlines(), now.splitlines()
    if old == new or min(len(old), len(new)) < 2 or max(len(old), len(new)) > MAX_DIFF_LINES:
        return ""
    lines = list(difflib.unified_diff(old, new, lineterm="", n=1))[2:]
    body = highlight(clip("\n".join(lines), rows.MAX_SECTION_CHARS), "diff")
    return details("Line by line", code_box(body, scroll=True), open=True)


def _extras(record: ToolRecord) -> str:
    """What only the person sees."""
    printed = displays.printed(clip(record.printed, rows.MAX_SECTION_CHARS))
    shown = [each for each in record.displays if not (record.images and displays.has_image(each))]
    parts = {
        "Printed": printed and pre(printed),
        "Displayed": "".join(map(displays.display, shown)),
        "Traceback": record.traceback and pre(record.traceback.rstrip()),
    }
    return "".join(label(title) + body for title, body in parts.items() if body)
