import time

import pytest

from nbagent import (
    Agent,
    AgentError,
    ConfigError,
    Message,
    ProviderError,
    RefusalError,
    TokenLimitError,
    ToolCall,
    ToolError,
    UnfinishedError,
    Usage,
)
from nbagent.events import TextDelta
from nbagent.testing import ScriptedModel, call, reply
from tests.support.tools import add, ping


def test_a_plain_answer_is_done_in_one_turn():
    result = Agent(ScriptedModel(["Paris"])).run("Capital of France?")
    assert (result.text, result.status, result.turns, result.tool_call_count) == ("Paris", "done", 1, 0)
    assert (result.limit, result.pending, result.model) == (None, None, "scripted")
    assert result.raise_for_status() is result


def test_a_call_is_run_and_its_result_sent_back():
    model = ScriptedModel([call("add", a=2, b=3), "5"], usage=Usage(10, 4))
    result = Agent(model, tools=[add], system="Be terse.").run("2+3?")
    assert (result.text, result.turns, result.tool_call_count) == ("5", 2, 1)
    [record] = result.tool_calls
    assert (record.name, record.args, record.output, record.value) == ("add", {"a": 2, "b": 3}, "5", 5)
    assert [message.role for message in result.messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert model.requests[1].messages == result.messages[:-1]
    assert (result.usage.prompt_tokens, result.usage.total_tokens, result.usage.cost) == (20, 28, None)


def test_an_endless_loop_is_incomplete_at_max_turns_with_its_work():
    result = Agent(ScriptedModel(lambda _: call("ping")), tools=[ping], max_turns=2).run("Go")
    assert (result.status, result.limit, result.turns, result.tool_call_count) == (
        "incomplete",
        "max_turns",
        2,
        2,
    )
    assert result.text == ""
    assert result.usage.total_tokens > 0
    with pytest.raises(UnfinishedError, match="max_turns") as caught:
        result.raise_for_status()
    assert caught.value.result is result


def test_run_forgets_and_ask_remembers_by_id():
    model = ScriptedModel(lambda request: str(len(request.messages)))
    agent = Agent(model)
    assert [agent.run("a").text, agent.run("b").text] == ["1", "1"]
    assert [agent.ask("a").text, agent.ask("b").text, agent.ask("c", conversation="x").text] == [
        "1",
        "3",
        "1",
    ]
    assert [message.text for message in agent.conversation] == ["a", "1", "b", "3"]


def fails():
    raise KeyError("region")


def refuses():
    raise ToolError("No such city.")


def exits():
    raise SystemExit(3)


@pytest.mark.parametrize(
    ("made", "told"),
    [
        (call("fails"), "KeyError: 'region'"),
        (call("refuses"), "No such city."),
        (call("exits"), "SystemExit: 3"),
        (call("ad", a=1), "No tool named 'ad'. Did you mean 'add'?"),
        (ToolCall("c", "add", '{"a": 1,'), "not valid JSON"),
        (ToolCall("c", "add", "[1, 2]"), "one JSON object"),
        (ToolCall("c", "add", "[" * 100_000), "not valid JSON"),
        (call("add", a="two", b=1), "a: Input should be a valid integer"),
        (call("add", a=1), "b: this parameter is required"),
        (call("add", a=1, b=2, bb=3), "'bb': no such parameter. Did you mean 'b'?"),
    ],
)
def test_a_bad_call_goes_back_as_a_failed_result_and_the_run_goes_on(made, told):
    model = ScriptedModel([made, "Sorry"])
    result = Agent(model, tools=[add, fails, refuses, exits]).run("Go")
    [sent] = model.requests[1].messages[-1].results
    assert sent.is_error and told in sent.text
    assert result.text == "Sorry" and result.tool_calls[0].is_error


def test_a_tool_error_is_just_its_message_and_an_exception_keeps_its_traceback():
    result = Agent(ScriptedModel([[call("refuses"), call("fails")], "x"]), tools=[refuses, fails]).run("Go")
    refused, failed = result.tool_calls
    assert (refused.output, refused.traceback) == ("No such city.", "")
    assert "in fails" in failed.traceback and "invocation.py" not in failed.traceback


def test_a_paused_turn_is_continued_and_counts():
    model = ScriptedModel([reply("One, ", stop="pause"), "two."])
    result = Agent(model).run("Count")
    assert (result.text, result.turns) == ("One, two.", 2)
    assert model.requests[1].messages[-1].text == "One, "
    endless = Agent(ScriptedModel(lambda _: reply("…", stop="pause")), max_turns=3).run("Go")
    assert (endless.limit, endless.turns) == ("max_turns", 3)


def test_a_call_cut_off_by_the_token_limit_is_dropped_and_never_run():
    """Known fault 12."""
    ran = []

    def write(path: str):
        ran.append(path)

    cut = reply(ToolCall("c", "write", '{"path": "a.txt"}'), stop="max_tokens", usage=Usage(5, 7))
    model = ScriptedModel([cut, "Fine"])
    agent = Agent(model, tools=[write])
    with pytest.raises(TokenLimitError, match="Raise max_tokens") as caught:
        agent.ask("Write")
    assert (ran, len(model.requests)) == ([], 1)
    assert (caught.value.result.status, caught.value.result.usage.total_tokens) == ("failed", 12)
    assert [message.text for message in agent.ask("Again").messages] == ["Again", "Fine"]


def test_cut_off_text_is_kept_as_incomplete():
    result = Agent(ScriptedModel([reply("It was a dark", stop="max_tokens")])).run("Story")
    assert (result.status, result.limit, result.text) == ("incomplete", "max_tokens", "It was a dark")


def test_the_timeout_keeps_finished_results_and_answers_the_other_calls():
    def slow():
        time.sleep(2.1)
        return "late"

    result = Agent(ScriptedModel([[call("slow"), call("ping")]]), tools=[slow, ping], timeout=2).run("Go")
    assert (result.status, result.limit) == ("incomplete", "timeout")
    assert [(each.state, each.output[:4]) for each in result.tool_calls] == [
        ("ok", "late"),
        ("interrupted", "Inte"),
    ]


class Stalls:
    name = "stalls"

    def stream(self, request):
        yield TextDelta("So far")
        request.deadline.sleep(60)


def test_the_timeout_keeps_the_text_that_had_arrived():
    result = Agent(Stalls(), timeout=2).run("Go")
    assert (result.limit, result.text, result.messages[-1].text) == ("timeout", "So far", "So far")


def test_an_interrupt_keeps_finished_results_and_leaves_a_valid_history():
    """Known fault 6."""

    def stop():
        raise KeyboardInterrupt

    model = ScriptedModel([[call("add", a=1, b=1), call("stop"), call("ping")], "Next"])
    agent = Agent(model, tools=[add, stop, ping])
    with pytest.raises(KeyboardInterrupt) as caught:
        agent.ask("Go")
    assert caught.value.result.status == "interrupted"
    first, second, third = (record.output for record in caught.value.result.tool_calls)
    assert first == "2" and "while running" in second and "not run" in third
    assert agent.ask("And?").text == "Next"
    assert [each.role for each in model.requests[1].messages] == ["user", "assistant", *["tool"] * 3, "user"]


def test_an_error_carries_the_partial_work_and_the_conversation_keeps_it():
    agent = Agent(
        ScriptedModel([call("ping"), RefusalError("No.", usage=Usage(3, 0))], usage=Usage(1, 1)), tools=[ping]
    )
    with pytest.raises(AgentError) as caught:
        agent.ask("Go")
    result = caught.value.result
    assert (result.status, result.tool_call_count, result.usage.total_tokens) == ("failed", 1, 5)
    assert agent.conversation.count == 3


def test_a_prompt_that_got_no_reply_is_not_sent_twice():
    model = ScriptedModel([ProviderError("Down"), "Hello"])
    agent = Agent(model)
    with pytest.raises(ProviderError):
        agent.ask("Hi")
    assert [message.text for message in agent.ask("Hi").messages] == ["Hi", "Hello"]


@pytest.mark.parametrize(("given", "first"), [("required", "required"), ("add", "add"), (add, "add")])
def test_a_forced_choice_holds_for_the_first_turn_only(given, first):
    model = ScriptedModel([call("add", a=1, b=2), "3"])
    Agent(model, tools=[add], tool_choice=given).run("Go")
    assert [request.tool_choice for request in model.requests] == [first, "auto"]


def test_with_tool_choice_none_a_call_is_not_run():
    model = ScriptedModel([call("ping"), "Fine"])
    result = Agent(model, tools=[ping]).run("Go", tool_choice="none")
    assert [request.tool_choice for request in model.requests] == ["none", "none"]
    assert result.tool_calls[0].output.startswith("Not run")


def test_calls_that_share_an_id_get_their_own():
    twins = [ToolCall("x", "add", '{"a": 1, "b": 1}'), ToolCall("x", "add", '{"a": 2, "b": 2}')]
    result = Agent(ScriptedModel([twins, "ok"]), tools=[add]).run("Go")
    assert [record.output for record in result.tool_calls] == ["2", "4"]
    assert len({record.id for record in result.tool_calls}) == 2


def test_an_empty_reply_is_not_stored():
    assert Agent(ScriptedModel([""])).run("Go").messages == [Message.user("Go")]


@pytest.mark.parametrize(
    ("overrides", "told"),
    [
        ({"max_turn": 3}, "Did you mean 'max_turns'"),
        ({"max_turns": 0}, "1 or more"),
        ({"timeout": "soon"}, "number of seconds"),
        ({"tool_choice": "ad"}, "Did you mean 'add'"),
        ({"model": 3}, "not a model"),
        ({"approve": True}, "'allow', 'ask' or 'deny'"),
        ({"tools": ["pythn"]}, "Did you mean 'python'"),
        ({"conversation": "x"}, "Use ask"),
        ({"images": [b"text"]}, "not an image"),
    ],
)
def test_a_bad_setting_is_refused_with_the_way_out(overrides, told):
    model = ScriptedModel(["x"])
    with pytest.raises(ConfigError, match=told):
        Agent(model, tools=[add]).run("Go", **overrides)
    assert model.requests == []


def test_overrides_last_for_one_run():
    model = ScriptedModel(["a", "b"])
    agent = Agent(model, system="Own", temperature=0.5)
    agent.run("x", system="Other", temperature=0.0)
    agent.run("x")
    assert [(each.system, each.temperature) for each in model.requests] == [("Other", 0.0), ("Own", 0.5)]


def test_request_shows_what_would_be_sent_and_changes_nothing():
    model = ScriptedModel(["a", "b"])
    agent = Agent(model, tools=[add], system="S")
    agent.ask("first")
    preview = agent.request("second")
    assert agent.conversation.count == 2
    agent.ask("second")
    assert preview == model.requests[1]


def test_the_default_model_is_local_whatever_keys_lie_around(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    assert Agent().model.name.startswith("local")
    monkeypatch.setenv("NBAGENT_MODEL", "ollama:qwen3")
    assert Agent().model.name == "ollama:qwen3"


def test_state_is_rebuilt_after_tools_run_and_context_stays_out_of_the_prompt():
    items = []

    def put(item: str):
        items.append(item)

    model = ScriptedModel([call("put", item="egg"), "Done"])
    Agent(model, tools=[put], system="S", state=lambda: f"Basket: {items}").run(
        "Go", context={"user": "u-77"}
    )
    assert [each.system for each in model.requests] == [
        "S\n\n## Current state\n\nBasket: []",
        "S\n\n## Current state\n\nBasket: ['egg']",
    ]
    assert model.requests[0].context == {"user": "u-77"}
    assert "u-77" not in repr(model.requests)


def test_an_interrupt_just_before_a_tool_starts_is_still_an_interrupt(monkeypatch):
    def interrupted(self, record):
        raise KeyboardInterrupt

    monkeypatch.setattr("nbagent.host.Host.capture", interrupted)
    monkeypatch.setattr("nbagent.host.find", lambda: None)
    with pytest.raises(KeyboardInterrupt) as caught:
        Agent(ScriptedModel([call("ping")]), tools=[ping]).run("Go")
    assert caught.value.result.tool_calls[0].state == "interrupted"
