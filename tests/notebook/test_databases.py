"""Connections, lazy frames and relations as a model sees them, in a real kernel."""

from pathlib import Path

import pytest

from tests.support.data_work import WITH_PYTHON, python, told
from tests.support.echo import calling

SHOP = """
import duckdb, os, sqlite3, tempfile, polars as pl, sqlalchemy as sa, sqlalchemy.orm
file = os.path.join(tempfile.mkdtemp(dir="."), "shop.db")

def run(db, sql):
    return db.execute(sa.text(sql) if isinstance(db, sa.Connection | sa.orm.Session) else sql)

def fill(db):
    run(db, "CREATE TABLE orders (id INTEGER, buyer VARCHAR)")
    run(db, "INSERT INTO orders VALUES (1, 'Zebedee')")
    run(db, "CREATE VIEW buyers AS SELECT buyer FROM orders")
    db.commit()
    return db
"""
CONNECTIONS = {
    "sqlite3": "sqlite3.connect(file)",
    "duckdb": "duckdb.connect()",
    "sqlalchemy file": "sa.create_engine(f'sqlite:///{file}').connect()",
    "sqlalchemy memory": "sa.create_engine('sqlite://').connect()",
    "sqlalchemy static": "sa.create_engine('sqlite://', poolclass=sa.StaticPool).connect()",
    "session file": "sa.orm.Session(sa.create_engine(f'sqlite:///{file}'))",
    "session memory": "sa.orm.Session(sa.create_engine('sqlite://'))",
}
LISTED = "view buyers(buyer VARCHAR)\ntable orders(id INTEGER, buyer VARCHAR)"
each_connection = pytest.mark.parametrize("connect", CONNECTIONS.values(), ids=CONNECTIONS)


@pytest.fixture
def nb(nb):
    nb.run(f"{SHOP}\n{WITH_PYTHON}").check()
    return nb


def preview(nb, name, options=""):
    nb.run(calling(("variables", {"names": [name]}), options=options)).check()
    return told(nb)


@each_connection
def test_every_way_of_looking_at_a_connection_lists_its_tables_and_no_rows(nb, connect):
    nb.run(f"db = fill({connect})").check()
    seen = [preview(nb, "db"), preview(nb, "db", "--schemas-only")]
    for prompt in (python("db"), python("print(1)\ndb"), "%%agent\nWhat is in {db}?"):
        nb.run(prompt).check()
        seen.append(told(nb))
    assert all(LISTED in each and "Zebedee" not in each for each in seen), seen
    nb.run(calling(("variables", {}))).check()
    assert "Preview db to see the tables" in told(nb)


@each_connection
@pytest.mark.parametrize(("end", "rows"), [("commit", 2), ("rollback", 1)])
def test_a_preview_leaves_an_open_transaction_and_an_unfetched_result_as_they_are(nb, connect, end, rows):
    nb.run(f"db = fill({connect})\nif isinstance(db, duckdb.DuckDBPyConnection): db.begin()").check()
    nb.run(
        """run(db, "INSERT INTO orders VALUES (2, 'Ann')"); open_result = run(db, "SELECT id FROM orders")"""
    )
    nb.run("engine = getattr(db, 'engine', db)").check()
    assert LISTED in preview(nb, "db") and LISTED in preview(nb, "engine")
    assert nb.eval("len(open_result.fetchall())") == 2
    nb.run(f"db.{end}()").check()
    assert nb.eval("run(db, 'SELECT count(*) FROM orders').fetchone()[0]") == rows


def test_a_preview_begins_no_transaction_and_reads_only_the_catalog(nb):
    nb.run(f"db = fill({CONNECTIONS['sqlalchemy file']})\nraw, read = db.connection.driver_connection, set()")
    nb.run("raw.set_authorizer(lambda act, name, *_: act == sqlite3.SQLITE_READ and read.add(name) or 0)")
    nb.run("run(db, 'DROP VIEW buyers'); db.commit(); read.clear()").check()
    assert "table orders" in preview(nb, "db")
    assert nb.eval("'sqlite_master' in read, 'orders' in read, db.in_transaction()") == [True, False, False]


def test_a_connection_that_holds_the_lock_or_the_whole_pool_is_not_waited_for(nb):
    engine = "sa.create_engine(f'sqlite:///{file}', pool_size=1, max_overflow=0)"
    nb.run(f"engine = {engine}\ndb = fill(engine.connect())\nrun(db, 'BEGIN EXCLUSIVE')").check()
    assert LISTED in preview(nb, "db")
    assert "all its pool's connections are in use" in preview(nb, "engine")


@pytest.mark.parametrize("kind", ["duckdb", "sqlalchemy file"])
def test_a_large_catalog_is_bounded_and_wide_tables_crowd_out_no_names(nb, kind):
    columns = ", ".join(f"column_{n} INTEGER" for n in range(120))
    nb.run(
        f"db = {CONNECTIONS[kind]}\nfor n in range(60): run(db, f'CREATE TABLE t{{n:02}} ({columns})')"
    ).check()
    seen = preview(nb, "db")
    assert len(seen) < 6200
    assert "60 tables" in seen and "table t49(column_0 INTEGER" in seen and "… and 10 more" in seen


@pytest.mark.parametrize("kind", ["sqlite3", "duckdb"])
def test_a_closed_connection_is_said_to_be_unreadable(nb, kind):
    nb.run(f"db = {CONNECTIONS[kind]}\ndb.close()").check()
    assert "cannot be" in preview(nb, "db")


def test_duckdb_names_other_schemas_and_keeps_the_members_of_an_enum_back(nb):
    nb.run(
        "db = duckdb.connect()\ndb.execute(\"CREATE SCHEMA hr; CREATE TABLE hr.staff (who ENUM('Zebedee'))\")"
    )
    assert "table hr.staff(who ENUM)\n" in preview(nb, "db")


@pytest.mark.parametrize("options", ["", "--schemas-only"])
def test_lazy_frames_and_relations_show_their_schema_and_are_not_run(nb, options):
    lazy = """ran = []
db = duckdb.connect()
db.execute("CREATE SEQUENCE runs")
relation = db.sql("SELECT nextval('runs') AS n")
frame = pl.LazyFrame({"n": [1]}).map_batches(lambda rows: ran.append(1) or rows)"""
    nb.run(lazy).check()
    for name, type in (("relation", "BIGINT"), ("frame", "Int64")):
        assert type in preview(nb, name, options)
        nb.run(python(f"copy = {name}\n[copy]", name, options=options)).check()
        assert type in told(nb)
    assert nb.eval("ran, relation.fetchall()") == [[], [[1]]]


@pytest.mark.parametrize(
    ("code", "options", "released"),
    [
        ("duckdb.connect()", "", "<DuckDBPyConnection object>"),
        ("sa.create_engine('sqlite://')", "", "Engine(sqlite://)"),
        ("duckdb.sql('SELECT 1')", "--schemas-only", "DuckDBPyRelation (values withheld)"),
        ("[duckdb.sql('SELECT 1')]", "--schemas-only", "list, 1 item of DuckDBPyRelation (values withheld)"),
    ],
)
def test_the_text_that_recordings_match_on_is_the_first_releases(nb, code, options, released):
    nb.run(python(code, options=options)).check()
    assert nb.eval("sent()[-1]").partition("\n[The whole value")[0] == released


def test_a_private_run_leaves_no_tables_name_in_the_cell(nb):
    nb.run("db = fill(duckdb.connect())").check()
    cell = nb.run(python("db", options="--private")).check()
    assert LISTED in told(nb) and "buyer" not in str(cell.outputs)


def test_a_recording_that_holds_a_relations_rows_still_replays(nb):
    sample = Path(__file__).parents[1] / "samples" / "recording-v1-relations.jsonl"
    nb.run(f"""
import gc, duckdb
from nbagent import Agent, Recording
from nbagent.testing import ScriptedModel, call
def rows():
    return duckdb.sql("select 1 as a")
def nested():
    return {{"r": duckdb.sql("select 2 as a")}}
def replayed():
    recording = Recording({str(sample)!r}, "replay")
    return Agent(ScriptedModel([]), tools=[rows, nested], recording=recording).run("Go").text
""").check()
    assert nb.eval("replayed()") == "ok"
    nb.run("Agent(ScriptedModel(['ok'])).run('Go'); gc.collect()").check()
    live = "Agent(ScriptedModel([call('rows'), 'ok']), tools=[rows]).run('Go').tool_calls[0].output"
    assert "not computed" in nb.eval(live)
