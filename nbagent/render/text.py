"""A run as plain text: the transcript that nbval compares, and lines for terminals."""

from __future__ import annotations

import hashlib
import re
import textwrap

from nbagent.messages import Opaque
from nbagent.privacy import DISPLAY
from nbagent.render import formats
from nbagent.render.formats import visible
from nbagent.render.outline import Item, Prose, fold, outline
from nbagent.results import Note, Pending, RunResult, ToolRecord
from nbagent.wording import plural

MAX_VALUE_CHARS = 600
MAX_PROSE_CHARS = 4000
MAX_NESTED_CHARS = 6000
APPROVALS = {"always": "approved always", "edited": "approved with edits"}

_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]{6,16}\b")


def transcript(result: RunResult, *, in_python: bool = False) -> str:
    """The calls, results and answer, in words that are the same whenever the run goes the same way.

    Whatever is cut for length leaves a digest, so that a change in it still shows.
    """
    return "\n".join(filter(None, [_steps(result), _without_addresses(ending(result, in_python=in_python))]))


def ending(result: RunResult, *, in_python: bool = False) -> str:
    """Why the run is not done, and what to type if it waits; empty if it is done."""
    result = DISPLAY.result(result)
    lines = [formats.clip(result.reason, MAX_PROSE_CHARS)]
    if result.status == "pending" and result.pending:
        lines.append(cut(result.pending.question, MAX_PROSE_CHARS))
        lines.append(f"Go on with {' or '.join(commands(result.pending, in_python=in_python))}.")
    return visible("\n".join(filter(None, lines)))


def commands(pending: Pending, *, in_python: bool = False) -> tuple[str, ...]:
    """The magics, or else the calls, that answer what a run waits for."""
    if in_python:
        answers = ("True", "False") if pending.kind == "approval" else ('"TEXT"',)
        return tuple(f"agent.resume(result, {answer})" for answer in answers)
    if pending.kind == "approval":
        return "%agent approve", "%agent deny [REASON]"
    return ("%agent answer TEXT",)


def call_line(record: ToolRecord) -> str:
    arguments = "…" if record.withheld else cut(formats.arguments(record), MAX_VALUE_CHARS)
    return _hang("→ ", f"{formats.one_line(record.name, 200)}({arguments})")


def result_line(record: ToolRecord) -> str:
    marks = [] if record.state == "ok" else [record.state]
    if record.approval and record.approval != record.state:
        marks.insert(0, APPROVALS.get(record.approval, record.approval))
    words = [f"[{mark}]" for mark in marks]
    output = record.output
    if len(output) > MAX_VALUE_CHARS:  # nbval can overlook a path in the text, but not in its digest.
        from nbagent.recording.scrubbing import without_kernel_paths

        output = without_kernel_paths(output)
    words.append(cut(output, MAX_VALUE_CHARS))
    if record.images:
        words.append(f"[{plural(len(record.images), 'image')}]")
    return _hang("← ", " ".join(filter(None, words)) or "[ok]")


def _steps(result: RunResult, *, answer: bool = True) -> str:
    # What varies between runs is dropped before folding, so that it cannot move the fold.
    items = [item for item in outline(result, answer=answer) if _is_steady(item)]
    head, middle, tail = ([_item(item) for item in part] for part in fold(items))
    if middle:
        head.append(f"… {plural(len(middle), 'more step')}, {digest(''.join(middle))}")
    return "\n".join(head + tail)


def _is_steady(item: Item) -> bool:
    if isinstance(item, Note):
        return item.stable
    return isinstance(item, Prose | ToolRecord | Opaque)


def _item(item: Item) -> str:
    if isinstance(item, ToolRecord):
        lines = [call_line(item), result_line(item)]
        # A nested run's answer is this call's result.
        if item.nested and (inner := _steps(item.nested, answer=False)):
            lines.insert(1, textwrap.indent(cut(inner, MAX_NESTED_CHARS), "    "))
        return "\n".join(lines)
    if isinstance(item, Opaque):
        detail = cut(item.detail, MAX_VALUE_CHARS)
        return _hang("→ ", f"{formats.one_line(item.name)} [run by the provider] {detail}")
    if isinstance(item, Note):
        return _hang("· ", cut(item.text, MAX_PROSE_CHARS))
    if isinstance(item, Prose) and item.final:
        return _without_addresses(visible(item.text))
    return visible(cut(item.text, MAX_PROSE_CHARS))


def _hang(mark: str, text: str) -> str:
    return mark + visible(text).rstrip().replace("\n", "\n  ")


def _without_addresses(text: str) -> str:
    return _ADDRESS.sub("0x…", text) if " at 0x" in text else text


def cut(text: str, limit: int) -> str:
    """The start of a long text, with a digest of all of it, so that nbval still sees any change."""
    text = _without_addresses(text)
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… [{plural(len(text), 'character')}, {digest(text)}]"


def digest(text: str) -> str:
    return "sha256 " + hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
