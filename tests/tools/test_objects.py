import gc
import sqlite3
import weakref
from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import pandas as pd
import pytest

from nbagent import Agent
from nbagent.history import handles
from nbagent.testing import ScriptedModel, call
from tests.support.tools import called, echo

SALES = pd.DataFrame({"region": ["north", "south"] * 500, "amount": range(1000)})
COSTS = pd.DataFrame({"amount": [1]})
NAMESPACE = {"sales": SALES, "costs": COSTS, "_hidden": COSTS, "n": 3, "grid": np.zeros(3), "double": abs}


def identify(frame: pd.DataFrame):
    return id(frame)


def load() -> pd.DataFrame:
    return SALES


def test_a_parameter_that_is_not_json_is_offered_as_variable_names():
    [spec] = Agent(ScriptedModel([]), tools=[identify], namespace=NAMESPACE).request("Go").tools
    assert spec.parameters["properties"]["frame"]["enum"] == ["costs", "sales"]


def test_the_tool_gets_the_object_itself():
    assert called(identify, {"namespace": NAMESPACE}, frame="sales").value == id(SALES)


@pytest.mark.parametrize("name", ["sale", "n", "_hidden", "sales.head()", 7])
def test_a_wrong_name_is_told_the_right_ones(name):
    assert "Pass one of: costs, sales" in called(identify, {"namespace": NAMESPACE}, frame=name).output


def test_lists_unions_and_generic_types_of_objects_work():
    def mix(
        frames: list[pd.DataFrame],
        array: npt.NDArray[np.float64],
        function: Callable[[int], int],
        either: pd.DataFrame | int,
        db: sqlite3.Connection | None = None,
    ):
        return [len(frames), frames[1] is COSTS, array.size, function(-2), either, db]

    args = {"frames": ["sales", "costs"], "array": "grid", "function": "double", "either": 4, "db": None}
    assert called(mix, {"namespace": NAMESPACE}, **args).value == [2, True, 3, 2, 4, None]


def test_an_object_made_before_its_class_was_defined_again_still_fits():
    def define():
        class Basket:
            pass

        return Basket

    old, new = define()(), define()

    def weigh(basket: new):
        return basket is old

    assert called(weigh, {"namespace": {"mine": old}}, basket="mine").value is True


def test_a_large_result_is_previewed_and_passed_on_by_its_handle():
    namespace = {"result_1": "mine"}
    model = ScriptedModel([call("load"), call("identify", frame="@result_1"), "ok"])
    loaded, identified = Agent(model, tools=[load, identify], namespace=namespace).run("Go").tool_calls
    assert loaded.value is SALES and identified.value == id(SALES)
    assert "@result_1" in loaded.output and "region" in loaded.output and len(loaded.output) < 2000
    assert model.requests[1].tools[1].parameters["properties"]["frame"]["enum"] == ["@result_1"]
    assert namespace == {"result_1": "mine"}


def test_long_text_is_capped_and_whole_for_the_next_tool():
    def fetch():
        return "x" * 100_000

    def measure(text: str):
        return len(text)

    model = ScriptedModel([call("fetch"), call("measure", text="@result_1"), "ok"])
    fetched, measured = Agent(model, tools=[fetch, measure], max_result_chars=1000).run("Go").tool_calls
    assert len(fetched.output) <= 1000 and measured.value == 100_000


def test_schemas_only_sends_no_cell_values():
    output = called(load, {"schemas_only": True}).output
    assert "region" in output and "north" not in output


class Big:
    pass


def test_handles_are_bounded_and_freed_on_reset(monkeypatch):
    monkeypatch.setattr(handles, "MOST_OBJECTS", 2)
    alive = weakref.WeakSet()

    def make():
        alive.add(made := Big())
        return made

    def use(thing: Big):
        return "used"

    agent = Agent(echo(call("make")), tools=[make, use])
    for _ in range(5):
        agent.ask("Make one")
    gc.collect()
    assert len(alive) == 2
    assert "@result_1 is not in memory" in agent.ask("Use", model=echo(call("use", thing="@result_1"))).text
    agent.reset()
    gc.collect()
    assert len(alive) == 0


def test_each_branch_has_its_own_object_under_a_handle():
    def make(size: int):
        return np.zeros(size)

    def measure(array: np.ndarray):
        return array.size

    agent = Agent(ScriptedModel([]), tools=[make, measure])
    agent.ask("a", model=echo(call("make", size=5000)))
    twin = agent.conversation.fork("twin")
    agent.conversation.undo()
    agent.ask("b", model=echo(call("make", size=7000)))
    measuring = echo(call("measure", array="@result_1"))
    assert [agent.ask("?", model=measuring, conversation=each).text for each in (None, twin)] == [
        "7000",
        "5000",
    ]
