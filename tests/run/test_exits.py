"""Keys and private content are stopped where things leave: at a view, a file, the log and the model."""

import dataclasses
import json
import logging
from urllib.parse import quote_plus

import pytest

from nbagent import Agent, LLMSummarizer, Recording, ToolRecord, evaluate, events, privacy, tool
from nbagent.messages import Reasoning
from nbagent.render.outputs import plain
from nbagent.testing import ScriptedModel, call, reply
from tests.support.tools import called, echo

KEY = "sk-made-up-0123456789abcdef"


@pytest.fixture(autouse=True)
def known_key(monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", KEY)


def embed(key: str = KEY):
    print(f"Using {key}")
    raise RuntimeError(f"401 for /embed?key={key}")


def test_a_known_key_reaches_no_model_file_or_log(tmp_path, caplog):
    model, summarizing = echo(call("embed")), ScriptedModel(lambda request: "Gist")
    agent = Agent(model, tools=[embed], system=f"Use {KEY}", summarizer=LLMSummarizer(summarizing))
    agent.save(tmp_path / "auto.jsonl", auto=True)
    with caplog.at_level(logging.DEBUG, "nbagent"), Recording(tmp_path / "recording.jsonl", "auto"):
        for _ in range(2):
            result = agent.ask(f"My key is {KEY}")
        agent.compact()
        evaluate(agent, [f"Try {KEY}"], results=tmp_path / "rows.jsonl")
    agent.save(tmp_path / "saved.jsonl")
    agent.conversations.stop_saving()
    assert result.text == "RuntimeError: 401 for /embed?key=[redacted]"
    exits = {path.name: path.read_text() for path in tmp_path.iterdir()}
    exits |= {"model": repr(model.requests), "summarizer": repr(summarizing.requests), "log": caplog.text}
    assert len(exits) == 7
    assert [name for name, text in exits.items() if KEY in text or "[redacted]" not in text] == []


@pytest.mark.parametrize("quoted", [lambda key: key[:30] + "…", lambda key: "…" + key[-25:], quote_plus])
def test_a_key_that_was_cut_or_escaped_is_masked_too(monkeypatch, quoted):
    key = "made/up+" + "Zy8x7W6v5U4t3S2r1Q0p9O8n7M6l5K4j3I2h="
    monkeypatch.setenv("GROQ_API_KEY", key)

    def fail():
        raise RuntimeError(f"401 for {quoted(key)}")

    record = called(fail)
    assert record.output.replace("…", "") == "RuntimeError: 401 for [redacted]"
    assert "Q0p9" not in record.traceback


def test_a_conversation_that_holds_a_key_still_knows_its_own_file(tmp_path):
    agent = Agent(ScriptedModel(["Noted", "Yes"]))
    agent.ask(f"My key is {KEY}")
    agent.save(tmp_path / "chat.jsonl")
    agent.ask("Still there?")
    agent.save(tmp_path / "chat.jsonl", auto=True)
    agent.conversations.stop_saving()
    assert {id: each.count for id, each in agent.conversations.items()} == {"default": 4}


def test_masked_reasoning_loses_the_signature_that_no_longer_fits():
    signed = [Reasoning(text, {"signature": "c2ln"}) for text in ("Harmless", f"It is {KEY}")]
    agent = Agent(ScriptedModel([reply(*signed, "Done")]))
    agent.ask("Think")
    assert agent.request("Next").messages[1].parts[:2] == (signed[0], Reasoning("It is [redacted]"))


def test_a_known_key_reaches_no_cell(nb):
    nb.run(f"""
Agent("openai:unused", api_key={KEY!r})

@tool
def embed():
    print("Using {KEY}")
    raise RuntimeError("401 for {KEY}")
""").check()
    for code in ("%%agent\ncall embed", "%agent rerun", "%agent inspect", "%%agent --repeat 2\ncall embed"):
        cell = nb.run(code).check()
        shown = json.dumps([each["content"] for each in cell.messages])
        assert KEY not in shown and "[redacted]" in shown, code


@pytest.mark.parametrize("exit", [privacy.DISPLAY, privacy.STORAGE])
def test_what_an_exit_has_not_been_taught_stays_behind(exit):
    def lookup(name: str):
        return "SECRET row"

    assert exit.event(events.Event(), private=True) is None
    script = [reply("SECRET aside", call("lookup", name="SECRET"), reasoning="SECRET thought"), "The answer"]
    result = Agent(ScriptedModel(script), tools=[lookup], system="SECRET").run("SECRET?", private=True)
    record = result.tool_calls[0]
    for field in dataclasses.fields(ToolRecord):
        if field.type == "str" and field.name not in ("id", "name", "state"):
            setattr(record, field.name, "SECRET")
    passed = exit.result(result)
    assert "SECRET" not in str(dataclasses.asdict(passed))
    assert passed.text == ("The answer" if exit.for_reader else "")
    assert [(each.name, each.state) for each in passed.tool_calls] == [("lookup", "ok")]


@pytest.mark.parametrize("placeholder", ["123456", "lm-studio", "sk-no-key-required"])
def test_a_placeholder_key_changes_no_data_and_stays_out_of_recordings(tmp_path, monkeypatch, placeholder):
    monkeypatch.setenv("GROQ_API_KEY", placeholder)
    text = f"9{placeholder}7"
    repeat = tool(lambda text: text, name="repeat", approve=True)
    model = echo(call("repeat", text=text))
    first, second = Agent(model, tools=[repeat]), Agent(model, tools=[repeat])
    first.ask(text, conversation=placeholder, recording=Recording(tmp_path / "recording.jsonl", "auto"))
    first.save(tmp_path / "saved.jsonl")
    second.load(tmp_path / "saved.jsonl")
    result = second.resume(placeholder, True)
    assert result.text == model.requests[0].messages[0].text == plain(text) == text
    assert placeholder not in (tmp_path / "recording.jsonl").read_text()
