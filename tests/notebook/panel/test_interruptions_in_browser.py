"""The panel and the buttons in a real JupyterLab, through a busy kernel, a reload and a restart."""

import json

import pytest

from tests.support.lab import BUNDLE, PANEL, Lab, patient_expect
from tests.support.widgets import VIEW
from tests.support.workbench import SETUP, button, tab

pytestmark = pytest.mark.browser
expect = patient_expect()

# People do not notice less than a quarter of a second, and the kernel does not count it as being busy.
BUSY = 'time.sleep(0.3)\nprint("busy", flush=True)\ngate()'
TALL = 2400
TWO_CALLS = 'drop {"table": "a"}\ndrop {"table": "b"}'


@pytest.fixture(scope="module", params=["plugin", "no plugin"])
def lab(request):
    with Lab(plugin=BUNDLE if request.param == "plugin" else None, windowed=True, height=TALL) as lab:
        lab.has_plugin = request.param == "plugin"
        yield lab


def occupy(notebook, index):
    notebook.run(index, wait=False)
    expect(notebook.output(index)).to_contain_text("busy")


def release(notebook):
    (notebook.lab.root / "go").touch()


def shown(where, text):
    return where.get_by_text(text).locator("visible=true")


def test_what_is_typed_and_ticked_while_the_kernel_is_busy_counts_in_its_order(lab):
    tools = "%agent ask hi\nprint([each.name for each in model.requests[-1].tools])"
    with lab.open([SETUP, "%agent panel", BUSY, tools]) as notebook:
        notebook.run(0)
        notebook.run(1)
        panel, keyboard = notebook.output(1), notebook.page.keyboard
        chat = tab(panel, "Chat")
        box = chat.locator("textarea")

        # In command mode, these keys would add, cut and convert cells.
        box.press_sequentially("first")
        button(chat, "Send").click()
        expect(box).to_be_focused()
        keyboard.type("a box")
        expect(chat).to_contain_text("Echo: first")
        expect(box).to_have_value("a box")
        assert len(notebook.sources()) == 4
        box.blur()

        occupy(notebook, 2)
        box.fill("one")
        button(chat, "Send").click()
        if lab.has_plugin:
            expect(chat.locator(".nba-waiting")).to_have_text("one")
            for text, keys in (("by shift", "Shift+Enter"), ("by control", "Control+Enter")):
                keyboard.type(text)
                keyboard.press(keys)
        else:
            box.click()
            keyboard.press("End")
        keyboard.type("two")
        release(notebook)
        expect(chat).to_contain_text("Echo: by control" if lab.has_plugin else "Echo: one")
        sent = ["first", "one", "by shift", "by control"] if lab.has_plugin else ["first", "one"]
        expect(chat.locator(".nba-prompt")).to_have_text(sent)
        expect(box).to_have_value("two")
        expect(box).to_be_focused()

        notebook.wait_idle()
        box.fill("slow")
        button(chat, "Send").click()
        expect(chat).to_contain_text("Waiting for")
        box.press_sequentially("follow-up")
        notebook.interrupt()
        expect(chat.locator(".nba-unsent")).to_contain_text("slow")
        expect(box).to_have_value("follow-up")
        button(chat, "Edit").click()
        expect(box).to_have_value("slow\n\nfollow-up")

        occupy(notebook, 2)
        page = tab(panel, "Tools")
        page.get_by_role("checkbox", name="drop").uncheck()
        if lab.has_plugin:
            page.get_by_role("checkbox", name="add").uncheck()
            page.get_by_role("checkbox", name="add").check()
        notebook.run(3, wait=False)
        release(notebook)
        expect(notebook.output(3)).to_contain_text(
            "['choose', 'add']" if lab.has_plugin else "['add', 'choose']"
        )


def test_tabs_and_buttons_outlast_a_reload_and_after_a_restart_say_to_run_the_cell(lab):
    waiting = '%%agent --no-wait -c {}\ndrop {{"table": "{}"}}'.format
    three_calls = f'%%agent --no-wait\ndrop {{"table": "first"}}\n{TWO_CALLS}'
    cells = [SETUP, three_calls, waiting("x", "x"), waiting("y", "y"), "%agent panel"]
    with lab.open([*cells, "%agent deny -c x"]) as notebook:
        for index in range(5):
            notebook.run(index)
        notebook.save()
        button(notebook.output(1), "Approve").click()
        expect(shown(notebook.output(1), 'Run drop(table="a")?')).to_have_count(1)
        # The panel is first drawn below the screen, where JupyterLab does not attach widgets properly.
        notebook.select(0)
        notebook.page.set_viewport_size({"width": 1100, "height": 400})
        notebook.reload(save=False)
        notebook.page.wait_for_function(f"{PANEL}.content.widgets[4].node.querySelector('.nba-tabs')")
        notebook.page.set_viewport_size({"width": 1100, "height": TALL})
        expect(tab(notebook.output(4), "Usage")).to_contain_text("Tokens by turn")

        output = notebook.output(1)
        expect(shown(output, 'Run drop(table="a")?')).to_have_count(1)
        expect(shown(output, 'Run drop(table="first")?')).to_have_count(0)
        button(output, "Approve").dblclick()
        expect(shown(output, 'Run drop(table="b")?')).to_have_count(1)
        expect(shown(output, 'Run drop(table="a")?')).to_have_count(0)
        button(output, "Approve").click()
        expect(shown(output, "Heard: Dropped b.")).to_have_count(1)
        expect(shown(output, "Pending")).to_have_count(0)
        notebook.run(5)
        expect(shown(notebook.output(2), "Denied later")).to_have_count(1)
        expect(shown(notebook.output(2), "Pending:")).to_have_count(0)
        if lab.has_plugin:
            saved = json.dumps(notebook.save().cells[1].outputs)
            assert "Heard: Dropped b." in saved and "Pending" not in saved and VIEW not in saved
        else:
            expect(output).to_contain_text("still saves this cell as it was")

        def notices(count):
            for index in (3, 4):
                expect(shown(notebook.output(index), "kernel. Run this cell again")).to_have_count(count)

        panel = notebook.output(4)
        tab(panel, "Chat").locator("textarea").fill("a draft")
        notices(0)
        notebook.restart()
        notices(1)
        expect(notebook.page.locator(".nba .widget-button:visible")).to_have_count(0)
        expect(tab(panel, "Chat").locator("textarea")).to_have_value("a draft")
        notebook.reopen()
        notices(1)
        expect(shown(notebook.page, "model not found")).to_have_count(0)


def test_a_reload_at_the_typed_question_leaves_a_way_on(lab):
    with lab.open([SETUP, f"%%agent\n{TWO_CALLS}", "print(ran)"]) as notebook:
        notebook.run(0)
        notebook.run(1, wait=False)
        expect(notebook.page.locator(".jp-Stdin-input")).to_be_visible()
        notebook.reload(idle=False)
        output = notebook.output(1)
        if lab.has_plugin:
            button(notebook.cell(1), "Answer here").click()
            button(output, "Approve").click()
            expect(output).to_contain_text('Run drop(table="b")?')
            button(output, "Deny").click()
            expect(output).to_contain_text("Heard: The user denied")
            expect(output).not_to_contain_text("unfinished")
            expect(notebook.page.locator(".nbagent-lost")).to_have_count(0)
            assert "Heard: The user denied" in json.dumps(notebook.save().cells[1].outputs)
        else:
            expect(output).to_contain_text("interrupt the kernel and run this cell again")
            notebook.interrupt()
            notebook.run(1, wait=False)
            notebook.answer("y")
            expect(notebook.page.locator(".jp-Stdin")).to_contain_text(['drop(table="b")?'])
            expect(notebook.page.locator(".jp-Stdin-input")).to_have_count(1)
            notebook.answer("n")
        notebook.wait_idle()
        notebook.run(2)
        expect(notebook.output(2)).to_contain_text("['a']")
