"""Taking out of a text what differs from run to run. The built-in patterns are part of the file format."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

from nbagent.errors import ConfigError

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
_SECONDS = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d)?"
_DAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_TIMES = (
    rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}{_ZONE}",
    rf"\d\d?[./]\d\d?[./]\d{{2,4}},? {_SECONDS}",
    rf"{_DAY}{_MONTH} [ \d]?\d {_SECONDS}(?: [A-Z]{{3,4}})? \d{{4}}",
    rf"{_DAY}\d\d? {_MONTH} \d{{4}} {_SECONDS}",
    r"datetime\.datetime\(\d+(?:, \d+){4,6}",
    rf"(?<!:){_SECONDS}{_ZONE}(?!:\w)",
    r"[12]\d{9}\.\d{3,}",
)
_TIME = re.compile(rf"(?<![\w.])(?:{'|'.join(_TIMES)})(?!\d)")
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]{6,16}\b|\b0x0*[57][0-9a-fA-F]{11}\b")
_CELL_FILE = re.compile(r"""(?<![^\s"'])[^\s"']*ipykernel_\d+[/\\]\d+\.py""")
_LIBRARY_FOLDER = re.compile(r'(?<=File ")[^"\n]*[/\\](?:site-packages|python3\.\d+)[/\\]')

Scrubber = Callable[[str], str]


def scrubbers(given: object) -> tuple[Scrubber, ...]:
    """Functions from the forms that `scrub=` takes: one, or a list."""
    if given is None:
        return ()
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return tuple(map(_scrubber, given))
    return (_scrubber(given),)


def scrubbed(text: str, own: Iterable[Scrubber] = ()) -> str:
    """The user's scrubbers go first, so that their patterns see the text as it was."""
    text = text.replace("\r\n", "\n")
    for scrubber in own:
        text = scrubber(text)
        if not isinstance(text, str):
            raise ConfigError(f"The scrubber {scrubber!r:.80} must return text, not {type(text).__name__}.")
    return _ADDRESS.sub("<address>", _TIME.sub("<time>", text))


def without_kernel_paths(result: str) -> str:
    """A traceback or a warning names a cell by a file that each kernel has in a folder of its own.

    Other results keep their paths, since released recordings match on those.
    """
    text, count = _CELL_FILE.subn("<cell>", result) if "ipykernel_" in result else (result, 0)
    return _LIBRARY_FOLDER.sub("", text) if count else text


def _scrubber(given: Any) -> Scrubber:
    if callable(given):
        function: Scrubber = given
        return function
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    pattern, replacement = given if is_pair else (given, "<scrubbed>")
    try:
        scrubber = functools.partial(re.compile(pattern).sub, replacement)
        scrubber("")
    except (re.error, TypeError, IndexError) as error:
        raise ConfigError(
            f"Cannot scrub with {given!r:.80}: {error}. Give a regular expression, a (pattern, replacement) "
            "pair, or a function from text to text."
        ) from None
    return scrubber
