"""A call that was made by hand: what the model would get, alone or beside what it got before."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from nbagent.history.branch import PastCall
from nbagent.messages import Attachment, Image, ToolCall
from nbagent.privacy import DISPLAY
from nbagent.render import displays, formats, rows, text
from nbagent.render.elements import MONO, badge, code_box, details, escape, label, pre, remark
from nbagent.render.formats import clip, one_line
from nbagent.render.highlight import highlight
from nbagent.results import RunResult, ToolRecord
from nbagent.wording import plural

MAX_RESULT_CHARS = 100_000
MAX_DIFF_LINES = 2000
_PRIVATE = "This conversation is private, so arguments and results are not shown."
_COLOURS = {"ok": "green", "error": "red", "same": "green", "changed": "blue"}


def signature(call: ToolCall, *, private: bool, limit: int = 80) -> str:
    arguments = formats.arguments(ToolRecord(call.id, call.name, call.args, call.arguments))
    return f"{one_line(call.name, 64)}({'…' if private else one_line(arguments, limit)})"


def alone(result: RunResult) -> str:
    made = result.tool_calls[0]
    facts = f"{plural(len(made.output), 'character')} · {formats.duration(made.seconds)}"
    record = DISPLAY.result(result).tool_calls[0]
    body = remark(_PRIVATE) if record.withheld else _side("The model would get", record) + _extras(record)
    return _heading(record, record.state, facts) + body


def beside(old: PastCall, result: RunResult) -> str:
    before, now = _records(old, result)
    heading = _heading(before, _verdict(old, result), f"call {old.number}")
    if now.withheld:
        return heading + remark(_PRIVATE)
    sides = "".join(
        f'<div style="display:inline-block;vertical-align:top;width:49%;margin-right:{gap}">{side}</div>'
        for side, gap in ((_side("Before", before), "2%"), (_side("Now", now), "0"))
    )
    return f"{heading}<div>{sides}</div>{_difference(_text(before), _text(now))}{_extras(now)}"


def beside_as_text(old: PastCall, result: RunResult) -> str:
    before, now = _records(old, result)
    heading = [f"Call {old.number}: {_verdict(old, result)}", text.call_line(before)]
    return "\n".join([*heading, "Before:", text.result_line(before), "Now:", text.result_line(now)])


def _records(old: PastCall, result: RunResult) -> list[ToolRecord]:
    """The call as it went then and now, as far as they may be shown."""
    call, was = old.call, old.result
    state = "error" if was.is_error else "ok"
    before = ToolRecord(
        call.id, call.name, call.args, call.arguments, state, was.text, images=was.images, files=was.files
    )
    return DISPLAY.result(RunResult(steps=[before, result.tool_calls[0]], private=result.private)).tool_calls


def _verdict(old: PastCall, result: RunResult) -> str:
    now = result.tool_calls[0]
    if now.state in ("pending", "denied", "interrupted"):
        return "not finished" if now.state == "interrupted" else "not run"
    was = (old.result.text, old.result.is_error, old.result.images, _contents(old.result.files))
    return "same" if was == (now.output, now.is_error, now.images, _contents(now.files)) else "changed"


def _contents(files: Iterable[Attachment]) -> list[tuple[str, str]]:
    return [(each.name, each.digest) for each in files]


def _text(record: ToolRecord) -> str:
    """All that the model reads of a result."""
    return "\n".join(filter(None, [record.output, *(each.text for each in record.files)]))


def _heading(record: ToolRecord, word: str, facts: str) -> str:
    call = signature(ToolCall("", record.name, record.arguments), private=record.withheld, limit=200)
    return (
        f'<div style="margin:2px 0 8px"><span style="{MONO};font-size:13px">{escape(call)}</span> '
        f"{badge(word, _COLOURS.get(word, 'amber'))} "
        f'<span style="font-size:12px;opacity:0.65">{escape(facts)}</span></div>'
    )


def _side(title: str, record: ToolRecord) -> str:
    if record.state == "pending":
        return label(title) + remark("It waits for a person.")
    if record.is_error:
        title += " (an error)"
    return label(title) + pre(clip(_text(record), MAX_RESULT_CHARS) or "(empty)") + pictures(record.images)


def pictures(images: Iterable[Image]) -> str:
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
    own = (each for each in record.displays if displays.STANDS_FOR not in each)
    shown = [each for each in own if not (record.images and displays.has_image(each))]
    parts = {
        "Printed": printed and pre(printed),
        "Displayed": "".join(map(displays.display, shown)),
        "Also told to the model": record.addition and pre(clip(record.addition, rows.MAX_SECTION_CHARS)),
        "Traceback": record.traceback and pre(record.traceback.rstrip()),
    }
    return "".join(label(title) + body for title, body in parts.items() if body)
