"""A run as static HTML: its steps, its answer, why it stopped, and its usage."""

from __future__ import annotations

import dataclasses
import sys

from nbagent.messages import Opaque, Reasoning
from nbagent.privacy import DISPLAY
from nbagent.render import rows, usage
from nbagent.render.elements import badge, banner, code, code_box, details, escape, pre, remark
from nbagent.render.formats import clip, one_line, value
from nbagent.render.highlight import highlight
from nbagent.render.markdown import MAX_CHARS, markdown
from nbagent.render.outline import Item, Prose, Summary, fold, outline
from nbagent.render.text import commands
from nbagent.results import Note, Pending, RunResult, ToolRecord
from nbagent.wording import plural

# What the steps of one output may take, in characters. Pictures are cheap for a browser; markup is not.
MAX_MARKUP_CHARS = 1_500_000
MAX_TOTAL_CHARS = 12_000_000
MAX_PENDING_CHARS = 200_000


def trace(result: RunResult, *, raises: bool = False, in_python: bool = False, latest: bool = False) -> str:
    """The whole output of a run. Its size is bounded, however long the run was.

    If the caller `raises` a failed run's error, the cell shows that, so the trace does not. A run that goes
    on only `in_python` names no magic. The rows of the kernel's `latest` say how to reach their values.
    """
    if result.status == "running":
        end = unfinished()
    else:
        end = "" if raises and result.status == "failed" else ending(result, in_python=in_python)
    return Steps(result if latest else None).run(result) + end + usage.summary(result)


def unfinished(text: str = "") -> str:
    """The last line of a run in progress. A page that is saved or reloaded just then keeps it for good."""
    words = f' <span style="font-size:12px;opacity:0.7">{escape(text)}</span>' if text else ""
    return f'<div style="margin:4px 0">{badge("unfinished", "amber")}{words}</div>'


def ending(result: RunResult, *, in_python: bool = False) -> str:
    """A banner for a run that is not done."""
    if result.status in ("done", "running"):
        return ""
    result = DISPLAY.result(result)
    headline, _, more = clip(result.reason, 4000).partition("\n")
    body = f"<b>{escape(headline)}</b>" + (pre(more) if more.strip() else "")
    if result.status == "pending" and result.pending:
        body += pending_request(result.pending, result.private)
        ways = commands(result.pending, in_python=in_python)
        body += f"<div>Go on with {' or '.join(map(code, ways))}.</div>"
    return banner(body, "red" if result.status == "failed" else "amber")


def settled(result: RunResult, headline: str) -> str:
    """The output of a run that was left pending, once the request has been settled somewhere else."""
    result = DISPLAY.result(result)
    request = pending_request(result.pending, False) if result.pending and not result.private else ""
    steps = Steps().run(dataclasses.replace(result, steps=result.settled_steps))
    return steps + banner(f"<b>{escape(headline)}</b>{request}", "grey") + usage.summary(result)


def pending_request(pending: Pending, private: bool) -> str:
    if private:
        return remark("This run is private, so the request is not shown. It is in the result's pending.")
    question, call = clip(pending.question, rows.MAX_SECTION_CHARS), pending.call
    if pending.kind == "approval" and len(question) > 160:
        question = one_line(question, 80)
    if len(call.arguments) > MAX_PENDING_CHARS:
        shown = pre(clip(call.arguments, MAX_PENDING_CHARS))
        shown += "<div><b>This call is too long to show whole. Read the result's pending first.</b></div>"
    elif pending.code:
        question, shown = "Run this code?", rows.argument_list(call.args, sys.maxsize, pending.code)
        if pending.caution:
            shown += f'<div style="margin:0 0 8px"><b>{escape(pending.caution)}</b></div>'
    elif all(f"{name}={value(item)}" in question or item == question for name, item in call.args.items()):
        shown = ""
    else:
        shown = rows.argument_list(call.args, sys.maxsize)
    return f'<div style="margin:4px 0 8px;white-space:pre-wrap">{escape(question)}</div>{shown}'


class Steps:
    """Draws steps, nested runs included, until the room that one output has is used up."""

    def __init__(self, latest: RunResult | None = None) -> None:
        self._indexes = {id(record): at for at, record in enumerate(latest.tool_calls)} if latest else {}
        self._markup = MAX_MARKUP_CHARS
        self._total = MAX_TOTAL_CHARS

    def run(self, result: RunResult, *, answer: bool = True) -> str:
        head, middle, tail = fold(outline(result, answer=answer))
        typed = result.output is not None and not isinstance(result.output, str)
        # The latest steps matter most, so they have the first claim on the room.
        drawn = [self.item(item, typed=typed) for item in reversed(head + tail)][::-1]
        if result.status == "failed" and (retries := _last_retries(head + tail)):
            # A provider's words may differ a little each time, and the error has the last of them.
            count = "Retried " + ("once" if len(drawn[retries]) == 1 else f"{len(drawn[retries]):,} times")
            drawn[retries] = [details(count, "".join(drawn[retries]))]
        if middle:
            failed = sum(1 for item in middle if isinstance(item, ToolRecord) and item.is_error)
            count = plural(len(middle), "more step") + (f", {failed:,} of them failed" if failed else "")
            drawn.insert(len(head), remark(f"… {count}. The result's steps has them all."))
        return "".join(drawn)

    def item(self, item: Item, *, typed: bool = False) -> str:
        if isinstance(item, Prose) and item.final:
            if typed and item.text.lstrip().startswith(("{", "[")):
                return code_box(highlight(clip(item.text, MAX_CHARS), "json"))
            return markdown(item.text)
        if isinstance(item, ToolRecord):
            return self._call(item)
        if self._markup <= 0:
            return remark("…")
        if isinstance(item, Note) and item.kind == "fragment":
            body = markdown(item.text) + unfinished(
                "The reply broke off here. It is not in the conversation."
            )
        elif isinstance(item, Note):
            body = rows.note_row(item)
        elif isinstance(item, Opaque):
            body = rows.provider_row(item)
        elif isinstance(item, Reasoning):
            body = rows.aside("Reasoning", item.text)
        elif isinstance(item, Summary):
            body = rows.aside("Summary of the earlier conversation", item.text)
        else:
            body = markdown(clip(item.text, rows.MAX_SECTION_CHARS * 2))
        self._markup -= len(body)
        return body

    def _call(self, record: ToolRecord) -> str:
        room = self._total if self._markup > 0 else 0
        nested = ""
        if (inner := record.nested) and room > 0:
            # The nested answer is the call's result, which the row shows, or hides, by itself.
            nested = self.run(inner, answer=False)
        body = rows.tool_row(
            record, nested=nested, room=min(room, rows.MAX_DISPLAY_CHARS), index=self._indexes.get(id(record))
        )
        own = len(body) - len(nested)
        self._total -= own
        self._markup -= own - (_picture_chars(body) - _picture_chars(nested))
        return body


def _last_retries(items: list[Item]) -> slice | None:
    """Where the retries are that nothing but notes followed."""
    start = end = len(items)
    for index, item in reversed(list(enumerate(items))):
        if not isinstance(item, Note) or (item.kind != "retry" and start < end):
            break
        start = index
        if item.kind != "retry":
            end = index
    return slice(start, end) if start < end else None


def _picture_chars(body: str) -> int:
    return sum(piece.find('"') for piece in body.split('<img src="')[1:])
