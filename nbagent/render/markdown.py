"""A model's Markdown as HTML that runs nothing and fetches nothing."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from nbagent.render import mathml, maths
from nbagent.render.elements import LINE, code, code_box, escape, literal, pre, remark
from nbagent.render.formats import clip, visible
from nbagent.render.highlight import highlight
from nbagent.wording import plural

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_core import StateCore
    from markdown_it.token import Token

MAX_CHARS = 200_000

_LINE_BREAK = re.compile(r"<br ?/?>|</br>", re.IGNORECASE)
_WEB_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_HEADING_SIZES = {"h1": "1.4em", "h2": "1.25em", "h3": "1.1em"}


def markdown(text: str, *, standalone: bool = False) -> str:
    """CommonMark with tables, highlighted code and maths. HTML stays text, and images become links.

    A `standalone` page has no front end to typeset its formulas, so they become MathML.
    """
    shown = text[:MAX_CHARS]
    # A short source can ask for a vast page, by leaving table cells out or by repeating a long link.
    fits = _most_cells(shown) <= 20_000 + len(shown) // 2
    body = _parser(standalone).render(visible(shown)) if fits else None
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


def _break_lines_in_cells(state: StateCore) -> None:
    """A table's cell is one line of source, so `<br>` is the only way to break a line there."""
    for opening, content in itertools.pairwise(state.tokens):
        if opening.type in ("th_open", "td_open") and content.children and "<" in content.content:
            content.children = [piece for child in content.children for piece in _split_at_breaks(child)]


def _split_at_breaks(token: Token) -> Iterator[Token]:
    if token.type != "text":
        yield token
        return
    for index, line in enumerate(_LINE_BREAK.split(token.content)):
        if index:
            yield token.copy(type="hardbreak", tag="br", content="")
        yield token.copy(content=line)


_RULES: dict[str, Callable[[Token], str]] = {
    "text": lambda token: escape(token.content),
    "code_inline": lambda token: code(token.content),
    "code_block": _code_block,
    "fence": _code_block,
    "image": _image,
    "link_open": lambda token: _link(str(token.attrs["href"])),
    "heading_open": _heading,
    "paragraph_open": lambda token: "" if token.hidden else '<p style="margin:8px 0">',
    "table_open": lambda _: '<table style="margin:8px 0;border-collapse:collapse;font-size:13px">',
    "th_open": _cell,
    "td_open": _cell,
}


@functools.cache
def _parser(standalone: bool) -> MarkdownIt:
    from markdown_it import MarkdownIt

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return len(url) <= 2000 and bool(_WEB_LINK.match(url))

    formula = mathml.formula if standalone else maths.formula
    rules = dict(_RULES)
    rules["maths"] = lambda token: formula(token.content, display=token.meta["display"])

    def render(_: object, tokens: Sequence[Token], index: int, *__: object) -> str:
        return rules[tokens[index].type](tokens[index])

    # Models break lines where they mean to, as in a poem or an address.
    parser = Parser("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.inline.ruler.before("escape", "maths", maths.inline_rule)
    parser.block.ruler.before(
        "table", "maths", maths.block_rule, {"alt": ["paragraph", "list", "blockquote"]}
    )
    # Until text is joined, an escaped bracket is a token of its own, and so makes no tag.
    parser.core.ruler.before("text_join", "cell_breaks", _break_lines_in_cells)
    for name in rules:
        parser.add_render_rule(name, render)
    # The rules are compiled at first use, which is not safe from two threads at once.
    parser.render("a\n*b*")
    return parser
