import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import date

import pytest

from nbagent import Agent, Budget, ConfigError, Recording, ToolContext, checks, evaluate, tool
from nbagent.testing import ScriptedModel, call
from tests.support.kernel import Kernel
from tests.support.needs import missing
from tests.support.server import Server, chat
from tests.support.sums import careful, sums


def dies(a: int, b: int) -> int:
    os._exit(1)


@pytest.fixture
def processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


def test_threads_share_the_budget_and_are_charged_once():
    budget, own = Budget(max_total_tokens=300), Budget()
    with ThreadPoolExecutor(2) as pool:
        report = evaluate(careful(budget=own), sums(30), executor=pool, budget=budget, concurrency=2)
    assert 300 <= budget.total_tokens == own.total_tokens == report.usage.total_tokens
    assert report.not_run > 20


def test_a_process_pool_gives_the_same_report_and_the_same_keys(processes, tmp_path):
    options = {"checks": checks.contains(), "results": tmp_path / "results.jsonl"}
    there = evaluate(careful(), sums(4), executor=processes, **options)
    here = evaluate(careful(), sums(4), **options)
    assert there.scores["careful"].passed == 4 and repr(there) == repr(here)
    assert all(row.reused for row in here.rows)


def test_a_worker_that_dies_is_no_score(processes):
    (row,) = evaluate(careful(tools=[tool(dies, name="add")]), sums(1), executor=processes).rows
    assert row.passed is None and "BrokenProcessPool" in row.error


def test_a_cases_own_functions_travel_like_the_agents(processes):
    cases = [{**sums(1)[0], "stubs": {"add": lambda a, b: 99}}]
    assert "99" in evaluate(careful(), cases, stubs="stubs", executor=processes).rows[0].text
    with pytest.raises(ConfigError, match="Case 1 cannot be sent to the workers"):
        evaluate(careful(), [{"prompt": "1 + 1", "lock": threading.Lock()}], executor=processes)


def test_a_tool_with_quoted_hints_is_the_same_tool_in_a_worker(processes):
    def year(day: "date", context: "ToolContext"):
        return day.year + context.data

    def model(request):
        calls = [call("year", day="2020-02-03"), call("python", code="6 * 7")]
        return "Done" if request.messages[-1].role == "tool" else calls

    agent = Agent(ScriptedModel(model), tools=[year, "python"], context=1, approve="allow")
    (row,) = evaluate(agent, ["Go"], executor=processes).rows
    assert [each.output for each in row.result.tool_calls] == ["2021", "42"]


def test_what_cannot_travel_is_refused_at_once(processes, tmp_path):
    with pytest.raises(ConfigError, match="cannot be sent to the workers"):
        evaluate(careful(context=threading.Lock()), sums(1), executor=processes)
    with Recording(tmp_path / "r.jsonl", "auto"):
        with pytest.raises(ConfigError, match="recording cannot follow"):
            evaluate(careful(), sums(1), executor=processes)
        assert evaluate(careful(), sums(1), executor=processes, recording=False).rows[0].passed


@pytest.mark.slow
def test_tools_and_checks_from_a_cell_run_on_a_dask_cluster():
    try:
        import distributed  # noqa: F401
    except ImportError:
        missing("Dask is not installed")

    def model(request):
        last = request.json["messages"][-1]
        return (
            chat(last["content"]) if last["role"] == "tool" else chat(calls=[("where", {"point": {"x": 1}})])
        )

    with Server(default=model) as server, Kernel() as kernel:
        kernel.run("%load_ext nbagent").check()
        kernel.run(f"""
import dataclasses, os, nbagent
from distributed import Client, LocalCluster

@dataclasses.dataclass
class Point:
    x: int

@nbagent.tool
def where(point: Point) -> int:
    "The process that this runs in."
    return os.getpid() * point.x

def by_value(result, case):
    return result.tool_calls[0].value == os.getpid() and case["PROMPT"]

nbagent.set_price("openai:m", nbagent.Price(1000, 1000))
agent = nbagent.Agent("openai:m", base_url={server.url!r}, tools=[where])
options = dict(checks=lambda r, case: bool(by_value(r, case)), limiter=nbagent.RateLimiter(concurrent=1))
with LocalCluster(
    n_workers=2, threads_per_worker=2, processes=True, host="127.0.0.1", dashboard_address=None,
    scheduler_kwargs=dict(dashboard_address="127.0.0.1:0"), worker_dashboard_address="127.0.0.1:0",
) as cluster, Client(cluster) as client:
    workers = set(client.run(os.getpid).values())
    report = nbagent.evaluate(agent, ["Where?"] * 12, executor=client.get_executor(), **options)
    budget = nbagent.Budget(max_cost=0.05)
    stopped = nbagent.evaluate(agent, ["Where?"] * 12, executor=client, budget=budget, concurrency=1)
""").check()
        assert kernel.eval("[row.passed for row in report.rows]") == [True] * 12
        assert kernel.eval("{int(row.text) for row in report.rows} == workers")
        assert kernel.eval("[stopped.not_run, round(budget.cost, 6)]") == [10, 0.06]
        assert len(server.requests) == 28
        assert kernel.run("%agent usage").text.splitlines()[2].split() == ["openai:m", "28", "280", "140"]
