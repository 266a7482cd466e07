"""Previews of what JSON cannot hold: tables, arrays, databases, bytes and iterators."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from typing import Any

from nbagent.optional import is_a
from nbagent.tools.previews import databases, relation_rows
from nbagent.tools.previews.kinds import Presented, defines, described, kind_of, safe_repr
from nbagent.wording import plural, shorten

_WHOLE_ROWS = 60
_FIRST_ROWS = 5
_MAX_COLUMNS = 100
_CELL_CHARS = 200
_WHOLE_ARRAY = 200
_FIRST_BYTES = 200
_HOW_TO_RUN = "In code, its .fetchall() or .df() runs the query."


def preview(value: Any, max_chars: int, schemas_only: bool) -> Presented | None:
    """The preview of a value of one of these kinds; `None` for any other."""
    if type(value) in (dict, list, tuple):
        return None
    if is_a(value, "pandas", "DataFrame", "Series", "Index"):
        return _pandas(value, max_chars, schemas_only)
    if is_a(value, "polars", "DataFrame", "Series"):
        return _polars(value, max_chars, schemas_only)
    if is_a(value, "numpy", "ndarray") and value.ndim:
        return described(kind_of(value)) if schemas_only else _array(value)
    if is_a(value, "polars", "LazyFrame"):
        return _lazy(value, [(name, _polars_type(dtype)) for name, dtype in value.collect_schema().items()])
    if is_a(value, "dask.dataframe", "DataFrame", "Series"):
        dtypes = value.dtypes.items() if value.ndim == 2 else [(value.name, value.dtype)]
        return _lazy(value, [(str(name), str(dtype)) for name, dtype in dtypes])
    # Its repr would run the query. With `schemas_only` its columns are an addition, for recordings' sake.
    if is_a(value, "duckdb", "DuckDBPyRelation") and not (schemas_only or relation_rows.are_shown()):
        return replace(_lazy(value, databases.relation_columns(value)), addition=_HOW_TO_RUN)
    if is_a(value, "sqlite3", "Connection"):
        return described(databases.of_sqlite(value, kind_of(value)))
    if is_a(value, "sqlite3", "Cursor"):
        names = ", ".join(column[0] for column in value.description or ())
        return described(f"{kind_of(value)}, not fetched\ncolumns: {names or 'none'}")
    if isinstance(value, bytes | bytearray):
        return described(kind_of(value)) if schemas_only else _bytes(value)
    if isinstance(value, Iterator | AsyncIterator):
        return described(f"{kind_of(value)}: an iterator, left unread")
    return None


def _pandas(value: Any, max_chars: int, schemas_only: bool) -> Presented:
    count = _rows_to_show(len(value), schemas_only)
    if is_a(value, "pandas", "Index"):
        head = value[:count].to_frame(index=False)
    elif value.ndim == 1:
        head = value.iloc[:count].to_frame("value" if value.name is None else value.name)
    else:
        head = value.iloc[:count, :_MAX_COLUMNS]
    columns = [(str(name), str(dtype)) for name, dtype in head.dtypes.items()]
    rows = list(head.itertuples(index=False, name=None))
    index = head.index
    if not (is_a(index, "pandas", "RangeIndex") and index.start == 0 and index.step == 1 and not index.name):
        label = ", ".join(str(name) for name in index.names if name is not None) or "index"
        columns.insert(0, (label, f"{index.dtype}, the index"))
        rows = [(key, *row) for key, row in zip(index, rows, strict=False)]
    return _table(value, columns, rows, max_chars)


def _polars(value: Any, max_chars: int, schemas_only: bool) -> Presented:
    head = value.head(_rows_to_show(len(value), schemas_only))
    head = head.to_frame(head.name or "value") if len(value.shape) == 1 else head[:, :_MAX_COLUMNS]
    columns = [(name, _polars_type(dtype)) for name, dtype in head.schema.items()]
    return _table(value, columns, head.rows(), max_chars)


def _polars_type(dtype: object) -> str:
    # An Enum's own text lists its categories, which are cell values.
    return type(dtype).__name__ if "Enum(" in str(dtype) else str(dtype)


def _rows_to_show(count: int, schemas_only: bool) -> int:
    if schemas_only:
        return 0
    return count if count <= _WHOLE_ROWS else _FIRST_ROWS


def _table(value: Any, columns: list[tuple[str, str]], rows: Sequence[Any], max_chars: int) -> Presented:
    unlisted = max(value.shape[1] - _MAX_COLUMNS, 0) if len(value.shape) == 2 else 0
    top = f"{kind_of(value)}\n{_columns(columns, unlisted)}"
    header = ",".join(_cell(name) for name, _ in columns)
    room = max_chars - len(top) - len(header) - len("\nfirst 60 rows:\n")
    lines: list[str] = []
    for row in rows:
        line = ",".join(map(_cell, row))
        room -= len(line) + 1
        if room < 0:
            break
        lines.append(line)
    if not lines:
        return described(top, partial=len(value) > 0)
    title = "rows:" if len(lines) == len(value) else f"first {plural(len(lines), 'row')}:"
    partial = len(lines) < len(value) or unlisted > 0 or any("…" in line for line in lines)
    return described("\n".join([top, title, header, *lines]), partial=partial)


def _columns(columns: list[tuple[str, str]], unlisted: int) -> str:
    listed = ", ".join(f"{shorten(name, _CELL_CHARS)} ({dtype})" for name, dtype in columns)
    return f"columns: {listed or 'none'}" + (f", … and {unlisted:,} more" if unlisted else "")


def _cell(value: object) -> str:
    """One CSV field."""
    if value is None:
        return ""
    if isinstance(value, list | tuple | dict | set | bytes) and len(value) > 20:
        text = f"<{kind_of(value)}…>"
    elif isinstance(value, str | int | float) or defines(value, "__str__"):
        text = shorten(str(value), _CELL_CHARS)
    else:
        text = shorten(safe_repr(value, 10 * _CELL_CHARS), _CELL_CHARS)
    if any(mark in text for mark in ',"\n\r'):
        return '"' + text.replace('"', '""') + '"'
    return text


def _lazy(value: object, columns: list[tuple[str, str]]) -> Presented:
    unlisted = max(len(columns) - _MAX_COLUMNS, 0)
    return described(f"{kind_of(value)}, not computed\n{_columns(columns[:_MAX_COLUMNS], unlisted)}")


def _array(value: Any) -> Presented:
    kind = kind_of(value)
    if not value.size:
        return described(kind, partial=False)
    if is_a(value, "numpy", "matrix"):
        value = value.A  # A row of a matrix is a matrix again, so it cannot be walked.
    if value.size <= _WHOLE_ARRAY:
        return described(f"{kind}\n{_nested(value)}", partial=False)
    ends = [10] if value.ndim == 1 else [1] * (value.ndim - 2) + [_FIRST_ROWS, 8]
    corner = value[tuple(slice(end) for end in ends)]
    return described(f"{kind}\n[{', '.join(f':{end}' for end in ends)}] is {_nested(corner)}")


def _nested(array: Any) -> str:
    items = (_nested(row) for row in array) if array.ndim > 1 else map(_cell, array)
    return f"[{', '.join(items)}]"


def _bytes(value: bytes | bytearray) -> Presented:
    if len(value) > _FIRST_BYTES:
        return described(f"{kind_of(value)}, starting {bytes(value[:_FIRST_BYTES])!r}")
    return described(f"{kind_of(value)}: {bytes(value)!r}", partial=False)
