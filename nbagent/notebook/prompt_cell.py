"""Reads a `%%agent` cell: options, then any text on the same line, then the body."""

from __future__ import annotations

import re

from nbagent.errors import ConfigError
from nbagent.notebook.commands import COMMANDS
from nbagent.notebook.options import ASK, Parsed, parse

_FLAGS = {flag: option for option in ASK for flag in option.flags}
_UNQUOTED_VALUE = re.compile(r"""(?:^|\s)(?P<flag>--?[a-z-]+)[=\s]+(?P<value>[^\s'"]+)$""")
_LONE_NAMES = re.compile(r"[a-z_][\w.:/-]*(?<![.:])(?:, ?\w+)*")
_MODEL_NAME = re.compile(r"[a-z-]+:(?!//)\S+")
_WAY_OUT = "If it is part of the prompt, put -- before the text."


def read(line: str, body: str) -> tuple[Parsed, str]:
    """The options and the prompt. Raises `ConfigError` if the line's text was evidently meant otherwise."""
    options = parse(line, ASK, prose=True)
    if not options.text:
        return options, body
    has_body = bool(body.strip())
    if options.before_text.split()[-1:] != ["--"]:
        _check_value_is_whole(options, has_body)
        _check_no_option_follows(options.text)
        if has_body and _MODEL_NAME.fullmatch(options.text):
            raise ConfigError(f"To choose a model, write -m {options.text:.60}. {_WAY_OUT}")
        if not has_body and not options.values and options.text in COMMANDS:
            raise ConfigError(f"A command takes one percent sign: %agent {options.text}. {_WAY_OUT}")
    return options, f"{options.text}\n{body}" if has_body else options.text


def _check_value_is_whole(options: Parsed, has_body: bool) -> None:
    """Catch `-s Be brief`, `-t add, mul`, and above a body, `-c my notes`."""
    last = _UNQUOTED_VALUE.search(options.before_text)
    if not last or not (option := _FLAGS.get(last["flag"])) or not option.value:
        return
    flag, value = last["flag"], last["value"]
    is_sentence = option.key == "system" and value[0] not in "@{"
    if is_sentence or value.endswith(",") or (has_body and _LONE_NAMES.fullmatch(options.text)):
        raise ConfigError(
            f"{flag} takes only {value!r:.40}, which leaves {options.text!r:.40}. A value with spaces goes "
            f"in quotes, and a list takes commas. {_WAY_OUT}"
        )


def _check_no_option_follows(text: str) -> None:
    """Catch a line that ends in options. A `--private` that went to the model as text would do harm."""
    if text.endswith(("?", ".", ":")):
        return
    # Many commands have a -m or a -t, so a short option counts only after the end of a sentence.
    for found in re.finditer(r"(?<=\s)--[a-z-]+|(?<=[?.!:]\s)-[a-z]\b", text):
        try:
            is_all_options = found[0] in _FLAGS and not parse(text[found.start() :], ASK, prose=True).text
        except ConfigError:
            continue
        if is_all_options:
            raise ConfigError(f"Options such as {found[0]} go before the prompt. {_WAY_OUT}")
