"""Turning a call's outcome into its record and into the result that the model reads."""

from __future__ import annotations

import copy
from typing import Any

from nbagent import events
from nbagent.errors import ToolError
from nbagent.messages import Image, Message, ToolResult
from nbagent.results import ToolRecord
from nbagent.run import composing
from nbagent.run.invocation import Invocation
from nbagent.tools import previews

RESULT_CHARS = 20_000
_MOST_IMAGES = 8
_HANDLE_LINE = '\n[The whole value is kept as {0}. To use it, pass "{0}" as an argument to a tool.]'


def show(invocation: Invocation) -> None:
    """Give the call its row in the trace, once."""
    if not invocation.shown:
        invocation.shown = True
        invocation.run.result.steps.append(invocation.record)
        invocation.run.emit(events.ToolStarted(invocation.record))


def answer(invocation: Invocation) -> None:
    """Put the outcome in the record and in the conversation."""
    run, record = invocation.run, invocation.record
    show(invocation)
    record.seconds, record.traceback = invocation.seconds, invocation.traceback
    whole = _fill(invocation)
    if run.hooks["after_tool"] and record.state != "interrupted":
        whole = _hook(invocation, whole)
    tool = invocation.tool
    if run.recorder and tool and tool.replay and invocation.started and record.state in ("ok", "error"):
        run.recorder._keep_result(invocation.tool_call, record, whole=whole)
    if not whole:
        record.handle = f"@result_{1 + max((int(name.split('_')[-1]) for name in run.handles), default=0)}"
        record.output += _HANDLE_LINE.format(record.handle)
    if record.approval == "edited":
        record.output += f"\n[The user changed the arguments to {record.arguments}]"
    name = next(call.name for call in run.conversation._open_calls() if call.id == invocation.id)
    result = ToolResult(invocation.id, name, record.output, record.is_error, record.images, record.handle)
    node = run.conversation._append(Message.tool(result))
    if record.handle:
        run.conversation._handles.keep(node.id, record.value, previews.size_of(record.value))
        run.handles[record.handle] = node.id
    run.active.pop(invocation.id, None)
    run.state = None
    run.emit(events.ToolFinished(record))


def _fill(invocation: Invocation) -> bool:
    """Copy the outcome to the record. Gives whether its text is all there is to the value."""
    record, value, settings = invocation.record, invocation.value, invocation.run.settings
    record.state = invocation.state or "interrupted"
    if invocation.recalled:
        record.output, record.images = value.text, value.images
        record.value = None if value.is_error else copy.deepcopy(next(iter(value.value), value.text))
        return not value.partial
    room = settings.max_result_chars or min(RESULT_CHARS, composing.window(invocation.run) or RESULT_CHARS)
    shown = previews.present(value, max_chars=room, schemas_only=settings.schemas_only)
    if record.is_error:
        record.value, record.output, record.images = None, shown.text, ()
        return True
    if not shown.whole:  # The line about the handle counts towards the cap too.
        shown_text = previews.cap(shown.text, max(room // 2, room - len(_HANDLE_LINE) - 20))
    record.value, record.output = value, shown.text if shown.whole else shown_text
    figures = [] if settings.schemas_only else _figures(record)
    record.images = (shown.images or tuple(figures))[:_MOST_IMAGES]
    return shown.whole


def _hook(invocation: Invocation, whole: bool) -> bool:
    if invocation.hooked:
        # A hook may be there to keep something from the model, so a result that it did not finish stays back.
        invocation.recalled = False
        invocation.fail("The tool ran, but its result was withheld because a hook did not finish.")
        return _fill(invocation)
    invocation.hooked = True
    for hook in invocation.run.hooks["after_tool"]:
        try:
            given: Any = hook(invocation.record, invocation.context)
            # A replayed result went through the hooks before it was recorded.
            if given is None or given is invocation.record or invocation.recalled:
                continue
            invocation.value = given
        except ToolError as error:
            invocation.fail(str(error))
        invocation.recalled = False
        whole = _fill(invocation)
    return whole


def _figures(record: ToolRecord) -> list[Image]:
    found = [(kind, bundle.get(kind)) for bundle in record.displays for kind in ("image/png", "image/jpeg")]
    return [
        Image.from_bytes(data, kind) if isinstance(data, bytes) else Image("".join(data.split()), kind)
        for kind, data in found
        if isinstance(data, bytes | str)
    ]
