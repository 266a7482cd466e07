"""Previews of what JSON cannot hold: tables, arrays, databases, bytes and iterators."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from nbagent.optional import is_a
from nbagent.tools.previews.kinds import Presented, defines, described, kind_of, safe_repr
from nbagent.wording import plural, shorten

_WHOLE_ROWS = 60
_FIRST_ROWS = 5
_MAX_COLUMNS = 100
_MAX_TABLES = 50
_CELL_CHARS = 200
_WHOLE_ARRAY = 200
_FIRST_BYTES = 200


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
    if is_a(value, "sqlite3", "Connection"):
        return described(_database(value))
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


def _database(connection: Any) -> str:
    """Tables and columns, read on a cursor of our own. Counting rows would scan each table."""
    try:
        with contextlib.closing(connection.cursor()) as cursor:
            cursor.row_factory = None
            query = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
            found = [(_decoded(name), _decoded(kind)) for name, kind in cursor.execute(query).fetchall()]
            tables = [(name, kind) for name, kind in found if not name.startswith("sqlite_")]
            lines = [f"{kind} {name}({_sql_columns(cursor, name)})" for name, kind in tables[:_MAX_TABLES]]
    except connection.Error as error:
        reason = "it belongs to another thread" if "thread" in str(error) else error
        return f"{kind_of(connection)} that cannot be read: {reason}"
    if len(tables) > _MAX_TABLES:
        lines.append(f"… and {len(tables) - _MAX_TABLES:,} more")
    return "\n".join([f"{kind_of(connection)}, {plural(len(tables), 'table')}", *lines])


def _sql_columns(cursor: Any, table: str) -> str:
    try:
        columns = cursor.execute("SELECT name, type FROM pragma_table_info(?)", (table,)).fetchall()
    except cursor.connection.OperationalError:
        return "unreadable"  # Such as a view of a table that was dropped.
    return ", ".join(f"{_decoded(name)} {_decoded(kind)}".strip() for name, kind in columns[:_MAX_COLUMNS])


def _decoded(text: object) -> str:
    return text.decode(errors="replace") if isinstance(text, bytes | bytearray) else str(text)


def _bytes(value: bytes | bytearray) -> Presented:
    if len(value) > _FIRST_BYTES:
        return described(f"{kind_of(value)}, starting {bytes(value[:_FIRST_BYTES])!r}")
    return described(f"{kind_of(value)}: {bytes(value)!r}", partial=False)
