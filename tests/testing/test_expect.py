import re

import pytest

from nbagent import Agent, ConfigError, Price, Tool, Usage, tool
from nbagent.testing import ScriptedAnswers, ScriptedModel, call, expect
from tests.support.recordings import add, adding


@tool(name="times")
def multiply(a: int, b: int):
    return a * b


@pytest.fixture(scope="module")
def result():
    script = [call("add", a=2, b=3), call("times", a=5, b=4), call("add", a=20, b=1), "It is 21."]
    model = ScriptedModel(script, usage=Usage(1000, 0), price=Price(10, 0))
    return Agent(model, tools=[add, multiply]).run("Work it out.")


def test_assertions_that_hold_can_be_chained(result):
    chain = expect(result).done().answered("21").answered(re.compile(r"\d+\.$"))
    chain.called(add).called("add", a=2).called(multiply, a=lambda a: a > 4, b=4)
    chain.never_called("divide").never_called(add, a=2, b=1)
    chain.called_in_order(add, add).called_in_order(call("add", a=2), "times", call("add", a=20))
    chain.within(turns=4, cost=0.041, tokens=4000)


@pytest.mark.parametrize(
    ("assertion", "message"),
    [
        (lambda chain: chain.answered("22"), "the answer to hold '22'"),
        (lambda chain: chain.called(add, a=2, b=1), "a call of add(a=2, b=1)"),
        (lambda chain: chain.called(add, c=None), "a call of add(c=None)"),
        (lambda chain: chain.never_called(multiply), "no call of times"),
        (lambda chain: chain.called_in_order("times", call("add", a=2)), "times, then add(a=2)"),
        (lambda chain: chain.called_in_order("times", "times"), "times, then times"),
        (lambda chain: chain.within(turns=3), "at most 3 turns, but it took 4"),
        (lambda chain: chain.within(tokens=3999), "at most 3,999 tokens, but it took 4,000"),
        (lambda chain: chain.within(cost=0.03), "a cost of at most $0.03, but it cost $0.04"),
    ],
)
def test_one_that_fails_says_what_was_expected_and_shows_the_run(result, assertion, message):
    with pytest.raises(AssertionError) as caught:
        assertion(expect(result))
    assert str(caught.value).startswith(f"Expected {message}. The run:\n→ add(a=2, b=3)\n← 5\n")


def test_an_unknown_cost_is_not_within_any_sum():
    with pytest.raises(AssertionError, match="the price of scripted is unknown"):
        expect(Agent(ScriptedModel(["Hi."])).run("Hi")).within(cost=100)


def test_scripted_answers_are_given_in_order_and_run_out_clearly():
    person = ScriptedAnswers(lambda pending: pending.args["a"] == 2, False, None)
    agent = Agent(adding(), tools=[Tool.from_function(add, approve=True)], wait_for=person)
    assert [agent.run("2+3?").tool_calls[0].state for _ in range(2)] == ["ok", "denied"]
    with pytest.raises(AssertionError, match="to be done, but it is pending"):
        expect(agent.run("2+3?")).done()
    with pytest.raises(ConfigError, match=r"ran out after 3, at: Run add\(a=2, b=3\)"):
        agent.run("2+3?")
    assert [each.name for each in person.asked] == ["add"] * 4
