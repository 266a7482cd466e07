"""Cells under jupyter-server-documents, which runs them on the server and appends each display update."""

import threading

import pytest

from tests.support.lab import Lab, environment
from tests.support.server import Response, Server, chat

pytestmark = [pytest.mark.browser, pytest.mark.install, pytest.mark.timeout(900)]

SETUP = """
%load_ext nbagent
import time
from nbagent import tool

@tool
def add(a: int, b: int):
    print("adding")
    time.sleep(0.3)
    return a + b
"""
CALL = chat(calls=[("add", {"a": 2, "b": 3})])
TRANSCRIPT = "→ add(a=2, b=3)\n← 5\nThe sum is five."


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The extension takes over any JupyterLab that it is installed beside, so it gets its own."""
    python = environment(
        tmp_path_factory.mktemp("server-documents"), "jupyterlab", "jupyter-server-documents"
    )
    with Lab(python=python) as lab:
        yield lab


def slowly(*then):
    """An answer that takes several redraws, with the steps `then` before its last word."""
    first, second, *rest = chat(["The sum", " is", " five."]).steps
    return Response([first, 0.3, second, 0.3, *then, *rest])


def start(lab, server, cell):
    setup = f"{SETUP}%agent model openai-chat:m --base-url {server.url}"
    notebook = lab.open([setup, cell, "print('The end')"])
    notebook.run_all(wait=False)
    return notebook


def saved_outputs(notebook):
    """The second cell's outputs as text, once the server has written the finished notebook."""
    notebook.output(2).get_by_text("The end").wait_for()
    cells = notebook.on_disk(until=lambda saved: saved.cells[2].outputs).cells
    assert notebook.output(1).locator(".jp-OutputArea-child").count() == len(cells[1].outputs)
    return [each.get("text") or each.data.get("text/plain") for each in cells[1].outputs]


def test_a_cell_streams_in_one_output_and_ends_as_one(lab):
    seen = threading.Event()
    with (
        Server(CALL, slowly(lambda: seen.wait(120))) as server,
        start(lab, server, "%%agent\nAdd.") as notebook,
    ):
        notebook.output(1).get_by_text("The sum is").wait_for()
        shown = notebook.output(1).inner_text()
        seen.set()
        assert [shown.count(piece) for piece in ("add(a=2, b=3)", "The sum", "unfinished")] == [1, 1, 1]
        assert saved_outputs(notebook) == [TRANSCRIPT]


def test_lines_that_share_a_cell_leave_one_output_each_and_keep_the_rest(lab):
    cell = "print('before')\n%agent ask Add.\nprint('between')\n%agent ask Again."
    with Server(CALL, slowly(), slowly()) as server, start(lab, server, cell) as notebook:
        outputs = [text.strip() for text in saved_outputs(notebook) if text is None or text.strip()]
        assert outputs == ["before", TRANSCRIPT, "between", "The sum is five."]


def test_a_comparison_leaves_no_progress_bar(lab):
    with (
        Server(default=slowly()) as server,
        start(lab, server, "x = 1\n%agent ask --repeat 2 Add.") as notebook,
    ):
        [text] = saved_outputs(notebook)
        assert text.count("The sum is five.") == 2
