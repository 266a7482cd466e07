"""Charts, changed variables and questions about code in a real JupyterLab."""

import re

import pytest

from tests.support.data_work import CHARTS, TABLES, python
from tests.support.echo import Echo, calling
from tests.support.lab import Lab, patient_expect
from tests.support.workbench import button, nbval, tab

pytestmark = pytest.mark.browser
expect = patient_expect()

DROP = "customers = customers.dropna()"


@pytest.fixture(scope="module")
def lab():
    with Lab(env={"NBAGENT_RECORDING": "auto"}) as lab:
        yield lab


@pytest.fixture(scope="module")
def setup():
    with Echo() as server:
        yield f"{server.setup}\n{TABLES}{CHARTS}\n%agent tools add python"


def expect_charts(output, plotly, altair):
    """Drawn by the libraries' renderers: three bars for each of Plotly's, and the bars' blue for Altair's."""
    expect(output.locator(".jp-RenderedPlotly")).to_have_count(plotly)
    for chart in output.locator(".jp-RenderedPlotly").all():
        output.page.mouse.move(0, 0)
        chart.hover()  # In a reopened notebook, Plotly shows its saved picture until the pointer comes.
    expect(output.locator(".js-plotly-plot .bars .point path")).to_have_count(3 * plotly)
    canvases = output.locator(".vega-embed canvas")
    expect(canvases).to_have_count(altair)
    has_bars = """canvas => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
        return data.some((red, at) => red == 0x4c && data[at + 1] == 0x78 && data[at + 2] == 0xa8)
    }"""
    for canvas in canvases.element_handles():
        output.page.wait_for_function(has_bars, arg=canvas)


def test_shown_and_returned_charts_are_drawn_and_survive_reopening(lab, setup):
    title = '<a href="http://127.0.0.1/">link</a><img src=x onerror="window.ran=1">'
    returned = calling(*(("draw", {"library": each, "title": title}) for each in ("plotly", "altair")))
    shown = python("plotly_bars().show()\naltair_bars().show()")
    with lab.open([setup, "%agent tools allow python", shown, returned]) as notebook:
        notebook.run_all()
        for is_reopened in (False, True):
            if is_reopened:
                notebook.reopen()
            for index in (2, 3):
                expect_charts(notebook.output(index), plotly=1, altair=1)
            expect(notebook.output(3).locator(".gtitle")).to_have_text(title)
            expect(notebook.output(3).locator(".gtitle a, img[src=x]")).to_have_count(0)
            assert notebook.page.evaluate("window.ran") is None
        notebook.reopen(trusted=False)
        expect_charts(notebook.output(2), plotly=1, altair=0)
        expect(notebook.output(2).locator(".jp-RenderedImage img")).to_be_visible()


def test_code_is_approved_by_typing_and_by_button_and_each_chart_comes_once(lab, setup):
    prompt = python(f"{DROP}\nplotly_bars()", "altair_bars()", "altair_bars('Last')")
    cells = [f"{setup}\n%agent recording clicked.jsonl", prompt, "%agent undo --variables\nlen(customers)"]
    with lab.open(cells) as notebook:
        notebook.run(0)
        notebook.run(1, wait=False)
        output = notebook.output(1)
        expect(output.locator("b", has_text="It would overwrite your customers.")).to_be_visible()
        notebook.answer("y")
        expect(output.get_by_text("customers: 3,000 → 1,996 rows").first).to_be_visible()
        # The answered question stays in the page for a moment, so wait until the next is the only one.
        expect(output.locator(".jp-Stdin-prompt")).to_have_text([re.compile(r"altair_bars\(\)")])
        notebook.answer("")
        notebook.wait_idle()
        expect_charts(output, plotly=1, altair=0)
        chart = output.locator(".jp-RenderedPlotly")
        assert button(output, "Approve").bounding_box()["y"] < chart.bounding_box()["y"]

        button(output, "Approve").dblclick()
        expect_charts(output, plotly=1, altair=1)
        notebook.reload()
        button(notebook.output(1), "Approve").click()
        expect_charts(notebook.output(1), plotly=1, altair=2)
        expect(notebook.output(1)).not_to_contain_text("Pending")

        notebook.run(2)
        expect(notebook.output(2)).to_contain_text("3000")
        notebook.reopen()
        expect_charts(notebook.output(1), plotly=1, altair=2)
    # By now the renderers have added pictures of their own to the outputs.
    outcome = nbval(notebook.path)
    assert "3 passed" in outcome.stdout, outcome.stdout


def test_the_panel_asks_about_code_and_draws_its_charts(lab, setup):
    with lab.open([setup, "%agent panel"]) as notebook:
        notebook.run_all()
        chat = tab(notebook.output(1), "Chat")
        prompt = python(f"{DROP}\nplotly_bars().show()\naltair_bars()")
        chat.locator("textarea").fill(prompt.removeprefix("%%agent\n"))
        button(chat, "Send").click()
        expect(chat).to_contain_text("It would overwrite your customers.")
        button(chat, "Approve").click()
        expect(chat).to_contain_text("customers: 3,000 → 1,996 rows")
        expect_charts(chat, plotly=1, altair=1)
