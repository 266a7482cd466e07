"""The options of the magics: one table for parsing, help and Tab completion."""

from __future__ import annotations

import io
import keyword
import math
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from nbagent.errors import ConfigError, did_you_mean
from nbagent.settings import DECLARED, declared


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)) or number < 0:
        raise ValueError
    return number


def _count(text: str) -> int:
    if (count := int(text)) < 0:
        raise ValueError
    return count


def _variable(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text):
        raise ValueError
    return text


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


_KINDS: dict[Callable[[str], object], str] = {
    _number: "a number, 0 or more",
    _count: "a whole number, 0 or more",
    _variable: "a variable's name",
}


@dataclass(frozen=True, slots=True)
class Option:
    """`name` is the long form. Without a `value` it is a switch; with `many`, its values form a list."""

    name: str
    short: str
    value: str
    help: str
    kind: Callable[[str], object] = str
    many: bool = False

    @property
    def flags(self) -> tuple[str, ...]:
        return (f"-{self.short}", f"--{self.name}") if self.short else (f"--{self.name}",)

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")


CONVERSATION = Option("conversation", "c", "NAME", "The conversation to use.")
OUTPUT = Option("output", "o", "VARIABLE", "Store the RunResult.", _variable)
BASE_URL = Option("base-url", "", "URL", "The model's server.")
MODEL = Option("model", "m", "MODEL", "provider:model, or a variable. Give several to compare.", many=True)
NO_WAIT = Option("no-wait", "", "", "Leave approvals pending in place of asking.")

IMPROVE = (
    Option("checks", "", "A,B", "Variables that hold checks, or one that holds a list.", _names, many=True),
    Option("writer", "", "MODEL", "The model that rewrites; by default, the one that is improved."),
    Option("max-runs", "", "N", "The most runs in all; 200 by default.", _count),
    Option("held-out", "", "N", "How many cases the search never sees, or which share.", _number),
    Option("only", "", "A,B", "Change only these: system, TOOL or TOOL.PARAMETER.", _names, many=True),
    Option("seed", "", "N", "Decides which cases are held out, and the search's path.", _count),
    Option("prompt", "", "TEMPLATE", "The prompt, with a {column} of the cases."),
    Option("stubs", "", "VARIABLE", "A dict of stand-ins for tools that must not really run."),
    Option("setup", "", "VARIABLE", "A function that makes fresh state for each run."),
    Option("results", "", "FILE", "Keep the runs here, to continue after a restart."),
    Option("share-traces", "", "", "Let the writer read private runs."),
    Option("model", "m", "MODEL", "The model or Agent to improve; by default, the kernel's."),
    Option("system", "s", "TEXT", "The system prompt to start from: text or {variable}."),
    Option("output", "o", "VARIABLE", "Store the Improvement.", _variable),
)

_READERS: dict[type | None, Callable[[str], object]] = {int: _count, float: _number}


def _flag_of(name: str) -> Option:
    setting = DECLARED[name]
    value = setting.flag if isinstance(setting.flag, str) else ""
    return Option(name.replace("_", "-"), "", value, setting.help, _READERS.get(setting.kind.plain, str))


# Each of these sets the `Agent` setting of the same name.
SETTINGS = tuple(map(_flag_of, declared(lambda each: each.flag)))

ASK = (
    MODEL,
    BASE_URL,
    Option("tools", "t", "F,G", 'Only these tools; -t "" for none.', _names, many=True),
    Option(
        "system",
        "s",
        "TEXT",
        "The system prompt: text, {variable} or @file. Give several to compare.",
        many=True,
    ),
    CONVERSATION,
    OUTPUT,
    Option("type", "", "NAME", "The type that the answer must have."),
    Option("vars", "", "A,B", "Describe these variables in the system message.", _names, many=True),
    Option("file", "f", "FILE", "Attach a PDF, picture, text, CSV, workbook or notebook.", many=True),
    Option("raw", "", "", "Fill in no {variable}."),
    Option("error", "", "", "Attach the last traceback and its cell."),
    Option("cells", "", "N", "Attach the last cells that were run.", _count),
    Option("notebook", "", "", "Let the model read the cells above, and look at the rest."),
    Option("no-notebook", "", "", "Keep the notebook from the model, though %agent notebook is on."),
    Option("code", "", "", "Put the answer's code in a new cell, unrun."),
    Option("append", "", "", "Add a turn, even if this cell has one."),
    Option("new", "", "", "Start the conversation afresh."),
    NO_WAIT,
    Option("summarizer", "", "MODEL", "Summarise what no longer fits, with this model."),
    Option("repeat", "", "N", "Run N times, side by side.", _count),
    Option("dry-run", "", "", "Show the request, and send nothing."),
    *SETTINGS,
)


@dataclass(slots=True)
class Parsed:
    """`values` has the options that were given, by `Option.key`. `text` is the prose, untouched.

    `before_text` is the part of the line that came before the prose.
    """

    values: dict[str, Any] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)
    text: str = ""
    before_text: str = ""

    def get(self, key: str) -> Any:
        return self.values.get(key)

    def names(self, key: str) -> list[str]:
        """The names of a comma-separated option, however often it was given."""
        return [name for names in self.values.get(key, ()) for name in names]


def parse(line: str, options: Iterable[Option], *, prose: bool = False) -> Parsed:
    """With `prose`, options end at the first word that is not one, and the rest is never split.

    After `--`, nothing is an option.
    """
    by_flag = {flag: option for option in options for flag in option.flags}
    parsed, rest, open_to_options = Parsed(), line.strip(), True
    while rest:
        is_option = open_to_options and rest[0] == "-" and (rest[1:2].isalpha() or rest[1:2] == "-")
        if prose and not is_option:
            parsed.text, parsed.before_text = rest, line.strip().removesuffix(rest).rstrip()
            break
        word, rest = _take(rest)
        if not is_option:
            parsed.words.append(word)
        elif word == "--":
            open_to_options = False
        else:
            rest = _read(word, rest, by_flag, parsed)
    return parsed


def _read(word: str, rest: str, by_flag: dict[str, Option], parsed: Parsed) -> str:
    flag, joined, text = word.partition("=")
    option = by_flag.get(flag)
    if option is None:
        raise ConfigError(f"No option {flag!r:.60}.{did_you_mean(flag, by_flag)} See %agent help.")
    if not option.value:
        if joined:
            raise ConfigError(f"{flag} takes no value.")
        parsed.values[option.key] = True
        return rest
    if not joined:
        if not rest or rest.split()[0] in by_flag:
            raise ConfigError(f"{flag} needs a value: {flag} {option.value}.")
        text, rest = _take(rest)
    try:
        value = option.kind(text)
    except ValueError:
        raise ConfigError(f"{flag} takes {_KINDS[option.kind]}, not {text!r:.60}.") from None
    parsed.values[option.key] = [*parsed.values.get(option.key, ()), value] if option.many else value
    return rest


def _take(line: str) -> tuple[str, str]:
    """The first word, unquoted, and what follows it. Backslashes stay, for Windows paths and LaTeX."""
    source = io.StringIO(line)
    lexer = shlex.shlex(source, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        word = lexer.get_token() or ""
    except ValueError:
        raise ConfigError(
            f'A quote is not closed in {line!r:.60}. Put text with a \' in "double quotes".'
        ) from None
    return word, source.read().strip()
