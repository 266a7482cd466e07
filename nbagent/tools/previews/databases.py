"""A database's tables and columns, from its catalog. No row is read, and no transaction begins or ends."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable
from typing import Any

from nbagent.optional import is_a
from nbagent.wording import plural, shorten

_MAX_TABLES = 50
_MAX_COLUMNS = 100
_MAX_CHARS = 6000
_DUCKDB_TABLES = """
    SELECT table_catalog, table_schema, table_name, table_type,
        table_catalog = current_database(), table_schema = current_schema()
    FROM information_schema.tables ORDER BY 5 DESC, 6 DESC, 1, 2, 3
"""
_DUCKDB_COLUMNS = """
    SELECT column_name, data_type FROM information_schema.columns
    WHERE table_catalog = ? AND table_schema = ? AND table_name = ? ORDER BY ordinal_position
"""


def is_connection(value: object) -> bool:
    return (
        is_a(value, "sqlite3", "Connection")
        or is_a(value, "duckdb", "DuckDBPyConnection")
        or is_a(value, "sqlalchemy.engine", "Engine", "Connection")
        or is_a(value, "sqlalchemy.orm", "Session")
    )


def catalog(value: Any) -> str:
    """The listing of a DuckDB or SQLAlchemy connection, or of a relation; else empty. Never raises."""
    try:
        if is_a(value, "duckdb", "DuckDBPyRelation"):
            return _fitted([f"columns: {_columns(relation_columns(value))}"])
        if is_a(value, "duckdb", "DuckDBPyConnection"):
            return _fitted(_of_duckdb(value).split("\n"))
        if is_a(value, "sqlalchemy.orm", "Session"):
            value = value.get_bind()
        if is_a(value, "sqlalchemy.engine", "Engine", "Connection"):
            return _fitted(_of_sqlalchemy(value).split("\n"))
    except Exception as error:  # The message may quote an address or a login.
        return f"Its tables cannot be listed: {type(error).__name__}."
    return ""


def of_sqlite(connection: Any, kind: str) -> str:
    """Read on a cursor of our own. Counting rows would scan each table."""
    try:
        with contextlib.closing(connection.cursor()) as cursor:
            cursor.row_factory = None
            query = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
            found = [(_decoded(name), _decoded(type)) for name, type in cursor.execute(query).fetchall()]
            tables = [(name, type) for name, type in found if not name.startswith("sqlite_")]
            return _listing(kind, tables, lambda name: _sqlite_columns(cursor, name))
    except connection.Error as error:
        reason = "it belongs to another thread" if "thread" in str(error) else error
        return f"{kind} that cannot be read: {reason}"


def relation_columns(relation: Any) -> list[tuple[str, str]]:
    return list(zip(relation.columns, (_without_values(str(each)) for each in relation.types), strict=True))


def _fitted(lines: list[str]) -> str:
    """The longest lines are cut, so that a wide table does not crowd out the names of the others."""
    room = _MAX_CHARS
    for done, length in enumerate(sorted(map(len, lines))):
        each = room // (len(lines) - done) - 1
        if length > each:
            return "\n".join(shorten(line, each) for line in lines)
        room -= length + 1
    return "\n".join(lines)


def _without_values(type: str) -> str:
    """An ENUM's own text lists its members, which are cell values."""
    return re.sub(r"ENUM\(.*\)", "ENUM", type, flags=re.S)


def _listing(kind: str, tables: list[tuple[str, str]], columns_of: Callable[[str], str]) -> str:
    lines = [f"{type} {name}({columns_of(name)})" for name, type in tables[:_MAX_TABLES]]
    if len(tables) > _MAX_TABLES:
        lines.append(f"… and {len(tables) - _MAX_TABLES:,} more")
    return "\n".join([f"{kind}, {plural(len(tables), 'table')}", *lines])


def _columns(columns: Iterable[tuple[object, object]]) -> str:
    listed = list(columns)[:_MAX_COLUMNS]
    return ", ".join(f"{_decoded(name)} {_without_values(_decoded(type))}".strip() for name, type in listed)


def _sqlite_columns(cursor: Any, table: str) -> str:
    try:
        return _columns(cursor.execute("SELECT name, type FROM pragma_table_info(?)", (table,)).fetchall())
    except cursor.connection.OperationalError:
        return "unreadable"  # Such as a view of a table that was dropped.


def _of_duckdb(connection: Any) -> str:
    """A query on the connection itself would discard a result that the user has not fetched yet."""
    with contextlib.closing(connection.cursor()) as cursor:
        places, tables = {}, []
        for *place, type, in_database, in_schema in cursor.execute(_DUCKDB_TABLES).fetchall():
            name = ".".join(place[1 + in_schema if in_database else 0 :])
            places[name] = place
            tables.append((name, "view" if type == "VIEW" else "table"))
        listing = _listing(
            "DuckDB connection",
            tables,
            lambda name: _columns(cursor.execute(_DUCKDB_COLUMNS, places[name]).fetchall()),
        )
    return f"{listing}\nTemporary, registered and uncommitted tables are not listed."


def _of_sqlalchemy(given: Any) -> str:
    from sqlalchemy import inspect, pool

    engine = given.engine
    kind = f"SQLAlchemy {type(given).__name__} to {engine.dialect.name}"
    is_open = given is not engine and not given.closed and not given.invalidated
    # A second connection to SQLite would wait for this one's lock, and miss its new tables.
    if is_open and is_a(held := given.connection.driver_connection, "sqlite3", "Connection"):
        return of_sqlite(held, kind)
    if isinstance(engine.pool, pool.QueuePool) and engine.pool.checkedout() >= engine.pool.size() > 0:
        return f"{kind}. Its tables are not listed, since all its pool's connections are in use."
    if not isinstance(engine.pool, pool.StaticPool | pool.SingletonThreadPool):
        with engine.connect() as own:
            return _inspected(kind, inspect(own))
    # These pools give everyone one connection, which is rolled back when a SQLAlchemy connection closes.
    if isinstance(engine.pool, pool.StaticPool):
        shared = engine.pool.connection.driver_connection
    else:
        with contextlib.closing(engine.raw_connection()) as borrowed:
            shared = borrowed.driver_connection
    if is_a(shared, "sqlite3", "Connection"):
        return of_sqlite(shared, kind)
    return f"{kind}. Its tables are not listed, since that could end a transaction on its one connection."


def _inspected(kind: str, inspector: Any) -> str:
    from sqlalchemy.exc import SQLAlchemyError

    def columns_of(name: str) -> str:
        try:
            return _columns((each["name"], each["type"]) for each in inspector.get_columns(name))
        except SQLAlchemyError:
            return "unreadable"

    tables = [(name, "table") for name in inspector.get_table_names()]
    return _listing(
        kind, sorted(tables + [(name, "view") for name in inspector.get_view_names()]), columns_of
    )


def _decoded(text: object) -> str:
    return text.decode(errors="replace") if isinstance(text, bytes | bytearray) else str(text)
