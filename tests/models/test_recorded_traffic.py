"""Real providers' replies, served from loopback to a real `Agent`."""

import json
import random
import re
from itertools import pairwise
from pathlib import Path

import pytest

from nbagent import Agent, Tool, errors
from nbagent.messages import Opaque
from tests.support import validity
from tests.support.server import Response, Server

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "recordings"
if not FOLDER.is_dir():
    pytest.skip("the recorded provider traffic is not beside this checkout", allow_module_level=True)

CASES = {path.stem: json.loads(path.read_text("utf-8")) for path in sorted(FOLDER.glob("*.json"))}
EXCHANGES = [(name, number) for name, case in CASES.items() for number in range(len(case["exchanges"]))]
ROUND_TRIPS = [
    name
    for name, case in CASES.items()
    if len(case["exchanges"]) > 1 and case["exchanges"][0]["expect"]["tool_calls"]
]
CUT_OFF = ("length", "max_tokens", "MAX_TOKENS", "max_output_tokens")
ERRORS = {
    "context-length": errors.ContextOverflowError,
    "401|bad-key": errors.AuthError,
    "429": errors.RateLimitError,
    "quota": errors.QuotaError,
    "groq-(midstream|tool-use-failed)": errors.BadReplyError,
    "": errors.ProviderError,
}
CHECKS = {
    "openai-chat": validity.check_chat,
    "openai-responses": validity.check_responses,
    "anthropic": validity.check_anthropic,
    "gemini": lambda body: validity.check_gemini(body, signed=False),
    "ollama": validity.check_ollama,
}
SIGNED = ("signature", "thoughtSignature", "encrypted_content", "reasoning_content", "thinking", "phase")
IDS = ("id", "call_id", "tool_call_id", "tool_use_id")


@pytest.fixture(scope="module")
def shared_server():
    with Server() as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.replies.clear()
    shared_server.requests.clear()
    return shared_server


def agent_for(name, server, **options):
    case = CASES[name]
    first = case["exchanges"][0]
    preset = re.match("openai-chat-(groq|deepseek|mistral|openrouter)", name)
    model = re.search("models/(.*):", first["endpoint"])
    model = model[1] if model else (first["request"] or {}).get("model", "gpt-5-nano")
    names = {call["name"] for exchange in case["exchanges"] for call in exchange["expect"]["tool_calls"]}
    tools = [
        Tool.from_schema(name, "A tool.", {"type": "object"}, lambda **_: "fine") for name in sorted(names)
    ]
    provider = preset[1] if preset else case["protocol"]
    return Agent(f"{provider}:{model}", base_url=server.url, tools=tools, max_retries=0, **options)


def response(exchange):
    return Response(exchange["body"], exchange["status"], exchange["content_type"])


def values(tree, keys):
    """Every string in the JSON that is under one of the keys, with its key."""
    if isinstance(tree, list):
        return {pair for item in tree for pair in values(item, keys)}
    if not isinstance(tree, dict):
        return set()
    own = {(key, value) for key, value in tree.items() if key in keys and isinstance(value, str) and value}
    return own | values(list(tree.values()), keys)


def test_every_recorded_exchange_is_here():
    assert len(EXCHANGES) >= 113


@pytest.mark.parametrize("split", [False, True], ids=["whole", "split"])
@pytest.mark.parametrize(("name", "number"), EXCHANGES)
def test_a_recorded_reply_gives_its_expected_values(server, name, number, split):
    exchange = CASES[name]["exchanges"][number]
    expect, reply = exchange["expect"], response(exchange)
    if split:
        size = len(reply.data)
        # Random cuts, and also inside multi-byte characters and CRLF pairs.
        awkward = [match.end() for match in re.finditer(rb"[\r\x80-\xff]", reply.data)]
        reply = reply.split(*random.Random(name).sample(range(size), min(size, 300)), *awkward[:200])
    server.add(reply)

    shown, failure = [], None
    try:
        for event in agent_for(name, server, max_turns=1).stream("Go on."):
            shown += [event.text] if event.type == "text" else []
        result = event.result
    except errors.ProviderError as error:
        failure, result = error, error.result

    # Some of the recorded text is reasoning, which the template had opened.
    thought, closing, answer = expect["text"].partition("</think>")
    if closing:
        assert result.requests[0].message.reasoning == thought.strip()
        expect = expect | {"text": answer.lstrip()}
        shown = ["".join(shown).rpartition(closing)[2].lstrip()]  # it streams before it can be told apart
    assert "".join(shown) == expect["text"]
    assert [{"name": call.name, "arguments": call.args} for call in result.tool_calls] == expect["tool_calls"]
    assert not any(call.is_error for call in result.tool_calls)
    if expect["input_tokens"] is not None:
        usage = result.usage
        assert usage.prompt_tokens == expect["input_tokens"]
        assert usage.completion_tokens == expect["output_tokens"]
        assert usage.cache_read_tokens == expect["cache_read_tokens"]
    if expect["error"]:
        assert type(failure) is next(kind for pattern, kind in ERRORS.items() if re.search(pattern, name))
        assert expect["error"] in str(failure)
    elif "refusal" in expect or expect["stop"] == "SAFETY":
        assert type(failure) is errors.RefusalError
        assert expect.get("refusal", "SAFETY") in str(failure)
    else:
        assert failure is None
        assert result.requests[0].message.text == expect["text"]
        goes_on = expect["tool_calls"] or expect["stop"] == "pause_turn"
        assert result.limit == (
            "max_tokens" if expect["stop"] in CUT_OFF else "max_turns" if goes_on else None
        )
        assert result.limit or (result.status, result.text) == ("done", expect["text"])


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_a_follow_up_carries_the_ids_and_signatures_that_the_accepted_one_did(server, name):
    case = CASES[name]
    exchanges = case["exchanges"]
    server.add(*map(response, exchanges))
    agent = agent_for(name, server)
    while server.replies:
        assert agent.ask("Go on.").status == "done"

    for (answered, accepted), ours in zip(pairwise(exchanges), server.requests[1:], strict=True):
        theirs = {key: value for key, value in accepted["request"].items() if key != "tools"}
        # Ids that the other client made up itself are not in the provider's reply.
        ids = {value for _, value in values(theirs, IDS) if json.dumps(value) in answered["body"]}
        assert ids <= {value for _, value in values(ours.json, IDS)}
        wanted = values(theirs, SIGNED) - values(answered["request"], SIGNED)
        if "ollama-v1" in name:  # that client sent the reasoning twice, under both names
            wanted = {("reasoning", value) for _, value in wanted}
        assert {(key, plain(value)) for key, value in wanted} <= {
            (key, plain(value)) for key, value in values(ours.json, (*SIGNED, "reasoning"))
        }
        CHECKS[case["protocol"]](ours.json)


def plain(value):
    """Google's SDK sends a signature back in base64's URL-safe alphabet."""
    return value.replace("-", "+").replace("_", "/")


def test_a_paused_turn_goes_back_as_the_accepted_request_had_it(server):
    first, second = (CASES[f"anthropic-pause-turn-{n}-abridged"]["exchanges"][0] for n in (1, 2))
    server.add(response(first), response(second))

    result = agent_for("anthropic-pause-turn-1-abridged", server).run("Search.")

    assert (result.status, result.turns) == ("done", 2)
    ours, theirs = server.requests[1].json["messages"][-1], second["request"]["messages"][-1]
    assert [block["type"] for block in ours["content"]] == [block["type"] for block in theirs["content"]]
    assert values(ours, IDS + SIGNED + ("query",)) == values(theirs, IDS + SIGNED + ("query",))


def test_redacted_thinking_goes_back_unchanged(server):
    exchange = CASES["anthropic-redacted-thinking"]["exchanges"][0]
    server.add(response(exchange), response(exchange))
    agent = agent_for("anthropic-redacted-thinking", server)
    agent.ask("One.")
    agent.ask("Two.")

    sent = [block["data"] for block in server.requests[1].json["messages"][1]["content"] if "data" in block]
    assert sent and sent == re.findall(r'"data": ?"([^"]+)"', exchange["body"])


@pytest.mark.parametrize(
    ("name", "tool", "words"),
    [
        ("anthropic-server-web-search", "web_search", "San Francisco"),
        ("anthropic-server-web-search", "web_search result", "https://"),
        ("openai-responses-web-search-cached", "web_search", "Prime Minister of Canada"),
        ("gemini-server-url-context", "url_context", "https://ai.pydantic.dev"),
    ],
)
def test_a_tool_that_the_provider_ran_is_in_the_trace(server, name, tool, words):
    server.add(response(CASES[name]["exchanges"][0]))
    parts = agent_for(name, server).run("Search.").requests[0].message.parts
    assert any(isinstance(part, Opaque) and part.name == tool and words in part.detail for part in parts)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["exchanges"][-1]["expect"]["text"]])
def test_a_recorded_reply_can_be_carried_to_every_other_provider(server, name):
    exchanges = CASES[name]["exchanges"][-2:]
    server.add(*map(response, exchanges))
    agent = agent_for(name, server, max_turns=len(exchanges))
    agent.ask("Go on.")
    request = agent.request("And then?")
    validity.assert_valid_for_all_protocols(request)
