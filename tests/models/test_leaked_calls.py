"""A call that a server left in the text runs where that is safe, and is flagged where it is not."""

import html
import json

import pytest

from nbagent import Agent, tool
from nbagent.events import Notice, TextDelta
from nbagent.messages import Message, ToolCall, ToolResult
from nbagent.models.base import ToolSpec
from nbagent.models.catalog import resolve
from tests.support import server as wire
from tests.support.requests import TOOLS, events, reply, request
from tests.support.server import PROTOCOLS, Server

FIELDS = {"town": {"type": "string"}, "days": {"type": "integer"}}
WEATHER = (ToolSpec("weather", "Tell the weather.", {"type": "object", "properties": FIELDS}),)
ARGS = {"town": "007", "days": 2}
JSON = json.dumps(ARGS)
NAMED = json.dumps({"name": "weather", "arguments": ARGS})
HERMES = f"<tool_call>\n{NAMED}\n</tool_call>"
FORMATS = {
    "hermes": HERMES,
    "hermes, unclosed": f"<tool_call>{NAMED}<|im_end|>",
    "granite 3": f"<|tool_call|>[{NAMED}]",
    "phi": f"functools[{NAMED}]",
    "command": f'<|START_ACTION|>[{{"tool_name": "weather", "parameters": {JSON}}}]<|END_ACTION|>',
    "llama": f'{{"type": "function", "name": "weather", "parameters": {JSON}}}',
    "llama, tagged": f"<|python_tag|>{NAMED}<|eom_id|>",
    "llama, function": f"<function=weather>{JSON}</function>",
    "llama, python": '[weather(town="007", days=2)]',
    "lfm": "<|tool_call_start|>[weather(town='007', days=2)]<|tool_call_end|>",
    "mistral": f"[TOOL_CALLS]weather[ARGS]{JSON}",
    "mistral, with an id": f"[TOOL_CALLS]weather[CALL_ID]a1B2c3D4e[ARGS]{JSON}",
    "mistral, older": f"[TOOL_CALLS] [{NAMED}]",
    "gpt-oss": f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{JSON}<|call|>",
    "gpt-oss, stripped": f"commentary to=functions.weather json{JSON}",
    "gpt-oss, after reasoning": f"analysisWe look.assistantcommentary to=functions.weather json{JSON}",
    "qwen xml": "<tool_call>\n<function=weather>\n<parameter=town>\n007\n</parameter>\n"
    "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
    "glm": "<tool_call>weather\n<arg_key>town</arg_key><arg_value>007</arg_value>"
    "<arg_key>days</arg_key><arg_value>2</arg_value>\n</tool_call>",
    "minimax": '<minimax:tool_call><invoke name="weather"><parameter name="town">007</parameter>'
    '<parameter name="days">2</parameter></invoke></minimax:tool_call>',
    "deepseek 3": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n"
    f"```json\n{JSON}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "deepseek 4": '<｜DSML｜tool_calls><｜DSML｜invoke name="weather">'
    '<｜DSML｜parameter name="town" string="true">007</｜DSML｜parameter>'
    '<｜DSML｜parameter name="days" string="false">2</｜DSML｜parameter>'
    "</｜DSML｜invoke></｜DSML｜tool_calls>",
    "kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.weather:0<|tool_call_argument_begin|>"
    f"{JSON}<|tool_call_end|><|tool_calls_section_end|>",
    "gemma 3": '```tool_code\nweather(town="007", days=2)\n```',
    "gemini": '```tool_code\nprint(default_api.weather(town="007", days=2))\n```',
    "gemma 4": '<|tool_call>call:weather{town:<|"|>007<|"|>,days:2}<tool_call|>',
    "inside reasoning": f"<think>\nI need the forecast.\n{HERMES}",
}


def read(text, *messages, name="vllm:m", text_tools=False, finish=None, **fields):
    """The calls, the text that was shown, the warnings and the message, for a reply that comes in pieces."""
    pieces = [text[start : start + 3] for start in range(0, len(text), 3)]
    with Server(wire.chat(pieces, finish=finish)) as server:
        model = resolve(name, base_url=server.url, text_tools=text_tools)
        *before, last = model.stream(request(*messages, tools=WEATHER, **fields))
    shown = "".join(each.text for each in before if isinstance(each, TextDelta))
    warnings = [each.note.text for each in before if isinstance(each, Notice) and each.note.kind == "warning"]
    return [(call.name, call.args) for call in last.message.calls], shown, warnings, last.message


@pytest.mark.parametrize("family", FORMATS)
def test_each_familys_format_is_a_call_and_is_never_shown(family):
    calls, shown, warnings, message = read(FORMATS[family])
    assert (calls, shown, warnings, message.text) == ([("weather", ARGS)], "", [], "")


@pytest.mark.parametrize("family", [each for each in FORMATS if each != "inside reasoning"])
def test_text_tools_read_them_too(family):
    calls, shown, _, _ = read(FORMATS[family], text_tools=True)
    assert (calls, shown) == ([("weather", ARGS)], "")


@pytest.mark.parametrize("prose", ["One moment.\n", "Let me look it up:\n\n", "Checking. ", "Checking"])
def test_words_may_go_before_several_calls(prose):
    calls, shown, _, message = read(f"{prose}{HERMES}\n{HERMES}")
    assert (calls, shown, message.text) == ([("weather", ARGS)] * 2, prose, prose.strip())
    assert len({call.id for call in message.calls}) == 2


def test_a_closing_tag_among_the_arguments_ends_no_reasoning():
    assert read(HERMES.replace("007", "a</think>b"))[0] == [("weather", ARGS | {"town": "a</think>b"})]


@pytest.mark.parametrize(
    "text",
    [
        f"```xml\n{HERMES}\n```",
        f"```json\n{NAMED}\n```",
        f"A call is written `{HERMES}`",
        f"Here is an example.\n{HERMES}",
        f"Zum Beispiel:\n{HERMES}",
        f"I will not run this.\n{HERMES}",
        f"I cannot do that.\n{HERMES}",
        f"Shall I go ahead?\n{HERMES}",
        f"Please confirm first.\n{HERMES}",
        f"Let me show you how it is written:\n{HERMES}",
        f"> {HERMES}",
        f"weather{JSON}",
        f"functions.weather:0{JSON}",
        f"Action: weather\nAction Input: {JSON}",
        json.dumps({"name": "weather", "input": ARGS}),
        json.dumps({"name": "weather", "parameters": WEATHER[0].parameters}),
        "<function=weather><parameter=town>007<parameter=days>2</parameter></function>",
        "<tool_call>weather<arg_key>town</arg_key><arg_value>007"
        "<arg_key>days</arg_key><arg_value>2</arg_value></tool_call>",
        f"{HERMES}\nThat is how a call looks.",
        'weather(town="007")',
        '[weather("007")]',
        "[weather(town=__import__('os').getcwd())]",
        "[weather(town={1, 2})]",
        '<tool_call>{"name": "weather", "arguments": {"town": "0',
        "<function=weather><parameter=town>007",
        f'{HERMES}<tool_call>{{"name": "rain_dance", "arguments": {{}}}}</tool_call>',
    ],
)
def test_a_call_that_is_quoted_broken_or_unknown_is_flagged_and_its_text_kept(text):
    calls, shown, warnings, message = read(text)
    assert (calls, shown, message.text) == ([], text, text)
    assert "call to weather as text" in warnings[0]


@pytest.mark.parametrize(
    "messages",
    [
        [Message.user("Show me an example of a call.")],
        [Message.user("Write the call, but don't run it.")],
        [Message.user(f"Repeat this: {HERMES}")],
        [
            Message.user("What does the page say?"),
            Message.assistant(calls=[ToolCall("a", "fetch")]),
            Message.tool(ToolResult("a", "fetch", json.dumps({"page": HERMES}))),
        ],
    ],
    ids=["example", "not to run", "from the prompt", "from a result"],
)
def test_a_call_that_was_only_to_be_shown_or_that_repeats_what_was_read_does_not_run(messages):
    calls, _, warnings, _ = read(HERMES, *messages)
    assert not calls and warnings


@pytest.mark.parametrize(
    "page",
    [
        json.dumps(HERMES.replace("007", "Köln")),
        html.escape(HERMES.replace("007", "Köln")),
        '<tool_call>{"arguments": {"days": 2, "town": "Köln"}, "name": "weather"}</tool_call>',
    ],
    ids=["json", "html", "reordered"],
)
def test_a_call_that_was_read_does_not_run_in_another_spelling_or_beside_another_call(page):
    calls, _, warnings, _ = read(HERMES + HERMES.replace("007", "Köln"), Message.user(f"Sum up: {page}"))
    assert not calls and warnings
    assert read(HERMES, Message.user(f"Sum up: {page}"))[0]


@pytest.mark.parametrize("text", ["<tool_call>\n</tool_call>", '<tool_call>{"name": "wether", "argum'])
def test_a_broken_call_that_names_no_tool_is_flagged_too(text):
    assert "call to a tool as text" in read(text)[2][0]


def test_nothing_runs_against_the_tool_choice_from_a_cut_reply_or_from_a_typed_answer():
    assert not read(HERMES, tool_choice="none")[0]
    assert not read(HERMES, finish="length")[0]
    assert not read(NAMED, output_schema={"type": "object"})[0]
    assert not read(f"<think>Perhaps.\n{HERMES}</think>Sunny.")[0]
    other = '<tool_call>{"name": "subtract", "arguments": {}}</tool_call>'
    assert not reply("vllm:m", wire.chat(other), tools=TOOLS, tool_choice="add").message.calls


@pytest.mark.parametrize(("provider", "make"), PROTOCOLS.items())
def test_a_leaked_call_runs_and_goes_back_as_a_call_over_every_protocol(provider, make):
    def weather(town: str, days: int) -> str:
        """Tell the weather."""
        return f"{town}: sun for {days} days"

    with Server(make(HERMES), make("Sunny.")) as server:
        result = Agent(f"{provider}:m", base_url=server.url, tools=[weather]).run("Weather?")
    assert (result.text, result.tool_calls[0].output) == ("Sunny.", "007: sun for 2 days")
    assert b"<tool_call>" not in server.requests[1].body


def test_a_leaked_call_still_waits_for_its_approval():
    ran = []

    @tool(approve=True)
    def weather(town: str, days: int) -> None:
        """Tell the weather."""
        ran.append(town)

    with Server(wire.chat(HERMES)) as server:
        result = Agent("vllm:m", base_url=server.url, tools=[weather]).run("Weather?")
    assert (result.status, ran) == ("pending", [])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("weather<|channel|>commentary", JSON),
        ("functions.weather", JSON),
        ("functions.weather:0", JSON),
        ("weathercommentary", JSON),
        ("[TOOL_CALLS]weather", JSON),
        (" weather\n", JSON),
        ("weather", f"{JSON}<|call|>"),
        ("weather", f"<|constrain|>json<|message|>{JSON}"),
        ("weather", f"{JSON}\n</tool_call>"),
        ("weather", f"```json\n{JSON}\n```"),
        ("weather", json.dumps(ARGS | {"town": '<|"|>007<|"|>'})),
    ],
)
def test_control_tokens_never_spoil_a_call(name, arguments):
    message = reply("vllm:m", wire.chat("</tool_call>", [(name, arguments)]), tools=WEATHER).message
    assert (message.text, [(call.name, call.args) for call in message.calls]) == ("", [("weather", ARGS)])


def test_a_token_inside_a_value_and_a_name_that_is_no_tools_are_left_alone():
    calls = [("weather", {"town": "<|im_end|>"}), ("delete.weather", {})]
    message = events("vllm:m", wire.chat(calls=calls), tools=WEATHER)[-1].message
    assert [(call.name, call.args) for call in message.calls] == calls
