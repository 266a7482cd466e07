"""What a cell's source says of it: the prompts that it asks, and whether the model may see it."""

from __future__ import annotations

import contextlib
import re

from nbagent.errors import ConfigError
from nbagent.notebook.options import ASK, Parsed, parse

_LEADING = re.compile(r"(?:[ \t]*(?:#.*)?\r?\n)*")
_ASKING_LINE = re.compile(r"^[ \t]*%agent[ \t]+(?:ask|fix)\b(.*)\n?", re.M)
_OURS = re.compile(
    r"\s*(?:#.*\n\s*)*(?:%%?agent(?!_tools)|%(?:re)?load_ext nbagent|get_ipython\(\)\.run_\w+\('agent')"
)


def without_leading_comments(source: str) -> str:
    return _LEADING.sub("", source, count=1)


def is_users_code(source: str) -> bool:
    return bool(source.strip()) and not _OURS.match(source)


def typed_prompts(source: str) -> list[str]:
    """The prompts of a code cell as they are typed, with nothing filled in."""
    if whole := _as_cell_magic(source):
        return [tidied(f"{_parsed(whole[0]).text}\n{whole[1]}")]
    return [tidied(_parsed(line).text) for line in _ASKING_LINE.findall(source)]


def result_variables(source: str) -> list[str]:
    """For each prompt of a code cell, the variable that `-o` names; empty where there is none."""
    whole = _as_cell_magic(source)
    return [
        _parsed(line).get("output") or "" for line in ([whole[0]] if whole else _ASKING_LINE.findall(source))
    ]


def around_prompts(source: str) -> list[str]:
    """The code before, between and after the prompts that are in no block."""
    if _as_cell_magic(source):
        return ["", ""]
    stretches, start = [], 0
    for line in _ASKING_LINE.finditer(source):
        if line[0].startswith("%"):
            stretches.append(source[start : line.start()].strip("\n"))
            start = line.end()
    return [*stretches, source[start:].strip("\n")]


def is_only_prompt(source: str) -> bool:
    return _as_cell_magic(source) is not None


def without_prompts(source: str) -> str:
    return "" if _as_cell_magic(source) else _ASKING_LINE.sub("", source)


def tidied(prompt: str) -> str:
    return prompt.replace("\r\n", "\n").strip("\n").rstrip()


def _as_cell_magic(source: str) -> tuple[str, str] | None:
    """What follows `%%agent` on its line, and the body."""
    head, _, body = without_leading_comments(source).partition("\n")
    return (head.strip().removeprefix("%%agent"), body) if head.split()[:1] == ["%%agent"] else None


def _parsed(line: str) -> Parsed:
    with contextlib.suppress(ConfigError):
        return parse(line, ASK, prose=True)
    return parse("", ASK, prose=True)
