"""A conversation as a document of its own, in HTML or Markdown. Neither runs or fetches anything."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nbagent.messages import Image, Message, Opaque, Reasoning, ToolCall, ToolResult
from nbagent.render import displays, elements, formats
from nbagent.render.elements import escape, label, pre
from nbagent.render.formats import one_line, visible
from nbagent.render.markdown import MAX_CHARS, markdown
from nbagent.render.outline import Item, Prose, turn_items
from nbagent.results import Turn
from nbagent.usage import Usage
from nbagent.wording import fenced, plural

# What could open HTML, a link, an image, code or maths. A code span that holds none of it is left alone.
_ACTIVE = re.compile(r"(?<!`)`[^`<&\[\\$\n]+`(?!`)|[<&\[\\$`]|~(?=~~)|^([ >]*)#{1,3}(?= )", re.MULTILINE)
_ENTITIES = {"<": "&lt;", "&": "&amp;"}


class Entry(NamedTuple):
    """A message, and for a reply the model that wrote it, where that is known."""

    message: Message
    model: str | None = None


class _Call(NamedTuple):
    call: ToolCall
    result: ToolResult | None


class _Speaker(NamedTuple):
    name: str


def as_html(title: str, system: str, entries: Sequence[Entry], stamp: str) -> str:
    """`stamp` is our own text, for a comment at the top."""
    body = [f'<h1 style="font-size:1.4em">{escape(title)}</h1>']
    if system:
        body.append(elements.details("System prompt", pre(system)))
    for item in _items(entries):
        if isinstance(item, _Speaker):
            body.append(f'<div style="margin-top:18px">{label(item.name)}</div>')
        elif isinstance(item, Message):
            text = f'<div style="white-space:pre-wrap">{escape(item.text)}</div>'
            body.append(elements.banner(text + _pictures(item.images), "blue"))
        elif isinstance(item, _Call):
            body.append(_card(item))
        elif isinstance(item, Opaque):
            body.append(
                elements.card(escape(f"{one_line(item.name)}, run by the provider"), pre(item.detail))
            )
        elif isinstance(item, Reasoning):
            body.append(elements.details("Reasoning", pre(item.text)))
        elif isinstance(item, Prose):
            body.append(markdown(item.text) if len(item.text) <= MAX_CHARS else pre(item.text))
    return elements.page(title, "\n".join(body)).replace("\n", f"\n<!-- {stamp} -->\n", 1)


def as_markdown(title: str, system: str, entries: Sequence[Entry], stamp: str) -> str:
    """A model's emphasis, lists, tables and code stay. Its HTML, links and images become text."""
    blocks = [f"[//]: # ({stamp})", f"# {_line(title)}"]
    if system:
        blocks += ["## System prompt", _fenced(system)]
    for item in _items(entries):
        if isinstance(item, _Speaker):
            blocks.append(f"## {_line(item.name)}")
        elif isinstance(item, Message):
            blocks += [_prose(item.text), _omitted(item.images)]
        elif isinstance(item, _Call):
            blocks += [f"**Call:** {_line(item.call.name)}", _fenced(item.call.arguments, "json")]
            blocks.append(f"**{_heading(item.result)}**")
            blocks += [_fenced(item.result.text), _omitted(item.result.images)] if item.result else []
        elif isinstance(item, Opaque):
            blocks += [f"**Run by the provider:** {_line(item.name)}", _fenced(item.detail)]
        elif isinstance(item, Reasoning):
            blocks += ["**Reasoning**", _fenced(item.text)]
        elif isinstance(item, Prose):
            blocks.append(_prose(item.text))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _items(entries: Sequence[Entry]) -> Iterator[_Speaker | Message | _Call | Item]:
    speaker = ""
    for index, (message, model) in enumerate(entries):
        if message.role == "tool":
            continue
        name = f"Assistant ({one_line(model)})" if model else "Assistant"
        if message.role == "user":
            name = "User"
        if name != speaker or message.role == "user":
            yield _Speaker(speaker := name)
        if message.role == "user":
            yield message
            continue
        yield from turn_items(Turn(message, Usage(), ""))
        following = entries[index + 1 : index + 1 + len(message.calls)]
        results = {result.call_id: result for each in following for result in each.message.results}
        yield from (_Call(call, results.get(call.id)) for call in message.calls)


def _heading(result: ToolResult | None) -> str:
    if result is None:
        return "No result"
    return "Error" if result.is_error else "Result"


def _card(item: _Call) -> str:
    call, result = item
    mark = elements.coloured("?", "amber") if result is None else elements.tick(not result.is_error)
    arguments = ", ".join(f"{name}={formats.value(value)}" for name, value in call.args.items())
    line = f"({one_line(arguments, 60)})" + (f" → {one_line(result.text, 50)}" if result else "")
    line = f"<b>{escape(one_line(call.name))}</b>{escape(line)}"
    heading = f'{mark} <span style="{elements.MONO};font-size:12px">{line}</span>'
    body = label("Arguments") + pre(call.arguments) + label(_heading(result))
    body += pre(result.text) + _pictures(result.images) if result else ""
    return elements.card(heading, body, open=bool(result and result.images))


def _pictures(images: Sequence[Image]) -> str:
    shown = (each for each in images if each.media_type in displays.IMAGE_TYPES)
    return "".join(displays.display({each.media_type: each.data}) for each in shown)


def _omitted(images: Sequence[Image]) -> str:
    return f"*({plural(len(images), 'image')} left out)*" if images else ""


def _prose(text: str) -> str:
    """Code blocks are fenced anew and the rest is escaped, so no renderer can take one for the other."""
    from markdown_it import MarkdownIt

    lines = visible(text).split("\n")
    blocks, start = [], 0
    for token in MarkdownIt("commonmark", {"html": False}).parse("\n".join(lines)):
        if token.type in ("fence", "code_block") and token.map:
            language = re.match(r"[A-Za-z0-9+#-]*", token.info.strip())
            blocks.append(_inert("\n".join(lines[start : token.map[0]])))
            blocks.append(_fenced(token.content.removesuffix("\n"), language[0] if language else ""))
            start = token.map[1]
    blocks.append(_inert("\n".join(lines[start:])))
    return "\n\n".join(block.strip("\n") for block in blocks if block.strip())


def _inert(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        if match[0].endswith("#"):
            return f"{match[1]}####"  # The levels above say who speaks.
        return match[0] if len(match[0]) > 1 else _ENTITIES.get(match[0], f"\\{match[0]}")

    return _ACTIVE.sub(escaped, text)


def _line(text: str) -> str:
    return re.sub(r"\*|(?<!\w)_|_(?!\w)", r"\\\g<0>", _inert(one_line(text, 200)))


def _fenced(text: str, language: str = "text") -> str:
    # Some viewers draw a diagram or a formula from a block that names one.
    language = "text" if language.lower() in ("mermaid", "math", "html", "svg", "geojson") else language
    return fenced(visible(text), language)
