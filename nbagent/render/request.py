"""A request as it is sent: its size by part, its content, and what changed since the one before."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nbagent.errors import AgentError
from nbagent.history.surroundings import as_shown
from nbagent.messages import (
    Message,
    Part,
    dispatch,
    estimate_tokens,
)
from nbagent.models.base import Model, Request
from nbagent.models.catalog import names_of
from nbagent.models.keys import redact
from nbagent.render import elements, formats
from nbagent.render.formats import clip, number, one_line
from nbagent.render.highlight import highlight
from nbagent.render.outputs import View
from nbagent.render.text import cut, digest
from nbagent.wording import common_start, cut_mark, plural

MAX_LINES = 400
MAX_LINE_CHARS = 500
MAX_STRING_CHARS = 20_000
MAX_ITEMS = 200
MAX_WIRE_CHARS = 300_000
MAX_TOOL_ROWS = 100
# Beyond this many changed lines, matching them up could take minutes.
_MOST_MATCHED = 2000

_HEADERS = ("Part", "Tokens", "Share")
_ESTIMATE = "Tokens are estimated, at four characters each."


class SentRequest(NamedTuple):
    """A request that went to a model. `number` counts those of its conversation, from 1.

    `column` labels its run, if that was one of a comparison.
    """

    number: int
    model: Model
    request: Request
    column: str = ""


def view(
    title: str, model: Model, request: Request, previous: SentRequest | None, remarks: Sequence[str] = ()
) -> View:
    """Show a request, in bounded space however large it is. Of a private one, show only the sizes."""
    rows, steady = parts(request), parts(_without_cells(request))
    head = "\n".join([title, *remarks, formats.text_table(_HEADERS, steady, right=(1, 2)), _ESTIMATE])
    html = f"<div><b>{elements.escape(title)}</b></div>" + "".join(map(elements.remark, remarks))
    html += _size_table(rows) + elements.remark(_ESTIMATE)
    if request.private:
        hidden = "It is private, so its content is not shown."
        return View(f"{head}\n{hidden}", html + elements.remark(hidden), f"{head}\n{hidden}")

    lines = outline(model, request)
    summary, changes = _changes(previous, lines)
    if cells := as_shown(request.messages):
        html += elements.card("From the notebook", elements.pre(cells), open=True)
    exact, about = _exact(model, request)
    if changes:
        html += elements.card(elements.escape(summary), _code(changes, "diff"), open=True)
    else:
        html += elements.remark(summary)
    content = _bounded(lines)
    html += elements.card("As text", elements.pre(content), open=not changes)
    html += elements.card(elements.escape(about), _code(exact, "json"))
    tail = "\n".join(filter(None, [summary, changes]))
    return View(f"{head}\n\n{content}\n\n{tail}", html, f"{head}\n\n{about}:\n{exact}\n\n{tail}")


def parts(request: Request) -> list[tuple[str, str, str]]:
    """Rows of a part, its estimated tokens and its share. The last is the total."""
    system = request.messages[:1] if request.system else []
    history = _without_cells(request).messages[len(system) :]
    prompt = history[-1:] if history and history[-1].role == "user" else []
    history = history[: len(history) - len(prompt)]
    listed, others = request.tools[:MAX_TOOL_ROWS], request.tools[MAX_TOOL_ROWS:]
    sizes = [("System", sum(each.chars for each in system))]
    sizes += [(f"Tool {each.name}", each.chars) for each in listed]
    if others:
        sizes.append((plural(len(others), "more tool"), sum(each.chars for each in others)))
    sizes.append((f"History ({plural(len(history), 'message')})", sum(each.chars for each in history)))
    if cells := sum(each.chars for each in request.messages if each.is_context):
        sizes.append(("Notebook", cells))
    sizes += [("Prompt", each.chars) for each in prompt]
    tokens = [(name, estimate_tokens(chars)) for name, chars in sizes]
    total = sum(count for _, count in tokens)
    return [
        (name, number(count), f"{count / (total or 1):.0%}") for name, count in [*tokens, ("Total", total)]
    ]


def outline(model: Model, request: Request) -> list[str]:
    """The request as lines that are the same for every provider, and on every run of a notebook."""
    lines = [f"model: {steady_name(model)}"]
    for name, value in request.given_settings.items():
        lines.append(f"{name}: {value if name == 'tool_choice' else formats.value(value)}")
    for tool in request.tools:
        lines += _section(f"tool {tool.name}", [tool.description, formats.value(tool.parameters)])
    for message in _without_cells(request).messages:
        lines += _section(_speaker(message), list(_content(message)))
    return redact("\n".join(lines)).split("\n")


def _without_cells(request: Request) -> Request:
    """What can be seen of a notebook differs between an editor and nbval, so the text leaves it out."""
    return dataclasses.replace(request, messages=[each for each in request.messages if not each.is_context])


def steady_name(model: Model) -> str:
    """The name that it was asked for by. The default model takes on another once its weights load."""
    return one_line(names_of(model)[0])


def _speaker(message: Message) -> str:
    if not message.results:
        return message.role
    result = message.results[0]
    return f"{'error from' if result.is_error else 'result of'} {one_line(result.name)}"


def _content(message: Message) -> Iterator[str]:
    for part in message.parts:
        yield dispatch(
            part,
            text=lambda text: text.text,
            image=lambda _: "",  # Listed below, with those of a result.
            attachment=lambda _: "",
            call=lambda call: f"→ {call.name}({call.arguments})",
            result=lambda result: result.text,
            reasoning=lambda _: "[reasoning]",
            opaque=lambda opaque: f"[{opaque.name or 'provider data'}]",
        )
    yield from (f"[{image.media_type}]" for image in message.images)
    yield from (f"[{file.label}]\n{file.text}" for file in message.files)


def _section(heading: str, pieces: list[str]) -> list[str]:
    text = "\n".join(filter(None, pieces)).replace("\r\n", "\n")
    return [f"{heading}:", *(f"  {line}" for line in text.split("\n") if text)]


def _changes(previous: SentRequest | None, lines: list[str]) -> tuple[str, str]:
    """A sentence about what changed, and the diff."""
    if previous is None:
        return "There is no earlier request to compare with.", ""
    diff = _diff(outline(previous.model, previous.request), lines)
    if not diff:
        return f"Its text is the same as that of request {previous.number}.", ""
    added, removed = (sum(1 for line in diff if line.startswith(mark)) for mark in "+-")
    summary = f"Since request {previous.number}: {plural(added, 'line')} added, {removed:,} removed"
    return summary, _bounded(diff)


def _diff(old: list[str], new: list[str]) -> list[str]:
    start = common_start(old, new)
    if start == len(old) == len(new):
        return []
    end = common_start(old[start:][::-1], new[start:][::-1])
    if len(old) + len(new) - 2 * (start + end) > _MOST_MATCHED:
        gone, come = old[start : len(old) - end], new[start : len(new) - end]
        return [*(f"-{line}" for line in gone), *(f"+{line}" for line in come)]
    start, end = max(0, start - 2), max(0, end - 2)
    lines = difflib.unified_diff(old[start : len(old) - end], new[start : len(new) - end], n=2, lineterm="")
    return [" …" if line.startswith("@@") else line for line in list(lines)[3:]]


def _bounded(lines: list[str]) -> str:
    """Whatever is cut leaves a digest, so that nbval still sees a change in it."""
    half = MAX_LINES // 2
    if len(lines) > MAX_LINES + 1:
        middle = "\n".join(cut(line, MAX_LINE_CHARS) for line in lines[half:-half])
        mark = f"… {plural(len(lines) - MAX_LINES, 'more line')}, {digest(middle)}"
        lines = [*lines[:half], mark, *lines[-half:]]
    # A short request has room for its paragraphs whole.
    room = MAX_LINES * MAX_LINE_CHARS // len(lines)
    return "\n".join(cut(line, min(room, 8 * MAX_LINE_CHARS)).rstrip() for line in lines)


def _exact(model: Model, request: Request) -> tuple[str, str]:
    """The request as JSON, and a heading that says which form it is in."""
    wire = getattr(model, "wire", None)
    try:
        sent = wire(request) if wire else _neutral(request)
        about = "As sent, without credentials" if wire else "As the model object gets it"
    except AgentError as error:
        sent, about = _neutral(request), f"Not in the provider's form: {one_line(redact(str(error)), 200)}"
    cuts: list[str] = []
    text = formats.value(_shortened(sent, cuts), indent=2)
    if cuts or len(text) > MAX_WIRE_CHARS:
        about += " (long parts are cut)"
    return clip(text, MAX_WIRE_CHARS), about


def _neutral(request: Request) -> dict[str, object]:
    def part(each: object) -> object:
        if isinstance(each, tuple):
            return [part(item) for item in each]
        if not isinstance(each, Part):
            return each
        names = ("type", *(field.name for field in dataclasses.fields(each) if field.compare))
        return {name: part(value) for name in names if (value := getattr(each, name))}

    return {
        "messages": [{"role": each.role, "parts": part(each.as_sent().parts)} for each in request.messages],
        "tools": [
            {"name": each.name, "description": each.description, "parameters": each.parameters}
            for each in request.tools
        ],
        "tool_choice": request.tool_choice,
        **request.given_settings,
    }


def _shortened(value: object, cuts: list[str]) -> object:
    """JSON data with keys masked, and long strings and lists cut. `cuts` collects the marks."""
    if isinstance(value, dict):
        return {name: _shortened(item, cuts) for name, item in value.items()}
    if isinstance(value, list | tuple):
        if len(value) > MAX_ITEMS:
            cuts.append(f"… {plural(len(value) - MAX_ITEMS, 'item')} cut …")
            value = [*value[: MAX_ITEMS // 2], cuts[-1], *value[-MAX_ITEMS // 2 :]]
        return [_shortened(item, cuts) for item in value]
    if not isinstance(value, str):
        return value
    text = redact(value)
    # A long run with no space in it is a picture or a signature, which nobody reads.
    limit = MAX_STRING_CHARS if len(text) <= 2000 or " " in text[:2000] else 200
    if len(text) > limit:
        cuts.append(cut_mark(len(text) - limit))
    return clip(text, limit)


def _size_table(rows: list[tuple[str, str, str]]) -> str:
    def bar(share: str) -> elements.Html:
        colour = elements.COLOURS["blue"]
        style = f"height:8px;width:{int(share[:-1]) * 1.6:.0f}px;background-color:rgba({colour},0.6)"
        return elements.Html(f'<div style="{style}"></div>')

    total = elements.bold_row((*rows[-1], ""))
    return elements.table((*_HEADERS, ""), [*((*row, bar(row[2])) for row in rows[:-1]), total], right=(1, 2))


def _code(text: str, language: str) -> str:
    return elements.code_box(highlight(text, language), scroll=True)
