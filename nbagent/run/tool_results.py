"""Turning a call's outcome into its record and into the result that the model reads."""

from __future__ import annotations

import copy

from nbagent import events
from nbagent.errors import FileError, ToolError
from nbagent.messages import Image, Message, Outcome, ToolResult
from nbagent.models.keys import masked
from nbagent.results import ToolRecord
from nbagent.run import attached
from nbagent.run.invocation import Invocation
from nbagent.run.run import Run
from nbagent.tools import previews
from nbagent.tools.previews import charts

RESULT_CHARS = 20_000
_MOST_IMAGES = 8
_HANDLE_LINE = '\n[The whole value is kept as {0}. To use it, pass "{0}" as an argument to a tool.]'
_STATES = {
    Outcome.OK: "ok",
    Outcome.FAILED: "error",
    Outcome.UNKNOWN_TOOL: "error",
    Outcome.DENIED: "denied",
    Outcome.INTERRUPTED: "interrupted",
}


def show(run: Run, invocation: Invocation) -> None:
    """Give the call its row in the trace, once."""
    if not invocation.shown:
        invocation.shown = True
        run.result.steps.append(invocation.record)
        run.emit(events.ToolStarted(invocation.record))


def recall(run: Run, invocation: Invocation) -> None:
    """Take a replayed tool's outcome from the recording, if that has it."""
    tool = invocation.tool
    if invocation.outcome is None and tool and tool.replay and run.recorder:
        if tool.at_hand and tool.at_hand(run.recorder.recording.mode == "replay"):
            return
        returned = run.recorder.recall_result(invocation.call)
        if returned is not None:
            invocation.value, invocation.recalled = returned, True
            invocation.outcome = Outcome.FAILED if returned.is_error else Outcome.OK


def foretell(run: Run, invocation: Invocation, earlier: list[Message]) -> None:
    """Autosave the outcome of a call that has overtaken others. It is kept in its turn, after theirs."""
    if run.tree.listeners and invocation.outcome is not None:
        _settle(run, invocation)
        earlier.append(_message(run, invocation))
        run.tree.foretell(earlier)


def keep(run: Run, invocation: Invocation) -> None:
    """Put the outcome in the record and in the conversation."""
    record, tool = invocation.record, invocation.tool
    show(run, invocation)
    whole = _settle(run, invocation)
    ran = invocation.started and record.state in ("ok", "error")
    if ran and run.recorder and tool and tool.replay:
        for note in run.recorder.keep_result(invocation.call, record, whole=whole and not record.files):
            run.note(note)
    if not whole:
        record.handle = run.tree.branch().next_handle()
        record.output += _HANDLE_LINE.format(record.handle)
    if record.approval == "edited":
        record.output += f"\n[The user changed the arguments to {record.arguments}]"
    node = run.tree.append(_message(run, invocation))
    record.files = node.message.files  # A table may have been given another handle.
    if record.handle:
        run.tree.hold(node, record.value, previews.size_of(record.value))
    run.state_may_have_changed()
    run.emit(events.ToolFinished(record))
    for note in attached.notes(record.files, run.settings):
        run.note(note)


def _settle(run: Run, invocation: Invocation) -> bool:
    """Take the outcome through the hooks to the record, once. Gives `Invocation.is_whole`."""
    if invocation.is_whole is None:
        record = invocation.record
        record.seconds, record.traceback = invocation.seconds, invocation.traceback
        record.answers = tuple(invocation.answers)
        whole = _fill(run, invocation)
        _add_charts(record, schemas_only=run.settings.schemas_only)
        if run.hooks["after_tool"] and record.state != "interrupted":
            whole = _apply_hooks(run, invocation, whole)
        invocation.is_whole = whole
    return invocation.is_whole


def _message(run: Run, invocation: Invocation) -> Message:
    record = invocation.record
    result = ToolResult(
        invocation.id,
        # The name that the model called, which a hook may have changed since.
        next(call.name for call in run.tree.branch().open_calls() if call.id == invocation.id),
        record.output,
        record.is_error,
        record.images,
        record.handle,
        outcome=invocation.outcome,
        edited=record.arguments if record.approval == "edited" else None,
        took_effect=record.took_effect,
        files=record.files,
    )
    return Message("tool", (result,), addition=record.addition, added_images=record.added_images)


def _fill(run: Run, invocation: Invocation) -> bool:
    """Copy the outcome to the record. Gives whether its text is all there is to the value."""
    record, value, settings = invocation.record, invocation.value, run.settings
    record.state = _STATES[invocation.outcome or Outcome.INTERRUPTED]
    if invocation.recalled:
        record.output, record.images = value.text, value.images
        record.value = None if value.is_error else copy.deepcopy(next(iter(value.value), value.text))
        return not value.partial
    room = settings.max_result_chars or min(RESULT_CHARS, settings.model_window or RESULT_CHARS)
    shown = previews.present(value, max_chars=room, schemas_only=settings.schemas_only)
    try:
        attached.check_readable(shown.files, settings)
    except FileError as error:
        invocation.withhold(str(error))
        return _fill(run, invocation)
    record.output, record.files = masked(shown.text), shown.files
    record.add_for_model(shown.addition)
    if record.is_error:
        record.value, record.images = None, ()
        return True
    if not shown.whole:  # The line about the handle counts towards the cap too.
        record.output = previews.cap(record.output, max(room // 2, room - len(_HANDLE_LINE) - 20))
    figures = [] if settings.schemas_only else _figures(record)
    record.value, record.images = value, (shown.images or tuple(figures))[:_MOST_IMAGES]
    return shown.whole


def _add_charts(record: ToolRecord, *, schemas_only: bool) -> None:
    """Put the charts that the tool returned beside those that it showed, and tell the model of them all."""
    value = record.expression if record.ran_code else record.value
    for chart in charts.among(value):
        if not any(charts.are_same(chart, each) for each in record.charts):
            record.charts += (chart,)
    if len(record.charts) > _MOST_IMAGES:
        record.add_for_model(f"The first {_MOST_IMAGES} of {len(record.charts)} charts:")
    for chart in record.charts[:_MOST_IMAGES]:
        summary, pictures = charts.told(chart, schemas_only=schemas_only)
        record.add_for_model(summary)
        record.added_images += pictures
        if pictures:  # For the viewers that cannot draw it.
            chart[pictures[0].media_type] = pictures[0].data


def _apply_hooks(run: Run, invocation: Invocation, whole: bool) -> bool:
    """A hook may be there to keep something from the model, so what it replaces goes, with its addition."""
    record = invocation.record
    if invocation.hooked:
        invocation.recalled, record.addition, record.added_images = False, "", ()
        invocation.withhold("The tool ran, but its result was withheld because a hook did not finish.")
        return _fill(run, invocation)
    invocation.hooked = True
    for hook in run.hooks["after_tool"]:
        try:
            given = hook(record, invocation.context)
            # A replayed result went through the hooks before it was recorded.
            if given is None or given is record or invocation.recalled:
                continue
            invocation.value = given
        except ToolError as error:
            invocation.withhold(str(error))
        invocation.recalled, record.addition, record.added_images = False, "", ()
        whole = _fill(run, invocation)
    return whole


def _figures(record: ToolRecord) -> list[Image]:
    found = [(kind, bundle.get(kind)) for bundle in record.displays for kind in ("image/png", "image/jpeg")]
    return [
        Image.from_bytes(data, kind) if isinstance(data, bytes) else Image("".join(data.split()), kind)
        for kind, data in found
        if isinstance(data, bytes | str)
    ]
