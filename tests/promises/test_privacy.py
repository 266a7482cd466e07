"""Private stays private, `schemas_only` holds, and data never changes destination in silence."""

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nbagent import Agent, ConfigError, FileError, Hooks, Recording, ToolError, tool
from nbagent.history.files import read
from nbagent.testing import ScriptedModel, call
from tests.support.server import Server, chat
from tests.support.tools import called, echo, guarded

SECRET = "Alice-Secret"
POOL = ThreadPoolExecutor(1)


def inner(text: str):
    return Agent(ScriptedModel(lambda request: "Gist")).run(f"Summarise {text}").text


def in_a_pool(text: str):
    return POOL.submit(inner, text).result()


def in_a_thread(text: str):
    found = []
    thread = threading.Thread(target=lambda: found.append(inner(text)))
    thread.start()
    thread.join()
    return found[0]


async def in_a_task(text: str):
    return await asyncio.create_task(asyncio.to_thread(inner, text))


def through_a_second_agent(text: str):
    return Agent(echo(call("in_a_pool", text=text)), tools=[in_a_pool]).run("Go").text


@pytest.mark.parametrize("function", [inner, in_a_pool, in_a_thread, in_a_task, through_a_second_agent])
def test_an_agent_that_a_private_tool_starts_is_private(tmp_path, caplog, function):
    agent = Agent(echo(call(function.__name__, text=SECRET)), tools=[function], private=True)
    with caplog.at_level(logging.DEBUG, "nbagent"), Recording(tmp_path / "r.jsonl", "auto"):
        assert agent.run("Go").text == "Gist"
        public = called(function, text="Public")
    stored = (tmp_path / "r.jsonl").read_text() + caplog.text
    assert public.output == "Gist" and "Summarise Public" in stored and SECRET not in stored


def test_an_agent_that_a_private_runs_hook_or_summarizer_starts_is_private(caplog):
    class Summarizer:
        def summarize(self, messages):
            return inner(SECRET)

    hooks = Hooks(after_request=lambda request, reply: inner(SECRET))
    agent = Agent(
        ScriptedModel(["a"] * 3), hooks=hooks, summarizer=Summarizer(), max_messages=3, private=True
    )
    with caplog.at_level(logging.DEBUG, "nbagent"):
        assert [agent.ask(prompt).text for prompt in "123"] == ["Gist"] * 3
    assert agent.conversation.tree.summaries and SECRET not in caplog.text


def test_another_threads_run_stays_public_while_a_private_tool_runs():
    began, end = threading.Event(), threading.Event()

    def wait():
        began.set()
        end.wait(60)

    with ThreadPoolExecutor(2) as pool:
        pool.submit(called, wait, {"private": True})
        began.wait(60)
        result = pool.submit(Agent(ScriptedModel(["Hi"])).run, "Hello").result()
        end.set()
    assert not result.private


@pytest.mark.parametrize("nested", [False, True])
def test_a_save_to_the_autosaves_file_holds_everything_or_refuses(tmp_path, nested):
    helper = Agent(echo(call("delete", table=SECRET)), tools=[guarded()[0]], private=True)
    agent = Agent(echo(call("agent", input="Go")), tools=[helper], private=not nested)
    agent.save(tmp_path / "auto.jsonl", auto=True)
    agent.ask("Go")
    with pytest.raises(FileError, match=r"'default'.*another name"):
        agent.save(tmp_path / "auto.jsonl")
    agent.save(tmp_path / "whole.jsonl")
    assert read(tmp_path / "whole.jsonl")["default"].pending.args == {"table": SECRET}
    assert SECRET not in (tmp_path / "auto.jsonl").read_text()


def test_two_conversations_with_one_id_are_not_merged_in_a_save(tmp_path):
    agent = Agent(ScriptedModel(["a", "b"]))
    agent.ask("one")
    agent.ask("two", conversation="other")
    agent.conversations["other"].id = "default"
    with pytest.raises(ConfigError, match="Two conversations have the id 'default'"):
        agent.save(tmp_path / "chat.jsonl")


SETTERS = {
    "the kernel": ("%config NBAgent.schemas_only = True", ""),
    "the cell": ("pass", "--schemas-only"),
    "an agent": ("safe = Agent(model, schemas_only=True)", "-m safe"),
    "the kernel's agent": ("safe = Agent(model, schemas_only=True)\n%agent model safe", ""),
}
DATA = "name = 'Alice' + '-Secret'\npay = {name: 1}"


@pytest.mark.parametrize("setter", SETTERS)
def test_schemas_only_holds_for_vars_and_fix_whoever_set_it(nb, setter):
    setup, options = SETTERS[setter]
    nb.run(DATA).check()
    nb.run(setup).check()
    nb.run(f"%%agent {options} --vars pay\nDescribe it").check()
    assert "pay: dict, 1 item" in nb.eval("sent()")[0]
    nb.run("float(name)")
    nb.run(f"%agent fix {options}").check()
    assert "ValueError (message withheld)" in nb.eval("sent()")[-1]
    assert SECRET not in nb.eval("repr(model.requests)")


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("pay['salary']", "KeyError: 'salary'"),
        ("{}[name]", "KeyError (message withheld)"),
        ("nmae", "name 'nmae' is not defined"),
        ("eval(name + ' +')", "SyntaxError (message withheld)"),
        ("try: float(name)\nexcept ValueError: nmae", "name 'nmae' is not defined"),
        ("raise ExceptionGroup('Bad', [ValueError(name)])", "ExceptionGroup (message withheld)"),
    ],
)
def test_under_schemas_only_an_error_says_only_what_its_cell_does(nb, code, told):
    nb.run(DATA).check()
    nb.run(code)
    nb.run("%agent fix --schemas-only").check()
    assert told in nb.eval("sent()")[-1] and SECRET not in nb.eval("sent()")[-1]


@pytest.mark.parametrize("code", ["eval(name + ' +')", "try: float(name)\nexcept ValueError: nmae"])
def test_under_schemas_only_the_python_tool_quotes_no_data_in_an_error(code):
    settings = {"schemas_only": True, "approve": "allow", "namespace": {"name": SECRET}}
    record = called("python", settings, code=code)
    assert record.is_error and SECRET not in record.output


def test_under_schemas_only_a_tools_exception_is_named_and_its_own_refusal_is_sent():
    def convert(refuse: bool):
        raise ToolError("Ask for a column.") if refuse else ValueError(SECRET)

    record = called(convert, {"schemas_only": True}, refuse=False)
    assert record.output == "ValueError (message withheld)" and SECRET in record.traceback
    assert called(convert, {"schemas_only": True}, refuse=True).output == "Ask for a column."


def test_schemas_only_lasts_through_a_saved_approval(tmp_path):
    @tool(approve=True)
    def salaries():
        return {SECRET: 1}

    agent = Agent(echo(call("salaries")), tools=[salaries])
    agent.ask("Go", schemas_only=True)
    agent.save(tmp_path / "chat.jsonl")
    later = Agent(agent.model, tools=[salaries])
    later.load(tmp_path / "chat.jsonl")
    assert "values withheld" in later.resume("default", True).text


def test_leaving_a_gateway_names_both_addresses_and_the_way_to_stay(nb):
    nb.run("%agent model openai-chat:a --base-url http://user:hunter22@127.0.0.1:9/v1").check()
    left = nb.run("%agent model openai-chat:b").check()
    assert left.text == "Model: openai-chat:b"
    assert "leaves http://127.0.0.1:9/v1" in left.html and "history to https://api.openai.com/v1" in left.html
    assert "%agent model openai-chat:b --base-url http://127.0.0.1:9/v1" in left.html
    assert "hunter22" not in left.html
    assert "leaves" not in nb.run("%agent model anthropic:c").check().html


def test_a_run_says_when_its_history_goes_to_another_address():
    with Server(default=chat("a")) as one, Server(default=chat("b")) as other:
        agent, seen = Agent("openai-chat:m", base_url=one.url), []
        agent.ask("one")
        agent.ask("two", on_event=seen.append)
        assert "until now" not in repr(seen)
        agent.ask("three", base_url=other.url, on_event=seen.append)
        assert f"went to {one.url} until now. Its history goes to {other.url}." in repr(seen)
