"""Bytes to text, for every file and page that nbagent reads."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Sequence
from pathlib import Path

from nbagent import host
from nbagent.errors import ConfigError

UNICODE = ("utf-16", "utf-8-sig", "utf-8")
# Given more to choose from, detection misreads short Western files. Any other has to be named.
_USUAL = (*UNICODE, "cp1252")
_ASCII = bytes(range(128))


class NotText(ValueError):
    """A file is binary, or is not in the encoding that it was read with."""


def encoding_of(data: bytes, choices: Sequence[str] = _USUAL) -> str:
    """Which of these encodings the bytes are in. Where nothing tells, it is the last."""
    import chardet

    # An ASCII opening says nothing of the encoding, and one such as "BMI," would pass for a bitmap's.
    telling = data.lstrip(_ASCII)
    found = chardet.detect(
        telling,
        max_bytes=len(telling) + 1,
        include_encodings=choices,
        no_match_encoding=choices[-1],
        compat_names=False,
    )
    return found["encoding"] or "utf-8"


def read_text(path: Path, encoding: str | None = None, say: Callable[[str], None] | None = None) -> str:
    """A file's text, with no byte order mark. Raises `OSError`, or `NotText`. `say` is as in `announce`."""
    return decode(path.read_bytes(), path.name, encoding, say)[0]


def decode(
    data: bytes, name: str, encoding: str | None = None, say: Callable[[str], None] | None = None
) -> tuple[str, str]:
    """`read_text` for the content of the file of that name. Gives the encoding too."""
    chosen = encoding or encoding_of(data)
    try:
        text = data.decode(chosen)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise NotText(f"line {line} is not {chosen.upper()} text") from None
    if "\0" in text:
        raise NotText("it is not a text file")
    if encoding is None:
        announce(Path(name), chosen, say)
    return text.removeprefix("\ufeff"), chosen


def announce(path: Path, encoding: str, say: Callable[[str], None] | None = None) -> None:
    """Tell the person of a file that was not UTF-8, which may be misjudged. The host does, or else `say`."""
    if not encoding.startswith("utf-8"):
        name = "Windows-1252" if encoding == "cp1252" else encoding.upper()
        say = say or host.current().remark
        say(f"{path.name} is not UTF-8, and was read as {name}.")


def plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_name(encoding: str | None) -> None:
    """Refuse an `encoding=` that Python does not know."""
    try:
        codecs.lookup("utf-8" if encoding is None else encoding)
    except (LookupError, TypeError):
        raise ConfigError(f"No encoding named {encoding!r:.40}. Give one such as 'cp1251'.") from None
