"""`llamacpp:` against llama.cpp's own server."""

import pytest

from nbagent import Agent, AuthError, ContextOverflowError
from tests.support import llama_server
from tests.support.weights import GRANITE, gguf_of

pytestmark = [pytest.mark.weights, pytest.mark.timeout(900)]

KEY = "made-up-for-this-server"


@pytest.fixture(scope="module")
def url():
    # One thread, because more of them spin and crawl when other tests hold a core.
    options = ["--ctx-size", "1024", "--parallel", "1", "--threads", "1", "--api-key", KEY]
    with llama_server.serve(gguf_of(GRANITE), *options) as (url, _):
        yield url


def weather(city: str) -> str:
    """Get the current weather in a city."""
    return {"Oslo": "4 C", "Rome": "21 C"}[city]


def agent(url, **options):
    return Agent(
        "llamacpp:m", **{"base_url": url, "api_key": KEY, "temperature": 0, "max_tokens": 80, **options}
    )


def test_two_calls_in_one_reply_and_an_answer_from_the_cached_prompt(url):
    result = agent(url, tools=[weather]).run("What is the weather in Oslo and in Rome?")
    assert [record.args["city"] for record in result.tool_calls] == ["Oslo", "Rome"]
    assert result.turns == 2 and "21" in result.text
    assert result.requests[1].usage.cache_read_tokens >= result.requests[0].usage.prompt_tokens - 1


def test_a_typed_answer(url):
    assert agent(url, output_type=int).run("Ada is 36. How old is she?").output == 36


def test_a_long_prompt_and_a_wrong_key_are_named(url):
    with pytest.raises(ContextOverflowError):
        agent(url).run("cat " * 2000)
    with pytest.raises(AuthError):
        agent(url, api_key="another-made-up-key").run("Hello")
