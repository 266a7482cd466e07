import contextlib
import csv
import datetime
import io
import json
import sys
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbagent import FileError, checks, evaluate
from nbagent.lab.evaluation.loading import load
from nbagent.testing import ScriptedModel

CASES = [{"question": 'Say "café", twice', "expected": "007"}, {"question": "Two\nlines", "expected": ""}]
CSV = 'question,expected\n"Say ""café"", twice",007\n"Two\nlines",\n'
LINES = "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in CASES)


def workbook(**sheets):
    """A sheet whose name starts with an underscore is hidden."""
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name.startswith("_") else "visible"
        for row in rows:
            sheet.append(row)
    book.active = len(sheets) - 1
    book.save(buffer)
    return buffer.getvalue()


def open_document(rows):
    def cell(text):
        paragraphs = "".join(f"<text:p>{line}</text:p>" for line in text.splitlines())
        return f'<table:table-cell office:value-type="string">{paragraphs}</table:table-cell>'

    table = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        file.writestr("content.xml", f'<table:table table:name="One">{table}</table:table>')
    return buffer.getvalue()


ROWS = [list(CASES[0]), *(list(case.values()) for case in CASES)]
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
    "bare title.csv": f"My cases\n{CSV}".encode(),
    "one word.csv": f"Cases\n{CSV}".encode(),
    "clean.xlsx": workbook(One=ROWS),
    "indented.XLSX": workbook(One=[["My cases"], [], *([None, *row] for row in ROWS), [], [" "]]),
    "sheets.xlsx": workbook(_Lists=[["a"], ["b"]], Empty=[], One=ROWS),
    "named.xlsx": workbook(Notes=[["a"], ["b"]], Cases=ROWS),
    "clean.ods": open_document(ROWS),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cases")


def read(folder, name, data):
    (folder / name).write_bytes(data)
    return load(folder / name)


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(folder, name):
    assert read(folder, name, SAVED[name]) == CASES


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", b"q,e\n1,2\nHello, you,3\n", "line 3.*more cells"),
        ("a.csv", b'q,e\n1,2\n"open,3\n4,5\n', "line 3.*quote is not closed"),
        ("a.csv", b"q,q\n1,2\n", "two columns are named 'q'"),
        ("a.csv", b"q,e\n", "has no cases"),
        ("a.csv", "q\né\n".encode() + b"\xe9", "line 3.*not UTF-8"),
        ("a.xlsx", b"PK\x03\x04\x00\x00", "damaged, or no workbook"),
        ("a.csv", b"PK\x03\x04\x00\x00", "Save it as CSV"),
        ("a.jsonl", b'{"q": 1}\n\n{"q": \n{"q": 3}\n', "line 3"),
        ("a.jsonl", b'{"q": 1}\n5\n', "line 2.*an object"),
        ("a.jsonl", b"[" * 100_000, "line 1"),
    ],
    ids=range(10),
)
def test_a_damaged_file_is_refused_by_line(folder, name, data, message):
    with pytest.raises(FileError, match=message):
        read(folder, name, data)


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


@pytest.mark.parametrize("header", ["prompt", "question", "Frage"])
@pytest.mark.parametrize("mark", [";", ",", " |"])
@pytest.mark.parametrize("plain", [0, 1, 5])
def test_one_column_may_hold_any_delimiter(folder, header, mark, plain):
    prompts = [f"Name a colour{mark} one word", f"Hi{mark} you{mark} there", f"Yes{mark} no", *["Hi"] * plain]
    for order in (prompts, prompts[::-1]):
        text = "\n".join([header, *order, '"Quoted; and, so"'])
        assert read(folder, "one.csv", text.encode()) == [
            {header: each} for each in [*order, "Quoted; and, so"]
        ]


def test_a_workbooks_cells_read_as_they_show_and_are_checked(folder):
    day = datetime.datetime(2024, 3, 1)
    cells = [56088, 12.3 * 3, True, day, day.replace(hour=9), '["Oslo", "Christiania"]']
    cases = read(
        folder, "kinds.xlsx", workbook(One=[["prompt", "expected"], *(["Well?", each] for each in cells)])
    )
    texts = ["56088", "36.9", "TRUE", "2024-03-01", "2024-03-01 09:00:00", cells[-1]]
    assert [case["expected"] for case in cases] == texts
    model = ScriptedModel(lambda _: "True: 56,088 in Oslo, for $36.90.")
    report = evaluate(model, folder / "kinds.xlsx", checks=checks.contains())
    assert [row.passed for row in report.rows] == [True, True, True, False, False, True]


HEADER, BODY = ["item", "weight"], [["Red apple", "1.5"], ["Pear", "2"]]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([HEADER, ["", "kg"], *BODY], "row 2 looks like units"),
        ([HEADER, ["(name)", "[in kg]"], *BODY], "row 2 looks like units"),
        ([HEADER, *BODY, ["Total", "3.5"]], "row 4 looks like a total"),
        ([HEADER, *BODY, ["Summe:", "3.5"], ["As of May", ""]], "row 4 looks like a total"),
        ([HEADER, *BODY], None),
        ([HEADER, ["What is it?", "none"], *BODY], None),
        ([HEADER, *BODY, ["Total of both?", "3.5"], ["Which word?", "total"]], None),
    ],
)
def test_a_row_of_units_or_totals_is_pointed_out_and_kept(folder, caplog, suffix, rows, said):
    data = workbook(One=rows) if suffix == "xlsx" else "\n".join(map(",".join, rows)).encode()
    assert len(read(folder, f"rows.{suffix}", data)) == len(rows) - 1
    assert [said in each for each in caplog.messages] == ([True] if said else [])


def test_what_is_left_out_is_said(folder, caplog):
    assert read(folder, "two.xlsx", workbook(One=[["Title"], *ROWS], Two=ROWS)) == CASES
    sheets, title = caplog.messages
    assert "has 2 sheets, and the cases were read from 'One'" in sheets
    assert "row 2 was read as the column names" in title


def test_the_sheet_with_prompts_is_found_behind_a_cover(folder):
    assert read(folder, "covered.xlsx", workbook(About=[["Read me"], ["Made in May"]], One=ROWS)) == CASES


def test_a_workbook_names_the_extra_that_reads_it(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(FileError, match=r"jupyter-nbagent\[files\].*or save it as CSV"):
        read(folder, "clean.xlsx", SAVED["clean.xlsx"])


def test_one_column_may_have_its_first_comma_far_down(folder):
    assert read(folder, "long.csv", b"Frage\n" + b"Hi\n" * 20_000 + b"Hi, you\n")[-1] == {"Frage": "Hi, you"}


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("upper", "lower", "names"),
    [
        (["Input", "", "Output"], ["prompt", "lang", "expected"], ["prompt", "lang", "expected"]),
        (["Input", "Input", "Output"], ["prompt", "lang", "expected"], ["prompt", "lang", "expected"]),
        (["Asked", "In", "Right"], ["prompt", "lang", "expected"], ["prompt", "lang", "expected"]),
        (["prompt", "Expected", ""], ["", "unit", "value"], ["prompt", "unit", "value"]),
        (["Old", "", "New"], ["text", "lang", "text"], ["Old text", "lang", "New text"]),
    ],
)
def test_a_header_of_two_rows_is_read_as_one(folder, caplog, suffix, upper, lower, names):
    rows = [upper, lower, ["Two and two?", "en", "4"], ["One and one?", "en", "2"]]
    data = workbook(One=rows) if suffix == "xlsx" else "\n".join(map(",".join, rows)).encode()
    assert read(folder, f"rows.{suffix}", data) == [dict(zip(names, row, strict=True)) for row in rows[2:]]
    (said,) = caplog.messages
    assert "rows 1 and 2 were read together" in said


@pytest.mark.parametrize(
    "text", ["prompt,expected,\nhi,hello,a note\nbye,bye,", ",prompt,expected\na,text,Text\nb,bye,Bye"]
)
def test_a_column_without_a_name_does_not_make_a_header_of_the_first_case(folder, text):
    assert len(read(folder, "rows.csv", text.encode())) == 2
