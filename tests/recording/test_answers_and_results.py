"""A person's answers, and the results of tools that are marked as replayed."""

import itertools

import pytest

from nbagent import Agent, Deny, Hooks, Note, Recording, ReplayError, Tool, ToolCall, ToolContext, tool
from nbagent.testing import ScriptedAnswers, ScriptedModel, call
from tests.support.recordings import absent, add, adding, lines

guarded = Tool.from_function(add, approve=True)


def outcome(result):
    return (
        result.status,
        result.text,
        [(each.approval, each.output, each.value) for each in result.tool_calls],
    )


@pytest.mark.parametrize("answer", [True, False, "always", Deny("Too big."), {"a": 10, "b": 1}])
def test_an_approval_is_reused_only_where_nothing_is_recorded(path, answer):
    def run(model, mode, **settings):
        return Agent(model, tools=[guarded], recording=Recording(path, mode), **settings).run("2+3?")

    live = run(adding(), "auto", wait_for=ScriptedAnswers(answer))
    assert run(absent(), "auto").status == "pending"
    assert outcome(run(absent(), "replay")) == outcome(live)
    assert outcome(run(absent(), "reuse")) == outcome(live)
    assert run(absent(), "replay", wait_for=False).status == "pending"


def test_an_approval_does_not_cover_a_call_that_differs_even_by_a_time(path):
    @tool(approve=True)
    def wipe(before: str):
        return "Wiped."

    agent = Agent(ScriptedModel([call("wipe", before="2020-01-01 10:00"), "Done."]), tools=[wipe])
    agent.run("Go", recording=Recording(path, "auto"), wait_for=ScriptedAnswers(True))
    later = Hooks(
        before_tool=lambda made, context: ToolCall(made.id, "wipe", '{"before": "2030-01-01 10:00"}')
    )
    assert agent.run("Go", recording=Recording(path, "replay"), hooks=later).status == "pending"


def test_equal_calls_keep_their_own_answers_within_a_reply_and_across_runs(path):
    def runs(model, mode, wait_for=None):
        agent = Agent(model, tools=[guarded], recording=Recording(path, mode), wait_for=wait_for)
        return [outcome(agent.run("Twice")) for _ in range(3)]

    model = ScriptedModel(
        lambda request: "Done." if request.messages[-1].results else [call("add", a=1, b=1)] * 2
    )
    live = runs(model, "auto", ScriptedAnswers(True, False, False, True, None))
    assert [each[0] for each in live] == ["done", "done", "pending"]
    assert runs(absent(), "replay") == live


def test_the_answers_to_a_tools_questions_are_replayed_in_order(path):
    def guess(context: ToolContext):
        return [context.ask("Your guess?") for _ in range(2)]

    agent = Agent(ScriptedModel([call("guess"), "Done."]), tools=[guess])
    agent.run("Play", recording=Recording(path, "auto"), wait_for=ScriptedAnswers("3", "7"))
    assert agent.run("Play", recording=Recording(path, "replay")).tool_calls[0].value == ["3", "7"]


def test_a_run_that_was_resumed_by_hand_is_pending_in_a_replay_too(path):
    for model, mode in ((adding(), "auto"), (absent(), "replay")):
        agent = Agent(model, tools=[guarded], recording=Recording(path, mode))
        assert agent.resume(agent.run("2+3?"), True).text == "It is 5."


def test_giving_the_same_answer_again_leaves_the_file_as_it_is(path):
    agent = Agent(adding(), tools=[guarded], recording=Recording(path, "auto"), wait_for=lambda pending: True)
    agent.run("2+3?")
    before = path.read_bytes()
    agent.run("2+3?")
    assert path.read_bytes() == before


@pytest.mark.parametrize("parallel", [False, True])
def test_a_replayed_tool_is_not_run_again_and_each_call_keeps_its_own_value(path, parallel):
    counter = itertools.count()

    @tool(replay=True, parallel=parallel)
    def draw():
        return {"number": next(counter)}

    agent = Agent(ScriptedModel([[call("draw"), call("draw")], call("draw"), "Done."]), tools=[draw])
    live = agent.run("Draw", recording=Recording(path, "auto"))
    for mode in ("auto", "replay"):
        assert outcome(agent.run("Draw", recording=Recording(path, mode))) == outcome(live)
    assert next(counter) == 3
    fresh = agent.run(
        "Draw", model=ScriptedModel([call("draw"), "Done."]), recording=Recording(path, "auto"), fresh=True
    )
    assert fresh.tool_calls[0].value == {"number": 4}


def test_hooks_and_edits_change_a_replayed_result_only_once(path):
    hooks = Hooks(after_tool=lambda record, context: record.output + "!")
    agent = Agent(adding(), tools=[Tool.from_function(add, approve=True, replay=True)], hooks=hooks)
    live = agent.run("2+3?", recording=Recording(path, "auto"), wait_for=ScriptedAnswers({"a": 1, "b": 1}))
    assert outcome(agent.run("2+3?", recording=Recording(path, "replay"))) == outcome(live)


def test_replay_mode_never_runs_a_replayed_tool_that_has_no_result(path):
    Agent(adding(), tools=[add], recording=Recording(path, "auto")).run("2+3?")
    with pytest.raises(ReplayError, match=r"no result for the replayed tool add\(.*not run"):
        Agent(
            absent(), tools=[Tool.from_function(add, replay=True)], recording=Recording(path, "replay")
        ).run("2+3?")


class Table:
    def __len__(self):
        return 3


@pytest.mark.parametrize(("value", "runs"), [(list(range(20_000)), 1), (Table(), 2)], ids=["json", "object"])
def test_the_handle_of_a_replayed_result_leads_to_its_value(path, value, runs):
    made = []

    @tool(replay=True)
    def load():
        made.append(value)
        return value

    def size(data: object):
        return len(data)

    agent = Agent(ScriptedModel([call("load"), call("size", data="@result_1"), "Done."]), tools=[load, size])
    live = agent.run("Go", recording=Recording(path, "auto"))
    again = agent.run("Go", recording=Recording(path, "replay"))
    assert again.tool_calls[1].value == len(value)
    assert len(made) == runs
    assert any(isinstance(step, Note) and "will run in a replay" in step.text for step in live.steps) == (
        runs == 2
    )


def test_values_that_schemas_only_withholds_stay_out_of_the_file(path):
    @tool(replay=True)
    def salaries():
        return [{"name": "n", "salary": 987_654}] * 5000

    model = ScriptedModel([call("salaries"), "Done."])
    Agent(model, tools=[salaries], schemas_only=True, recording=Recording(path, "auto")).run("Go")
    assert "987654" not in str(lines(path, "result"))
