"""Shapes that compatible servers give a reply. None ends as an empty answer, or loses reasoning or usage."""

import pytest

from nbagent import errors
from nbagent.events import TextDelta
from tests.support import server as wire
from tests.support.requests import TOOLS, events, reply
from tests.support.server import chat_chunk, plain, sse

SAID = {"role": "assistant", "content": "pong"}
BLANK = {"name": "", "arguments": ""}


def whole(message=SAID, *, usage=None, **choice):
    return plain({"choices": [{"finish_reason": "stop", "message": message, **choice}], "usage": usage})


def beside(delta, so_far, finish=None):
    return {
        "choices": [{"delta": {"content": delta}, "message": {"content": so_far}, "finish_reason": finish}]
    }


@pytest.mark.parametrize(
    "response",
    [
        whole(delta={"role": "assistant", "content": ""}),
        whole(delta=None),
        sse(beside("po", "po"), beside("ng", "pong"), beside("", "pong", "stop")),
        whole(SAID | {"function_call": BLANK}, finish_reason=""),
        whole(SAID | {"tool_calls": [{"id": "", "function": BLANK}]}),
        whole({"content": ["po", {"type": "text", "text": "ng"}]}),
        whole({"content": {"type": "text", "text": "pong"}}),
        whole({"content": None, "audio": {"transcript": "pong"}}),
        plain({"choices": [{"text": "pong", "finish_reason": "stop"}]}),
    ],
)
def test_the_text_of_a_chat_reply_is_found_once(response):
    *shown, last = events("openai-chat:m", response)
    assert "".join(each.text for each in shown if isinstance(each, TextDelta)) == last.message.text == "pong"
    assert not last.message.calls


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_text": "Hm."},
        {"thinking": "Hm."},
        {"reasoning": {"content": "Hm."}},
        {"reasoning_details": [{"type": "reasoning.text", "text": "Hm."}]},
        {"reasoning": "Hm.", "reasoning_details": [{"type": "reasoning.summary", "summary": "Hm."}]},
        {"content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "pong"}]},
        {"content": [{"type": "reasoning", "summary": [{"text": "Hm."}]}, {"type": "text", "text": "pong"}]},
    ],
)
def test_reasoning_is_found_once_in_any_field(fields):
    for response in (whole(SAID | fields), sse(chat_chunk("stop", **SAID | fields))):
        message = reply("openai-chat:m", response).message
        assert (message.reasoning, message.text) == ("Hm.", "pong")


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"num_cached_tokens": 32}, {"cache_read_tokens": 32}),
        ({"cached_tokens": 32}, {"cache_read_tokens": 32}),
        ({"reasoning_tokens": 4}, {"reasoning_tokens": 4, "completion_tokens": 6}),
        ({"total_tokens": 445, "prompt_audio_seconds": 0}, {"prompt_tokens": 439, "completion_tokens": 6}),
        (
            {"total_tokens": 170, "cache_read_input_tokens": 100},
            {"prompt_tokens": 164, "completion_tokens": 6},
        ),
        ({"cost": {"total_cost": 0.25}, "num_search_queries": 2}, {"cost": 0.25, "web_searches": 2}),
    ],
)
def test_usage_is_read_under_each_servers_names(usage, expected):
    counted = reply("openai-chat:m", whole(usage={"prompt_tokens": 64, "completion_tokens": 6} | usage)).usage
    assert {name: getattr(counted, name) for name in expected} == expected


COUNTS = {"prompt_tokens": 9, "completion_tokens": 2}
LAST = chat_chunk("stop", content="pong")


@pytest.mark.parametrize(
    "chunks",
    [
        [{"choices": [LAST["choices"][0] | {"usage": COUNTS}]}],
        [LAST | {"usage": COUNTS}, {"choices": [], "usage": {"prompt_tokens": 0}}],
        [LAST | {"usage": {"input_tokens": 9, "output_tokens": 2}}],
        [LAST | {"timings": {"prompt_n": 5, "cache_n": 4, "predicted_n": 2}}],
    ],
    ids=["in the choice", "zeros after", "other names", "timings"],
)
def test_usage_is_found_wherever_it_is(chunks):
    usage = reply("openai-chat:m", sse(*chunks, "[DONE]")).usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (9, 2)


def test_a_call_in_both_the_old_field_and_the_new_is_one_call():
    function = {"name": "add", "arguments": "{}"}
    message = {"tool_calls": {"id": "a", "function": function}, "function_call": function}
    assert len(reply("openai-chat:m", whole(message), tools=TOOLS).message.calls) == 1


@pytest.mark.parametrize(
    ("name", "response"),
    [("vllm:m", wire.chat(finish="tool_calls")), ("anthropic:m", wire.anthropic(finish="tool_use"))],
)
def test_a_call_that_is_announced_and_never_sent_is_a_bad_reply(name, response):
    with pytest.raises(errors.BadReplyError, match="announced a call"):
        reply(name, response, tools=TOOLS)


def test_responses_that_stream_only_a_part_of_the_reply_lose_nothing():
    thought = {"type": "reasoning", "id": "rs_1", "summary": []}
    output = [thought, {"type": "message", "content": [{"type": "text", "text": "pong"}]}]
    stream = sse(
        {"type": "response.reasoning.delta", "delta": "Hm."},
        {"type": "response.output_item.done", "item": thought},
        {"type": "response.done", "response": {"output": output, "usage": COUNTS}},
    )
    last = reply("openai-responses:m", stream)
    assert (last.message.reasoning, last.message.text, last.usage.total_tokens) == ("Hm.", "pong", 11)


def test_a_messages_stream_with_all_in_its_first_event_is_read():
    opening = {"type": "message_start", "message": {"content": [{"type": "text", "text": "pong"}]}}
    assert reply("anthropic:m", sse(opening, {"type": "message_stop"})).message.text == "pong"


def test_geminis_usage_outlasts_a_chunk_with_no_counters():
    steps = wire.gemini("pong").steps + sse({"usageMetadata": {"trafficType": "ON_DEMAND"}}).steps
    assert reply("gemini:m", wire.Response(steps)).usage.total_tokens == 15
