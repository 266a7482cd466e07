"""What a cell's source says of it: the prompts that it asks, and whether the model may see it."""

from __future__ import annotations

import contextlib
import re

from nbagent.errors import ConfigError
from nbagent.notebook.options import ASK, parse

HIDDEN_TAG = "nbagent-hide"

_LEADING = re.compile(r"(?:[ \t]*(?:#.*)?\r?\n)*")
_HIDING_COMMENT = re.compile(rf"^[ \t]*(?:#+|<!--)[ \t]*{HIDDEN_TAG}\b", re.M)
_ASKING_LINE = re.compile(r"^[ \t]*%agent[ \t]+(?:ask|fix)\b(.*)\n?", re.M)
_OURS = re.compile(
    r"\s*(?:#.*\n\s*)*(?:%%?agent(?!_tools)|%(?:re)?load_ext nbagent|get_ipython\(\)\.run_\w+\('agent')"
)


def without_leading_comments(source: str) -> str:
    return _LEADING.sub("", source, count=1)


def is_users_code(source: str) -> bool:
    return bool(source.strip()) and not _OURS.match(source)


def has_hiding_comment(source: str) -> bool:
    """The comment does what the tag does, also where a client shows the kernel no tags."""
    return HIDDEN_TAG in source and bool(_HIDING_COMMENT.search(source))


def typed_prompts(source: str) -> list[str]:
    """The prompts of a code cell as they are typed, with nothing filled in."""
    if whole := _as_cell_magic(source):
        return [tidied(f"{_prose(whole[0])}\n{whole[1]}")]
    return [tidied(_prose(line)) for line in _ASKING_LINE.findall(source)]


def without_prompts(source: str) -> str:
    return "" if _as_cell_magic(source) else _ASKING_LINE.sub("", source)


def tidied(prompt: str) -> str:
    return prompt.replace("\r\n", "\n").strip("\n").rstrip()


def _as_cell_magic(source: str) -> tuple[str, str] | None:
    """What follows `%%agent` on its line, and the body."""
    head, _, body = without_leading_comments(source).partition("\n")
    return (head.strip().removeprefix("%%agent"), body) if head.split()[:1] == ["%%agent"] else None


def _prose(line: str) -> str:
    with contextlib.suppress(ConfigError):
        return parse(line, ASK, prose=True).text
    return ""
