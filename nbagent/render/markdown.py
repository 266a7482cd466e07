"""A model's Markdown as HTML that runs nothing and fetches nothing."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from nbagent.render import maths
from nbagent.render.elements import LINE, code, code_box, escape, literal, pre, remark
from nbagent.render.formats import clip, visible
from nbagent.render.highlight import highlight
from nbagent.wording import plural

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_CHARS = 200_000

_WEB_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_HEADING_SIZES = {"h1": "1.4em", "h2": "1.25em", "h3": "1.1em"}


def markdown(text: str) -> str:
    """CommonMark with tables, highlighted code and maths. HTML stays text, and images become links."""
    shown = text[:MAX_CHARS]
    # A short source can ask for a vast page, by leaving table cells out or by repeating a long link.
    body = _parser().render(visible(shown)) if _most_cells(shown) <= 20_000 + len(shown) // 2 else None
    if body is None or len(body) > 20_000 + 40 * len(shown):
        body = pre(shown)
    if len(text) > MAX_CHARS:
        rest = text[MAX_CHARS:]
        body += remark(f"{plural(len(rest), 'more character')}, as plain text:") + pre(clip(rest, MAX_CHARS))
    return str(body)


def _most_cells(text: str) -> int:
    """At least as many cells as the text's tables have."""
    blocks = (block.split("\n") for block in text.split("\n\n") if "|" in block)
    return sum(len(lines) * max(line.count("|") for line in lines) for lines in blocks)


def _link(url: str) -> str:
    if not url:  # As in "[text]()", which would lead to the page itself.
        return "<a>"
    address = literal(url)
    return f'<a href="{address}" title="{address}" target="_blank" rel="noopener noreferrer nofollow">'


def _image(token: Token) -> str:
    text = f"[image: {token.content}]" if token.content else "[image]"
    return f"{_link(str(token.attrs['src']))}{escape(text)}</a>"


def _code_block(token: Token) -> str:
    language = token.info.split(maxsplit=1)[0] if token.info.strip() else ""
    return code_box(highlight(token.content.removesuffix("\n"), language))


def _cell(token: Token) -> str:
    align = token.attrs.get("style", "text-align:left")
    return f'<{token.tag} style="{align};padding:4px 10px;border-bottom:{LINE}">'


def _heading(token: Token) -> str:
    size = _HEADING_SIZES.get(token.tag, "1em")
    return f'<{token.tag} style="font-size:{size};font-weight:600;margin:12px 0 6px">'


_RULES: dict[str, Callable[[Token], str]] = {
    "text": lambda token: escape(token.content),
    "code_inline": lambda token: code(token.content),
    "code_block": _code_block,
    "fence": _code_block,
    "maths": lambda token: maths.formula(token.content, display=token.meta["display"]),
    "image": _image,
    "link_open": lambda token: _link(str(token.attrs["href"])),
    "heading_open": _heading,
    "paragraph_open": lambda token: "" if token.hidden else '<p style="margin:8px 0">',
    "table_open": lambda _: '<table style="margin:8px 0;border-collapse:collapse;font-size:13px">',
    "th_open": _cell,
    "td_open": _cell,
}


@functools.cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return len(url) <= 2000 and bool(_WEB_LINK.match(url))

    def render(_: object, tokens: Sequence[Token], index: int, *__: object) -> str:
        return _RULES[tokens[index].type](tokens[index])

    # Models break lines where they mean to, as in a poem or an address.
    parser = Parser("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.inline.ruler.before("escape", "maths", maths.inline_rule)
    parser.block.ruler.before(
        "table", "maths", maths.block_rule, {"alt": ["paragraph", "list", "blockquote"]}
    )
    for name in _RULES:
        parser.add_render_rule(name, render)
    # The rules are compiled at first use, which is not safe from two threads at once.
    parser.render("a\n*b*")
    return parser
