import asyncio
import os
import signal
import sqlite3
import threading

import pytest

from nbagent import Agent, ConversationBusyError, ProviderError, tool
from nbagent.testing import ScriptedModel, call
from tests.support.server import STALL, Server, chat
from tests.support.tools import add, echo


async def last_of(events):
    return [event async for event in events][-1]


@pytest.fixture(params=["run", "arun", "stream", "astream"])
def drive(request):
    return {
        "run": lambda agent: agent.run("Go"),
        "arun": lambda agent: asyncio.run(agent.arun("Go")),
        "stream": lambda agent: list(agent.stream("Go"))[-1].result,
        "astream": lambda agent: asyncio.run(last_of(agent.astream("Go"))).result,
    }[request.param]


def test_tools_run_on_the_callers_thread(drive):
    db = sqlite3.connect(":memory:")

    def query():
        return db.execute("select 7").fetchone()[0]

    assert drive(Agent(echo(call("query")), tools=[query])).text == "7"
    db.close()


def test_parallel_tools_overlap_and_their_results_keep_call_order(drive):
    together = threading.Barrier(3, timeout=20)
    last_is_done = threading.Event()

    @tool(parallel=True)
    def meet(n: int):
        together.wait()
        last_is_done.set() if n == 2 else last_is_done.wait(20)
        return n

    result = drive(
        Agent(echo(*(call("meet", n=n) for n in range(3)), call("add", a=1, b=2)), tools=[meet, add])
    )
    assert [message.text for message in result.messages if message.role == "tool"] == ["0", "1", "2", "3"]


def test_parallel_async_tools_overlap(drive):
    arrived = []

    @tool(parallel=True)
    async def meet(n: int):
        arrived.append(n)
        while len(arrived) < 2:
            await asyncio.sleep(0.01)
        return n

    result = drive(Agent(echo(call("meet", n=0), call("meet", n=1)), tools=[meet], timeout=20))
    assert [record.value for record in result.tool_calls] == [0, 1]


def test_the_timeout_cancels_an_async_tool(drive):
    cancelled = threading.Event()

    async def hang():
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    result = drive(Agent(echo(call("hang")), tools=[hang], timeout=1))
    assert (result.limit, result.tool_calls[0].state) == ("timeout", "interrupted")
    assert cancelled.wait(20)


def test_async_tools_keep_one_loop_when_blocking_and_use_the_callers_when_awaited():
    async def where():
        return id(asyncio.get_running_loop())

    agent = Agent(echo(call("where")), tools=[where])
    assert agent.run("a").text == agent.run("b").text

    async def main():
        return (await agent.aask("a")).text, str(await where()), agent.run("blocking inside a loop").text

    awaited, own, blocking = asyncio.run(main())
    assert awaited == own != blocking


def test_stream_yields_events_in_order_and_ends_with_the_result():
    agent = Agent(ScriptedModel([call("add", a=2, b=3), "It is 5"]), tools=[add], source="demo")
    events = list(agent.stream("Go"))
    assert [event.type for event in events] == [
        *("run_started", "turn_started", "turn_finished", "tool_started", "tool_finished"),
        *("turn_started", "text", "text", "text", "turn_finished", "run_finished"),
    ]
    assert {event.source for event in events} == {"demo"}
    assert events[-1].result.text == "It is 5" and agent.conversation.count == 0


def test_stream_reports_the_end_before_it_raises():
    seen = []
    with pytest.raises(ProviderError):
        seen.extend(Agent(ScriptedModel([ProviderError("Down")])).stream("Go"))
    assert seen[-1].result.status == "failed"


def test_leaving_a_stream_early_runs_nothing_more_and_frees_the_conversation():
    ran = []

    def act():
        ran.append(1)

    agent = Agent(ScriptedModel([call("act"), "Next"]), tools=[act])
    for event in agent.stream("Go", conversation="c"):
        if event.type == "tool_started":
            break
    assert ran == []
    assert agent.ask("And?", conversation="c").text == "Next"


def test_an_interrupt_abandons_parallel_tools_and_keeps_those_that_finished():
    release, quick_is_done = threading.Event(), threading.Event()

    @tool(parallel=True)
    def stuck():
        quick_is_done.wait(20)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        release.wait(60)

    @tool(parallel=True)
    def quick():
        quick_is_done.set()
        return "done"

    with pytest.raises(KeyboardInterrupt) as caught:
        Agent(echo(call("stuck"), call("quick")), tools=[stuck, quick]).run("Go")
    release.set()
    assert [record.state for record in caught.value.result.tool_calls] == ["interrupted", "ok"]


def test_cancelling_an_awaited_run_stops_its_stream_and_keeps_the_text():
    with Server(chat(["So", " far"]).until(2, STALL), chat("Next")) as server:
        agent = Agent("openai-chat:m", base_url=server.url + "/v1")

        async def main():
            task = asyncio.create_task(
                agent.aask("Go", on_event=lambda e: e.type == "text" and task.cancel())
            )
            with pytest.raises(asyncio.CancelledError):
                await task
            return await agent.aask("And?")

        texts = [message.text for message in asyncio.run(main()).messages]
    assert texts[0] == "Go" and texts[1].startswith("So") and texts[2:] == ["And?", "Next"]


def test_asking_a_conversation_that_is_running_fails_and_harms_nothing():
    errors = []

    def reenter():
        try:
            agent.ask("Me too")
        except ConversationBusyError as error:
            errors.append(str(error))
        return "back"

    agent = Agent(echo(call("reenter")), tools=[reenter])
    assert agent.ask("Go").text == "back"
    assert "already running" in errors[0] and agent.conversation.count == 4
