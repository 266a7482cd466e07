import base64
import collections
import dataclasses
import datetime
import decimal
import enum
import io
import itertools
import json
import sqlite3
import subprocess
import sys
import threading
import tracemalloc

import IPython.display
import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from nbagent.messages import Image
from nbagent.tools.previews import cap, describe_variables, present, size_of, user_variables

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=20,
)
Colour = enum.Enum("Colour", {"RED": "red"})
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Person:
    name: str
    token: str = dataclasses.field(default="hidden", repr=False)


class Order(pydantic.BaseModel):
    person: Person
    day: datetime.date
    key: str = pydantic.Field("hidden", exclude=True)


class Broken:
    def __repr__(self):
        raise RuntimeError("no")


class Hostile:
    def __getattribute__(self, name):
        raise RuntimeError("no")


def show(value, max_chars=4000, **options):
    return present(value, max_chars=max_chars, **options)


def png():
    buffer = io.BytesIO()
    PIL.Image.new("RGB", (3, 2), "red").save(buffer, "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ('a "b"\n', 'a "b"\n'),
        (5, "5"),
        (None, "null"),
        (np.float32(0.1), "0.1"),
        (np.array(3), "3"),
        (datetime.date(2024, 1, 2), "2024-01-02"),
        ({"n": np.int64(2), "mean": float("nan"), "gone": pd.NA}, '{"n": 2, "mean": "NaN", "gone": null}'),
        (
            [np.True_, decimal.Decimal("1.10"), Colour.RED, np.datetime64("2024-01")],
            '[true, "1.10", "red", "2024-01"]',
        ),
        ({1: "é", "1": {"b", "a"}, (1, 2): np.arange(2)}, '{"1": "é", "1\'": ["a", "b"], "[1, 2]": [0, 1]}'),
        (Pair(1, 2), '{"left": 1, "right": 2}'),
        (Order(person=Person("Ada"), day="2024-01-02"), '{"person": {"name": "Ada"}, "day": "2024-01-02"}'),
        ("bad \udcff name", "bad \ufffd name"),
    ],
)
def test_plain_data_becomes_clean_json(value, text):
    shown = show(value)
    assert (shown.text, shown.whole) == (text, True)


@given(st.lists(JSON))
def test_json_that_fits_exactly_is_sent_whole(value):
    text = json.dumps(value, ensure_ascii=False)
    shown = show(value, len(text))
    assert (shown.text, shown.whole) == (text, True)


@given(JSON, st.integers(0, 300), st.booleans())
def test_text_never_passes_the_limit(value, limit, schemas_only):
    assert len(show(value, limit, schemas_only=schemas_only).text) <= limit


def test_a_cut_keeps_both_ends_and_counts_what_is_gone():
    head, mark, tail = cap("a" * 5000 + "z" * 5000, 200).split("\n")
    assert (set(head), set(tail)) == ({"a"}, {"z"})
    assert mark == f"… [{10_000 - len(head) - len(tail):,} characters cut] …"


def test_a_total_after_a_huge_list_still_shows():
    shown = show({"rows": range(10**12), "total": 7})
    assert json.loads(shown.text.partition("\n")[2])["total"] == 7
    assert "999,999,999,950 more" in shown.text
    assert not shown.whole


@pytest.mark.parametrize("library", [pd, pl])
def test_a_large_table_gives_its_shape_columns_types_and_first_rows(library):
    shown = show(library.DataFrame({"id": range(5000), "city": ["Oslo, NO"] * 5000}))
    assert "5,000 rows × 2 columns" in shown.text
    assert "id (int64)" in shown.text.lower()
    assert shown.text.endswith('3,"Oslo, NO"\n4,"Oslo, NO"')
    assert (shown.whole, shown.partial) == (False, True)


def test_a_small_table_shows_every_row_and_its_index_but_still_needs_a_handle():
    shown = show(pd.DataFrame({"k": list("aab"), "v": [1, 2, 4]}).groupby("k").v.sum())
    assert shown.text.endswith("rows:\nk,v\na,3\nb,4")
    assert (shown.whole, shown.partial) == (False, False)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.DataFrame(), "0 rows × 0 columns"),
        (pl.DataFrame(), "0 rows × 0 columns"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "a,a\n1,2"),
        (pd.DataFrame(np.zeros((2, 5000))), "4,900 more"),
        (pd.DataFrame({"a": [1], "b": [2], "c": [3]}).set_index(["a", "b"]), '"(1, 2)",3'),
        (pd.Series([Broken()]), "repr raised"),
        (pl.Series([1, None, 3]), "value\n1\n\n3"),
        (np.arange(10**6).reshape(1000, 1000), "[:5, :8] is [[0, 1,"),
        (np.ma.array([1, 2], mask=[False, True]), "[1, --]"),
        (b"\x00" * 10**6, "1,000,000 bytes, starting b'\\x00"),
        (Broken(), "repr raised RuntimeError"),
        ([1, Broken()], '[1, "<Broken object whose repr raised'),
        (threading.Lock(), "lock object>"),
        (type("Long", (), {"__repr__": lambda self: "x" * 10**6})(), "characters cut"),
    ],
    ids=itertools.count(),
)
def test_awkward_values_give_short_sensible_text(value, expected):
    shown = show(value)
    assert expected in shown.text
    assert "0x" not in shown.text
    assert len(shown.text) <= 4000
    assert not shown.whole


def test_an_object_that_raises_at_every_touch_is_still_named():
    assert "Hostile" in show(Hostile()).text
    assert describe_variables({"h": Hostile()}) == "h: Hostile"
    assert size_of(Hostile()) > 0


def test_cycles_and_deep_nesting_are_marked_but_repeats_are_not():
    cycle, deep, shared = [], [], [1]
    cycle.append(cycle)
    for _ in range(5000):
        deep = [deep]
    assert "cycle" in show(cycle).text
    assert "nested too deeply" in show(deep).text
    assert show([shared, shared]).text == "[[1], [1]]"


def test_iterators_are_not_consumed_and_lazy_frames_not_computed():
    numbers, ran = (n for n in range(3)), []
    lazy = pl.LazyFrame({"a": [1]}).map_batches(lambda frame: ran.append(1) or frame)
    for schemas_only in (False, True):
        assert "left unread" in show({"it": numbers}, schemas_only=schemas_only).text
        assert "a (Int64)" in show(lazy, schemas_only=schemas_only).text
    size_of(numbers)
    assert (list(numbers), ran) == ([0, 1, 2], [])


def test_a_database_gives_its_tables_and_is_not_disturbed():
    db = sqlite3.connect(":memory:")
    db.row_factory = lambda cursor, row: {"row": row}
    db.execute('CREATE TABLE "odd name" (id INTEGER, note TEXT)')
    db.execute("INSERT INTO 'odd name' VALUES (1, 'a'), (2, 'b')")
    cursor = db.execute("SELECT id FROM 'odd name'")
    assert show(db).text == "sqlite3 Connection, 1 table\ntable odd name(id INTEGER, note TEXT)"
    assert "columns: id" in show(cursor).text
    assert db.in_transaction
    assert cursor.fetchall() == [{"row": (1,)}, {"row": (2,)}]
    db.close()
    assert "closed" in show(db).text


@pytest.mark.parametrize(
    "make",
    [
        lambda n: pd.DataFrame({"a": np.arange(n), "b": pd.Series(["x"] * n, dtype=object)}),
        lambda n: np.arange(n),
        lambda n: [{"a": 1}] * n,
        lambda n: dict.fromkeys(range(n)),
        lambda n: Person(["x"] * n),
    ],
)
def test_a_preview_copies_nothing_that_grows_with_the_rows(make):
    show(make(100))
    value = make(1_000_000)
    tracemalloc.start()
    show(value), show(value, schemas_only=True), size_of(value)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


@pytest.mark.parametrize(
    "value",
    [
        pd.DataFrame({"who": ["SECRET"]}, index=["SECRET"]),
        pd.Series(["SECRET"], dtype="category"),
        pl.DataFrame({"who": ["SECRET"]}, schema={"who": pl.Enum(["SECRET"])}),
        np.array(["SECRET"]),
        [{"who": "SECRET"}],
        {"SECRET": 3},
        {"table": pd.DataFrame({"who": ["SECRET"]})},
        Person("SECRET"),
        b"SECRET",
        ValueError("SECRET"),
    ],
    ids=itertools.count(),
)
def test_schemas_only_sends_no_cell_values(value):
    assert "SECRET" in show(value).text
    shown = show(value, schemas_only=True)
    assert "SECRET" not in shown.text
    assert type(value).__name__ in shown.text


def test_schemas_only_names_the_columns_of_records():
    assert "{who: str, age: int}" in show([{"who": "Ada", "age": 36}] * 3, schemas_only=True).text


@pytest.mark.parametrize(
    "make",
    [
        lambda: Figure(figsize=(60, 1)).subplots().figure,
        lambda: Figure().subplots(),
        lambda: PIL.Image.new("CMYK", (4000, 10)),
        lambda: IPython.display.Image(png()),
        lambda: Image.from_bytes(png()),
        lambda: type("Chart", (), {"_repr_png_": lambda self: (png(), {})})(),
    ],
)
def test_pictures_become_images_of_a_size_that_providers_take(make):
    (image,) = show(make()).images
    picture = PIL.Image.open(io.BytesIO(base64.b64decode(image.data)))
    assert (picture.format, image.media_type) == ("PNG", "image/png")
    assert max(picture.size) <= 1568


def test_schemas_only_holds_back_a_figure_but_not_a_picture():
    assert not show(Figure(), schemas_only=True).images
    assert show(IPython.display.Image(png()), schemas_only=True).images


def test_a_list_of_text_and_images_is_both():
    image = Image.from_bytes(png())
    shown = show(["before", image, "after"])
    assert (shown.text, shown.images, shown.whole) == ("before\nafter", (image,), True)


def test_variables_are_listed_without_values_and_described_with_them():
    namespace = {"get_ipython": 0, "In": [], "_x": 1, "np": np, "f": show, "P": Person, "key": "abc", "n": 5}
    assert user_variables(namespace) == {"key": "abc", "n": 5}
    assert describe_variables(namespace) == "key: str, 3 characters\nn: int"
    assert (
        describe_variables(namespace, ["n", "kez"]) == "n: int = 5\n\nkez is not defined. Did you mean 'key'?"
    )


@pytest.mark.parametrize(
    "value",
    [
        np.zeros(10**6),
        pd.DataFrame({"a": np.zeros(10**6)}),
        pl.DataFrame({"a": np.zeros(10**6)}),
        pd.Series(pd.Categorical(np.arange(650_000))),
        pd.Series(["x" * 750] * 10_000),
        pd.DataFrame(index=pd.MultiIndex.from_arrays([np.arange(330_000)] * 2)),
        {"deep": [np.zeros(10**5) for _ in range(10)]},
        Person("x" * 8 * 10**6),
    ],
    ids=itertools.count(),
)
def test_sizes_are_near_the_truth(value):
    assert size_of(value) == pytest.approx(8e6, rel=0.2)


def test_importing_previews_loads_no_data_library():
    code = (
        "import sys, nbagent.tools.filling; print({'numpy', 'pandas', 'pydantic', 'PIL'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
