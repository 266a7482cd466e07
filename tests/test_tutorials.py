"""The tutorials in notebooks/, and the demo. Each test works on a copy."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from tests.support.analysis import Plain
from tests.support.kernel import Kernel
from tests.support.lab import Lab
from tests.support.listener import listening
from tests.support.offline import nbval, offline_variables
from tests.support.recordings import command, lines
from tests.support.weights import GRANITE, gguf_of

pytestmark = pytest.mark.slow

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
TUTORIALS = sorted(path.name for path in NOTEBOOKS.glob("*.ipynb"))
FIRST = "01-first-agent.ipynb"
MODEL = f"local:{GRANITE}"

# Another model by its name, which gives the recorded replies, so that no weights have to run.
READERS_MODEL = """
class Mine:
    name, window, asked = "readers:model", 8192, 0

    def why_not_pdf(self, pdf):  # So attached files reach it as they were recorded.
        return ""

    def stream(self, request):
        from nbagent import Recording

        self.asked += 1
        return Recording({recording!r}, "replay").wrap({model!r}).stream(request)

mine = Mine()
"""

every_tutorial = pytest.mark.parametrize("name", TUTORIALS)


@pytest.fixture
def copy(tmp_path):
    ignored = shutil.ignore_patterns(".*", "__pycache__")
    return shutil.copytree(NOTEBOOKS, tmp_path / "notebooks", ignore=ignored)


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    return offline_variables(tmp_path_factory.mktemp("offline"))


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def recording_of(name):
    return NOTEBOOKS / "recordings" / Path(name).with_suffix(".jsonl")


def demo(folder, **env):
    return subprocess.run(
        [sys.executable, folder / "demo.py"], env={**os.environ, **env}, capture_output=True, text=True
    )


def test_offline_means_no_connection_and_no_embedded_model(tmp_path, offline):
    with listening() as server, Kernel(tmp_path, offline) as kernel:
        fetched = kernel.run(f"import urllib.request; urllib.request.urlopen({server.url!r})")
        asked = kernel.run(f"from nbagent import Agent; Agent({MODEL!r}).run('Hello')")
    assert "no network" in fetched.error and not server.paths
    assert "there is no xllamacpp" in asked.error


@every_tutorial
def test_a_tutorial_passes_strict_nbval_offline_and_leaves_no_file(copy, offline, name):
    before = contents(copy)
    status, output = nbval(copy, name, offline)
    cells = code_cells(copy / name)
    assert status == 0 and f" {len(cells)} passed" in output, output
    assert contents(copy) == before
    # nbval compares nothing for a cell that was never run, or that is marked.
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not any(cell.metadata.get("tags") or "NBVAL_" in cell.source for cell in cells)


def test_the_data_analysis_tutorial_leaves_a_plain_notebook_with_its_chart(copy, offline):
    with Kernel(copy, {**offline, "NBAGENT_RECORDING": "replay"}) as kernel:
        for cell in code_cells(copy / "03-data-analysis.ipynb")[:-1]:
            kernel.run(cell.source, cell.id).check()
        kernel.run("%agent export harbour.ipynb").check()
    plain = Plain(copy / "harbour.ipynb")
    assert 'average(table=file_winter, column="minutes")' in plain.code
    assert "image/png" in plain.cell("plot_hours(hours=result_1)").outputs[0].data
    assert "dropna" not in plain.text and "%agent" not in plain.text


def test_changing_a_tools_result_fails_with_that_diff(copy, offline):
    path = copy / FIRST
    path.write_text(path.read_text("utf-8").replace('lamp\\": 37', 'lamp\\": 36'), "utf-8")
    status, output = nbval(copy, FIRST, offline)
    assert status == 1
    assert re.search(r"^-.*\b37\n\+.*\b36$", output, re.M), output
    assert f"nbagent record {FIRST}" in output


@pytest.mark.browser
def test_tutorials_that_jupyterlab_ran_and_saved_pass_too(copy, offline):
    # Between them they have a plot, approval buttons and the panel.
    names = [FIRST, "03-data-analysis.ipynb", "07-approvals.ipynb", "11-comparing-prompts.ipynb"]
    with Lab(copy, {"NBAGENT_RECORDING": "replay"}) as lab:
        for name in names:
            with lab.open_file(name) as notebook:
                notebook.command("notebook:clear-all-cell-outputs")
                notebook.run_all()
                notebook.save()
    for name in names:
        assert (copy / name).read_bytes() != (NOTEBOOKS / name).read_bytes()
        # What `%agent cells` inserts has not run.
        assert all(cell.execution_count or "nbagent" in cell.metadata for cell in code_cells(copy / name))
        status, output = nbval(copy, name, offline)
        assert status == 0, output


@every_tutorial
def test_one_line_switches_a_tutorial_to_another_model_and_it_can_be_run_twice(copy, offline, name):
    cells = code_cells(copy / name)
    assert sum(cell.source.count("local:") for cell in cells) == 1
    with Kernel(copy, {**offline, "NBAGENT_RECORDING": "auto"}) as kernel:
        kernel.run(READERS_MODEL.format(recording=str(recording_of(name)), model=MODEL)).check()
        for cell in [*cells, *cells]:
            kernel.run(re.sub(f'"?{MODEL}"?', "mine", cell.source), cell.id).check()
        assert kernel.eval("mine.asked") >= len(lines(recording_of(name), "reply"))
    assert contents(copy / "recordings") == contents(NOTEBOOKS / "recordings")


def test_recording_again_finds_nothing_to_add_or_prune(copy, offline):
    done = command(copy, "nbagent", "record", *TUTORIALS, **offline)
    assert done.returncode == 0, done.stdout
    assert "pruned" not in done.stdout
    assert contents(copy / "recordings") == contents(NOTEBOOKS / "recordings")


def test_each_recording_belongs_to_a_tutorial_and_names_only_the_real_weights():
    recordings = sorted((NOTEBOOKS / "recordings").iterdir())
    assert recordings == [recording_of(name) for name in TUTORIALS]
    for path in recordings:
        assert {reply["model"] for reply in lines(path, "reply")} == {MODEL}


@every_tutorial
def test_a_tutorial_is_in_the_index_and_holds_no_dead_link_or_local_path(name):
    text = (NOTEBOOKS / name).read_text("utf-8")
    assert f"]({name})" in (NOTEBOOKS / "README.md").read_text("utf-8")
    for target in re.findall(r"\]\(([\w./-]+)[#)]", text):
        assert (NOTEBOOKS / target).exists(), target
    assert not re.search(r"/(home|tmp|root|work|Users|var)/", text + recording_of(name).read_text("utf-8"))


@pytest.mark.weights
@pytest.mark.timeout(900)
def test_the_demo_runs_the_real_model_and_says_which_weights_answered(copy, tmp_path):
    gguf_of(GRANITE)
    shutil.rmtree(copy / "recordings")
    before = contents(copy)

    done = demo(copy, HF_HUB_OFFLINE="1")

    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r'→ stock\(product="lamps?"\)\n← 37\n.*37', done.stdout)
    assert f"The model was {MODEL}." in done.stdout and "One reply made 2 calls." in done.stdout
    page = (tmp_path / "build" / "demo.html").read_text("utf-8")
    assert "01-first-agent.ipynb as it was last saved" in page
    assert 'class="nbagent ' in page and GRANITE in page and "replayed" not in page
    assert contents(copy) == before


def test_the_demo_fails_when_no_tool_ran(copy, offline, tmp_path):
    notebook = nbformat.read(copy / FIRST, as_version=4)
    guessing = "from nbagent.testing import ScriptedModel\nguess = ScriptedModel(lambda request: 'Many.')"
    defining = next(cell for cell in notebook.cells if "def stock" in cell.source)
    defining.source += f"\n{guessing}\n%agent model guess"
    nbformat.write(notebook, copy / FIRST)

    done = demo(copy, **offline)

    assert done.returncode == 1 and "No tool ran" in done.stderr
    assert not (tmp_path / "build" / "demo.html").exists()
