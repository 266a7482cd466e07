"""A notebook output of ours: plain text, which nbval compares, and HTML, which people see."""

from __future__ import annotations

from typing import NamedTuple

from nbagent.messages import Json
from nbagent.models.keys import masked
from nbagent.render.elements import root
from nbagent.render.formats import visible

FORMAT_VERSION = 1


class View(NamedTuple):
    """One thing in three forms. Only `text` is the same on every run: no costs, addresses or ids."""

    text: str
    html: str
    terminal: str


def plain(text: str) -> str:
    """Text fit for a cell or a terminal: with known keys masked, and control characters spelled out."""
    return visible(masked(text))


def output(text: str | None = None, html: str | None = None, **metadata: object) -> tuple[Json, Json]:
    """The data and the metadata. The latter marks it as ours, so that nbval skips the HTML."""
    data = {}
    if text is not None:
        data["text/plain"] = plain(text)
    if html is not None:
        data["text/html"] = root(html)
    return data, {"nbagent": {"version": FORMAT_VERSION, **metadata}}
