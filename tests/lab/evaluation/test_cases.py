import contextlib
import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbagent import ConfigError, FileError, Image, evaluate
from nbagent.lab.evaluation.cases import load
from nbagent.testing import ScriptedModel

CASES = [{"question": 'Say "café", twice', "expected": "007"}, {"question": "Two\nlines", "expected": ""}]
CSV = 'question,expected\n"Say ""café"", twice",007\n"Two\nlines",\n'
LINES = "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in CASES)

SAVED = {
    "clean.csv": CSV.encode(),
    "excel.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "ansi.csv": CSV.encode("cp1252"),
    "mac.csv": CSV.replace("\n", "\r").encode(),
    "unicode.txt": b"\xff\xfe"
    + 'question\texpected\nSay "café", twice\t007\n"Two\nlines"\n'.encode("utf-16-le"),
    "semicolons.csv": 'question;expected\n"Say ""café"", twice";007\n"Two\nlines";\n;\n'.encode(),
    "declared.csv": f"sep=,\n{CSV}".encode(),
    "titled.csv": f"My cases,\n\n{CSV}\n , \n".encode(),
    "spaced.csv": CSV.replace("question,expected", " question , expected,,").encode(),
    "fenced.csv": f"```csv\n{CSV}```\n".encode(),
    "clean.jsonl": LINES.encode(),
    "windows.jsonl": (LINES + " \n").replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell.jsonl": LINES.encode("utf-16"),
    "array.json": json.dumps(CASES, indent=2).encode(),
    "no-suffix": LINES.encode(),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cases")


def read(folder, name, data):
    (folder / name).write_bytes(data)
    return load(folder / name)


def prompts(cases, prompt=None):
    return [row.prompt for row in evaluate(ScriptedModel(lambda _: "ok"), cases, prompt=prompt).rows]


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(folder, name):
    assert read(folder, name, SAVED[name]) == CASES


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", b"q,e\n1,2\nHello, you,3\n", "line 3.*more cells"),
        ("a.csv", b"prompt\nHello, you\nAnd, you\nOr, me\n", "line 2.*needs quotes"),
        ("a.csv", b'q,e\n1,2\n"open,3\n4,5\n', "line 3.*quote is not closed"),
        ("a.csv", b"q,q\n1,2\n", "two columns are named 'q'"),
        ("a.csv", b"q,e\n", "has no cases"),
        ("a.csv", "q\né\n".encode() + b"\xe9", "line 3.*not UTF-8"),
        ("a.xlsx", b"PK\x03\x04\x00\x00", "Save it as CSV"),
        ("a.jsonl", b'{"q": 1}\n\n{"q": \n{"q": 3}\n', "line 3"),
        ("a.jsonl", b'{"q": 1}\n5\n', "line 2.*an object"),
        ("a.jsonl", b"[" * 100_000, "line 1"),
    ],
    ids=range(10),
)
def test_a_damaged_file_is_refused_by_line(folder, name, data, message):
    with pytest.raises(FileError, match=message):
        read(folder, name, data)


def test_what_is_not_a_list_of_cases_is_refused(folder):
    with pytest.raises(FileError, match="Cannot read cases"):
        load(folder / "absent.csv")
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


CELL = st.text(st.characters(exclude_categories=["Cs", "Cc", "Cf"]) | st.sampled_from('",;\t|\n'), min_size=1)


@settings(deadline=None)
@given(
    st.lists(st.tuples(*[CELL.map(lambda text: text.strip() or "x")] * 2), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_table_survives_both_kinds_of_file(folder, rows, delimiter, encoding):
    cases = [{"question": question, "expected": expected} for question, expected in rows]
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([("question", "expected"), *rows])
    assert read(folder, "any.csv", buffer.getvalue().encode(encoding)) == cases
    lines = "\n".join(json.dumps(case, ensure_ascii=False) for case in cases)
    assert read(folder, "any.jsonl", lines.encode(encoding)) == cases


@settings(deadline=None, max_examples=400)
@given(st.sampled_from(list(SAVED)), st.integers(0, 120), st.integers(0, 120), st.binary(max_size=8))
def test_a_garbled_file_gives_cases_or_a_file_error(folder, name, at, cut, noise):
    with contextlib.suppress(FileError):
        assert read(folder, name, SAVED[name][:at] + noise + SAVED[name][at + cut :])
