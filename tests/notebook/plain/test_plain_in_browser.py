"""`%agent cells` and the export of a notebook, through the plugin in a real JupyterLab."""

import pytest
from nbformat.v4 import new_markdown_cell

from tests.support.analysis import PARK, SETUP, TOTAL, Plain, running
from tests.support.echo import Echo, calling
from tests.support.lab import Lab, patient_expect

pytestmark = pytest.mark.browser

PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()"
CODE = ['result_1 = select(table=rides, station="Park")\nresult_1', "total(table=result_1)", "n = 1", PLOT]


@pytest.fixture(scope="module")
def lab():
    with Lab(height=1400) as lab:
        yield lab


@pytest.fixture
def notebook(lab):
    with Echo() as echo:
        setup = f"{echo.setup}\n%config NBAgent.approve = 'allow'"
        prompts = [calling(PARK), calling(TOTAL), running("n = 1", PLOT)]
        with lab.open([new_markdown_cell("# Rides"), setup, SETUP, *prompts, "%agent cells"]) as notebook:
            notebook.run_all()
            yield notebook


def test_the_cells_appear_with_their_outputs_once_and_survive_saving(notebook):
    expect = patient_expect()
    notebook.run(6)
    expect(notebook.page.locator(".jp-Notebook .jp-Cell")).to_have_count(11)
    notebook.reopen()
    assert notebook.sources()[7:] == CODE
    expect(notebook.output(7).locator("table")).to_be_visible()
    expect(notebook.output(8)).to_contain_text("39800")
    expect(notebook.output(10).locator("img")).to_be_visible()


def test_the_export_has_what_is_in_the_editor_before_and_after_a_restart(notebook):
    notebook.insert(11, "Not saved yet.", kind="markdown")
    notebook.insert(12, "%agent export plain.ipynb --check")
    for is_restarted in (False, True):
        if is_restarted:
            notebook.restart()
            notebook.run(1)
            notebook.run(2)
        notebook.run(12)
        patient_expect()(notebook.output(12)).to_contain_text("runs to its end in a fresh kernel")
        plain = Plain(notebook.lab.root / "plain.ipynb")
        assert plain.code[1:] == CODE and (plain.prose[0], plain.prose[-1]) == ("# Rides", "Not saved yet.")
        assert ("image/png" in plain.text) != is_restarted
