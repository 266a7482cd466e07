import pytest

from nbagent import ConfigError, FileError, Image, evaluate
from nbagent.lab.evaluation.loading import load
from nbagent.testing import ScriptedModel


def prompts(cases, prompt=None):
    return [row.prompt for row in evaluate(ScriptedModel(lambda _: "ok"), cases, prompt=prompt).rows]


def test_what_is_not_a_list_of_cases_is_refused(tmp_path):
    with pytest.raises(FileError, match="Cannot read cases"):
        load(tmp_path / "absent.csv")
    for given_cases in ([], {"q": "one"}, [1], None):
        with pytest.raises(ConfigError):
            load(given_cases)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_dataframes_gaps_are_empty_and_its_integers_stay_whole(library):
    frame = pytest.importorskip(library).DataFrame({"n": [1, None], "word": [None, "b"]})
    assert prompts(frame, "<{n}|{word}>") == ["<1|>", "<|b>"]


def test_a_template_fills_columns_everywhere_and_leaves_other_braces():
    template = '```\n{Source code}\n```\nGive {"a": {"b": 1}} for {{x}}.'
    expected = '```\n{other}\n```\nGive {"a": {"b": 1}} for {x}.'
    assert prompts([{"source code": "{other}", "other": 1}], template) == [expected]


def test_without_a_template_the_prompt_is_its_column_or_the_only_one():
    assert prompts(["a", {"Prompt": "b", "n": 1}, {"question": "c"}]) == ["a", "b", "c"]


def test_a_picture_in_a_case_is_attached():
    picture = Image.from_bytes(b"\x89PNG\r\n\x1a\n")
    (row,) = evaluate(ScriptedModel(["A cat."]), [{"photo": picture}], prompt="What is {photo}?").rows
    assert row.result.messages[0].images == (picture,)
