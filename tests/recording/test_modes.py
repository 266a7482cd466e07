"""When a recording is read, when it is written, and which runs it covers."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from nbagent import Agent, ConfigError, LLMSummarizer, Note, Recording, ReplayError, Tool, Usage
from nbagent.errors import AuthError, ModelUnavailableError, ProviderConnectionError
from nbagent.events import TextDelta
from nbagent.messages import Message, Opaque, Reasoning
from nbagent.models.base import Request
from nbagent.testing import ScriptedModel, call, reply
from tests.support.recordings import absent, add, adding, echo, lines


def run(model, path, mode, prompt="2+3?", **settings):
    return Agent(model, recording=Recording(path, mode), **settings).run(prompt)


def notes(result):
    return " ".join(step.text for step in result.steps if isinstance(step, Note))


def test_replies_are_replayed_and_tools_really_run(path):
    calls = []

    def add(a: int, b: int):
        calls.append((a, b))
        return a + b

    live = run(adding(), path, "auto", tools=[add])
    again = run(absent(), path, "replay", tools=[add])
    assert again.text == live.text == "It is 5."
    assert again.messages == live.messages
    assert calls == [(2, 3), (2, 3)]
    assert again.usage == live.usage == live.spent
    assert again.spent.total_tokens == 0


def test_reasoning_provider_data_the_stop_and_a_reported_cost_survive(path):
    parts = Reasoning("Hm.", {"signature": "abc"}), Opaque({"x": [1]}, "web_search", "cats"), "Cut o"
    live = run(
        ScriptedModel([reply(*parts, usage=Usage(9, 4, 3, cost=0.25), stop="max_tokens")]), path, "auto"
    )
    again = run(absent(), path, "replay")
    assert again.messages == live.messages
    assert (again.limit, again.usage.cost, again.usage.cache_read_tokens) == ("max_tokens", 0.25, 3)


def test_a_replay_streams_its_text(path):
    run(ScriptedModel(["One two."]), path, "auto")
    events = Agent(absent(), recording=Recording(path, "replay")).stream("2+3?")
    assert "".join(each.text for each in events if isinstance(each, TextDelta)) == "One two."


def test_auto_asks_only_for_what_is_missing(path):
    run(ScriptedModel(["A"]), path, "auto", "a")
    agent = Agent(ScriptedModel(["B"]), recording=Recording(path, "auto"))
    assert [agent.run(each).text for each in "abab"] == list("ABAB")


def test_fresh_replaces_the_reply_except_in_replay_mode(path):
    run(ScriptedModel(["Old"]), path, "auto")
    assert run(ScriptedModel(["New"]), path, "auto", fresh=True).text == "New"
    assert run(absent(), path, "replay", fresh=True).text == "New"
    assert "Old" not in path.read_text()


def test_record_keeps_the_old_file_until_there_is_something_new(path):
    run(ScriptedModel(["Old"]), path, "auto")
    run(ScriptedModel(["Older"]), path, "auto", "other")
    old = path.read_bytes()
    agent = Agent(ScriptedModel([KeyboardInterrupt, "New", "More"]), recording=Recording(path, "record"))
    with pytest.raises(KeyboardInterrupt):
        agent.run("2+3?")
    assert path.read_bytes() == old
    assert [agent.run(each).text for each in ("2+3?", "2+3?", "more")] == ["New", "New", "More"]
    assert "Old" not in path.read_text()
    assert len(lines(path, "reply")) == 2


def test_the_variable_starts_a_file_anew_once_however_often_it_is_opened(path, monkeypatch):
    run(ScriptedModel(["Old"]), path, "auto")
    monkeypatch.setenv("NBAGENT_RECORDING", "record")
    for name in ("one", "two"):
        Agent(ScriptedModel(echo, name=name), recording=path).run("hi")
    assert [each["model"] for each in lines(path, "reply")] == ["one", "two"]


def test_the_mode_is_the_argument_then_the_variable_then_replay_under_pytest(path, monkeypatch):
    assert Recording(path).mode == "replay"
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    monkeypatch.delenv("PYTEST_VERSION")
    assert Recording(path).mode == "auto"
    monkeypatch.setenv("NBAGENT_RECORDING", " Replay ")
    assert (Recording(path).mode, Recording(path, "auto").mode) == ("replay", "auto")
    monkeypatch.setenv("NBAGENT_RECORDING", "replya")
    with pytest.raises(ConfigError, match=r"from NBAGENT_RECORDING.*Did you mean 'replay'"):
        Recording(path)


@pytest.mark.parametrize("given", [True, 3, ""])
def test_what_is_neither_a_recording_nor_a_path_is_refused(given):
    with pytest.raises(ConfigError, match="needs a file's path"):
        Agent(absent(), recording=given)


def test_another_model_runs_live_is_told_so_and_leaves_the_file_alone(path):
    run(adding("teacher"), path, "auto", tools=[add])
    committed = path.read_bytes()
    inner = Agent(ScriptedModel(echo, name="teacher")).as_tool("helper", approve=True)
    model = ScriptedModel([call("helper", input="go"), "Mine."], name="reader")
    result = run(model, path, "auto", tools=[inner], wait_for=lambda pending: True)
    assert result.text == "Mine."
    assert notes(result).count("reader runs live and is not recorded: chat.jsonl was made with teacher") == 1
    assert path.read_bytes() == committed


def test_a_new_file_takes_several_models_and_any_model_adds_one_later(path):
    with Recording(path, "auto"):
        for name in "ab":
            Agent(ScriptedModel([name.upper()], name=name)).run("hi")
    Agent(ScriptedModel(["C"], name="c"), recording=Recording(path, "auto", any_model=True)).run("hi")
    assert [run(absent(name), path, "replay", "hi").text for name in "abc"] == list("ABC")


def test_the_summarizer_is_replayed_too(path):
    def converse(model, summarizer, mode):
        agent = Agent(
            model, summarizer=LLMSummarizer(summarizer), max_messages=6, recording=Recording(path, mode)
        )
        return [[turn.kind for turn in agent.ask(f"Fact {n}").requests] for n in range(8)]

    live = converse(ScriptedModel(echo), ScriptedModel(lambda request: "Facts.", name="small"), "auto")
    assert ["summary", "reply"] in live
    assert converse(absent(), absent("small"), "replay") == live


def test_a_wrapped_model_keeps_to_its_own_recording(path, tmp_path):
    with Recording(tmp_path / "other.jsonl", "replay"):
        Agent(Recording(path, "record").wrap(adding()), tools=[add]).run("2+3?")
    assert run(absent(), path, "replay", tools=[add]).text == "It is 5."


def test_pairs_fed_to_a_wrapped_stand_in_replay_for_the_real_model(path):
    agent = Agent("openai:gpt-6-luna", tools=[add], system="Be terse.")
    stand_in = ScriptedModel(["Five."], name="openai:gpt-6-luna")
    list(Recording(path, "record").wrap(stand_in).stream(agent.request("2+3?")))
    assert agent.run("2+3?", recording=Recording(path, "replay")).text == "Five."


def test_a_block_covers_threads_and_ends_with_it(path):
    agent = Agent(ScriptedModel(echo))
    with Recording(path, "auto"), ThreadPoolExecutor(4) as pool:
        list(pool.map(agent.run, map(str, range(20))))
        agent.run("opted out", recording=False)
    agent.run("after")
    assert len(lines(path, "reply")) == 20


def test_tasks_that_overlap_keep_to_their_own_blocks(tmp_path):
    async def task(name, entered):
        with Recording(tmp_path / name, "auto"):
            await entered.wait()
            await Agent(ScriptedModel(echo)).arun(name)

    async def both():
        entered = asyncio.Barrier(2)
        await asyncio.gather(task("a", entered), task("b", entered))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, both()).result()
    for name in "ab":
        assert [each["content"]["text"] for each in lines(tmp_path / name, "sent")] == [name]


def test_samples_of_one_request_have_their_own_replies(path):
    def sample(model, mode, index):
        *_, last = Recording(path, mode).wrap(model).stream(Request([Message.user("Pick.")], sample=index))
        return last.message.text

    model = ScriptedModel(["red", "blue"])
    assert [sample(model, "auto", index) for index in (0, 1)] == ["red", "blue"]
    assert [sample(absent(), "replay", index) for index in (1, 0)] == ["blue", "red"]


def test_a_private_run_writes_nothing_and_in_replay_calls_no_model(path):
    guarded = Tool.from_function(add, approve=True, replay=True)
    settings = {"tools": [guarded], "private": True, "wait_for": lambda pending: True}
    assert run(adding(), path, "record", "secret", **settings).text == "It is 5."
    assert not path.exists()
    with pytest.raises(ReplayError, match="private") as caught:
        run(absent(), path, "replay", "secret", **settings)
    assert "secret" not in str(caught.value)


def test_pickled_copies_start_the_file_anew_once_between_them(path):
    run(ScriptedModel(["Old"]), path, "auto")
    packed = pickle.dumps(Recording(path, "record", scrub=[r"#\d+"]))
    for prompt in ("a #1", "b #1", "a #2"):
        Agent(ScriptedModel(echo), recording=pickle.loads(packed)).run(prompt)
    assert [each["message"]["parts"][0]["text"] for each in lines(path, "reply")] == ["Re: a #1", "Re: b #1"]


def test_prune_leaves_what_was_used_and_what_others_have_added_since(path):
    for prompt in ("kept", "stale"):
        run(adding(), path, "auto", prompt, tools=[add])
    recording = Recording(path, "replay")
    with pytest.raises(ConfigError, match="would empty it"):
        recording.prune()
    Agent(absent(), tools=[add], recording=recording).run("kept")
    run(ScriptedModel(echo), path, "auto", "added")
    assert recording.prune() == 2
    assert "stale" not in path.read_text()
    assert run(absent(), path, "replay", "added").text == "Re: added"
    assert run(absent(), path, "replay", "kept", tools=[add]).text == "It is 5."


def test_reuse_replays_what_it_has_and_runs_the_rest_without_writing(path):
    Agent(ScriptedModel(["Old"]), recording=Recording(path, "auto")).run("One")
    before, recording = path.read_bytes(), Recording(path, "reuse")
    for agent in (
        Agent(ScriptedModel(echo), recording=recording),
        Agent(recording.wrap(ScriptedModel(echo))),
    ):
        assert [agent.run(prompt).text for prompt in ("One", "Two")] == ["Old", "Re: Two"]
        assert agent.run("One", fresh=True).text == "Re: One"
    assert path.read_bytes() == before


@pytest.mark.parametrize("mode", ["auto", "reuse"])
@pytest.mark.parametrize("kind", [ModelUnavailableError, AuthError, ProviderConnectionError])
def test_a_reader_with_no_model_is_told_that_the_request_is_not_recorded(path, mode, kind):
    def failure(prompt, name="scripted", tool=add):
        model = ScriptedModel(lambda request: kind("No model."), name=name)
        with pytest.raises(kind) as raised:
            Agent(model, tools=[tool], recording=Recording(path, mode), max_retries=0).run(prompt)
        return str(raised.value)

    def altered(a: int, b: int) -> int:
        """Add two numbers."""
        return 6

    assert failure("2+3?") == "No model."  # Nobody has recorded anything yet.
    Agent(adding(), tools=[add], recording=Recording(path, "auto")).run("2+3?")
    edited = failure("2+4?")
    assert edited.startswith("This prompt is not in the recording chat.jsonl")
    assert "undo your edit" in edited and edited.endswith("No model.")
    assert failure("2+3?", tool=Tool.from_function(altered, name="add")).startswith("This tool result is not")
    assert failure("2+3?", name="another") == "No model."
