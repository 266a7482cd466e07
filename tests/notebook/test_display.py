"""What a front end gets from `%%agent`, while it runs and when it ends, in a real kernel."""

import json

import nbconvert
import nbformat
import pytest

from tests.support.kernel import Kernel
from tests.support.markup import Page
from tests.support.server import DROP, Server, chat, error

SETUP = """
%load_ext nbagent
import os, time
from nbagent import Agent, ToolContext, tool
from nbagent.events import ReasoningDelta, Reply, Retry, TextDelta
from nbagent.messages import Message
from nbagent.notebook.display import live
from nbagent.notebook.kernel import KernelState
from nbagent.testing import ScriptedModel, call

# The hint comes once, so it would go to whichever test first asks with no tools.
KernelState.of(get_ipython()).has_hinted_at_notebook = True

def gate(name="go"):
    "Wait until the test lets us through."
    while not os.path.exists(name):
        time.sleep(0.01)
    os.remove(name)

class Streaming:
    name = "streaming"
    def __init__(self, events):
        self.events = events
    def stream(self, request):
        said = []
        for event in self.events():
            event = TextDelta(event) if isinstance(event, str) else event
            if isinstance(event, Retry):
                said.clear()
            if isinstance(event, TextDelta):
                said.append(event.text)
            yield event
        yield Reply(Message.assistant("".join(said)))

def add(a: int, b: int) -> int:
    return a + b
"""
ASK = "%%agent -m agent\nGo."


@pytest.fixture(scope="module")
def shared():
    with Kernel() as kernel:
        kernel.run(SETUP).check()
        yield kernel


@pytest.fixture
def kernel(shared):
    shared.run("%agent reset").check()
    yield shared
    if not shared.cell.idle:
        shared.interrupt()
        shared.finish()


def release(kernel):
    (kernel.cwd / "go").touch()


def updates(cell):
    return [message["content"] for message in cell.messages if message["msg_type"] == "update_display_data"]


def test_a_cell_is_left_with_one_static_output_and_nbval_sees_no_other(kernel):
    kernel.run("agent = Agent(ScriptedModel([call('add', a=2, b=3), '**5**']), tools=[add])").check()
    cell = kernel.run(ASK).check()
    [output] = cell.outputs
    assert output["data"]["text/plain"] == "→ add(a=2, b=3)\n← 5\n**5**"
    assert "<strong>5</strong>" in cell.html
    assert "nbagent" in output["metadata"]
    displays = [
        message["content"]["data"] for message in cell.messages if message["msg_type"] == "display_data"
    ]
    assert len(displays) > 1 and not any(displays[:-1])
    assert kernel.eval("[t.name for t in __import__('threading').enumerate() if 'display' in t.name]") == []


def test_a_line_magic_leaves_the_rest_of_its_cell_alone(kernel):
    kernel.run(
        "model = ScriptedModel([call('add', a=2, b=3), '5'])\n%agent model model\n%agent tools add add"
    ).check()
    cell = kernel.run("print('before')\n%agent ask Go.\nprint('after')").check()
    assert cell.text == "before\n→ add(a=2, b=3)\n← 5\n5\nafter"
    assert sum(bool(output.get("data")) for output in cell.outputs) == 1


def test_text_appears_during_a_stall_and_a_retry_takes_it_back(kernel):
    kernel.run("""
def events():
    yield ReasoningDelta("pondering")
    gate()
    yield from ["void " * 300, "\\n\\n", "first ", "**attempt**"]
    gate()
    yield Retry("overloaded")
    gate()
    yield "second"
agent = Agent(Streaming(events))
""").check()
    cell = kernel.start(ASK)
    kernel.wait_for("Reasoning… pondering")
    release(kernel)
    kernel.wait_for("first <strong>attempt</strong>")
    release(kernel)
    kernel.wait_for("Trying again: overloaded")
    assert Page(cell.html).text == "unfinished Trying again: overloaded"
    release(kernel)
    assert kernel.finish().check().text == "second"


def test_a_row_shows_progress_and_prints_while_a_nested_tool_runs(kernel):
    kernel.run("""
def crunch(context: ToolContext):
    print("reading rows")
    context.progress("half way")
    gate()
    return "crunched"
inner = Agent(ScriptedModel([call("crunch"), "inner answer"]), tools=[crunch])
agent = Agent(ScriptedModel([call("analyst", input="x"), "done"]), tools=[inner.as_tool("analyst")])
""").check()
    cell = kernel.start(ASK)
    kernel.wait_for("half way")
    assert all(piece in Page(cell.html).text for piece in ("analyst", "crunch()", "running", "reading rows"))
    release(kernel)
    assert kernel.finish().check().text.splitlines() == [
        '→ analyst(input="x")',
        "    → crunch()",
        "    ← crunched",
        "← inner answer",
        "done",
    ]
    assert "reading rows" in cell.html


def test_what_a_tool_prints_displays_and_plots_is_inside_its_row(kernel):
    kernel.run("""
def explore():
    import matplotlib.pyplot as plt, pandas as pd
    print("printed line")
    display(pd.DataFrame({"price": [4]}))
    plt.plot([1, 2])
agent = Agent(ScriptedModel([call("explore"), "done"]), tools=[explore])
""").check()
    cell = kernel.run(ASK).check()
    row = Page(cell.html[: cell.html.index("</details>")])
    assert len(Page(cell.html).all("img")) == len(row.all("img")) == len(row.all("table")) == 1
    assert "printed line" in row.text


PLOTS = """
def plot(n: int):
    import matplotlib.pyplot as plt
    plt.plot([1, n, 2])
inner = Agent(ScriptedModel([call("plot", n=5), "drawn"]), tools=[plot]).as_tool("inner")
script = [call("plot", n=3), call("inner", input="x"), "It peaks in May."]
agent = Agent(ScriptedModel(script), tools=[plot, inner])
"""


def test_an_export_to_latex_has_each_figure_and_the_answer_and_one_to_html_has_each_once(kernel):
    kernel.run(PLOTS).check()
    outputs = list(map(nbformat.from_dict, kernel.run(ASK).check().outputs))
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=outputs)])
    latex, resources = nbconvert.LatexExporter().from_notebook_node(notebook)
    assert "It peaks in May." in latex and len(resources["outputs"]) == 2
    assert all(name in latex and data.startswith(b"\x89PNG") for name, data in resources["outputs"].items())
    html, _ = nbconvert.HTMLExporter(template_name="basic").from_notebook_node(notebook)
    assert len(Page(html).all("img")) == 2


def test_a_private_run_leaves_no_figure(kernel):
    kernel.run(PLOTS).check()
    [output] = kernel.run("%%agent -c plots --private -m agent\nGo.").check().outputs
    assert "image/png" not in json.dumps(output)


def test_the_view_says_that_it_is_unfinished_until_the_run_ends(kernel):
    kernel.run("""
def events():
    yield "Half an"
    gate()
    yield " answer"
agent = Agent(Streaming(events))
""").check()
    cell = kernel.start(ASK)
    kernel.wait_for("Half an")
    kernel.wait_for("unfinished")
    assert Page(cell.html).text.split() == ["Half", "an", "unfinished"]
    release(kernel)
    assert "unfinished" not in kernel.finish().check().html


def seen(cell):
    return Page(cell.html).text + cell.traceback + cell.stderr


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (500, 3)])
@pytest.mark.parametrize("magic", ["%%agent -m agent\nGo.", "x = 1\n%agent ask -m agent Go."])
def test_a_providers_failure_is_shown_once_and_fails_the_cell(kernel, magic, status, requests):
    with Server(default=error(status, "Out of order", {"retry-after": "0"})) as server:
        kernel.run(f"agent = Agent('openai-chat:m', base_url={server.url!r})").check()
        cell = kernel.run(magic)
    assert len(server.requests) == requests
    assert seen(cell).count("Out of order") == 1 and "$0" not in seen(cell)
    assert cell.text == f"Failed: {cell.error}"


def test_a_reply_that_is_cut_short_to_the_last_retry_is_kept_and_marked(kernel):
    with Server(default=chat(["Once **upon**", " a time"]).until(1, DROP)) as server:
        kernel.run(f"agent = Agent('openai-chat:gpt-4o', base_url={server.url!r}, max_retries=1)").check()
        cell = kernel.run(ASK)
    assert cell.error.startswith("ProviderConnectionError") and cell.text == f"Failed: {cell.error}"
    assert seen(cell).count("Once upon") == seen(cell).count("cut short") == 1
    assert "unfinished" in seen(cell) and "cost unknown" in seen(cell) and " 0 tokens" not in seen(cell)


def test_a_private_run_sends_no_details_even_while_it_runs(kernel):
    kernel.run("""
def lookup(key: str, context: ToolContext):
    print(key); display(key); context.progress(key)
    time.sleep(0.3)
    raise ValueError(key)
def events():
    yield ReasoningDelta("SECRET")
    yield "SECRET"
    time.sleep(0.3)
calls = [call("lookup", key="SECRET"), call("agent", input="SECRET")]
agent = Agent(ScriptedModel([calls, "the answer"]), tools=[lookup, Agent(Streaming(events)).as_tool()])
""").check()
    cell = kernel.run("%%agent -c hidden --private -m agent\nGo.").check()
    assert "lookup" in json.dumps(updates(cell))
    assert "the answer" in cell.text
    assert "SECRET" not in json.dumps([message["content"] for message in cell.messages])


def test_an_interrupt_stops_a_tool_that_prints_without_end_and_keeps_the_trace(kernel):
    kernel.run("""
def chatter():
    print("first line")
    while True:
        print("again and again", flush=True)
agent = Agent(ScriptedModel([call("chatter")]), tools=[chatter])
""").check()
    cell = kernel.start(ASK)
    kernel.wait_for("again and again\n" * 5)
    kernel.interrupt()
    assert kernel.finish().error.startswith("KeyboardInterrupt")
    assert "first line" in cell.html and "Interrupted." in cell.html
    assert len(cell.html) < 40_000
    assert not any(message["msg_type"] == "stream" for message in cell.messages)
    assert kernel.run("print('still here')").text == "still here"


def test_a_100_mb_result_sends_little(kernel):
    kernel.run("""
def dump():
    print("x" * 100_000_000)
    return "x" * 100_000_000
agent = Agent(ScriptedModel([call("dump"), "done"]), tools=[dump])
""").check()
    cell = kernel.run(ASK).check()
    assert len(json.dumps([message["content"] for message in cell.messages])) < 150_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "chunk"),
    [("", "A line.\n\n"), ("```python\n", "x = y\n"), ("", "word ")],
    ids=["blocks", "one code block", "one paragraph"],
)
def test_updates_do_not_grow_with_the_answer(kernel, start, chunk):
    # The stream itself calls for each redraw, so that the count does not depend on this machine's speed.
    cell = kernel.run(f"""
pause, live.REDRAW_SECONDS = live.REDRAW_SECONDS, 1000
view = live.LiveDisplay(get_ipython(), whole_cell=True)
view(TextDelta({start!r}))
for number in range(20_000):
    view(TextDelta({chunk!r}))
    if number % 50 == 49:
        view._view._redraw()
view.finish(None)
live.REDRAW_SECONDS = pause
""").check()
    sizes = [len(update["data"]["text/html"]) for update in updates(cell) if update["data"]]
    assert len(sizes) >= 400
    assert max(sizes) < 5000
    assert sum(sizes) < 12 * 20_000 * len(chunk)
    assert len(cell.outputs) <= 300


@pytest.mark.slow
def test_a_2000_turn_run_is_small_and_sends_fewer_messages_than_jupyter_allows(kernel):
    kernel.run("""
script = [call("add", a=n, b=1) for n in range(2000)] + ["done"]
agent = Agent(ScriptedModel(script), tools=[add], max_turns=2001)
""").check()
    cell = kernel.run(ASK).check()
    assert len(json.dumps(cell.outputs)) < 400_000
    assert cell.text.endswith("→ add(a=1999, b=1)\n← 2000\ndone")
    # The server's limit is 3,000 messages in any 3 seconds.
    times = [message["header"]["date"] for message in cell.messages]
    assert all((late - early).total_seconds() > 3 for early, late in zip(times, times[1500:], strict=False))
