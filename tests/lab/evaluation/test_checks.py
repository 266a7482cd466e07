import datetime
import json
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbagent import Agent, ConfigError, Hooks, RunResult, ToolCall, checks, evaluate, tool
from nbagent.lab.evaluation.cases import Case
from nbagent.lab.evaluation.checks import collect
from nbagent.testing import ScriptedModel, call


def verdict(check, answer, **columns):
    (collected,) = collect(check)
    return collected.apply(RunResult(text=answer, status="done"), Case(columns))


def pairs(table):
    return [(expected, answer) for expected, answers in table for answer in answers]


FOUND = [
    (5, ["It is 5.", "5.00", "5,0", "5kg", "pages 3-5", "3–5", "15, or rather 5", "+5", "- 5", "[1,5,7]"]),
    (5, ["**5**", "_5_", "$5", "\\boxed{5}", "٥", "५", "５", "答案是5。", "3，5", "3%-5%", "No.5", "5\n000"]),
    ("5.0", ["5"]),
    (-5, ["It is -5", "−5", "–5", "-$5", "$-5", "(-5.0)", "气温是-5度", "**-5**"]),
    (56088, ["56,088", "56 088", "56\u202f088", "56’088", "56.088,00", "56{,}088", "56\\,088", "٥٦٬٠٨٨"]),
    (56088, ["5.6088e4", "5.6088 × 10⁴", "56_088"]),
    ("56,088", ["56088"]),
    (1234567.5, ["1,234,567.50", "1.234.567,5", "12,34,567.5", "1 234 567,50 €"]),
    (12.5, ["It is $12.50", "12,50 €", "١٢٫٥", "$**12.50**"]),
    (0.125, ["0,125", ".125"]),
    (0.00001, ["0.00001"]),
    (12.3 * 3, ["36.9", "36.900000000000006"]),
    (Decimal("12.50"), ["12.5"]),
    (np.int64(1200), ["1,200"]),
    (datetime.date(2024, 3, 1), ["On 2024-03-01."]),
    ("$1,200", ["$1200.00", "1200 $", "USD 1,200", "1,200 dollars", "The total is 1200."]),
    ("5 kg", ["5.0kg"]),
    ("50%", ["50 %"]),
    ("007", ["Agent 007."]),
    ("1.2.3", ["Use 1.2.3."]),
    ("m2", ["40 m²"]),
    ("New  York", ["in new\nyork!", "**New** York", "New\u00a0York", "***New York***", "`New York`"]),
    ("It's fine", ["It’s fine"]),
    ('say "hi"', ["Say “hi”"]),
    ("café", ["cafe\u0301", "CAFÉ"]),
    ("Straße", ["STRASSE"]),
    ("istanbul", ["İstanbul"]),
    ("Oslo", ["Oslo's", "__Oslo__", "**_Oslo_**", "\u200fOslo\u200f", "首都はOsloです"]),
    ("да", ["Да, конечно"]),
    ("भारत", ["यह भारत है।"]),
    ("東京", ["首都は東京です", "首都は**東京**です"]),
    ("インド", ["それはインドです", "ｲﾝﾄﾞ"]),
    ("กรุงเทพ", ["เมืองหลวงคือกรุงเทพครับ"]),
    ("서울", ["서울입니다"]),
    ("C++", ["Use C++."]),
]
NOT_FOUND = [
    (5, ["15", "50", "5.2", "0.5", ".5", "-5", "−5", "-$5", "5,000", "5 000", "5.01", "5,2", "1.5.2", "A5"]),
    (5, ["5½", "5²", "5e3", "١٥", "05"]),
    (-5, ["5", "3-5", "- 5"]),
    (500, ["1,500", "1 500", "1.500", "1'500"]),
    (56088, ["56.088", "156,088", "56,0880", "560,88", "56, 088"]),
    (1.234, ["1,234"]),
    (102, ["10²"]),
    (234, ["2*3*4"]),
    (123, ["1,2,3", "1 2 3"]),
    (10**20 + 1, [str(10**20)]),
    ("007", ["7"]),
    ("1.2", ["1.2.3", "v1.2"]),
    ("$5", ["€5", "5 euros", "5 apples for $7", "5%", "$50"]),
    ("50%", ["50"]),
    ("no", ["I know nothing", "noël", "noe\u0308l", "año", "no\u0301"]),
    ("cafe", ["café", "cafe\u0301"]),
    ("can", ["I can’t"]),
    ("spam", ["not_spam"]),
    ("A*", ["A"]),
    ("да", ["когда"]),
    ("ναι", ["είναι"]),
    ("لا", ["الاسم"]),
    ("भारत", ["भारतीय"]),
    ("インド", ["インドネシア"]),
    ("네", ["동네"]),
    ("C++", ["C"]),
    ("", ["anything", ""]),
    ("\u200b", ["anything"]),
    ([], ["anything", "[]"]),
]


@pytest.mark.parametrize(("expected", "answer"), pairs(FOUND))
def test_a_number_or_a_word_is_found_however_it_is_written(expected, answer):
    assert verdict(checks.contains(), answer, expected=expected).passed
    assert verdict(checks.contains(expected), answer).passed


@pytest.mark.parametrize(("expected", "answer"), pairs(NOT_FOUND))
def test_another_number_or_a_part_of_a_word_is_not_found(expected, answer):
    found = verdict(checks.contains(), answer, expected=expected)
    assert found.passed is False and "xpected" in found.reason


@given(st.integers(-(10**14), 10**14), st.sampled_from([",.", ".,", " ,", "\u202f,", "'."]))
def test_any_amount_in_any_notation_is_itself_and_not_its_neighbour(cents, marks):
    amount = Decimal(cents) / 100
    answer = f"It is {amount:,.2f} in all.".translate(str.maketrans(",.", marks))
    assert verdict(checks.contains(amount), answer).passed
    assert not verdict(checks.contains(amount + Decimal("0.01")), answer).passed


@given(st.text() | st.text("0123456789.,-+e^*_` $'²½"))
def test_any_text_equals_itself(text):
    assert verdict(checks.equals(), text, expected=text).passed


@pytest.mark.parametrize(
    ("expected", "answer", "passed"),
    [
        ("spam", " Spam.\n", True),
        ("spam", "**Spam**.", True),
        ("spam", "Not spam", False),
        ("東京", "東京。", True),
        (1200, "$1,200.00", True),
        ("$1,200", "1200", True),
        ("$1,200", "€1,200", False),
        (50, "50%", False),
        (5, "5 or 6", False),
        ("[1, 2]", "[1, 2]", True),
        ([[1, 2]], "[1, 2]", True),
        ([[1, 2]], "1", False),
    ],
)
def test_equals_wants_the_whole_answer(expected, answer, passed):
    assert verdict(checks.equals("{label}"), answer, label=expected).passed is passed


@pytest.mark.parametrize("make", [checks.contains, checks.equals])
@pytest.mark.parametrize(
    "names",
    [
        ["Oslo", 1624],
        ("Oslo", 1624),
        {"Oslo", 1624},
        np.array(["Oslo", 1624]),
        '["Oslo", 1624]',
        "['Oslo', 1624]",
    ],
    ids=["list", "tuple", "set", "array", "JSON", "as pandas saves it"],
)
def test_a_list_gives_alternatives(make, names):
    for check in (make(), make(names)):
        found = [verdict(check, answer, expected=names) for answer in ("Oslo", "1,624", "Bergen")]
        assert [each.passed for each in found] == [True, True, False]
        assert "'Oslo'" in found[2].reason and " or " in found[2].reason


def test_alternatives_may_name_columns_but_a_cell_is_never_filled_in():
    assert verdict(
        checks.contains(["{city}", "{old} town"]), "Christiania town", city="Oslo", old="Christiania"
    ).passed
    assert not verdict(checks.contains(), "Oslo", expected=["{city}"], city="Oslo").passed
    with pytest.raises(ConfigError, match="Did you mean 'city'"):
        evaluate(ScriptedModel([]), [{"prompt": "Q", "city": "Oslo"}], checks=checks.contains(["a", "{cty}"]))


# Calls


def add(a: int, b: int) -> int:
    return a + b


def negate(x: int) -> int:
    return -x


@tool(approve=True)
def refund(order: str) -> str:
    raise AssertionError("It must not run.")


def of_calls(check, calls, columns=None, **settings):
    agent = Agent(ScriptedModel([*calls, "Done."]), tools=[add, negate, refund], wait_for=False, **settings)
    return check.apply(agent.ask("Go."), Case(columns or {}))


THREE = [call("add", a=1, b=2), call("missing"), call("negate", x=3)]
LISTED = [{"name": "add", "arguments": {"a": 1}}, {"name": "negate", "arguments": {"x": 3}}]


@pytest.mark.parametrize(
    ("check", "passed"),
    [
        (checks.called(add), True),
        (checks.called("add", a=1, b="{b}"), True),
        (checks.called("add", a=9), False),
        (checks.called([add, negate]), True),
        (checks.called([negate, add]), False),
        (checks.called(LISTED), True),
        (checks.called([add, {"name": "negate", "arguments": {"x": "{b}"}}]), False),
        (checks.called("missing"), False),
        (checks.chose("missing"), True),
        (checks.called([]), False),
        (checks.chose([]), False),
    ],
)
def test_expected_calls_must_be_made_in_order(check, passed):
    assert of_calls(check, THREE, {"b": "2"}).passed is passed


@pytest.mark.parametrize("make", [checks.called, checks.chose])
@pytest.mark.parametrize(
    "tools", ["add, negate", ["add", "negate"], LISTED, json.dumps(LISTED), repr(LISTED)]
)
def test_a_column_gives_the_names_or_the_whole_calls(make, tools):
    found = of_calls(make(), THREE, {"Tools": tools})
    assert (found.passed, found.tools) == (True, ("add", "negate"))
    other = of_calls(make(), [call("add", a=5, b=2), call("negate", x=3)], {"tools": tools})
    assert other.passed is ("arguments" not in str(tools))


@pytest.mark.parametrize("tools", ["", None, [], "[]", float("nan")])
def test_an_empty_cell_expects_no_call(tools):
    assert of_calls(checks.chose(), [], {"tools": tools}).passed
    found = of_calls(checks.chose(), THREE[:1], {"tools": tools})
    assert (found.passed, found.tools, found.reason) == (
        False,
        (),
        "Expected no call. It called add(a=1, b=2).",
    )


@pytest.mark.parametrize("tools", ['[{"name": "add"', [{"tool": "add"}], [{"name": "add", "with": {"a": 9}}]])
def test_a_cell_that_is_no_list_of_calls_says_how_to_write_one(tools):
    found = of_calls(checks.called(), THREE, {"tools": tools})
    assert not found.passed and "is not a call. Write" in found.reason


def test_a_failure_says_what_was_called_instead():
    assert of_calls(checks.called("add", a=9), THREE).reason == (
        "Expected a call of add(a=9). It called add(a=1, b=2), then missing() (failed), then negate(x=3)."
    )
    assert of_calls(checks.chose(add), []).reason == "Expected a call of add(). It called no tool."


@pytest.mark.parametrize(
    ("settings", "ending"), [({}, "not approved"), ({"approve": {"refund": "deny"}}, "denied")]
)
def test_a_call_that_a_guard_stopped_was_chosen_but_not_called(settings, ending):
    calls = [call("refund", order="A1")]
    assert of_calls(checks.chose(refund, order="A1"), calls, **settings).passed
    assert not of_calls(checks.chose(refund, order="B2"), calls, **settings).passed
    found = of_calls(checks.called(refund), calls, **settings)
    assert not found.passed and f"It called refund(order='A1') ({ending})" in found.reason
    assert (checks.chose().needs_answer, checks.called().needs_answer) == (False, True)


def test_chose_sees_the_call_before_a_hook_changes_it():
    hooks = Hooks(before_tool=lambda made, context: ToolCall(made.id, "negate", '{"x": 1}'))
    assert of_calls(checks.chose(add), THREE[:1], hooks=hooks).passed
    assert not of_calls(checks.called(add), THREE[:1], hooks=hooks).passed


@pytest.mark.parametrize(
    ("wanted", "argument", "passed"),
    [
        ("12.50", 12.5, True),
        ("$1,200", 1200, True),
        (7, "7", True),
        ("-7", 7, False),
        ("TRUE", True, True),
        ("false", True, False),
        ("São Paulo", "sa\u0303o paulo", True),
        ("Paris", "Paris, France", False),
        ("3.10", "3.1", False),
        ("007", 7, False),
        ("*.py*", ".py", False),
        ("", None, True),
        ("", 0, False),
        (["Oslo", "Christiania"], "oslo", True),
        (["a", "b"], ["a", "b"], True),
        (["a", "b"], ["b", "a"], False),
        ("a", ["a"], False),
        ("[1, 2.0]", [1, 2], True),
        ({"n": "1.50"}, {"n": 1.5}, True),
        ({"n": 1}, {"n": 1, "m": 2}, False),
    ],
)
def test_arguments_compare_as_what_they_are(wanted, argument, passed):
    for check in (checks.chose("any", x="{x}"), checks.chose("any", x=wanted)):
        found = of_calls(check, [call("any", x=argument)], {"x": wanted})
        assert found.passed is passed and "Error" not in found.reason


# Functions and scores


@pytest.mark.parametrize(
    ("function", "passed", "reason"),
    [
        (lambda result: result.text == "A", True, ""),
        (lambda result, case: (case["n"] == 2, "n is 1"), False, "n is 1"),
        (lambda result: int(result.text), False, "ValueError"),
        (lambda result: None, False, "returned None"),
        (lambda result: "FAIL", False, "returned 'FAIL'"),
        (lambda result: 0.1, False, "checks.score"),
        (lambda result: np.float32(0.1), False, "checks.score"),
        (lambda result: np.True_, True, ""),
    ],
)
def test_any_function_is_a_check(function, passed, reason):
    found = verdict(function, "A", n=1)
    assert found.passed is passed and reason in found.reason and found.score is None


@pytest.mark.parametrize(
    ("returned", "at_least", "passed", "score", "reason"),
    [
        (0.25, None, True, 0.25, ""),
        (0, None, True, 0.0, ""),
        (np.float32(0.5), 0.5, True, 0.5, ""),
        ((0.25, "Too long."), 0.5, False, 0.25, "It scored 0.25, below 0.5. Too long."),
        (-1, 0, False, -1.0, "below 0"),
        (None, None, False, None, "Return a number"),
        ("0.9", None, False, None, "Return a number"),
        (float("nan"), None, False, None, "Return a number"),
    ],
)
def test_a_score_is_kept_and_may_have_a_pass_mark(returned, at_least, passed, score, reason):
    found = verdict(checks.score(lambda result, case: case["n"], at_least), "A", n=returned)
    assert (found.passed, found.score) == (passed, score) and reason in found.reason


def test_scores_and_expected_tools_reach_the_rows_of_an_evaluation():
    def length(result):
        return len(result.text)

    agent = Agent(ScriptedModel([THREE[0], "Three."]), tools=[add])
    report = evaluate(
        agent, [{"prompt": "Q", "tools": LISTED[:1]}], checks=[checks.score(length), checks.called()]
    )
    assert [(each.name, each.passed, each.score, each.tools) for each in report.rows[0].verdicts] == [
        ("length", True, 6.0, None),
        ("called", True, None, ("add",)),
    ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: checks.score(len, at_least="high"), "takes a number"),
        (lambda: checks.score(0.5), "is not a check"),
        (lambda: checks.chose(5), "is not a tool"),
        (lambda: collect(checks.chose), r"checks.chose\(...\)"),
    ],
)
def test_a_check_that_is_made_wrongly_is_refused(make, message):
    with pytest.raises(ConfigError, match=message):
        make()
