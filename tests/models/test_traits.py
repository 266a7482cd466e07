"""What the table says of a model decides its effort, its pictures, its window and its fees."""

import json
import subprocess
import sys

import pytest

from nbagent import Agent, Budget, Price, Recording, Usage, evaluate
from nbagent.messages import Image, Message, ToolCall, ToolResult
from nbagent.models.catalog import resolve
from nbagent.models.codecs import codec_class
from nbagent.models.prices import priced
from nbagent.models.traits import EFFORTS, Traits, made_by, traits_of
from tests.support import server as wire
from tests.support.requests import TOOLS, body, reply, request
from tests.support.server import PROTOCOLS, Server, plain, sse


def effort_sent(name, effort):
    sent = body(name, reasoning_effort=effort)
    thinking = sent.get("generationConfig", {}).get("thinkingConfig", {})
    found = (
        sent.get("reasoning_effort"),
        (sent.get("reasoning") or sent.get("output_config") or {}).get("effort"),
        sent.get("thinking", {}).get("type"),
        thinking.get("thinkingLevel", thinking.get("thinkingBudget")),
    )
    return str(next((each for each in found if each is not None), "-"))


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("mistral:mistral-small-latest", "none high high high high high high"),
        ("mistral:mistral-large-latest", "low low low medium high high high"),
        ("mistral:zai-glm-5-3", "low low low high high max max"),
        ("mistral:codestral-latest", "- - - - - - -"),
        ("groq:openai/gpt-oss-120b", "low low low medium high high high"),
        ("openai:gpt-5.5", "none low low medium high xhigh xhigh"),
        ("openai:gpt-5.4-pro", "medium medium medium medium high xhigh xhigh"),
        ("openai:gpt-6-luna", "none low low medium high xhigh max"),
        ("openai-chat:gpt-6-luna", "none low low medium high xhigh xhigh"),
        ("openai:gpt-6.2-sol", "low low low medium high xhigh max"),
        ("anthropic:claude-sonnet-4-6", "- low low medium high max max"),
        ("anthropic:claude-sonnet-5-5", "between_tools low low medium high xhigh max"),
        ("anthropic:claude-sonnet-5-6", "low low low medium high xhigh max"),
        ("openrouter:google/gemini-3.8-flash", "low low low medium high xhigh max"),
        ("openrouter:~anthropic/claude-sonnet-latest", "low low low medium high xhigh max"),
        ("gemini:gemini-4-neon", "LOW LOW LOW MEDIUM HIGH XHIGH XHIGH"),
        ("gemini:gemini-3.5-flash-lite", "- LOW LOW MEDIUM HIGH HIGH HIGH"),
        ("gemini:gemini-2.5-flash", "512 512 2048 8192 24576 24576 24576"),
        ("gemini:gemma-4-31b-it", "MINIMAL MINIMAL HIGH HIGH HIGH HIGH HIGH"),
        ("vllm:m", " ".join(EFFORTS)),
    ],
)
def test_each_effort_is_rounded_to_one_that_the_model_takes(name, sent):
    assert [effort_sent(name, effort) for effort in EFFORTS] == sent.split()


@pytest.mark.parametrize(
    ("hosted", "own"),
    [
        ("bedrock:global.anthropic.claude-haiku-4-5-20251001-v1:0", "anthropic:claude-haiku-4-5-20251001"),
        ("bedrock:anthropic.claude-sonnet-5-5", "anthropic:claude-sonnet-5-5"),
        ("bedrock:openai.gpt-6-luna", "openai:gpt-6-luna"),
        ("vertex:claude-haiku-4-5@20260101", "anthropic:claude-haiku-4-5"),
        ("vertex:publishers/google/models/gemini-3.8-flash", "gemini:gemini-3.8-flash"),
        ("foundry:claude-sonnet-5-5", "anthropic:claude-sonnet-5-5"),
        ("azure:gpt-6.2-sol", "openai:gpt-6.2-sol"),
    ],
)
def test_traits_and_prices_are_found_behind_a_hosts_prefix_and_suffix(hosted, own):
    host, maker = hosted.split(":", 1), own.split(":", 1)
    assert made_by(*host) == tuple(maker)
    for field in ("window", "efforts", "temperature", "max_tokens"):
        assert getattr(traits_of(*host), field) == getattr(traits_of(*maker), field)
    assert priced(Usage(1000, 100), hosted).cost == pytest.approx(
        priced(Usage(1000, 100), own).cost, rel=0.11
    )


@pytest.mark.parametrize(
    "name",
    ["azure:GPT-5", "azure:GPT-6-Luna", "foundry:Claude-Haiku-4-5", "bedrock:OpenAI.GPT-6-Luna", "openai:O3"],
)
def test_a_name_in_capitals_has_the_same_traits_and_price_and_is_sent_as_written(name):
    def sent(name):
        agent = Agent(name, base_url="http://127.0.0.1:1", reasoning_effort="max")
        return agent.model.wire(agent.request("Hi"))["body"]

    provider, model = name.split(":")
    assert traits_of(provider, model) == traits_of(provider, model.lower())
    assert sent(name) == sent(name.lower()) | {"model": model}
    assert priced(Usage(1000, 100), name).cost == priced(Usage(1000, 100), name.lower()).cost > 0


@pytest.mark.parametrize(("name", "stored"), [("azure:GPT-4o", None), ("azure:gpt-4o-Prod", 128_000)])
def test_a_name_in_capitals_has_its_window_and_keeps_the_one_in_its_stored_keys(name, stored):
    model = Agent(name, base_url="http://127.0.0.1:1").model
    assert (model.window, model.own_window) == (128_000, stored)


def encoded(protocol, traits, *messages, **fields):
    found = codec_class(protocol)("m", "p", traits).encode(request(*messages, **fields))
    return found.body.decode(), found.warnings


def test_mistral_on_azure_gets_max_tokens():
    sent = json.loads(encoded("chat", traits_of("azure", "Mistral-Large-3"), max_tokens=9)[0])
    assert sent["max_tokens"] == 9 and "max_completion_tokens" not in sent


@pytest.mark.parametrize(("vendor", "is_sent"), [("gemini", True), ("vertex", False)])
def test_vertex_is_spared_the_server_tool_flag_and_bare_signatures(vendor, is_sent):
    said = reply("gemini:m", wire.gemini("Hi", parts=[{"thoughtSignature": "c2ln"}])).message
    history = Message.user("Hi"), Message("assistant", said.parts, "p"), Message.user("More")
    traits = traits_of(vendor, "gemini-3.8-flash")
    sent, _ = encoded("gemini", traits, *history, tools=TOOLS, provider_tools=("web_search",))
    assert ("c2ln" in sent) == ("includeServerSideToolInvocations" in sent) == is_sent


def test_an_openrouter_alias_is_cached_like_the_model_that_it_stands_for():
    assert body("openrouter:~anthropic/claude-sonnet-latest")["cache_control"] == {"type": "ephemeral"}


PICTURES = [Image(f"PICTURE{number}") for number in range(5)]
ALBUM = (
    Message.user("Look.", PICTURES[:2]),
    Message.assistant(calls=[ToolCall("a", "plot")]),
    Message.tool(ToolResult("a", "plot", "Two.", images=tuple(PICTURES[2:4]))),
    Message.assistant("Nice."),
    Message("user", Message.user("And this?").parts, added_images=(PICTURES[4],)),
)


@pytest.mark.parametrize("protocol", [name.removeprefix("openai-") for name in PROTOCOLS])
@pytest.mark.parametrize("most", [0, 1, 2, 4, 5])
def test_the_newest_pictures_are_kept_and_a_note_stands_for_each_other(protocol, most):
    sent, warnings = encoded(protocol, Traits(most_images=most), *ALBUM)
    assert [each for each in PICTURES if each.data in sent] == PICTURES[5 - most :]
    assert sent.count("A picture was left out") == 5 - most and bool(warnings) == (most < 5)


def test_pictures_that_were_left_out_before_are_not_warned_of_again():
    later = Message.assistant("Nice."), Message.user("Just words.")
    assert encoded("chat", Traits(most_images=2), *ALBUM, *later)[1] == []


@pytest.mark.parametrize(
    ("name", "count"),
    [("mistral:mistral-small-latest", 8), ("groq:m", 5), ("deepseek:deepseek-flash", 9), ("deepseek:m", 0)],
)
def test_each_provider_gets_as_many_pictures_as_it_takes(name, count):
    assert json.dumps(body(name, Message.user("Look.", PICTURES[:1] * 9))).count("PICTURE0") == count


HAIKU = "anthropic:claude-haiku-5-5"


def searched(count):
    usage = {"input_tokens": 100, "output_tokens": 10, "server_tool_use": {"web_search_requests": count}}
    return plain({"content": [{"type": "text", "text": "Found."}], "stop_reason": "end_turn", "usage": usage})


@pytest.mark.parametrize("price", [None, Price(1, 2)])
def test_search_fees_count_in_cost_and_in_a_budget(price):
    budget = Budget(max_cost=0.04)
    with Server(searched(0), searched(5)) as server:
        agent = Agent(HAIKU, base_url=server.url, price=price, budget=budget)
        without, usage = agent.run("Go.").usage, agent.run("Go.").usage
    assert (usage.web_searches, usage.cost - without.cost) == (5, pytest.approx(0.05))
    assert budget.exhausted


def test_search_fees_outlast_a_recording_and_a_results_file(tmp_path):
    with Server(searched(5), searched(5)) as server:
        model = resolve(HAIKU, base_url=server.url)
        live = Agent(Recording(tmp_path / "r.jsonl", "auto").wrap(model)).run("Go.").usage
        replayed = Agent(Recording(tmp_path / "r.jsonl", "replay").wrap(model)).run("Go.").usage
        for _ in range(2):
            report = evaluate({"a": Agent(model)}, [{"prompt": "Go."}], results=tmp_path / "rows.jsonl")
    stored = report.rows[0].result.usage
    assert len(server.requests) == 2
    assert [(each.web_searches, each.cost) for each in (replayed, stored)] == [
        (5, pytest.approx(live.cost))
    ] * 2


def test_searches_are_counted_as_each_vendor_bills_them():
    actions = ("search", "open_page", "search")
    items = [
        {"type": "web_search_call", "id": f"ws_{n}", "action": {"type": a}} for n, a in enumerate(actions)
    ]
    assert reply("openai-responses:m", wire.responses("Hi", items=items)).usage.web_searches == 2
    grounded = {"groundingMetadata": {"webSearchQueries": ["a", "b", "a", ""]}}
    steps = sse({"candidates": [grounded]}).steps + wire.gemini("Hi").steps
    names = ("gemini:gemini-3.8-flash", "gemini:gemini-2.5-flash")
    assert [reply(name, wire.Response(steps)).usage.web_searches for name in names] == [2, 1]


LISTED = "openrouter:anthropic/claude-haiku-4.5"


def test_a_window_that_the_table_lacks_comes_from_genai_prices_and_is_no_part_of_the_models_identity():
    model = resolve(LISTED)
    assert (model.window, model.describe_model().identity[-1]) == (200_000, None)


def test_a_listed_window_trims_a_live_conversation_and_never_a_recorded_one(tmp_path):
    def messages_sent(wrap):
        with Server(default=wire.chat("Yes.")) as server:
            agent = Agent(wrap(resolve(LISTED, base_url=server.url)))
            for letter in "abc":
                agent.ask(letter * 250_000)
        return len(server.requests[-1].json["messages"])

    assert (
        messages_sent(lambda model: model) < messages_sent(Recording(tmp_path / "r.jsonl", "auto").wrap) == 5
    )


@pytest.mark.slow
def test_a_first_answer_does_not_load_genai_prices():
    with Server(wire.chat("Yes.")) as server:
        code = f"import sys, nbagent; nbagent.Agent({LISTED!r}, base_url={server.url!r}).run('Hi')"
        run = subprocess.run([sys.executable, "-c", f"{code}; sys.exit('genai_prices' in sys.modules)"])
    assert (run.returncode, len(server.requests)) == (0, 1)
