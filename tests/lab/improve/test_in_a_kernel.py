"""`%agent improve` and `improve` in a real kernel, under nbval, on a Dask cluster and in JupyterLab."""

import inspect

import pytest

from tests.support import shop
from tests.support.kernel import Kernel
from tests.support.lab import Lab, patient_expect
from tests.support.needs import missing, needs_gepa
from tests.support.offline import nbval, offline_variables
from tests.support.recordings import command, write_notebook

pytestmark = needs_gepa

MODELS = f"""
import re
import nbagent
from nbagent import Agent, checks, tool
from nbagent.testing import ScriptedModel, call
BETTER = {shop.BETTER}
{"".join(map(inspect.getsource, (shop.cases, shop.clerk, shop.editor)))}
model, writer = ScriptedModel(clerk, name="clerk"), ScriptedModel(editor, name="editor")
asks, right = cases(), checks.chose("{{tool}}")
%agent model model
"""
TRACK, REFUND = (f"@tool\n{inspect.getsource(each).strip()}" for each in (shop.track, shop.refund))
IMPROVE = "%agent improve asks --checks right --writer writer -o found"


def set_up(editor):
    cells = [editor.add(source) for source in (MODELS, TRACK, REFUND)]
    editor.run_all()
    return cells


def proposals(editor):
    return {each["id"]: each["new"] for each in editor.requests if each["operation"] == "propose"}


def test_the_magic_improves_the_kernels_tools_and_offers_each_edit(nb, editor):
    _, track, refund = set_up(editor)
    ran = editor.run(IMPROVE).check()
    assert "The gain is shown on 10 held-out cases" in ran.text and "tokens" not in ran.text
    assert proposals(editor) == {
        track.id: TRACK.replace("Looks up.", shop.BETTER["track"]),
        refund.id: REFUND.replace("Does it.", shop.BETTER["refund"]),
    }
    assert nb.eval("[track.__doc__, found.descriptions]") == ["Looks up.", shop.BETTER]
    assert len(ran.outputs) < 8  # No bar for each of its evaluations.


def test_a_hidden_cell_gets_no_edit_and_the_person_is_told(nb, editor):
    _, track, refund = set_up(editor)
    track.tags = ["nbagent-hide"]
    ran = editor.run(
        "found = nbagent.improve(Agent(model, tools=[track, refund]), asks, checks=right, writer=writer)"
    )
    assert list(proposals(editor)) == [refund.id]
    assert "copy them by hand: track" in str(ran.check().outputs)


def test_the_best_agent_follows_a_guard_that_a_cell_adds_later(nb, editor):
    _, track, _ = set_up(editor)
    editor.run(IMPROVE).check()
    editor.run(track, TRACK.replace("@tool", "@tool(approve=True)")).check()
    assert nb.eval("found.agent.run('Where is parcel A1?', wait_for=False).status") == "pending"


def test_an_interrupted_magic_shows_the_best_so_far_and_continues(nb):
    for source in (MODELS, TRACK, REFUND):
        nb.run(source).check()
    nb.run("""
import os, signal
seen = []
def interrupting(request):
    seen.append(request)
    if len(seen) == 30:
        os.kill(os.getpid(), signal.SIGINT)
    return clerk(request)
model = ScriptedModel(interrupting)
""").check()
    stopped = nb.run(IMPROVE)
    assert "KeyboardInterrupt" in stopped.error and "Run this cell again" in stopped.text
    assert "The gain is shown" in nb.run(IMPROVE).check().text
    first_turns = nb.eval("sum(each.messages[-1].role == 'user' for each in seen) + len(writer.requests)")
    assert 0 <= first_turns - nb.eval("found.runs") <= 8  # Those that were under way.


def test_a_failure_in_python_shows_the_best_so_far_once(nb):
    for source in (
        MODELS,
        TRACK,
        REFUND,
        "refusing = ScriptedModel(lambda request: nbagent.AuthError('No.'))",
    ):
        nb.run(source).check()
    ran = nb.run("nbagent.improve(Agent(model, tools=[track, refund]), asks, checks=right, writer=refusing)")
    assert "UnfinishedError" in ran.error and ran.text.count("until an error stopped it") == 1


def test_the_kernels_privacy_and_budget_hold(nb):
    for source in (MODELS, TRACK, REFUND, "%config NBAgent.private = True"):
        nb.run(source).check()
    refused = nb.run(IMPROVE)
    assert "--share-traces" in f"{refused.error}{refused.stderr}"
    nb.run("%config NBAgent.kernel_max_total_tokens = 100").check()
    assert "the budget allowed no more" in nb.run(f"{IMPROVE} --share-traces").check().text


@pytest.mark.slow
def test_a_recorded_search_passes_strict_nbval_with_no_model(tmp_path):
    absent = "import os\nif 'ABSENT' in os.environ: del clerk, editor"
    lazily = MODELS.replace("(clerk,", "(lambda r: clerk(r),").replace("(editor,", "(lambda r: editor(r),")
    python = "nbagent.improve(Agent(model, tools=[track, refund]), asks, checks=right, writer=writer, seed=1)"
    cells = ["%load_ext nbagent\n%agent recording n.jsonl", lazily, absent, TRACK, REFUND, IMPROVE, python]
    path = write_notebook(tmp_path / "n.ipynb", *cells)
    recorded = command(tmp_path, "nbagent", "record", path.name)
    assert recorded.returncode == 0, recorded.stdout
    assert path.read_text().count("The gain is shown") == 4  # Each cell's text and HTML.
    code, output = nbval(tmp_path, path.name, {**offline_variables(tmp_path), "ABSENT": "1"})
    assert code == 0 and "7 passed" in output, output


@pytest.mark.slow
def test_a_search_runs_on_a_dask_cluster():
    try:
        import distributed  # noqa: F401
    except ImportError:
        missing("Dask is not installed")
    with Kernel() as kernel:
        for source in ("%load_ext nbagent", MODELS, REFUND):
            kernel.run(source).check()
        kernel.run("""
import os
from distributed import Client, LocalCluster

def track(order_id: str) -> int:
    "Looks up."
    return os.getpid()

budget = nbagent.Budget()
with LocalCluster(
    n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None,
    scheduler_kwargs=dict(dashboard_address="127.0.0.1:0"), worker_dashboard_address="127.0.0.1:0",
) as cluster, Client(cluster) as client:
    workers = set(client.run(os.getpid).values())
    options = dict(checks=right, writer=writer, budget=budget, executor=client.get_executor())
    found = nbagent.improve(Agent(model, tools=[track, refund]), asks, **options)
pids = {int(row.text.strip(".")) for row in found.after if row.called == ("track",)}
""").check()
        assert kernel.eval("[found.shown, found.descriptions, len(model.requests)]") == [True, shop.BETTER, 0]
        assert kernel.eval("bool(pids) and pids <= workers")
        assert kernel.eval("budget.total_tokens == found.usage.total_tokens")


@pytest.mark.browser
def test_in_jupyterlab_one_edit_is_accepted_and_one_rejected():
    expect = patient_expect()
    with Lab() as lab, lab.open([f"%load_ext nbagent\n{MODELS}", TRACK, REFUND, IMPROVE]) as notebook:
        notebook.run_all()
        expect(notebook.output(3).locator("ins").first).to_have_text(shop.BETTER["track"])
        assert notebook.sources()[1:3] == [TRACK, REFUND]
        notebook.cell(1).get_by_role("button", name="Accept").click()
        notebook.cell(2).get_by_role("button", name="Reject").click()
        assert notebook.sources()[1:3] == [TRACK.replace("Looks up.", shop.BETTER["track"]), REFUND]
        notebook.run_all()
        expect(notebook.output(3).locator("ins")).to_have_text([shop.BETTER["refund"]])
