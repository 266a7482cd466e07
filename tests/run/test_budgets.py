import pytest

from nbagent import Agent, Budget, ConfigError, Price, Usage
from nbagent.testing import ScriptedModel, call
from tests.support.tools import ping


def endless(**options):
    return ScriptedModel(lambda _: call("ping"), usage=Usage(1000, 1000), **options)


@pytest.mark.parametrize("limit", [{"max_total_tokens": 5000}, {"max_cost": 0.008}])
def test_a_budget_ends_the_run_as_incomplete(limit):
    result = Agent(endless(price=Price(1, 2)), tools=[ping], **limit).run("Go")
    assert (result.status, result.limit, result.turns, result.tool_call_count) == (
        "incomplete",
        "budget",
        3,
        3,
    )
    assert result.usage.cost == pytest.approx(0.009)


def test_a_shared_budget_that_is_spent_sends_nothing_more():
    budget, model = Budget(max_total_tokens=3000), endless()
    results = [Agent(model, tools=[ping], budget=budget).run("Go") for _ in range(2)]
    assert [(each.limit, each.turns) for each in results] == [("budget", 2), ("budget", 0)]
    assert budget.total_tokens == 4000


def test_a_money_budget_on_an_unpriced_model_says_that_it_cannot_be_enforced():
    model = endless()
    with pytest.raises(ConfigError, match="cannot be enforced"):
        Agent(model, tools=[ping], max_cost=1).run("Go")
    assert model.requests == []


def test_a_total_with_an_unknown_part_is_unknown():
    assert (Usage(1, 1, cost=0.5) + Usage(1, 1, cost=0.25)).cost == 0.75
    assert (Usage(1, 1, cost=0.5) + Usage(1, 1)).cost is None


def test_a_prompt_that_a_spent_budget_kept_back_is_not_sent_twice():
    agent = Agent(ScriptedModel(["ok"]))
    assert agent.ask("Hello", max_total_tokens=0).limit == "budget"
    assert [message.text for message in agent.ask("Hello").messages] == ["Hello", "ok"]


def test_an_agents_price_does_not_follow_it_to_another_model():
    agent = Agent(endless(), tools=[ping], price=Price(1, 2), max_turns=1)
    assert agent.run("Go").usage.cost == pytest.approx(0.003)
    assert agent.run("Go", model=endless(name="other")).usage.cost is None
