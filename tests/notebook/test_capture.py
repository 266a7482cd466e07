"""Where a tool's output goes, in a real kernel."""

import pytest

from tests.support.kernel import Kernel

SETUP = """
import asyncio, logging, sys, threading
from IPython.display import HTML, Image, clear_output
from nbagent.notebook.display.capture import capture, uncaptured
from nbagent.results import ToolRecord

def tool():
    records.append(ToolRecord("id", "tool", {}))
    return capture(get_ipython(), records[-1])

def overlap(*functions):
    scopes = [tool() for _ in functions]
    def work(scope, function):
        with scope:
            function()
    threads = [threading.Thread(target=work, args=pair) for pair in zip(scopes, functions)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]

def shown(kind="text/plain"):
    return [[bundle.get(kind) for bundle in record.displays] for record in records]
"""
PRINTED = "[record.printed for record in records]"


@pytest.fixture(scope="module")
def shared():
    with Kernel() as kernel:
        kernel.run(SETUP).check()
        yield kernel


@pytest.fixture
def kernel(shared):
    shared.run("records = []")
    return shared


def test_prints_logs_and_displays_go_to_the_record_and_not_the_cell(kernel):
    cell = kernel.run("""
log = logging.Logger("made before the call")
log.addHandler(logging.StreamHandler())
before = sys.stdout, sys.stderr, get_ipython().display_pub.publish
with tool():
    print("out")
    so_far = records[0].printed
    print("err", file=sys.stderr)
    log.warning("log")
    display(HTML("<b>rich</b>"), Image(data=b"\\x89PNG\\r\\n\\x1a\\n"))
print(before == (sys.stdout, sys.stderr, get_ipython().display_pub.publish))
""").check()
    assert (cell.text, cell.stderr) == ("True", "")
    assert kernel.eval(f"so_far, {PRINTED}") == ["out\n", ["out\nerr\nlog\n"]]
    assert kernel.eval("shown('text/html'), shown('image/png')") == [
        [["<b>rich</b>", None]],
        [[None, "iVBORw0KGgo="]],
    ]


def test_overlapping_threads_keep_their_own_output(kernel):
    cell = kernel.run("""
meet = threading.Barrier(2)
def say(word):
    meet.wait(); print(word); display(word)
    bystander = threading.Thread(target=lambda: word == "a" and print("not a tool"))
    bystander.start(); bystander.join()
    meet.wait()
overlap(lambda: say("a"), lambda: say("b"))
""").check()
    assert kernel.eval(f"{PRINTED}, shown()") == [["a\n", "b\n"], [["'a'"], ["'b'"]]]
    assert cell.text == "not a tool"


def test_tasks_on_one_thread_keep_their_own_output(kernel):
    kernel.run("""
async def say(word):
    with tool():
        for _ in range(2):
            print(word)
            await asyncio.sleep(0)
await asyncio.gather(say("a"), say("b"))
""").check()
    assert kernel.eval(PRINTED) == ["a\na\n", "b\nb\n"]


def test_an_inner_call_hands_back_to_the_outer_and_prompts_pass_through(kernel):
    code = """
with tool():
    with tool():
        print("inner")
    with uncaptured():
        print("for the person")
    print(input("Name? "))
"""
    cell = kernel.run(code, answers=["Ada"]).check()
    assert (cell.text, cell.prompts, kernel.eval(PRINTED)) == (
        "for the person",
        ["Name? "],
        ["Ada\n", "inner\n"],
    )


def test_endless_output_keeps_its_head_and_tail(kernel):
    kernel.run("""
with tool():
    print("first")
    sys.stdout.write("x" * 100_000_000)
    for n in range(5000):
        print(n, flush=True)
        display({"text/plain": str(n)}, raw=True)
    display({"image/png": "A" * 50_000_000}, raw=True)
""").check()
    [printed], [displays] = kernel.eval(f"{PRINTED}, shown()")
    assert printed.startswith("first\nxxx") and printed.endswith("4999\n") and len(printed) < 21_000
    assert "100,003,896 characters cut" in printed
    assert displays[:2] + displays[-2:] == ["0", "1", "4999", "[image/png output is too large to keep]"]
    assert "… 4,981 outputs cut …" in displays


def test_a_tool_can_update_and_clear_only_its_own_displays(kernel):
    cell = kernel.run("""
print("kept")
with tool():
    display("cleared")
    clear_output(wait=True)
    display("old", display_id=True).update("new")
    clear_output(wait=True)
""").check()
    assert (cell.text, kernel.eval("shown()")) == ("kept", [["'new'"]])


def test_a_tool_that_outlives_its_cell_does_not_flood_the_next(kernel):
    kernel.run("""
go, inside = threading.Event(), threading.Event()
def late():
    with tool():
        inside.set(); go.wait(); print("late")
worker = threading.Thread(target=late); worker.start(); inside.wait()
""").check()
    cell = kernel.run("go.set(); worker.join(); print('mine')").check()
    assert (cell.text, kernel.eval(PRINTED)) == ("mine", ["late\n"])


def test_a_tools_figures_are_captured_once_and_the_users_are_left(kernel):
    cell = kernel.run("""
with tool():
    import matplotlib.pyplot as plt
    plt.plot([1, 2])
with tool():
    plt.plot([1, 2]); plt.show()
mine = plt.figure(figsize=(1, 1)); plt.plot([1])
with tool():
    figure = plt.figure(); plt.plot([2, 1]); display(figure)
    plt.figure()
""").check()
    assert [[png[:5] for png in pngs] for pngs in kernel.eval("shown('image/png')")] == [["iVBOR"]] * 3
    assert cell.text == "<Figure size 100x100 with 1 Axes>"
    assert kernel.eval("plt.rcParams['figure.hooks']") == []


def test_a_tool_that_ends_first_does_not_take_anothers_figure(kernel):
    kernel.run("""
import matplotlib.pyplot as plt
quick = tool()
drawn, quick_done = threading.Event(), threading.Event()
def slow():
    plt.subplots(); drawn.set(); quick_done.wait()
with quick:
    worker = threading.Thread(target=overlap, args=[slow]); worker.start(); drawn.wait()
quick_done.set(); worker.join()
""").check()
    assert list(map(len, kernel.eval("shown()"))) == [0, 1]


def test_a_figure_that_cannot_be_drawn_does_not_fail_the_call(kernel):
    cell = kernel.run("import matplotlib.pyplot as plt\nwith tool():\n    plt.title(r'$\\nope$')").check()
    assert cell.outputs == []
    assert "A figure could not be drawn" in kernel.eval(PRINTED)[0]


THREADED = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor

def tell(word):
    print("out", word)
    print("err", word, file=sys.stderr)
    display({"text/plain": f"shown {word}"}, raw=True)

pool = ThreadPoolExecutor(1)

def look_up():
    thread = threading.Thread(target=tell, args=["thread-secret"])
    thread.start()
    thread.join()
    pool.submit(tell, "pool-secret").result()
    return "Found."
"""


def test_what_a_private_tools_threads_print_stays_out_of_the_cell(nb):
    nb.run(THREADED).check()
    private = nb.run("%%agent -c quiet --private -t look_up\ncall look_up {}").check()
    assert "look_up" in private.text and "secret" not in str(private.messages)
    # The pool's thread began as private work, and now serves a run that is not.
    public = str(nb.run("%%agent -c loud -t look_up\ncall look_up {}").check().messages)
    assert "out thread-secret" in public and "shown pool-secret" in public
