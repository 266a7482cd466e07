"""`%agent export FILE.ipynb`: which of the user's cells it has, and what it takes out of them."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

from tests.support.analysis import PARK, SETUP, TOTAL, running
from tests.support.echo import calling


@pytest.mark.parametrize(
    ("source", "kept"),
    [
        ("%load_ext nbagent\n%agent model model\n%config NBAgent.max_turns = 9\n%pwd", "%pwd"),
        ("import os, nbagent as n  # both\nx = 1", "import os  # both\nx = 1"),
        ("import nbagent; x = 1", "pass; x = 1"),
        ("@tool(\n    approve=True,\n)\ndef f(): ...", "def f(): ..."),
        ("from nbagent import *\n@tool\ndef f(): ...", "def f(): ..."),
        ("import nbagent\ng = nbagent.tool(len, name='g')", "g = len"),
        ("%%agent_tools\ndef f():\n    return 'é'", "def f():\n    return 'é'"),
        ("%%time\nimport nbagent\nx = 1", "%%time\nx = 1"),
        ("if True:\n    %agent usage\nx = 1", "if True:\n    pass\nx = 1"),
        ("\n\n  import nbagent\n  x = 1\n", "x = 1"),
        ("import nbagent\nx = '''\n%agent usage\n'''", "x = '''\n%agent usage\n'''"),
        ("%agent tools \\\n  add total\n!echo a\nx = 1", "!echo a\nx = 1"),
        ("import nbagent\n!echo a \\\n  b\n%agent usage\nx = 1", "!echo a \\\n  b\nx = 1"),
        ("import nbagent\r\nx = 1\r\n", "x = 1"),
        ("import nbagent\nx = 'a\x0cb'\ny = 1", "x = 'a\x0cb'\ny = 1"),
        ("%%bash\necho %agent", "%%bash\necho %agent"),
        ("%agent?\nx = 1", "x = 1"),
    ],
)
def test_nbagent_is_taken_out_of_a_cell(with_plugin, source, kept):
    with_plugin.editor.add(source)
    plain = with_plugin.export()
    assert plain.code[1:] == [kept] and "Left out" not in plain.said


def test_a_system_prompts_cell_is_taken_out(client):
    client.run("%%agent_system\nBe terse.", "# For the side\n%%agent_system -c side\nBe kind.", "x = 1")
    plain = client.export()
    assert plain.code[1:] == ["x = 1"] and "Left out" not in plain.said


def test_what_cannot_run_without_nbagent_is_left_out_and_listed(client):
    client.run(
        "import nbagent\nmine = nbagent.Agent(model)\nx = 1", "said = mine.ask('hi').text\nsize = len(said)"
    )
    client.run("said = 'plain'\ny = len(said)")
    plain = client.export()
    assert plain.code[1:] == ["x = 1", "said = 'plain'\ny = len(said)"]
    assert "3 statements" in plain.said and "size = len(said)" in plain.said


def test_values_and_answers_that_were_taken_from_results_become_plain(client):
    client.run("import nbagent", calling(PARK, options="-o picked"), "words = picked.text")
    client.run(running("print('hi')\nrides.tail(300)"), "tail = nbagent.last().tool_calls[0].expression")
    client.run(calling(("select", {"table": "rides", "station": "Harbour"}), options="--new"))
    client.run("park, harbour = picked.tool_calls[-1].value, nbagent.last().tool_calls[0].value")
    variables = client.export().run()
    assert variables["words"] == client.nb.eval("words") and len(variables["tail"]) == 300
    assert [variables[name].station.iloc[0] for name in ("park", "harbour")] == ["Park", "Harbour"]


@pytest.mark.parametrize("between", ["%agent ask -c diary --private hush", "nbagent.Agent(model).ask('hi')"])
def test_last_is_never_taken_for_an_earlier_result(client, between):
    client.run("import nbagent", "%agent ask first", between, "words = nbagent.last().text")
    plain = client.export()
    assert "words" not in plain.run() and "words = nbagent.last().text" in plain.said


def test_code_around_the_prompts_of_one_cell_keeps_its_order(client):
    two, four = (
        running(f"done.append({n})").replace("\n", " ").replace("%%agent", "%agent ask") for n in (2, 4)
    )
    client.run(f"done = [1]\n{two}\ndone.append(3)\n{four}\ndone.append(5)")
    assert client.export().run()["done"] == client.nb.eval("done") == [1, 2, 3, 4, 5]


def test_prompts_in_a_loop_are_each_written_as_they_were_sent(client):
    client.run("for word in ('a', 'b'):\n    %agent ask -o said Say {word}\n    print(said.text)")
    plain = client.export()
    assert [text.split("\n")[-1] for text in plain.prose] == ["> Say a", "SAY A", "> Say b", "SAY B"]
    assert "print(said.text)" in plain.said


def test_a_cell_that_failed_is_tagged_so_that_a_run_goes_on(client):
    assert client.attempt("import nbagent\nx = 1\n1 / 0").error
    assert client.export().cell("1 / 0").metadata.tags == ["raises-exception"]


def test_the_editors_markdown_outputs_and_tags_are_kept(with_plugin):
    with_plugin.editor.add("# Rides", kind="markdown")
    with_plugin.run("import nbagent\n%agent usage\n40 + 2")
    with_plugin.editor.cells[-1].tags = ["nbagent-hide"]
    plain = with_plugin.export()
    assert plain.prose == ["# Rides"] and "1 cell that you hid" in plain.said
    cell = plain.cell("40 + 2")
    assert [each.data for each in cell.outputs] == [{"text/plain": "42"}] and cell.metadata.tags == [
        "nbagent-hide"
    ]


def test_the_export_follows_edits_moves_and_deletions_in_the_editor(with_plugin):
    editor = with_plugin.editor
    with_plugin.run("done = []", *(running(f"done.append({n})") for n in (1, 2, 3, 4)))
    start, one, two, three, four = editor.cells[1:]
    editor.move(three, 2)
    editor.delete(two)
    editor.run(one, running("done.append(10)"), answers=["y"]).check()
    four.kind, four.outputs = "raw", []
    start.source = "done = [0]"
    editor.add(running("done.append(5)"))
    plain = with_plugin.export()
    assert (
        plain.run()["done"] == [0, 3, 10] and "with no answer that this kernel knows of: 1 turn" in plain.said
    )


def test_a_prompt_that_was_cut_and_pasted_stands_at_its_new_place(with_plugin):
    editor = with_plugin.editor
    with_plugin.run("done = []", running("done.append(1)"), running("done.append(2)"))
    first = editor.cells[2]
    editor.delete(first)
    editor.add(first.source, outputs=first.outputs)
    assert with_plugin.export().run()["done"] == [2, 1]


def test_once_the_prompts_are_deleted_the_inserted_cells_stay(with_plugin):
    with_plugin.run("done = []", running("done.append(1)"), "%agent cells")
    with_plugin.editor.delete(with_plugin.editor.cells[2])
    assert with_plugin.export().run()["done"] == [1]


def test_after_a_restart_the_work_comes_from_the_answers(with_plugin):
    with_plugin.run("done = []", running("done.append(1)"), calling(PARK, options="--new"), calling(TOTAL))
    with_plugin.run(
        running("done = []"), "%agent undo --variables", running("hush = 1", options="-c d --private")
    )
    with_plugin.run("%agent cells")
    with_plugin.editor.restart()
    for cell in [with_plugin.editor.cells[0], *(each for each in with_plugin.editor.cells if each.stamp)]:
        with_plugin.editor.run(cell).check()
    plain = with_plugin.export()
    assert plain.code[1:] == [
        "done = []",
        "done.append(1)",
        'result_1 = select(table=rides, station="Park")\nresult_1',
        "total(table=result_1)",
    ]
    assert "From before this kernel started, so without outputs: 3 turns" in plain.said


def test_a_saved_conversation_is_exported_after_loading(without_plugin):
    client = without_plugin
    (client.nb.cwd / "fares.csv").write_text("eur\n2\n3\n")
    client.run(
        running("eur = int(@file_fares.eur.sum())\n1 / 0\neur = 0", options="-f fares.csv"), calling(PARK)
    )
    client.run("%agent save talk.jsonl")
    client.nb.run("%agent reset\nget_ipython()._nbagent.chronicle.__init__(get_ipython())").check()
    client.nb.eval("get_ipython()._nbagent.chronicle._cells.clear()")
    client.run(SETUP, "%agent load talk.jsonl")
    variables = client.export().run()
    assert variables["eur"] == 5 and len(variables["result_1"]) == 200


def test_without_the_plugin_a_cell_counts_as_it_last_ran_until_it_is_deleted(without_plugin):
    nb = without_plugin.nb
    for id, source in [("a", "x = 1"), ("b", running("y = x")), ("c", "z = 0"), ("a", "x = 2")]:
        nb.run(source, cell_id=id, answers=["y"]).check()
    nb.run(running("y = x * 10"), cell_id="b", deleted=["c"], answers=["y"]).check()
    assert without_plugin.export().code[1:] == ["x = 2", "y = x * 10"]


@pytest.mark.parametrize("prefix", ["", "vscode-notebook-cell:"])
def test_without_the_plugin_the_saved_file_gives_the_markdown_and_the_order(without_plugin, prefix):
    nb = without_plugin.nb
    sources = {"a": "x = 1", "b": running("y = x + 1")}
    cells = [new_code_cell(SETUP), new_markdown_cell("# Rides")]
    cells += [new_code_cell(source, id=id) for id, source in sources.items()]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), nb.cwd / "mine.ipynb")
    nb.eval("globals().update(__vsc_ipynb_file__='mine.ipynb')")
    for id, source in {**sources, "unsaved": "z = y + 1"}.items():
        nb.run(source, cell_id=prefix + id, answers=["y"]).check()
    plain = without_plugin.export()
    assert plain.code[1:] == ["x = 1", "y = x + 1", "z = y + 1"] and plain.prose[0] == "# Rides"
    assert "notebook that is running" in without_plugin.attempt("%agent export mine.ipynb --force").error
