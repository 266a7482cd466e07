import dataclasses
import json
import shutil
from pathlib import Path

import pytest

import nbagent
from nbagent import Agent, ConfigError, Hooks, LLMSummarizer
from nbagent.settings import Settings
from nbagent.testing import ScriptedModel, call
from tests.support.kernel import Kernel
from tests.support.server import Server, chat
from tests.support.tools import add, ping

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
    ("name", "value"),
    [
        ("budget", 0.5),
        ("state", "idle"),
        ("wait_for", "yes"),
        ("namespace", ["df"]),
        ("limiter", 5),
        ("price", (1, 2)),
        ("temperature", "hot"),
        ("max_cost", -1),
    ],
)
def test_a_setting_of_the_wrong_kind_is_refused_when_it_is_given(name, value):
    with pytest.raises(ConfigError, match=f"^{name} "):
        Agent(ScriptedModel([]), **{name: value})


def test_one_provider_tool_or_scripted_reply_needs_no_list():
    assert Agent(ScriptedModel([]), provider_tools="web_search").run("Hi").pending.name == "web_search"
    assert (
        Agent(ScriptedModel(call("add", a=1, b=2)), tools=[add], max_turns=1).run("Hi").tool_call_count == 1
    )


@pytest.mark.parametrize(("policy", "offered"), [("deny", ()), ("allow", ("web_search",))])
def test_request_has_the_provider_tools_that_ask_then_sends(policy, offered):
    model = ScriptedModel(["Hi"])
    agent = Agent(model, tools=["web_search"], approve={"web_search": policy})
    expected = agent.request("Hello")
    agent.ask("Hello")
    assert expected == model.requests[0] and expected.provider_tools == offered


@pytest.mark.parametrize(
    ("typo", "meant"), [("max_turn", "max_turns"), ("temprature", "temperature"), ("modle", "model")]
)
def test_a_misspelt_attribute_is_named(typo, meant):
    with pytest.raises(ConfigError, match=f"'{typo}'. Did you mean '{meant}'"):
        setattr(Agent(ScriptedModel([])), typo, 1)


def test_a_program_can_keep_its_own_data_on_an_agent():
    class Own(Agent):
        def remember(self):
            self.models = ["a"]

    agent, own = Agent(ScriptedModel([])), Own(ScriptedModel([]))
    agent.name, agent.stats, agent.settings = "helper", {}, {}
    agent.models = agent.approved = agent.summarize = agent.total_tokens = 0
    own.remember()
    assert (agent.name, own.models) == ("helper", ["a"])


@pytest.mark.parametrize("model", [ScriptedModel([]), "ollama:m"])
def test_a_summarizers_misspelt_setting_is_named(model):
    with pytest.raises(ConfigError, match=r"'temprature'\. Did you mean 'temperature'"):
        LLMSummarizer(model, temprature=1)


def test_a_refused_assignment_changes_nothing():
    agent = Agent(ScriptedModel([]), max_turns=3)
    with pytest.raises(ConfigError, match="max_turns must be a whole number, 1 or more, not 0"):
        agent.max_turns = 0
    assert agent.max_turns == 3


def offered(agent):
    return [each.name for each in agent.request("Hi").tools]


def test_assigned_tools_can_be_added_to_as_a_toolkit_or_as_a_list():
    agent = Agent(ScriptedModel([]))
    agent.tools = [add]
    agent.tools.add(ping, add)
    agent.tools.append("variables")
    agent.tools += ["ask_user"]
    assert offered(agent) == ["ping", "add", "variables", "ask_user"]
    assert repr(agent) == f"Agent('scripted', tools={offered(agent)})"
    agent.tools.remove("ping", add)
    assert agent.tools == ["variables", "ask_user"]
    with pytest.raises(ConfigError, match="No tool named 'ping' to remove"):
        agent.tools.remove(ping)


def test_a_tool_that_is_taken_from_the_assigned_list_is_gone():
    agent, allowed = Agent(ScriptedModel([])), [add, ping, "variables"]
    agent.tools = allowed
    agent.max_turns = 3
    allowed.remove(ping)
    assert offered(agent) == ["add", "variables"]
    agent.tools = [each for each in agent.tools if each is not add]
    assert offered(agent) == ["variables"]


def test_a_search_that_was_assigned_among_the_tools_goes_with_them():
    agent = Agent(ScriptedModel([]))
    agent.tools = ["web_search"]
    agent.tools += [add]
    assert agent.request("Hi").provider_tools == ("web_search",)
    assert agent.request("Hi", tools=[]).provider_tools == ()
    agent.tools = [add]
    assert agent.request("Hi").provider_tools == ()


def test_an_agent_with_assigned_tools_can_be_nested_evaluated_and_exported(tmp_path):
    inner = Agent(ScriptedModel(lambda request: "Inner"))
    inner.tools = [add]
    outer = Agent(ScriptedModel(lambda request: "Outer"), tools=[inner])
    assert nbagent.evaluate(outer, ["Hi"], results=tmp_path / "rows.jsonl").rows[0].passed
    nbagent.export(outer, tmp_path / "shipped.py")
    assert "tools=[add]" in (tmp_path / "shipped.py").read_text()


def test_a_subclass_can_make_a_setting_a_property():
    class Shouting(Agent):
        system = property(lambda self: self.loud, lambda self, text: setattr(self, "loud", str(text).upper()))

    agent = Shouting(ScriptedModel([]))
    agent.system = "Be terse."
    assert agent.request("Hi").system == "BE TERSE."


def test_an_assigned_recording_stays_in_its_folder_and_takes_its_mode_at_each_run(tmp_path, monkeypatch):
    agent = Agent(ScriptedModel(["One"]))
    monkeypatch.chdir(tmp_path)
    agent.recording = "replies.jsonl"
    monkeypatch.chdir(tmp_path.parent)
    monkeypatch.setenv("NBAGENT_RECORDING", "auto")
    agent.run("Hi")
    assert (tmp_path / "replies.jsonl").exists()
    monkeypatch.setenv("NBAGENT_RECORDING", "replay")
    with pytest.raises(nbagent.ReplayError):
        agent.run("Something else")


def test_a_number_as_text_and_a_zero_for_off_are_taken():
    agent = Agent(ScriptedModel(["Hello"]), temperature="0.5", price=0, limiter=0)
    assert agent.run("Hi").text == "Hello"
    with pytest.raises(ConfigError, match="temperature must be a number, not 'hot'"):
        agent.temperature = "hot"


def test_a_run_keeps_the_settings_that_it_started_with():
    def meddle():
        agent.temperature = 1

    model = ScriptedModel([call("meddle"), "Done"])
    agent = Agent(model, tools=[meddle], temperature=0)
    agent.run("Go")
    assert [each.temperature for each in model.requests] == [0, 0]
    with pytest.raises(dataclasses.FrozenInstanceError):
        Settings.of(agent).temperature = 2


def test_one_declaration_makes_a_keyword_a_flag_a_trait_and_a_part_of_the_match(tmp_path):
    source = shutil.copytree(Path(nbagent.__file__).parent, tmp_path / "nbagent") / "settings.py"
    new = '    top_k: int | None = setting(None, "How many.", whole(1), flag="K", trait=True, sent=True)\n'
    source.write_text(source.read_text().replace("    fresh: bool =", new + "    fresh: bool ="))
    with Kernel(tmp_path, {"PYTHONPATH": tmp_path, "NBAGENT_RECORDING": "auto"}) as kernel:
        for cell in (
            "%load_ext nbagent\n%agent recording replies.jsonl",
            "import nbagent.testing\nmodel = nbagent.testing.ScriptedModel(lambda _: 'Hi')",
            "%agent model model",
            "%%agent --new\nHello",
            "%%agent --new --top-k 1\nHello",
            "%config NBAgent.top_k = 2\n%agent ask --new Hello",
            "nbagent.Agent(model, top_k=3).run('Hello')",
            "nbagent.Agent(model, top_k=1).run('Hello')",  # This one is replayed.
        ):
            kernel.run(cell).check()
        assert kernel.eval("[each.more_settings.get('top_k') for each in model.requests]") == [None, 1, 2, 3]
        assert "top_k must be a whole number, 1 or more" in kernel.run("%%agent --top-k 0\nHello").error
        assert "--top-k K" in kernel.run("%agent help").text
        assert "top_k: 2" in kernel.run("%%agent --dry-run\nHello").text
        kernel.run(
            "for k in (None, 1): nbagent.evaluate(model, ['Hi'], top_k=k, results='rows.jsonl')"
        ).check()
    rows = map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines()[1:])
    assert len({row["key"] for row in rows}) == 2
