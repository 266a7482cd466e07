"""Cases with earlier messages, with several turns, and with a model as the user."""

import json

import pandas as pd
import polars as pl
import pytest

from nbagent import Agent, AuthError, Budget, ConfigError, Conversation, Message, Recording, checks, evaluate
from nbagent.testing import ScriptedModel
from tests.support.desk import clerk
from tests.support.sums import html_of
from tests.support.validity import assert_valid_for_all_protocols

EARLIER = [{"role": "user", "content": "I am in Ayr"}, {"role": "assistant", "content": "Noted."}]


def sent(agent):
    return [(each.role, each.text) for each in agent.model.requests[-1].messages]


def passes(report):
    return [row.passed for row in report.rows]


@pytest.mark.parametrize(
    "history",
    [
        EARLIER,
        json.dumps(EARLIER),
        repr(EARLIER),
        [Message.user("I am in Ayr"), Message.assistant("Noted.")],
        Conversation(messages=[Message.user("I am in Ayr"), Message.assistant("Noted.")]),
        [("human", "I am in Ayr"), ("ai", "Noted.")],
        [{"from": "human", "value": "I am in Ayr"}, {"from": "gpt", "value": "Noted."}],
        [
            {"role": "user", "parts": [{"text": "I am in Ayr"}]},
            {"role": "model", "parts": [{"text": "Noted."}]},
        ],
        [{"role": "User", "content": [{"type": "text", "text": "I am in Ayr"}]}, EARLIER[1]],
    ],
)
def test_a_history_goes_before_the_prompt_in_any_usual_form(history):
    agent = clerk()
    evaluate(agent, [{"prompt": "Where?", "before": history}], history="before", repeat=2)
    assert sent(agent) == [("user", "I am in Ayr"), ("assistant", "Noted."), ("user", "Where?")]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_may_have_a_history_for_some_cases_only(frame):
    cases = frame([{"prompt": "a", "history": EARLIER}, {"prompt": "b", "history": None}])
    assert [row.text for row in evaluate(clerk(), cases, history="history").rows] == ["I am in Ayr | a", "b"]


def test_a_column_called_history_is_not_sent_unless_it_is_named():
    assert evaluate(clerk(), [{"prompt": "a", "history": EARLIER}]).rows[0].text == "a"


@pytest.mark.parametrize(
    "calls",
    [
        [
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "c", "function": {"name": "track", "arguments": '{"order": "A1"}'}}],
            },
            {"role": "tool", "tool_call_id": "c", "content": "Leeds"},
        ],
        [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "track", "input": {"order": "A1"}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Leeds"}]},
        ],
        [
            {
                "role": "assistant",
                "tool_calls": [{"function": {"name": "track", "arguments": {"order": "A1"}}}],
            },
            {"role": "tool", "content": "Leeds"},
        ],
    ],
)
def test_calls_in_a_history_are_sent_and_neither_run_nor_counted(calls):
    agent, history = clerk(), [EARLIER[0], *calls, EARLIER[1]]
    report = evaluate(agent, [{"prompt": "And?", "h": history}], history="h", checks=checks.called([]))
    messages = agent.model.requests[0].messages
    assert_valid_for_all_protocols(agent.model.requests[0])
    assert (messages[1].calls[0].args, messages[2].text, passes(report)) == ({"order": "A1"}, "Leeds", [True])


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ("hello", "Messages are a list"),
        ([{"role": "boss", "content": "x"}], "Message 1 cannot be read: it needs content, and a role"),
        ([EARLIER[0], {"role": "tool", "content": "x"}], "Message 2 .* no message before it made that call"),
        ([{"role": "user", "content": [{"type": "input_audio"}]}], "'input_audio' block"),
    ],
)
def test_a_bad_history_is_refused_before_anything_is_sent(history, message):
    agent = clerk()
    with pytest.raises(ConfigError, match=f"Case 2: .*{message}"):
        evaluate(agent, [{"prompt": "a"}, {"prompt": "b", "h": history}], history="h")
    assert agent.model.requests == []


@pytest.mark.parametrize("option", ["history", "turns", "stubs"])
def test_a_misspelt_column_is_named(option):
    with pytest.raises(ConfigError, match=f"{option}= names no column: 'befor'. Did you mean 'before'"):
        evaluate(clerk(), [{"prompt": "a", "before": []}], **{option: "befor"})


CHAT = [{"role": "system", "content": "One word."}, *EARLIER, {"role": "user", "content": "Where?"}]


@pytest.mark.parametrize(
    ("case", "prompt"),
    [
        ({"input": CHAT, "n": 1}, "{input}"),
        ({"messages": CHAT}, None),
        ({"prompt": json.dumps(CHAT), "n": 1}, None),
        ({"n": 1}, lambda case: CHAT),
        (CHAT, None),
    ],
)
def test_a_prompt_that_is_a_chat_is_unpacked_after_the_variants_own_system_prompt(case, prompt):
    agent = clerk(system="Be kind.")
    assert evaluate(agent, [case], prompt=prompt).rows[0].prompt == "Where?"
    assert sent(agent)[:2] == [("system", "Be kind.\n\nOne word."), ("user", "I am in Ayr")]


def test_a_chat_inside_a_template_stays_text():
    agent = clerk()
    evaluate(agent, [{"chat": EARLIER}], prompt="Summarise {chat}")
    assert len(sent(agent)) == 1


def test_a_chat_that_ends_with_the_answer_expects_it_and_does_not_send_it():
    cases = [{"messages": [EARLIER[0], {"role": "assistant", "content": each}]} for each in ("Ayr", "Rye")]
    assert passes(evaluate(clerk(), cases, checks=checks.contains())) == [True, False]


def test_each_turn_is_checked_against_its_own_expectations():
    right = [
        {"prompt": "track A1", "tools": "track", "expected": "Leeds"},
        "hm",
        {"prompt": "ok", "tools": []},
    ]
    wrong = [{"prompt": "track A1", "expected": "York"}, {"prompt": "refund A1", "expected": "refunded"}]
    report = evaluate(clerk(), [{"t": right}, {"t": wrong}], turns="t", checks=checks.contains())
    assert passes(report) == [True, False]
    assert report.rows[0].text == "track A1 | hm | ok"
    assert report.rows[1].verdicts[0].reason.startswith("Turn 1: Expected 'York'")
    assert (report.rows[1].called, report.rows[1].turns) == (("track", "refund"), 4)
    assert "User: refund A1" in html_of(report)
    assert passes(evaluate(clerk(), [{"t": json.dumps(right)}], turns="t", checks=checks.called())) == [True]


def test_the_cases_own_expectations_are_about_the_whole_conversation():
    turns = ["track A1", "refund A1"]
    cases = [{"t": turns, "tools": each, "expected": "refunded"} for each in ("track refund", "refund track")]
    assert passes(evaluate(clerk(), cases, turns="t", checks=[checks.called(), checks.contains()])) == [
        True,
        False,
    ]


def test_a_function_is_about_the_turns_whose_columns_it_reads_or_else_about_the_end():
    turns = [{"prompt": "track A1", "most": 20}, {"prompt": "refund A1", "most": 3}]

    def is_short(result, case):
        return len(result.text) <= case["most"]

    def ends_well(result):
        return result.text == "refunded"

    verdicts = evaluate(clerk(), [{"t": turns}], turns="t", checks=[is_short, ends_well]).rows[0].verdicts
    assert [(each.passed, each.reason) for each in verdicts] == [(False, "Turn 2:"), (True, "")]


def test_a_check_that_fits_no_turn_is_refused():
    with pytest.raises(ConfigError, match="Case 1: It has no column 'expected'"):
        evaluate(clerk(), [{"t": ["a", {"prompt": "b", "expect": "b"}]}], turns="t", checks=checks.contains())


def test_a_turn_that_was_never_reached_fails():
    turns = [{"prompt": "track A1", "tools": "track"}, {"prompt": "refund A1", "tools": "refund"}]
    row = evaluate(clerk(max_turns=1), [{"t": turns}], turns="t", checks=checks.chose()).rows[0]
    assert (row.passed, row.verdicts[0].reason) == (False, "Turn 2: There was no answer to check.")


def test_stored_turns_are_checked_again_and_an_edited_turn_is_run_again(tmp_path):
    turns = [{"prompt": "track A1", "expected": "Leeds", "tools": "refund"}, {"prompt": "b", "expected": "b"}]
    options = {"turns": "t", "results": tmp_path / "results.jsonl"}
    assert passes(evaluate(clerk(), [{"t": turns}], checks=checks.contains(), **options)) == [True]
    row = evaluate(clerk(), [{"t": turns}], checks=[checks.contains(), checks.called()], **options).rows[0]
    assert (row.reused, [each.passed for each in row.verdicts]) == (True, [True, False])
    assert not evaluate(clerk(), [{"t": [turns[0], "c"]}], **options).rows[0].reused


def test_naming_the_history_leads_to_new_runs(tmp_path):
    cases, results = [{"prompt": "a", "h": EARLIER}], tmp_path / "results.jsonl"
    evaluate(clerk(), cases, results=results)
    assert evaluate(clerk(), cases, results=results, history="h").rows[0].text == "I am in Ayr | a"


def test_a_judge_sees_what_was_said_up_to_the_turn_that_it_judges():
    judge = ScriptedModel(lambda request: '{"reason": "Fine.", "passed": true}')
    cases = [{"h": EARLIER, "t": [{"prompt": "first", "rule": "It is brief."}, "second"]}]
    assert passes(evaluate(clerk(), cases, history="h", turns="t", checks=checks.judge(judge, "{rule}"))) == [
        True
    ]
    (question,) = (each.messages[-1].text for each in judge.requests)
    assert "Noted." in question and "It is brief." in question and "second" not in question


def test_a_private_history_makes_the_run_private(tmp_path):
    owner = clerk()
    owner.ask("my secret", private=True)
    cases = [{"prompt": "What?", "h": owner.conversation}]
    report = evaluate(clerk(), cases, history="h", results=tmp_path / "r.jsonl", checks=lambda result: False)
    assert "secret" in report.rows[0].text
    assert report.rows[0].private and "secret" not in (tmp_path / "r.jsonl").read_text()


def test_a_model_plays_the_user_until_the_goal_is_met():
    user = ScriptedModel(["track A1", "refund A1", "Thank you. DONE"])
    cases = [{"goal": "Get A1 refunded", "tools": "track refund"}]
    row = evaluate(clerk(), cases, user=user, checks=checks.called()).rows[0]
    assert (row.passed, row.prompt, row.text) == (True, "Get A1 refunded", "refunded")
    question = user.requests[1].messages[-1].text
    assert "Get A1 refunded" in question and 'Assistant: "A1 is in Leeds"' in question
    assert row.judge_usage.total_tokens > 0


def test_the_user_follows_the_cases_prompt_and_stops_at_its_limit():
    user = ScriptedModel(lambda request: "Is it done")
    row = evaluate(clerk(), [{"prompt": "Hi", "aim": "Nag"}], user=user, goal="{aim}", user_turns=2).rows[0]
    assert row.text == "Hi | Is it done | Is it done"


def test_a_user_that_fails_or_runs_out_of_budget_is_no_score():
    cases = [{"prompt": "Hi", "goal": "Nag"}] * 20
    report = evaluate(clerk(), cases, user=ScriptedModel(lambda request: AuthError("No key.")), concurrency=1)
    assert (passes(report), report.not_run) == ([None], 19)
    assert "No key." in report.rows[0].error
    user = ScriptedModel(lambda request: "More")
    assert passes(evaluate(clerk(), cases[:1], user=user, budget=Budget(max_total_tokens=1))) == [None]


def test_a_private_variant_makes_its_user_private(tmp_path):
    user = Agent(
        ScriptedModel(["my secret", "DONE"]), recording=Recording(tmp_path / "recording.jsonl", mode="auto")
    )
    evaluate(clerk(private=True), [{"goal": "Tell"}], user=user, results=tmp_path / "results.jsonl")
    assert not any("secret" in each.read_text() for each in tmp_path.glob("*.jsonl"))


@pytest.mark.parametrize("prompt", ["Q: {q}", lambda case: f"Q: {case['q']}"])
def test_a_prompt_opens_the_turns_unless_it_reads_their_columns(prompt):
    cases = [{"q": "a", "t": ["b", "c"]}, {"q": "unused", "t": [{"Q": "b"}, "c"]}]
    report = evaluate(clerk(), cases, prompt=prompt, turns="t")
    assert [row.text for row in report.rows] == ["Q: a | b | c", "Q: b | c"]


@pytest.mark.parametrize("turn", [{"user": "b"}, {"role": "assistant", "content": "b"}])
def test_a_turn_without_a_prompt_is_refused_and_does_not_repeat_the_cases(turn):
    with pytest.raises(ConfigError, match="Case 1: A turn has no 'prompt'"):
        evaluate(clerk(), [{"prompt": "a", "t": [turn]}], turns="t")


def test_a_chat_that_is_both_the_history_and_the_prompt_is_sent_once():
    assert evaluate(clerk(), [{"h": CHAT}], history="h").rows[0].text == "I am in Ayr | Where?"


def test_a_history_that_was_not_named_is_pointed_out(caplog):
    cases = [{"prompt": "a", "history": EARLIER}]
    evaluate(clerk(), cases, history="history")
    evaluate(clerk(), cases, prompt="Summarise {history}")
    assert caplog.messages == []
    evaluate(clerk(), cases)
    assert "give history='history'" in caplog.text


@pytest.mark.parametrize("in_a_cell", [True, False])
def test_a_private_conversation_as_the_prompt_makes_the_run_private(tmp_path, in_a_cell):
    owner = clerk()
    owner.ask("my secret", private=True)
    case, prompt = ({"chat": owner.conversation}, None) if in_a_cell else ({}, lambda _: owner.conversation)
    report = evaluate(clerk(), [case], prompt=prompt, results=tmp_path / "r.jsonl")
    assert "secret" in report.rows[0].text and "secret" not in (tmp_path / "r.jsonl").read_text()
