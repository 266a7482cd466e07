from itertools import pairwise

import pytest

from nbagent import (
    Agent,
    ContextOverflowError,
    Conversation,
    Image,
    LLMSummarizer,
    Message,
    ToolCall,
    ToolResult,
    Usage,
)
from nbagent.history.trimming import NOTICE
from nbagent.testing import ScriptedModel, call
from tests.support.tools import echo, ping
from tests.support.validity import assert_valid_for_all_protocols


def chat(agent, turns, size=10):
    return [agent.ask(f"q{number} ".ljust(size, "x")) for number in range(turns)]


def size(request):
    return sum(message.chars for message in request.messages)


@pytest.mark.parametrize("limit", [{"max_messages": 12}, {"max_chars": 600}])
def test_every_request_is_bounded_and_keeps_what_must_stay(limit):
    model = echo(call("ping"))
    agent = Agent(model, tools=[ping], system="Rules", **limit)
    chat(agent, 30, 60)
    for request in model.requests:
        assert len(request.messages) <= limit.get("max_messages", 999) and size(request) <= limit.get(
            "max_chars", 9999
        )
        assert request.system == "Rules" and request.messages[1].text.startswith("q0")
        assert request.messages.count(NOTICE) <= 1
        assert_valid_for_all_protocols(request)
    assert NOTICE in model.requests[-1].messages and model.requests[-1].messages[-3].text.startswith("q29")
    assert agent.conversation.count == 120


def test_a_call_and_its_result_go_together():
    """Known fault 7."""
    history = [
        Message.user("first"),
        Message.assistant(calls=[ToolCall("a", "ping")]),
        Message.tool(ToolResult("a", "ping", "pong")),
        Message.assistant("answer"),
    ]
    agent = Agent(ScriptedModel([]), conversation=Conversation("c", history), max_messages=3)
    assert [each.text for each in agent.request("next").messages] == ["first", NOTICE.text, "answer", "next"]


def test_the_current_question_stays_through_a_long_run_even_over_the_limit():
    model = ScriptedModel(["a", *[call("ping")] * 6, "done"])
    agent = Agent(model, tools=[ping], max_messages=1)
    agent.ask("first")
    agent.ask("current")
    assert [each.text for each in model.requests[-1].messages] == [
        "first",
        NOTICE.text,
        "current",
        "",
        "pong",
    ]


def test_trimming_goes_in_steps_so_that_most_requests_extend_the_one_before():
    model = ScriptedModel(lambda _: "answer")
    chat(Agent(model, max_messages=40), 120)
    sent = [request.messages for request in model.requests[20:]]
    assert sum(new[: len(old)] != old for old, new in pairwise(sent)) == 19  # Of 99.


def test_a_known_window_sets_the_default_and_an_unknown_one_does_not():
    known, unknown = ScriptedModel(lambda _: "a", window=1000), ScriptedModel(lambda _: "a")
    for model in (known, unknown):
        chat(Agent(model), 20, 500)
    assert size(known.requests[-1]) < 3000 and len(unknown.requests[-1].messages) == 39


def small_window(request):
    return ContextOverflowError("Too long") if size(request) > 1000 else "ok"


def test_after_an_overflow_less_is_sent_from_then_on():
    model = ScriptedModel(small_window)
    assert {result.text for result in chat(Agent(model), 30, 100)} == {"ok"}
    assert len(model.requests) == 31


def test_an_overflow_with_nothing_to_drop_or_no_retries_raises():
    model = ScriptedModel(small_window)
    with pytest.raises(ContextOverflowError, match="Too long"):
        Agent(model).run("x" * 2000)
    assert len(model.requests) == 1
    with pytest.raises(ContextOverflowError):
        chat(Agent(model, max_retries=0), 30, 100)


def test_the_summarizer_sends_one_labelled_transcript():
    model = ScriptedModel([" Short. "])
    messages = [
        Message.user("Look", [Image("AAAA")]),
        Message.assistant("Sure", [ToolCall("a", "query", '{"sql": "SECRET"}'), ToolCall("b", "plot")]),
        Message.tool(ToolResult("a", "query", "r" * 500)),
        Message.tool(ToolResult("b", "plot", "No data", is_error=True)),
    ]
    assert LLMSummarizer(model).summarize([]) == "" and model.requests == []
    assert LLMSummarizer(model).summarize(messages) == "Short."
    [request] = model.requests
    [message] = request.messages
    assert (message.role, request.temperature, request.max_tokens) == ("user", 0, 1024)
    assert "5 to 15 plain sentences" in message.text
    assert message.text.splitlines()[2:] == [
        "user: Look [image]",
        "assistant: Sure [called query] [called plot]",
        f"tool: [query ok] {'r' * 200}…",
        "tool: [plot error] No data",
    ]


def test_a_summary_stands_in_is_made_once_and_is_counted():
    model = ScriptedModel(lambda _: "answer", usage=Usage(1, 0))
    cheap = ScriptedModel(lambda _: f"S{len(cheap.requests)}", name="cheap", usage=Usage(100, 0))
    agent = Agent(model, max_messages=16, summarizer=LLMSummarizer(cheap))
    results = chat(agent, 10)
    assert len(cheap.requests) == 1
    assert [(each.turns, each.usage.prompt_tokens) for each in results[-2:]] == [(1, 101), (1, 1)]
    first, summary, *rest = model.requests[-1].messages
    assert (first.text[:2], summary.role, summary.text[-2:]) == (
        "q0",
        "assistant",
        "S1",
    ) and NOTICE not in rest
    chat(agent, 2)
    assert "S1" in cheap.requests[1].messages[0].text
    assert max(len(each.messages) for each in model.requests) <= 16


def test_a_long_summary_does_not_break_the_bound():
    class Wordy:
        def summarize(self, messages):
            return "word " * 2000

    model = ScriptedModel(lambda _: "answer")
    chat(Agent(model, max_chars=1000, summarizer=Wordy()), 30, 100)
    assert max(map(size, model.requests)) <= 1000 and "word" in model.requests[-1].messages[1].text


def test_when_summarising_fails_it_trims_and_says_so():
    model = ScriptedModel(lambda _: "answer")
    result = chat(Agent(model, max_messages=6, summarizer=LLMSummarizer(ScriptedModel([]))), 5)[-1]
    assert result.text == "answer" and NOTICE in model.requests[-1].messages
    assert "Summarising failed" in result.steps[0].text


def test_compact_summarises_now_and_destroys_nothing():
    agent = Agent(ScriptedModel([*"abcd", "The gist."]))
    chat(agent, 4)
    assert agent.compact().text == "The gist."
    assert [each.text[-2:] for each in agent.request("next").messages] == ["xx", "t.", "xx", "d", "xt"]
    assert agent.conversation.count == 8
