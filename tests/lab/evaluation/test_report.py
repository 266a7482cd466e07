"""What a report explains."""

import csv

import pytest

from nbagent import Agent, AuthError, ConfigError, ProviderError, checks, evaluate
from nbagent.testing import ScriptedModel, call
from tests.support.markup import Page, assert_inert, assert_no_control_codes, hostile
from tests.support.sums import careful, guesser, html_of, sums

ORDERS = [
    {"prompt": "refund 1", "tools": "refund"},
    {"prompt": "refund 2", "tools": "refund"},
    {"prompt": "cancel 3", "tools": "cancel"},
    {"prompt": "hello", "tools": ""},
]


def refund():
    """Refund the order."""


def cancel():
    """Cancel the order."""


def clerk(choose, **settings):
    """Calls the tool that `choose` names for the prompt's first word."""

    def answer(request):
        last = request.messages[-1]
        name = last.role == "user" and choose(last.text.split()[0])
        return call(name) if name else "Done."

    return Agent(ScriptedModel(answer), tools=[refund, cancel], **settings)


def failing(error):
    return Agent(ScriptedModel(lambda _: error), max_retries=0)


def shown(report):
    return Page(html_of(report)).text


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def orders():
    variants = {"rash": clerk(lambda _: "cancel"), "sound": clerk(lambda word: word != "hello" and word)}
    return evaluate(variants, ORDERS, checks=checks.called("{tools}"))


def test_a_table_sets_called_tools_against_expected_ones(orders):
    assert orders.tool_choices.counts["rash"][("refund",), ("cancel",)] == 2
    assert repr(orders.tool_choices).splitlines() == [
        "Expected  Called     rash  sound",
        "--------  ---------  ----  -----",
        "no tool   ✓ no tool     –      1",
        "no tool   ✗ cancel      1      –",
        "cancel    ✓ cancel      1      1",
        "refund    ✓ refund      –      2",
        "refund    ✗ cancel      2      –",
    ]
    assert repr(orders.tool_choices) in str(orders)
    assert orders.tool_choices.html in html_of(orders)


def test_without_a_check_of_calls_there_is_no_table_of_tools():
    report = evaluate(careful(), sums(1), checks=checks.contains())
    assert not report.tool_choices
    assert "Expected against" not in shown(report)


def test_a_long_table_of_tools_keeps_the_wrong_choices():
    cases = [{"prompt": "Hi", "tools": f"tool{n}"} for n in range(70)] + [{"prompt": "Hi", "tools": ""}]
    table = repr(evaluate(guesser(), cases, checks=checks.called("{tools}")).tool_choices)
    assert (table.count("✗"), table.count("✓")) == (60, 0)
    assert "11 more" in table


def test_each_failure_says_what_was_called_instead(orders):
    assert "called cancel instead of refund" in shown(orders)
    assert "Case 1, rash: called. Expected a call of refund(). It called cancel()." in str(orders)
    wrong_answer = evaluate(careful(), [{"prompt": "2+2", "expected": 5}], checks=checks.contains())
    assert "Expected '5' in the answer. It called add." in str(wrong_answer)


def test_the_text_that_notebooks_have_recorded_gains_none_of_the_explanations(orders):
    assert repr(orders).splitlines() == [
        "2 variants on 4 cases",
        "",
        "Variant  Passed  Rate  95% interval  No answer",
        "-------  ------  ----  ------------  ---------",
        "rash        1/4   25%        5%–70%          0",
        "sound       4/4  100%      51%–100%          0",
        "",
        "Variants disagree on 3 cases: 1, 2, 4",
        "",
        "3 failures:",
        "  Case 1, rash: called",
        "  Case 2, rash: called",
        "  Case 4, rash: called",
    ]


def test_two_variants_are_compared_case_by_case(orders):
    difference = orders.difference("rash", "sound")
    assert (difference.gain, difference.better, difference.verdict) == (0.75, (1, 2, 4), "too close to call")
    assert difference.html in html_of(orders)
    assert f"sound against rash\n{difference!r}" in str(orders)
    with pytest.raises(ConfigError, match="Did you mean 'sound'"):
        orders.difference("rash", "sond")


def test_of_more_variants_the_best_is_set_against_the_rest():
    report = evaluate({"a": guesser(), "b": careful(), "c": guesser()}, sums(10), checks=checks.contains())
    assert [line for line in str(report).splitlines() if "against" in line] == ["b against a", "b against c"]
    assert (report.difference("a", "b").verdict, report.difference("b", "c").verdict) == ("better", "worse")


def test_with_repeats_it_shows_how_often_all_of_them_pass():
    model = ScriptedModel(["3", "3", "3", "4", "no", "4"])
    report = evaluate({"m": model}, sums(2), checks=checks.contains(), repeat=3, concurrency=1)
    assert (report.scores["m"].rate, report.scores["m"].always) == (5 / 6, 0.5)
    assert "All 3 pass" in shown(report) and "All 3 pass" not in repr(report)


def test_numeric_scores_have_a_mean_and_a_column(tmp_path):
    def size(result, case):
        return case["expected"] / 8

    report = evaluate({"m": guesser()}, sums(2), checks=checks.score(size))
    assert report.scores["m"].means == {"size": 0.4375}
    assert "Mean size" in shown(report) and "0.438" in str(report)
    assert report.to_dataframe()["size score"].tolist() == [0.375, 0.5]
    report.to_csv(tmp_path / "out.csv")
    assert [line["size score"] for line in read(tmp_path / "out.csv")] == ["0.375", "0.5"]


def test_the_table_has_the_expected_and_the_called_tools(orders):
    first = orders.to_dataframe().iloc[0]
    assert (first.expected_tools, first.called_tools) == ("refund", "cancel")


def test_a_private_evaluation_keeps_its_content_out_of_the_csv_and_the_text(tmp_path):
    cases = [{"prompt": "secret prompt", "expected": "secret wish", "secret column": 1}]
    model = ScriptedModel(lambda _: "secret answer")
    report = evaluate({"m": model}, cases, checks=checks.contains(), private=True)
    report.to_csv(tmp_path / "out.csv")
    assert read(tmp_path / "out.csv")[0]["passed"] == "False"
    assert "secret" not in (tmp_path / "out.csv").read_text("utf-8") + str(report)
    assert report.to_dataframe().answer[0] == "secret answer"


def test_a_variant_that_was_given_up_has_no_score_and_its_error_is_named():
    variants = {"refused": failing(AuthError("The key was refused.")), "guesser": guesser()}
    report = evaluate(variants, sums(30), checks=checks.contains(), concurrency=1)
    assert (report.scores["refused"].rate, report.best) == (None, "guesser")
    assert "refused was stopped, and has no score: AuthError\n" in repr(report)
    for view in (str(report), shown(report)):
        assert "has no score: AuthError: The key was refused." in view
        assert "guesser against" not in view and "agree on every case" not in view


def test_a_judge_whose_key_is_refused_is_named_and_not_the_check_that_failed():
    judge = checks.judge(failing(AuthError("The key was refused.")), "It is right.")
    report = evaluate({"m": guesser()}, sums(30), checks=[checks.contains(), judge], concurrency=1)
    assert "m was stopped, and has no score: AuthError" in repr(report)
    assert "The key was refused." in next(line for line in str(report).splitlines() if "no score" in line)


def test_answers_from_before_a_variant_was_given_up_do_not_make_it_the_best():
    model = ScriptedModel(lambda request: "3" if "2+1?" in request.messages[-1].text else AuthError("No."))
    variants = {"cut": model, "guesser": guesser()}
    report = evaluate(variants, sums(30), checks=checks.contains(), concurrency=1)
    assert report.rows[0].passed
    assert (report.best, report.difference("cut", "guesser").cases) == ("guesser", 0)


def test_when_nothing_was_scored_there_is_no_winner(tmp_path):
    report = evaluate({"a": failing(ProviderError("Down.")), "b": failing(ProviderError("Down."))}, sums(1))
    assert report.best is None
    assert "ProviderError: Down." in str(report)
    with pytest.raises(ConfigError, match="No variant has a score"):
        report.export(report.best, tmp_path / "best.py")


def test_names_and_errors_stay_text_in_the_explanations():
    variants = {hostile(): clerk(lambda _: hostile(), max_turns=2), "b": guesser()}
    variants["down"] = failing(AuthError(hostile()))
    check = {hostile(): checks.score(lambda result: 1), "calls": checks.called("{tools}")}
    report = evaluate(variants, ORDERS, checks=check)
    for each in (report, report.tool_choices):
        assert_inert(html_of(each))
        assert_no_control_codes(str(each))
