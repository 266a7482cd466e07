"""Reading cases from CSV and JSON Lines, as editors and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import json
import re
from collections import Counter
from pathlib import Path

from nbagent import decoding, delimited
from nbagent.errors import FileError
from nbagent.jsonl import PathLike, as_path, damaged

_BETWEEN = re.compile(r"(?:[\s,\ufeff\x1e]|(?:#|//).*)*+")
_FENCED = re.compile(r"```\w*(\n.*\n)```\s*", re.DOTALL)

Line = tuple[int, list[str]]


def read(given: PathLike, encoding: str | None = None) -> list[object]:
    """A CSV's cells stay text, so that "007" and "1.50" reach the model as they were written."""
    try:
        path = as_path(given)
        text = _tidied(decoding.read_text(path, encoding))
    except decoding.NotText as error:
        raise FileError(
            f"Cannot read cases from {given!s:.200}: {error}. Save it as CSV UTF-8, name its encoding with "
            "encoding=, or read it into a DataFrame."
        ) from None
    except (OSError, ValueError) as error:
        raise FileError(
            f"Cannot read cases from {given!s:.200}: {getattr(error, 'strerror', None) or error}. "
            "Give the path of a CSV or JSON Lines file, or a list."
        ) from None
    suffix = path.suffix.lower()
    is_json = suffix in (".json", ".jsonl", ".ndjson") or (
        suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "["))
    )
    cases = _json_values(path, text) if is_json else _table(path, text)
    if not cases:
        raise FileError(f"{path} has no cases. A CSV needs a row of column names, and then a row for each.")
    return cases


def _tidied(text: str) -> str:
    text = re.sub(r"\r++\n?", lambda found: "\n" if found[0][-1] == "\n" else "\n" * len(found[0]), text)
    fenced = _FENCED.fullmatch(text)  # Text that is copied from a chat comes in a code block.
    return fenced[1] if fenced else text.rstrip("\x1a")


def _json_values(path: Path, text: str) -> list[object]:
    """One value after another, each on however many lines. An array stands for its items."""
    decoder, values, at = json.JSONDecoder(strict=False), [], 0
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        start = at
        try:
            value, at = decoder.raw_decode(text, start)
            items, allowed = (value, (dict,)) if isinstance(value, list) else ([value], (dict, str))
            if not all(isinstance(each, allowed) for each in items):
                raise ValueError("a case is an object, or a prompt in quotes")
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, getattr(error, "pos", start) if text[start] == "[" else start) + 1
            raise damaged(path, line, f"it is not a case in JSON ({getattr(error, 'msg', error)})") from None
        values += items
    return values


def _table(path: Path, text: str) -> list[object]:
    previous = csv.field_size_limit(2**31 - 1)
    try:
        delimiter = delimited.layout_of(text).delimiter
        lines = _lines(path, delimited.without_declaration(text), delimiter)
    finally:
        csv.field_size_limit(previous)
    lines = lines[delimited.header_of([cells for _, cells in lines]) :]
    if not lines:
        return []
    (first, header), *body = lines
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise damaged(path, first, f"two columns are named {twice[0]!r:.60}")
    cases: list[object] = []
    for number, cells in body:
        if any(cells[len(header) :]):
            raise damaged(
                path,
                number,
                f"it has more cells than the header's {len(header)}; text with a {delimiter!r} needs quotes",
            )
        padded = cells + [""] * len(header)
        if cells != header:  # Files that were joined repeat it.
            cases.append({name: cell for name, cell in zip(header, padded, strict=False) if name})
    return cases


def _lines(path: Path, text: str, delimiter: str) -> list[Line]:
    """The rows that are not blank, with their line numbers."""
    # A marker is added as the last line. If it ends up inside a cell, a quote was never closed.
    reader = csv.reader(io.StringIO(f"{text}\n\x1a"), delimiter=delimiter, skipinitialspace=True)
    lines, start = [], 1
    for row in reader:
        if any(cells := [cell.strip().strip("\ufeff") for cell in row]):
            lines.append((start, cells))
        start = reader.line_num + 1
    number, last = lines.pop()
    if last != ["\x1a"]:
        raise damaged(path, number, "a quote is not closed")
    return lines
