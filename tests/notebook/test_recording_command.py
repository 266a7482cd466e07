"""`%agent recording` in a real kernel, and a notebook that JupyterLab saved under nbval."""

import pytest

from tests.support.kernel import Kernel
from tests.support.lab import Lab
from tests.support.recordings import command, lines
from tests.support.server import Server, chat

pytestmark = pytest.mark.slow

SET_UP = """%load_ext nbagent
import itertools
from nbagent import Agent
from nbagent.testing import ScriptedModel
numbers = itertools.count(1)
mine = ScriptedModel(lambda request: f"Reply {next(numbers)}", name="mine")
other = ScriptedModel(lambda request: "Other", name="other")
%agent model mine"""


@pytest.fixture(scope="module")
def shared():
    with Kernel(env={"NBAGENT_RECORDING": "auto"}) as kernel:
        yield kernel


@pytest.fixture
def kernel(shared):
    shared.run(f"{SET_UP}\n%agent reset --all\n%agent recording off").check()
    return shared


def test_a_cell_that_is_run_again_replays_until_fresh_replaces_its_reply(kernel):
    assert kernel.run("%agent recording a.jsonl").text == "Recording: a.jsonl"
    cells = [kernel.run(f"%%agent {flag}\nHi", "cell") for flag in ("", "", "--fresh", "")]
    assert [each.text for each in cells] == ["Reply 1", "Reply 1", "Reply 2", "Reply 2"]
    assert ["replayed" in each.html for each in cells] == [False, True, False, True]
    assert kernel.run("print(Agent(mine).run('Hi').text)").text == "Reply 2"
    kernel.run("%agent recording off")
    assert kernel.run("%%agent\nHi", "cell").text == "Reply 3"


def test_running_the_record_line_twice_keeps_what_was_just_recorded(kernel):
    for prompt in ("One", "Two"):
        kernel.run("%agent recording b.jsonl --mode record").check()
        kernel.run(f"%%agent --new\n{prompt}").check()
    assert len(lines(kernel.cwd / "b.jsonl", "reply")) == 2


def test_a_readers_model_is_not_recorded_until_any_model_and_prune_drops_the_unused(kernel):
    path = kernel.cwd / "c.jsonl"
    kernel.run("Agent(mine, recording='c.jsonl').run('Hi')\n%agent recording c.jsonl").check()
    committed = path.read_bytes()
    cell = kernel.run("%%agent --new -m other\nHi")
    assert (cell.text, path.read_bytes()) == ("Other", committed)
    assert "other runs live and is not recorded" in cell.html
    kernel.run("%agent recording c.jsonl --any-model\n%agent ask --new -m other Hi").check()
    assert [each["model"] for each in lines(path, "reply")] == ["mine", "other"]
    assert "1 removed" in kernel.run("%agent recording prune").html
    assert [each["model"] for each in lines(path, "reply")] == ["other"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("d.jsonl --mode replya", "Did you mean 'replay'"),
        ("d.jsonl --scrub (", "Cannot scrub"),
        ("--mode replay", "Options go with a file"),
        (". ", "Cannot read"),
        ("prune", "no recording to prune"),
    ],
)
def test_a_line_that_cannot_work_says_why_and_changes_nothing(kernel, line, message):
    assert message in kernel.run(f"%agent recording {line}").error
    assert kernel.run("%agent recording").text == "Recording is off."


@pytest.mark.browser
def test_a_notebook_that_jupyterlab_ran_and_saved_passes_nbval_without_its_server(tmp_path):
    replies = [chat(calls=[("send", {"to": "all"})]), chat(["It is ", "sent."])] * 2
    with Server(*replies) as server, Lab(tmp_path, {"NBAGENT_RECORDING": "auto"}) as lab:
        notebook = lab.open(
            [
                f"%load_ext nbagent\n%agent model openai:m --base-url {server.url}/v1\n"
                "%agent recording chat.jsonl",
                "from nbagent import Agent, tool\n@tool(approve=True)\ndef send(to: str):\n    return 'ok'",
                "%%agent\nSend it.",
                f"Agent('openai:m', base_url='{server.url}/v1', tools=[send]).run('Send it again.')",
                "%agent usage",
            ]
        )
        notebook.run_all(wait=False)
        for cell in (2, 3):
            notebook.output(cell).locator(".jp-Stdin-input").wait_for()
            notebook.answer("y")
        notebook.wait_idle()
        saved = notebook.save()
        notebook.close()
    assert saved.cells[2].outputs[0].data["text/plain"].endswith("← [approved] ok\nIt is sent.")
    assert saved.cells[3].execution_count
    outcome = command(tmp_path, "pytest", "--nbval", notebook.path.name)
    assert "5 passed" in outcome.stdout, outcome.stdout
