"""The pytest plugin, in a pytest of its own, with no conftest."""

import operator
from types import SimpleNamespace

import nbformat
import pytest

from nbagent.testing import nbval_outputs
from tests.support.recordings import command, lines, write_notebook

pytestmark = pytest.mark.slow

TESTS = """
import os, pytest
from nbagent import Agent
from nbagent.testing import ScriptedModel

@pytest.mark.parametrize("case", ["a/b", "a:b", "A/B"])
def test_asks(agent_recording, case):
    model = ScriptedModel([case] if "NBAGENT_RECORDING" in os.environ else [])
    assert Agent(model).run(os.environ.get("PROMPT", "hi")).text == case
    assert "FAIL" not in os.environ
"""


def test_the_fixture_gives_each_test_a_recording_and_prunes_it_only_after_a_pass(tmp_path):
    (tmp_path / "test_mine.py").write_text(TESTS)

    def replies():
        return [len(lines(each, "reply")) for each in (tmp_path / "recordings" / "test_mine").iterdir()]

    assert (
        "run: NBAGENT_RECORDING=auto pytest 'test_mine.py::test_asks[a/b]'"
        in command(tmp_path, "pytest").stdout
    )
    assert "3 failed" in command(tmp_path, "pytest", NBAGENT_RECORDING="auto", PROMPT="old", FAIL="1").stdout
    assert "3 failed" in command(tmp_path, "pytest", NBAGENT_RECORDING="auto", FAIL="1").stdout
    assert replies() == [2, 2, 2]
    assert "3 passed" in command(tmp_path, "pytest", NBAGENT_RECORDING="auto").stdout
    assert replies() == [1, 1, 1]
    assert "3 passed" in command(tmp_path, "pytest").stdout


def test_the_plugin_loads_nothing_heavy_and_the_helpers_need_no_pytest(tmp_path):
    (tmp_path / "light.py").write_text(
        "import sys, nbagent.testing\n"
        "assert 'pytest' not in sys.modules\n"
        "import nbagent.pytest_plugin\n"
        "print({'pydantic', 'IPython', 'httpx', 'nbagent.agent', 'nbagent.recording'} & set(sys.modules))"
    )
    assert command(tmp_path, "light").stdout == "set()\n"


def test_html_and_times_that_are_not_ours_are_still_compared(tmp_path):
    write_notebook(
        tmp_path / "other.ipynb",
        "%load_ext nbagent\n%agent recording chat.jsonl\nimport os\nfrom IPython.display import HTML",
        "%agent usage\nHTML(f'<b>{os.getpid()}</b>')",
        "import datetime\ndisplay({'text/plain': f'← {datetime.datetime.now()}'}, raw=True)",
        "HTML('<b>same</b>')",
    )
    assert command(tmp_path, "nbagent", "record", "other.ipynb").returncode == 0
    output = command(tmp_path, "pytest", "--nbval").stdout
    assert "2 failed, 2 passed" in output
    assert "mismatch 'text/html'" in output


def test_a_figures_copy_for_latex_is_not_compared():
    figure = nbformat.v4.new_output(
        "display_data", {"image/png": "AAAA"}, metadata={"nbagent": {"figure": True}}
    )
    cell = SimpleNamespace(parent=None, cell=nbformat.v4.new_code_cell(), compare_outputs=operator.eq)
    nbval_outputs.adapt([cell])
    assert cell.compare_outputs([figure], []) and cell.compare_outputs([], [figure])
