"""A run as its output stores it, and back. Only what the trace shows is stored."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nbagent.history.handles import HANDLE
from nbagent.history.tree import unanswered
from nbagent.messages import Message, Outcome, ToolCall, ToolResult
from nbagent.privacy import DISPLAY
from nbagent.render import html, rows
from nbagent.render.formats import clip, value
from nbagent.render.outline import fold, outline
from nbagent.render.outputs import plain
from nbagent.render.text import MAX_PROSE_CHARS
from nbagent.results import RunResult, ToolRecord, Turn

_MOST_CHARS = 200_000
_OUTCOMES = {"ok": Outcome.OK, "error": Outcome.FAILED, "denied": Outcome.DENIED}
_WITHHELD = "[The result is withheld, because only schemas may be sent.]"
_NO_PICTURE = "The picture or file in this result was not kept when the kernel restarted."


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: str = "{}"
    result: str = ""
    outcome: Outcome = Outcome.OK
    handle: str | None = None
    had_pictures: bool = False
    took_effect: str | None = None

    def __post_init__(self) -> None:
        if self.handle is not None and not (HANDLE.fullmatch(self.handle) and len(self.handle) < 20):
            raise ValueError("it is not a handle")


@dataclass(frozen=True, slots=True)
class Step:
    """One reply: its words, and its calls with their results."""

    text: str = ""
    calls: tuple[Call, ...] = ()


def of_result(result: RunResult) -> tuple[Step, ...]:
    """The replies that made calls, and the answer. A trace too long to show whole keeps only the answer."""
    result = DISPLAY.result(result)
    answer = [Step(plain(clip(result.text, _MOST_CHARS)))] if result.text.strip() else []
    if not result.tool_calls or not _is_shown_whole(result):
        return tuple(answer)
    steps = [Step()]
    for each in result.steps:
        if isinstance(each, Turn) and each.kind == "reply":
            text = each.message.text
            steps.append(Step(plain(text[:MAX_PROSE_CHARS])))
        elif isinstance(each, ToolRecord):
            steps[-1] = replace(steps[-1], calls=(*steps[-1].calls, _call(each)))
    steps = [step for step in steps if step.calls]
    size = sum(len(call.arguments) + len(call.result) for step in steps for call in step.calls)
    return (*steps, *answer) if size <= _MOST_CHARS else tuple(answer)


def _is_shown_whole(result: RunResult) -> bool:
    is_folded = bool(fold(outline(result))[1])
    return not is_folded and len(html.Steps().run(result, answer=False)) < html.MAX_MARKUP_CHARS


def _call(record: ToolRecord) -> Call:
    name = plain(record.name[:60])
    if record.state in ("pending", "running"):
        # It may be approved later, from a cell that is then deleted, so it is not said never to have run.
        lost = unanswered(ToolCall("", name), Outcome.INTERRUPTED)
        return Call(name, _arguments(record), lost.text, Outcome.INTERRUPTED)
    shown = plain(clip(record.output, rows.MAX_SECTION_CHARS))
    took_effect = record.took_effect
    if took_effect:
        is_shown = len(record.arguments) <= (rows.argument_limit(record.args) or 0)
        took_effect = plain(took_effect) if is_shown else None
    outcome = _OUTCOMES.get(record.state, Outcome.INTERRUPTED)
    return Call(
        name,
        _arguments(record),
        shown,
        outcome,
        record.handle,
        bool(record.images or record.files),
        took_effect,
    )


def _arguments(record: ToolRecord) -> str:
    limit = rows.argument_limit(record.args)
    if limit is None:
        return "{}"
    shown = {}
    for name, item in record.args.items():
        if isinstance(item, str):
            shown[name] = clip(item, limit)
        else:
            shown[name] = json.loads(value(item)) if len(value(item, indent=2)) <= limit else "…"
    return plain(json.dumps(shown, ensure_ascii=False))


def as_messages(steps: Sequence[Step], *, withhold: bool) -> list[Message]:
    """Every call has its result, so nothing can be pending, whatever the file says."""
    messages = []
    for number, step in enumerate(steps):
        calls = [
            ToolCall(f"call_{number}_{at}", call.name, call.arguments) for at, call in enumerate(step.calls)
        ]
        if step.text or calls:
            messages.append(Message.assistant(step.text, calls))
        for made, call in zip(calls, step.calls, strict=True):
            text, is_error = _WITHHELD if withhold else call.result, call.outcome is not Outcome.OK
            result = ToolResult(
                made.id,
                call.name,
                text,
                is_error,
                handle=call.handle,
                outcome=call.outcome,
                took_effect=call.took_effect,
            )
            messages.append(Message("tool", (result,), addition=_NO_PICTURE if call.had_pictures else ""))
    return messages
