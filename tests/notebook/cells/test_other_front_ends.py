"""The plugin in Notebook 7, on ipykernel 6, with jupyter-collaboration, and when it cannot do its work."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.support.echo import Echo, calling
from tests.support.lab import BUNDLE, Lab, environment

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)

INSERT = calling(("insert_cell", {"source": "inserted = 1"}))


def whole_job(lab, echo):
    """Reorder, read, edit, insert and restart. Gives the notebook, which is still open."""
    setup = f"{echo.setup}\n%agent tools add notebook"
    edit = calling(("edit_cell", {"cell": 2, "old": "6", "new": "8"}), options="--notebook")
    notebook = lab.open([setup, "print(6 * 7)", "%%agent\na", "%%agent\nb", edit, INSERT])
    notebook.run_all()
    assert "42" in str(echo.requests[2].json) and notebook.sources()[6:] == ["inserted = 1"]
    notebook.cell(1).get_by_role("button", name="Accept").click()
    assert notebook.sources()[1] == "print(8 * 7)"
    expect(notebook.cell(2).locator(".cm-lineWrapping")).to_have_count(1)

    notebook.insert(3, "%%agent\nx")
    notebook.run(3)
    assert echo.prompts == ["a", "x"]
    expect(notebook.cell(4).locator(".nbagent-stale")).to_be_visible()
    notebook.restart()
    notebook.run(0)
    notebook.run(4)
    assert echo.prompts == ["a", "x", "b"]
    return notebook


def test_notebook_7():
    with (
        Echo() as echo,
        Lab(app="notebook", windowed=True, height=1600) as lab,
        whole_job(lab, echo) as notebook,
    ):
        notebook.page.locator(".jp-NotebookPanel-toolbar").get_by_text("Prompt").click()
        assert "%%agent\n" in notebook.sources()


@pytest.mark.install
@pytest.mark.timeout(900)
def test_as_installed_on_ipykernel_6_with_two_windows_that_collaborate(tmp_path):
    python = environment(tmp_path, "jupyterlab", "jupyter-collaboration", "ipykernel<7")
    with (
        Echo() as echo,
        Lab(python=python, plugin="installed", height=1600) as lab,
        whole_job(lab, echo) as first,
    ):
        second = lab.open_file(first.path.name)
        first.write(6, INSERT.replace("= 1", "= 2"))
        expect(second.cell(6)).to_contain_text("= 2")
        second.run(6)
        expect(first.cell(7)).to_contain_text("inserted = 2")
        assert first.sources()[7:] == second.sources()[7:] == ["inserted = 2"]
        second.page.close()


def ask_twice(lab, echo):
    with lab.open([echo.setup, "%%agent\na", "%%agent\nb"]) as notebook:
        notebook.run_all()
        assert echo.prompts == ["a", "b"]
        return [notebook.output(index).inner_text() for index in (1, 2)]


def test_a_missing_plugin_is_named_and_the_cells_still_run():
    with Echo() as echo, Lab(plugin=None) as lab:
        first, second = ask_twice(lab, echo)
    assert "plugin is not loaded" in first and "cannot see the order" in second


def test_a_server_that_drops_the_plugins_answers_gives_a_note_and_no_hang():
    kinds = [
        "execute_request",
        "kernel_info_request",
        "comm_info_request",
        "history_request",
        "debug_request",
    ]
    flags = [f"--MappingKernelManager.allowed_message_types={kind}" for kind in kinds]
    with Echo() as echo, Lab(flags=flags) as lab:
        first, second = ask_twice(lab, echo)
    assert "did not answer within 10 s" in first and "did not answer within 1 s" in second


def test_a_plugin_of_another_version_is_named(tmp_path):
    for script in shutil.copytree(BUNDLE, tmp_path / "bundle").glob("static/*.js"):
        script.write_text(script.read_text().replace("{protocol:1,", "{protocol:2,"))
    with Echo() as echo, Lab(plugin=tmp_path / "bundle") as lab:
        assert "not of this kernel's version" in ask_twice(lab, echo)[0]
