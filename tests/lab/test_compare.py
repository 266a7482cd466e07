import threading
import time

import pytest

import nbagent
from nbagent import Agent, Budget, ConfigError, Price, ProviderError, RateLimiter, tool
from nbagent.testing import ScriptedModel, call
from tests.support.markup import Page, assert_inert, assert_no_control_codes, hostile
from tests.support.server import STALL, Server, chat
from tests.support.sums import add, careful, guesser, html_of, with_tool


def test_each_agent_answers_with_its_own_tools():
    both = nbagent.compare({"tool": careful(price=Price(1000, 1000)), "none": guesser()}, "2+4?")
    assert {name: each.text for name, each in both.items()} == {"tool": "It is 6.", "none": "It is 5."}
    assert repr(both) == "tool\n    → add(a=2, b=4)\n    ← 6\n    It is 6.\n\nnone\n    It is 5."
    assert both.usage.total_tokens == sum(each.usage.total_tokens for each in both.values())
    shown = Page(html_of(both)).text
    assert f"${both['tool'].usage.cost:.4f}" in shown and "unknown" in shown


def test_a_list_is_named_by_model_and_repeats_are_told_apart():
    model = ScriptedModel(lambda request: str(request.sample), name="m")
    runs = nbagent.compare([model, Agent(model)], "Hi", repeat=2)
    texts = {name: each.text for name, each in runs.items()}
    assert texts == {"m #1": "0", "m #2": "1", "m (2) #1": "0", "m (2) #2": "1"}


def test_runs_start_from_a_conversation_and_leave_it_alone():
    agent = guesser()
    agent.ask("Earlier", conversation="talk")
    runs = nbagent.compare([guesser(), agent], "Later", conversation="talk")
    for each in runs.values():
        assert [message.text for message in each.messages] == ["Earlier", "It is 5.", "Later", "It is 5."]
    assert agent.conversations["talk"].count == 2
    with pytest.raises(ConfigError, match="Did you mean 'talk'"):
        nbagent.compare([agent], "Later", conversation="tlak")


def test_requests_overlap_while_tools_stay_on_the_callers_thread():
    together, threads = threading.Barrier(3, timeout=20), []

    def where(a: int, b: int) -> int:
        threads.append(threading.current_thread())
        return a + b

    def model(request):
        together.wait()
        return with_tool(request)

    runs = nbagent.compare(Agent(ScriptedModel(model), tools=[tool(where, name="add")]), "1+1", repeat=3)
    assert [each.text for each in runs.values()] == ["It is 2."] * 3
    assert threads == [threading.current_thread()] * 3


def test_parallel_tools_overlap_across_runs():
    together = threading.Barrier(3, timeout=20)

    @tool(name="add", parallel=True)
    def meet(a: int, b: int) -> int:
        together.wait()
        return a + b

    runs = nbagent.compare(careful(tools=[meet]), "1+1", repeat=3)
    assert [each.text for each in runs.values()] == ["It is 2."] * 3


@pytest.mark.parametrize("limit", [{"concurrency": 2}, {"limiter": RateLimiter(concurrent=2)}])
def test_no_more_requests_are_out_than_the_limit_allows(limit):
    out, seen, pair = [], [], threading.Barrier(2, timeout=20)

    def model(request):
        out.append(1)
        pair.wait()
        seen.append(len(out))
        pair.wait()
        out.pop()
        return "ok"

    nbagent.compare(ScriptedModel(model), "Hi", repeat=6, **limit)
    assert seen == [2] * 6


def test_waiting_for_another_runs_tool_does_not_use_up_the_timeout():
    started = threading.Event()

    @tool(name="add")
    def slow(a: int, b: int) -> int:
        started.set()
        time.sleep(2.1)
        return a + b

    patient = Agent(ScriptedModel(lambda r: started.wait(20) and with_tool(r)), tools=[add], timeout=2)
    runs = nbagent.compare({"slow": careful(tools=[slow]), "patient": patient}, "1+1")
    assert runs["patient"].status == "done"


def test_a_failure_leaves_the_other_runs_alone():
    runs = nbagent.compare({"bad": ScriptedModel([ProviderError("Down.")]), "good": guesser()}, "Hi")
    assert [each.status for each in runs.values()] == ["failed", "done"]
    assert "ProviderError: Down." in repr(runs)


def test_a_guarded_call_stays_pending_unless_the_agent_has_someone_to_ask():
    ran = []

    @tool(name="add", approve=True)
    def guarded(a: int, b: int) -> int:
        ran.append(a)
        return a + b

    alone = careful(tools=[guarded])
    runs = nbagent.compare(
        {"alone": alone, "denied": careful(tools=[guarded], wait_for=lambda _: False)}, "1+1"
    )
    assert [each.status for each in runs.values()] == ["pending", "done"] and not ran
    assert "%agent approve" not in repr(runs) + html_of(runs)
    assert alone.resume(runs["alone"], True).text == "It is 2."


def test_a_shared_budget_adds_to_each_agents_own():
    shared, own = Budget(max_total_tokens=1), Budget()
    runs = nbagent.compare([guesser(budget=own), guesser()], "Hi", budget=shared, concurrency=1)
    assert [each.limit for each in runs.values()] == [None, "budget"]
    assert own.total_tokens == shared.total_tokens > 0


def test_an_interrupt_hangs_up_keeps_what_is_finished_and_leaves_no_thread():
    before = set(threading.enumerate())
    with Server(chat("never").until(0, STALL)) as server:

        def stop() -> None:
            server.stalled.wait(20)
            raise KeyboardInterrupt

        agents = {
            "stalled": Agent("openai-chat:m", base_url=server.url),
            "done": guesser(),
            "stops": Agent(ScriptedModel([call("stop")]), tools=[stop]),
            "waits": guesser(),
        }
        with pytest.raises(KeyboardInterrupt) as caught:
            nbagent.compare(agents, "Hi", concurrency=2)
        assert server.hung_up.wait(20)
    statuses = [each.status for each in caught.value.result.values()]
    assert statuses == ["interrupted", "done", "interrupted", "interrupted"]
    for thread in set(threading.enumerate()) - before:
        thread.join(20)
        assert not thread.is_alive()


def test_markup_stays_text():
    runs = nbagent.compare({hostile(): ScriptedModel([call("<b>", a=hostile()), hostile()])}, hostile())
    assert_inert(html_of(runs))
    assert_no_control_codes(repr(runs) + str(runs))


@pytest.mark.parametrize(
    ("agents", "options", "message"),
    [
        ({}, {}, "nothing to run"),
        ([None], {}, "not None"),
        ([3], {}, "not a model"),
        ([guesser()], {"repeat": 0}, "repeat must be"),
        ([guesser()], {"budget": 5}, "takes Budget"),
        ([guesser()], {"temprature": 1}, "Did you mean 'temperature'"),
    ],
)
def test_bad_arguments_are_named(agents, options, message):
    with pytest.raises(ConfigError, match=message):
        nbagent.compare(agents, "Hi", **options)


@pytest.mark.parametrize("repeat", [1, 2])
def test_names_that_start_alike_are_shown_where_they_part(repeat):
    start, end = "You are a careful assistant. " * 30, " Never guess." * 30
    names = [f"{start}Answer in {language}.{end}" for language in ("French", "Frisian", "German")]
    runs = nbagent.compare({name: guesser() for name in names}, "2+4?", repeat=repeat)
    shown = Page(html_of(runs)).text
    for language in ("French", "Frisian", "German"):
        assert shown.count(language) == 2 * repeat  # In the table, and above the column.
        assert str(runs).count(language) == repeat
    assert shown.count("#2") == 6 * (repeat - 1)
    assert start not in shown
