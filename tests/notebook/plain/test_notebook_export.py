"""`%agent export FILE.ipynb`: what it keeps of the agent's work."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.analysis import PARK, TOTAL, Plain, running
from tests.support.echo import calling

GUARDED = """\
sent = []

@tool(approve=True)
def send(to: str) -> str:
    sent.append(to)
    return "sent"
"""


def test_the_export_has_the_cells_the_words_and_the_work_in_order(client):
    client.run("topic = 'parks'", "%%agent\nTell of {topic}", calling(PARK), "n = 1", calling(TOTAL))
    plain = client.export()
    assert plain.prose[:2] == ["> **Prompt**\n>\n> Tell of {topic}", "TELL OF PARKS"]
    assert plain.prose[-1] == "Got 39800"
    assert plain.code[1:] == [
        "topic = 'parks'",
        'result_1 = select(table=rides, station="Park")\nresult_1',
        "n = 1",
        "total(table=result_1)",
    ]
    assert plain.cell("total(table=").outputs[0].data == {"text/plain": "39800"}
    assert len(plain.run()["result_1"]) == 200


def test_markup_in_an_answer_stays_text(client):
    client.run("%agent ask <img src=x onerror=alert(1)> ![a](http://example.com/a.png)")
    assert not any(
        "<img" in text.lower() or "![" in text.replace("\\[", "") for text in client.export().prose
    )


def test_exporting_runs_nothing_and_asks_no_model(client):
    client.run(GUARDED, calling(("send", {"to": "ann"})), running("sent.append('code')"))
    before = client.nb.eval("len(model.requests)")
    client.export()
    assert client.nb.eval("[sent, len(model.requests)]") == [["ann", "code"], before]


@pytest.mark.parametrize(
    ("code", "done"),
    [
        ("done.append(1)\n1 / 0\ndone.append(2)", [1]),
        ("for n in (1, 2, 0, 4):\n    done.append(2 // n)\ndone.append(9)", [2, 1]),
        ("1 / 0\ndone.append(1)", []),
        ("done.append(1)\nnot python!", []),
        ("done.append(len('é')); done.append(2); 1 / 0; done.append(3)", [1, 2]),
        ("  done.append(1)\n  for n in (2, 0):\n      done.append(4 // n)", [1, 2]),
        ("done.append(1)\nif done:\n    done.append(2)\n    exit()\ndone.append(3)", [1, 2]),
        ("if done:\n    return\ndone.append(1)", []),
    ],
)
def test_the_part_of_a_failed_call_that_took_effect_is_kept(client, code, done):
    client.run("done = []", running(code))
    assert client.export().run()["done"] == client.nb.eval("done") == done


def test_code_that_called_exit_does_not_end_the_kernel_of_the_export(with_plugin):
    with_plugin.run(running("if True:\n    n = 1\n    exit()", "n += 1"))
    assert "__import__('sys').exit()" in with_plugin.export().cell("n = 1").source


def test_the_agents_code_that_rests_on_nbagent_is_left_out_with_what_needs_it(client):
    asking = "@tool\ndef ask() -> pd.DataFrame:\n    nbagent.Agent(model).run('hi')\n    return rides"
    client.run(f"import nbagent\n{asking}", calling(("ask", {}), TOTAL, options="-o earlier"))
    client.run(
        running("n = 1\n%agent usage\nused = earlier.usage", "n += len(earlier.text[:1])"), calling(TOTAL)
    )
    plain = client.export()
    assert plain.run()["n"] == 2
    for words in ("def ask()", "total(table=result_1)", "used = earlier.usage", "it needs @result_1"):
        assert words in plain.said


def test_a_tool_that_returns_a_file_runs_in_the_export(client):
    terms = "@tool\ndef terms() -> File | None:\n    return File(b'30 days', 'terms.txt', text_only=True)"
    client.run(f"from nbagent import File\n{terms}", calling(("terms", {})))
    assert client.export().run()["terms"]().source == b"30 days"


def test_a_tool_that_failed_is_called_again_but_not_one_that_never_started(client):
    failing = "done = []\n@tool\ndef add(n: int):\n    done.append(n)\n    raise ValueError('no')"
    client.run(failing, calling(("add", {"n": 1}), ("add", {"n": "many"}), ("add", {}), ("nothing", {})))
    plain = client.export()
    assert plain.run()["done"] == [1] and "left out" not in plain.text


def test_denied_calls_are_left_out(client):
    client.run(GUARDED)
    client.run(calling(("send", {"to": "ann"}), ("send", {"to": "bob"})), answers=["n", "y"])
    client.run(running("sent.clear()"), answers=["n"])
    assert client.export().run()["sent"] == ["bob"]
    assert client.cells() == 'send(to="bob")'


def test_a_call_that_a_hook_answered_is_left_out_also_after_a_restart_or_loading(with_plugin):
    client = with_plugin
    hooked = "dry = Agent(model, tools=[send], hooks=Hooks(before_tool=lambda call, context: 'Not sent'))"
    client.run(GUARDED, f"from nbagent import Agent, Hooks\n{hooked}\n%agent model dry")
    assert "Not sent" in client.run(calling(("send", {"to": "ann"}))).text
    assert client.export().run()["sent"] == []
    client.run("%agent save dry.jsonl")
    for source in ("pass", "%agent load dry.jsonl"):
        client.editor.restart()
        client.run(f"{GUARDED}\n{source}")
        plain = client.export()
        assert "Got Not sent" in plain.prose and not any("ann" in code for code in plain.code)


def test_a_command_that_ended_with_an_error_status_is_kept(client):
    command = "echo to=@file > log.txt; grep none log.txt"
    client.run("%agent tools add shell", calling(("shell", {"command": command})))
    assert client.export().code[-1] == f"%%bash --no-raise-error\n{command}"


def test_a_failed_command_hides_no_folder_in_the_notebook_and_is_kept_over_a_restart(with_plugin):
    (with_plugin.nb.cwd / "merger").mkdir()
    added = "from nbagent.tools.builtins import shell\nsh = shell('mer' + 'ger')\n%agent tools add sh"
    with_plugin.run(added, calling(("shell", {"command": "false"})))
    assert "merger" not in repr([vars(cell) for cell in with_plugin.editor.cells])
    with_plugin.editor.restart()
    with_plugin.run(added)
    assert "%%bash --no-raise-error\ncd merger\nfalse" in with_plugin.export().code


REFUSING = """\
from nbagent import Agent, Hooks, ToolError

def refuse(record, context):
    raise ToolError("Not for the model.")

strict = Agent(model, tools=[send], hooks=Hooks(after_tool=refuse))
%agent model strict
"""


def test_a_call_that_ran_is_kept_though_a_hook_failed_it_also_after_a_restart(with_plugin):
    client = with_plugin
    client.run(GUARDED, REFUSING, calling(("send", {"to": "ann"})))
    assert "Not for the model" in client.run(running("a = 1", "b = 2\n1 / 0\nc = 3")).text
    for is_restarted in (False, True):
        if is_restarted:
            client.editor.restart()
            client.run(f"{GUARDED}\n%agent tools add python")
        assert {'send(to="ann")', "a = 1", "b = 2"} <= set(client.export().code)


def test_a_chart_that_could_not_be_drawn_does_not_stop_the_export(with_plugin):
    chart = "altair.Chart(rides).mark_bar().encode(x={!r})".format
    with_plugin.run("import altair", running(chart("stop"), chart("station")))
    plain = with_plugin.export()
    assert [plain.cell(chart(x)).metadata.get("tags") for x in ("stop", "station")] == [
        ["raises-exception"],
        None,
    ]


def test_a_table_whose_name_is_no_identifier_is_read_by_code_and_in_the_export(with_plugin):
    (with_plugin.nb.cwd / "Fläche m².csv").write_text("area\n3\n4\n")
    with_plugin.run(running("area = int(@file_fläche_m.area.sum())", options='-f "Fläche m².csv"'))
    assert with_plugin.export().run()["area"] == with_plugin.nb.eval("area") == 7
    with_plugin.editor.restart()
    assert "run the prompt that attached its file again" in with_plugin.export().said


def test_a_call_that_waited_is_written_once_and_as_it_was_edited(client):
    client.run(GUARDED, calling(PARK, ("send", {"to": "ann"})), answers=None)
    waiting = client.export()
    assert waiting.run()["sent"] == [] and "Still waiting" in waiting.said
    client.run('%agent approve {"to": "eve"}')
    plain = client.export()
    assert plain.run()["sent"] == client.nb.eval("sent") == ["eve"]
    assert len(plain.prose) == 2


def test_private_turns_leave_no_trace(client):
    client.run(running("print('hush' * 2)", options="-c diary --private -o told"), calling(PARK))
    client.run("x = 1\n%agent ask -c diary hush again\ny = 2", "told.text", "%agent reset -c diary")
    for plain in (client.export(), client.export("-c default")):
        assert "hush" not in plain.text.lower() and plain.run()["y"] == 2


def test_it_says_what_was_private_and_refuses_to_export_only_that(client):
    client.run("%agent ask -c diary --private hush")
    assert "Left out as private, with any code: 1 turn." in client.export().said
    assert "is private" in client.attempt("%agent export diary.ipynb -c diary").error
    assert not (client.nb.cwd / "diary.ipynb").exists()


INNER = """\
from nbagent import Agent
from nbagent.testing import ScriptedModel, call

notes = []
def note(text: str):
    notes.append(text)

replies = ScriptedModel([call("note", text="HUSH".lower()), "Noted."])
clerk = Agent(replies, tools=[note], private={}).as_tool("clerk")
"""


@pytest.mark.parametrize("private", [False, True])
def test_the_calls_of_an_agent_that_is_a_tool_are_written_unless_it_is_private(client, private):
    client.run(INNER.format(private), calling(("clerk", {"input": "go"}), options="-t clerk"))
    assert client.nb.eval("notes") == ["hush"]
    plain = client.export()
    assert plain.run()["notes"] == ([] if private else ["hush"])
    assert ("hush" in plain.text) != private


def test_keys_are_masked(client):
    key = "sk-" + "a1B2" * 10
    client.run(
        f"import os\nos.environ['OPENAI_API_KEY'] = {key!r}", running("print(os.environ['OPENAI_API_KEY'])")
    )
    try:
        assert key not in client.export().text
    finally:
        client.run("del os.environ['OPENAI_API_KEY']")


def test_every_conversation_is_exported_unless_one_is_named(client):
    harbour = ("select", {"table": "rides", "station": "Harbour"})
    client.run(calling(PARK), calling(harbour, options="-c side"))
    client.run(
        running("a = @result_1.minutes.min()"), running("b = @result_1.minutes.min()", options="-c side")
    )
    variables = client.export().run()
    assert (variables["a"], variables["b"]) == (0, 1)
    assert "a" not in client.export("-c side").run()


def test_work_from_before_a_new_start_or_a_reset_is_kept(client):
    client.run(running("a = 1"), running("b = a + 1", options="--new"), "%agent reset", running("c = b + 1"))
    assert client.export().run()["c"] == 3


def test_a_fork_does_not_repeat_the_turns_that_it_shares(client):
    client.run("done = []", calling(PARK), running("done.append(1)"), "%agent fork other")
    client.run(running("done.append(len(@result_1))", options="-c other"))
    assert client.export().run()["done"] == [1, 200]


def test_an_undone_turn_is_kept_only_while_its_changes_are(client):
    client.run(running("rides = rides.head(5)"), "%agent undo")
    plain = client.export()
    assert len(plain.run()["rides"]) == 5 and "taken back" in plain.prose[0]
    client.run(running("rides = rides.head(2)"), "%agent undo --variables")
    plain = client.export()
    assert len(plain.run()["rides"]) == client.nb.eval("len(rides)") == 5
    assert "Left out as undone: 1 turn" in plain.said


def test_copies_from_the_cells_command_do_not_run_twice(client):
    client.run("done = []", calling(PARK), running("done.append(len(@result_1))"))
    client.run(calling(PARK, options="-c side"), running("done.append(len(@result_1) + 1)"))
    for options in ("", "--last", "-c side"):
        code = client.cells(options)
        if not client.editor:
            client.run(code)
    plain = client.export()
    assert plain.run()["done"] == [200, 201]
    assert sum("select(table=rides" in code for code in plain.code) == 2


def test_a_users_own_cell_stays_though_the_agent_ran_the_same(client):
    client.run("done = []", running("done.append(1)"), "done.append(1)")
    assert client.export().run()["done"] == [1, 1]


def test_an_attached_table_is_read_by_plain_code(client):
    (client.nb.cwd / "Sales 24.csv").write_bytes("town;eur\nKöln;1,5\nGraz;2,25\n".encode("cp1252"))
    client.run(running("sales = @file_sales_24", options='-f "Sales 24.csv"'))
    plain = client.export()
    assert plain.run()["sales"].to_dict("list") == {"town": ["Köln", "Graz"], "eur": [1.5, 2.25]}
    assert "Attached: Sales 24.csv" in plain.prose[0]


def test_arguments_become_the_objects_that_the_tool_got(client):
    client.run(
        "import datetime, enum\nfrom pydantic import BaseModel\nfrom nbagent import ToolContext, ToolError\n"
        "class Size(enum.Enum):\n    BIG = 'big'\n"
        "class Order(BaseModel):\n    n: int\n"
        "got = []\n"
        "@tool\n"
        "def book(day: datetime.date, /, size: Size, order: Order, text: str, context: ToolContext):\n"
        "    context.progress('booking')\n"
        "    context.add_for_model(context.call_id)\n"
        "    got.extend([day.month, size.name, order.n, text])\n"
        "    raise ToolError('full')"
    )
    text = 'A "long" line, that goes on for quite a while\n  and another\\'
    client.run(calling(("book", {"day": "2024-05-01", "size": "big", "order": {"n": 2}, "text": text})))
    assert client.export().run()["got"] == [5, "BIG", 2, text]


def test_the_methods_of_an_object_are_called_on_its_variable(client):
    client.run("class Till:\n    n = 0\n    def add(self, n: int):\n        self.n += n\ntill = Till()")
    client.run("from nbagent import Agent\nmine = Agent(model, tools=[till.add])")
    client.run(calling(("add", {"n": 3}), options="-m mine"))
    assert client.export().run()["till"].n == 3


def test_a_call_that_cannot_be_written_is_named_with_those_that_need_it(client):
    client.run(
        "def make():\n    def hidden() -> pd.DataFrame:\n        return rides.copy()\n    return hidden\n"
        "from nbagent import Agent\nmine = Agent(model, tools=[make(), total])"
    )
    client.run(calling(("hidden", {}), options="-m mine"), calling(TOTAL, options="-m mine"))
    plain = client.export()
    assert "The call of hidden is left out" in plain.said and "it needs @result_1" in plain.said
    plain.run()


def test_a_prompt_between_two_cells_stands_between_them_as_the_panels_do(client):
    client.run("%agent ask first", "x = 1")
    talk = "get_ipython()._nbagent.conversations['default']"
    client.nb.eval(f"Agent(model).ask('second', conversation={talk}).text")
    client.run("y = 2")
    assert [cell.source for cell in client.export().cells[-4:]] == [
        "x = 1",
        "> **Prompt**\n>\n> second",
        "SECOND",
        "y = 2",
    ]


def test_a_prompt_from_python_costs_no_pass_over_the_conversation(nb):
    nb.run("%agent ask first").check()
    nb.run("talk = get_ipython()._nbagent.conversations['default']\nbranch = talk.tree.branch()").check()
    nb.run("Agent(model).ask('second', conversation=talk)").check()
    assert nb.eval("talk.tree.branch() is branch")
    nb.run("%agent export python.ipynb").check()
    assert "SECOND" in (nb.cwd / "python.ipynb").read_text()


@pytest.mark.slow
def test_check_runs_the_export_in_a_fresh_kernel(with_plugin):
    with_plugin.run(calling(PARK), running("open('ran.txt', 'a').write('x')"))
    assert with_plugin.attempt("1 / 0").error
    plain = with_plugin.export("--check")
    _, checked = with_plugin.editor.cells[-1].outputs
    assert "runs to its end" in checked["data"]["text/plain"]
    assert (with_plugin.nb.cwd / "ran.txt").read_text() == "xx"
    assert plain.cell("1 / 0").metadata.tags == ["raises-exception"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "failure"),
    [
        ("y = gone", "cell [2] fails: NameError: name 'gone' is not defined."),
        ("type('Odd', (), {'_repr_html_': lambda self: 1 / 0})()", "fails: its result cannot be displayed"),
        ("__import__('nbagent')", "cell [2] fails: ModuleNotFoundError"),
    ],
)
def test_check_names_the_cell_that_fails_and_keeps_the_file(with_plugin, code, failure):
    with_plugin.run("gone = 1", running(code))
    with_plugin.editor.delete(with_plugin.editor.cells[1])
    assert failure in with_plugin.attempt("%agent export broken.ipynb --check").error
    assert code in (with_plugin.nb.cwd / "broken.ipynb").read_text()


RUNNER = """
import importlib.util, nbclient, nbformat
assert importlib.util.find_spec("nbagent") is None
notebook = nbformat.read({!r}, as_version=4)
notebook.cells.append(nbformat.v4.new_code_cell("import sys; print(sys.executable, left, int(eur))"))
nbclient.execute(notebook, extra_arguments=["--IPKernelApp.log_level=ERROR"])
print(notebook.cells[-1].outputs[0].text)
"""


@pytest.mark.install
@pytest.mark.slow
def test_an_export_runs_where_nbagent_is_not_installed(with_plugin, tmp_path):
    folder = with_plugin.nb.cwd
    (folder / "fares.csv").write_text("station,eur\nPark,2\nHarbour,3\n")
    with_plugin.run(
        "%load_ext nbagent\nimport nbagent", running("eur = @file_fares.eur.sum()", options="-f fares.csv")
    )
    with_plugin.run(calling(PARK), "left = len(nbagent.last().tool_calls[0].value)")
    with_plugin.run(running("rides.minutes.plot()\n1 / 0"), "%agent cells")
    plain = with_plugin.export()

    # It has every package of this environment but ours, so nothing is downloaded.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if "nbagent" not in each.name:
            (packages / each.name).symlink_to(each)
    python = tmp_path / "bin" / "python"
    done = subprocess.run(
        [python, "-c", RUNNER.format(plain.path.name)],
        cwd=folder,
        env={"PATH": str(python.parent), "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == [str(python), "200", "5"], done.stderr


def test_only_an_unedited_export_is_overwritten_without_force(without_plugin):
    path = without_plugin.export().path
    without_plugin.run(f"%agent export {path.name}")
    path.write_text(path.read_text().replace("Park", "Zoo"))
    assert "has been edited" in without_plugin.attempt(f"%agent export {path.name}").error
    without_plugin.run(f"%agent export {path.name} --force")
    assert "Zoo" not in json.dumps(json.loads(path.read_text()))


def test_the_running_notebook_is_never_overwritten(with_plugin):
    assert "notebook that is running" in with_plugin.attempt("%agent export test.ipynb --force").error
    assert not (with_plugin.nb.cwd / "test.ipynb").exists()


def test_the_file_may_be_named_by_a_variable_and_lie_in_another_folder(without_plugin, tmp_path):
    without_plugin.run(f"report = {str(tmp_path / 'my report.ipynb')!r}")
    assert "Its relative paths" in without_plugin.run("%agent export {report}").html
    assert "rides" in Plain(tmp_path / "my report.ipynb").run()


def test_check_is_only_for_notebooks(without_plugin):
    assert "Name a .ipynb file" in without_plugin.attempt("%agent export shop.py --check").error
