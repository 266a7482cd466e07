"""Cells as a notebook's file has them, and the marks that keep one from any model."""

from __future__ import annotations

import re
from typing import Any

from nbagent.messages import Json

HIDDEN_TAG = "nbagent-hide"

_HIDING_COMMENT = re.compile(rf"^[ \t]*(?:#+|<!--)[ \t]*{HIDDEN_TAG}\b", re.M)


def is_tagged(cell: Json) -> bool:
    return HIDDEN_TAG in (cell.get("metadata", {}).get("tags") or ())


def has_hiding_comment(source: str) -> bool:
    """The comment does what the tag does, also where a client shows the kernel no tags."""
    return HIDDEN_TAG in source and bool(_HIDING_COMMENT.search(source))


def joined(text: Any) -> str:
    """A notebook file may hold a text as a list of lines."""
    return "".join(text) if isinstance(text, list) else str(text or "")
