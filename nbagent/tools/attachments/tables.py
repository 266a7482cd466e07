"""CSV files and workbooks, as DataFrames. Each is read by code that an exported notebook can repeat.

A table is first read as text, to see how it is written, and then with the options that this calls for.
"""

from __future__ import annotations

import functools
import io
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from nbagent import delimited, syntax
from nbagent.history.handles import unused_handle
from nbagent.messages import Attachment, Json
from nbagent.optional import require
from nbagent.tools.attachments import columns
from nbagent.tools.attachments.documents import digest
from nbagent.tools.previews import present, size_of
from nbagent.wording import plural

_PREVIEW_CHARS = 8000
_MOST_PREVIEWS = 20
_HEADER_ROWS = 50


class _Sheet(NamedTuple):
    """`code` reads the table again. It is empty for a file that came as bytes."""

    name: str
    table: Any
    code: str
    doubts: list[str]


def of_csv(text: str, name: str, path: str | None, encoding: str) -> Attachment:
    pandas = require("pandas", "it is a table, which", "files")
    layout = delimited.layout_of(text)
    # Without `index_col`, rows that are wider than the header would silently move every column.
    options: Json = {"index_col": False, "skipinitialspace": True}
    if layout.delimiter != ",":
        options["sep"] = layout.delimiter
    if layout.skipped:
        options["skiprows"] = layout.skipped
    if not encoding.startswith("utf-8"):
        options["encoding"] = encoding

    def read(**given: Any) -> Any:
        given.pop("encoding", None)
        return pandas.read_csv(io.StringIO(text), low_memory=False, **given)

    try:
        with syntax.warnings_as("error", pandas.errors.ParserWarning):
            sheet = _sheet("", read, "read_csv", path, options)
    except (ValueError, pandas.errors.ParserWarning) as error:
        raise ValueError(
            f"it is not a regular table ({str(error).strip():.200}). Mend it, or read it into a DataFrame"
        ) from None
    return _attachment(name, f"CSV, {plural(len(sheet.table), 'row')}", text.rstrip("\n"), [sheet], [])


def of_workbook(data: bytes, name: str, path: str | None) -> Attachment:
    pandas = require("pandas", "it is a table, which", "files")
    calamine = require("python_calamine", "it is a workbook, which", "files")
    sheets, remarks, content = [], [], {}
    try:
        with pandas.ExcelFile(io.BytesIO(data), engine="calamine") as book:
            for each in book.book.sheets_metadata:
                if each.visible != calamine.SheetVisibleEnum.Visible:
                    remarks.append(f"The hidden sheet {each.name!r} is left out.")
                elif each.name in book.sheet_names:  # A sheet may also be a chart.
                    content[each.name] = book.book.get_sheet_by_name(each.name).to_python()
                    sheets.append(_worksheet(functools.partial(pandas.read_excel, book), each.name, path))
    except calamine.PasswordError:
        raise ValueError("it is encrypted. Save a copy without the password, and attach that") from None
    except calamine.CalamineError as error:
        raise ValueError(f"it is damaged, or no workbook ({error!s:.100}). Save it again") from None
    if not (sheets := [each for each in sheets if len(each.table.columns)]):
        raise ValueError("its sheets are empty")
    # The cells stand for it, since its bytes hold the time at which it was saved.
    cells = json.dumps(content, default=str)
    return _attachment(name, f"workbook, {plural(len(sheets), 'sheet')}", cells, sheets, remarks)


def _worksheet(read: Callable[..., Any], name: str, path: str | None) -> _Sheet:
    top = read(name, header=None, nrows=_HEADER_ROWS, dtype=str, na_filter=False)
    options: Json = {"sheet_name": name, "engine": "calamine"}
    if skipped := delimited.header_of(top.values.tolist()):
        options["skiprows"] = skipped
    return _sheet(name, read, "read_excel", path, options)


def _sheet(name: str, read: Callable[..., Any], function: str, path: str | None, options: Json) -> _Sheet:
    written = read(**options, dtype=str)
    options = options | columns.options_for(written, options.get("sep"), is_text=function == "read_csv")
    table = read(**options)
    code = f"pandas.{function}({path!r}, {_keywords(options)})"
    for method, arguments in columns.tidying(written, table):
        table = getattr(table, method)(**arguments)
        code += f".{method}({_keywords(arguments)})"
    return _Sheet(name, table, code if path else "", list(columns.doubts(written, table, options)))


def _keywords(arguments: Json) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())


def _attachment(
    name: str, summary: str, content: str, sheets: list[_Sheet], remarks: list[str]
) -> Attachment:
    named: dict[str, _Sheet] = {}
    for sheet in sheets:
        label = sheet.name if len(sheets) > 1 else ""
        title = f"file {Path(name).stem} {label}".lower()
        # A handle becomes a variable, whose name cannot hold a character such as the ² in m².
        words = re.findall(r"[^\W_]+", "".join(each if f"_{each}".isidentifier() else " " for each in title))
        named[unused_handle("@" + "_".join(words), named)] = sheet
        remarks = [*remarks, *(f"Sheet {label}: {each}" if label else each for each in sheet.doubts)]
    return Attachment(
        name,
        summary,
        digest(content),
        "\n\n".join(_previews(named, schemas_only=False)),
        loads=tuple((handle, sheet.code) for handle, sheet in named.items()),
        tables={handle: sheet.table for handle, sheet in named.items()},
        table_bytes=sum(size_of(sheet.table) for sheet in sheets),
        schema="\n\n".join(_previews(named, schemas_only=True)),
        remarks=tuple(f"{name}: {remark}" for remark in remarks),
    )


def _previews(named: dict[str, _Sheet], *, schemas_only: bool) -> Iterator[str]:
    room = _PREVIEW_CHARS // min(len(named), 4)
    for at, (handle, sheet) in enumerate(named.items()):
        lines = [f"Sheet {sheet.name}"] if sheet.name else []
        if at < _MOST_PREVIEWS:
            lines.append(present(sheet.table, max_chars=room, schemas_only=schemas_only).text)
        if not schemas_only:  # They quote values.
            lines += [f"[{doubt}]" for doubt in sheet.doubts]
        lines.append(f'[The whole table is kept as {handle}. To use it, pass "{handle}" to a tool.]')
        yield "\n".join(lines)
