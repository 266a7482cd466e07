"""`%agent cells`, in a real kernel."""

import nbformat
import pytest

from tests.support.analysis import PARK, SETUP, TOTAL, running
from tests.support.echo import calling
from tests.support.offline import nbval

SELECTED = 'result_1 = select(table=rides, station="Park")\nresult_1'


def test_calls_of_the_users_tools_become_python_with_handles_as_variables(client):
    client.run(calling(PARK), calling(TOTAL))
    assert client.cells() == f"{SELECTED}\n\ntotal(table=result_1)"


def test_the_cells_come_with_their_outputs_and_nothing_runs_again(with_plugin):
    with_plugin.run("runs = []", running("runs.append(1)\nprint('hello')", "rides.head(2)"))
    with_plugin.run(calling(TOTAL), "%agent cells")
    printed, table, number = (cell.outputs for cell in with_plugin.editor.cells if cell.stamp)
    assert printed == [{"output_type": "stream", "name": "stdout", "text": "hello\n"}]
    assert "<table" in table[0]["data"]["text/html"] and "Harbour" in table[0]["data"]["text/plain"]
    assert number[0]["data"] == {"text/plain": "1"}
    assert with_plugin.nb.eval("runs") == [1]


def test_html_that_the_models_code_displayed_is_not_live_in_its_cell(with_plugin):
    html = "<b>bold</b><script>alert(1)</script>"
    with_plugin.run(
        running(f"from IPython.display import HTML, display\ndisplay(HTML({html!r}))"), "%agent cells"
    )
    shown = with_plugin.editor.cells[-1].outputs[0]["data"]["text/html"]
    assert "<b>bold</b>" in shown and "script" not in shown


def test_running_it_again_replaces_its_cells_but_not_one_that_was_edited(with_plugin):
    editor = with_plugin.editor
    with_plugin.run(running("a = 1", "b = 2"), "%agent cells")
    asking, _, edited = editor.cells[-3:]
    edited.source = "b = 3"
    editor.run(asking).check()
    assert [cell.source for cell in editor.cells[-4:]] == ["%agent cells", "a = 1", "b = 2", "b = 3"]


def test_last_gives_one_turn_with_the_calls_whose_handles_it_needs(client):
    client.run(calling(PARK), running("other = 1"), calling(TOTAL))
    assert client.cells("--last") == f"{SELECTED}\n\ntotal(table=result_1)"


@pytest.mark.parametrize(
    ("code", "written"),
    [
        ("rides.tail(300)", "result_1 = rides.tail(300)"),
        ("(rides\n  .tail(300))", "result_1 = (rides\n  .tail(300))"),
        ("(\n    rides.tail(300)\n)  # the end", "result_1 = (\n    rides.tail(300)\n)  # the end"),
        ("é = 'ü'; rides.tail(300)", "é = 'ü'; result_1 = rides.tail(300)"),
        ("%pwd\nrides.tail(300)", "%pwd\nresult_1 = rides.tail(300)"),
        ("%time rides.tail(300)", "result_1 = %time rides.tail(300)"),
    ],
)
def test_a_last_expression_gets_a_name_once_later_code_uses_its_handle(without_plugin, code, written):
    client = without_plugin
    client.run(running(code))
    assert client.cells() == code
    client.run(running("n = len(@result_1)  # not '@result_1'"))
    if not code.startswith("%time"):  # That prints, so its value gets no handle.
        assert client.cells() == f"{written}\nresult_1\n\nn = len(result_1)  # not '@result_1'"


def test_a_handle_never_takes_the_name_of_a_users_variable(client):
    client.run("result_1 = 'mine'", calling(PARK), calling(TOTAL))
    assert client.cells().endswith("result_1_2\n\ntotal(table=result_1_2)")


def test_a_handle_keeps_its_name_after_its_cell_has_run(without_plugin):
    without_plugin.run(calling(PARK))
    without_plugin.run(without_plugin.cells())
    assert without_plugin.cells() == SELECTED


def test_commands_and_written_files_are_repeated_by_one_cell_and_reading_is_not(without_plugin):
    client, note = without_plugin, without_plugin.nb.cwd / "notes" / "a.txt"
    write = ("write_file", {"path": "notes/a.txt", "content": "one\n"})
    append, read = ("shell", {"command": "echo two >> notes/a.txt"}), ("read_file", {"path": "notes/a.txt"})
    client.run("%agent tools add files shell", calling(write, append, read))
    code = client.cells()
    note.unlink()
    note.parent.rmdir()
    client.run(code)
    assert note.read_text() == "one\ntwo\n" and "read_file" not in code
    assert client.export().text.count("echo two >> notes/a.txt") == 2  # In the prompt, and as one cell.


def test_a_client_that_takes_no_cells_is_shown_the_code(nb):
    nb.run(SETUP).check()
    nb.run(calling(PARK)).check()
    ran = nb.run("%agent cells").check()
    assert "select(table=rides" in ran.html and not ran.payloads


def test_it_says_when_no_code_ran_and_names_an_unknown_conversation(client):
    client.run("%agent ask hello")
    assert client.run("%agent cells").text == "No code has run in this conversation."
    assert "No conversation named 'other'" in client.attempt("%agent cells -c other").error


@pytest.mark.slow
def test_nbval_runs_an_inserted_cell_without_comparing_what_the_call_showed(tmp_path):
    shown = nbformat.v4.new_output("display_data", {"text/plain": "2"})
    cell = nbformat.v4.new_code_cell("1 + 1", outputs=[shown], metadata={"nbagent": {"prompt": "a"}})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "inserted.ipynb")
    status, output = nbval(tmp_path, "inserted.ipynb", {})
    assert status == 0 and "1 passed" in output, output


def test_a_private_conversation_is_refused(client):
    client.run(running("secret = 1", options="-c diary --private"))
    assert "is private" in client.attempt("%agent cells -c diary").error
    assert client.cells() == ""


def test_inserted_outputs_do_not_reach_a_model_that_may_get_only_schemas(with_plugin):
    with_plugin.run("%config NBAgent.schemas_only = True", calling(PARK), calling(TOTAL), "%agent cells")
    assert "39800" in str(with_plugin.editor.cells[-1].outputs)
    with_plugin.run("%%agent --notebook --new\nhello")
    sent = with_plugin.nb.eval("repr(model.requests[-1])")
    assert "total(table=result_1)" in sent and "39800" not in sent


def test_after_a_restart_the_code_comes_from_the_answers(with_plugin):
    with_plugin.run(calling(PARK), running("n = len(@result_1)"))
    with_plugin.editor.restart()
    with_plugin.run(SETUP)
    assert with_plugin.cells() == f"{SELECTED}\n\nn = len(result_1)"
    assert "From before this kernel started" in str(with_plugin.editor.cells[-3].outputs)
