import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import nbformat
import pytest

from tests.support.kernel import Kernel
from tests.support.lab import Lab
from tests.support.markup import hostile
from tests.support.server import STALL, Server, chat

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SETUP = f"""
%load_ext nbagent
import sys; sys.path.append({str(ROOT)!r})
import nbagent
from nbagent.testing import ScriptedModel, call
from tests.support.sums import *
heard = lambda request: "/".join(m.text for m in request.messages if m.role != "assistant")
a, b = ScriptedModel(heard, name="a"), ScriptedModel(heard, name="b")
%agent model a
"""


@pytest.fixture(scope="module")
def kernel():
    with Kernel() as kernel:
        kernel.run(SETUP).check()
        yield kernel


def answers(kernel):
    return kernel.eval("{name: each.text for name, each in runs.items()}")


def test_models_and_system_prompts_are_crossed_from_the_current_conversation(kernel):
    kernel.run("%%agent_system -c cross\nOld").check()
    kernel.run("%%agent -c cross\nOne").check()
    cell = kernel.run("%%agent -c cross -m a -m b -s X -s Y -o runs\nTwo").check()
    assert answers(kernel) == {f"{m} · {s}": f"{s}/One/Two" for m in "ab" for s in "XY"}
    assert len(cell.outputs) == 1 and "nbagent" in cell.outputs[0]["metadata"]
    assert cell.text.startswith("a · X\n    X/One/Two\n\na · Y")
    assert kernel.run("%%agent -c cross\nThree").text == "Old/One/Three"
    assert ["cross", "6"] in [line.split()[:2] for line in kernel.run("%agent usage").text.splitlines()]


def test_a_cell_that_was_a_turn_starts_from_before_that_turn_and_leaves_it(kernel):
    for id, prompt in [("1", "One"), ("2", "Two"), ("3", "Three")]:
        kernel.run(f"%%agent -c was\n{prompt}", cell_id=id).check()
    for option, heard in [("", "One/Again"), ("--append", "One/Two/Three/Again"), ("--new", "Again")]:
        kernel.run(f"%%agent -c was --repeat 2 -o runs {option}\nAgain", cell_id="2").check()
        assert answers(kernel) == {"a #1": heard, "a #2": heard}
    assert kernel.run("%%agent -c was\nFour", cell_id="4").text == "One/Two/Three/Four"


def test_nobody_is_asked_and_nothing_is_approved(kernel):
    kernel.run("ran = []\nrisky = nbagent.tool(lambda: ran.append(1), name='risky', approve=True)").check()
    kernel.run("eager = ScriptedModel(lambda _: call('risky'))").check()
    cell = kernel.run("%%agent -m eager -t risky --repeat 2\nGo", answers=["y", "y"]).check()
    assert not cell.prompts and kernel.eval("ran") == []
    assert "waiting for approval" in cell.html


def test_the_cell_fails_only_if_every_run_does(kernel):
    kernel.run("down = ScriptedModel(lambda _: nbagent.ProviderError('Down.'))").check()
    kernel.run("%%agent -m down -m a\nHi").check()
    cell = kernel.run("%%agent -m down --repeat 2\nHi")
    assert "Every run failed" in cell.error and "Down." in cell.text
    assert "1 or more" in kernel.run("%%agent --repeat 0\nHi").error


def test_an_interrupt_shows_and_stores_the_finished_runs(kernel):
    with Server(chat().until(0, STALL)) as server:
        kernel.run(f"slow = nbagent.Agent('openai:m', base_url={server.url!r})").check()
        kernel.start("%%agent -c stop -m slow -m a -o runs\nHi")
        kernel.wait_for("1 of 2")
        kernel.interrupt()
        cell = kernel.finish()
    assert cell.error.startswith("KeyboardInterrupt")
    assert cell.text == "slow\n    Interrupted.\n\na\n    Hi"


def test_a_killed_kernel_loses_no_finished_case(kernel, tmp_path):
    path = tmp_path / "results.jsonl"
    with Server(*[chat("5")] * 4, default=chat().until(0, STALL)) as server:
        code = f"""
agent = nbagent.Agent("openai:m", base_url={server.url!r})
report = nbagent.evaluate(agent, sums(6), checks=nbagent.checks.contains(), results={str(path)!r})
report"""
        with Kernel() as doomed:
            doomed.run(SETUP).check()
            doomed.start(code)
            doomed.wait_for("4 of 6")
            doomed.kill()
        server.default = chat("5")
        cell = kernel.run(code).check()
    assert kernel.eval("sorted(row.reused for row in report.rows)") == [False] * 2 + [True] * 4
    assert "1/6" in cell.text and " of 6" not in cell.html
    assert len([json.loads(line) for line in path.read_text().splitlines()]) == 7


@pytest.mark.browser
def test_saved_outputs_are_inert_survive_distrust_and_pass_nbval():
    with Server() as listener, Lab() as lab:
        evil = f"evil = ScriptedModel(lambda _: {hostile(listener.url)!r})"
        cells = [
            SETUP + evil,
            "%%agent -m a -m evil\nHi",
            f"nbagent.evaluate({{{hostile(listener.url)!r}: evil, 'b': careful()}}, sums(2),"
            " checks=lambda result: ('It is' in result.text, result.text))",
        ]
        with lab.open(cells) as notebook:
            notebook.run_all()
            for trusted in (True, False):
                notebook.reopen(trusted=trusted)
                left, right = (notebook.output(1).locator("div[style*='290px']").nth(n) for n in (0, 1))
                assert left.bounding_box()["y"] == right.bounding_box()["y"]
                notebook.output(2).locator("details details > summary").first.click()
                assert "window.hacked=1" in notebook.output(2).inner_text()
                assert notebook.output(2).locator("img").evaluate("image => image.naturalWidth") == 640
                assert notebook.page.evaluate("window.hacked") is None
        assert not listener.requests
        assert nbformat.read(notebook.path, 4).cells[2].outputs
        command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", notebook.path.name]
        ran = subprocess.run(command, cwd=lab.root, capture_output=True, text=True)
        assert "3 passed" in ran.stdout, ran.stdout + ran.stderr


@pytest.mark.browser
def test_runs_that_belong_together_share_a_row_on_a_laptop(tmp_path):
    start = "You are a careful assistant who answers the questions of our shop's customers politely."
    rows = {
        f'-m a -m b -s "{start} Be brief." -s "{start} Be thorough."': [2, 2],
        "-m a -m b --repeat 3": [3, 3],
        "-s 1 -s 2 -s 3 -s 4": [2, 2],
    }
    with Lab(width=1366) as lab, lab.open([SETUP, *(f"%%agent {each}\nHi" for each in rows)]) as notebook:
        notebook.run_all()
        for trusted in (True, False):
            notebook.reopen(trusted=trusted)
            for cell, expected in enumerate(rows.values(), 1):
                notebook.select(cell)
                columns = notebook.output(cell).locator("div[style*='290px']")
                columns.first.wait_for()
                tops = Counter(each.bounding_box()["y"] for each in columns.all())
                assert list(tops.values()) == expected


@pytest.mark.parametrize("late", ["a", "b"])
def test_inspect_counts_a_comparisons_requests_by_column_whichever_ends_first(kernel, late):
    kernel.run(f"""
import threading
ended = threading.Event()
def racing(name):
    def answer(request):
        if request.messages[-1].role == "tool":
            ended.set()
            return "Done."
        assert name != {late!r} or ended.wait(20)
        return call("add", a=1, b=2)
    return ScriptedModel(answer, name=name)
left, right = racing("a"), racing("b")
%agent reset --all""").check()
    kernel.run("%%agent -m left -m right -t add\nGo").check()
    for number, (model, column) in enumerate([("a", "left")] * 2 + [("b", "right")] * 2, 1):
        cell = kernel.run(f"%agent inspect {number}").check()
        assert cell.text.startswith(f"Request {number} of 4 in conversation 'default', to {model}\n")
        assert f"column {column}" in cell.html
    assert kernel.run("%agent inspect").text == cell.text
    kernel.run("%%agent\nAlone").check()
    assert "comparison" not in kernel.run("%agent inspect").html
