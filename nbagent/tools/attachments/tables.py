"""CSV files and workbooks, as DataFrames. Each is read by a call that an exported notebook can repeat."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from nbagent import delimited
from nbagent.messages import Attachment, Json
from nbagent.optional import require
from nbagent.tools.attachments.documents import digest
from nbagent.tools.previews import present
from nbagent.wording import plural

_PREVIEW_CHARS = 8000
_MOST_PREVIEWS = 20
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d{1,2}|\d{4,})")
_PADDED_NUMBER = re.compile(r"0\d+")


class Sheet(NamedTuple):
    """`code` reads the table again. It is empty for a file that came as bytes."""

    name: str
    table: Any
    code: str


@dataclass(frozen=True, slots=True)
class Tables:
    summary: str
    digest: str
    sheets: list[Sheet]

    def attachment(self, name: str, taken: Container[str]) -> Attachment:
        named: dict[str, Sheet] = {}
        for sheet in self.sheets:
            words = f"file {Path(name).stem} {sheet.name if len(self.sheets) > 1 else ''}"
            handle = stem = "@" + "_".join(re.findall(r"[^\W_]+", words.lower()))
            number = 1
            while handle in taken or handle in named:
                number += 1
                handle = f"{stem}_{number}"
            named[handle] = sheet
        return Attachment(
            name,
            self.summary,
            self.digest,
            _previews(named, schemas_only=False),
            loads=tuple((handle, sheet.code) for handle, sheet in named.items()),
            tables={handle: sheet.table for handle, sheet in named.items()},
            schema=_previews(named, schemas_only=True),
        )


def of_csv(text: str, path: str | None, encoding: str) -> Tables:
    pandas = require("pandas", "it is a table, which", "files")
    layout = delimited.layout_of(text)
    options: Json = {"sep": layout.delimiter, "skiprows": layout.skipped, "skipinitialspace": True}
    cells = [(at, cell) for row in layout.sample for at, cell in enumerate(row)]
    if layout.delimiter != "," and any(_DECIMAL_COMMA.fullmatch(cell) for _, cell in cells):
        options["decimal"] = ","
    # A postcode such as 01234 is no number.
    options["dtype"] = {at: "str" for at, cell in sorted(cells) if _PADDED_NUMBER.fullmatch(cell)}
    options = {name: value for name, value in options.items() if value and (name, value) != ("sep", ",")}
    # Otherwise rows that are wider than the header would silently move every column.
    options["index_col"] = False
    try:
        with warnings.catch_warnings(action="error", category=pandas.errors.ParserWarning):
            table = pandas.read_csv(io.StringIO(text), low_memory=False, **options)
    except (ValueError, pandas.errors.ParserWarning) as error:
        raise ValueError(
            f"it is not a regular table ({str(error).strip():.200}). Mend it, or read it into a DataFrame"
        ) from None
    if not encoding.startswith("utf-8"):
        options["encoding"] = encoding
    sheet = Sheet("", table, _code("read_csv", path, options))
    return Tables(f"CSV, {plural(len(table), 'row')}", digest(text.rstrip("\n")), [sheet])


def of_workbook(data: bytes, path: str | None) -> Tables:
    pandas = require("pandas", "it is a table, which", "files")
    calamine = require("python_calamine", "it is a workbook, which", "files")
    sheets = []
    try:
        with pandas.ExcelFile(io.BytesIO(data), engine="calamine") as book:
            for sheet in book.book.sheets_metadata:
                if sheet.visible == calamine.SheetVisibleEnum.Visible and sheet.name in book.sheet_names:
                    sheets.append(_sheet(book, sheet.name, path))
    except calamine.PasswordError:
        raise ValueError("it is encrypted. Save a copy without the password, and attach that") from None
    except calamine.CalamineError as error:
        raise ValueError(f"it is damaged, or no workbook ({error!s:.100}). Save it again") from None
    if not (sheets := [each for each in sheets if len(each.table.columns)]):
        raise ValueError("its sheets are empty")
    # The file's own bytes hold the time at which it was saved.
    content = "".join(f"{each.name}\n{each.table.to_csv(lineterminator=chr(10))}" for each in sheets)
    return Tables(f"workbook, {plural(len(sheets), 'sheet')}", digest(content), sheets)


def _sheet(book: Any, name: str, path: str | None) -> Sheet:
    top = book.parse(name, header=None, nrows=50, dtype=str, na_filter=False)
    options: Json = {"sheet_name": name}
    if skipped := delimited.header_of(top.values.tolist()):
        options["skiprows"] = skipped
    return Sheet(name, book.parse(**options), _code("read_excel", path, {**options, "engine": "calamine"}))


def _code(function: str, path: str | None, options: Json) -> str:
    arguments = ", ".join([repr(path), *(f"{name}={value!r}" for name, value in options.items())])
    return f"pandas.{function}({arguments})" if path else ""


def _previews(named: dict[str, Sheet], *, schemas_only: bool) -> str:
    room = _PREVIEW_CHARS // min(len(named), 4)
    blocks = []
    for at, (handle, sheet) in enumerate(named.items()):
        lines = [f"Sheet {sheet.name}"] if sheet.name else []
        if at < _MOST_PREVIEWS:
            lines.append(present(sheet.table, max_chars=room, schemas_only=schemas_only).text)
        lines.append(f'[The whole table is kept as {handle}. To use it, pass "{handle}" to a tool.]')
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)
