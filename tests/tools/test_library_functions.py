"""Functions that nobody wrote for a model: their hints, their stars, and `yield`."""

import asyncio
import dataclasses
import functools
import importlib
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, NamedTuple, NotRequired, TypedDict, TypeVar, Unpack

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.typing import ArrayLike, NDArray

from nbagent import Agent, Recording, Tool, ToolDefinitionError, Toolkit
from nbagent.testing import ScriptedModel, call
from tests.support.server import Response, Server
from tests.support.tools import called, guarded

TOWNS = {"town": ["Oban", "Ayr"], "people": [8, 46]}
FRAME, POLARS = pd.DataFrame(TOWNS), pl.DataFrame(TOWNS)


@pytest.mark.slow
def test_every_public_method_of_a_dataframe_registers():
    names = [name for name in dir(pd.DataFrame) if name[0] != "_" and callable(getattr(pd.DataFrame, name))]
    schemas = {each.name: each.schema for each in Toolkit([FRAME])}
    assert len(schemas) >= 170 and set(names) - set(schemas) <= {"plot", "sparse"}
    assert schemas["merge"]["properties"]["how"]["enum"][:2] == ["left", "right"]
    assert "NO_DEFAULT" not in json.dumps(schemas["sort_values"])


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (FRAME.sort_values, {"by": "people", "ascending": False}, FRAME.iloc[::-1]),
        (FRAME.drop, {"columns": ["town"]}, FRAME[["people"]]),
        (FRAME.rename, {"columns": {"town": "t"}}, FRAME.set_axis(["t", "people"], axis=1)),
        (FRAME.merge, {"right": "other", "on": "town"}, FRAME.merge(FRAME, on="town")),
        (FRAME.assign, {"coast": True}, FRAME.assign(coast=True)),
        (FRAME.query, {"expr": "people > 10"}, FRAME.iloc[1:]),
        (FRAME.agg, {"func": ["min"]}, FRAME.agg(["min"])),
        (POLARS.select, {"exprs": ["town"]}, POLARS.select("town")),
        (POLARS.sort, {"by": "town", "more_by": ["people"]}, POLARS.reverse()),
        (POLARS.filter, {"town": "Ayr"}, POLARS[1]),
        (np.sqrt, {"x": [4, 9]}, np.array([2.0, 3.0])),
        (np.where, {"condition": [0, 1]}, (np.array([1]),)),
        (np.linspace, {"start": 0, "stop": 1, "num": "3"}, np.array([0, 0.5, 1])),
        (Path("a").joinpath, {"args": ["b", "c"]}, Path("a/b/c")),
        (os.path.join, {"a": "x", "p": ["y"]}, "x/y"),
        (statistics.mean, {"data": [1, 2]}, 1.5),
        (json.dumps, {"obj": {"a": 1}, "indent": 0}, '{\n"a": 1\n}'),
        (math.log, {"args": [8, 2]}, 3.0),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_model_can_call_a_librarys_function(function, args, expected):
    if function.__name__ == "joinpath":
        args = {Tool.from_function(function).signature.starred: args["args"]}
    record = called(function, {"namespace": {"other": FRAME}}, **args)
    assert (record.state, repr(record.value)) == ("ok", repr(expected))


def test_httpx_can_fetch_a_page():
    with Server(Response("Hello")) as server:
        record = called(
            httpx.post, url=server.url, json={"a": 1}, params={"q": "x"}, timeout=5, trust_env=False
        )
    assert (record.value.text, server.requests[0].path, server.requests[0].json) == (
        "Hello",
        "/?q=x",
        {"a": 1},
    )


def test_stars_are_offered_when_they_say_something_and_cannot_replace_what_is_fixed():
    def search(word: str, *args, user: str = "", **filters: int):
        return word, user, filters

    def passing(word: str, **kwargs):
        return word

    fixed = functools.partial(search, user="me")
    assert Tool.from_function(fixed).schema["additionalProperties"] == {"type": "integer"}
    assert called(fixed, word="a", year="2020").value == ("a", "me", {"year": 2020})
    assert "'user': no such parameter" in called(fixed, word="a", user=1).output
    assert "Did you mean 'word'?" in called(passing, word="a", wrd="b").output


def test_unpacked_keywords_are_parameters():
    def take(**line: Unpack[Line]):
        return line

    assert Tool.from_function(take).schema["required"] == ["count"]
    assert called(take, count="2", parts=None).value == {"count": 2}


def test_a_decorator_that_hides_a_guard_is_refused():
    def logged(function):
        def inner(*args, **kwargs):
            return function(*args, **kwargs)

        return inner

    with pytest.raises(ToolDefinitionError, match=r"functools\.wraps"):
        Toolkit([logged(guarded()[0])])


def test_hints_that_only_a_type_checker_imports_are_read_and_unknown_ones_take_anything(
    tmp_path, monkeypatch
):
    (tmp_path / "checked_only.py").write_text(
        "from __future__ import annotations\n"
        "from typing import TYPE_CHECKING\n"
        "if TYPE_CHECKING:\n"
        "    from decimal import Decimal\n"
        "    import pandas as pd\n"
        "    from not_installed import Thing\n"
        "def price(amount: Decimal, rows: pd.DataFrame, things: list[Thing] | None, late: Late = None):\n"
        "    return amount, len(rows), things\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("checked_only")
    kit = Toolkit([module.price])
    record = called(kit, {"namespace": {"f": FRAME}}, amount="1.10", rows="f", things=[{"a": 1}])
    assert repr(record.value) == "(Decimal('1.10'), 2, [{'a': 1}])"
    assert "amount: " in called(kit, {"namespace": {"f": FRAME}}, amount=[1], rows="f", things=None).output
    assert kit["price"].schema["properties"]["late"] == {}
    module.Late = bool
    assert kit["price"].schema["properties"]["late"] == {"type": "boolean"}


@pytest.mark.parametrize(
    ("hint", "sent", "expected"),
    [
        (np.float32, 1.5, np.float32(1.5)),
        (np.int64 | None, "2", np.int64(2)),
        (np.int64, "one", np.int64(1)),
        (np.floating, 2, np.float64(2)),
        (np.bool_, True, np.True_),
        (list[np.int32], [1], [np.int32(1)]),
        (ArrayLike, [[1], [2]], [[1], [2]]),
        (ArrayLike | None, "[1, 2]", [1, 2]),
        (ArrayLike, "held", np.array([7])),
        (np.ndarray, [1, 2], np.array([1, 2])),
        (np.ndarray, "[1, 2]", np.array([1, 2])),
        (np.ndarray | None, "held", np.array([7])),
        (NDArray[np.float32], [[1], [2]], np.array([[1], [2]], np.float32)),
    ],
)
def test_numpy_hints_take_numbers_and_lists(hint, sent, expected):
    def take(x: hint):
        return x

    assert repr(
        called(take, {"namespace": {"held": np.array([7]), "one": np.int64(1)}}, x=sent).value
    ) == repr(expected)


@pytest.mark.parametrize(("hint", "sent"), [(np.uint8, 300), (NDArray[np.int64], [1.5])])
def test_a_number_that_a_numpy_type_cannot_hold_is_refused(hint, sent):
    def take(x: hint):
        return x

    assert called(take, x=sent).output.startswith("Invalid arguments")


def test_a_recording_made_when_a_numpy_number_was_a_variables_name_still_replays(tmp_path):
    def scale(x: np.float64): ...

    told = "The name of a variable or handle of type float64. There is none yet."
    before = {"properties": {"x": {"type": "string", "description": told}}, "required": ["x"]}
    for each, mode in ((Tool.from_schema("scale", "", before, scale), "record"), (scale, "replay")):
        recording = Recording(tmp_path / "r.jsonl", mode=mode)
        assert Agent(ScriptedModel(["Hi"]), tools=[each], recording=recording).run("Go").text == "Hi"
    assert Tool.from_function(scale).schema["properties"]["x"] == {"type": "number"}


T = TypeVar("T")


class Line(TypedDict):
    count: int
    parts: NotRequired[list["Line"]]


class Box(TypedDict, Generic[T]):
    held: T


class Pair(NamedTuple):
    line: Line
    box: Box[int]


@dataclasses.dataclass
class Order:
    pairs: dict[str, list[Pair | None]]


def test_typed_containers_nest_in_any_way():
    def take(order: Order):
        return order

    line = {"count": 1, "parts": [{"count": 2}]}
    sent, expected = {"pairs": {"a": [[line, {"held": "3"}]]}}, Order({"a": [Pair(line, {"held": 3})]})
    assert called(take, order=sent).value == expected
    assert Agent(ScriptedModel([json.dumps(sent)]), output_type=Order).run("Go").output == expected
    assert called(take, order={"pairs": {"a": [[{"count": 1, "parts": [{}]}, {"held": 3}]]}}).is_error
    assert not hasattr(Line, "__get_pydantic_core_schema__")


SETS = """
import dataclasses, enum, json, pydantic
from typing import Iterable
from nbagent import Toolkit
from nbagent.tools.output_type import OutputType
S = frozenset("abcdefgh")
E = enum.Enum("E", list("abcdefgh"))
class Inner(pydantic.BaseModel):
    tags: frozenset[str] = S
    by_name: dict[str, frozenset[str]] = {"a": S}
    mixed: set[str | int] = {1, *S}
@dataclasses.dataclass(frozen=True)
class Held:
    tags: frozenset[str] = S
def f(a: set[str] = S, b: list[frozenset[str]] = [S], c: Inner = Inner(), d: Held = Held(),
      e: set[E] = set(E), g: Iterable[str] = S, h=S,
      i: "Unknown" = S, j: set[frozenset[str]] = {S, S - {"a"}}): ...
def one(): ...
def two(): ...
print(json.dumps([OutputType(Inner).schema, *((each.name, each.schema) for each in Toolkit({f, one, two}))]))
"""


@pytest.mark.slow
def test_a_schema_is_the_same_under_any_hash_seed():
    def schemas(seed):
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", SETS], env=environment, text=True)

    assert schemas("1") == schemas("2")


def numbers(count: int):
    yield from range(count)


async def slow_numbers(count: int):
    for each in range(count):
        await asyncio.sleep(0)
        yield each


def total(values: list[int]):
    return sum(values)


def largest(values: Iterator[int]):
    return max(values)


@pytest.mark.parametrize("generator", [numbers, slow_numbers])
@pytest.mark.parametrize("awaited", [False, True])
def test_a_tool_that_yields_shows_its_first_values_and_its_handle_gives_them_all(generator, awaited):
    readers = [call(name, values="@result_1") for name in ("total", "largest")]
    script = [call(generator.__name__, count=100), *readers, "Done"]
    agent = Agent(ScriptedModel(script), tools=[generator, total, largest])
    first, summed, most = (asyncio.run(agent.arun("Go")) if awaited else agent.run("Go")).tool_calls
    assert first.output.startswith(
        f"Yielded 20 values so far, and is paused until more are read:\n{[*range(20)]}"
    )
    assert (summed.value, most.value, list(first.value)) == (4950, 99, [*range(100)])


def test_the_rest_of_an_async_generator_outlives_the_loop_of_its_run():
    agent = Agent(ScriptedModel([call("slow_numbers", count=30), "Done"]), tools=[slow_numbers])
    assert list(asyncio.run(agent.arun("Go")).tool_calls[0].value) == [*range(30)]


def test_a_generator_may_be_endless_fail_or_be_withheld():
    def endless():
        yield from itertools.count(1000)

    def failing(after: int):
        yield from range(after)
        raise OSError("The line dropped")

    assert "1019]" in called(endless).output
    assert "1019" not in called(endless, {"schemas_only": True}).output
    assert called(failing, after=1).output == "OSError: The line dropped"
    values = called(failing, after=25).value
    with pytest.raises(OSError):
        list(values)
    with pytest.raises(RuntimeError, match="failed after 25 values"):
        list(values.again())
