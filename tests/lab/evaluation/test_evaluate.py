import base64
import csv
import gc
import subprocess
import sys
import threading
import weakref
from xml.etree import ElementTree

import pytest

import nbagent
from nbagent import Agent, Budget, ConfigError, Price, ProviderError, ReplayError, checks, evaluate, tool
from nbagent.testing import ScriptedModel
from tests.support.markup import Page, assert_inert, assert_no_control_codes, hostile
from tests.support.server import Server, chat
from tests.support.sums import add, careful, guesser, html_of, judging, sums

PRICE = Price(1000, 1000)


def plot_of(report):
    (image,) = Page(html_of(report)).all("img")
    return ElementTree.fromstring(base64.b64decode(image["src"].partition(",")[2]))


def test_the_report_has_rates_disagreements_and_failures():
    report = evaluate({"guesser": guesser(), "careful": careful()}, sums(10), checks=checks.contains())
    assert [(score.passed, score.total) for score in report.scores.values()] == [(1, 10), (10, 10)]
    assert report.scores["guesser"].interval == pytest.approx((0.0179, 0.4042), abs=1e-4)
    assert report.scores["careful"].interval == pytest.approx((0.7225, 1), abs=1e-4)
    assert report.best == "careful"
    assert [rows[0].number for rows in report.disagreements] == [1, 2, 4, 5, 6, 7, 8, 9, 10]
    assert report.failures[0].result.text == "It is 5."
    assert "Expected '3' in the answer." in Page(html_of(report)).text


def test_repeats_do_not_narrow_the_interval():
    once, often = (evaluate(guesser(), sums(4), checks=checks.contains(), repeat=n) for n in (1, 5))
    assert often.scores["guesser"].total == 20
    assert often.scores["guesser"].interval == once.scores["guesser"].interval


def test_the_text_holds_neither_the_order_of_finishing_nor_costs():
    last_asked = threading.Event()

    def backwards(request):
        last_asked.set() if "2+3" in request.messages[-1].text else last_asked.wait(20)
        return "It is 5."

    plain = evaluate({"a": guesser()}, sums(3), checks=checks.contains(), concurrency=1)
    other = evaluate({"a": Agent(ScriptedModel(backwards), price=PRICE)}, sums(3), checks=checks.contains())
    assert repr(plain) == repr(other)
    assert "$" in str(other)


def test_a_case_that_fails_does_not_stop_the_rest():
    model = ScriptedModel(
        lambda request: ProviderError("Down.") if "2+2" in request.messages[0].text else "5"
    )
    report = evaluate({"m": model}, sums(3))
    assert [row.passed for row in report.rows] == [True, None, True]
    assert report.scores["m"].errors == 1
    assert "ProviderError: Down." in Page(html_of(report)).text


def test_a_guarded_call_fails_its_case_and_does_not_run():
    def risky(a: int, b: int) -> int:
        raise SystemExit("It ran.")

    (row,) = evaluate(careful(tools=[tool(risky, name="add", approve=True)]), sums(1)).rows
    assert (row.status, row.passed, row.result.tool_calls[0].state) == ("pending", False, "pending")


def test_an_unknown_cost_is_not_zero():
    down = Agent(ScriptedModel(lambda _: ProviderError("Down.")), price=PRICE)
    report = evaluate({"priced": careful(price=PRICE), "unpriced": guesser(), "down": down}, sums(2))
    assert [score.cost is None for score in report.scores.values()] == [False, True, True]
    assert report.usage.cost is None
    labels = list(plot_of(report).itertext())
    assert "priced" in labels and "unpriced" not in labels
    assert "the cost is unknown: unpriced, down" in Page(html_of(report)).text


def test_without_any_price_the_plot_is_against_tokens():
    assert "Tokens a run" in "".join(plot_of(evaluate(guesser(), sums(2))).itertext())


def test_a_budget_stops_the_evaluation_without_failing_cases():
    report = evaluate(careful(), sums(5), budget=Budget(max_total_tokens=1), concurrency=1)
    assert [(row.limit, row.passed) for row in report.rows] == [("budget", None)]
    assert (report.not_run, report.scores["careful"].rate) == (4, None)
    assert "Not run: 4" in repr(report) and "Not run: 4" in html_of(report)


def test_a_judge_overlaps_is_marked_and_is_paid_for():
    together = threading.Barrier(3, timeout=20)
    model = ScriptedModel(lambda request: (together.wait(), judging(request))[1], price=PRICE)
    budget, judge = Budget(), checks.judge(model, "It says {expected}.")
    report = evaluate(careful(price=PRICE), sums(3), checks=judge, budget=budget)
    assert [row.passed for row in report.rows] == [False, False, True]
    assert any("Criteria: It says 4." in each.messages[-1].text for each in model.requests)
    assert budget.cost == pytest.approx(report.usage.cost)
    assert report.usage.cost > sum(row.usage.cost for row in report.rows)
    for view in (repr(report), html_of(report), report.to_dataframe().columns.str.cat()):
        assert "judge (model-labelled)" in view


def test_a_judge_that_fails_decides_nothing():
    judge = checks.judge(ScriptedModel(lambda _: "Looks fine to me."), "It is right.")
    report = evaluate(guesser(), sums(1), checks=judge)
    assert report.rows[0].passed is None and not report.failures
    assert "The judge gave no verdict" in html_of(report)


def test_a_recording_replays_variants_judges_and_each_repeat(tmp_path):
    def run(mode, answer, judge, count=2):
        recording = nbagent.Recording(tmp_path / "r.jsonl", mode=mode)
        judged = checks.judge(ScriptedModel(judge, name="judge"), "Five?")
        return evaluate(ScriptedModel(answer), sums(count), checks=judged, repeat=2, recording=recording)

    live = run("auto", lambda request: str(4 + request.sample), judging)
    replayed = run("replay", [], [])
    assert [(row.text, row.passed) for row in replayed.rows] == [("4", False), ("5", True)] * 2
    assert repr(replayed) == repr(live)
    with pytest.raises(ReplayError):
        run("replay", [], [], count=3)


async def awaited(result):
    return False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checks": checks.contains}, r"checks.contains\(...\)"),
        ({"checks": "5"}, "not a check"),
        ({"checks": awaited}, "not a check"),
        ({"checks": lambda a, b, c: True}, "must take"),
        ({"checks": checks.equals("{expectd}")}, "Case 1.*Did you mean 'expected'"),
        ({"prompt": "{question}"}, "Case 1: It has no column 'question'"),
        ({"prompt": "prompt"}, "names no column"),
        ({"prompt": lambda case: "" if case["expected"] == 4 else "Q"}, "Case 2: The prompt is empty"),
        ({"prompt": lambda case: case["nope"]}, "Case 1.*KeyError"),
        ({"concurrency": 0}, "concurrency must be"),
        ({"executor": 4}, "executor= takes"),
    ],
)
def test_mistakes_are_named_before_any_request(options, message):
    agent = guesser()
    with pytest.raises(ConfigError, match=message):
        evaluate(agent, sums(2), **options)
    assert not agent.model.requests


def test_checks_see_what_tools_returned_and_the_report_lets_go_of_it():
    class Heavy:
        pass

    made = []

    def make(a: int, b: int):
        heavy = Heavy()
        made.append(weakref.ref(heavy))
        return heavy

    agent = careful(tools=[tool(make, name="add")])
    before = set(threading.enumerate())
    report = evaluate(agent, sums(20), checks=lambda result: isinstance(result.tool_calls[0].value, Heavy))
    for worker in set(threading.enumerate()) - before:
        worker.join(20)
    gc.collect()
    assert report.scores["careful"].passed == len(made) == 20
    assert not any(each() for each in made)


def test_a_large_report_stays_small_and_says_what_it_leaves_out():
    report = evaluate([guesser(), careful()], sums(400), checks=checks.contains())
    assert len(html_of(report)) < 400_000 and len(repr(report)) < 1500
    assert "299 more, in report.failures" in html_of(report)


def test_markup_stays_text_in_every_view():
    agents = {hostile(): ScriptedModel(lambda _: hostile()), "other": guesser()}
    check = {hostile(): lambda result: (result.text == "It is 5.", hostile())}
    report = evaluate(agents, [hostile()], checks=check)
    assert report.failures and report.disagreements
    assert_inert(html_of(report))
    assert_no_control_codes(repr(report) + str(report))
    assert {each.tag.partition("}")[2] for each in plot_of(report).iter()} == {
        "svg",
        "path",
        "circle",
        "text",
    }


def test_the_dataframe_has_a_line_for_each_run_with_the_cases_columns():
    frame = evaluate([guesser(), careful()], sums(4), checks=checks.contains()).to_dataframe()
    assert frame.groupby("variant").passed.mean().to_dict() == {"careful": 1, "guesser": 0.25}
    assert frame.expected.tolist() == [3, 3, 4, 4, 5, 5, 6, 6]
    assert frame.cost.isna().all()


def test_csv_cells_do_not_become_formulas(tmp_path):
    answers = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "\n=1", "＝1"]
    cases = [{"prompt": each, "=column": each} for each in [*answers, "-5", 'a;=1,"=2']]
    evaluate({"=name": ScriptedModel(lambda r: r.messages[0].text)}, cases).to_csv(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    expected = [*(f"'{each}" for each in answers), "-5", 'a;=1,"=2']
    assert [row["answer"] for row in rows] == [row["'=column"] for row in rows] == expected
    assert rows[0]["variant"] == "'=name"


@pytest.mark.slow
def test_the_winner_exports_with_tests_that_pass_in_a_fresh_process(tmp_path):
    with Server(chat(calls=[("add", {"a": 2, "b": 1})]), chat("3"), chat("4")) as server:
        agent = Agent("openai-chat:m", base_url=server.url, tools=[add])
        options = {"checks": checks.contains(), "results": tmp_path / "results.jsonl", "concurrency": 1}
        evaluate({"a": agent}, sums(2), **options)
        report = evaluate({"a": agent}, sums(2), **options)
    with pytest.raises(ConfigError, match="No variant named 'b'"):
        report.export("b", tmp_path / "adder.py")
    report.export(report.best, tmp_path / "adder.py")
    ran = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
