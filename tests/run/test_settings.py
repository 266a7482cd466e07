import pytest

from nbagent import Agent, ConfigError, Hooks
from nbagent.testing import ScriptedModel, call
from tests.support.server import Server, chat
from tests.support.tools import add

KEY = "sk-first-server"


@pytest.fixture
def servers():
    with Server(default=chat("one")) as one, Server(default=chat("two")) as two:
        yield one, two


def test_an_assigned_server_or_key_is_used_and_the_old_key_stays_behind(servers):
    one, two = servers
    agent = Agent("openai-chat:m", base_url=one.url, api_key=KEY)
    agent.base_url = two.url
    assert agent.run("Hi").text == "two"
    agent.api_key = "sk-second-server"
    agent.run("Hi")
    assert [each.headers.get("authorization") for each in two.requests] == [None, "Bearer sk-second-server"]
    assert one.requests == []


def test_an_assigned_model_keeps_its_providers_server_and_outlasts_an_override(servers):
    one, _ = servers
    agent = Agent("openai-chat:old", base_url=one.url, api_key=KEY)
    agent.model = "openai-chat:new"
    agent.run("Hi", window=50_000)
    assert (one.requests[0].json["model"], one.requests[0].headers["authorization"]) == (
        "new",
        f"Bearer {KEY}",
    )


def test_an_assigned_model_object_is_never_swapped_back_for_the_name_before_it(servers):
    one, _ = servers
    agent = Agent("openai-chat:m", base_url=one.url, api_key=KEY)
    agent.model = ScriptedModel(["scripted"])
    assert agent.run("Hi", window=50_000).text == "scripted"
    assert (agent.base_url, agent.api_key, one.requests) == (None, None, [])


def test_a_key_does_not_follow_to_another_provider_or_to_the_default_model(servers, monkeypatch):
    monkeypatch.setenv("NBAGENT_MODEL", "groq:m")
    for model in ("groq:m", None):
        agent = Agent("openai-chat:m", base_url=servers[0].url, api_key=KEY)
        agent.model = model
        assert (agent.model.name, agent.base_url, agent.api_key) == ("groq:m", None, None)


def test_a_server_for_a_model_object_is_refused_and_not_ignored(servers):
    agent = Agent(ScriptedModel(["unused"]))
    with pytest.raises(ConfigError, match="base_url goes with a model's name"):
        agent.run("Hi", base_url=servers[0].url)


def test_text_tools_works_on_a_model_object():
    model = ScriptedModel(["5"])
    Agent(model, tools=[add], text_tools=True).run("2+3?")
    assert model.requests[0].tools == () and model.requests[0].system.count("Add two numbers.") == 1


def test_an_async_hook_is_refused():
    async def check(call, context): ...

    with pytest.raises(ConfigError, match="before_tool hook is async"):
        Agent(ScriptedModel([]), hooks=Hooks(before_tool=check))


@pytest.mark.parametrize(
    ("name", "value"), [("budget", 0.5), ("state", "idle"), ("wait_for", "yes"), ("namespace", ["df"])]
)
def test_a_setting_of_the_wrong_kind_is_refused_when_it_is_given(name, value):
    with pytest.raises(ConfigError, match=f"^{name} "):
        Agent(ScriptedModel([]), **{name: value})


def test_one_provider_tool_or_scripted_reply_needs_no_list():
    assert Agent(ScriptedModel([]), provider_tools="web_search").run("Hi").pending.name == "web_search"
    assert (
        Agent(ScriptedModel(call("add", a=1, b=2)), tools=[add], max_turns=1).run("Hi").tool_call_count == 1
    )
