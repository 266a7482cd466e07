"""What is sent for each setting."""

import json
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from nbagent import Agent, errors
from nbagent.messages import Image, Message, ToolCall, ToolResult
from nbagent.models.base import ToolSpec
from nbagent.models.catalog import resolve
from tests.support import server as wire
from tests.support.requests import TOOLS, body, events, request
from tests.support.server import PROTOCOLS, Server
from tests.support.validity import assert_valid_for_all_protocols

PICTURE = Image.from_bytes(b"a picture")


def plotted(*images):
    calls = [ToolCall("a", "plot"), ToolCall("b", "plot")]
    results = [Message.tool(ToolResult(call.id, "plot", "Drawn.", images=images)) for call in calls]
    return [Message.user("Plot."), Message.assistant(calls=calls), *results]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("openai-chat:m", ["none", "required", {"type": "function", "function": {"name": "add"}}]),
        ("openai:m", ["none", "required", {"type": "function", "name": "add"}]),
        ("anthropic:claude-haiku-4-5", [{"type": "none"}, {"type": "any"}, {"type": "tool", "name": "add"}]),
        ("gemini:m", [{"mode": "NONE"}, {"mode": "ANY"}, {"mode": "ANY", "allowedFunctionNames": ["add"]}]),
        ("llamacpp:m", ["none", "required", "required"]),
    ],
)
def test_each_tool_choice_is_sent_in_the_providers_terms(name, expected):
    bodies = [body(name, tools=TOOLS, tool_choice=choice) for choice in ("auto", "none", "required", "add")]
    sent = [
        one.get("tool_choice") or one.get("toolConfig", {}).get("functionCallingConfig") for one in bodies
    ]
    assert sent == [None, *expected]
    assert ("subtract" in json.dumps(bodies[-1])) == (name != "llamacpp:m")


@pytest.mark.parametrize(
    ("name", "effort"),
    [
        ("ollama:m", None),
        ("anthropic:claude-opus-5-5", None),
        ("anthropic:claude-haiku-4-5", "low"),
        ("deepseek:m", None),
    ],
)
def test_a_choice_that_the_provider_would_refuse_is_asked_for_in_words(name, effort):
    required, named = (
        body(name, tools=TOOLS, tool_choice=c, reasoning_effort=effort) for c in ("required", "add")
    )
    assert "tool_choice" not in required | named
    assert "Call one of the tools" in str(required["messages"][-1]) and len(required["tools"]) == 2
    assert "Call the tool `add`" in str(named["messages"][-1]) and len(named["tools"]) == 1


def test_ollama_is_offered_no_tools_when_it_may_call_none():
    assert "tools" not in body("ollama:m", tools=TOOLS, tool_choice="none")


def test_optional_parameters_stay_optional_on_responses():
    def find(q: str, limit: int = 10):
        """Find."""

    agent = Agent("openai:gpt-5.5", tools=[find])
    (tool,) = resolve("openai:gpt-5.5").wire(agent.request("Find."))["body"]["tools"]
    assert tool["strict"] is False and tool["parameters"]["required"] == ["q"]


@pytest.mark.parametrize("provider", [*PROTOCOLS, "mistral"])
def test_pictures_in_prompts_and_results_are_sent(provider):
    assert json.dumps(body(f"{provider}:m", Message.user("Look.", [PICTURE]))).count(PICTURE.data) == 1
    assert json.dumps(body(f"{provider}:m", *plotted(PICTURE))).count(PICTURE.data) == 2
    assert_valid_for_all_protocols(request(*plotted(PICTURE), Message.user("And?", [PICTURE])))


def test_older_gemini_gets_a_results_pictures_in_a_turn_of_their_own():
    *_, results, _, pictures = body("gemini:gemini-2.5-flash", *plotted(PICTURE))["contents"]
    assert PICTURE.data not in str(results) and str(pictures).count(PICTURE.data) == 2


@pytest.mark.parametrize(
    ("name", "image", "words"),
    [
        ("deepseek:m", PICTURE, "cannot see"),
        ("openai-chat:m", Image("PHN2Zz4=", "image/svg+xml"), "does not take image/svg+xml"),
        ("openai-chat:m", Image("A" * 28_000_000), "limit of 20 MB"),
    ],
)
def test_a_picture_that_cannot_be_sent_becomes_a_note_and_the_person_is_told_once(name, image, words):
    for messages in (plotted(image), [Message.user("Look.", [image])]):
        sent = json.dumps(body(name, *messages))
        assert words in sent and "base64" not in sent
        with Server(default=wire.chat("Fine.")) as server:
            model = resolve(name, base_url=server.url)
            notice, _, last = model.stream(request(*messages))
            assert words in notice.note.text
            assert len(list(model.stream(request(*messages, last.message, Message.user("More."))))) == 2


def test_a_model_that_turns_out_to_be_blind_is_asked_again_without_pictures():
    refusal = wire.plain({"error": "this model is missing data required for image input"}, 500)
    with Server(refusal, wire.ollama("I cannot see it.")) as server:
        result = Agent("ollama:m", base_url=server.url).run("Look.", images=[PICTURE])
    assert result.status == "done"
    assert [PICTURE.data.encode() in sent.body for sent in server.requests] == [True, False]


@pytest.mark.parametrize(
    ("name", "effort", "expected"),
    [
        ("openai:gpt-5.5", "high", {"reasoning": {"effort": "high", "summary": "auto"}, "temperature": None}),
        ("openai:gpt-5.5", "none", {"reasoning": {"effort": "none"}, "temperature": 0.5}),
        ("openai:gpt-6.3-astra", "none", {"reasoning": {"effort": "low", "summary": "auto"}}),
        ("openai:gpt-4.1", "high", {"reasoning": None, "include": None, "temperature": 0.5}),
        ("openai-chat:gpt-6-luna", None, {"reasoning_effort": "none", "max_completion_tokens": 4000}),
        ("vllm:m", "low", {"reasoning_effort": "low", "max_tokens": 4000, "temperature": 0.5}),
        ("openrouter:a/b", "low", {"reasoning": {"effort": "low"}, "cache_control": None}),
        ("openrouter:anthropic/claude-haiku-4.5", None, {"cache_control": {"type": "ephemeral"}}),
        ("deepseek:m", "none", {"thinking": {"type": "disabled"}, "reasoning_effort": None}),
        (
            "anthropic:claude-haiku-4-5",
            None,
            {"thinking": None, "temperature": 0.5, "cache_control": {"type": "ephemeral"}},
        ),
        (
            "anthropic:claude-haiku-4-5",
            "high",
            {"thinking": {"type": "enabled", "budget_tokens": 3000}, "temperature": None},
        ),
        (
            "anthropic:claude-sonnet-4-20250514",
            "low",
            {"thinking": {"type": "enabled", "budget_tokens": 2048}},
        ),
        (
            "anthropic:claude-sonnet-5-5",
            None,
            {"thinking": {"type": "adaptive", "display": "summarized"}, "temperature": None},
        ),
        ("anthropic:claude-opus-5-5", "none", {"output_config": {"effort": "low"}}),
        ("anthropic:claude-haiku-5-5", "none", {"thinking": {"type": "disabled"}, "output_config": None}),
        (
            "gemini:gemini-3.8-flash",
            "high",
            {"thinkingConfig": {"includeThoughts": True, "thinkingLevel": "HIGH"}},
        ),
        (
            "gemini:gemini-2.5-flash-lite",
            "none",
            {"thinkingConfig": {"includeThoughts": False, "thinkingBudget": 0}},
        ),
        (
            "gemini:gemini-2.0-flash",
            "high",
            {"thinkingConfig": None, "maxOutputTokens": 4000, "temperature": 0.5},
        ),
        (
            "ollama:qwen3",
            "none",
            {"think": False, "options": {"num_ctx": 16384, "num_predict": 4000, "temperature": 0.5}},
        ),
        ("ollama:gpt-oss:20b", "high", {"think": "high"}),
    ],
)
def test_effort_limits_and_temperature_are_sent_as_each_model_takes_them(name, effort, expected):
    sent = body(name, tools=TOOLS, reasoning_effort=effort, temperature=0.5, max_tokens=4000)
    sent = sent.get("generationConfig", sent)
    assert {field: sent.get(field) for field in expected} == expected


def test_extra_body_is_merged_in_depth_and_none_takes_a_field_out():
    sent = body("ollama:m", extra_body={"options": {"seed": 1}, "keep_alive": "1h", "shift": None})
    assert (
        sent["options"] == {"num_ctx": 16384, "seed": 1}
        and sent["keep_alive"] == "1h"
        and "shift" not in sent
    )


def test_an_extra_body_that_is_not_json_is_refused():
    with pytest.raises(errors.ConfigError, match="extra_body"):
        body("openai:m", extra_body={"x": object()})


@pytest.mark.parametrize("provider", PROTOCOLS)
def test_lone_surrogates_and_nan_are_sent_as_valid_json(provider):
    call = ToolCall("a", "f", '{"x": NaN, "y": "\udc80"}')
    messages = (
        Message.user("a\ud83db"),
        Message.assistant(calls=[call]),
        Message.tool(ToolResult("a", "f", "\udc80")),
    )
    tools = (ToolSpec("f", "\udc80", {"properties": {"x": {"default": float("nan")}}}),)
    assert "a\ufffdb" in str(body(f"{provider}:m", *messages, tools=tools))
    assert_valid_for_all_protocols(request(*messages, tools=tools))


@pytest.mark.parametrize(
    ("name", "declared"),
    [
        ("openai:m", {"type": "web_search"}),
        ("anthropic:m", {"type": "web_search_20250305", "name": "web_search"}),
        ("gemini:m", {"googleSearch": {}}),
        ("openrouter:a/b", {"type": "openrouter:web_search"}),
        ("groq:openai/gpt-oss-20b", {"type": "browser_search"}),
    ],
)
def test_web_search_and_raw_declarations_go_beside_the_functions(name, declared):
    sent = body(name, tools=TOOLS, provider_tools=("web_search", {"type": "own"}))["tools"]
    assert sent[-2:] == [declared, {"type": "own"}] and "subtract" in str(sent)


@pytest.mark.parametrize(
    ("name", "tool"), [("ollama:m", "web_search"), ("vllm:m", "web_search"), ("openai:m", "serch")]
)
def test_a_provider_tool_that_does_not_exist_is_refused(name, tool):
    with pytest.raises(errors.ConfigError, match=r"web[_ ]search"):
        body(name, provider_tools=(tool,))


class Move(BaseModel):
    kind: Literal["move"]
    steps: int = Field(1, ge=1)


class Say(BaseModel):
    kind: Literal["say"]
    title: str = Field(max_length=20)


class Plan(BaseModel):
    first: Move | Say = Field(discriminator="kind")
    then: list[Move] = []


class Tree(BaseModel):
    children: "list[Tree]"


class Forest(BaseModel):
    tree: Tree


class Tally(BaseModel):
    counts: dict[str, int]


def enforced(name, model, **fields):
    sent = body(name, output_schema=model.model_json_schema(), **fields)
    chat, responses = sent.get("response_format", {}).get("json_schema"), sent.get("text", {}).get("format")
    found = chat or responses or sent.get("output_config", {}).get("format") or {}
    return (
        found.get("schema")
        or sent.get("generationConfig", {}).get("responseJsonSchema")
        or sent.get("format")
    )


@pytest.mark.parametrize(
    ("name", "with_tools"),
    [
        ("openai:gpt-5.5", True),
        ("openai-chat:gpt-4.1", True),
        ("anthropic:claude-sonnet-5-5", True),
        ("gemini:gemini-3.8-flash", True),
        ("gemini:gemini-2.5-flash", False),
        ("vllm:m", False),
        ("ollama:m", False),
    ],
)
def test_an_output_schema_is_enforced_unless_it_would_block_tool_calls(name, with_tools):
    schema = enforced(name, Plan)
    jsonschema.validate(
        {"first": {"kind": "say", "title": "Hi"}, "then": [{"kind": "move", "steps": 2}]}, schema
    )
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"first": {"kind": "jump", "steps": 1}, "then": []}, schema)
    assert bool(enforced(name, Plan, tools=TOOLS)) == with_tools


@pytest.mark.parametrize("name", ["openai:gpt-5.5", "anthropic:claude-sonnet-5-5"])
def test_a_strict_schema_has_closed_objects_and_no_keyword_that_is_refused(name):
    schema = enforced(name, Plan)
    for node in (schema, *schema["$defs"].values()):
        assert node["additionalProperties"] is False and node["required"] == list(node["properties"])
    assert not any(
        word in json.dumps(schema) for word in ("oneOf", "default", "minimum", "maxLength", "discrim")
    )


def test_a_schema_that_a_provider_cannot_enforce_is_loosened_or_left_out():
    assert (
        body("openai:gpt-5.5", output_schema=Tally.model_json_schema())["text"]["format"]["strict"] is False
    )
    assert (
        body("openai:gpt-5.5", output_schema=Forest.model_json_schema())["text"]["format"]["strict"] is True
    )
    assert enforced("anthropic:claude-sonnet-5-5", Tally) is None
    assert enforced("anthropic:claude-sonnet-5-5", Forest) is None
    assert enforced("deepseek:m", Plan) is None


def test_ollama_gets_tool_schemas_without_references():
    tools = tuple(ToolSpec(model.__name__, "", model.model_json_schema()) for model in (Plan, Forest))
    plan, forest = (tool["function"]["parameters"] for tool in body("ollama:m", tools=tools)["tools"])
    assert plan["properties"]["then"]["items"]["properties"]["kind"]["enum"] == ["move"]
    assert forest["properties"]["tree"]["properties"]["children"]["items"] == {"type": "object"}


def test_ollama_is_given_its_window_and_an_overflow_is_reported_as_one():
    sent = resolve("ollama:m", window=4096).wire(request())["body"]
    assert (sent["options"]["num_ctx"], sent["truncate"], sent["shift"]) == (4096, False, False)
    with pytest.raises(errors.ContextOverflowError):
        events("ollama:m", wire.plain({"error": "the input length exceeds the context length"}, 500))
