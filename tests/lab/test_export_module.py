"""`nbagent.export` and `export_evaluation` from plain Python, with the results run in fresh processes."""

import collections
import dataclasses
import datetime
import functools
import re
import typing
from decimal import Decimal
from pathlib import Path

import pytest

import nbagent
from nbagent import Agent, ConfigError, FileError, Hooks, Price, RateLimiter, Tool, Toolkit, jsonl, tool
from nbagent.lab.export import Example, export_evaluation
from nbagent.testing import ScriptedModel, call
from tests.support.shipped import assert_passes, edit, everything, run, run_tests

Point = collections.namedtuple("Point", "x y")
RATE = 2
TABLE = {
    "day": datetime.date(2020, 1, 2),
    "price": Decimal("1.10"),
    "folder": Path("a/b"),
    "pattern": re.compile("a+", re.I),
    "point": Point(1, 2),
    "counts": collections.Counter("aab"),
    "odd": (float("inf"), b"\x00", frozenset({1}), ("one",), 'both \'"quotes"\n' * 9, None),
}


def double(n: int) -> int:
    """Double it."""
    return n * RATE


def logged(function):
    def wrapper(n: int):
        return f"logged {function(n)}"

    return wrapper


@logged
def halve(n):
    return n / 2


@functools.cache
def is_even(n: int):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


def table():
    return repr(TABLE)


class Till:
    def __init__(self, start):
        self.start = start

    def balance(self):
        return self.start


till = Till(7)


@dataclasses.dataclass
class Visit:
    datetime: "datetime.date"
    tags: typing.ClassVar = [double]


def year(visit: Visit):
    return visit.datetime.year


def echo(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else call("double", n=int(last.text))


def doubler(**settings):
    agent = Agent(ScriptedModel(echo), tools=[double], **settings)
    agent.ask("2")
    return agent


def test_every_kind_of_tool_is_carried(tmp_path):
    offset = 10

    @tool(name="plus_ten")
    def shifted(n: int):
        text = """one
        two"""
        return [n + offset, text]

    tools = [
        shifted,
        is_even,
        table,
        till.balance,
        year,
        Tool.from_function(halve, name="halve", description="Half."),
        Tool.from_function(functools.partial(double, n=4), name="eight"),
        Tool.single_input("shout", "Louder.", lambda text: text.upper() * RATE),
        Toolkit(
            [Tool.from_schema("raw", "Raw.", {"type": "object"}, lambda **given: sorted(given))],
            prompt="Kit.",
        ),
        Agent(ScriptedModel(["Inner."])).as_tool("helper"),
    ]
    calls = [call(name, n=4) for name in ("plus_ten", "is_even", "halve", "raw")]
    calls += [call(name) for name in ("table", "balance", "eight")]
    calls += [
        call("year", visit={"datetime": "2021-03-04"}),
        call("shout", input="a"),
        call("helper", input="a"),
    ]
    agent = Agent(ScriptedModel([calls, "Done."]), tools=tools)
    assert not [each for each in agent.ask("Go").tool_calls if each.is_error]
    done = nbagent.export(agent, tmp_path / "all-kinds.py")
    assert done.missing == {}
    assert [note for note in done.notes if "does not run" in note] == [
        "The test does not run helper, as it is an agent."
    ]
    assert_passes(tmp_path)


def test_hooks_limits_and_prices_are_carried_and_a_live_object_is_named(tmp_path):
    seen = open(__file__)  # noqa: SIM115
    seen.close()
    agent = doubler(
        hooks=Hooks(after_tool=lambda record, context: f"<{record.output}>"),
        limiter=RateLimiter(concurrent=2),
        price=Price(1, 2),
        max_cost=5,
        context=seen,
    )
    done = nbagent.export(agent, tmp_path / "shop.py")
    assert done.missing == {"seen, given as context=": "a TextIOWrapper"}
    probe = "from shop import agent as a; print(a.run('3').text, a.limiter.concurrent, a.max_cost)"
    assert run(tmp_path, "-c", probe) == (0, "<6> 2 5\n")
    assert_passes(tmp_path)


def test_a_model_object_that_cannot_be_carried_is_named(tmp_path):
    remote = type(
        "Remote", (), {"name": "remote", "stream": lambda self, request: ScriptedModel("Hi").stream(request)}
    )
    agent = Agent(remote())
    agent.ask("Hello")
    del remote
    assert "the model remote" in nbagent.export(agent, tmp_path / "shop.py").missing
    assert "the model remote" in (tmp_path / "shop.py").read_text()
    assert_passes(tmp_path)


def test_credentials_of_the_connection_come_from_the_environment(tmp_path):
    agent = Agent(
        "openai-chat:m",
        base_url="http://me:" + "pa55" + "word@127.0.0.1:1/v1",
        api_key="plain" + "key99",
        headers={"X-Auth-Token": "head" + "er99", "X-Team": "blue"},
    )
    done = nbagent.export(agent, tmp_path / "shop.py")
    assert set(done.missing) == {"$MODEL_API_KEY", "$MODEL_BASE_URL", "$X_AUTH_TOKEN"}
    assert not re.search("pa55word|plainkey99|header99", everything(tmp_path))
    probe = "from shop import agent as a; print(a.api_key, a.base_url, a.headers['x-team'])"
    assert run(tmp_path, "-c", probe, MODEL_API_KEY="k") == (0, "k http://127.0.0.1:1/v1 blue\n")
    assert_passes(tmp_path, tests=1)


def test_a_secret_in_a_tools_schema_does_not_fail_the_test(tmp_path):
    def double(n: int, api_key: str = "abcdef123456"):
        """Use a key like sk-0123456789abcdefghij for this call."""

    agent = Agent(ScriptedModel(["Hi."]), tools=[double])
    agent.ask("Hello")
    nbagent.export(agent, tmp_path / "shop.py")
    assert not re.search("abcdef123456|sk-0123", everything(tmp_path))
    assert_passes(tmp_path)


@pytest.mark.slow
def test_an_evaluation_has_a_test_for_each_case_that_passed(tmp_path):
    agent = Agent(ScriptedModel(echo, name="winner"), tools=[double], system="Double.")
    cases = [Example(n, agent.run(n).messages, n != "2", f"case {n}") for n in "1231"]
    done = export_evaluation(agent, tmp_path / "shop.py", cases)
    assert done.notes == [
        "Left out of the test as failed: case 2.",
        "Left out of the test as repeating a prompt: case 1.",
    ]
    assert '"model": "winner"' in everything(tmp_path)
    assert_passes(tmp_path, tests=3)
    edit(tmp_path / "shop.py", "n * RATE", "n + 1")
    output = run_tests(tmp_path)[1]
    assert "1 failed, 2 passed" in output and "[case 3]" in output


def test_replies_that_nobody_saw_made_are_not_put_down_to_the_agents_model(tmp_path):
    agent = doubler()
    agent.conversation.add("And?")
    agent.conversation.add("assistant", "Made up.")
    assert "is not known" in repr(nbagent.export(agent, tmp_path / "shop.py"))
    lines = (tmp_path / "shop.recording.jsonl").read_text().splitlines()
    assert '"model": "unknown"' in lines[-1] and "Made up." in lines[-1]


@pytest.mark.parametrize("name", ["shop.py", "shop.md", "shop.html"])
def test_only_an_unedited_export_is_overwritten(tmp_path, name):
    agent, path = doubler(), tmp_path / name
    path.write_text("mine")
    with pytest.raises(FileError, match="was not written by an export"):
        nbagent.export(agent, path)
    assert everything(tmp_path) == "mine"
    nbagent.export(agent, path, force=True)
    for each in tmp_path.iterdir():
        each.write_bytes(b"\xef\xbb\xbf" + each.read_bytes().replace(b"\n", b" \r\n"))
    nbagent.export(agent, path)
    path.write_text(path.read_text() + "mine")
    with pytest.raises(FileError, match="has been edited"):
        nbagent.export(agent, path)


def test_a_failed_write_leaves_all_the_old_files(tmp_path, monkeypatch):
    agent = doubler()
    nbagent.export(agent, tmp_path / "shop.py")
    before, replace = everything(tmp_path), jsonl.replace

    def full_disk(path, data):
        if path == tmp_path / "shop.recording.jsonl":
            raise FileError("No space left.")
        replace(path, data)

    monkeypatch.setattr(jsonl, "replace", full_disk)
    agent.system = "New."
    with pytest.raises(FileError, match="No space"):
        nbagent.export(agent, tmp_path / "shop.py")
    assert everything(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "conversation", "message"),
    [
        ("shop.txt", None, "Name a .py, .html or .md file"),
        ("json.py", None, "would hide the module json"),
        ("my shop.py", None, "cannot be a module's name"),
        ("shop.py", "defualt", "Did you mean 'default'"),
    ],
)
def test_a_bad_name_is_refused_with_the_way_out(tmp_path, name, conversation, message):
    with pytest.raises(ConfigError, match=message):
        nbagent.export(doubler(), tmp_path / name, conversation)
    assert not list(tmp_path.iterdir())
