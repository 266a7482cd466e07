"""Four protocols against a server that we did not write."""

import pytest

from nbagent import Agent
from nbagent.errors import ContextOverflowError, ProviderError
from nbagent.events import TextDelta
from nbagent.models.catalog import resolve
from nbagent.models.text_tools.model import TextTools
from tests.support import ollama
from tests.support.weights import smol_folder

pytestmark = [pytest.mark.weights, pytest.mark.timeout(900)]

PATHS = {"ollama": "", "openai-chat": "/v1", "openai-responses": "/v1", "anthropic": ""}
QUESTION = "What is 1234 plus 4321?"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with ollama.serve(ollama.program(), smol_folder(), tmp_path_factory.mktemp("ollama")) as url:
        yield url


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def model(url, protocol="ollama", name=ollama.MODEL):
    return resolve(f"{protocol}:{name}", base_url=url + PATHS[protocol], window=ollama.WINDOW)


def agent(model, tool=add, **options):
    return Agent(model, tools=[tool], temperature=0, max_tokens=60, max_turns=3, **options)


@pytest.mark.parametrize("protocol", PATHS)
def test_a_tool_round_trip(url, protocol):
    events = list(agent(model(url, protocol)).stream(QUESTION))
    result = events[-1].result
    assert [(call.name, call.args) for call in result.tool_calls] == [("add", {"a": 1234, "b": 4321})]
    assert (result.status, result.turns) == ("done", 2)
    assert "5555" in result.text
    assert "".join(event.text for event in events if isinstance(event, TextDelta)).endswith(result.text)
    assert result.usage.prompt_tokens > result.usage.completion_tokens > 0


def test_text_described_tools_are_constrained_by_the_server(url):
    result = agent(TextTools(model(url)), tool_choice="required").run(QUESTION, max_turns=1)
    assert (result.tool_calls[0].name, result.tool_calls[0].value) == ("add", 5555)


@pytest.mark.parametrize("protocol", PATHS)
def test_a_model_that_the_server_lacks_is_named(url, protocol):
    with pytest.raises(ProviderError, match="absent") as caught:
        agent(model(url, protocol, "absent")).run(QUESTION)
    assert caught.value.status == 404


def test_a_prompt_over_the_window_is_reported_and_not_truncated(url):
    with pytest.raises(ContextOverflowError):
        agent(model(url)).run("1 2 3 " * ollama.WINDOW)


def test_a_result_over_the_window_does_not_push_out_the_question(url):
    def add(a: int, b: int) -> str:
        """Add two numbers."""
        return "7" * ollama.WINDOW  # A token a digit, so it looks small to an estimate.

    with pytest.raises(ContextOverflowError) as caught:
        agent(model(url), add).run(QUESTION)
    assert caught.value.result.tool_call_count == 1
