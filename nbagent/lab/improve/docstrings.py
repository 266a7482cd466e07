"""Changing one description in a docstring, and leaving the rest as its author wrote it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nbagent.tools.signature import read_docstring

_GOOGLE = re.compile(r"^(?:Args|Arguments|Parameters|Params):\n(?:[ \t]+.*(?:\n|\Z))+", re.MULTILINE)
_NUMPY = re.compile(r"^Parameters\n-+\n(?:.+(?:\n|\Z))*", re.MULTILINE)


def reworded(docstring: str, parameter: str, old: str, new: str) -> str | None:
    """With `new` in place of `old`, as the description of the parameter, or without one, of the function.

    `None` if it does not say `old`, or if no edit would give a model exactly `new` and all else as before.
    """
    summary, returns, described = _read(docstring)
    if (described.get(parameter, "") if parameter else summary) != old:
        return None
    wanted = (summary, returns, {**described, parameter: new}) if parameter else (new, returns, described)
    attempts = _replaced(docstring, old, new) if old else _added(docstring, summary, parameter, new)
    return next((each for each in map(str.strip, attempts) if _read(each) == wanted), None)


def _read(docstring: str) -> tuple[str, str, dict[str, str]]:
    summary, returns, described = read_docstring(docstring)
    return summary, returns, {name: text for name, text in described.items() if text}


def _replaced(docstring: str, old: str, new: str) -> Iterator[str]:
    for match in re.finditer(r"\s+".join(map(re.escape, old.split())), docstring):
        yield docstring[: match.start()] + new + docstring[match.end() :]


def _added(docstring: str, summary: str, parameter: str, new: str) -> Iterator[str]:
    """The docstring with one more description, in each style that it may have."""
    if not parameter:
        yield f"{new}\n\n{docstring}".strip()
    elif section := _GOOGLE.search(docstring):
        indent = re.findall(r"\n([ \t]+)", section[0])[0]
        yield _after(docstring, section, f"{indent}{parameter}: {new}")
    elif section := _NUMPY.search(docstring):
        yield _after(docstring, section, f"{parameter}\n    {new}")
    else:
        rest = docstring.removeprefix(summary).strip("\n")
        if rest.startswith(":"):
            yield f"{summary}\n\n:param {parameter}: {new}\n{rest}"
        yield f"{summary}\n\nArgs:\n    {parameter}: {new}\n\n{rest}".rstrip()
        yield f"{summary}\n\nParameters\n----------\n{parameter}\n    {new}\n\n{rest}".rstrip()


def _after(docstring: str, section: re.Match[str], entry: str) -> str:
    end = section.start() + len(section[0].rstrip("\n"))
    return f"{docstring[:end]}\n{entry}{docstring[end:]}"
