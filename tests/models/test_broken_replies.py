"""What a run keeps of a reply that broke off, and what it says that it cost."""

import pytest

from nbagent import Agent, Budget, Price
from nbagent.errors import ProviderError
from nbagent.models import retry
from nbagent.results import Note
from tests.support.server import DROP, PROTOCOLS, Server, chat, error

PRICE = Price(1000, 1000)
WORDS = ["Once upon", " a time"]
CUT = chat(WORDS).until(1, DROP)


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_WAIT", 0)


def failed(*replies, provider="openai-chat", **settings):
    with Server(*replies, default=replies[-1]) as server, pytest.raises(ProviderError) as raised:
        agent = Agent(f"{provider}:m", base_url=server.url, **{"price": PRICE, **settings})
        agent.run("Tell a story.")
    return raised.value.result


def notes(result, kind):
    return [step.text for step in result.steps if isinstance(step, Note) and step.kind == kind]


@pytest.mark.parametrize("provider", PROTOCOLS)
def test_the_text_is_in_the_trace_only_and_the_cost_is_unknown_yet_counts_against_a_budget(provider):
    whole, budget = PROTOCOLS[provider](WORDS), Budget(max_cost=100)
    cut = next(index for index, step in enumerate(whole.steps) if "a time" in step)
    result = failed(whole.until(cut, DROP), provider=provider, budget=budget, max_retries=0)
    assert notes(result, "fragment") == ["Once upon"]
    assert [message.role for message in result.messages] == ["user"]
    assert result.usage.cost is None and result.usage.completion_tokens > 0
    assert budget.cost == pytest.approx(PRICE.of(result.usage))
    assert budget.total_tokens == result.usage.total_tokens


def test_every_attempt_that_broke_off_is_counted():
    assert failed(CUT).usage.total_tokens == 3 * failed(CUT, max_retries=0).usage.total_tokens > 0


def test_the_text_outlasts_later_attempts_that_bring_none():
    result = failed(CUT, error(503))
    assert notes(result, "fragment") == ["Once upon"] and result.usage.cost is None


def test_a_free_model_still_costs_nothing():
    assert failed(CUT, price=Price(0, 0)).usage.cost == 0


def test_a_private_run_and_a_blocked_reply_keep_no_text():
    assert notes(failed(CUT, private=True), "fragment") == []
    assert notes(failed(chat(WORDS, finish="content_filter")), "fragment") == []


def test_each_reason_for_a_retry_is_given_once():
    busy, down = error(503, "Busy"), error(500, "Down")
    result = failed(busy, busy, down, down, max_retries=3)
    said = " ".join([*notes(result, "retry"), result.error])
    assert (len(notes(result, "retry")), said.count("Busy"), said.count("Down")) == (3, 1, 1)
