"""After a restart, the conversation goes on from the answers on screen."""

import html
import json
from pathlib import Path

import nbformat
import pytest

TOOLS = """
import numpy
ran = []
@tool
def add(a: int, b: int): return a + b
@tool
def grid(): return numpy.zeros(5000)
@tool(approve=True)
def wipe(): ran.append(1); return "wiped"
"""


def stored(cell):
    return json.dumps([output.get("metadata") for output in cell.outputs])


def test_the_request_after_a_restart_is_the_one_before_it(editor):
    editor.run(TOOLS).check()
    *_, last = editor.prompts("a", 'call add {"a": 1, "b": 2}\ncall add {"a": 3, "b": 4}', "c")
    shape = "[(m.role, m.text, [(c.name, c.args) for c in m.calls]) for m in model.requests[-1].messages]"
    before = editor.kernel.eval(shape)
    editor.restart()
    editor.run(editor.cells[0])
    assert "Restored 2 turns" in editor.run(last).html
    assert editor.kernel.eval(shape) == before
    assert "Restored" not in editor.run(last).html


def test_the_model_is_told_which_objects_and_tools_are_gone(editor):
    editor.run(TOOLS).check()
    editor.prompts("call grid")
    editor.restart()
    editor.prompts("b")
    system = editor.kernel.eval("sent()")[0]
    assert "gone since a restart: @result_1" in system and "cannot be called: grid" in system
    assert "restarted" in editor.kernel.eval("model.requests[-1].messages[1].addition")


def test_nothing_is_stored_that_the_output_does_not_show(editor):
    editor.run(
        "import os\nos.environ['OPENAI_API_KEY'] = key = 'sk-' + 'k3y' * 12\nvalue = 'filled-secret'\n"
        "quiet = ScriptedModel([call('leak'), 'Done.'])\n"
        "@tool\ndef leak(): return key + ' ' + 'x' * 7000 + 'middle-secret' + 'y' * 7000"
    ).check()
    try:
        cell = editor.add("%%agent -m quiet --cells 1\ntyped-secret {value}")
        shown = html.unescape(editor.run(cell).check().html)
    finally:
        editor.kernel.run("del os.environ['OPENAI_API_KEY']")
    for secret in ("filled-secret", "typed-secret", "middle-secret", "k3yk3y", "import os"):
        assert secret not in stored(cell)
    (step, answer) = cell.histories[0]["entries"][0]["steps"]
    assert step["calls"][0]["result"] in shown and answer["text"] == "Done."


def test_a_trace_that_is_too_long_to_show_whole_stores_only_its_answer(editor):
    editor.run(TOOLS).check()
    (cell,) = editor.prompts("\n".join(f'call add {{"a": {a}, "b": 0}}' for a in range(140)))
    assert cell.histories[0]["entries"][0]["steps"] == [{"text": "Got 139"}]


def test_a_filled_prompt_comes_back_as_typed_and_an_edited_one_says_so(editor):
    editor.run("value = 'filled'")
    _, b = editor.prompts("{value}", "b")
    b.source = "%%agent\nb, reworded"
    editor.restart()
    assert editor.sent("%%agent\nc") == ["{value}", "b, reworded", "c"]
    first, _, second, *_ = editor.kernel.eval("[m.addition for m in model.requests[-1].messages]")
    assert "were not kept" in first and "edited" in second


def test_a_private_turn_stores_nothing_and_is_said_to_be_left_out(editor):
    editor.run(TOOLS).check()
    cell = editor.add('%%agent --private\ncall add {"a": 41000, "b": 1}')
    editor.run(cell).check()
    assert "steps" not in stored(cell) and "41000" not in stored(cell)
    editor.restart()
    assert "it was private" in editor.run("%%agent\nb").html
    assert editor.kernel.eval("prompts()") == ["b"]


def test_a_private_turn_does_not_come_back_through_a_fork_after_a_reset(editor):
    first = editor.add("%%agent --private\nhush")
    editor.run(first).check()
    editor.run("%agent fork side\n%agent reset").check()
    assert editor.sent(editor.add("%%agent\nb", 1)) == ["b"]


def test_an_untrusted_answer_is_left_out_until_the_notebook_is_trusted(editor):
    a, _ = editor.prompts("a", "b")
    editor.restart()
    a.trusted = False
    c = editor.add("%%agent\nc")
    assert "Left out the turn of cell 1: Jupyter does not trust" in editor.run(c).html
    assert editor.kernel.eval("prompts()") == ["b", "c"]
    a.trusted = True
    assert editor.sent(c) == ["a", "b", "c"]


def test_a_pending_call_comes_back_closed_and_cannot_be_approved(editor):
    tools = editor.add(TOOLS)
    editor.run(tools).check()
    editor.prompts("call wipe")
    editor.restart()
    editor.run(tools)
    editor.run("%agent history").check()
    assert "Nothing is pending" in editor.run("%agent approve").error
    editor.prompts("b")
    assert editor.kernel.eval("ran") == [] and "may or may not have run" in editor.kernel.eval("sent()")[-2]


def test_a_call_that_another_cell_approved_comes_back_with_its_result_and_always_does_not(editor):
    tools = editor.add(TOOLS)
    editor.run(tools).check()
    editor.prompts("call wipe")
    editor.run("%agent approve --always").check()
    editor.restart()
    editor.run(tools)
    assert "Pending" in editor.run("%%agent\ncall wipe").text
    assert editor.kernel.eval("sent()") == ["call wipe", "", "wiped", "Got wiped", "call wipe"]


def test_it_can_be_switched_off(editor):
    editor.prompts("a")
    editor.restart()
    editor.run("%config NBAgent.store_turns = False")
    b = editor.add("%%agent\nb")
    assert "store_turns is off" in editor.run(b).html and "steps" not in stored(b)
    assert editor.sent("%%agent\nc") == ["b", "c"]


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda history: history.update(version=2), "a newer nbagent"),
        (lambda history: history.update(entries="x"), "damaged"),
        (lambda history: history["entries"][0].update(kind=7), "damaged"),
        (lambda history: history["entries"][0].update(steps=[{"calls": [{}]}]), "damaged"),
        (
            lambda history: history["entries"][0].update(steps=[{"calls": [{"name": "f", "handle": "x"}]}]),
            "damaged",
        ),
    ],
    ids=["newer", "entries", "kind", "steps", "handle"],
)
def test_a_damaged_or_newer_turn_is_passed_over_with_a_note(editor, damage, said):
    a, _ = editor.prompts("a", "b")
    damage(a.histories[0])
    editor.restart()
    shown = editor.run("%%agent\nc").check().html
    assert "Left out the turn of cell 1" in shown and said in shown
    assert editor.kernel.eval("prompts()") == ["b", "c"]


def test_undo_reset_new_and_forks_hold_after_a_restart(editor):
    editor.prompts("forgotten")
    editor.run("%agent reset")
    editor.prompts("a", "undone")
    editor.run("%agent undo")
    editor.run("%agent fork side")
    editor.run("%%agent -c side\ns")
    editor.run("%%agent --new\nafresh")
    editor.restart()
    assert editor.sent("%%agent -c side\nt") == ["a", "s", "t"]
    for cell in [editor.add("%%agent\nb")] * 2:
        assert editor.sent(cell) == ["afresh", "b"]


def test_commands_see_the_answers_on_screen(editor):
    editor.prompts("first", "second")
    editor.restart()
    assert "“second”" in editor.run("%agent undo").text
    editor.restart()
    history = editor.run("%agent history").text
    assert "FIRST" in history and "SECOND" not in history


def test_schemas_only_withholds_results_that_were_stored_without_it(editor):
    editor.run(TOOLS).check()
    editor.run("@tool\ndef rows(): return [31337]\nquiet = ScriptedModel([call('rows'), 'Done.'])").check()
    editor.run("%%agent -m quiet\nlook").check()
    editor.restart()
    editor.run("%%agent --schemas-only\nb").check()
    assert "31337" not in str(editor.kernel.eval("sent()"))


def test_the_released_sample_opens_whole(editor):
    sample = nbformat.read(Path(__file__).parents[2] / "samples" / "history-v1.ipynb", as_version=4)
    for cell in sample.cells:
        editor.add(cell.source, outputs=cell.outputs).id = cell.id
    editor.prompts("next")
    assert editor.kernel.eval("sent()")[1:] == [
        *('call add {"a": 1, "b": 2}', "", "3", "Got 3"),
        *("call wipe", "", "wiped", "Got wiped"),
        "next",
    ]
    assert editor.sent("%%agent -c side\nnext") == ['call add {"a": 1, "b": 2}', "aside", "next"]
