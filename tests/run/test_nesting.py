import pytest

from nbagent import Agent, Usage
from nbagent.testing import ScriptedModel, call
from tests.support.tools import add, echo, guarded, ping

DELEGATE = call("helper", input="Do it")


def boss(helper, **settings):
    return Agent(echo(DELEGATE), tools=[helper.as_tool("helper")], **settings)


def test_an_agent_as_a_tool_has_its_trace_nested_and_its_usage_added():
    helper = Agent(ScriptedModel([call("add", a=1, b=2), "3"], usage=Usage(100, 0)), tools=[add])
    events = []
    result = Agent(
        ScriptedModel([DELEGATE, "It is 3"], usage=Usage(1, 0)), tools=[helper.as_tool("helper")]
    ).run("Go", on_event=events.append)
    [record] = result.tool_calls
    assert (record.output, record.nested.tool_calls[0].value) == ("3", 3)
    assert (result.turns, result.usage.prompt_tokens) == (2, 202)
    assert "tool_finished" in [event.event.type for event in events if event.type == "nested"]


def test_the_budget_is_shared():
    helper = Agent(ScriptedModel(lambda _: call("ping"), usage=Usage(100, 0)), tools=[ping])
    result = boss(helper, max_total_tokens=250).run("Go")
    assert (result.limit, result.tool_calls[0].nested.limit, result.tool_calls[0].nested.turns) == (
        "budget",
        "budget",
        3,
    )


def test_approvals_are_shared_and_the_outer_policy_holds():
    delete, deleted = guarded()
    helper = Agent(echo(call("delete", table="t")), tools=[delete])
    assert boss(helper, wait_for=lambda _: True).run("Go").text == "Deleted t"
    helper.approve = "allow"
    assert "does not allow" in boss(helper, approve={"delete": "deny"}).run("Go").text
    assert deleted == ["t"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_nested_approval_suspends_the_whole_run_and_repeats_nothing(restart, tmp_path):
    delete, deleted = guarded()
    counted = []

    def count():
        counted.append(1)

    helper = Agent(echo(call("count"), call("delete", table="t")), tools=[count, delete])
    agent = boss(helper)
    pending = agent.ask("Go")
    assert pending.pending.name == "delete"
    if restart:
        agent.save(tmp_path / "chat.jsonl")
        agent, pending = boss(helper), "default"
        agent.load(tmp_path / "chat.jsonl")
    assert (agent.resume(pending, True).text, counted, deleted) == ("Deleted t", [1], ["t"])


def test_nesting_is_bounded():
    agent = Agent(echo(DELEGATE))
    agent.tools.add(agent.as_tool("helper"))
    assert "nested 5 deep" in agent.run("Go").text


def test_an_inner_failure_is_a_failed_result():
    result = boss(Agent(ScriptedModel([]))).run("Go")
    assert result.status == "done" and result.tool_calls[0].is_error and "ran out" in result.text


def test_an_interrupt_inside_repairs_both_histories():
    def stop():
        raise KeyboardInterrupt

    agent = boss(Agent(echo(call("stop")), tools=[stop]))
    with pytest.raises(KeyboardInterrupt) as caught:
        agent.ask("Go")
    [record] = caught.value.result.tool_calls
    assert (record.name, record.state, record.nested.status) == ("helper", "interrupted", "interrupted")
    assert agent.conversation.messages[-1].role == "tool"


@pytest.mark.parametrize(("same", "asked"), [(True, 1), (False, 2)])
def test_always_covers_another_agents_tool_of_that_name_only_if_it_is_the_same_function(same, asked):
    inner, _ = guarded()
    delete, questions = call("delete", table="users"), []
    helper = Agent(echo(delete, delete), tools=[inner]).as_tool("helper")
    agent = Agent(echo(DELEGATE, delete, DELEGATE), tools=[helper, inner if same else guarded()[0]])
    assert agent.run("Go", wait_for=lambda pending: questions.append(pending) or "always").status == "done"
    assert len(questions) == asked


def test_a_private_agent_stays_private_inside_one_that_is_not(tmp_path):
    helper = Agent(echo(call("delete", table="secret")), tools=[guarded()[0]], private=True)
    events = []
    agent = boss(helper, on_event=events.append)
    agent.save(tmp_path / "chat.jsonl", auto=True)
    assert agent.ask("Go").status == "pending"
    nested = [event.event for event in events if event.type == "nested"]
    assert nested and "secret" not in repr(nested) + (tmp_path / "chat.jsonl").read_text()
    assert events[-1].result.tool_calls[0].nested.tool_calls[0].args == {}
