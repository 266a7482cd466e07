"""The trace in a real JupyterLab: live, saved and reopened untrusted, and exported."""

import nbconvert
import pytest

from tests.support.lab import Lab
from tests.support.listener import listening
from tests.support.markup import hostile
from tests.support.server import STALL, Server, chat

pytestmark = pytest.mark.browser

SETUP = """
%load_ext nbagent
import os, time
from IPython.display import HTML, SVG, Latex, Markdown
from nbagent import Agent, ToolContext
from nbagent.testing import ScriptedModel, call, reply

def gate():
    while not os.path.exists("go"):
        time.sleep(0.01)
    os.remove("go")
"""
ASK = "%%agent -m agent\nGo."
OPEN_ROWS = "document.querySelectorAll('.nbagent details').forEach(row => row.open = true)"
LOOKS = """root => [...root.querySelectorAll('details, summary, pre, span[style], td')].map(element => {
    const style = getComputedStyle(element)
    return ['color', 'backgroundColor', 'border', 'padding', 'float', 'whiteSpace', 'fontFamily', 'opacity']
        .map(name => style[name]).join()
})"""


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def listener():
    with listening() as server:
        yield server


def exported(lab, notebook):
    path = notebook.path.with_suffix(".html")
    path.write_text(nbconvert.HTMLExporter().from_filename(str(notebook.path))[0], encoding="utf-8")
    page = lab.context.new_page()
    page.goto(path.as_uri())
    return page


def test_a_trace_reads_the_same_live_untrusted_and_exported(lab):
    answer = "Tea is $4 and cake is $6; area is $r^2$.\n\n```python\ndef f(): return '$1 $2'\n```"
    setup = f"""
def price(item: str):
    print("from $1 to $2")
    return r"$4 or $6, \\(x\\)"
def wait():
    gate()
agent = Agent(ScriptedModel([call("price", item="$a$"), call("wait"), {answer!r}]), tools=[price, wait])
"""
    with lab.open([SETUP + setup, ASK]) as notebook:
        notebook.run_all(wait=False)
        notebook.output(1).locator("summary", has_text="wait()").filter(has_text="running").wait_for()
        notebook.output(1).locator("summary", has_text="price").click()
        assert notebook.output(1).get_by_text("from $1 to $2").is_visible()
        (lab.root / "go").touch()
        notebook.wait_idle()

        def seen():
            root = notebook.output(1).locator(".nbagent")
            root.locator("mjx-container").wait_for()
            notebook.page.evaluate(OPEN_ROWS)
            assert root.locator("mjx-container").count() == 1
            return root.inner_text(), root.evaluate(LOOKS)

        text, looks = seen()
        assert all(piece in text for piece in ("Tea is $4 and cake is $6;", "$4 or $6, \\(x\\)", "'$1 $2'"))
        notebook.reopen(trusted=False)
        assert notebook.page.evaluate("!jupyterapp.shell.currentWidget.content.widgets[1].model.trusted")
        assert seen() == (text, looks)
        with exported(lab, notebook) as page:
            page.evaluate(OPEN_ROWS)
            # The export loads MathJax from the web, so here its formula stays as TeX.
            export = page.locator(".nbagent").inner_text()
            assert export.split("area is")[0].split() == text.split("area is")[0].split()
            assert "\\(r^2\\)" in export


def test_markup_from_a_model_or_a_tool_runs_nothing_and_fetches_nothing(lab, listener):
    setup = f"""
text = {hostile(listener.url)!r}
svg = '<svg xmlns="http://www.w3.org/2000/svg" onload="top.hacked=1"><image href="{listener.url}/in"/></svg>'
def echo(words: str, context: ToolContext):
    print(words)
    context.progress(words)
    display(HTML(words), Markdown(words), Latex(words), SVG(svg))
    for piece in words.split("\\n\\n"):
        display(HTML(piece))
    gate()
    raise ValueError(words)
first = reply(text, call(text), call("echo", words=text), reasoning=text)
agent = Agent(ScriptedModel([first, text + "\\n\\n$x^2$"], name=text), tools=[echo])
"""

    def assert_harmless(page):
        page.evaluate(OPEN_ROWS)
        # Whatever the page was going to fetch has been asked for by the time that this is answered.
        page.evaluate(
            """url => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => {
                Object.assign(new Image(), {onerror: done, src: url + '/control?' + Math.random()})
            })))""",
            listener.url,
        )
        assert [path.split("?")[0] for path in listener.paths] == ["/control"]
        listener.paths.clear()
        assert page.evaluate("window.hacked") is None
        assert page.locator(".nbagent :is(script, iframe, style, link, [href^=javascript])").count() == 0
        assert "<script>window.hacked=1</script>" in "".join(page.locator(".nbagent").all_inner_texts())

    with lab.open([SETUP + setup, ASK]) as notebook:
        notebook.run_all(wait=False)
        notebook.output(1).locator("details[open]", has_text="running").wait_for()
        assert_harmless(notebook.page)
        (lab.root / "go").touch()
        notebook.wait_idle()
        notebook.output(1).locator("mjx-container").first.wait_for()
        assert_harmless(notebook.page)
        notebook.reopen(trusted=False)
        notebook.output(1).locator("mjx-container").first.wait_for()
        assert_harmless(notebook.page)
        with exported(lab, notebook) as page:
            assert_harmless(page)


def test_the_browser_gets_the_end_of_a_2000_turn_run_and_outlasts_endless_printing(lab):
    setup = """
def step(n: int):
    return n
def chatter():
    while True:
        print("again and again")
script = [call("step", n=n) for n in range(2000)] + ["The end."]
agent = Agent(ScriptedModel(script), tools=[step], max_turns=2001)
noisy = Agent(ScriptedModel([call("chatter")]), tools=[chatter])
"""
    with lab.open([SETUP + setup, ASK, "%%agent --new -m noisy\nGo."]) as notebook:
        notebook.run_all(wait=False)
        notebook.output(2).get_by_text("again and again").wait_for()
        notebook.interrupt()
        notebook.wait_idle()
        assert "The end." in notebook.output(1).inner_text()
        assert "Interrupted." in notebook.output(2).inner_text()
        assert len(notebook.save().cells[1].outputs) == 1
        assert notebook.path.stat().st_size < 500_000
        assert "rate exceeded" not in lab.log.read_text()


def test_printed_columns_line_up_in_an_export_and_a_figure_shows_once(lab):
    setup = """
def explore():
    import matplotlib.pyplot as plt
    print("iiii\\nWWWW")
    display(HTML("<pre>iiii\\nWWWW</pre>"))
    plt.plot([1, 2])
agent = Agent(ScriptedModel([call("explore"), "Done."]), tools=[explore])
"""
    widths = """pre => ['iiii', 'WWWW'].map(word => {
        const range = new Range(), start = pre.firstChild.data.indexOf(word)
        range.setStart(pre.firstChild, start)
        range.setEnd(pre.firstChild, start + 4)
        return Math.round(range.getBoundingClientRect().width)
    })"""
    with lab.open([SETUP + setup, ASK]) as notebook:
        notebook.run_all()
        assert notebook.output(1).locator("img").count() == 1
        notebook.reopen(trusted=False)
        notebook.output(1).locator("img").wait_for()
        with exported(lab, notebook) as page:
            assert page.locator(".jp-OutputArea img").count() == 1
            boxes = page.locator(".nbagent pre", has_text="iiii").all()
            assert len(boxes) == 2
            for narrow, wide in (box.evaluate(widths) for box in boxes):
                assert narrow == wide > 0


def test_an_exported_transcript_draws_its_formulas_and_fetches_nothing(lab):
    setup = r"""agent = Agent(ScriptedModel([r"Half is $\frac{1}{2}$."]))"""
    with lab.open([SETUP + setup, ASK, "%agent export talk.html"]) as notebook:
        notebook.run_all()
    with lab.context.new_page() as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto((lab.root / "talk.html").as_uri())
        above, below = (each.bounding_box() for each in page.locator("mfrac mn").all())
        assert above["y"] + above["height"] <= below["y"]
        assert "frac" not in page.inner_text("body") and asked == [page.url]


def test_a_page_that_is_saved_and_reloaded_in_mid_stream_says_that_the_answer_is_unfinished(lab):
    with Server(chat(["Half an", " answer"]).until(1, STALL)) as server:
        setup = f"agent = Agent('openai-chat:m', base_url={server.url!r})"
        with lab.open([SETUP + setup, ASK]) as notebook:
            notebook.run_all(wait=False)
            notebook.output(1).get_by_text("Half an").wait_for()
            notebook.output(1).get_by_text("unfinished").wait_for()
            notebook.save()
            notebook.page.reload()
            notebook.output(1).get_by_text("Half an").wait_for()
            assert notebook.output(1).inner_text().split()[-3:] == ["Half", "an", "unfinished"]
