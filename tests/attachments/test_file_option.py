"""`%%agent -f` in a real kernel."""

import pytest

from tests.support import files, shipped

TOOLS = '''
import pandas
from nbagent import File

def total(table: pandas.DataFrame) -> float:
    """Sum the amounts."""
    return float(table.amount.sum())

def get(path: str) -> File:
    """Get a file."""
    return File(path)

%agent tools add total get
'''


@pytest.fixture
def nb(nb):
    files.write_all(nb.cwd)
    return nb


@pytest.mark.parametrize(
    ("option", "note", "content"),
    [
        ("-f report.pdf", "report.pdf (PDF, 2 pages)", "[Page 2]\nCosts fell."),
        ('--file "my notes.txt"', "my notes.txt (text, 1 line)", "Café opens at nine."),
        ("-f orders.csv", "orders.csv (CSV, 2 rows)", "Lima"),
        ("-f book.xlsx", "book.xlsx (workbook, 2 sheets)", "Rent"),
        ("-f study.ipynb", "study.ipynb (notebook, 2 cells)", "mean is 12.375"),
    ],
)
def test_each_kind_reaches_the_model_and_the_output_names_it(nb, option, note, content):
    cell = nb.run(f"%%agent {option}\nRead it").check()
    assert f"Attached {note}." in cell.text
    assert nb.eval("sent()")[-1].startswith("Read it") and content in nb.eval("sent()")[-1]


def test_a_picture_goes_as_a_picture(nb):
    assert "Attached 1 picture." in nb.run("%%agent -f dot.png\nLook").check().text
    assert nb.eval("[each.media_type for each in model.requests[-1].messages[-1].images]") == ["image/png"]


def test_the_option_repeats_and_takes_variables(nb):
    nb.run("from pathlib import Path\npaths = [Path('orders.csv'), 'book.xlsx']").check()
    cell = nb.run("%agent ask -f {paths} -f report.pdf Compare them").check()
    assert "orders.csv (CSV, 2 rows), book.xlsx (workbook, 2 sheets), report.pdf" in cell.text


def test_how_a_pdf_went_is_shown_but_is_not_in_the_transcript(nb):
    cell = nb.run("%%agent -f report.pdf\nRead").check()
    assert "goes as text" in cell.html and "goes as text" not in cell.text


def test_the_output_says_that_a_file_was_not_utf_8(nb):
    (nb.cwd / "old.txt").write_bytes("Café crème à 5 €".encode("cp1252"))
    assert "old.txt is not UTF-8, and was read as Windows-1252" in nb.run("%%agent -f old.txt\nRead").html


def test_a_tool_and_python_take_a_table_by_its_handle(nb):
    nb.run(TOOLS + "%agent tools add python").check()
    assert "Got 24.75" in nb.run('%%agent -f orders.csv\ncall total {"table": "@file_orders"}').check().text
    cell = nb.run('%%agent\ncall python {"code": "@file_orders.city[1]"}', answers=["y"]).check()
    assert "Got Lima" in cell.text


def test_code_hears_that_a_table_is_gone_and_a_decorator_is_no_handle(nb):
    nb.run("%agent tools add python\nfile_cache = lambda function: 7").check()
    cell = nb.run('%%agent\ncall python {"code": "@file_orders.sum()"}', answers=["y"])
    assert "@file_orders is not in memory. Ask the user to attach" in cell.text
    cell = nb.run('%%agent\ncall python {"code": "@file_cache\\ndef f(): pass\\nf"}', answers=["y"])
    assert "Got 7" in cell.text


@pytest.mark.parametrize(("name", "content"), [("report.pdf", "Costs fell."), ("book.xlsx", "Rent")])
def test_a_tools_file_reaches_the_model_and_its_row(nb, name, content):
    nb.run(TOOLS).check()
    cell = nb.run(f'%%agent\ncall get {{"path": "{name}"}}').check()
    assert content in nb.eval("sent()")[-1] and f"File {name}" in cell.html


def test_running_the_cell_again_reads_the_file_again_under_the_same_handle(nb):
    nb.run(TOOLS).check()
    source = '%%agent -f orders.csv\ncall total {"table": "@file_orders"}'
    nb.run(source, cell_id="a").check()
    (nb.cwd / "orders.csv").write_text("id,amount\n1,99\n")
    assert "Got 99.0" in nb.run(source, cell_id="a").check().text
    assert len(nb.eval("prompts()")) == 1


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("-f reprot.pdf", "Did you mean"),
        ("-f scan.pdf", "it is scanned"),
        ("-f locked.pdf", "it is encrypted"),
        ("-f orders.csv --max-chars 50", "it is too large"),
        ("-f report.pdf --schemas-only", "only schemas may be sent"),
        ("-f {nothing}", "no variable 'nothing'"),
    ],
)
def test_a_refused_file_sends_nothing_and_leaves_the_cells_earlier_turn(nb, option, said):
    nb.run("%%agent\nFirst", cell_id="a").check()
    cell = nb.run(f"%%agent {option}\nRead", cell_id="a")
    assert cell.error and said in cell.error + cell.stderr and "nbagent/" not in cell.traceback
    assert nb.eval("len(model.requests)") == 1
    nb.run("%%agent\nNext", cell_id="b").check()
    assert nb.eval("prompts()") == ["First", "Next"]


def test_a_path_that_sends_only_its_name_hints_at_the_option(nb):
    nb.run("path, word = 'report.pdf', 'nowhere.pdf'\n%agent tools add python").check()
    cell = nb.run("%%agent\nRead {path} and {word}").check()
    assert "add -f {path}" in cell.html and "-f {word}" not in cell.html and "-f {path}" not in cell.text
    assert "add -f" not in nb.run("%%agent -f {path}\nRead {path}").check().html


def test_a_file_in_a_variable_is_filled_in(nb):
    nb.run("from nbagent import File\nreport = File('report.pdf')").check()
    nb.run("%%agent\nRead {report}").check()
    assert "Costs fell." in nb.eval("sent()")[-1]


def test_a_dry_run_shows_the_file_and_sends_nothing(nb):
    assert "Costs fell." in nb.run("%%agent --dry-run -f report.pdf\nRead").check().text
    assert nb.eval("len(model.requests)") == 0


def test_a_private_cell_stores_nothing_of_its_file(nb):
    nb.run("quiet = ScriptedModel(['ok'])").check()
    cell = nb.run("%%agent -m quiet --private -f report.pdf\nRead").check()
    assert "Attached 1 file." in cell.text
    assert "Revenue" not in str(cell.outputs) and "report.pdf" not in str(cell.outputs)


@pytest.mark.slow
def test_an_exported_test_passes_without_the_attached_files(nb, tmp_path):
    nb.run(TOOLS).check()
    nb.run('%%agent -f report.pdf -f dot.png -f orders.csv\ncall total {"table": "@file_orders"}').check()
    nb.run('%%agent\ncall get {"path": "book.xlsx"}').check()
    nb.run('%%agent --schemas-only -f orders.csv\ncall total {"table": "@file_book_costs"}').check()
    cell = nb.run(f"%agent export {tmp_path / 'reader.py'}").check()
    assert "get, as it returns a file" in cell.text and "total, as it takes an attached table" in cell.text
    assert "Costs fell." in (tmp_path / "test_reader.py").read_text()
    shipped.assert_passes(tmp_path)
