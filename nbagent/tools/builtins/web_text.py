"""A web page as plain text, with its headings, lists, tables and links. It runs under `bounded`."""

from __future__ import annotations

import contextlib
import re
from html import unescape
from html.parser import HTMLParser
from urllib.parse import urljoin

_UNSEEN = {"script", "style", "template", "svg"}
_BLOCK = re.compile(r"p|div|br|hr|tr|li|d[ltd]|[uo]l|h[1-6]|pre|table|title|section|article|blockquote")
_STARTS = {"li": "- ", "td": " | ", "th": " | ", **{f"h{level}": "#" * level + " " for level in range(1, 7)}}


def html_to_text(html: str, url: str) -> str:
    reader = _Reader(url)
    reader.feed(html)
    # What is left starts with a tag that never ends, as in "if a<b then", so it is text. The parser's
    # own `close` would search the rest again from each "<", which takes quadratic time.
    reader.handle_data(unescape(reader.rawdata))
    return "\n".join(line.rstrip() for line in "".join(reader.pieces).split("\n") if line.strip())


class _Reader(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.url = url
        self.pieces = ["\n"]
        self.unseen = 0
        self.verbatim = False
        self.link = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _UNSEEN:
            self.unseen += 1
        if tag == "pre":
            self.verbatim = True
        if _BLOCK.fullmatch(tag):
            self.pieces.append("\n")
        if tag in _STARTS:
            self._add(_STARTS[tag])
        if tag == "a" and (href := dict(attrs).get("href")) and not href.startswith("#"):
            with contextlib.suppress(ValueError):
                self.link = urljoin(self.url, href)

    def handle_endtag(self, tag: str) -> None:
        if tag in _UNSEEN and self.unseen:
            self.unseen -= 1
        if tag == "pre":
            self.verbatim = False
        if _BLOCK.fullmatch(tag):
            self.pieces.append("\n")
        if tag == "a":
            self._add(f" ({self.link})" if self.link.startswith(("http:", "https:")) else "")
            self.link = ""

    def handle_data(self, data: str) -> None:
        self._add(data if self.verbatim else re.sub(r"\s+", " ", data))

    def _add(self, text: str) -> None:
        if not self.verbatim and self.pieces[-1].endswith(("\n", " ")):
            text = text.lstrip(" ")
        if text and not self.unseen:
            self.pieces.append(text)
