"""Budgets and time limits bind, and one tool's exit stops no other."""

import asyncio
import sys
from collections import Counter

import pytest

from nbagent import Agent, Budget, RateLimiter, Usage
from nbagent.testing import ScriptedModel, call
from nbagent.tools.builtins import files, shell
from tests.support.tools import called, echo

SLOW_PATTERN, SLOW_TEXT = "(a+)+$", "a" * 60 + "b"


def gathered(agent, count):
    async def main():
        return await asyncio.gather(*(agent.aask("Go", conversation=f"c{at}") for at in range(count)))

    return asyncio.run(main())


def test_a_budget_binds_while_hundreds_of_runs_wait_on_a_limiter():
    budget, model = Budget(max_total_tokens=200), ScriptedModel(lambda request: "ok", usage=Usage(10, 0))
    agent = Agent(model, budget=budget, limiter=RateLimiter(concurrent=4))
    ends = Counter(result.limit for result in gathered(agent, 200))
    assert 20 <= len(model.requests) <= 23 and budget.total_tokens == 10 * len(model.requests)
    assert ends == {None: len(model.requests), "budget": 200 - len(model.requests)}
    assert sum(each.count for each in agent.conversations.values()) == 2 * len(model.requests)


def test_runs_stop_waiting_for_the_next_minute_once_the_budget_is_spent():
    model, limiter = ScriptedModel(["ok"], usage=Usage(10, 0)), RateLimiter(requests_per_minute=1)
    agent = Agent(model, budget=Budget(max_total_tokens=10), limiter=limiter, timeout=50)
    assert Counter(result.limit for result in gathered(agent, 5)) == {None: 1, "budget": 4}


@pytest.mark.parametrize("awaited", [False, True])
def test_an_exit_in_a_tools_task_fails_that_call_alone(awaited):
    async def part():
        sys.exit(2)

    async def bad():
        await asyncio.gather(part())

    async def good():
        return "fine"

    async def main():
        result = await agent.arun("Go")
        assert asyncio.get_running_loop().get_task_factory() is None
        return result

    agent = Agent(echo(call("bad"), call("good")), tools=[bad, good], timeout=60)
    result = asyncio.run(main()) if awaited else agent.run("Go")
    assert [record.state for record in result.tool_calls] == ["error", "ok"] and result.text == "fine"


@pytest.mark.parametrize(("own", "of_run"), [(1, None), (1000, 1)])
def test_a_search_ends_at_its_own_time_limit_or_its_runs(tmp_path, own, of_run):
    (tmp_path / "slow.txt").write_text(SLOW_TEXT)
    search = files(tmp_path, timeout=own)["search_files"]
    record = called(search, {"timeout": of_run}, text=SLOW_PATTERN, regex=True)
    assert record.is_error and "time limit" in record.output


def test_an_edit_does_not_backtrack_over_line_ends(tmp_path):
    (tmp_path / "blank.txt").write_bytes(b"\r\n" * 100)
    edit = files(tmp_path, approve=False)["edit_file"]
    assert "is not in" in called(edit, path="blank.txt", old="\n" * 80 + "x", new="").output


@pytest.mark.skipif(sys.platform == "win32", reason="It uses sleep.")
def test_a_command_ends_with_its_runs_time():
    record = called(shell(timeout=1000, approve=False), {"timeout": 0.5}, command="sleep 1000")
    assert "time limit" in record.output
