import dataclasses
import datetime
import enum
import functools
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict

import numpy as np
import pydantic
import pytest

from nbagent import Agent, ConfigError, Tool, ToolCall, ToolContext, ToolDefinitionError, Toolkit, tool
from nbagent.testing import ScriptedModel, call
from tests.support.tools import add, called, ping


class Unit(enum.Enum):
    CELSIUS = "c"
    KELVIN = "k"


class Place(pydantic.BaseModel):
    title: str
    floor: int = 0


@dataclasses.dataclass
class Span:
    start: datetime.date
    days: int


class Limits(TypedDict):
    low: float
    high: NotRequired[float]


class Tree(pydantic.BaseModel):
    children: list["Tree"] = []


def forecast(
    place: Place,
    span: Span,
    limits: list[Limits],
    hours: Annotated[int, pydantic.Field(ge=1, description="How far ahead")],
    note: Annotated[str, "Anything else"] = "",
    unit: Unit = Unit.CELSIUS,
    detail: Literal["low", "high"] = "low",
    count: int = pydantic.Field(3, le=9, description="How many"),
):
    return locals()


def test_the_schema_comes_from_type_hints():
    schema = Tool.from_function(forecast).schema
    properties = schema["properties"]
    assert schema["required"] == ["place", "span", "limits", "hours"]
    assert properties["place"]["properties"]["title"] == {"type": "string"}
    assert properties["span"]["properties"]["start"] == {"type": "string", "format": "date"}
    assert properties["limits"]["items"]["required"] == ["low"]
    assert properties["hours"] == {"type": "integer", "minimum": 1, "description": "How far ahead"}
    assert properties["note"] == {"type": "string", "description": "Anything else", "default": ""}
    assert properties["unit"] == {"type": "string", "enum": ["c", "k"], "default": "c"}
    assert properties["detail"] == {"type": "string", "enum": ["low", "high"], "default": "low"}
    assert properties["count"] == {"type": "integer", "maximum": 9, "default": 3, "description": "How many"}


def test_arguments_arrive_as_the_types_that_were_asked_for():
    span = {"start": "2026-01-02", "days": 2}
    record = called(
        forecast, place={"title": "Oslo"}, span=span, limits=[{"low": 1}], hours="6", unit="k", note=None
    )
    assert record.value == {
        "place": Place(title="Oslo"),
        "span": Span(datetime.date(2026, 1, 2), 2),
        "limits": [{"low": 1.0}],
        "hours": 6,
        "note": "",
        "unit": Unit.KELVIN,
        "detail": "low",
        "count": 3,
    }


def test_a_recursive_type_keeps_its_definition():
    def count(tree: Tree):
        return 1 + sum(map(count, tree.children))

    assert "Tree" in Tool.from_function(count).schema["$defs"]
    assert called(count, tree={"children": [{}, {"children": [{}]}]}).value == 4


@pytest.mark.parametrize(
    "docstring",
    [
        "Look up a city.\n\nArgs:\n    city: The city's\n        name.",
        "Look up a city.\n\nParameters\n----------\ncity : str\n    The city's name.",
        "Look up a city.\n\n:param city: The city's name.",
    ],
)
def test_descriptions_come_from_docstrings_in_three_styles(docstring):
    def look(city: str):
        pass

    look.__doc__ = docstring
    made = Tool.from_function(look)
    assert made.description == "Look up a city."
    assert made.schema["properties"]["city"]["description"] == "The city's name."


class Till:
    def total(self, price: float, /, *, tax=0.5):
        """Total a price."""
        return price * (1 + tax)

    def __call__(self, price: float):
        return price


async def later(price: float):
    return price + 1


def untyped(price):
    return price * 2


@pytest.mark.parametrize(
    ("function", "name", "value"),
    [
        (Till().total, "total", 3),
        (Till(), "Till", 2),
        (tool(name="sum")(Till().total), "sum", 3),
        (functools.partial(Till().total, tax=1), "total", 4),
        (functools.cache(untyped), "untyped", 4),
        (later, "later", 3),
        (untyped, "untyped", 4),
        (tool(name="half")(lambda price: price / 2), "half", 1),
    ],
)
def test_any_callable_can_be_a_tool(function, name, value):
    record = called(function, price=2)
    assert (record.name, record.value) == (name, value)


def test_the_model_cannot_change_what_a_partial_fixed():
    fixed = functools.partial(add, b=1)
    assert list(Tool.from_function(fixed).schema["properties"]) == ["a"]
    assert called(fixed, a=1, b=100).is_error


@pytest.mark.parametrize(("function", "told"), [(3, "not a int"), (lambda: 1, "name=")])
def test_a_function_that_cannot_be_a_tool_is_refused_when_it_is_registered(function, told):
    with pytest.raises(ToolDefinitionError, match=told):
        tool(function)
    with pytest.raises(ToolDefinitionError, match=told):
        Agent(ScriptedModel([]), tools=[function])


def test_a_decorated_function_stays_itself_and_marking_it_again_leaves_it_alone():
    def plain():
        return 1

    assert tool(approve=True)(plain) is plain
    again = tool(parallel=True)(plain)
    assert again() == 1
    assert (Tool.from_function(again).approve, Tool.from_function(again).parallel) == (True, True)
    assert not Tool.from_function(plain).parallel


def test_a_raw_schema_is_sent_as_given_and_checked():
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}
    made = Tool.from_schema("double", "Double it.", schema, lambda n: n * 2)
    assert made.schema == schema
    assert called(made, n=4).value == 8
    assert "n: 0 is less than the minimum of 1" in called(made, n=0).output


def test_single_input_takes_one_string():
    made = Tool.single_input("shout", "Shout it.", str.upper)
    assert made.schema == {
        "type": "object",
        "properties": {"input": {"type": "string"}},
        "required": ["input"],
    }
    assert called(made, input="hi").output == "HI"


@pytest.mark.parametrize(
    ("raw", "arg", "input"),
    [
        ('{"input": "x", "n": 2}', 2, "x"),
        ('{"input": {"a": 1}}', None, '{"a": 1}'),
        ("{", None, None),
        ("[]", None, None),
    ],
)
def test_a_call_reads_its_arguments_without_raising(raw, arg, input):
    made = ToolCall("id", "name", raw)
    assert (made.arguments, made.arg("n"), made.input()) == (raw, arg, input)


def test_a_tool_gets_a_copy_of_its_arguments_and_any_result_is_sendable():
    """Known fault 5."""

    def spoil(items: list):
        items.append(object())
        return {"n": np.int64(2), "mean": float("nan")}

    record = called(spoil, items=[1])
    assert record.args == {"items": [1]}
    assert record.output.replace(" ", "") in ('{"n":2,"mean":null}', '{"n":2,"mean":"NaN"}')


def test_a_tool_can_ask_for_its_context():
    def work(size: int, context: ToolContext):
        context.progress("Half way")
        context.metadata["rows"] = size
        return [context.call_id, context.conversation.id, context.data]

    events = []
    model = ScriptedModel([ToolCall("c1", "work", '{"size": 3}'), "ok"])
    result = Agent(model, tools=[work], on_event=events.append).ask("Go", conversation="talk", context="host")
    assert list(model.requests[0].tools[0].parameters["properties"]) == ["size"]
    assert (result.tool_calls[0].value, result.tool_calls[0].metadata) == (
        ["c1", "talk", "host"],
        {"rows": 3},
    )
    assert [event.text for event in events if event.type == "tool_progress"] == ["Half way"]


def test_a_toolkit_that_changes_during_a_run_changes_the_next_request():
    kit = Toolkit(prompt="Read before you add.")

    def read():
        kit.add(add)

    kit.add(read)
    model = ScriptedModel([call("read"), call("add", a=1, b=1), "2"])
    result = Agent(model, tools=[kit], system="Mine.").run("Go")
    assert [[spec.name for spec in each.tools] for each in model.requests[:2]] == [["read"], ["read", "add"]]
    assert model.requests[0].system == "Mine.\n\nRead before you add."
    assert result.tool_calls[1].value == 2


def test_clashing_names_are_refused_in_a_list_and_prefixed_between_toolkits():
    other = Tool.from_function(ping, name="add")
    with pytest.raises(ConfigError, match="Two tools are named 'add'"):
        Toolkit([add, other])
    assert list(Toolkit([add, Toolkit([other], name="my server")]).by_name()) == ["add", "my_server_add"]


def test_a_raw_schema_is_checked_without_compiling_the_iri_grammar():
    script = """
import sys
from nbagent import Tool
from tests.support.tools import called
schema = {"properties": {"n": {"type": "integer"}}}
assert called(Tool.from_schema("f", "", schema, lambda n: n), n="x").is_error
assert "jsonschema" in sys.modules and "rfc3987_syntax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


def test_a_toolkit_knows_a_tool_by_its_name_or_its_function():
    def first(): ...

    kit = Toolkit([first])
    assert "first" in kit and first in kit and kit["first"] in kit and print not in kit
