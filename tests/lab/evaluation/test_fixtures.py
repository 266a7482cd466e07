"""Fresh state, stubs, held calls, and functions as variants."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import nbagent
from nbagent import Agent, AuthError, Budget, ConfigError, ToolContext, checks, evaluate, tool
from nbagent.testing import ScriptedModel
from tests.support.desk import Desk, clerk, manager, obeying

REFUND = [{"prompt": "refund A1", "expected": "refunded", "tools": "refund"}]


def passes(report):
    return [row.passed for row in report.rows]


def test_without_setup_repeats_share_their_state():
    assert sorted(passes(evaluate(clerk(), REFUND, checks=checks.contains(), repeat=3))) == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("pool", [None, ThreadPoolExecutor])
@pytest.mark.parametrize("concurrency", [None, 8])
def test_a_setup_that_resets_shared_state_gets_one_run_at_a_time(concurrency, pool):
    desk = Desk()
    agent = clerk(desk, hooks=nbagent.Hooks(before_request=lambda request: time.sleep(0.005)))
    report = evaluate(
        agent,
        REFUND,
        checks=[checks.contains(), lambda result: desk.refunded == ["A1"]],
        setup=lambda: desk.refunded.clear(),
        repeat=6,
        concurrency=concurrency,
        executor=pool and pool(4),
    )
    assert passes(report) == [True] * 6


def test_methods_of_the_states_class_run_on_each_runs_own_object_and_keep_their_guard():
    desk = Desk()
    check = {"once": lambda result, case: case["setup"].refunded == ["A1"]}
    report = evaluate(clerk(desk), REFUND, checks=check, setup=Desk, repeat=4, concurrency=4)
    assert (passes(report), desk.refunded) == ([True] * 4, [])
    assert evaluate(clerk(desk, guarded=True), REFUND, setup=Desk).rows[0].status == "pending"
    report = evaluate(clerk(desk, guarded=True), REFUND, setup=Desk, approve={"refund": "allow"})
    assert (report.rows[0].text, desk.refunded) == ("refunded", [])


def test_runs_with_state_of_their_own_overlap_if_asked():
    together, made = threading.Barrier(2, timeout=20), []

    def meeting(request):
        if len(made) > 1:
            together.wait()
        return "ok"

    report = evaluate(
        ScriptedModel(meeting), ["a"], setup=lambda: made.append(1) or {}, repeat=3, concurrency=2
    )
    assert passes(report) == [True] * 3


def test_setup_gets_the_case_gives_the_context_and_tidies_up_after_the_checks():
    log = []

    def refund(order: str, context: ToolContext) -> str:
        return context.data["answer"]

    def setup(case):
        yield {"answer": case["expected"]}
        log.append("tidied")

    agent = Agent(ScriptedModel(obeying), tools=[refund])
    report = evaluate(
        agent, REFUND, setup=setup, checks=[checks.contains(), lambda r: not log.append("checked")]
    )
    assert (passes(report), log) == ([True], ["checked", "tidied"])


def test_a_setup_that_raises_stops_the_evaluation_and_is_no_score():
    with pytest.raises(ConfigError, match="Case 1: setup raised ZeroDivisionError") as raised:
        evaluate(clerk(), REFUND, setup=lambda: 1 / 0)
    assert raised.value.result.rows == []


def test_a_stored_verdict_on_state_stands_until_the_check_is_edited(tmp_path):
    def run(check):
        row = evaluate(clerk(), REFUND, setup=Desk, checks=check, results=tmp_path / "r.jsonl").rows[0]
        return row.passed, row.reused

    def once(result, case):
        return case["setup"].refunded == ["A1"]

    assert [run(once), run(once)] == [(True, False), (True, True)]
    assert run(lambda result, case: not case["setup"].refunded) == (False, False)


@pytest.mark.parametrize("stub", ["refunded", lambda order: "refunded"])
def test_a_stub_looks_like_the_tool_and_runs_in_its_place_without_its_guard(stub):
    desk = Desk()
    agent = clerk(desk, guarded=True)
    report = evaluate(agent, REFUND, stubs={"refund": stub}, checks=[checks.contains(), checks.called()])
    assert (passes(report), desk.refunded) == ([True], [])
    assert agent.model.requests[0].tools == agent.request("x").tools


def test_a_stub_keeps_its_own_guard_and_the_policy():
    stub = tool(lambda order: "refunded", name="stub", approve=True)
    assert evaluate(clerk(), REFUND, stubs={"refund": stub}).rows[0].status == "pending"
    row = evaluate(clerk(approve={"refund": "deny"}), REFUND, stubs={"refund": "refunded"}).rows[0]
    assert row.result.tool_calls[0].state == "denied"


def test_each_case_may_have_stubs_of_its_own():
    cases = [{"prompt": "track A1", "s": each} for each in ({"track": "lost"}, '{"track": "late"}', "")]
    assert [row.text for row in evaluate(clerk(), cases, stubs="s").rows] == [
        "lost",
        "late",
        "A1 is in Leeds",
    ]


@pytest.mark.parametrize(
    ("stubs", "message"),
    [
        ({"refnud": "x"}, "No variant has a tool 'refnud' to stub. Did you mean 'refund'"),
        ({"refund": lambda id: "x"}, r"The stub of refund must take \(order\)"),
        (["refund"], "stubs= takes"),
    ],
)
def test_a_stub_that_would_not_work_is_refused_before_the_real_tool_runs(stubs, message):
    desk = Desk()
    with pytest.raises(ConfigError, match=message):
        evaluate(clerk(desk), REFUND, stubs=stubs)
    assert desk.refunded == []


def test_another_stub_leads_to_new_runs(tmp_path):
    def text(stub):
        return evaluate(clerk(), REFUND, stubs={"refund": stub}, results=tmp_path / "r.jsonl").rows[0].text

    assert [text("yes"), text("no")] == ["yes", "no"]


def test_a_held_call_passes_chose_and_is_not_asked_again(tmp_path):
    desk, cases = Desk(), [*REFUND, {"prompt": "refund A2", "tools": "track", "expected": "x"}]
    options = {"checks": checks.chose(), "results": tmp_path / "r.jsonl"}
    assert passes(evaluate(clerk(desk, guarded=True), cases, **options)) == [True, False]
    again = evaluate(clerk(desk, guarded=True), cases, **options)
    assert [(row.passed, row.reused) for row in again.rows] == [(True, True), (False, True)]
    row = evaluate(clerk(desk, guarded=True), REFUND, checks=[checks.chose(), checks.contains()]).rows[0]
    assert (row.passed, [each.passed for each in row.verdicts], desk.refunded) == (False, [True, False], [])


def test_a_function_is_scored_beside_an_agent():
    def rules(prompt):
        return "refunded" if prompt.startswith("refund") else 1 / 0

    async def awaited(prompt):
        return "refunded"

    cases = [*REFUND, {"prompt": "track A1", "expected": "Leeds"}]
    report = evaluate([clerk(), rules, awaited], cases, checks=checks.contains())
    assert {name: each.passed for name, each in report.scores.items()} == {
        "clerk": 2,
        "rules": 1,
        "awaited": 1,
    }
    assert report.rows[4].error == "ZeroDivisionError: division by zero"
    assert nbagent.compare([clerk(), rules], "refund A1")["rules"].text == "refunded"


def test_a_function_gets_the_case_and_the_history_on_the_callers_thread():
    def pipeline(prompt, case, history):
        return f"{prompt} {case['n']} {[each.text for each in history]} {threading.current_thread().name}"

    row = evaluate(pipeline, [{"n": 7, "t": ["a", "b"]}], turns="t").rows[0]
    assert row.text == f"b 7 {['a', 'a 7 [] MainThread']} MainThread"


def test_a_function_that_returns_a_run_has_its_calls_and_is_charged():
    budget = Budget()
    report = evaluate(lambda prompt: clerk().run(prompt), REFUND, checks=checks.called(), budget=budget)
    assert passes(report) == [True]
    assert budget.total_tokens == report.usage.total_tokens > 0


def test_a_function_whose_agent_holds_the_budget_is_charged_once():
    budget = Budget()
    report = evaluate(lambda prompt: clerk().replace(budget=budget).run(prompt), REFUND, budget=budget)
    assert budget.total_tokens == report.usage.total_tokens > 0


def test_a_providers_failure_inside_a_function_is_no_score():
    broken = Agent(ScriptedModel(lambda request: AuthError("No key.")))
    assert passes(evaluate(lambda prompt: broken.run(prompt).text, ["a", "b"])) == [None]


def test_an_edited_function_is_run_again(tmp_path):
    def run(function):
        row = evaluate({"f": function}, ["a"], results=tmp_path / "r.jsonl").rows[0]
        return row.text, row.reused

    assert [run(str.upper), run(str.upper)] == [("A", False), ("A", True)]
    assert run(lambda prompt: "b") == ("b", False)


def test_a_function_that_cannot_take_a_prompt_is_refused():
    with pytest.raises(ConfigError, match=r"must take the prompt.* It takes \(a, b\)"):
        evaluate(lambda a, b: a, ["x"])


class Practice(Desk):
    pass


def closures():
    desk = Desk()

    def refund(order: str) -> str:
        return desk.refund(order)

    return [refund]


@pytest.mark.parametrize(
    "setup",
    [
        Practice,
        lambda: type("Desk", (), {"__module__": Desk.__module__, "refund": lambda self, order: "refunded"})(),
        lambda: {"desk": Desk(), "today": "Monday"},
        lambda: (Desk(), 1),
        lambda: SimpleNamespace(desk=Desk()),
        lambda: {"tools": [Desk().refund]},
        lambda: nbagent.Toolkit([Desk()]),
        lambda: clerk(),
        closures,
    ],
)
def test_the_objects_and_tools_that_a_setup_gives_stand_in_for_the_agents(setup):
    desk = Desk()
    report = evaluate(clerk(desk), REFUND, checks=checks.contains(), setup=setup, repeat=2)
    assert (passes(report), desk.refunded) == ([True, True], [])
    assert evaluate(clerk(desk, guarded=True), REFUND, setup=setup).rows[0].status == "pending"


def test_a_setup_with_two_objects_for_one_tool_is_refused():
    with pytest.raises(ConfigError, match="setup gave 2 objects that could run track"):
        evaluate(clerk(), REFUND, setup=lambda: [Desk(), Desk()])


@pytest.mark.parametrize("options", [{"stubs": {"refund": "refunded"}}, {"setup": Desk}])
def test_stubs_and_state_reach_an_agent_among_the_tools(options):
    desk = Desk()
    report = evaluate(manager(clerk(desk)), REFUND, checks=checks.contains(), repeat=2, **options)
    assert (passes(report), desk.refunded) == ([True, True], [])


def test_a_stub_that_is_an_exception_is_raised(tmp_path):
    for why in ("Closed.", "On strike."):
        stubs = {"refund": nbagent.ToolError(why)}
        (made,) = (
            evaluate(clerk(), REFUND, stubs=stubs, results=tmp_path / "r.jsonl").rows[0].result.tool_calls
        )
        assert made.state == "error" and why in made.output


def test_it_is_said_that_stubs_do_not_reach_inside_a_function(caplog):
    evaluate([clerk(), str.upper], REFUND, stubs={"refund": "x"})
    assert "really run" in caplog.text


def test_a_function_may_yield_its_answer():
    def streaming(prompt):
        yield from ("re", None, "funded")

    async def awaited(prompt):
        yield "re"
        yield "funded"

    assert [row.text for row in evaluate([streaming, awaited], REFUND).rows] == ["refunded"] * 2


def test_a_verdict_on_what_a_function_returned_survives_the_results_file(tmp_path):
    def run(check):
        row = evaluate(lambda prompt: {"n": 1}, ["a"], checks=check, results=tmp_path / "r.jsonl").rows[0]
        return row.passed, row.reused

    def is_one(result):
        return result.output["n"] == 1

    assert [run(is_one), run(is_one)] == [(True, False), (True, True)]
    assert run(lambda result: result.output["n"] < 2) == (True, False)


@pytest.mark.parametrize(
    "cell",
    [
        'refund(order="{}")',
        '[{{"name": "refund", "args": {{"order": "{}"}}}}]',
        '{{"type": "function", "function": {{"name": "refund", "arguments": {{"order": "{}"}}}}}}',
    ],
)
def test_an_expected_call_may_be_written_as_in_python_or_as_a_provider_logs_it(cell):
    cases = [{"prompt": "refund A1", "tools": cell.format(order)} for order in ("A1", "B2")]
    assert passes(evaluate(clerk(), cases, checks=checks.chose())) == [True, False]
    assert passes(evaluate(clerk(), REFUND, checks=checks.chose('refund(order="A1")'))) == [True]


def test_an_expected_call_that_cannot_be_read_is_refused_before_any_run():
    agent = clerk()
    with pytest.raises(ConfigError, match=r"Case 2: .* is not a call"):
        evaluate(agent, [*REFUND, {"prompt": "refund A2", "tools": "refund(A2)"}], checks=checks.chose())
    assert agent.model.requests == []


def test_a_row_of_a_table_may_expect_calls_and_leave_the_text_blank():
    cases = [{"prompt": "track A1", "tools": tools, "expected": ""} for tools in ("track", "refund")]
    cases.append({"prompt": "Hello", "tools": "", "expected": ""})
    assert passes(evaluate(clerk(), cases, checks=[checks.chose(), checks.contains()])) == [
        True,
        False,
        False,
    ]
    either = checks.contains(["York", "{expected}"])
    assert passes(evaluate(clerk(), cases[:1], checks=[checks.chose(), either])) == [False]


def test_a_held_call_is_not_asked_again_for_a_check_that_only_other_cases_have(tmp_path):
    cases = [{**REFUND[0], "expected": ""}, {"prompt": "Hello", "tools": "", "expected": "Hello"}]
    options = {"checks": [checks.chose(), checks.contains()], "results": tmp_path / "r.jsonl"}
    evaluate(clerk(guarded=True), cases, **options)
    again = evaluate(clerk(guarded=True), cases, **options)
    assert [(row.passed, row.reused) for row in again.rows] == [(True, True)] * 2


@pytest.mark.parametrize("options", [{"stubs": {"refund": "x"}}, {"setup": Desk}, {"history": "before"}])
def test_no_test_is_exported_that_would_run_calls_which_never_really_ran(tmp_path, options):
    cases = [{**REFUND[0], "before": clerk().run("refund B2").messages}]
    with pytest.raises(ConfigError, match="would really run"):
        evaluate(clerk(), cases, **options).export("clerk", tmp_path / "shop.py")
    assert list(tmp_path.iterdir()) == []


def test_a_function_is_not_exported_as_an_empty_agent(tmp_path):
    with pytest.raises(ConfigError, match="only an Agent"):
        evaluate({"f": str.upper}, REFUND).export("f", tmp_path / "shop.py")
