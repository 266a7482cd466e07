"""The plugin in a real JupyterLab, with its default windowed scrolling."""

import json
import threading

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell
from playwright.sync_api import expect

from tests.support.echo import Echo, calling
from tests.support.lab import PANEL, Lab
from tests.support.server import chat
from tests.support.workbench import button, nbval, tab

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)

PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()"


@pytest.fixture(scope="module")
def lab():
    with Lab(env={"NBAGENT_RECORDING": "auto"}, windowed=True, height=1400) as lab:
        yield lab


@pytest.fixture
def echo():
    with Echo() as server:
        yield server


def asking(*texts):
    return [f"%%agent\n{text}" for text in texts]


def stale(notebook):
    return notebook.page.locator(".nbagent-stale")


def test_history_follows_inserts_moves_deletions_and_changes_of_type(lab, echo):
    with lab.open([echo.setup, *asking("a", "b", "c")]) as notebook:
        notebook.run_all()
        notebook.insert(2, "%%agent\nx")
        notebook.run(2)
        assert echo.prompts == ["a", "x"]
        expect(stale(notebook)).to_have_count(2)

        notebook.act(1, "move-cell-down")
        notebook.act(3, "delete-cell")
        notebook.run(3)
        assert echo.prompts == ["x", "a", "c"]
        notebook.command("notebook:undo-cell-action")
        notebook.run(notebook.sources().index("%%agent\nc"))
        assert echo.prompts == ["x", "a", "b", "c"]

        notebook.act(1, "change-cell-to-markdown")
        notebook.write(2, "y = 1")
        notebook.run(4)
        assert echo.prompts == ["b", "c"]

        notebook.insert(1, "%%agent\ntop")
        notebook.run_all()
        assert echo.prompts == ["top", "b", "c"]
        expect(stale(notebook)).to_have_count(0)


def test_an_answer_is_stale_only_while_its_history_differs(lab, echo):
    with lab.open([echo.setup, *asking("a", "b"), "%%agent -c side\ns", "%%agent --new\nn"]) as notebook:
        notebook.run_all()
        notebook.act(1, "delete-cell")
        expect(notebook.cell(1).locator(".nbagent-stale")).to_be_visible()
        expect(stale(notebook)).to_have_count(1)
        notebook.command("notebook:undo-cell-action")
        expect(stale(notebook)).to_have_count(0)
        notebook.write(1, "%%agent\na2")
        notebook.run(1)
        expect(stale(notebook)).to_have_count(1)
        notebook.reopen()
        expect(notebook.cell(2).locator(".nbagent-stale")).to_be_visible()
        assert "Stale" not in notebook.path.read_text()


def test_the_conversation_goes_on_after_a_restart_but_not_in_a_strangers_notebook(lab, echo):
    tools = "@tool\ndef add(a: int, b: int): return a + b"
    with lab.open([echo.setup, tools, calling(("add", {"a": 20, "b": 22})), *asking("b", "c")]) as notebook:
        notebook.run_all()
        for again in (notebook.restart, notebook.reopen):
            again()
            for index in (0, 1, 4):
                notebook.run(index)
            assert "42" in echo.text and echo.prompts[1:] == ["b", "c"]
        notebook.reopen(trusted=False)
        for index in (0, 4):
            notebook.run(index)
        assert echo.prompts == ["c"]
        expect(notebook.output(4)).to_contain_text("does not trust")


def test_a_call_that_a_button_approved_is_stored_with_its_result(lab, echo):
    tools = "@tool(approve=True)\ndef wipe(): return 'wiped'"
    with lab.open([echo.setup, tools, calling(("wipe", {}), options="--no-wait"), *asking("b")]) as notebook:
        for index in range(3):
            notebook.run(index)
        notebook.output(2).get_by_role("button", name="Approve", exact=True).click()
        expect(notebook.output(2)).to_contain_text("Done.")
        notebook.wait_idle()
        notebook.restart()
        for index in (0, 3):
            notebook.run(index)
        assert "wiped" in echo.text


def test_the_model_reads_unsaved_edits_and_the_outputs_of_the_same_run_all(lab, echo):
    hidden = new_code_cell("token = 'hunter2'; token", metadata={"tags": ["nbagent-hide"]})
    filler = [new_markdown_cell(f"Paragraph {number}\n\n" + "text\n\n" * 10) for number in range(30)]
    read = calling(("read_cells", {"first": 38}), options="--notebook")
    with lab.open(
        [
            echo.setup,
            hidden,
            "print(1)",
            PLOT,
            *filler,
            "'near'",
            "%%agent --notebook\nexplain",
            read,
            "below = 1",
        ]
    ) as notebook:
        notebook.write(2, "print('unsaved', 6 * 7)")
        notebook.run_all()
        first = json.dumps(echo.requests[0].json)
        assert "unsaved 42" in first and "Paragraph 29" in first and "data:image/png;base64,iVBOR" in first
        assert "below = 1" not in first and "below = 1" in echo.messages[-1]["content"]
        assert "hunter2" not in json.dumps(echo.requests[-1].json)
        notebook.write(34, "%agent ask asked later")
        notebook.run(34)
        notebook.page.evaluate(f"{PANEL}.model.cells.get(2).setMetadata('tags', ['nbagent-hide'])")
        notebook.run(35)
        assert echo.prompts == ["asked later", "explain"] and "unsaved" not in echo.text


def test_the_kernel_stays_busy_while_the_model_answers(lab, echo):
    release = threading.Event()
    echo.add(chat("Slow.").until(1, lambda: release.wait(60), *chat("Slow.").steps[1:]))
    with lab.open([echo.setup, *asking("a")]) as notebook:
        notebook.run(0)
        notebook.run(1, wait=False)
        expect(notebook.output(1)).to_contain_text("nfinished")
        status = notebook.page.evaluate(f"{PANEL}.sessionContext.kernelDisplayStatus")
        release.set()
        notebook.wait_idle()
        assert status == "busy"


def test_running_a_prompt_again_replaces_the_untouched_cells_that_it_inserted(lab, echo):
    def inserting(*sources):
        return calling(
            *(
                ("insert_cell", {"source": each, "kind": "markdown" if "#" in each else "code"})
                for each in sources
            )
        )

    with lab.open(
        [
            f"{echo.setup}\n%agent tools add notebook",
            inserting("# Note", "ran = 1", "b = 2"),
            "'ran' in dir()",
        ]
    ) as notebook:
        notebook.run_all()
        assert notebook.sources()[2:] == ["# Note", "ran = 1", "b = 2", "'ran' in dir()"]
        assert notebook.outputs(5)[0]["data"]["text/plain"] == "False"
        notebook.write(4, "b = 2  # mine")
        notebook.write(1, inserting("# Note", "c = 3"))
        notebook.reopen()
        notebook.run(0)
        notebook.run(1)
        assert notebook.sources()[2:] == ["# Note", "c = 3", "b = 2  # mine", "'ran' in dir()"]
        nbformat.validate(notebook.save())


def test_cells_that_are_inserted_after_a_click_replace_the_earlier_ones_and_stay(lab, echo):
    def inserting(*sources):
        calls = (("insert_cell", {"source": each, "run": True}) for each in sources)
        return calling(*calls, options="--no-wait")

    def approve(done):
        button(notebook.output(1), "Approve").click()
        expect(notebook.output(1)).to_contain_text(done)
        notebook.wait_idle()

    with lab.open([f"{echo.setup}\n%agent tools add notebook", inserting("a = 1", "b = 2"), "0"]) as notebook:
        notebook.run(0)
        notebook.run(1)
        approve("Approve")
        expect(notebook.cell(2)).to_contain_text("a = 1")
        approve("Done.")
        notebook.write(1, inserting("c = 3"))
        notebook.run(1)
        approve("Done.")
        assert notebook.sources()[2:] == ["c = 3", "0"]
        notebook.run(3)
        assert notebook.sources()[2:] == ["c = 3", "0"]


def test_a_prompt_from_the_panel_does_not_follow_a_hidden_one(lab, echo):
    secret = new_code_cell("%%agent\nsecret", metadata={"tags": ["nbagent-hide"]})
    with lab.open([echo.setup, "%agent panel", "%%agent\none", secret]) as notebook:
        notebook.run_all()
        assert echo.prompts == ["one", "secret"]
        chat = tab(notebook.output(1), "Chat")
        chat.locator("textarea").fill("two")
        button(chat, "Send").click()
        expect(chat).to_contain_text("TWO")
        assert echo.prompts == ["one", "two"]


def test_a_code_prompt_that_runs_three_times_leaves_one_cell(lab, echo):
    echo.add(*(chat(f"```python\nx = {number}\n```") for number in range(3)))
    with lab.open([echo.setup, "%%agent --code\nwrite", "after"]) as notebook:
        for index in (0, 1, 1, 1):
            notebook.run(index)
        assert notebook.sources()[2:] == ["x = 2", "after"]


def test_inserted_code_runs_only_after_a_yes_and_the_notebook_passes_nbval(lab, echo):
    code = "count += 1\nprint('counted')\ncount"
    setup = f"{echo.setup}\n%agent tools add notebook\n%agent recording inserted.jsonl"
    cells = [setup, new_markdown_cell("# Counting"), "count = 0"]
    prompt = calling(
        ("read_cells", {"first": 3}), ("insert_cell", {"source": code, "run": True}), options="--notebook"
    )
    with lab.open([*cells, prompt, "print(count)"]) as notebook:
        notebook.run_all(wait=False)
        notebook.answer("n")
        notebook.wait_idle()
        assert len(notebook.sources()) == 5 and notebook.outputs(4)[0]["text"] == "0\n"
        notebook.run(3, wait=False)
        notebook.answer("y")
        notebook.wait_idle()
        notebook.run(5)
        assert notebook.sources()[4] == code and notebook.outputs(5)[0]["text"] == "1\n"
        expect(notebook.output(4)).to_contain_text("counted")
        notebook.save()
    asked = len(echo.requests)
    checked = nbval(notebook.path)
    assert checked.returncode == 0, checked.stdout
    assert len(echo.requests) == asked


def test_an_edit_waits_as_a_diff_and_can_be_accepted_undone_rejected_or_refused(lab, echo):
    edit = calling(("edit_cell", {"cell": 2, "old": "a - b", "new": "a + b"}), options="--notebook")
    source = "a, b = 1, 2\ntotal = a - b"
    with lab.open([f"{echo.setup}\n%agent tools add notebook", source, edit]) as notebook:
        notebook.run_all()
        proposal = notebook.cell(1).locator(".nbagent-proposal")
        expect(proposal.locator(".nbagent-removed")).to_have_text("-total = a - b")
        expect(proposal.locator(".nbagent-added")).to_have_text("+total = a + b")
        assert notebook.sources()[1] == source
        proposal.get_by_role("button", name="Accept").dblclick()
        assert notebook.sources()[1] == source.replace("-", "+")
        notebook.cell(1).locator(".cm-content").click()
        notebook.page.keyboard.press("Control+z")
        assert notebook.sources()[1] == source

        notebook.run(2)
        proposal.get_by_role("button", name="Reject").click()
        expect(proposal).to_have_count(0)
        assert notebook.sources()[1] == source

        notebook.run(2)
        notebook.write(1, f"{source}  # mine")
        expect(proposal).to_contain_text("the cell has changed")
        expect(proposal.get_by_role("button", name="Accept")).to_have_count(0)


def test_an_edit_of_a_cell_that_changed_while_the_model_thought_is_refused(lab, echo):
    release = threading.Event()
    reply = chat(calls=[("edit_cell", {"cell": 2, "old": "1", "new": "2"})])
    echo.add(reply.until(0, lambda: release.wait(60), *reply.steps))
    with lab.open(
        [f"{echo.setup}\n%agent tools add notebook", "x = 1", "%%agent --notebook\nedit"]
    ) as notebook:
        notebook.run_all(wait=False)
        expect(notebook.output(2)).to_contain_text("Sent from the notebook")
        notebook.write(1, "x = 100")
        release.set()
        notebook.wait_idle()
        assert "the cell has changed" in echo.messages[-1]["content"]
        expect(notebook.page.locator(".nbagent-proposal")).to_have_count(0)


def test_a_second_window_and_a_second_view_insert_nothing_more(lab, echo):
    cells = [f"{echo.setup}\n%agent tools add notebook", calling(("insert_cell", {"source": "x = 1"}))]
    with lab.open(cells) as notebook:
        other = lab.open_file(notebook.path.name)
        notebook.command("docmanager:clone")
        notebook.run_all()
        assert notebook.sources()[2:] == ["x = 1"] and other.sources()[2:] == []
        other.page.close()


def test_a_prompt_wraps_and_is_coloured_as_markdown_and_other_cells_are_not(lab, echo):
    prompt = "%%agent -c x\nWhat's **the total** of {sales.amount}, not `{this}`, for each region?"
    with lab.open([prompt, "%%agent_system\nBe {brief}.", "%%agent_tools\nx = {'a'}"]) as notebook:
        expect(notebook.cell(0).locator(".nbagent-variable")).to_have_text(["{sales.amount}"])
        expect(notebook.page.locator(".jp-Cell .cm-lineWrapping")).to_have_count(2)
        expect(notebook.cell(0).get_by_text("the total")).to_have_css("font-weight", "700")
        colour = "node => getComputedStyle(node).color"
        tail = notebook.cell(0).get_by_text("for each region")
        assert tail.evaluate(colour) == notebook.cell(0).locator(".cm-content").evaluate(colour)
        expect(notebook.cell(1).locator(".nbagent-variable")).to_have_count(0)
        notebook.write(0, "for x in y: pass")
        expect(notebook.cell(0).locator(".cm-lineWrapping")).to_have_count(0)
        expect(notebook.cell(0).get_by_text("pass")).to_have_css("font-weight", "700")


def test_the_button_and_the_shortcut_add_a_prompt_that_is_ready_to_type_in(lab, echo):
    with lab.open([echo.setup]) as notebook:
        notebook.run(0)
        keyboard = notebook.page.keyboard
        notebook.page.locator(".jp-NotebookPanel-toolbar").get_by_text("Prompt").click()
        expect(notebook.cell(1).locator(".cm-focused")).to_be_visible()
        keyboard.type("It's a 'pie")
        keyboard.press("Escape")
        keyboard.press("p")
        expect(notebook.cell(2).locator(".cm-focused")).to_be_visible()
        keyboard.type("pop")
        assert notebook.sources()[1:] == ["%%agent\nIt's a 'pie", "%%agent\npop"]


def test_rows_stay_as_the_reader_left_them(lab, echo):
    tools = (
        "import pathlib, time\n@tool\ndef quick(): return 1\n@tool\ndef chatty():\n"
        "    while not pathlib.Path('stop').exists():\n        print(time.time()); time.sleep(0.05)"
    )
    with lab.open([echo.setup, tools, calling(("quick", {}), ("chatty", {}))]) as notebook:
        notebook.run_all(wait=False)
        quick, chatty = (notebook.output(2).locator("details", has_text=name) for name in ("quick", "chatty"))
        expect(chatty).to_have_attribute("open", "")
        quick.locator("summary").click()
        box = notebook.page.evaluate(
            "() => [...document.querySelectorAll('.nbagent summary')].at(-1).getBoundingClientRect().toJSON()"
        )
        notebook.page.mouse.click(box["x"] + 60, box["y"] + 10, delay=300)
        notebook.page.wait_for_timeout(1000)
        assert chatty.get_attribute("open") is None
        (lab.root / "stop").touch()
        notebook.wait_idle()
        expect(notebook.output(2)).to_contain_text("Done.")
        assert quick.get_attribute("open") == "" and chatty.get_attribute("open") is None


def test_a_notebook_that_reads_itself_is_recorded_and_passes_nbval(lab, echo):
    hidden = new_code_cell("%%agent\naside", metadata={"tags": ["nbagent-hide"]})
    cells = [
        f"{echo.setup}\n%agent notebook on\n%agent recording reading.jsonl",
        new_markdown_cell("# Sales"),
        f"sales = [1, 2]\n{PLOT}",
        *asking("explain sales"),
        hidden,
        calling(("list_cells", {}), ("read_cells", {"first": 2, "last": 3}), ("read_variables", {})),
        "%%agent --dry-run\nmore",
    ]
    with lab.open(cells) as notebook:
        notebook.run_all()
        notebook.save()
    asked = len(echo.requests)
    checked = nbval(notebook.path)
    assert checked.returncode == 0, checked.stdout
    assert len(echo.requests) == asked == 4
