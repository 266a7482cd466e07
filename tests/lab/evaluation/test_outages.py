"""A provider's failure is never a score, and a recording is never passed over."""

import pytest

from nbagent import (
    Agent,
    AuthError,
    ContextOverflowError,
    ProviderConnectionError,
    QuotaError,
    Recording,
    RefusalError,
    ReplayError,
    checks,
    evaluate,
)
from nbagent.testing import ScriptedModel
from tests.support.desk import manager
from tests.support.server import Server, error
from tests.support.sums import careful, guesser, sums, with_tool


def failing(failure):
    return Agent(ScriptedModel(lambda request: failure), max_retries=0)


def test_a_refused_key_stops_its_variant_early_and_gives_it_no_score():
    with Server(default=error(401, "Incorrect API key.")) as server:
        refused = Agent("openai-chat:m", base_url=f"{server.url}/v1", api_key="made-up-key")
        report = evaluate({"refused": refused, "guess": guesser()}, sums(60), checks=checks.contains())
    assert len(server.requests) <= 8
    assert (report.scores["refused"].rate, report.scores["guess"].total) == (None, 60)
    assert "Incorrect API key." in report.stopped["refused"].error
    assert "AuthError" in repr(report)


@pytest.mark.parametrize(
    ("failure", "verdicts"),
    [
        (QuotaError("No credit."), [None]),
        (ProviderConnectionError("Down."), [None] * 5),
        (ContextOverflowError("Too long."), [None] * 9),
        (RefusalError("I will not."), [False] * 9),
    ],
)
def test_how_long_a_variant_is_tried_depends_on_its_error(failure, verdicts):
    assert [row.passed for row in evaluate(failing(failure), sums(9), concurrency=1).rows] == verdicts


def test_a_setting_that_cannot_work_is_no_score():
    report = evaluate(guesser(max_cost=1), sums(9), concurrency=1)
    assert (report.scores["guesser"].rate, report.stopped["guesser"].error_type) == (None, "ConfigError")


def test_failures_now_and_then_stop_nothing():
    model = ScriptedModel([ProviderConnectionError("Down."), "5"] * 10)
    report = evaluate({"m": model}, sums(20), concurrency=1, max_retries=0)
    assert (report.stopped, report.scores["m"].total, report.scores["m"].rate) == ({}, 10, 1)


def test_a_judges_refused_key_stops_the_runs_that_it_could_not_judge():
    report = evaluate(
        guesser(), sums(9), checks=checks.judge(failing(AuthError("No key.")), "Fine."), concurrency=1
    )
    assert ([row.passed for row in report.rows], report.not_run) == ([None], 8)
    assert "AuthError" in repr(report)


def test_stored_rows_do_not_hide_a_tool_whose_data_changed_from_a_recording(tmp_path):
    offset = [0]

    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b + offset[0]

    def run(recording):
        agent = Agent(ScriptedModel(with_tool), tools=[add], recording=recording)
        return [row.reused for row in evaluate(agent, sums(2), results=tmp_path / "results.jsonl").rows]

    path = tmp_path / "recording.jsonl"
    run(Recording(path, mode="auto"))
    again = Recording(path, mode="auto")
    assert (run(again), run(again), again.prune()) == ([False, False], [True, True], 0)
    offset[0] = 1
    with pytest.raises(ReplayError):
        run(Recording(path, mode="replay"))


def test_rows_that_a_recording_would_not_replay_are_still_reused(tmp_path):
    path, results = tmp_path / "recording.jsonl", tmp_path / "results.jsonl"
    guesser(recording=Recording(path, mode="auto")).run("Hello")
    for reused in (False, True):
        agent = careful(recording=Recording(path, mode="auto"))
        assert evaluate(agent, sums(1), results=results).rows[0].reused is reused


def test_the_provider_of_an_agent_among_the_tools_is_no_score_either():
    report = evaluate({"m": manager(failing(AuthError("No key.")))}, sums(9), checks=checks.contains())
    assert {row.passed for row in report.rows} == {None}
    assert "No key." in report.stopped["m"].error


def test_a_check_whose_own_model_fails_gives_no_verdict():
    grader = failing(AuthError("No key."))
    (row,) = evaluate(guesser(), sums(1), checks=lambda result: grader.run(result.text).text == "yes").rows
    assert row.passed is None and "No key." in row.verdicts[0].reason
