import asyncio
import inspect
import threading

import pytest

from nbagent import Agent, ConfigError, Message, ProviderError, Reply, ToolContext, Usage, tool
from nbagent.events import TextDelta
from nbagent.testing import ScriptedModel, call
from tests.support.tools import add


async def collect(events):
    return [event async for event in events]


class Slow:
    """Says a word, and then waits until it is let go on or its request is ended."""

    name = "slow"

    def __init__(self):
        self.go_on, self.closed = threading.Event(), threading.Event()

    def stream(self, request):
        try:
            yield TextDelta("One")
            while not self.go_on.wait(0.01):
                request.deadline.check()
            yield Reply(Message.assistant("One"), Usage(1, 1, cost=0.0))
        finally:
            self.closed.set()


def test_it_has_the_signature_and_the_events_of_stream():
    def agent():
        @tool(approve=True)
        def count(context: ToolContext):
            context.progress("half")

        script = [call("add", a=1, b=2), call("count"), "It is 3."]
        return Agent(ScriptedModel(script), tools=[add, count], wait_for=lambda pending: True)

    events = asyncio.run(collect(agent().astream("Go")))
    assert [each.type for each in events] == [each.type for each in agent().stream("Go")]
    assert events[-1].result.text == "It is 3."
    assert inspect.signature(Agent.astream).parameters == inspect.signature(Agent.stream).parameters
    with pytest.raises(ConfigError, match="max_turn"):
        agent().astream("Go", max_turn=1)


def test_an_async_tool_runs_on_the_callers_loop_and_its_progress_arrives_while_it_runs():
    async def main():
        seen, loop = asyncio.Event(), asyncio.get_running_loop()

        async def wait(context: ToolContext):
            context.progress("waiting")
            await seen.wait()
            return asyncio.get_running_loop() is loop

        async for event in Agent(ScriptedModel([call("wait"), "ok"]), tools=[wait], timeout=30).astream("Go"):
            if event.type == "tool_progress":
                seen.set()
        return event.result

    assert asyncio.run(main()).tool_calls[0].value is True


def test_the_loop_is_free_while_the_model_is_silent():
    model = Slow()

    async def main():
        async for event in Agent(model, timeout=30).astream("Go"):
            if event.type == "text":
                asyncio.get_running_loop().call_later(0.05, model.go_on.set)
        return event.result

    assert asyncio.run(main()).status == "done"


@pytest.mark.parametrize("leaving", ["break", "error", "aclose"])
def test_leaving_early_ends_the_request_and_frees_the_conversation_at_once(leaving):
    model = Slow()
    agent = Agent(model)

    async def leave():
        if leaving == "aclose":
            agent.events = agent.astream("Go", conversation="default")
            while (await anext(agent.events)).type != "text":
                pass
            return await agent.events.aclose()
        async for event in agent.astream("Go", conversation="default"):
            if event.type == "text":
                if leaving == "error":
                    raise KeyError
                break

    async def main():
        try:
            await leave()
        except KeyError:
            return agent.ask("Again", model=ScriptedModel(["Free."]))
        return agent.ask("Again", model=ScriptedModel(["Free."]))

    assert asyncio.run(main()).text == "Free."
    assert model.closed.wait(30)


def test_a_break_before_a_call_leaves_it_unrun_and_answered():
    ran = []
    agent = Agent(ScriptedModel([call("act"), "ok"]), tools=[tool(name="act")(lambda: ran.append(1))])

    async def main():
        async for event in agent.astream("Go", conversation="default"):
            if event.type == "tool_started":
                break
        await asyncio.sleep(0.05)

    asyncio.run(main())
    assert not ran
    assert "not run" in agent.conversation.messages[-1].text


def test_cancelling_the_reader_cancels_the_tool_and_repairs_the_history():
    async def main():
        started, ended = asyncio.Event(), asyncio.Event()

        async def wait():
            try:
                started.set()
                await asyncio.sleep(100)
            finally:
                ended.set()

        agent = Agent(ScriptedModel([call("wait")]), tools=[wait])
        reader = asyncio.create_task(collect(agent.astream("Go", conversation="default")))
        await started.wait()
        reader.cancel()
        with pytest.raises(asyncio.CancelledError):
            await reader
        await asyncio.wait_for(ended.wait(), 30)
        return agent.conversation.messages[-1].text

    assert asyncio.run(main()).startswith("Interrupted while running")


def test_the_end_is_reported_before_an_error_is_raised():
    class Broken:
        name = "broken"

        def stream(self, request):
            raise ProviderError("no", retryable=False)

    seen = []

    async def main():
        async for event in Agent(Broken()).astream("Go"):
            seen.append(event)

    with pytest.raises(ProviderError):
        asyncio.run(main())
    assert seen[-1].result.status == "failed"


@pytest.mark.slow
def test_in_a_kernel_it_streams_asks_and_can_be_left(nb):
    nb.run(
        "import asyncio\n"
        "@tool(approve=True)\n"
        "async def here():\n"
        "    return asyncio.get_running_loop() is loop\n"
        "agent = Agent(model, tools=[here])"
    ).check()
    nb.run("async for event in agent.astream('call here', conversation='default'):\n    break").check()
    cell = (
        "loop = asyncio.get_running_loop()\n"
        "async for event in agent.astream('call here', conversation='default'):\n"
        "    pass\n"
        "print(event.result.status, event.result.tool_calls[0].value)"
    )
    assert nb.run(cell, answers=["y"]).check().text.strip().endswith("done True")
