"""Cases, and the templates that their columns fill."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from nbagent.errors import ConfigError, did_you_mean
from nbagent.limits import MAX_FILE_CHARS
from nbagent.messages import Message
from nbagent.tools.attachments.file import File
from nbagent.tools.previews import Presented, present
from nbagent.tools.previews.kinds import Presentable
from nbagent.tools.prompting import prompt_message, several, with_values

_PLACEHOLDER = re.compile(r"\{\{([^\W\d][\w -]*)\}\}|\{([^{}\n]+)\}")
_NAME = re.compile(r"[^\W\d]\w*(?:[ -]\w+)*")
_PREVIEW_CHARS = 20_000


class Case(dict[str, Any]):
    """One case's columns. A column that is not found as written is looked for in any capitalisation.

    One that `is_kept` from a conversation is asked after its `history`, and may lack some expectations.
    If it `is_as_said`, nobody chose them: its `expected` is the whole answer that was given.
    `folder` holds the file that it was read from.
    """

    is_kept = False
    is_as_said = False
    is_private = False
    folder: Path | None = None

    def copy(self) -> Case:
        twin = type(self)(self)
        vars(twin).update(vars(self))
        return twin

    def with_columns(self, own: Mapping[str, Any]) -> Case:
        """With a turn's own columns, in place of any by those names."""
        taken = {name.casefold() for name in own}
        return Case({name: each for name, each in self.items() if name.casefold() not in taken}, **own)

    def __missing__(self, key: str) -> Any:
        found = [name for name in self if name.casefold() == str(key).casefold()]
        if len(found) != 1:
            raise KeyError(key)
        return self[found[0]]

    def get(self, key: str, default: Any = None) -> Any:
        try:
            return self[key]
        except KeyError:
            return default

    def has(self, column: str) -> bool:
        return self.get(column, self) is not self


class Watched(Case):
    """Notes the columns that a check or a prompt looks for, since those tell which turns it is about."""

    sought: set[str]

    @classmethod
    def of(cls, case: Mapping[str, Any]) -> Watched:
        watched = cls(case)
        watched.sought = set()
        return watched

    def __getitem__(self, key: str) -> Any:
        self.sought.add(str(key).casefold())
        return super().__getitem__(key)


def prompt_value(case: Case, prompt: str | Callable[[Case], Any] | None) -> Any:
    """What the function gives, or the cell that is the whole prompt; `None` if text goes around cells."""
    if callable(prompt):
        return prompt(case)
    if prompt is None:
        return next(iter(case.values())) if len(case) == 1 else case.get("prompt")
    whole = _PLACEHOLDER.fullmatch(prompt.strip())
    return case.get(whole[2]) if whole and whole[2] else None


def prompt_for(
    case: Case, prompt: str | Callable[[Case], str | Message] | None, *, schemas_only: bool
) -> Message:
    """Without a template or a function, it is the column `prompt`, or the only column."""
    shown: list[Presented] = []
    if isinstance(value := prompt_value(case, prompt), Message) or callable(prompt):
        return prompt_message(value)
    if prompt is None and len(case) == 1:
        text = as_text(next(iter(case.values())), shown, schemas_only)
    elif prompt is None and not case.has("prompt"):
        raise ConfigError(f"It has no column 'prompt'. {_columns(case)} Name one with prompt='{{column}}'.")
    else:
        text = fill("{prompt}" if prompt is None else prompt, case, shown, schemas_only)
    return prompt_message(with_values(text, shown))


def fill(template: str, case: Case, shown: list[Presented] | None = None, schemas_only: bool = False) -> str:
    """Put in each `{column}`, in code blocks too. `{{word}}` gives `{word}`; other braces stay as typed."""

    def replace(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return f"{{{escaped}}}"
        if case.has(name):
            return as_text(case[name], shown, schemas_only)
        if not _NAME.fullmatch(name):
            return match[0]
        raise ConfigError(
            f"It has no column {name!r:.60}.{did_you_mean(name, case)} {_columns(case)} "
            f"For the braces themselves, write {{{match[0]:.60}}}."
        )

    return _PLACEHOLDER.sub(replace, template)


def columns_in(template: str) -> list[str]:
    return [name for _, name in _PLACEHOLDER.findall(template) if name]


def names_a_column(template: str, case: Case) -> bool:
    return any(map(case.has, columns_in(template)))


def as_text(value: Any, shown: list[Presented] | None = None, schemas_only: bool = False) -> str:
    """A cell as text; an empty one as nothing. What may bring pictures or files is added to `shown`."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # pandas makes floats of a column of integers that has a gap.
    if isinstance(value, str | int | float):
        return str(value)
    room = MAX_FILE_CHARS if isinstance(value, Presentable) else _PREVIEW_CHARS
    presented = present(value, max_chars=room, schemas_only=schemas_only)
    if shown is not None:
        shown.append(presented)
    return presented.text


class Files:
    """The files of each case, from `files=`: a column's name, or the files for all. Each is read once."""

    def __init__(self, given: object) -> None:
        self._given = given
        self._read: dict[object, File] = {}

    def of(self, case: Case) -> list[File]:
        given = self._given
        if given is None:  # Nothing that a case has always held begins to be sent.
            return [each for each in several(case.get("files")) if isinstance(each, File)]
        if isinstance(given, str) and (case.has(given) or not Path(given).suffix):
            given = case.get(given)
            given = given.split(";") if isinstance(given, str) else given
        named = (each.strip() if isinstance(each, str) else each for each in several(given))
        return [self._file(each, case.folder) for each in named if each]

    def _file(self, given: Any, folder: Path | None) -> File:
        if isinstance(given, File):
            return given
        if folder and isinstance(given, str) and (folder / given).exists():
            given = os.path.relpath(folder / given)
        if given not in self._read:
            self._read[given] = File(given)
        return self._read[given]


def check_column(option: str, name: object, cases: list[Case]) -> None:
    if not isinstance(name, str | None):
        raise ConfigError(f"{option}= takes the name of a column, not {name!r:.60}.")
    if name is not None and not any(case.has(name) for case in cases):
        raise ConfigError(
            f"{option}= names no column: {name!r:.60}.{did_you_mean(name, cases[0])} {_columns(cases[0])}"
        )


def _columns(case: Case) -> str:
    return f"Its columns are {', '.join(map(repr, case)):.300}."
