"""`%agent recording` in a real kernel, and a notebook that JupyterLab saved under nbval."""

import nbformat
import pytest

from tests.support.kernel import Kernel
from tests.support.lab import Lab
from tests.support.recordings import command, lines, write_notebook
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


ORDERS = """%load_ext nbagent
from nbagent import tool
from nbagent.testing import ScriptedModel, call

@tool(approve=True)
def send(to: str):
    return f"Sent to {to}."

def answer(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else call("send", to=last.text)

mine = ScriptedModel(answer, name="mine")
%agent model mine
%agent recording chat.jsonl"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A notebook with an approval, as a front end saves it after Run All, twice."""
    folder = tmp_path_factory.mktemp("orders")
    sources = [ORDERS, "team = 'sales'", "%%agent -t send\n{team}", "%agent recording prune"]
    notebook = nbformat.read(write_notebook(folder / "orders.ipynb", *sources), 4)
    notebook.cells[1].metadata.tags = ["parameters"]
    with Kernel(env={"NBAGENT_RECORDING": "auto"}) as kernel:
        kernel.run(f"import os; os.chdir({str(folder)!r})").check()
        for cell in notebook.cells * 2:
            ran = kernel.run(cell.source, cell.id, answers=["y"]).check()
            cell.outputs, cell.execution_count = list(map(nbformat.from_dict, ran.outputs)), 1
    nbformat.write(notebook, folder / "orders.ipynb")
    return folder


def test_a_notebook_that_was_run_twice_passes_nbval(recorded):
    assert "already loaded" in (recorded / "orders.ipynb").read_text()
    outcome = command(recorded, "pytest", "--nbval", "orders.ipynb")
    assert "4 passed" in outcome.stdout, outcome.stdout


def test_under_papermill_reuse_replays_approvals_and_leaves_the_file_alone(recorded):
    before = (recorded / "chat.jsonl").read_bytes()

    def transcript(*parameters):
        done = command(
            recorded, "papermill", "orders.ipynb", "out.ipynb", *parameters, NBAGENT_RECORDING="reuse"
        )
        assert done.returncode == 0, done.stdout
        outputs = nbformat.read(recorded / "out.ipynb", 4).cells[-2].outputs
        return "".join(each.data.get("text/plain", "") for each in outputs)

    assert transcript().endswith("← [approved] Sent to sales.\nSent to sales.")
    other = transcript("-p", "team", "legal")
    assert "legal" in other and "Pending" in other and "Sent to" not in other
    assert (recorded / "chat.jsonl").read_bytes() == before
