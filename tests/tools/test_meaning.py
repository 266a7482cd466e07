"""Arguments and typed answers as models send them."""

import datetime
import json
import sys
from pathlib import Path
from typing import Literal

import pydantic
import pytest

from nbagent import Agent, Hooks, Tool, ToolCall
from nbagent.testing import ScriptedModel, call
from nbagent.tools.mcp.server import MCPServer
from tests.support.tools import called, echo


class Parcel(pydantic.BaseModel):
    kilos: int
    label: str = "none"
    sizes: list[int] = []


def taking(hint, *default):
    """A function with one parameter of this type, and a tool with the same schema given raw."""

    def take(x="left out"):
        return x

    take.__annotations__ = {"x": hint}
    take.__defaults__ = default or None
    return take, Tool.from_schema("take", "", Tool.from_function(take).schema, lambda x="left out": x)


PLAIN = [
    (int, "5", 5),
    (int, "007", 7),
    (float, "2.5", 2.5),
    (bool, "True", True),
    (list[int], "[1, 2]", [1, 2]),
    (list[int], '["1", "2"]', [1, 2]),
    (list[int], json.dumps("[1, 2]"), [1, 2]),
    (list[str], "['1', 'b']", ["1", "b"]),
    (list[list[int]], ["[1]", [2]], [[1], [2]]),
    (dict[str, float], '{"a": "1.5"}', {"a": 1.5}),
    (int | None, "null", None),
    (Literal[1, 2], "2", 2),
    (Literal["auto"] | int, "2", 2),
    (str, "[1,  2]", "[1,  2]"),
    (str | None, "null", "null"),
    (str | list[int], "[1]", "[1]"),
    (list[int] | list[str], '["1"]', ["1"]),
]


@pytest.mark.parametrize(("hint", "sent", "meant"), PLAIN)
def test_a_plain_meaning_is_taken_alike_by_functions_raw_schemas_and_typed_answers(hint, sent, meant):
    for each in taking(hint):
        record = called(each, x=sent)
        assert (record.state, repr(record.value)) == ("ok", repr(meant))
    written = json.dumps(sent if isinstance(meant, dict) else {"value": sent})
    answer = Agent(ScriptedModel([written]), output_type=hint).run("Go")
    assert repr(answer.output) == repr(meant)


def test_null_leaves_out_an_optional_at_any_depth():
    function, raw = taking(Parcel)
    sent = json.dumps({"kilos": "4", "label": None, "sizes": "[1]"})
    assert called(function, x=sent).value == Parcel(kilos=4, sizes=[1])
    assert called(raw, x=sent).value == {"kilos": 4, "sizes": [1]}
    assert Agent(ScriptedModel([sent]), output_type=Parcel).run("Go").output == Parcel(kilos=4, sizes=[1])
    assert called(taking(datetime.date | None)[0], x="null").state == "ok"
    assert [called(each, x=None).value for each in taking(int, 3)] == [3, "left out"]


def test_a_parameter_without_a_hint_is_read_as_the_type_that_the_model_was_told():
    def page(size=10, title="a"):
        return size, title

    assert called(page, size="5", title="5").value == (5, "5")
    assert called(page, size=None).value == (10, "a")


@pytest.mark.slow
def test_an_mcp_tool_takes_them_too():
    script = Path(__file__).parents[1] / "support" / "mcp_server.py"
    with MCPServer.stdio(sys.executable, str(script), "stdio") as server:
        record = called(server["add"], a="2", b="3")
    assert (record.output, record.args) == ("5", {"a": 2, "b": 3})


def test_references_and_unions_of_a_raw_schema_are_followed():
    def shape(name, size):
        return {"properties": {"kind": {"const": name}, "size": {"type": size}}, "required": ["kind"]}

    schema = {
        "properties": {"x": {"allOf": [{"$ref": "#/definitions/shape"}]}},
        "definitions": {"shape": {"oneOf": [shape("shirt", "string"), shape("box", "integer")]}},
    }
    raw = Tool.from_schema("take", "", schema, lambda x: x["size"])
    assert called(raw, x='{"kind": "box", "size": "3"}').value == 3
    assert called(raw, x='{"kind": "shirt", "size": "3"}').value == "3"


@pytest.mark.parametrize(
    ("hint", "sent", "of_function", "of_raw"),
    [
        (list[int], '["a"]', "Input should be a valid array", "'[\"a\"]' is not of type 'array'"),
        (int, "null", "Input should be a valid integer, unable to parse", "'null' is not of type 'integer'"),
        (str, 5, "Input should be a valid string", "5 is not of type 'string'"),
    ],
)
def test_what_is_still_refused_is_described_as_it_was_sent(hint, sent, of_function, of_raw):
    for each, told in zip(taking(hint), (of_function, of_raw), strict=True):
        assert called(each, x=sent).output.startswith(f"Invalid arguments for take: x: {told}")


def test_hooks_policies_and_the_person_see_the_arguments_that_the_tool_will_get():
    seen = []

    def drop(tables: list[str]):
        return tables

    def policy(made):
        return "ask" if made.arg("tables") == ["orders"] else "allow"

    sent = ToolCall("c1", "drop", json.dumps(json.dumps({"tables": '["orders"]'})))
    hooks = Hooks(before_tool=lambda made, context: seen.append(made.args))
    agent = Agent(echo(sent), tools=[drop], approve=policy, hooks=hooks, wait_for=False)
    result = agent.run("Go")
    assert (seen, result.pending.question) == ([{"tables": ["orders"]}], 'Run drop(tables=["orders"])?')
    assert agent.resume(result, True).tool_calls[0].value == ["orders"]


def test_a_person_is_warned_that_a_call_in_quotes_has_run_before():
    function, _ = taking(list[int])
    agent = Agent(echo(call("take", x="[1]")), tools=[function], approve="ask", wait_for=lambda _: True)
    agent.ask("Go")
    assert any("has already run" in getattr(step, "text", "") for step in agent.ask("Again").steps)
