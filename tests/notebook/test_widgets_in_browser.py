"""The approval buttons and the panel in a real JupyterLab."""

import pytest

from tests.support.lab import Lab, patient_expect
from tests.support.listener import listening
from tests.support.markup import hostile
from tests.support.widgets import VIEW
from tests.support.workbench import SETUP, button, nbval, tab

pytestmark = pytest.mark.browser
expect = patient_expect()

DROP = '%%agent\ndrop {"table": "users"}'


@pytest.fixture(scope="module")
def lab():
    with Lab(env={"NBAGENT_RECORDING": "auto"}) as lab:
        yield lab


@pytest.fixture
def listener():
    with listening() as server:
        yield server


def test_a_person_approves_by_typing_and_by_button_and_the_outcome_survives_reopening(lab):
    cells = [SETUP, DROP, '%%agent\ndrop {"table": "slow"}', "%%agent --no-wait\nchoose {}", "print(ran)"]
    with lab.open(cells) as notebook:
        notebook.run(0)
        notebook.run(1, wait=False)
        notebook.answer("y")
        expect(notebook.output(1)).to_contain_text("Heard: Dropped users.")

        notebook.run(2, wait=False)
        notebook.answer("")
        output = notebook.output(2)
        button(output, "Approve").dblclick()
        expect(output).to_contain_text("halfway there")
        expect(output).not_to_contain_text("Pending")
        (lab.root / "go").touch()
        expect(output).to_contain_text("Heard: Dropped slow.")
        expect(output.locator(".jupyter-widgets")).to_have_count(0)

        notebook.run(3)
        box = notebook.output(3).get_by_placeholder("Your answer")
        box.press_sequentially("teal")
        box.press("Enter")
        expect(notebook.output(3)).to_contain_text("Heard: Chose teal")
        notebook.run(4)
        expect(notebook.output(4)).to_contain_text("['users', 'slow']")

        notebook.reopen()
        expect(notebook.output(2)).to_contain_text("Heard: Dropped slow.")
        expect(notebook.output(2)).not_to_contain_text("Pending")
        assert VIEW not in notebook.path.read_text()


def test_strict_nbval_passes_a_notebook_saved_with_a_panel_a_clicked_approval_and_waiting_buttons(lab):
    add = '%agent ask add {"a": 1}\n%agent rerun'
    waiting = '%%agent --no-wait\ndrop {"table": "orders"}'
    cells = [SETUP, "%agent recording clicked.jsonl", "%agent panel", DROP, add, waiting]
    with lab.open(cells) as notebook:
        for index in range(3):
            notebook.run(index)
        notebook.run(3, wait=False)
        notebook.answer("")
        button(notebook.output(3), "Approve").click()
        expect(notebook.output(3)).to_contain_text("Heard: Dropped users.")
        notebook.run(4)
        notebook.run(5)
        expect(button(notebook.output(5), "Approve")).to_be_visible()
        saved = notebook.save()
    assert VIEW in saved.cells[5].outputs[1].data
    outcome = nbval(notebook.path)
    assert "6 passed" in outcome.stdout, outcome.stdout


def test_a_person_ticks_a_function_tries_it_chats_and_sees_the_usage_change(lab):
    shout = "def shout(words: str):\n    return words.upper()"
    with lab.open([SETUP, "%agent panel", shout, "%agent history"]) as notebook:
        for index in range(3):
            notebook.run(index)
        panel = notebook.output(1)
        row = panel.locator(".nba-tool", has_text="shout")
        expect(row).to_contain_text("no docstring")
        row.get_by_role("checkbox").check()
        expect(panel).to_contain_text("4 tools registered")

        button(row, "Try").click()
        panel.locator(".nba-field", has_text="words").locator("input").press_sequentially("hello")
        button(panel, "Run").click()
        expect(panel.locator(".nba-outcome:visible")).to_contain_text("HELLO")
        expect(tab(panel, "Usage")).to_contain_text("No model has been asked yet.")

        chat = tab(panel, "Chat")
        chat.locator("textarea").fill('shout {"words": "hi"}\ndrop {"table": "slow"}')
        button(chat, "Send").click()
        expect(chat).to_contain_text("→ HI")
        button(chat, "Approve").click()
        expect(chat).to_contain_text("halfway there")
        (lab.root / "go").touch()
        expect(chat).to_contain_text("Heard: Dropped slow.")

        usage = tab(panel, "Usage")
        expect(usage.locator(".nba-bar")).to_have_count(4)
        expect(usage.locator("tbody tr").first.locator("td").nth(1)).to_have_text("2")
        notebook.run(3)
        expect(notebook.output(3)).to_contain_text("Heard: Dropped slow.")


HOSTILE = """
from nbagent import Tool
from IPython.display import HTML

def act(**arguments):
    print(bad)
    display(HTML(bad))
    return bad

schema = {"properties": {bad: {"enum": [bad], "description": bad}, "b" + bad: {"type": bad, "default": bad}}}
nasty = Tool.from_schema("nasty", bad, schema, act, approve=True)
globals()[bad] = lambda: 1
replies = [[bad, call(bad, x=bad), call("nasty", **{bad: bad})], bad, RuntimeError(bad)]
model = ScriptedModel(replies, name=bad, price=Price(1, 1))
state.conversation(bad)
state.config.system = bad
%agent tools add nasty
%agent panel
"""


def test_markup_from_models_tools_names_and_errors_stays_text_in_every_widget(lab, listener):
    bad = hostile(listener.url)
    control = f"import ipywidgets\nipywidgets.HTML('<img src=\"{listener.url}/control\">')"
    with lab.open([SETUP, f"bad = {bad!r}\n{HOSTILE}", "%%agent --no-wait\n{bad}", control]) as notebook:
        for index in range(3):
            notebook.run(index)
        panel = notebook.output(1)

        def shows_it(where):
            expect(where).to_contain_text("<script>")
            notebook.page.evaluate("document.querySelectorAll('.nba details').forEach(d => d.open = true)")

        shows_it(tab(panel, "Tools"))
        shows_it(tab(panel, "Chat"))
        button(notebook.output(2), "Edit arguments").click()
        button(notebook.output(2), "Approve as edited").click()
        expect(notebook.output(2).locator(".jupyter-widgets")).to_have_count(0)
        chat = tab(panel, "Chat")
        chat.locator("textarea").fill(bad)
        button(chat, "Send").click()
        shows_it(panel.locator(".nba-problem"))
        for title, run in (("Try", "Run"), ("Rerun", "Run again")):
            page = tab(panel, title)
            if title == "Try":
                page.locator("select").first.select_option(label="nasty")
                shows_it(page.locator(".nba-field").first)
            button(page, run).click()
            button(page, "Approve").click()
            expect(page).to_contain_text("Printed")
            shows_it(page.locator(".nba-outcome"))
        for title in ("History", "Usage"):
            shows_it(tab(panel, title))
        expect(tab(panel, "Settings").locator("textarea").first).not_to_have_value("")

        with notebook.page.expect_response("**/control"):
            notebook.run(3)
        assert listener.paths == ["/control"]
        assert notebook.page.evaluate("window.hacked") is None
        assert panel.locator("script, iframe, video, link, [onerror], [onload]").count() == 0
