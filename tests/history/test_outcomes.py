"""How a call ended is data. Its wording is read only from files that have nothing else."""

import json

import pytest

from nbagent import Agent, ConfigError, Message, ToolError, export
from nbagent.messages import Outcome, Text
from nbagent.testing import ScriptedAnswers, call
from tests.support.tools import echo, guarded, ping


def download():
    raise ToolError("Interrupted download")


def refuse():
    raise ToolError("The user denied this call.")


def stop():
    raise KeyboardInterrupt


def outcomes(agent):
    return [(result.outcome, result.edited) for each in agent.conversation for result in each.results]


@pytest.fixture
def agent():
    agent = Agent(echo(), tools=[ping, download, stop, guarded()[0]])
    delete = call("delete", table="a")
    agent.ask("Go", model=echo(call("ping"), call("download"), call("pong")))
    agent.ask("Go", model=echo(delete, delete), wait_for=ScriptedAnswers(False, {"table": "b"}))
    agent.ask("Go", model=echo(delete), approve="deny")
    agent.ask("Go", model=echo(delete))
    with pytest.raises(KeyboardInterrupt):
        agent.ask("Go", model=echo(call("stop"), call("ping")))
    return agent


EXPECTED = [
    (Outcome.OK, None),
    (Outcome.FAILED, None),
    (Outcome.UNKNOWN_TOOL, None),
    (Outcome.DENIED, None),
    (Outcome.OK, '{"table": "b"}'),
    (Outcome.DENIED, None),
    (Outcome.DECLINED, None),
    (Outcome.INTERRUPTED, None),
    (Outcome.INTERRUPTED, None),
]


def test_each_way_that_a_call_ends_has_its_outcome(agent):
    assert outcomes(agent) == EXPECTED


def test_a_file_without_outcomes_gets_the_same_ones(agent, tmp_path):
    agent.save(path := tmp_path / "chat.jsonl")
    lines = list(map(json.loads, path.read_text().splitlines()))
    for part in (part for line in lines for part in line.get("message", {}).get("parts", ())):
        part.pop("outcome", None)
        part.pop("edited", None)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    later = Agent(echo())
    later.load(path)
    assert outcomes(later) == EXPECTED


def test_a_tools_own_words_never_pass_for_ours(tmp_path):
    agent = Agent(echo(call("download"), call("refuse")), tools=[download, refuse])
    agent.ask("Go")
    agent.save(tmp_path / "chat.jsonl")
    agent.load(tmp_path / "chat.jsonl")
    assert outcomes(agent) == [(Outcome.FAILED, None)] * 2
    assert "Left out" not in repr(export(agent, tmp_path / "shop.py"))
    written = (tmp_path / "test_shop.py").read_text()
    assert "Interrupted download" in written and "denied=True" not in written


def test_a_part_of_an_unknown_kind_is_refused_and_not_dropped():
    class Audio:
        text = ""

    with pytest.raises(ConfigError, match="Audio cannot be part of a message"):
        Message("user", (Text("Listen"), Audio()))
