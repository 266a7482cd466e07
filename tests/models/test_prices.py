import pickle
import subprocess
import sys

import genai_prices
import pytest

from nbagent import Agent, ConfigError, Price, set_price
from nbagent.models.catalog import resolve
from nbagent.models.prices import is_priced, priced
from nbagent.usage import Usage
from tests.support.server import Server, chat_chunk, sse

USAGE = Usage(1000, 100, cache_read_tokens=600, cache_write_tokens=100)


@pytest.mark.parametrize(
    ("name", "provider"),
    [
        ("anthropic:claude-haiku-4-5", "anthropic"),
        ("openai:gpt-4o", "openai"),
        ("openai-chat:gpt-4o", "openai"),
        ("gemini:gemini-2.5-flash", "google"),
        ("groq:openai/gpt-oss-120b", "groq"),
    ],
)
def test_a_known_model_costs_what_genai_prices_says(name, provider):
    tokens = genai_prices.Usage(
        input_tokens=1000, output_tokens=100, cache_read_tokens=600, cache_write_tokens=100
    )
    listed = genai_prices.calc_price(tokens, name.partition(":")[2], provider_id=provider).total_price
    assert priced(USAGE, name).cost == float(listed) > 0
    assert is_priced(name) and priced(USAGE, name) == USAGE


@pytest.mark.parametrize(
    "name",
    [
        "openai:no-such-model",
        "vllm:gpt-4o",
        "ollama:gpt-oss:120b-cloud",
        "ollama:glm:cloud",
        "mine:gpt-4o",
        "mine",
    ],
)
def test_an_unknown_price_is_not_zero(name):
    assert priced(USAGE, name).cost is None and not is_priced(name)


def test_a_model_on_ollamas_own_cloud_is_not_free():
    model = resolve("ollama:gpt-oss:120b", base_url="https://ollama.com")
    assert priced(USAGE, model.name, model.price).cost is None


@pytest.mark.parametrize("name", ["local", "local:some/model", "ollama:qwen3:4b"])
def test_a_model_on_this_machine_is_free(name):
    assert priced(USAGE, name).cost == priced(Usage(), name).cost == 0


def test_a_paid_reply_without_usage_has_no_known_cost():
    assert priced(Usage(), "openai:gpt-4o").cost is None
    assert priced(Usage(), "mine:m", Price(1, 1)).cost is None


def test_cached_tokens_cost_the_input_price_unless_priced_apart():
    assert priced(USAGE, "mine:m", Price(2, 10)).cost == pytest.approx(0.003)
    assert priced(USAGE, "mine:m", Price(2, 10, 0, 4)).cost == pytest.approx(0.002)


def test_a_given_price_wins_over_a_set_one_and_that_over_a_reported_one():
    reported = USAGE.with_cost(7.0)
    set_price("openai:gpt-4o", Price(1000, 0))
    try:
        assert priced(reported, "openai:gpt-4o", Price(2000, 0)).cost == 2
        earlier = priced(reported, "openai-responses:gpt-4o")
    finally:
        set_price("openai:gpt-4o", None)
    assert (earlier.cost, priced(reported, "openai:gpt-4o").cost) == (1, 7)


def test_the_cost_that_openrouter_reports_is_used():
    usage = {"usage": {"prompt_tokens": 5, "completion_tokens": 1, "cost": 0.25}}
    with Server(sse(chat_chunk("stop", content="Hi") | usage)) as server:
        assert Agent("openrouter:a/b", base_url=server.url).run("Hi.").usage.cost == 0.25


def test_a_cost_that_has_not_been_read_can_be_pickled():
    usage = priced(USAGE, "openai:gpt-4o")
    assert pickle.loads(pickle.dumps(usage)).cost == usage.cost > 0


def test_the_price_tables_load_only_when_a_listed_cost_is_read():
    program = """
import sys
from nbagent.models.prices import Usage, priced
usage = priced(Usage(1, 1), "openai:gpt-4o")
assert priced(Usage(1, 1), "ollama:m").cost == 0 and "genai_prices" not in sys.modules
assert usage.cost > 0
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("rate", [-1, float("nan"), float("inf"), "3", None])
def test_a_price_that_makes_no_sense_is_refused(rate):
    with pytest.raises(ConfigError, match="per million"):
        Price(1, rate)
