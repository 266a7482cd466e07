"""Autosave has one writer, and loses nothing."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nbagent import Agent, Conversation, FileError, Hooks, tool
from nbagent.history.files import read
from nbagent.testing import ScriptedModel, call
from tests.support.tools import echo


def saving(path, model=None, **settings):
    agent = Agent(model or ScriptedModel(lambda request: "ok"), **settings)
    agent.save(path, auto=True)
    return agent


def contents(conversations):
    return {id: each.messages for id, each in conversations.items()}


def test_threads_lose_and_repeat_no_line(tmp_path):
    agent = saving(tmp_path / "chat.jsonl")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda at: [agent.ask(f"{n}", conversation=f"c{at}") for n in range(25)], range(8)))
    lines = (tmp_path / "chat.jsonl").read_text().splitlines()
    assert len(lines) == len(set(lines))
    assert contents(read(tmp_path / "chat.jsonl")) == contents(agent.conversations)


FORKING = """
import os, sys, time
from nbagent import Agent
from nbagent.testing import ScriptedModel
agent = Agent(ScriptedModel(lambda request: "ok"))
agent.save(sys.argv[1], auto=True)
agent.ask("parent")
if os.fork() == 0:
    print(os.getpid(), agent.ask("child").steps[-1].text, flush=True)
    time.sleep(120)
os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system has no fork.")
def test_a_forked_child_neither_writes_nor_keeps_the_lock(tmp_path):
    command = [sys.executable, "-c", FORKING, tmp_path / "chat.jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as parent:
        child, said = parent.stdout.readline().split(" ", 1)
    try:
        assert "forked" in said
        assert [each.text for each in saving(tmp_path / "chat.jsonl").conversation] == ["parent", "ok"]
    finally:
        os.kill(int(child), signal.SIGKILL)


def test_an_agent_that_is_gone_lets_go_of_its_file_and_one_that_lives_does_not(tmp_path):
    agent = saving(tmp_path / "chat.jsonl")
    kept = agent.ask("one"), agent.conversation
    with pytest.raises(FileError, match="another kernel or agent"):
        saving(tmp_path / "chat.jsonl")
    del agent
    assert saving(tmp_path / "chat.jsonl").conversation.messages == kept[1].messages


def test_a_cell_that_makes_its_agent_again_takes_the_file_over(nb, tmp_path):
    path = tmp_path / "chat.jsonl"
    cell = f"agent = Agent(model)\nagent.save({str(path)!r}, auto=True)\nolder.append(agent)\nagent.ask('hi')"
    nb.run("older = []").check()
    for _ in range(3):
        assert "Autosave failed" not in nb.run(cell).check().html
    assert "Another agent now saves" in nb.run("older[0].ask('late')").check().html
    assert [each.text for each in read(path)["default"]] == ["hi", "HI"] * 3


def test_a_conversation_of_two_agents_reaches_both_files_also_when_renamed(tmp_path):
    shared = Conversation("old")
    agents = [saving(tmp_path / name, conversation=shared) for name in "ab"]
    agents[0].ask("one")
    shared.id = "new"
    shared.add("user", "two")
    assert [read(tmp_path / name)["new"].messages for name in "ab"] == [shared.messages] * 2


@pytest.mark.parametrize("awaited", [False, True])
def test_a_finished_parallel_call_is_in_the_file_while_a_slower_one_runs(tmp_path, awaited):
    path, meanwhile, hooked = tmp_path / "chat.jsonl", [], []

    @tool(parallel=True)
    def job(number: int):
        give_up = time.monotonic() + 60
        while not number and len(meanwhile) < 2 and time.monotonic() < give_up:
            meanwhile[:] = [each.text for each in read(path)["default"] if each.role == "tool"]
        return list(range(10_000)) if number < 2 else "secret"

    def hide(record, context):
        hooked.append(threading.current_thread())
        return "hidden" if record.output == "secret" else None

    model = echo(*(call("job", number=number) for number in range(3)))
    agent = saving(path, model, tools=[job], hooks=Hooks(after_tool=hide))
    result = asyncio.run(agent.aask("Go")) if awaited else agent.ask("Go")
    assert "10,000" in meanwhile[0] and meanwhile[1] == "hidden" and "secret" not in path.read_text()
    assert hooked == [threading.current_thread()] * 3
    assert [record.handle for record in result.tool_calls] == ["@result_1", "@result_2", None]
    assert read(path)["default"].tree.records() == agent.conversation.tree.records()
