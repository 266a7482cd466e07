"""A guard always holds, and an approved call runs once."""

import copy
import functools
import shutil
import subprocess
import sys

import pytest

from nbagent import Agent, ConfigError, ProviderError, Tool, Toolkit, tool
from nbagent.history.files import read
from nbagent.results import Note
from nbagent.testing import ScriptedModel, call
from tests.support.tools import echo, guarded

DELETE = call("delete", table="users")
SCHEMA = {"type": "object", "properties": {"table": {"type": "string"}}}


def wrapped(function):
    return functools.wraps(function)(lambda table: function(table))


WAYS = {
    "plain": lambda function: function,
    "a Tool": Tool.from_function,
    "a partial": functools.partial,
    "a wrapper": wrapped,
    "a cache": functools.cache,
    "a raw schema": lambda function: Tool.from_schema("delete", "Delete.", SCHEMA, function),
    "one input": lambda function: Tool.single_input("delete", "Delete.", function),
    "a toolkit": lambda function: Toolkit([Toolkit([function])]),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_guard_holds_however_and_whenever_it_was_put_on(way, when):
    deleted = []

    def delete(table: str):
        deleted.append(table)

    if when == "before":
        tool(delete, approve=True)
    agent = Agent(
        echo(call("delete", input="t") if way == "one input" else DELETE), tools=[WAYS[way](delete)]
    )
    if when == "after":
        assert agent.run("Go").status == "done" and deleted.pop()
        tool(delete, approve=True)
    assert (agent.run("Go").status, deleted) == ("pending", [])


def test_a_guard_under_a_partial_of_a_marked_method_holds():
    class Database:
        def delete(self, table: str, force: bool):
            raise AssertionError

    forced = functools.partial(tool(Database().delete, approve=True), force=True)
    assert Agent(echo(DELETE), tools=[forced]).run("Go").status == "pending"


def test_a_tool_that_was_renamed_for_a_clash_takes_a_later_guard():
    first, second = (Tool.from_function(guarded(False)[0]) for _ in range(2))
    agent = Agent(echo(call("db_delete", table="t")), tools=[first, Toolkit([second], name="db")])
    assert agent.run("Go").status == "done"
    second.approve = True
    assert agent.run("Go").status == "pending"


def test_autoreload_brings_the_guard_the_parameters_and_the_description(nb, tmp_path):
    def edit(decorator, parameters, text):
        source = f"from nbagent import tool\n{decorator}\ndef drop({parameters}):\n '{text}'\n return 1\n"
        nb.run(f"file.write_text({source!r}); age += 5; os.utime(file, (time.time() + age,) * 2)").check()

    nb.run(f"import os, pathlib, sys, time; sys.path.append({str(tmp_path)!r}); age = 0").check()
    nb.run(f"file = pathlib.Path({str(tmp_path / 'reloaded.py')!r})").check()
    edit("@tool", "", "Dry run.")
    nb.run("%load_ext autoreload\n%autoreload 2\nfrom reloaded import drop\n%agent tools add drop").check()
    nb.run("own = Agent(model, tools=[drop], wait_for=False)").check()
    try:
        assert "Got 1" in nb.run("%%agent --no-wait\ncall drop").check().text
        for decorator in ("@tool(approve=True)", ""):
            edit(decorator, "table: str", "For real.")
            assert "Run drop(" in nb.run('%%agent --no-wait\ncall drop {"table": "t"}').check().text
            assert nb.eval("offered()") == {"drop": "For real."}
            assert nb.eval('own.run(\'call drop {"table": "t"}\').status') == "pending"
        edit("@tool", "table: str", "Harmless.")
        assert "Got 1" in nb.run('%%agent --no-wait\ncall drop {"table": "t"}').check().text
    finally:
        nb.run("%autoreload 0")


def pending_agent(**settings):
    delete, deleted = guarded()
    agent = Agent(echo(DELETE), tools=[delete], **settings)
    agent.ask("Go")
    return agent, deleted


def notes(result):
    return " ".join(step.text for step in result.steps if isinstance(step, Note))


def test_loading_does_not_revive_a_call_that_has_run(tmp_path, caplog):
    agent, deleted = pending_agent()
    agent.save(tmp_path / "chat.jsonl")
    agent.resume("default", True)
    for each in (agent, Agent(agent.model, tools=agent.tools)):
        each.load(tmp_path / "chat.jsonl")
        assert each.conversation.pending is None
        assert "may or may not have run" in each.conversation.messages[-1].text
    assert deleted == ["users"] and "has been answered since" in caplog.text


def test_of_two_copies_of_a_pending_call_only_one_runs():
    agent, deleted = pending_agent()
    twin = Agent(agent.model, tools=agent.tools, conversation=copy.copy(agent.conversation))
    agent.resume("default", True)
    with pytest.raises(ConfigError, match="answered in another copy"):
        twin.resume("default", True)
    assert deleted == ["users"] and twin.conversation.pending is None


def test_a_call_that_was_denied_can_be_loaded_and_approved(tmp_path):
    agent, deleted = pending_agent()
    agent.save(tmp_path / "chat.jsonl")
    agent.resume("default", False)
    agent.load(tmp_path / "chat.jsonl")
    agent.resume("default", True)
    assert deleted == ["users"]


def test_a_call_from_another_process_warns_and_runs_once_for_each_file(tmp_path, caplog):
    code = f"from {__name__} import pending_agent; pending_agent()[0].save({str(tmp_path / 'a.jsonl')!r})"
    subprocess.run([sys.executable, "-c", code], check=True)
    shutil.copy(tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    delete, deleted = guarded()
    for name, total in (("a", 1), ("a", 1), ("b", 2)):
        agent = Agent(echo(), tools=[delete])
        agent.load(tmp_path / f"{name}.jsonl")
        if agent.conversation.pending:
            agent.resume("default", True)
        assert len(deleted) == total
    assert "may already have run" in caplog.text


def test_the_autosave_knows_that_a_private_run_had_the_answer(tmp_path):
    agent, _ = pending_agent()
    agent.save(tmp_path / "chat.jsonl", auto=True)
    agent.resume("default", True, private=True)
    assert read(tmp_path / "chat.jsonl")["default"].pending is None


def test_a_call_that_ran_before_says_so_when_it_asks_again():
    agent, _ = pending_agent()
    assert not notes(agent.resume("default", True))
    agent.conversation.undo()
    assert "has already run" in notes(agent.ask("Go"))
    assert "before" not in notes(agent.ask("Go", model=echo(call("delete", table="other"))))


def test_a_call_that_was_interrupted_says_so_before_it_asks_again():
    @tool(approve=True)
    def delete(table: str):
        raise KeyboardInterrupt

    agent, seen = Agent(echo(DELETE), tools=[delete]), []
    with pytest.raises(KeyboardInterrupt):
        agent.ask("Go", wait_for=lambda pending: True)
    agent.ask("Again", on_event=seen.append, wait_for=lambda pending: seen.append("asked"))
    warned = next(index for index, event in enumerate(seen) if "may already have run" in repr(event))
    assert warned < seen.index("asked")


@pytest.mark.parametrize("failure", [ProviderError("Down", retryable=False), KeyboardInterrupt()])
def test_a_prompt_that_gets_no_reply_leaves_the_call_pending(tmp_path, failure):
    agent, deleted = pending_agent()
    agent.save(tmp_path / "chat.jsonl", auto=True)
    with pytest.raises(type(failure)) as caught:
        agent.ask("Something else", model=ScriptedModel([failure]))
    assert notes(caught.value.result) == "There was no reply, so the delete call is still pending."
    assert read(tmp_path / "chat.jsonl")["default"].pending == agent.conversation.pending
    assert agent.resume("default", True).text == "Deleted users" and deleted == ["users"]
    (exchange,) = agent.conversation.tree.all_exchanges()
    assert exchange.messages == agent.conversation.messages


@pytest.mark.parametrize("with_plugin", [False, True])
def test_a_re_run_that_fails_keeps_the_pending_call(nb, request, with_plugin):
    nb.run(
        "from nbagent import RefusalError\nran = []\n@tool(approve=True)\ndef pay(): ran.append(1)"
    ).check()
    nb.run("m = ScriptedModel([call('pay'), RefusalError('No'), 'Paid', 'Yes'])\n%agent model m").check()
    source = "%%agent --no-wait\nPay"
    if with_plugin:
        editor = request.getfixturevalue("editor")
        run, again = editor.run, functools.partial(editor.run, editor.add(source))
    else:
        run, again = nb.run, functools.partial(nb.run, source, "asking")
    again().check()
    assert "still pending" in again().html
    assert "Paid" in run("%agent approve").check().text
    run("%%agent\nDone?").check()
    assert nb.eval("ran") == [1]
    assert nb.eval("[each.role for each in m.requests[-1].messages]") == [
        *("user", "assistant", "tool", "assistant", "user")
    ]


@pytest.mark.parametrize("method", ["pipe", "map"])
@pytest.mark.parametrize(
    ("is_marked", "is_a_tool", "policy", "state"),
    [
        (False, False, None, "ok"),
        (True, False, None, "pending"),
        (True, True, None, "pending"),
        (True, True, {"wipe": "allow"}, "ok"),
        (False, True, {"wipe": "deny"}, "denied"),
    ],
)
def test_a_function_that_is_handed_to_another_tool_keeps_its_guard(
    method, is_marked, is_a_tool, policy, state
):
    import pandas as pd

    ran = []

    @tool(approve=is_marked)
    def wipe(table):
        ran.append(table)

    tools = [getattr(pd.DataFrame({"a": [1]}), method), *([wipe] if is_a_tool else [])]
    model = ScriptedModel([call(method, func="wipe"), "Done."])
    result = Agent(model, tools=tools, namespace={"wipe": wipe}, approve=policy).run("Go")
    assert (result.tool_calls[0].state, len(ran)) == (state, state == "ok")
