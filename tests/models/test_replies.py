"""Reading replies: what all five protocols share, and then each one's own traps."""

import json
import random

import httpx
import pytest

from nbagent import Agent, Usage, errors, limits
from nbagent.events import Notice, Reply
from nbagent.messages import Message, ToolResult
from nbagent.models.catalog import resolve
from tests.support import server as wire
from tests.support.requests import TOOLS, events, reply, request
from tests.support.server import DROP, PROTOCOLS, Server, chat_chunk, plain, sse

every_protocol = pytest.mark.parametrize(("provider", "make"), PROTOCOLS.items())
CUT_OFF = dict(
    zip(PROTOCOLS, ["length", "max_output_tokens", "max_tokens", "MAX_TOKENS", "length"], strict=True)
)
ADD = ("add", {"a": 2, "b": 3})


def adder(ran):
    def add(a: int, b: int) -> int:
        """Add."""
        ran.append((a, b))
        return a + b

    return add


@every_protocol
def test_text_streams_and_calls_get_ids_of_their_own(provider, make):
    *deltas, last = events(f"{provider}:m", make(["Hel", "lo"], [ADD, ADD], usage=(7, 3)))
    assert [delta.text for delta in deltas] == ["Hel", "lo"]
    assert (last.message.text, last.stop, last.usage.total_tokens) == ("Hello", "end", 10)
    assert [(call.name, call.args) for call in last.message.calls] == [ADD, ADD]
    assert len({call.id for call in last.message.calls} - {""}) == 2


@every_protocol
@pytest.mark.parametrize("ending", [(), (DROP,)], ids=["ended", "dropped"])
def test_a_stream_without_its_last_event_never_passes_for_an_answer(provider, make, ending):
    whole = make(["Hel", "lo"], [ADD])
    # Chat Completions is complete at its finish reason, before the usage and the end marker.
    last = len(whole.steps) - (3 if provider == "openai-chat" else 1)
    with Server(*(whole.until(step, *ending) for step in range(last + 1))) as server:
        model = resolve(f"{provider}:m", base_url=server.url)
        while server.replies:
            with pytest.raises(errors.ProviderConnectionError, match="cut short"):
                list(model.stream(request()))


@every_protocol
def test_a_call_cut_off_by_the_token_limit_is_never_run(provider, make):
    ran = []
    arguments = {"a": 2, "b": 3} if provider in ("gemini", "ollama") else '{"a": 2, "b": 3'
    cut = make(calls=[("add", arguments)], finish=CUT_OFF[provider])
    with Server(cut) as server, pytest.raises(errors.TokenLimitError, match="max_tokens"):
        Agent(f"{provider}:m", base_url=server.url, tools=[adder(ran)]).run("Add.")
    assert (ran, len(server.requests)) == ([], 1)


@pytest.mark.parametrize("text", ['{"name": "Ada", "arguments": 3}', '{"name": "add"}', "I would add them."])
def test_an_answer_that_only_resembles_a_call_gets_no_warning(text):
    assert not any(isinstance(event, Notice) for event in events("ollama:m", wire.ollama(text), tools=TOOLS))


def test_an_answer_in_place_of_a_forced_call_gets_a_warning():
    notice = events("ollama:m", wire.ollama("5"), tools=TOOLS, tool_choice="add")[-2]
    assert "without a call" in notice.note.text


@every_protocol
def test_too_many_calls_in_one_turn_are_refused(provider, make):
    most = [ADD] * limits.MAX_CALLS_PER_TURN
    assert len(reply(f"{provider}:m", make(calls=most).split()).message.calls) == len(most)
    with pytest.raises(errors.BadReplyError, match="limit of 512") as caught:
        reply(f"{provider}:m", make(calls=[*most, ADD]).split())
    assert not caught.value.retryable


@pytest.mark.parametrize(
    ("provider", "response", "words"),
    [
        ("openai-chat", wire.chat("Sure", [ADD], finish="content_filter"), "content filter"),
        ("openai-responses", wire.responses("Sure", [ADD], finish="content_filter"), "content filter"),
        ("anthropic", wire.anthropic("Sure", [ADD], finish="refusal"), "declined"),
        ("gemini", wire.gemini("Sure", [ADD], finish="PROHIBITED_CONTENT"), "PROHIBITED_CONTENT"),
        (
            "gemini",
            sse({"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": {"promptTokenCount": 10}}),
            "prompt",
        ),
    ],
)
def test_a_refusal_is_billed_but_not_retried_and_its_calls_are_not_run(provider, response, words):
    ran = []
    with Server(response) as server, pytest.raises(errors.RefusalError, match=words) as caught:
        Agent(f"{provider}:m", base_url=server.url, tools=[adder(ran)]).run("Add.")
    assert (ran, len(server.requests), caught.value.result.usage.prompt_tokens) == ([], 1, 10)


def mutate(value, rng):
    """The JSON with one node, somewhere, replaced by junk or removed."""
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if rng.random() < 0.15:
            del value[key]
        else:
            value[key] = mutate(value[key], rng)
        return value
    return rng.choice(
        [None, True, -1, 1.5, float("nan"), "", "x", "\ud83d", [], [None], [{}], {}, {"type": []}]
    )


FULL_REPLIES = {
    "openai-chat": wire.Response(
        sse(
            chat_chunk(reasoning="Hm", reasoning_details=[{"type": "t", "text": "Hm", "signature": "s"}])
        ).steps
        + sse(
            chat_chunk(content=[{"type": "thinking", "thinking": [{"text": "Hm"}]}], annotations=[{}])
        ).steps
        + wire.chat("Hi", [ADD]).steps
    ),
    "openai-responses": wire.responses(
        "Hi",
        [ADD],
        items=[
            {"type": "reasoning", "id": "r", "summary": [{"text": "Hm"}], "encrypted_content": "e"},
            {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        ],
    ),
    "anthropic": wire.anthropic(
        "Hi",
        [ADD],
        blocks=[
            {"type": "thinking", "thinking": "Hm", "signature": "s"},
            {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
            {"type": "web_search_tool_result", "content": [{"url": "u"}]},
        ],
    ),
    "gemini": wire.gemini(
        "Hi",
        [ADD],
        parts=[{"text": "Hm", "thought": True, "thoughtSignature": "s"}, {"executableCode": {"code": "1"}}],
    ),
    "ollama": wire.ollama("Hi", [ADD]),
}


@pytest.mark.parametrize("provider", PROTOCOLS)
def test_a_damaged_reply_is_a_provider_error_or_a_message_that_can_be_sent_back(provider):
    rng = random.Random(provider)
    lines = [step[step.index("{") :] for step in FULL_REPLIES[provider].steps if "{" in step]
    outcomes = set()

    def damaged(_):
        sent = [json.loads(line) for line in lines]
        for _ in range(rng.randint(1, 3)):
            mutate(sent, rng)
        if rng.random() < 0.2:
            sent.insert(rng.randrange(len(sent)), rng.choice(sent))
        return httpx.Response(200, text="".join(f"data: {json.dumps(item)}\n\n" for item in sent))

    with httpx.Client(transport=httpx.MockTransport(damaged)) as client:
        model = resolve(f"{provider}:m", base_url="http://127.0.0.1", http_client=client)
        for _ in range(600):
            try:
                *deltas, last = model.stream(request(tools=TOOLS))
            except errors.ProviderError as error:
                outcomes.add(type(error))
                continue
            outcomes.add(type(last))
            assert all(isinstance(getattr(delta, "text", ""), str) for delta in deltas)
            results = [Message.tool(ToolResult(call.id, call.name, "5")) for call in last.message.calls]
            assert last.message.chars >= 0
            model.wire(request(Message.user("Hi"), last.message, *results, Message.user("More")))
    assert {Reply, errors.BadReplyError} <= outcomes


def chat_calls(*fragments):
    chunks = [chat_chunk(tool_calls=[fragment]) for fragment in fragments]
    calls = reply("openai-chat:m", sse(*chunks, chat_chunk("stop"), "[DONE]"), tools=TOOLS).message.calls
    assert len({call.id for call in calls} - {""}) == len(calls)
    return [(call.name, call.arguments) for call in calls]


def fragment(name=None, arguments=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize("index", [{}, {"index": 0}, {"index": None}])
def test_chat_deltas_without_a_usable_index_are_told_apart_by_id(index):
    fragments = (
        fragment("f", "{", id="a", **index),
        fragment(None, "}", **index),
        fragment("g", "{}", id="b", **index),
    )
    assert chat_calls(*fragments) == [("f", "{}"), ("g", "{}")]


@pytest.mark.parametrize(
    "fragments",
    [
        pytest.param(
            [
                fragment("f", "{", index=0),
                fragment("g", "{", index=1),
                fragment("", "}", index=0),
                fragment("", '"a":1}', index=1),
            ],
            id="interleaved",
        ),
        pytest.param(
            [
                fragment("f", "{", id="a"),
                fragment("g", "{", id="b"),
                fragment("", "}", id="a"),
                fragment("", '"a":1}', id="b"),
            ],
            id="interleaved by id",
        ),
        pytest.param(
            [fragment("f", "{}", index=0, id="x"), fragment("g", '{"a":1}', index=1, id="x")], id="one id"
        ),
        pytest.param(
            [fragment("f", "{}", index=0, id="x"), fragment("g", '{"a":1}', index=0, id="x")],
            id="one id and index",
        ),
        pytest.param(
            [fragment("f", "", index=0, id=""), fragment("g", '{"a":1}', index=0, id="")], id="empty ids"
        ),
        pytest.param([fragment("f", {}, id="a"), fragment("g", {"a": 1}, id="b")], id="objects"),
        pytest.param(
            [fragment("f", "{}", id="a"), fragment("f", "{}", id="a"), fragment("g", '{"a":1}', id="b")],
            id="sent twice",
        ),
        pytest.param(
            [
                fragment("f", "{", index=0, id="a"),
                fragment("", "}", index=0, id="b"),
                fragment("g", '{"a":1}', index=1, id="c"),
            ],
            id="a new id on each fragment",
        ),
    ],
)
def test_chat_fragments_make_two_calls_however_they_are_labelled(fragments):
    assert chat_calls(*fragments) == [("f", "{}"), ("g", '{"a":1}')]


def test_a_tools_name_may_arrive_in_pieces():
    assert chat_calls(fragment("sub", id="a"), fragment("tract"), fragment(None, "{}")) == [
        ("subtract", "{}")
    ]


def test_chat_chunks_without_choices_or_delta_are_passed_over():
    response = sse(
        {"choices": []}, {"choices": [{"content_filter_results": {}}]}, chat_chunk("stop", content="Hi")
    )
    assert reply("azure:m", response).message.text == "Hi"


def test_a_chat_stream_with_nothing_in_it_is_no_answer():
    with pytest.raises(errors.BadReplyError, match="empty"):
        reply("lmstudio:m", sse("[DONE]"))


@pytest.mark.parametrize(
    ("counters", "expected"),
    [
        (
            {"usage": {"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4}},
            (9, 2, 4, 0, 0),
        ),
        ({"x_groq": {"usage": {"prompt_tokens": 9, "completion_tokens": 2}}}, (9, 2, 0, 0, 0)),
        ({"usage": {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 16}}, (9, 7, 0, 0, 5)),
        ({"usage": {"prompt_tokens": None, "prompt_tokens_details": None}}, (0, 0, 0, 0, 0)),
    ],
)
def test_chat_usage_is_counted_alike_wherever_it_is(counters, expected):
    usage = reply("openai-chat:m", sse(chat_chunk("stop", content="Hi") | counters)).usage
    assert usage == Usage(*expected)


def test_a_responses_message_that_was_never_finished_keeps_its_text():
    response = wire.responses(["Hel", "lo"], finish="max_output_tokens")
    ending = {
        "type": "response.incomplete",
        "response": {"incomplete_details": {"reason": "max_output_tokens"}},
    }
    last = reply("openai-responses:m", response.until(2, *sse(ending).steps))
    assert (last.message.text, last.stop) == ("Hello", "max_tokens")


def test_a_reply_cut_by_anthropics_window_is_incomplete_and_says_why():
    *_, notice, last = events("anthropic:m", wire.anthropic("Hel", finish="model_context_window_exceeded"))
    assert "context window" in notice.note.text and last.stop == "max_tokens"


def test_a_botched_gemini_call_is_retried_and_then_reported_with_no_empty_turn(monkeypatch):
    monkeypatch.setattr("nbagent.models.retry.FIRST_WAIT", 0)
    botched = plain({"candidates": [{"content": {}, "finishReason": "MALFORMED_FUNCTION_CALL"}]})
    with (
        Server(default=botched) as server,
        pytest.raises(errors.BadReplyError, match="MALFORMED_FUNC") as caught,
    ):
        Agent("gemini:m", base_url=server.url).run("Add.")
    assert len(server.requests) == 3
    assert [message.role for message in caught.value.result.messages] == ["user"]


def test_an_unfinished_gemini_reply_is_continued_with_its_token():
    ending = {
        "content": {"parts": [{"text": "Hel"}]},
        "finishReason": "CONTINUATION",
        "continuationToken": "dG9r",
    }
    with Server(sse({"candidates": [ending]}), wire.gemini("lo")) as server:
        assert Agent("gemini:m", base_url=server.url).run("Greet.").text == "Hello"
    assert server.requests[1].json == server.requests[0].json | {"continuationToken": "dG9r"}
