import sys
from pathlib import Path

import pytest

from tests.support.kernel import Kernel
from tests.support.notebook import SETUP

TOOLS = """
gone = []
@tool(approve=True)
def delete(table: str):
    gone.append(table)
    return "deleted"

@tool
def book(context: ToolContext):
    return context.ask("Which day?")
"""
DELETE = '%%agent -o result\ncall delete {"table": "users"}'


@pytest.mark.parametrize(
    ("answers", "gone", "told"),
    [
        (["y"], ["users"], "deleted"),
        (["yse", "Yes"], ["users"], "deleted"),
        (["n too risky"], [], "too risky"),
        (['{"table": "temp"}'], ["temp"], "changed the arguments"),
        ([""], [], "Pending"),
        (None, [], "Pending"),
    ],
)
def test_a_call_is_answered_by_typing_or_left_pending(nb, answers, gone, told):
    nb.run(TOOLS)
    cell = nb.run(DELETE, answers=answers).check()
    assert nb.eval("gone") == gone and told in cell.text
    assert [('delete(table="users")' in prompt) for prompt in cell.prompts] == [True] * len(answers or ())


@pytest.mark.parametrize(
    ("command", "gone", "told"),
    [
        ("%agent approve", ["users"], "deleted"),
        ('%agent approve {"table": "it\'s temp"}', ["it's temp"], "changed the arguments"),
        ("%agent deny it's in use, no?", [], "it's in use, no?"),
    ],
)
def test_a_pending_call_is_answered_by_a_magic_once(nb, command, gone, told):
    nb.run(TOOLS)
    nb.run(DELETE)
    assert told in nb.run(command).check().text
    assert "Nothing is pending" in nb.run("%agent approve").stderr
    assert nb.eval("[gone, result.status]") == [gone, "done"]


@pytest.mark.parametrize("typed", [True, False])
def test_always_lasts_for_the_kernel_until_it_is_taken_back(nb, typed):
    nb.run(TOOLS)
    nb.run(DELETE, answers=["a"] if typed else None)
    nb.run("1" if typed else "%agent approve --always").check()
    assert nb.run(DELETE).text.endswith("Got deleted")
    nb.run("%agent tools ask delete").check()
    assert "Pending" in nb.run(DELETE).text


def test_no_wait_leaves_it_pending_and_a_new_prompt_declines_it(nb):
    nb.run(TOOLS)
    assert nb.run(DELETE.replace("-o", "--no-wait -o"), answers=["y"]).prompts == []
    nb.run("%agent ask never mind")
    assert nb.run("%agent approve").error and nb.eval("gone") == []


def test_a_tools_question_is_answered_by_typing_or_by_a_magic(nb):
    nb.run(TOOLS)
    assert nb.run("%%agent\ncall book", answers=["Monday"]).text.endswith("Got Monday")
    assert "Which day?" in nb.run("%%agent\ncall book").text
    assert "%agent answer" in nb.run("%agent approve").stderr
    assert nb.run("%agent answer Friday, isn't it?").text.endswith("Got Friday, isn't it?")


def test_an_interrupt_at_the_question_runs_nothing(nb):
    nb.run(TOOLS)
    nb.start(DELETE, answers=[])
    nb.wait_for("[y]es")
    nb.interrupt()
    assert nb.finish().error.startswith("KeyboardInterrupt")
    assert nb.run("%agent ask next").text == "NEXT" and nb.eval("gone") == []


def test_a_guard_outlives_a_definition_that_lacks_the_decorator(nb):
    nb.run(TOOLS)
    nb.run("def delete(table: str): gone.append(table)")
    assert "Pending" in nb.run(DELETE).text


def test_the_policy_is_set_by_a_magic_and_built_ins_ask_first(nb):
    nb.run(TOOLS + "%agent tools add python\n%agent tools deny delete").check()
    assert "does not allow" in nb.run(DELETE).text
    assert "Pending" in nb.run('%%agent\ncall python {"code": "x = 6 * 7"}').text
    nb.run("%agent approve").check()
    assert nb.eval("x") == 42


def test_a_pending_call_is_approved_after_a_restart(nb):
    nb.run(TOOLS)
    nb.run(DELETE)
    nb.run("%agent save pending.jsonl").check()
    with Kernel(nb.cwd) as second:
        second.run(SETUP + TOOLS).check()
        assert 'Pending: Run delete(table="users")?' in second.run("%agent load pending.jsonl").text
        assert second.run("%agent approve").check().text.endswith("Got deleted")
        assert second.eval("gone") == ["users"]


@pytest.mark.slow
def test_skills_and_mcp_servers_are_attached_by_magics_that_can_run_twice(nb):
    skill = nb.cwd / "skills" / "haiku" / "SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: haiku\ndescription: Write one.\n---\nFive, seven, five.")
    server = Path(__file__).parent.parent / "support" / "mcp_server.py"
    for _ in range(2):
        nb.run(f'%agent skills skills\n%agent mcp add demo "{sys.executable}" "{server}" stdio').check()
    assert "Five, seven" in nb.run('%%agent\ncall skill {"name": "haiku"}').text
    assert nb.run('%%agent\ncall add {"a": 1, "b": 2}').text.endswith("Got 3")
    assert nb.run("%agent mcp remove demo").check().text == "No MCP server is attached."


def test_the_kernels_ask_and_deny_hold_for_an_agent_that_brings_its_own_tools(nb):
    nb.run("ran = []\ndef wipe(): ran.append(1)\nagent = Agent(model, tools=[wipe])\n%agent model agent")
    nb.run("%agent tools deny wipe").check()
    assert "does not allow" in nb.run("%%agent\ncall wipe").text
    nb.run("%agent tools ask wipe")
    nb.run("%%agent\ncall wipe", answers=["a"])
    nb.run("%agent tools ask wipe")
    assert "Pending" in nb.run("%%agent\ncall wipe").text and nb.eval("ran") == [1]


def test_config_takes_one_verdict_for_all_tools(nb):
    nb.run("@tool\ndef wipe(): pass\n%config NBAgent.approve = 'ask'")
    assert "Pending" in nb.run("%%agent\ncall wipe").text


def test_a_call_that_a_failed_prompt_declined_stays_declined(nb):
    nb.run(TOOLS)
    nb.run(DELETE)
    assert nb.run("broken = ScriptedModel([])\n%agent ask -m broken hi").error
    nb.run("%agent ask hi")
    assert nb.eval("sent()[-2]").startswith("Not run")
