"""A conversation as a document of its own, in HTML or Markdown. Neither runs or fetches anything."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from nbagent.history.records import Node
from nbagent.messages import Attachment, Image, Message, Opaque, Reasoning, ToolCall, ToolResult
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


def as_html(title: str, system: str, nodes: Sequence[Node], stamp: str) -> str:
    """A whole page. `stamp` goes unescaped into a comment at the top, so it must be our own text."""
    body = [f'<h1 style="font-size:1.4em">{escape(title)}</h1>']
    if system:
        body.append(elements.details("System prompt", pre(system)))
    for item in _items(nodes):
        match item:
            case str(speaker):
                body.append(f'<div style="margin-top:18px">{label(speaker)}</div>')
            case Message():
                text = f'<div style="white-space:pre-wrap">{escape(item.text)}</div>'
                body.append(elements.banner(text + _pictures(item.images) + _files(item.files), "blue"))
            case (call, result):
                body.append(_card(call, result))
            case Opaque(name=name, detail=detail):
                body.append(elements.card(escape(f"{one_line(name)}, run by the provider"), pre(detail)))
            case Reasoning(text):
                body.append(elements.details("Reasoning", pre(text)))
            case Prose(text):
                body.append(markdown(text, standalone=True) if len(text) <= MAX_CHARS else pre(text))
    return elements.page(title, "\n".join(body)).replace("\n", f"\n<!-- {stamp} -->\n", 1)


def as_markdown(title: str, system: str, nodes: Sequence[Node], stamp: str) -> str:
    """A model's emphasis, lists, tables and code stay. Its HTML, links and images become text."""
    blocks = [f"[//]: # ({stamp})", f"# {_line(title)}"]
    if system:
        blocks += ["## System prompt", _fenced(system)]
    for item in _items(nodes):
        match item:
            case str(speaker):
                blocks.append(f"## {_line(speaker)}")
            case Message():
                blocks += [inert_markdown(item.text), _omitted(item.images), *map(_attached, item.files)]
            case (call, result):
                blocks += [f"**Call:** {_line(call.name)}", _fenced(call.arguments, "json")]
                blocks.append(f"**{_heading(result)}**")
                if result:
                    blocks += [_fenced(result.text), _omitted(result.images)]
            case Opaque(name=name, detail=detail):
                blocks += [f"**Run by the provider:** {_line(name)}", _fenced(detail)]
            case Reasoning(text):
                blocks += ["**Reasoning**", _fenced(text)]
            case Prose(text):
                blocks.append(inert_markdown(text))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _items(nodes: Sequence[Node]) -> Iterator[str | Message | Item | tuple[ToolCall, ToolResult | None]]:
    """In reading order: each speaker's name, prompts, the parts of replies, and calls with their results."""
    speaker = ""
    for index, node in enumerate(nodes):
        message = node.message
        if message.role == "user":
            speaker = "User"
            yield from (speaker, message)
        elif message.role != "tool":
            name = f"Assistant ({one_line(node.model)})" if node.model else "Assistant"
            if name != speaker:
                yield (speaker := name)
            yield from turn_items(Turn(message, Usage(), ""))
            after = nodes[index + 1 : index + 1 + len(message.calls)]
            results = {result.call_id: result for each in after for result in each.message.results}
            yield from ((call, results.get(call.id)) for call in message.calls)


def _heading(result: ToolResult | None) -> str:
    if result is None:
        return "No result"
    return "Error" if result.is_error else "Result"


def _card(call: ToolCall, result: ToolResult | None) -> str:
    mark = elements.coloured("?", "amber") if result is None else elements.tick(not result.is_error)
    arguments = ", ".join(f"{name}={formats.value(value)}" for name, value in call.args.items())
    line = f"({one_line(arguments, 60)})"
    body = label("Arguments") + pre(call.arguments) + label(_heading(result))
    if result:
        line += f" → {one_line(result.text, 50)}"
        body += pre(result.text) + _pictures(result.images)
    line = f"<b>{escape(one_line(call.name))}</b>{escape(line)}"
    heading = f'{mark} <span style="{elements.MONO};font-size:12px">{line}</span>'
    return elements.card(heading, body, open=bool(result and result.images))


def _pictures(images: Sequence[Image]) -> str:
    shown = (each for each in images if each.media_type in displays.IMAGE_TYPES)
    return "".join(displays.display({each.media_type: each.data}) for each in shown)


def _files(files: Sequence[Attachment]) -> str:
    return "".join(elements.remark(f"Attached {file.label}.") for file in files)


def _attached(file: Attachment) -> str:
    return f"*Attached {_line(file.label)}.*"


def _omitted(images: Sequence[Image]) -> str:
    return f"*({plural(len(images), 'image')} left out)*" if images else ""


def inert_markdown(text: str) -> str:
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
            return f"{match[1]}####"  # The three higher levels are kept for our own headings.
        return match[0] if len(match[0]) > 1 else _ENTITIES.get(match[0], f"\\{match[0]}")

    return _ACTIVE.sub(escaped, text)


def _line(text: str) -> str:
    return re.sub(r"\*|(?<!\w)_|_(?!\w)", r"\\\g<0>", _inert(one_line(text, 200)))


def _fenced(text: str, language: str = "text") -> str:
    # Some viewers draw a diagram or a formula from a block that names one.
    language = "text" if language.lower() in ("mermaid", "math", "html", "svg", "geojson") else language
    return fenced(visible(text), language)
