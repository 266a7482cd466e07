"""`nbagent eval`, against a loopback server."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from junitparser import Error, Failure, JUnitXml

import nbagent
from nbagent import Agent, Message, checks
from nbagent.cli import main
from nbagent.lab.evaluation import kept
from tests.support.markup import Page, assert_inert, assert_no_control_codes, hostile
from tests.support.recordings import command
from tests.support.server import STALL, Response, Server, chat, error

SAMPLE = Path(__file__).parents[2] / "samples" / "evaluation-v1.jsonl"
MODULE = """
from nbagent import Agent, checks
agent = Agent("openai-chat:m", base_url={url!r}, system={system!r}, max_retries=0)
"""


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def summing(request):
    """Adds up the numbers that the user said. It fails the sums that the system prompt names."""
    messages = request.json["messages"]
    system = "".join(each["content"] for each in messages if each["role"] == "system")
    said = " ".join(each["content"] for each in messages if each["role"] == "user")
    total = sum(map(int, re.findall(r"\d+", said)))
    if str(total) in system.split():
        return chat("No idea.")
    return chat(f"The sum is {total}, friend." if "friendly" in system else str(total))


@pytest.fixture
def server():
    with Server(default=summing) as server:
        yield server


@pytest.fixture
def gate(server, tmp_path, monkeypatch, capsys):
    """Writes shop.py, runs the command in this process, and gives its `status` and `text`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write_cases(range(1, 11))

    def run(*flags, system="Add.", more="", cases="cases.csv", module="shop.py"):
        Path("shop.py").write_text(MODULE.format(url=server.url, system=system) + more, "utf-8")
        status = main(["eval", module, cases, *flags])
        return SimpleNamespace(status=status, text="".join(capsys.readouterr()))

    yield run
    sys.modules.pop("shop", None)


def write_cases(numbers):
    Path("cases.csv").write_text("prompt,expected\n" + "".join(f"{n}+{n}?,{2 * n}\n" for n in numbers))


def write_lines(*cases):
    Path("cases.jsonl").write_text("".join(json.dumps(each) + "\n" for each in cases))
    return "cases.jsonl"


@pytest.mark.slow
def test_an_exported_module_passes_after_a_rewording_and_fails_once_its_tool_is_broken(tmp_path):
    def using_the_tool(request):
        first, *_, last = request.json["messages"]
        if last["role"] == "tool":
            return chat(f"{first['content']} {last['content']}")
        a, b = map(int, re.findall(r"\d+", last["content"]))
        return chat(calls=[("add", {"a": a, "b": b})])

    def after_changing(old, new, *flags):
        module.write_text(module.read_text().replace(old, new))
        return command(tmp_path, "nbagent", "eval", "adder.py", "cases.csv", *flags, PYTHONIOENCODING="ascii")

    module = tmp_path / "adder.py"
    (tmp_path / "cases.csv").write_text("prompt,expected\n1+2,3\n2+3,5\n3+4,7\n4+5,9\n")
    with Server(default=using_the_tool) as server:
        agent = Agent("openai-chat:m", base_url=server.url, tools=[add], system="Be brief.")
        agent.ask("1+1")
        nbagent.export(agent, module)
        assert after_changing("", "", "--results", "base.jsonl").returncode == 0
        reworded = after_changing(
            "Be brief.", "Keep it short.", "--baseline", "base.jsonl", "--min-pass", "1"
        )
        assert reworded.returncode == 0, reworded.stdout
        assert server.requests[-1].json["messages"][0]["content"] == "Keep it short."
        broken = after_changing("a + b", "a * b + 1000", "--baseline", "base.jsonl")
    assert broken.returncode == 1
    assert "From 100% to 0% on 4 cases. Worse on 4 cases: 1, 2, 3, 4." in broken.stdout


@pytest.mark.parametrize(("least", "status"), [("0.8", 0), ("80%", 0), ("0.81", 1), ("1", 1), ("0", 0)])
def test_it_fails_below_the_least_pass_rate(gate, least, status):
    outcome = gate("--min-pass", least, system="2 4")
    assert outcome.status == status
    assert "8 of 10 passed (80%)" in outcome.text
    assert ("PASSED" in outcome.text) == (status == 0)


@pytest.mark.parametrize("least", ["90", "-1", "nan", "most", "1/0"])
def test_a_rate_that_is_none_is_refused(gate, capsys, least):
    with pytest.raises(SystemExit, match="2"):
        gate(f"--min-pass={least}")
    assert "Write 0.9 or 90%" in capsys.readouterr().err


def test_with_nothing_required_it_passes_and_says_so(gate):
    outcome = gate(system="2")
    assert (outcome.status, "No pass rate was required" in outcome.text) == (0, True)


def test_cases_are_matched_to_the_baseline_though_they_were_added_and_moved(gate):
    gate("--results", "base.jsonl", system="2")
    write_cases([50, *range(10, 0, -1)])
    assert gate("--baseline", "base.jsonl", system="Be friendly. 2 100").status == 0
    outcome = gate("--baseline", "base.jsonl", system="2 20 18 16 100")
    assert outcome.status == 1
    assert (
        "From 90% to 60% on 10 cases. Worse on 3 cases: 2, 3, 4. No baseline for 1 case: 1." in outcome.text
    )


def test_a_flip_or_two_is_named_and_passes_until_repeats_confirm_it(gate):
    gate("--results", "base.jsonl", "--repeat", "3")
    gate("--results", "once.jsonl")
    outcome = gate("--baseline", "once.jsonl", system="2 4")
    assert outcome.status == 0
    assert all(each in outcome.text for each in ("too little to tell", "Worse on 2 cases: 1, 2.", "--repeat"))
    assert gate("--baseline", "base.jsonl", "--repeat", "3", system="2").status == 1


def test_a_baseline_holds_across_a_new_prompt_template_and_for_a_private_agent(gate):
    private = "agent.private = True"
    gate("--results", "base.jsonl", more=private)
    flags = [
        "--baseline",
        "base.jsonl",
        "--prompt",
        "Please: {prompt}",
        "--junit",
        "j.xml",
        "--html",
        "r.html",
    ]
    outcome = gate(*flags, system="2 4 6", more=private)
    assert outcome.status == 1
    written = outcome.text + "".join(Path(each).read_text() for each in ("base.jsonl", "j.xml", "r.html"))
    assert "1+1?" not in written


def test_a_notebooks_results_are_a_baseline_and_its_newest_rows_hold(gate, server):
    for system in ("2 4 6 8", "20"):
        agent = Agent("openai-chat:m", base_url=server.url, system=system)
        nbagent.evaluate({"v": agent}, "cases.csv", checks=checks.contains(), results="base.jsonl")
        write_cases(range(10, 0, -1))
    outcome = gate("--baseline", "base.jsonl", system="2 4 6 20")
    assert (outcome.status, "From 90% to 60% on 10 cases" in outcome.text) == (1, True)


def test_conversations_are_matched_by_their_history_and_though_they_end_early(gate, server):
    turns = [{"prompt": "1"}, {"prompt": "1", "expected": "{n}"}]
    cases = [
        {
            "before": [{"role": "user", "content": str(n)}, {"role": "assistant", "content": "OK"}],
            "talk": [turns[0], {**turns[1], "expected": n + 2}],
        }
        for n in range(4)
    ]
    agent = Agent("openai-chat:m", base_url=server.url)
    nbagent.evaluate(
        agent, cases, history="before", turns="talk", checks=checks.contains(), results="b.jsonl"
    )
    flags = ["--baseline", "b.jsonl", "--history", "before", "--turns", "talk"]
    assert gate(*flags, cases=write_lines(*cases[::-1])).status == 0
    server.default = lambda request: (
        summing(request) if request.json["messages"][1]["content"] == "0" else chat("And", finish="length")
    )
    outcome = gate(*flags, cases="cases.jsonl")
    assert (outcome.status, "Worse on 3 cases: 1, 2, 3." in outcome.text) == (1, True), outcome.text


def test_a_baseline_from_the_first_release_is_read_and_left_as_it_is(gate):
    shutil.copy(SAMPLE, "old.jsonl")
    cases = write_lines({"prompt": "6 × 7?", "expected": 42})
    assert "Name one with --baseline-variant" in gate("--baseline", "old.jsonl", cases=cases).text
    outcome = gate("--baseline", "old.jsonl", "--baseline-variant", "tool", cases=cases)
    assert "From 100% to 0% on 1 case." in outcome.text
    outcome = gate("--baseline", "old.jsonl", "--baseline-variant", "private", cases=cases)
    assert (outcome.status, "is private" in outcome.text) == (2, True)
    assert Path("old.jsonl").read_bytes() == SAMPLE.read_bytes()


def test_a_case_is_known_after_an_editor_changed_its_line_endings_and_accents(gate):
    gate("--results", "base.jsonl", cases=write_lines({"prompt": "Caf\xe9\n1 + 1", "expected": 2}))
    cases = write_lines({"prompt": "Cafe\u0301\r\n1\xa0+ 1", "expected": 2})
    assert "From 100% to 100% on 1 case." in gate("--baseline", "base.jsonl", cases=cases).text


def test_a_baseline_of_other_cases_passes_nothing(gate):
    gate("--results", "base.jsonl")
    write_cases([70, 80])
    outcome = gate("--baseline", "base.jsonl")
    assert (outcome.status, "None of these cases is in the baseline" in outcome.text) == (2, True)


@pytest.mark.parametrize("flag", ["--results", "--junit", "--html"])
@pytest.mark.parametrize("target", ["./base.jsonl", "link.jsonl", "cases.csv", "shop.py"])
def test_no_input_is_written_over(gate, server, flag, target):
    shutil.copy(SAMPLE, "base.jsonl")
    Path("link.jsonl").hardlink_to("base.jsonl")
    outcome = gate("--baseline", "base.jsonl", flag, target)
    assert (outcome.status, "Give each a file of its own" in outcome.text) == (2, True)
    assert (server.requests, Path("base.jsonl").read_bytes()) == ([], SAMPLE.read_bytes())


def test_results_do_not_replace_another_evaluations_file(gate):
    shutil.copy(SAMPLE, "theirs.jsonl")
    Path("notes.txt").write_text("Mine.\n")
    assert [gate("--results", each).status for each in ("theirs.jsonl", "notes.txt")] == [2, 2]
    assert (Path("theirs.jsonl").read_bytes(), Path("notes.txt").read_text()) == (
        SAMPLE.read_bytes(),
        "Mine.\n",
    )


def test_old_answers_are_reused_only_on_request(gate, server):
    gate("--results", "out.jsonl")
    server.default = chat("No idea.")
    assert gate("--results", "out.jsonl", "--min-pass", "1", "--resume").status == 0
    assert gate("--results", "out.jsonl", "--min-pass", "1").status == 1
    assert (len(server.requests), len(Path("out.jsonl").read_text().splitlines())) == (20, 11)


def test_a_run_that_the_budget_cuts_short_is_an_error_keeps_the_old_results_and_resumes(gate, server):
    gate("--results", "out.jsonl", system="2")
    before = Path("out.jsonl").read_bytes()
    outcome = gate(
        "--results", "out.jsonl", "--max-total-tokens", "60", "--concurrency", "1", "--min-pass", "0"
    )
    assert (outcome.status, Path("out.jsonl").read_bytes()) == (2, before)
    assert "6 of 10 runs could not be scored. The budget ran out." in outcome.text
    assert gate("--results", "out.jsonl", "--resume", "--min-pass", "1").status == 0
    assert (len(server.requests), list(Path().glob("*.partial"))) == (20, [])


def test_a_refused_key_is_an_error_and_no_verdict(gate, server):
    server.default = error(401, "That key is wrong.")
    outcome = gate("--min-pass", "0.9", "--junit", "j.xml", "--max-unscored", "10")
    assert (outcome.status, "That key is wrong." in outcome.text) == (2, True)
    xml = JUnitXml.fromfile("j.xml")
    assert xml.errors and not xml.failures


def test_a_judge_that_cannot_be_reached_is_an_error(gate):
    more = """
from nbagent import AuthError, testing
checks = checks.judge(testing.ScriptedModel(lambda _: AuthError("Not the judge's key.")), "It is right.")
"""
    outcome = gate("--min-pass", "0.5", more=more)
    assert outcome.status == 2
    assert "Not the judge's key." in outcome.text.partition("ERROR:")[2]


def test_a_file_that_cannot_be_written_is_an_error_after_the_report(gate):
    outcome = gate("--html", "cases.csv/report.html")
    assert (outcome.status, "10/10" in outcome.text, "Cannot write" in outcome.text) == (2, True, True)


def test_a_few_runs_may_be_allowed_to_go_unscored(gate, server):
    server.add(error(500))
    assert gate("--min-pass", "1").status == 2
    server.add(error(500))
    assert gate("--min-pass", "1", "--max-unscored", "1").status == 0


@pytest.mark.parametrize(
    ("flags", "given", "message"),
    [
        ([], {"more": "1 / 0"}, 'shop.py", line 4'),
        ([], {"more": "def ("}, "SyntaxError"),
        ([], {"more": "raise SystemExit(0)"}, "Importing shop.py failed"),
        ([], {"more": "bot, agent = agent, None"}, "Add `agent = bot`"),
        ([], {"more": "checks = [5]"}, "5 is not a check"),
        ([], {"more": "def setup(): raise SystemExit(1)"}, "SystemExit"),
        ([], {"more": "def agent(prompt): return undefined"}, "Every run ended in an error. NameError"),
        (["-m", "openai-chat:n"], {"more": "def agent(prompt): ..."}, "--model is for an Agent"),
        ([], {"module": "absent.py"}, "There is no module absent.py"),
        ([], {"module": "cases.csv", "cases": "shop.py"}, "Give the .py file first"),
        ([], {"cases": "absent.csv"}, "absent.csv"),
        ([], {"cases": "bare.csv"}, "Nothing says what a right answer is"),
        (["--baseline", "absent.jsonl"], {}, "Cannot read"),
        (["--baseline", "bare.csv"], {}, "not an nbagent evaluation file"),
        (["--baseline", "empty.jsonl"], {}, "no run with a verdict"),
        (["--repeat", "0"], {}, "repeat must be"),
        (["--max-cost", "1"], {}, "cost of"),
    ],
)
def test_what_keeps_it_from_running_is_named_and_exits_with_2(gate, flags, given, message):
    Path("bare.csv").write_text("prompt\nHi\n")
    Path("empty.jsonl").touch()
    outcome = gate("--min-pass", "0", "--junit", "j.xml", *flags, **given)
    assert (outcome.status, message in outcome.text) == (2, True), outcome.text
    assert JUnitXml.fromfile("j.xml").errors >= 1


def test_the_modules_checks_prompt_setup_and_stubs_are_used(gate, server):
    more = """
def pay(): raise SystemExit("It ran.")
agent.tools = [pay]
prompt = "Pay {prompt}"
stubs = {"pay": "paid"}
def setup(): return "fresh"
checks = [lambda result, case: (result.tool_calls[0].output, case["setup"]) == ("paid", "fresh")]
"""
    write_cases([1])
    server.add(chat(calls=[("pay", {})]), chat("Done."))
    outcome = gate("--min-pass", "1", more=more)
    assert outcome.status == 0, outcome.text
    assert "From shop.py: agent, checks, prompt, setup, stubs." in outcome.text
    assert server.requests[0].json["messages"][-1]["content"] == "Pay 1+1?"


def test_names_that_the_module_has_for_other_ends_are_left_alone(gate):
    more = """
def setup(device: str): raise SystemExit("It ran.")
agent.tools = [setup]
agent.system = prompt = "Add."
history, user = [], "guest"
"""
    assert gate("--min-pass", "1", "--ignore", "user", more=more).status == 0


def test_a_model_that_the_module_names_plays_the_user(gate):
    more = "from nbagent.testing import ScriptedModel\nuser, user_turns = ScriptedModel(['20+22']), 1"
    outcome = gate("--min-pass", "1", more=more, cases=write_lines({"goal": "Get a sum", "expected": 42}))
    assert outcome.status == 0, outcome.text


def test_a_function_can_be_the_agent_and_can_import_its_neighbours(gate):
    Path("doubling.py").write_text("def double(text): return 2 * int(text.split('+')[0])")
    assert gate("--min-pass", "1", more="from doubling import double as agent").status == 0


def test_another_model_can_be_named(gate, server):
    gate("--model", "openai-chat:other", "--temperature", "0")
    assert {(each.json["model"], each.json["temperature"]) for each in server.requests} == {("other", 0)}


def test_kept_cases_bring_their_history_and_their_checks(gate, server):
    path, history = Path("kept.jsonl").absolute(), [Message.user("40"), Message.assistant("OK")]
    kept.keep(path, history, Message.user("2"), {"expected": "42"})
    kept.keep(path, [], Message.user("Pay"), {"tools": ["pay"]})
    outcome = gate("--min-pass", "1", cases="kept.jsonl")
    assert "1 of 2 passed" in outcome.text
    assert "Expected a call of pay(). It called no tool." in outcome.text


def test_junit_has_a_test_for_each_rule_and_each_run(gate, server):
    server.add(error(500))
    flags = ["--min-pass", "0.9", "--max-unscored", "1", "--concurrency", "1", "--junit", "out/j.xml"]
    gate(*flags, system="4")
    rules, runs = xml = JUnitXml.fromfile("out/j.xml")
    assert (xml.tests, xml.failures, xml.errors) == (12, 2, 1)
    assert [each.is_passed for each in rules] == [True, False]
    unscored, failed, *passed = runs
    assert (type(unscored.result[0]), type(failed.result[0])) == (Error, Failure)
    assert (failed.name, failed.result[0].message) == ("2+2?", "contains. Expected '4' in the answer.")
    assert "Answer: No idea." in failed.result[0].text
    assert all(each.is_passed for each in passed)


def test_any_text_stays_text_and_keys_are_masked_in_all_that_it_writes(gate, server):
    key, odd = "sk-gate-0123456789abcdef", hostile() + "]]>\x00\x1b\ufffe"
    server.default = chat(f"{odd} {key}")
    cases = write_lines({"prompt": odd + "\ud800", "expected": key + "x"})
    outcome = gate("--junit", "j.xml", "--html", "r.html", more=f"agent.api_key = {key!r}", cases=cases)
    page = Path("r.html").read_text("utf-8")
    assert JUnitXml.fromfile("j.xml").failures == 1
    assert_inert(page.partition("<body>")[2])
    assert "1 failure" in Page(page).text
    assert_no_control_codes(outcome.text)
    assert key not in page + outcome.text + Path("j.xml").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_an_interrupt_leaves_the_report_so_far(gate, server):
    gate()
    server.add(chat("2"), Response([STALL]))
    flags = ["--concurrency", "1", "--results", "out.jsonl", "--junit", "j.xml"]
    process = subprocess.Popen(
        [sys.executable, "-m", "nbagent", "eval", "shop.py", "cases.csv", *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert server.stalled.wait(120)
    process.send_signal(signal.SIGINT)
    text = process.communicate()[0]
    assert (process.returncode, "Traceback" in text) == (130, False)
    assert "1/1" in text and "Add --resume" in text
    assert JUnitXml.fromfile("j.xml").errors == 1


def test_a_modules_own_list_of_files_is_not_sent(gate, server):
    Path("salaries.txt").write_text("Confidential")
    assert gate("--min-pass", "1", more="files = ['salaries.txt']").status == 0
    assert not any("Confidential" in json.dumps(each.json) for each in server.requests)


def test_the_cases_are_read_once(gate, caplog):
    Path("cases.csv").write_text("Our sums\nprompt,expected\n1+1?,2\n2+2?,4\n")
    assert gate().status == 0
    assert caplog.text.count("as a title") == 1


def test_a_private_agents_answers_are_in_no_file(gate):
    flags = ("--html", "r.html", "--junit", "j.xml", "--results", "r.jsonl")
    assert "No idea" not in gate(*flags, system="2", more="agent.private = True").text
    assert [name for name in flags[1::2] if "No idea" in Path(name).read_text("utf-8")] == []
    gate(*flags, system="2")
    assert "No idea" in Path("r.html").read_text("utf-8")
