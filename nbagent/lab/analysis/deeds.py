"""What a conversation does not say of a call: which function ran, with what, and what it showed.

It is noted in the memo of the result's message, so a fork keeps it and no file has it.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from nbagent import events
from nbagent.history.branch import PastCall
from nbagent.lab.analysis import nodes
from nbagent.messages import Json, Message, Outcome
from nbagent.optional import is_a
from nbagent.render import displays
from nbagent.results import ToolRecord
from nbagent.run.run import Run
from nbagent.tools.definition import Tool
from nbagent.tools.previews import present
from nbagent.tools.previews.charts import is_drawn

_DEED = "deed"
_TABLES = (("pandas", "DataFrame"), ("pandas", "Series"), ("polars", "DataFrame"), ("polars", "Series"))
_VALUE_CHARS = 4000
_SHORT = reprlib.Repr()
vars(_SHORT).update(dict.fromkeys(("maxlist", "maxtuple", "maxset", "maxdict"), 50))
vars(_SHORT).update(maxstring=_VALUE_CHARS, maxlong=_VALUE_CHARS, maxother=200, maxlevel=3)


@dataclass(frozen=True, slots=True)
class Deed:
    """`inner` are the messages of an agent that was used as the tool. `ran` is false for a refused call."""

    tool: Tool | None
    args: Json
    ran: bool
    outputs: Sequence[Json] = ()
    inner: Sequence[Message] = ()
    is_private: bool = False
    has_broken_chart: bool = False  # A cell that displays one fails.

    def __reduce__(self) -> tuple[object, ...]:
        return type(None), ()  # A copy of a message does not take the function with it.


def deed_of(past: PastCall, tools: Callable[[], dict[str, Tool]]) -> Deed:
    """Of a call from before this process, only what the model saw is known. `tools` are today's."""
    noted: Deed | None = past.node.message.memo.get(_DEED)
    if noted:
        return noted
    result, call = past.result, past.call
    args = type(call)(call.id, call.name, result.edited).args if result.edited else call.args
    ran = result.outcome in (Outcome.OK, None) and not result.is_error
    return Deed(tools().get(call.name), args, ran or bool(result.took_effect))


def watch(run: Run, formatted: Callable[[object], Json]) -> None:
    """`formatted` gives a table's MIME bundle, as a cell would show it."""

    def observe(event: events.Event) -> None:
        if not isinstance(event, events.ToolFinished) or event.record.state == "pending":
            return
        record, message = event.record, run.tree.newest.message
        if not message.results or message.results[0].call_id != record.id:
            return
        if record.nested and record.nested.private:
            message.memo[_DEED] = Deed(None, {}, ran=True, is_private=True)
        else:
            message.memo[_DEED] = Deed(
                run.settings.tools.by_name().get(record.name),
                record.args,
                record.state == "ok" or bool(record.seconds or record.took_effect),
                list(outputs(record, formatted)),
                _last_exchange(record.nested.messages) if record.nested else (),
                has_broken_chart=not all(map(is_drawn, record.charts)),
            )

    run.add_observer(observe)


def outputs(record: ToolRecord, formatted: Callable[[object], Json]) -> Iterator[Json]:
    """What a cell with this call would show. A model may have written any of it, so none of it is live."""
    if record.printed:
        yield nodes.stream(displays.printed(record.printed) + "\n")
    shown = [each for each in record.displays if displays.STANDS_FOR not in each]
    yield from (nodes.display(displays.inert(each)) for each in shown)
    yield from (nodes.display(each) for each in record.charts if is_drawn(each))
    if not any(map(displays.has_image, shown)):
        yield from (nodes.display({each.media_type: each.data}) for each in record.images)
    value = record.expression if record.ran_code else record.value
    if value is not None and not (record.charts or record.files or (record.images and not shown)):
        yield nodes.display(_bundle(value, formatted))


def _bundle(value: object, formatted: Callable[[object], Json]) -> Json:
    """Only tables are asked for their own display, since that of a lazy object may run its query."""
    if any(is_a(value, *kind) for kind in _TABLES):
        return displays.inert(formatted(value))
    if type(value).__module__ in ("builtins", "numpy"):
        return {"text/plain": _SHORT.repr(value)}
    return {"text/plain": present(value, max_chars=_VALUE_CHARS).text}


def _last_exchange(messages: Sequence[Message]) -> Sequence[Message]:
    return messages[max((at for at, each in enumerate(messages) if each.role == "user"), default=0) :]
