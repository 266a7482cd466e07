import json
from dataclasses import dataclass

import jsonschema
import pytest

from nbagent import Agent
from nbagent.errors import BadReplyError, ConfigError, TokenLimitError
from nbagent.events import Reply, Retry, TextDelta
from nbagent.messages import Image, Message, ToolCall, ToolResult
from nbagent.models.base import Request, ToolSpec
from nbagent.models.text_tools.model import TextTools
from nbagent.testing import ScriptedModel, reply
from nbagent.usage import Usage

CALL = '{"tool": "add", "arguments": {"a": 2, "b": 3}}'
BROKEN = '{"tool": "add", "arguments": {"a": 2, "b": }}'
NUMBERS = {"a": {"type": "integer", "description": "The first."}, "b": {"type": "integer", "default": 1}}
ADD = ToolSpec("add", "Add two numbers.", {"type": "object", "properties": NUMBERS, "required": ["a"]})
PING = ToolSpec("ping", "Check the line.", {"type": "object", "properties": {}})


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def send(*replies, messages=None, tools=(ADD, PING), **options):
    """The events of one request, and the requests that the wrapped model got."""
    inner = ScriptedModel(replies, usage=Usage(10, 5))
    request = Request(messages or [Message.user("2+3?")], tools, **options)
    return list(TextTools(inner).stream(request)), inner.requests


def shown(events):
    text = ""
    for event in events:
        text = "" if isinstance(event, Retry) else text + (event.text if isinstance(event, TextDelta) else "")
    return text


def calls(events):
    return [(call.name, call.args) for call in events[-1].message.calls]


def fits(value, schema):
    return jsonschema.Draft202012Validator(schema).is_valid(value)


def test_a_round_trip_runs_the_tool_and_sends_its_result_as_text():
    inner = ScriptedModel([CALL, "It is 5."])
    result = Agent(TextTools(inner), tools=[add], system="Be terse.").run("2+3?")
    assert (result.text, result.turns, result.tool_calls[0].value) == ("It is 5.", 2, 5)
    second = inner.requests[1]
    assert second.tools == ()
    assert second.system.startswith("Be terse.")
    assert [(message.role, message.text) for message in second.messages[1:]] == [
        ("user", "2+3?"),
        ("assistant", CALL),
        ("user", "Result of add: 5"),
    ]
    assert all("You can call tools" not in message.text for message in result.messages)


def test_the_prompt_describes_plain_tools_by_signature_and_others_by_schema():
    schema = {"type": "object", "properties": {"xs": {"type": "array", "minItems": 2}}}
    _, [sent] = send("ok", tools=(ADD, ToolSpec("mean", "Average.", schema)))
    assert "- add(a: integer, b: integer = 1): Add two numbers.\n  a: The first." in sent.system
    assert json.dumps(schema) in sent.system


def test_without_tools_nothing_changes():
    inner, request = ScriptedModel([CALL]), Request([Message.user("Show a call.")])
    events = list(TextTools(inner).stream(request))
    assert inner.requests[0] is request
    assert (shown(events), calls(events)) == (CALL, [])


@pytest.mark.parametrize("tools", [(ADD,), ()])
def test_history_is_written_out_with_alternating_roles_and_keeps_its_images(tools):
    picture = Image("aGk=")
    history = [
        Message.user("One."),
        Message.user("Two."),
        Message.assistant("Trying.", [ToolCall("1", "add", '{"a":1}'), ToolCall("2", "add", "{oops")]),
        Message.tool(ToolResult("1", "add", "2", images=(picture,))),
        Message.tool(ToolResult("2", "add", "Bad JSON", is_error=True)),
        Message.user("Go on."),
    ]
    _, [sent] = send("ok", messages=history, tools=tools)
    assert [message.text for message in sent.messages if message.role != "system"] == [
        "One.\n\nTwo.",
        'Trying.\n{"tool": "add", "arguments": {"a": 1}}\n{"tool": "add", "arguments": {oops}',
        "Result of add: 2\n\nError from add: Bad JSON\n\nGo on.",
    ]
    assert sent.messages[-1].images == (picture,)


@pytest.mark.parametrize(
    ("text", "prose"),
    [
        (f"  {CALL}\n", ""),
        (f"```json\n{CALL}\n```", ""),
        (f"[{CALL}]", ""),
        (f"Let me add. {CALL}", "Let me add."),
        (f"{CALL}\nResult of add: 6", ""),
        ('<tool_call>\n{"name": "add", "arguments": {"a": 2, "b": 3}}\n</tool_call>', ""),
        ('{"name": "add", "parameters": {"a": 2, "b": 3}}', ""),
        ('{"arguments": {"a": 2, "b": 3}, "tool": "add"}', ""),
        ('{"tool": "add", "arguments": "{\\"a\\": 2, \\"b\\": 3}"}', ""),
        (json.dumps(json.loads(CALL), indent=4), ""),
    ],
)
def test_a_call_is_read_in_the_forms_that_models_write_and_is_never_shown(text, prose):
    events, _ = send(text)
    assert calls(events) == [("add", {"a": 2, "b": 3})]
    assert shown(events).strip() == events[-1].message.text.strip() == prose


def test_several_calls_get_ids_of_their_own():
    events, _ = send(f'{CALL}\n{{"tool": "ping"}}\n{CALL}')
    assert [name for name, _ in calls(events)] == ["add", "ping", "add"]
    assert len({call.id for call in events[-1].message.calls}) == 3


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ada", "age": 36}',
        '{"name": "add", "description": "Add two numbers."}',
        'Stock: {"tool": "hammer", "price": 3}',
        "```python\nd = {n: [n] for n in xs if n < 3}\n```",
        "It ends with {",
    ],
)
def test_data_and_code_are_answers(text):
    events, _ = send(text)
    assert (shown(events), events[-1].message.text, calls(events)) == (text, text, [])


def test_an_answer_streams_before_the_reply_is_whole():
    def words():
        yield TextDelta("Use `x[0]` if a < b")
        raise AssertionError("The first words were held back.")

    inner = ScriptedModel([])
    inner.stream = lambda request: words()
    assert next(TextTools(inner).stream(Request([Message.user("?")], (ADD,)))).text == "Use `x[0]` if a < b"


@pytest.mark.parametrize(
    "text",
    [
        BROKEN,
        "{'tool': 'add', 'arguments': {'a': 2}}",
        '{"tool": "add", "a": 2}',
        '{"tool": "add", "arguments": [2, 3]}',
        '{"tool": "add", "arguments": {"a": NaN}}',
        '{"tool": "add", "arguments": {"a": 2',
        '{"tool": "add", "arguments": {"a": ' + "[" * 100_000,
        f"{CALL}\n{BROKEN}",
    ],
    ids=lambda text: text[:50],
)
def test_a_malformed_call_is_corrected_under_a_schema(text):
    events, (first, second) = send(text, CALL)
    [retry] = [event for event in events if isinstance(event, Retry)]
    assert (retry.attempt, retry.usage) == (1, Usage(10, 5))
    assert calls(events) == [("add", {"a": 2, "b": 3})]
    assert not any(isinstance(event, TextDelta) for event in events)
    assert "could not be used" in second.messages[-1].text
    assert first.output_schema is None
    assert fits(json.loads(CALL), second.output_schema)


def test_a_call_quoted_inside_an_explanation_is_not_run():
    events, (_, second) = send(f"You could write {CALL} to add them.", "Use add.")
    assert (shown(events), calls(events), second.output_schema) == ("Use add.", [], None)


@pytest.mark.parametrize("retries", [0, 2])
def test_corrections_are_bounded_and_every_attempt_is_counted(retries):
    inner = ScriptedModel(lambda request: BROKEN, usage=Usage(10, 5))
    with pytest.raises(BadReplyError, match="not valid JSON") as caught:
        Agent(TextTools(inner), tools=[add], max_retries=retries).run("2+3?")
    assert not caught.value.retryable
    assert len(inner.requests) == retries + 1
    assert caught.value.result.usage.total_tokens == 15 * (retries + 1)


def test_an_unknown_tool_is_left_to_the_loop():
    inner = ScriptedModel(['{"tool": "ad", "arguments": {}}', "Sorry."])
    [record] = Agent(TextTools(inner), tools=[add]).run("2+3?").tool_calls
    assert record.is_error
    assert "'add'" in record.output


def test_required_refuses_an_answer():
    events, (first, _) = send("Five.", CALL, tool_choice="required")
    assert (shown(events), len(calls(events))) == ("", 1)
    assert fits({"tool": "ping", "arguments": {}}, first.output_schema)
    assert not fits({"tool": "add", "arguments": {"a": "two"}}, first.output_schema)


def test_a_named_choice_offers_and_accepts_only_that_tool():
    events, (first, _) = send(CALL, '{"tool": "ping", "arguments": {}}', tool_choice="ping")
    assert calls(events) == [("ping", {})]
    assert "add" not in first.system
    assert not fits(json.loads(CALL), first.output_schema)


def test_a_choice_of_no_such_tool_names_the_near_one():
    with pytest.raises(ConfigError, match="Did you mean 'ping'"):
        send(tool_choice="pong")


def test_none_offers_no_tools_and_refuses_a_call():
    events, (first, _) = send(CALL, "Five.", tool_choice="none")
    assert (shown(events), calls(events)) == ("Five.", [])
    assert "add" not in first.system


@dataclass
class Action:
    tool: str
    arguments: dict


def test_a_typed_answer_that_looks_like_a_call_is_still_the_answer():
    call = CALL.replace('"tool"', '"call_tool"')
    inner = ScriptedModel([call, CALL])
    result = Agent(TextTools(inner), tools=[add], output_type=Action).run("2+3?")
    assert (result.output, result.tool_call_count) == (Action("add", {"a": 2, "b": 3}), 1)
    assert all(fits(json.loads(text), inner.requests[0].output_schema) for text in (call, CALL))


def test_a_call_inside_a_typed_answer_is_data():
    text = f'{{"plan": {CALL}}}'
    events, _ = send(text, output_schema={"type": "object"})
    assert (shown(events), calls(events)) == (text, [])


def test_references_of_tools_and_answer_do_not_collide():
    def holding(kind):
        properties = {"x": {"$ref": "#/$defs/X"}, "next": {"$ref": "#"}}
        return {"type": "object", "properties": properties, "required": ["x"], "$defs": {"X": {"type": kind}}}

    _, [sent] = send("{}", tools=(ToolSpec("f", "", holding("integer")),), output_schema=holding("string"))
    assert fits({"tool": "f", "arguments": {"x": 1, "next": {"x": 2}}}, sent.output_schema)
    assert not fits({"tool": "f", "arguments": {"x": 1, "next": {"x": "a"}}}, sent.output_schema)
    assert fits({"x": "a"}, sent.output_schema)
    assert not fits({"x": 1}, sent.output_schema)


@pytest.mark.parametrize("text", ['{"tool": "add", "arguments": {"a": 2', '{"tool": "ad'])
def test_a_call_cut_by_the_token_limit_is_reported_and_not_retried(text):
    events, requests = send(reply(text, stop="max_tokens"))
    assert (events[-1].stop, len(calls(events)), shown(events), len(requests)) == ("max_tokens", 1, "", 1)
    with pytest.raises(TokenLimitError):
        Agent(TextTools(ScriptedModel([reply(text, stop="max_tokens")])), tools=[add]).run("2+3?")


def test_a_retry_by_the_wrapped_model_starts_the_reading_afresh():
    inner = ScriptedModel([])
    inner.stream = lambda request: iter(
        [TextDelta(f"Hm {CALL[:20]}"), Retry("cut"), TextDelta("Five."), Reply(Message.assistant("Five."))]
    )
    assert shown(TextTools(inner).stream(Request([Message.user("?")], (ADD,)))) == "Five."


def test_wire_shows_the_rewritten_request():
    wire = TextTools(ScriptedModel([])).wire(Request([Message.user("?")], (ADD,), "required"))
    assert "- add(" in wire["messages"][0]["content"]
    assert fits(json.loads(CALL), wire["output_schema"])
