import asyncio
import threading

import pytest

from nbagent import Agent, Approve, ConfigError, Deny, Hooks, Message, ToolCall, ToolContext, ToolResult, tool
from nbagent.testing import ScriptedModel, call
from tests.support.tools import add, echo, guarded

DELETE = call("delete", table="users")


def test_with_nobody_to_ask_the_run_is_pending_and_nothing_runs():
    delete, deleted = guarded()
    result = Agent(echo(DELETE), tools=[delete]).run("Go")
    assert (result.status, result.text, deleted) == ("pending", "", [])
    assert (result.pending.kind, result.pending.name, result.pending.args) == (
        "approval",
        "delete",
        {"table": "users"},
    )
    assert result.pending.question == 'Run delete(table="users")?'


ANSWERS = [
    (True, ["users"], "Deleted users"),
    ("yes", ["users"], "Deleted users"),
    (Approve(), ["users"], "Deleted users"),
    ({"table": "temp"}, ["temp"], 'The user changed the arguments to {"table": "temp"}'),
    ({"tabel": "temp"}, [], "Invalid arguments"),
    (False, [], "denied"),
    (Deny("Too risky"), [], "Too risky"),
    ("no, use the backup", [], "use the backup"),
    ("yes but only the old rows", [], "only the old rows"),
]


@pytest.mark.parametrize("waits", [True, False])
@pytest.mark.parametrize(("answer", "gone", "told"), ANSWERS)
def test_each_answer_works_by_waiting_and_by_resuming(answer, gone, told, waits):
    delete, deleted = guarded()
    agent = Agent(echo(DELETE), tools=[delete], wait_for=(lambda _: answer) if waits else None)
    result = agent.run("Go") if waits else agent.resume(agent.run("Go"), answer)
    assert (result.status, deleted, result.turns, result.tool_call_count) == ("done", gone, 2, 1)
    assert told in result.text


def test_always_holds_for_that_tool_alone():
    delete, deleted = guarded()
    asked = []
    agent = Agent(echo(DELETE, DELETE, call("add", a=1, b=1)), tools=[delete, add], approve="ask")
    agent.run("Go", wait_for=lambda pending: asked.append(pending.name) or "always")
    assert (asked, deleted) == (["delete", "add"], ["users", "users"])
    assert agent.run("Go", approve={"delete": "deny"}).tool_calls[0].state == "denied"


def test_an_approved_call_runs_once_and_finished_calls_are_not_repeated():
    delete, deleted = guarded()
    counted = []

    def count():
        counted.append(1)

    agent = Agent(echo(call("count"), DELETE, call("count")), tools=[count, delete])
    pending = agent.run("Go")
    assert counted == [1]
    done = agent.resume(pending, True)
    with pytest.raises(ConfigError, match="answered already"):
        agent.resume(pending, True)
    assert (counted, deleted) == ([1, 1], ["users"])
    assert [record.name for record in done.tool_calls] == ["count", "delete", "count"]


def test_an_old_result_cannot_answer_a_later_question():
    delete, deleted = guarded()
    agent = Agent(echo(DELETE, call("delete", table="orders")), tools=[delete])
    first = agent.run("Go")
    assert agent.resume(first, True).pending.args == {"table": "orders"}
    with pytest.raises(ConfigError):
        agent.resume(first, True)
    assert deleted == ["users"]


def test_a_new_prompt_declines_what_was_pending():
    delete, deleted = guarded()
    model = ScriptedModel([DELETE, "Fine"])
    agent = Agent(model, tools=[delete])
    pending = agent.ask("Go")
    agent.ask("Never mind")
    assert "Not run" in model.requests[1].messages[2].text
    with pytest.raises(ConfigError):
        agent.resume(pending, True)
    assert deleted == []


@pytest.mark.parametrize(
    ("guard", "force", "asks"),
    [
        (lambda force: force, None, False),
        (lambda force: force, True, True),
        (lambda force: force, "true", True),
        (lambda args: args["force"], True, True),
        (lambda **args: args["table"] == "users", None, True),
        (lambda table: 1 / 0, None, True),
    ],
)
def test_a_function_of_the_arguments_decides_and_asks_if_it_fails(guard, force, asks):
    delete, _ = guarded(guard)
    result = Agent(echo(call("delete", table="users", force=force)), tools=[delete]).run("Go")
    assert (result.status == "pending") is asks


@pytest.mark.parametrize(
    ("policy", "state"),
    [
        ("allow", "ok"),
        ("deny", "denied"),
        ({"add": "deny"}, "pending"),
        ({"*": "deny", "del*": "allow"}, "ok"),
        ({"*": "allow", "delete": "ask"}, "pending"),
        (lambda made: "deny" if made.arg("table") == "users" else None, "denied"),
    ],
)
def test_the_agents_policy_sets_allow_ask_or_deny(policy, state):
    assert Agent(echo(DELETE), tools=[guarded()[0]], approve=policy).run("Go").tool_calls[0].state == state


def test_a_policy_that_returns_a_boolean_is_refused_as_ambiguous():
    delete, deleted = guarded()
    with pytest.raises(ConfigError, match="returned False"):
        Agent(echo(DELETE), tools=[delete], approve=lambda _: False).run("Go")
    assert deleted == []


def test_the_person_sees_and_approves_the_call_as_hooks_left_it():
    delete, deleted = guarded()
    hooks = Hooks(before_tool=lambda made, _: call("delete", table=made.arg("table") + "_old"))
    agent = Agent(echo(DELETE), tools=[delete], hooks=hooks)
    pending = agent.run("Go")
    assert pending.pending.args == {"table": "users_old"}
    agent.resume(pending, True)
    assert deleted == ["users_old"]


def booking(kind):
    starts = []

    def book(context: ToolContext):
        starts.append(1)
        return f"{context.ask('Which day?')} at {context.ask('What time?')}"

    async def later(context: ToolContext):
        return book(context)

    return tool(name="book", parallel=kind == "parallel")(later if kind == "async" else book), starts


@pytest.mark.parametrize("kind", ["plain", "async", "parallel"])
def test_a_tool_that_asks_waits_where_it_is_and_the_person_is_asked_on_the_callers_thread(kind):
    book, starts = booking(kind)
    threads = set()

    def wait_for(pending):
        threads.add(threading.current_thread())
        return {"Which day?": "Monday", "What time?": "9"}[pending.question]

    result = Agent(echo(call("book"), call("book")), tools=[book], wait_for=wait_for).run("Go")
    assert (result.text, starts, threads) == ("Monday at 9", [1, 1], {threading.current_thread()})


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_a_suspended_tool_gets_its_answers_when_it_goes_on(kind):
    agent = Agent(echo(call("book")), tools=[booking(kind)[0]])
    first = agent.run("Go")
    second = agent.resume(first, "Monday")
    assert (first.pending.question, second.pending.question) == ("Which day?", "What time?")
    assert agent.resume(second, "9").text == "Monday at 9"


def test_results_that_overtake_a_suspended_call_are_kept_and_put_back_in_order():
    ran = []

    @tool(parallel=True)
    def quick():
        ran.append(1)
        return "quick"

    agent = Agent(echo(call("book"), call("quick")), tools=[booking("parallel")[0], quick])
    result = agent.resume(agent.resume(agent.run("Go"), "Monday"), "9")
    assert [each.text for each in result.messages if each.role == "tool"] == ["Monday at 9", "quick"]
    assert ran == [1]


def test_wait_for_may_be_async():
    delete, deleted = guarded()

    async def wait_for(pending):
        return True if pending.kind == "approval" else "X"

    agent = Agent(echo(DELETE, call("book")), tools=[delete, booking("plain")[0]], wait_for=wait_for)
    assert [agent.run("Go").text, asyncio.run(agent.arun("Go")).text] == ["X at X"] * 2
    assert deleted == ["users"] * 2


def test_a_pending_run_goes_on_after_save_and_load(tmp_path):
    delete, deleted = guarded()
    first = Agent(echo(DELETE), tools=[delete])
    first.ask("Go")
    first.save(tmp_path / "chat.jsonl")
    second = Agent(echo(DELETE), tools=[delete])
    second.load(tmp_path / "chat.jsonl")
    assert second.conversation.pending.args == {"table": "users"}
    assert (second.resume("default", True).text, deleted) == ("Deleted users", ["users"])


@pytest.mark.parametrize(
    ("settings", "offered"),
    [
        ({"approve": "allow"}, True),
        ({"approve": {"web_search": "deny"}}, False),
        ({"wait_for": lambda _: False}, False),
    ],
)
def test_provider_side_search_follows_the_policy(settings, offered):
    model = ScriptedModel(["Done"])
    Agent(model, tools=["web_search"], **settings).run("Go")
    assert model.requests[0].provider_tools == (("web_search",) if offered else ())


def test_provider_side_search_asks_first_by_default_and_only_once():
    delete, _ = guarded()
    model = echo(ToolCall("c", "delete", '{"table": "t"}'))
    agent = Agent(
        model, tools=[delete], provider_tools=[{"type": "web_search_20260209", "name": "web_search"}]
    )
    pending = agent.run("Go")
    assert (pending.pending.name, model.requests) == ("web_search", [])
    assert agent.resume(agent.resume(pending, True), True).status == "done"
    assert all(request.provider_tools for request in model.requests)


@pytest.mark.parametrize("first", ["result", "id"])
def test_a_result_from_before_a_load_cannot_run_its_call_a_second_time(tmp_path, first):
    delete, deleted = guarded()
    agent = Agent(echo(DELETE), tools=[delete])
    result = agent.ask("Go")
    agent.save(tmp_path / "chat.jsonl")
    loader = agent if first == "id" else Agent(echo(DELETE), tools=[delete])
    loader.load(tmp_path / "chat.jsonl")
    loader.resume(result if first == "result" else "default", True)
    with pytest.raises(ConfigError, match="Nothing is pending"):
        loader.resume(result, True)
    assert deleted == ["users"]


def test_a_yes_is_not_used_up_while_its_tool_is_missing():
    delete, deleted = guarded()
    first = Agent(echo(DELETE), tools=[delete])
    first.ask("Go")
    later = Agent(echo(DELETE), conversation=first.conversation)
    with pytest.raises(ConfigError, match="still pending"):
        later.resume("default", True)
    assert later.resume("default", True, tools=[delete]).status == "done" and deleted == ["users"]


def test_an_answer_goes_only_to_the_call_that_it_was_asked_for():
    delete, deleted = guarded()
    agent = Agent(echo(DELETE, call("add", a=1, b=2)), tools=[delete, add])
    result = agent.ask("Go")
    agent.conversation.add(Message.tool(ToolResult(result.pending.call.id, "delete", "Done by hand")))
    assert (agent.resume(result, True).text, deleted) == ("3", [])


def test_answering_a_question_does_not_approve_a_tool_that_was_guarded_since():
    booked = []

    def book(context: ToolContext):
        booked.append(context.ask("Which day?"))

    agent = Agent(echo(call("book")), tools=[book], system="Be brief.")
    result = agent.resume(agent.run("Go"), "Monday", approve="ask")
    assert (result.pending.kind, booked, result.messages[0].text) == ("approval", [], "Be brief.")
    assert agent.resume(result, True).status == "done" and booked == ["Monday"]


def test_an_interrupted_compact_leaves_the_pending_call_alone():
    delete, deleted = guarded()
    agent = Agent(ScriptedModel(["one", "two", DELETE, KeyboardInterrupt, "Gone"]), tools=[delete])
    result = [agent.ask(prompt) for prompt in "abc"][-1]
    with pytest.raises(KeyboardInterrupt):
        agent.compact()
    assert (agent.resume(result, True).text, deleted) == ("Gone", ["users"])


def test_a_tool_that_was_abandoned_asks_nobody():
    asked, over, ended = [], threading.Event(), threading.Semaphore(0)

    @tool(parallel=True)
    def slow(context: ToolContext):
        over.wait(60)
        try:
            context.ask("Still there?")
        finally:
            ended.release()

    agent = Agent(echo(call("slow"), call("slow")), tools=[slow], wait_for=asked.append)
    assert agent.run("Go", timeout=0.5).limit == "timeout"
    over.set()
    assert ended.acquire(timeout=60) and ended.acquire(timeout=60) and asked == []


def test_a_guard_on_the_call_method_of_a_documented_class_holds():
    class Wipe:
        """Wipe the disk."""

        @tool(approve=True)
        def __call__(self):
            raise AssertionError("It ran.")

    assert Agent(echo(call("Wipe")), tools=[Wipe()]).run("Go").status == "pending"
