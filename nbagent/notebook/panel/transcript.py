"""A conversation's turns as HTML, for the chat."""

from __future__ import annotations

import dataclasses

from nbagent.messages import Message, ToolCall, ToolResult
from nbagent.notebook.display.call_report import signature
from nbagent.notebook.widgets.buttons import so_far
from nbagent.render import displays, html, rows, usage
from nbagent.render.elements import MONO, banner, card, escape, label, pre, tick
from nbagent.render.formats import clip, one_line
from nbagent.render.markdown import markdown
from nbagent.results import Note, Pending, RunResult, ToolRecord


def bubble(prompt: Message) -> str:
    pictures = "".join(displays.image(each.media_type, each.data) for each in prompt.images)
    return f'<div class="nba-prompt">{escape(clip(prompt.text, rows.MAX_SECTION_CHARS))}{pictures}</div>'


def request(pending: Pending, private: bool) -> str:
    """What a run waits for, in full."""
    headline = RunResult(status="pending", pending=pending).reason
    return banner(f"<b>{escape(headline)}</b>{html.pending_request(pending, private)}")


def keepsake(result: RunResult) -> RunResult:
    """A result with all that its trace shows, and none of the objects that its tools returned."""
    steps = [
        dataclasses.replace(step, value=None, metadata={}, nested=step.nested and keepsake(step.nested))
        if isinstance(step, ToolRecord)
        else step
        for step in result.steps
        # What a cell follows or replaces is plain to see in a chat.
        if not (isinstance(step, Note) and step.kind == "history")
    ]
    return dataclasses.replace(result, steps=steps, messages=[], continuation=None)


def turn(messages: list[Message], result: RunResult | None) -> str:
    """A prompt and what followed. Without the run's `result`, times and what tools printed are not known."""
    asked = bubble(messages[0]) if messages[0].role == "user" else ""
    if result and result.pending:
        result = so_far(result)
    if result and result.tool_call_count == sum(message.role == "tool" for message in messages):
        return asked + html.Steps().run(result) + html.ending(result) + usage.summary(result)
    calls = {call.id: call for message in messages for call in message.calls}
    pieces = [
        _call(calls[message.results[0].call_id], message.results[0])
        if message.role == "tool"
        else markdown(message.text)
        for message in (messages[1:] if asked else messages)[-200:]
    ]
    return asked + "".join(pieces)


def _call(call: ToolCall, result: ToolResult) -> str:
    mark = tick(not result.is_error)
    line = f"{signature(call, private=False, limit=60)} → {one_line(result.text, 40)}"
    body = label("Arguments") + pre(clip(call.arguments, rows.MAX_SECTION_CHARS))
    body += label("Result") + pre(clip(result.text, rows.MAX_SECTION_CHARS) or "(empty)")
    body += "".join(displays.image(each.media_type, each.data) for each in result.images)
    return card(f'{mark} <span style="{MONO};font-size:12px">{escape(line)}</span>', body)
