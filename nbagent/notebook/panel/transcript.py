"""A conversation's exchanges as HTML, for the chat."""

from __future__ import annotations

import dataclasses

from nbagent.messages import Message, ToolCall, ToolResult
from nbagent.notebook.display.call_report import pictures, signature
from nbagent.notebook.widgets.buttons import so_far
from nbagent.render import html, rows, usage
from nbagent.render.elements import MONO, card, escape, label, pre, remark, tick
from nbagent.render.formats import clip, one_line
from nbagent.render.markdown import markdown
from nbagent.results import Note, RunResult, Step, ToolRecord


def bubble(prompt: Message, *, waiting: bool = False) -> str:
    text = escape(clip(prompt.text, rows.MAX_SECTION_CHARS))
    classes = "nba-prompt nba-waiting" if waiting else "nba-prompt"
    text += "".join(remark(f"Attached {file.label}.") for file in prompt.files)
    return f'<div class="{classes}">{text}{pictures(prompt.images)}</div>'


def for_trace(result: RunResult) -> RunResult:
    """A result with all that its trace shows, and none of the objects that its tools returned."""
    steps: list[Step] = []
    for step in result.steps:
        if isinstance(step, ToolRecord):
            nested = step.nested and for_trace(step.nested)
            steps.append(dataclasses.replace(step, value=None, expression=None, metadata={}, nested=nested))
        # What a cell follows or replaces is plain to see in a chat.
        elif not (isinstance(step, Note) and step.kind == "history"):
            steps.append(step)
    return dataclasses.replace(result, steps=steps, messages=[], continuation=None)


def exchange(messages: list[Message], result: RunResult | None) -> str:
    """A prompt and what followed. Without the run's `result`, times and what tools printed are not known."""
    asked = bubble(messages[0]) if messages[0].role == "user" else ""
    if result and result.pending:
        result = so_far(result)
    if result and result.tool_call_count == sum(message.role == "tool" for message in messages):
        return asked + html.Steps().run(result) + html.ending(result) + usage.summary(result)
    calls = {call.id: call for message in messages for call in message.calls}
    pieces = []
    for message in (messages[1:] if asked else messages)[-200:]:
        if message.role == "tool":
            pieces.append(_call(calls[message.results[0].call_id], message.results[0]))
        else:
            pieces.append(markdown(message.text))
    return asked + "".join(pieces) + (html.ending(result) if result else "")


def _call(call: ToolCall, result: ToolResult) -> str:
    mark = tick(not result.is_error)
    line = f"{signature(call, private=False, limit=60)} → {one_line(result.text, 40)}"
    body = label("Arguments") + pre(clip(call.arguments, rows.MAX_SECTION_CHARS))
    body += label("Result") + pre(clip(result.text, rows.MAX_SECTION_CHARS) or "(empty)")
    body += pictures(result.images)
    return card(f'{mark} <span style="{MONO};font-size:12px">{escape(line)}</span>', body)
