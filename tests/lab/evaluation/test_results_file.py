import contextlib
import dataclasses
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nbagent
from nbagent import Agent, Budget, FileError, Price, ProviderError, checks, evaluate, tool
from nbagent.testing import ScriptedModel, call
from tests.support.markup import assert_inert, hostile
from tests.support.server import Server, chat
from tests.support.sums import careful, guesser, html_of, judging, sums

ROOT = Path(__file__).parents[3]
SAMPLE = ROOT / "tests" / "samples" / "evaluation-v1.jsonl"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.jsonl"


def reused(path, agents, cases=None, **options):
    return [row.reused for row in evaluate(agents, cases or sums(1), results=path, **options).rows]


def python(code, **options):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True, **options).stdout


def cell_tool(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["add"]


def stored_evaluation(path):
    """What made the sample. Editing this, or what it uses, changes the keys."""

    def multiply(a: int, b: int) -> int:
        """Multiply two numbers."""
        return a * b

    agents = {
        "tool": Agent(ScriptedModel([call("multiply", a=6, b=7), "42"]), tools=[multiply], price=Price(1, 2)),
        "guess": Agent(ScriptedModel(["About 40, or so."]), system="Be terse.", temperature=0.5),
        "private": Agent(ScriptedModel(["42"]), private=True),
    }
    judge = ScriptedModel(['{"reason": "It is short.", "passed": true}'] * 3, name="judge")
    cases = [{"question": "6 × 7?", "expected": 42}]
    both = [checks.contains(), checks.judge(judge, "It is short.")]
    report = evaluate(agents, cases, prompt="{question}", checks=both, results=path, concurrency=1)
    return report, [*judge.requests, *(each for agent in agents.values() for each in agent.model.requests)]


def test_a_file_of_version_1_is_still_taken_up(path):
    shutil.copy(SAMPLE, path)
    report, requests = stored_evaluation(path)
    assert not requests and path.read_bytes() == SAMPLE.read_bytes()
    assert [(row.text, row.passed) for row in report.rows] == [
        ("42", True),
        ("About 40, or so.", False),
        ("", True),
    ]
    result = report.rows[0].result
    assert [message.role for message in result.messages] == ["user", "assistant", "tool", "assistant"]
    assert (result.tool_calls[0].args, result.tool_calls[0].output) == ({"a": 6, "b": 7}, "42")
    assert result.usage.cost == pytest.approx(Price(1, 2).of(result.usage))


def stored_conversation(path):
    """What made the sample of version 2: a file, two turns, a held call and a score."""

    @nbagent.tool(approve=True)
    def refund(order: str) -> str:
        return "refunded"

    model = ScriptedModel(["It is A1.", call("refund", order="A1")])
    turns = [{"prompt": "Which order?", "expected": "A1"}, {"prompt": "Refund it.", "tools": "refund"}]
    cases = [{"turns": turns, "history": [("user", "Hello"), ("assistant", "Hello.")]}]
    report = evaluate(
        Agent(model, tools=[refund]),
        cases,
        turns="turns",
        history="history",
        files=[nbagent.File(b"Order A1 is late.", name="note.txt")],
        checks=checks.chose(),
        results=path,
    )
    return report, model.requests


def test_a_file_of_version_2_is_still_taken_up(path):
    shutil.copy(SAMPLE.with_name("evaluation-v2.jsonl"), path)
    report, requests = stored_conversation(path)
    (row,) = report.rows
    assert (requests, row.passed, row.status, row.expected_tools) == ([], True, "pending", ("refund",))
    assert row.result.messages[2].files[0].text == "Order A1 is late."


def test_a_file_of_version_1_becomes_one_of_version_2_when_a_row_is_added(path):
    shutil.copy(SAMPLE, path)
    stored_conversation(path)
    header, *lines = path.read_bytes().splitlines()
    assert (json.loads(header)["version"], lines[:-1]) == (2, SAMPLE.read_bytes().splitlines()[1:])
    assert not stored_evaluation(path)[1]


def test_running_again_sends_only_what_is_new(path):
    first = evaluate(careful(), sums(3), checks=checks.contains(), results=path)
    agent = careful()
    assert repr(evaluate(agent, sums(3), checks=checks.contains(), results=path)) == repr(first)
    assert not agent.model.requests
    assert reused(path, {"renamed": agent}, sums(4)[::-1]) == [False, True, True, True]
    assert reused(path, agent, repeat=2) == [True, False]
    assert reused(path, agent, fresh=True) == [False]


@pytest.mark.parametrize(
    "edit",
    [
        {"system": "Be terse."},
        {"temperature": 0},
        {"max_turns": 5},
        {"tools": []},
        {"extra_body": {"seed": 1}},
        {"state": lambda: "It rains."},
        {"prompt": "Please: {prompt}"},
        {"cases": [{**sums(1)[0], "expected": 9}]},
    ],
    ids=lambda edit: next(iter(edit)),
)
def test_an_edit_never_reuses_a_row(path, edit):
    reused(path, careful())
    assert reused(path, careful(), **edit) == [False]
    assert reused(path, careful(), timeout=60, max_retries=0) == [True]


def test_the_model_and_its_server_count_and_its_key_does_not(path):
    with Server(default=chat("5")) as one, Server(default=chat("5")) as other:
        tries = [("a", one, "first-key-1"), ("a", one, "second-key-2"), ("b", one, ""), ("a", other, "")]
        agents = [Agent(f"openai:{name}", base_url=server.url, api_key=key) for name, server, key in tries]
        assert [reused(path, agent)[0] for agent in agents] == [False, True, False, False]
    assert "first-key" not in path.read_text()


TOOL = '''
OFFSET, calls, count = 0, [], 0
class Scale:
    def of(self, n): return n * 1
def helper(n): return Scale().of(n) + OFFSET
def add(a: int, b: int) -> int:
    """Add."""
    global count
    count += 1
    calls.append(a)
    return helper(a + b)
'''


@pytest.mark.parametrize(
    ("old", "new"),
    [("a + b", "a - b"), ("Add.", "Sum."), ("b: int", "b: float"), ("= 0, [", "= 1, ["), ("n * 1", "n * 2")],
)
def test_a_tools_code_counts_with_its_helpers_and_constants_but_not_its_state(path, old, new):
    add = cell_tool(TOOL)
    assert reused(path, careful(tools=[add])) + reused(path, careful(tools=[add])) == [False, True]
    assert reused(path, careful(tools=[cell_tool(TOOL.replace(old, new))])) == [False]


def test_a_module_edited_but_not_reloaded_does_not_store_old_answers_under_new_code(path, monkeypatch):
    monkeypatch.syspath_prepend(path.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = path.with_name("edited_tools.py")
    source.write_text("def add(a: int, b: int):\n    return a - b\n")
    module = importlib.import_module("edited_tools")
    source.write_text("def add(a: int, b: int):\n    return a + b\n")
    reused(path, careful(tools=[module.add]))
    assert reused(path, careful(tools=[importlib.reload(module).add])) == [False]


def test_keys_are_the_same_in_another_process(path):
    code = f"""
import nbagent
from tests.support.sums import *
STOP = frozenset("abcdef")
def tidy(word: str, marker=object()): return word in STOP or word in {{"x", "y", "z"}}
agent = careful(tools=[add, nbagent.tool(lambda word: tidy(word), name="tidy"), "python", "files"])
print(nbagent.evaluate(agent, sums(1), results={str(path)!r}).rows[0].reused)
"""
    said = [python(code, env={**os.environ, "PYTHONHASHSEED": seed}) for seed in "12"]
    assert said == ["False\n", "True\n"]


def test_twin_cases_and_twin_variants_keep_their_own_rows(path):
    model = ScriptedModel(list("abcd"))
    for _ in range(2):
        report = evaluate({"x": model, "y": model}, ["Q", "Q"], results=path, concurrency=1)
        assert [row.text for row in report.rows] == list("abcd")


def test_an_edited_check_is_applied_to_stored_answers(path):
    agent, allowed = guesser(), ["It is 5."]

    def passed(check):
        return evaluate(agent, sums(1), checks=check, results=path).rows[0].passed

    assert [passed(checks.contains(5)), passed(checks.contains(6))] == [True, False]
    assert passed(listed := lambda result: result.text in allowed)
    allowed.clear()
    assert not passed(listed)
    assert len(agent.model.requests) == 1


def test_a_judge_is_asked_again_only_when_it_is_edited(path):
    agent, model = guesser(), ScriptedModel(judging)
    for criteria in ("Five?", "Five?", "Six?"):
        reused(path, agent, checks=checks.judge(model, criteria))
    assert (len(agent.model.requests), len(model.requests)) == (1, 2)


def test_a_new_check_that_needs_a_tools_value_runs_the_case_again(path):
    reused(path, careful())
    for expected in (False, True):
        (row,) = evaluate(careful(), sums(1), checks=lambda r: r.tool_calls[0].value == 3, results=path).rows
        assert (row.passed, row.reused) == (True, expected)


def test_a_stored_typed_answer_is_an_object_again(path):
    @dataclasses.dataclass
    class Sum:
        total: int

    agent = Agent(ScriptedModel(['{"total": 3}']), output_type=Sum)
    reused(path, agent)
    assert (
        evaluate(agent, sums(1), checks=lambda result: result.output == Sum(3), results=path).rows[0].passed
    )


def test_failed_and_budget_stopped_cases_are_tried_again(path):
    model = ScriptedModel(["5", ProviderError("Down."), "5"])
    reused(path, model, sums(2), concurrency=1)
    assert reused(path, model, sums(2)) == [True, False]
    reused(path, careful(), sums(2), budget=Budget(max_total_tokens=1), concurrency=1)
    assert reused(path, careful(), sums(2)) == [False, False]


def test_an_interrupt_keeps_what_is_finished_even_an_answer_that_is_being_judged(path):
    agent, fine = guesser(), '{"reason": "", "passed": true}'
    judge = checks.judge(ScriptedModel([fine, KeyboardInterrupt, fine, fine]), "Fine?")
    with pytest.raises(KeyboardInterrupt) as caught:
        evaluate(agent, sums(3), checks=judge, results=path, concurrency=1)
    assert [row.passed for row in caught.value.result.rows] == [True, None]
    report = evaluate(agent, sums(3), checks=judge, results=path)
    assert [(row.passed, row.reused) for row in report.rows] == [(True, True), (True, True), (True, False)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_stops_the_spending_and_leaves_the_file_whole(path):
    code = f"""
import resource, nbagent
from tests.support.sums import *
agent, _ = careful(), nbagent.evaluate
resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
try:
    nbagent.evaluate(agent, sums(100), results={str(path)!r}, concurrency=2)
except nbagent.FileError as error:
    print(len(error.result.rows), len(agent.model.requests))
"""
    rows, requests = map(int, python(code, env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}).split())
    stored = [json.loads(line) for line in path.read_text().splitlines()[1:]]
    assert 0 < len(stored) == rows - 1 and requests <= 2 * (rows + 1)
    assert sum(reused(path, careful(), sums(10))) == len(stored)


def test_a_private_agent_leaves_no_content_in_the_file(path):
    def lookup(word: str) -> str:
        print("secret print")
        raise ValueError("secret error")

    model = ScriptedModel(
        lambda r: "secret answer" if r.messages[-1].role == "tool" else call("lookup", word="secret")
    )
    inner = Agent(model, tools=[lookup], system="secret system", private=True)
    agents = {
        "answers": inner,
        "fails": Agent(ScriptedModel(lambda _: ProviderError("secret")), private=True),
        "waits": Agent(model, tools=[tool(lookup, name="lookup")], approve="ask", private=True),
    }
    judge = ScriptedModel(lambda _: '{"reason": "secret", "passed": false}')
    both = [checks.contains(), checks.judge(judge, "secret criteria")]
    cases = [{"prompt": "secret prompt", "expected": "secret wish"}]
    report = evaluate(agents, cases, checks=both, results=path)
    assert "secret" not in path.read_text() + repr(report)
    assert "secret" not in html_of(report).replace("secret answer", "")
    assert all(request.private for request in judge.requests)
    assert reused(path, inner, cases, checks=both) == [True]
    assert reused(path, inner, cases, checks=checks.contains("answer")) == [False]


def test_another_kind_of_file_and_a_newer_one_are_left_alone(path):
    for content, message in [
        ('{"prompt": "My only copy"}', "not an nbagent evaluation file"),
        ('{"nbagent": "evaluation", "version": 99}\n', "Upgrade nbagent"),
    ]:
        path.write_text(content)
        with pytest.raises(FileError, match=message):
            reused(path, guesser())
        assert path.read_text() == content


def test_two_evaluations_cannot_share_a_file(path):
    report = evaluate(guesser(), sums(1), checks=lambda _: reused(path, careful()), results=path)
    assert "being written by another" in report.rows[0].verdicts[0].reason


def test_a_file_cut_anywhere_is_continued(path):
    data = SAMPLE.read_bytes()
    for size in range(0, len(data), 157):
        path.write_bytes(data[:size])
        report, _ = stored_evaluation(path)
        assert sum(row.reused for row in report.rows) == max(0, data[: size + 1].count(b"\n") - 1)
        assert not stored_evaluation(path)[1]


def places(value):
    for key, held in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(held, dict | list):
            yield from places(held)


JUNK = st.sampled_from([None, [], {}, True, hostile(), "\ud800", 10**400]) | st.integers() | st.floats()


@pytest.mark.slow
@settings(deadline=None, max_examples=200)
@given(st.data())
def test_a_garbled_file_gives_an_inert_report_or_a_file_error(tmp_path_factory, data):
    lines = [json.loads(line) for line in SAMPLE.read_bytes().splitlines()]
    spots = list(places(lines))
    holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    holder[key] = data.draw(JUNK)
    path = tmp_path_factory.getbasetemp() / "garbled.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    with contextlib.suppress(FileError):
        report, _ = stored_evaluation(path)
        assert_inert(html_of(report))
        report.to_csv(path.with_suffix(".csv"))


@settings(deadline=None, max_examples=50)
@given(st.text(st.characters(exclude_categories=[])).map("x{}".format))
def test_any_text_comes_back_from_the_file(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("text") / "results.jsonl"
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    first, second = (evaluate(ScriptedModel([text]), [text], results=path).rows[0] for _ in range(2))
    assert second.reused and second.text == text and second.result.messages == first.result.messages
