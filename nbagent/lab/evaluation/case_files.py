"""Reading cases from a file, as editors and spreadsheets save them."""

from __future__ import annotations

import json
import re
from pathlib import Path

from nbagent import decoding, host
from nbagent.errors import FileError
from nbagent.jsonl import PathLike, as_path, damaged
from nbagent.lab.evaluation import case_tables
from nbagent.tools.attachments.file import WORKBOOKS

_BETWEEN = re.compile(r"(?:[\s,\ufeff\x1e]|(?:#|//).*)*+")
_FENCED = re.compile(r"```\w*(\n.*\n)```\s*", re.DOTALL)


def read(given: PathLike, encoding: str | None = None) -> list[object]:
    try:
        path = as_path(given)
        is_workbook = path.suffix.lower() in WORKBOOKS
        cases = case_tables.of_workbook(path) if is_workbook else _of_text(path, encoding)
    except FileError:
        raise
    except decoding.NotText as error:
        raise FileError(
            f"Cannot read cases from {given!s:.200}: {error}. Save it as CSV UTF-8, name its encoding with "
            "encoding=, or read it into a DataFrame."
        ) from None
    except (OSError, ValueError) as error:
        raise FileError(
            f"Cannot read cases from {given!s:.200}: {getattr(error, 'strerror', None) or error}. "
            "Give the path of a CSV, a workbook or a JSON Lines file, or a list."
        ) from None
    if not cases:
        raise FileError(f"{path} has no cases. A table needs a row of column names, and then a row for each.")
    return cases


def _of_text(path: Path, encoding: str | None) -> list[object]:
    text = _tidied(decoding.read_text(path, encoding, _say_how_to_name_another))
    suffix = path.suffix.lower()
    is_json = suffix in (".json", ".jsonl", ".ndjson") or (
        suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "["))
    )
    return _json_values(path, text) if is_json else case_tables.of_csv(path, text)


def _say_how_to_name_another(announcement: str) -> None:
    way_out = "If its letters are wrong, name its encoding, such as encoding='cp1251' for Windows-1251."
    host.current().remark(f"{announcement} {way_out}")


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
