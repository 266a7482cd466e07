"""Schemas go in a form that each provider accepts, and what the model sends comes back in the tool's own."""

import copy
import json
import re

import jsonschema
import pytest
from pydantic import BaseModel, Field

from nbagent import Agent, Tool
from nbagent.models.base import ToolSpec
from tests.support import server as wire
from tests.support.requests import TOOLS, body
from tests.support.server import Server

CLAUDE = "anthropic:claude-sonnet-5-5"
MODELS = ["openai:gpt-6-luna", "openai-chat:gpt-6-luna", CLAUDE, "gemini:gemini-3.8-flash", "ollama:m"]
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def holding(**properties):
    return {"type": "object", "properties": properties}


def kind(name, field):
    return holding(kind={"const": name}, **{field: TEXT}) | {"required": ["kind", field]}


def nested(levels):
    schema = TEXT
    for _ in range(levels):
        schema = holding(a=schema)
    return schema


# Each schema, and arguments that must still fit it.
ODD = {
    "tuple": (holding(p={"type": "array", "prefixItems": [NUMBER, TEXT]}), {"p": [1, "a"]}),
    "old tuple": (holding(p={"type": "array", "items": [NUMBER, TEXT]}), {"p": [1, "a"]}),
    "bare array": (holding(p={"anyOf": [{"type": ["array", "null"]}, TEXT]}), {"p": [1]}),
    "one of two": (
        holding(a=TEXT, b=TEXT) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"b": ""},
    ),
    "union": ({"anyOf": [kind("a", "x"), kind("b", "y"), {"type": "null"}]}, {"kind": "b", "y": ""}),
    "all of": ({"allOf": [kind("a", "x"), holding(n=NUMBER)]}, {"kind": "a", "x": "", "n": 1}),
    "reference": ({"$ref": "#/$defs/A", "$defs": {"A": holding(a={"$ref": "#/$defs/A"})}}, {"a": {"a": {}}}),
    "into a branch": ({"anyOf": [holding(a=TEXT), holding(b={"$ref": "#/anyOf/0/properties/a"})]}, {"b": ""}),
    "dangling": (holding(a={"$ref": "#/$defs/Gone"}, b={"$ref": "other.json"}), {"a": 1, "b": 2}),
    "draft 4": (holding(a={"type": "number", "minimum": 0, "exclusiveMinimum": True}), {"a": 1}),
    "draft 3": (holding(a={"type": "any", "required": True}, b={"type": "int"}), {"a": [], "b": 1}),
    "nulls": ({"type": "object", "properties": None, "required": None, "description": None}, {}),
    "endless": (holding(a={"type": "number", "maximum": float("inf"), "enum": []}, b=True), {"a": 1, "b": 2}),
    "out of range": (holding(a={"minLength": -1, "multipleOf": 0, "pattern": "[a-"}), {"a": "b"}),
    "misshapen": (holding(a={"not": [TEXT], "deprecated": "yes"}), {"a": 1}),
    "keywords as names": (holding(type=TEXT, items=TEXT, required=TEXT, id=NUMBER), {"type": "", "id": 1}),
    "too deep": (nested(600), {}),
}


def declared(name, schema):
    tool = body(name, tools=(ToolSpec("odd", "Odd.", schema), *TOOLS))["tools"][0]
    tool = tool.get("function") or tool.get("functionDeclarations", [tool])[0]
    return tool.get("parameters") or tool.get("input_schema") or tool["parametersJsonSchema"]


def has_bare_array(node):
    if isinstance(node, dict):
        is_bare = node.get("type") in ("array", ["array", "null"]) and not isinstance(node.get("items"), dict)
        return is_bare or has_bare_array(list(node.values()))
    return isinstance(node, list) and any(map(has_bare_array, node))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("case", ODD)
def test_an_odd_schema_goes_as_a_valid_object_that_takes_the_same_arguments(name, case):
    schema, arguments = ODD[case]
    before = schema if case == "too deep" else copy.deepcopy(schema)
    sent = declared(name, schema)
    jsonschema.validate(arguments, sent, jsonschema.Draft202012Validator)
    assert sent["type"] == "object" and arguments.keys() <= sent["properties"].keys()
    assert not sent.keys() & {"anyOf", "oneOf", "allOf", "$ref"} and not has_bare_array(sent)
    assert case == "too deep" or schema == before


def test_a_union_at_the_root_keeps_what_all_require_and_says_the_rest():
    sent = declared(CLAUDE, ODD["union"][0])
    assert sent["required"] == ["kind"]
    assert sent["description"] == 'Give at least one of these sets: (kind="a", x); (kind="b", y).'


def test_an_ordinary_schema_goes_unchanged():
    schema = holding(a=TEXT | {"default": "x"}, b={"type": "array", "items": NUMBER}) | {"required": ["b"]}
    assert [declared(name, schema) for name in MODELS] == [schema] * len(MODELS)


LONG = "x" * 70
NAMES = holding(
    **{"$filter": TEXT, "filter": TEXT, "größe": NUMBER, "名前": TEXT, LONG: TEXT},
    rows={"type": "array", "items": {"$ref": "#/$defs/Row"}},
    free={"type": "object", "additionalProperties": TEXT},
) | {"required": ["$filter"], "$defs": {"Row": holding(**{"page[size]": NUMBER})}}
OWN = {"$filter": "a", "filter": "b", "größe": 1, "名前": "c", LONG: "d", "rows": [{"page[size]": 2}]}
SENT = {"filter_2": "a", "filter": "b", "gro_e": 1, "field": "c", LONG[:58]: "d", "rows": [{"page_size": 2}]}
FREE = {"free": {"filter_2": "data", "$filter": "data"}}


@pytest.mark.parametrize(
    ("name", "make"),
    [
        (CLAUDE, wire.anthropic),
        ("gemini:m", wire.gemini),
        ("openrouter:~anthropic/claude-opus-latest", wire.chat),
    ],
)
def test_refused_names_are_sent_as_others_and_come_back_as_they_were_also_in_history(name, make):
    got = []
    page = Tool.from_schema("page", "A page.", NAMES, lambda **arguments: got.append(arguments))
    with Server(make(calls=[("page", SENT | FREE)]), make("Done.")) as server:
        result = Agent(name, base_url=server.url, tools=[page]).run("Go.")
    assert got == [OWN | FREE] == [result.tool_calls[0].args]
    sent = declared(name, NAMES)
    assert all(re.fullmatch(r"\w{1,64}", key, re.ASCII) for key in sent["properties"])
    assert sent["required"] == ["filter_2"] and "$filter" in sent["properties"]["filter_2"]["description"]
    history = server.requests[1].body.decode().replace('\\"', '"')
    assert json.dumps(SENT | FREE, separators=(",", ":")) in history


def test_a_provider_that_takes_any_name_gets_the_tools_own():
    assert declared("openai:gpt-6-luna", NAMES) == NAMES


class Page(BaseModel):
    link: str = Field(alias="@odata nextLink")


def test_a_typed_answer_comes_back_under_its_own_names_and_goes_on_under_the_others():
    with Server(default=wire.anthropic('{"odata_nextLink": "here"}')) as server:
        agent = Agent(CLAUDE, base_url=server.url, output_type=Page)
        assert agent.ask("Go.").output.link == agent.ask("Again.").output.link == "here"
    sent = server.requests[1].json
    assert list(sent["output_config"]["format"]["schema"]["properties"]) == ["odata_nextLink"]
    assert json.loads(sent["messages"][1]["content"][0]["text"]) == {"odata_nextLink": "here"}


def test_a_tuple_in_a_typed_answer_has_items():
    with Server(wire.responses('{"value": [1, "a"]}')) as server:
        agent = Agent("openai-responses:gpt-6-luna", base_url=server.url, output_type=tuple[int, str])
        assert agent.run("Go.").output == (1, "a")
    assert not has_bare_array(server.requests[0].json["text"]["format"]["schema"])


@pytest.mark.parametrize("name", [2024, "2024", "$2024"])
def test_a_name_for_gemini_starts_with_no_digit(name):
    sent = declared("gemini:gemini-3.8-flash", {"type": "object", "properties": {name: TEXT}})
    assert list(sent["properties"]) == ["_2024"]


def test_names_come_back_in_a_fenced_answer():
    class Person(BaseModel):
        first: str = Field("", alias="first name")

    with Server(wire.gemini('Here:\n```json\n{"first_name": "Ada"}\n```')) as server:
        result = Agent("gemini:gemini-3.8-flash", base_url=server.url, output_type=Person).run("Who?")
    assert result.output.first == "Ada"


def test_names_come_back_in_json_inside_a_string_but_not_in_text():
    got, inner = [], '{"top": 3}'
    schema = holding(options=holding(**{"$top": NUMBER}), note=TEXT)
    query = Tool.from_schema("query", "Query.", schema, lambda **arguments: got.append(arguments))
    call = wire.anthropic(calls=[("query", {"options": inner, "note": inner})])
    with Server(call, wire.anthropic("Done.")) as server:
        Agent(CLAUDE, base_url=server.url, tools=[query]).run("Query.")
    assert got == [{"options": {"$top": 3}, "note": inner}]
