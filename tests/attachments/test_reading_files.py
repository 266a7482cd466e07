"""What `File` makes of files as people save them."""

import datetime
import os
import sys
from pathlib import Path

import pandas
import pytest

from nbagent import Agent, ConfigError, File, FileError
from nbagent.limits import MAX_FILE_BYTES, MAX_FILE_CHARS
from nbagent.testing import ScriptedModel
from tests.support import files

pytestmark = pytest.mark.usefixtures("folder")

CLEAN = pandas.DataFrame(
    {
        "id": [1, 2],
        "city": ["Málaga", "Köln"],
        "zip": ["01234", "50667"],
        "day": ["15.03.2024", "01.12.2024"],
        "amount": [1234.5, -7.25],
        "paid": [True, False],
    }
)
HEAD = "id,city,zip,day,amount,paid"
ONE, TWO = "1,Málaga,01234,15.03.2024,1234.5,True", "2,Köln,50667,01.12.2024,-7.25,False"
CSV = f"{HEAD}\n{ONE}\n{TWO}\n"
GERMAN = CSV.replace(",", ";").replace("1234.5", "1234,5").replace("7.25", "7,25")
ROWS = [list(CLEAN), *CLEAN.values.tolist()]


def read(name, content):
    """The one table and the remarks. The code that an export repeats must give the same table."""
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    part = File(name).part()
    ((handle, code),) = part.loads
    pandas.testing.assert_frame_equal(eval(code, {"pandas": pandas}), part.tables[handle])
    return part.tables[handle], part.remarks


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.encode("cp1252"),
        CSV.replace(",", "\t").encode("utf-16"),
        CSV.replace(",", ", "),
        "sep=;\n" + GERMAN,
        GERMAN.replace("1234,5", "1.234,5"),
        CSV.replace("1234.5", '"1,234.5"'),
        "Orders of 2024\n\n" + CSV,
        CSV.replace("\n", ",\n"),
        f"{HEAD}\n{ONE}\n,,,,,\n{TWO}\n,,,,,\n",
        CSV.replace("city,", "city ,"),
    ],
    ids=range(12),
)
def test_a_csv_file_as_people_save_it_reads_like_a_clean_one(content):
    table, remarks = read("t.csv", content)
    pandas.testing.assert_frame_equal(table, CLEAN)
    assert ["is not UTF-8" in each for each in remarks] == [True] * isinstance(content, bytes)


@pytest.mark.parametrize(
    "rows",
    [ROWS, [["Orders"], [], *ROWS], [[], *([None, *row] for row in ROWS)]],
    ids=["clean", "title", "offset"],
)
def test_a_sheet_as_people_lay_it_out_reads_like_a_clean_one(rows):
    table, remarks = read("t.xlsx", files.workbook(Orders=rows))
    pandas.testing.assert_frame_equal(table, CLEAN)
    assert remarks == ()


def test_a_sheet_keeps_its_dates_and_loses_its_empty_rows():
    day = datetime.datetime(2024, 3, 15)
    table, _ = read("t.xlsx", files.workbook(A=[["n", "day"], [1, day], [], [2, day]]))
    assert (table.n.dtype, table.n.tolist(), table.day.tolist()) == ("int64", [1, 2], [day, day])


def test_an_empty_row_does_not_make_numbers_of_a_sheets_truth_values():
    table, _ = read("t.xlsx", files.workbook(A=[["n", "paid"], [1, True], [], [2, False]]))
    assert (table.paid.dtype, table.paid.tolist()) == ("bool", [True, False])


def test_codes_stay_whole_however_far_down_they_are():
    table, _ = read("t.csv", "zip,card\n" + "50667,1\n" * 20_000 + "01234,4111111111111111111\n,\n1,\n")
    assert table.iloc[-2].tolist() == ["01234", "4111111111111111111"]


def test_a_list_in_a_cell_is_not_taken_for_thousands():
    table, _ = read("t.csv", 'amount,parts\n"1,234.5","1,2,3"\n')
    assert table.iloc[0].tolist() == [1234.5, "1,2,3"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("a,b\nx,1.5\ny,(7.75)\nz,2\n", "Column 'b' is kept as text, because of values such as '(7.75)'"),
        ("a,b\nx,1\ny,#DIV/0!\nz,2\n", "'#DIV/0!'"),
        ("a;b\nx;1,234\ny;2,500\n", "Column 'b' is kept as text"),
        ("a;b\nx;1.234\ny;2.500\n", "The point in 1.234 is read as a decimal point"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "looks like a total"),
        ("1,2.5\n3,4.5\n", "first row is taken as the header"),
        ("Who,,What,\na,b,c,d\ne,f,g,h\n", "header may be missing or have two rows"),
    ],
)
def test_the_person_and_the_model_hear_of_what_may_be_misread(content, said):
    model = ScriptedModel(["ok"])
    result = Agent(model).run("Sum it", files=[File(content.encode(), "t.csv")])
    assert any(note.kind == "warning" and said in note.text for note in files.notes(result))
    assert said in model.requests[0].messages[-1].text


def test_each_visible_sheet_gets_a_handle_and_a_hidden_one_stays_back():
    rows = [["a", "b"], [1, 2]]
    data = files.workbook(hidden=["Pay"], Pay=[["salary"], [9]], **{"Q 1": rows, "Q-1": rows}, Blank=[])
    part = File(data, "Año 2024.xlsx").part()
    assert list(part.tables) == ["@file_año_2024_q_1", "@file_año_2024_q_1_2"]
    assert "salary" not in part.text and part.remarks == (
        "Año 2024.xlsx: The hidden sheet 'Pay' is left out.",
    )


def test_a_notebook_goes_with_its_outputs_and_without_its_hidden_cells():
    text = File("study.ipynb").part().text
    assert text == "# Study\n\n```python\nreport(orders)\n```\nOutput:\n```\nmean is 12.375\n```"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_reads_the_same_however_it_was_saved(encoding):
    saved = File("Café opens at nine.\r\n".encode(encoding), "my notes.txt")
    assert saved.part() == File("my notes.txt").part()


def test_another_encoding_can_be_named():
    assert File("Привет".encode("koi8-r"), encoding="koi8-r").part().text == "Привет"


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("reprot.pdf", None, "no such file.*Did you mean.*report.pdf"),
        ("https://example.invalid/a.pdf", None, "web address"),
        (".", None, "folder"),
        ("locked.pdf", None, "encrypted. Save a copy without the password"),
        ("cut.pdf", files.pdf("Text")[:200], "damaged"),
        ("empty.txt", b" \n", "it is empty"),
        ("letter.docx", files.workbook(A=[[1]]), "Attach a PDF"),
        ("cut.xlsx", files.workbook(A=[[1]])[:300], "damaged"),
        ("blank.xlsx", files.workbook(A=[]), "sheets are empty"),
        ("ragged.csv", b"a,b\n1,2\n3,4\n5,6,7\n", "not a regular table.*line 4"),
        ("wide.csv", b"a,b\n1,2,3\n", "not a regular table"),
        ("merged.ipynb", b'{\n"cells": [\n<<<<<<< HEAD\n]}', "damaged at line 3"),
        ("old.ipynb", b'{"worksheets": []}', "version 4"),
        ("long.txt", b"x" * (MAX_FILE_CHARS + 1), "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_go_is_refused_with_the_cause_before_anything_is_sent(name, content, said):
    if content:
        Path(name).write_bytes(content)
    agent = Agent(ScriptedModel(["ok"]))
    with pytest.raises(FileError, match=f"Cannot attach {name}: .*{said}"):
        agent.ask("Read it", files=[name])
    assert (agent.model.requests, agent.conversation.count) == ([], 0)


def test_a_huge_file_is_refused_unread():
    os.truncate("orders.csv", MAX_FILE_BYTES + 2**20)
    with pytest.raises(FileError, match="201 MB where the limit is 200"):
        File("orders.csv")


@pytest.mark.parametrize(("name", "module"), [("report.pdf", "pypdf"), ("book.xlsx", "python_calamine")])
def test_a_missing_reader_names_the_extra(monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(FileError, match=rf"needs {module}.*jupyter-nbagent\[files\]"):
        File(name)


def test_a_variable_is_no_file():
    with pytest.raises(ConfigError, match=r"not a DataFrame.*\{name\}"):
        File(CLEAN)


@pytest.mark.parametrize("mark", [";", ",", " |"])
def test_one_column_of_sentences_keeps_its_header(mark):
    reviews = [f"Came late{mark} but works", f"Good{mark} cheap", f"Loud{mark} heavy"]
    table, _ = read("reviews.csv", "\n".join(["review", *reviews]))
    assert table.to_dict("list") == {"review": reviews}
