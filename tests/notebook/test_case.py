"""`%agent case`, saved conversations as cases, and an evaluation that is stopped in a cell."""

import json
import shutil
from pathlib import Path

import pytest

from nbagent import ConfigError, FileError, checks, evaluate
from tests.support.desk import clerk

SAMPLES = Path(__file__).parents[1] / "samples"
TOOLS = """%%agent_tools
def track(order: str) -> str:
    return "Leeds"
def refund(order: str) -> str:
    return "refunded"
"""


@pytest.fixture
def path(nb, tmp_path):
    nb.run(TOOLS).check()
    return tmp_path / "cases.jsonl"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_wrong_turn_is_kept_with_its_history_and_scored(nb, path):
    nb.run('%%agent\ncall track {"order": "A0"}').check()
    nb.run("%%agent\nrefund A1").check()
    said = nb.run(f"""%agent case {path} --call 'refund(order="A1")' --text refunded""").check().text
    assert "'refund A1', after 1 earlier turn" in said
    assert "It expects refund(order='A1'), and 'refunded' in the answer." in said
    assert lines(path)[0] == {"nbagent": "cases", "version": 1}
    agent = clerk()
    row = evaluate(agent, path).rows[0]
    assert [(each.name, each.passed) for each in row.verdicts] == [("chose", True), ("contains", True)]
    assert [each.role for each in agent.model.requests[0].messages] == [
        *("user", "assistant", "tool", "assistant", "user")
    ]


def test_keeping_the_same_turn_again_replaces_its_expectations_and_keeps_added_columns(nb, path):
    nb.run("%%agent\ntrack A1").check()
    nb.run(f"%agent case {path} --text York").check()
    path.write_text(path.read_text().replace('{"prompt"', '{"note": "mine", "prompt"'))
    for _ in range(2):
        assert nb.run(f"%agent case {path} --call track").text.startswith("Case 1 of")
    assert lines(path)[1:] == [
        {"prompt": "track A1", "tools": [{"name": "track", "arguments": {}}], "note": "mine"}
    ]


def test_with_no_option_the_calls_that_were_made_are_expected(nb, path):
    nb.run('%%agent\ncall track {"order": "A1"}\ncall track {"wrong": 1}').check()
    assert "It expects track(order='A1')." in nb.run(f"%agent case {path}").text


def test_running_all_again_adds_nothing_and_never_takes_a_new_answer_for_the_right_one(nb, path):
    for answer in ("Hello.", "Hi."):
        made = 'call("track", order="A1"), "Leeds"' if answer == "Hello." else '"No idea."'
        nb.run(
            f"from nbagent.testing import ScriptedModel, call\nother = ScriptedModel([{answer!r}, {made}])"
        )
        nb.run("%%agent --new -m other\nhello").check()
        nb.run("%%agent -m other\nWhere is A1?").check()
        said = nb.run(f"%agent case {path}").check().text
    assert "expects something other than this turn did" in said
    (case,) = lines(path)[1:]
    assert (case["tools"][0]["name"], case["history"][1]["content"]) == ("track", "Hello.")


def test_cases_with_different_expectations_each_get_the_checks_that_fit(nb, path):
    for prompt, option in [
        ("track A1", "--text Leeds --text York"),
        ("refund A2", "--no-call"),
        ("hi", "--no-call"),
    ]:
        nb.run(f"%%agent --new\n{prompt}").check()
        nb.run(f"%agent case {path} {option}").check()
    rows = evaluate(clerk(), path).rows
    assert [(row.verdicts[0].name, row.passed) for row in rows] == [
        *(("contains", True), ("chose", False), ("chose", True))
    ]
    with pytest.raises(ConfigError, match="Case 2: No check fits its columns"):
        evaluate(clerk(), path, checks=checks.contains())


def test_an_attached_file_goes_with_the_case(nb, path, tmp_path):
    (tmp_path / "note.txt").write_text("Leave it next door.")
    nb.run(f"%%agent -f {tmp_path / 'note.txt'}\nRead this").check()
    nb.run(f"%agent case {path} --text door").check()
    (tmp_path / "note.txt").unlink()
    assert evaluate(clerk(), path).rows[0].passed


def test_what_cannot_be_kept_says_why_and_writes_nothing(nb, path):
    assert "There is no turn to keep" in nb.run(f"%agent case {path}").stderr
    nb.run("%%agent\nhello").check()
    for option in ("--call 'track(1)'", "--call 'track(order=A1)'", "--call 'track{'", "--call 'a().b()'"):
        assert "is not a call" in nb.run(f"%agent case {path} {option}").stderr
    assert "not both" in nb.run(f"%agent case {path} --call track --no-call").stderr
    nb.run("%%agent --private\nsecret").check()
    assert "is private" in nb.run(f"%agent case {path}").stderr
    assert not path.exists()


def test_another_file_is_left_alone_and_a_misspelt_tool_is_pointed_out(nb, path):
    nb.run("%%agent\nhello").check()
    assert "Did you mean 'track'" in nb.run(f"%agent case {path} --call trak").text
    path.write_text('{"prompt": "mine"}\n')
    assert "is left as it is" in nb.run(f"%agent case {path}").stderr
    assert path.read_text() == '{"prompt": "mine"}\n'


def test_a_saved_conversation_gives_a_case_for_each_prompt(tmp_path):
    agent = clerk()
    for prompt in ("track A1", "thanks"):
        agent.ask(prompt)
    agent.save(tmp_path / "talk.jsonl")
    for source in (tmp_path / "talk.jsonl", agent.conversation):
        rows = evaluate(clerk(), source, checks=[checks.chose(), checks.equals()]).rows
        assert [(row.passed, row.text) for row in rows] == [
            (True, "A1 is in Leeds"),
            (True, "track A1 | thanks"),
        ]
        assert [each.name for each in evaluate(clerk(), source).rows[0].verdicts] == ["chose"]
    agent.ask("secret", private=True)
    assert all(row.private for row in evaluate(clerk(), agent.conversation).rows)


def test_the_released_samples_give_cases_and_a_newer_file_is_refused(tmp_path):
    kept = evaluate(clerk(), SAMPLES / "cases-v1.jsonl").rows
    assert [row.passed for row in kept] == [True, True]
    both = evaluate(clerk(), [SAMPLES / "cases-v1.jsonl", SAMPLES / "conversations-v1.jsonl"])
    assert len(both.rows) > len(kept)
    newer = Path(shutil.copy(SAMPLES / "cases-v1.jsonl", tmp_path))
    newer.write_text(newer.read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(FileError, match="Upgrade nbagent"):
        evaluate(clerk(), newer)


def test_stopping_an_evaluation_shows_the_report_so_far_in_place_of_a_traceback(nb):
    nb.run(
        "import nbagent\ndef stop(prompt):\n    if prompt == 'c': raise KeyboardInterrupt\n    return prompt"
    )
    ran = nb.run("nbagent.evaluate(stop, ['a', 'b', 'c', 'd'])")
    (error,) = (each for each in ran.outputs if each["output_type"] == "error")
    assert "1 variant on 2 cases" in ran.text
    assert error["traceback"] == ["KeyboardInterrupt", "2 finished rows are in this exception's .result."]
    caught = nb.run("try: nbagent.evaluate(stop, ['a', 'c'])\nexcept KeyboardInterrupt: pass")
    assert caught.text == ""
