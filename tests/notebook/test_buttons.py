"""Approval buttons in a real kernel, clicked through the widget protocol."""

import json
from unittest import mock

import ipykernel
import pytest

from tests.support.widgets import VIEW, WidgetKernel
from tests.support.workbench import afresh

DROP = '%%agent -o result\ndrop {"table": "users"}'


@pytest.fixture(scope="module")
def shared():
    with WidgetKernel() as kernel:
        yield kernel


@pytest.fixture
def kernel(shared):
    return afresh(shared)


def test_ipywidgets_is_imported_only_once_a_run_is_pending():
    with WidgetKernel() as kernel:
        afresh(kernel).run('%%agent\nadd {"a": 1}').check()
        kernel.run("%agent rerun").check()
        assert not kernel.eval("'ipywidgets' in __import__('sys').modules")
        assert kernel.buttons(kernel.run(DROP)) == ["Approve", "Always", "Edit arguments", "Deny"]


def test_the_buttons_are_a_second_display_with_nothing_for_nbval_to_compare(kernel):
    trace, buttons = kernel.run(DROP).check().outputs
    assert "Pending" in trace["data"]["text/plain"]
    assert list(buttons["data"]) == [VIEW]


def test_a_click_leaves_the_output_that_typing_yes_would_have(kernel):
    prompt = '%%agent -o result\nadd {"a": 1}\ndrop {"table": "users"}'
    typed = kernel.run(prompt, answers=["y"]).text
    kernel.run("%agent reset\nran.clear()")
    cell = kernel.run(prompt)
    kernel.click(cell, "Approve")
    assert cell.text == typed
    assert "Pending" not in cell.html
    assert not kernel.shown(cell)
    assert kernel.eval("ran, result.status, len(state.listeners)") == [["users"], "done", 0]


def test_a_call_runs_once_however_often_it_is_clicked(kernel):
    cell = kernel.run(DROP)
    first, *_ = [kernel.click(cell, name, wait=False) for name in ("Approve", "Approve", "Always", "Deny")]
    kernel.done(first)
    assert kernel.eval("ran, list(state.always)") == [["users"], []]


def test_always_approves_later_calls(kernel):
    kernel.click(kernel.run(DROP), "Always")
    assert "Dropped" in kernel.run(DROP).text


def test_a_denial_tells_the_model_the_reason(kernel):
    cell = kernel.run(DROP)
    kernel.type(kernel.find(cell, _model_name="TextModel"), "it is in use")
    kernel.click(cell, "Deny")
    assert "Heard: The user denied this call. Their reason: it is in use" in cell.text
    assert kernel.eval("ran") == []


def test_edited_arguments_run_once_they_are_a_json_object(kernel):
    cell = kernel.run(DROP)
    kernel.done(kernel.click(cell, "Edit arguments", wait=False), acts=False)
    editor = kernel.find(cell, _model_name="TextareaModel")
    assert json.loads(editor["value"]) == {"table": "users"}
    for text, complaint in [('{"table": ', "not valid JSON"), ("null", "one JSON object")]:
        kernel.type(editor, text)
        kernel.click(cell, "Approve as edited")
        assert complaint in kernel.words(cell)
    kernel.type(editor, '{"table": "scratch"}')
    kernel.click(cell, "Approve as edited")
    assert kernel.eval("ran") == ["scratch"]
    assert "[approved with edits]" in cell.text


def test_a_question_gets_a_text_box(kernel):
    cell = kernel.run("%%agent\nchoose {}")
    kernel.click(cell, "Answer")
    assert "Type an answer" in kernel.words(cell)
    kernel.type(kernel.find(cell, _model_name="TextModel"), "teal")
    kernel.click(cell, "Answer")
    assert "Heard: Chose teal" in cell.text


def test_the_next_question_gets_new_buttons_and_never_waits_on_the_last_cells_stdin(kernel):
    cell = kernel.run('%%agent\ndrop {"table": "a"}\ndrop {"table": "b"}', answers=[""])
    old = kernel.find(cell, description="Approve")
    kernel.press(old)
    kernel.done(kernel.press(old, wait=False), acts=False)
    assert 'Run drop(table="b")?' in cell.text
    assert kernel.eval("ran") == ["a"]
    kernel.click(cell, "Approve")
    assert kernel.eval("ran") == ["a", "b"]


def test_buttons_that_come_up_after_a_click_are_off_until_a_double_click_is_over(kernel):
    cell = kernel.run('%%agent\ndrop {"table": "a"}\ndrop {"table": "b"}')
    kernel.run("clicks.PAUSE_SECONDS = 3600")
    kernel.click(cell, "Approve")
    assert 'Run drop(table="b")?' in cell.text
    assert all(kernel.find(cell, description=name)["disabled"] for name in ("Approve", "Always", "Deny"))


def test_where_a_stale_trace_cannot_be_replaced_the_next_buttons_name_their_own_call(kernel):
    session, make = kernel.client.session, kernel.client.session.msg
    # Unlike JupyterLab, such a front end says nothing of deleted cells.
    with mock.patch.object(session, "msg", lambda *args, metadata: make(*args, metadata={"cellId": "one"})):
        cell = kernel.run('%%agent\ndrop {"table": "a"}\ndrop {"table": "b"}')
    kernel.click(cell, "Approve")
    beside = [each["value"] for each in kernel.shown(cell) if each["_dom_classes"] == ["nba-html"]]
    assert 'Run drop(table="b")?' in "".join(beside)


def test_a_click_goes_before_a_cell_that_was_queued_after_it(kernel):
    cell = kernel.run(DROP)
    kernel.start("gate()")
    kernel.click(cell, "Approve", wait=False)
    later = kernel.start('%agent ask drop {"table": "orders"}', answers=["y"])
    (kernel.cwd / "go").touch()
    kernel.finish()
    assert "Heard: Dropped users." in cell.text
    assert "users" not in later.text and "Heard: Dropped orders." in later.text


def test_a_result_that_the_magics_cannot_answer_names_resume(kernel):
    own = kernel.run('Agent(model, tools=[drop]).ask(\'drop {"table": "a"}\')').check()
    assert "agent.resume(result, True)" in own.html and "%agent approve" not in own.html
    assert "agent.resume" in kernel.run("%agent approve").stderr
    kernel.run(DROP)
    assert "%agent approve" in kernel.run("result").html


def test_a_prompt_that_fails_leaves_the_buttons_and_the_pending_output(kernel):
    cell = kernel.run(DROP)
    assert kernel.run("broken = ScriptedModel([])\n%agent ask -m broken hello").error
    assert "Pending" in cell.html
    kernel.run("%agent undo")
    assert "Withdrawn" in cell.html


def test_a_private_request_that_is_settled_later_still_shows_nothing(kernel):
    cell = kernel.run('%%agent --private\ndrop {"table": "s3cret"}', cell_id="one")
    kernel.run("%agent deny s3cret")
    assert "Denied later" in cell.html
    assert "s3cret" not in json.dumps([cell.outputs, kernel.models])


@pytest.mark.parametrize(
    ("route", "ending"),
    [
        ("%agent approve", "Approved later"),
        ('%agent approve {"table": "tmp"}', "Approved with other arguments"),
        ("%agent deny", "Denied later"),
        ("%agent ask hello", "Declined: a new prompt"),
        ("%agent undo", "Withdrawn"),
        ("%agent reset", "Withdrawn"),
        ("Agent(model, conversation=state.conversation(None)).resume(result, False)", "Denied later"),
    ],
)
def test_a_request_that_is_settled_another_way_loses_its_buttons_and_says_how_it_ended(kernel, route, ending):
    before = set(kernel.models)
    cell = kernel.run(DROP)
    replayed, stored = cell.text, cell.outputs[0]["metadata"]
    kernel.run(route).check()
    assert ending in cell.html and "pending" not in cell.html.lower()
    assert (cell.text, cell.outputs[0]["metadata"]) == (replayed, stored)
    assert cell.outputs[1]["data"] == {}
    assert set(kernel.models) == before
    assert kernel.eval("len(state.listeners)") == 0


@pytest.mark.skipif(ipykernel.version_info < (7, 4), reason="Before 7.4, no click reaches an awaiting cell.")
def test_a_click_that_waited_for_a_cell_does_not_answer_that_cells_question(kernel):
    old = kernel.run(DROP, cell_id="one")
    new = kernel.start(
        'print("waiting")\nwhile not os.path.exists("on"): await asyncio.sleep(0.01)\n'
        '%agent ask drop {"table": "orders"}',
        cell_id="one",
    )
    kernel.wait_for("waiting")
    button = kernel.find(old, description="Approve")
    click = kernel.press(button, wait=False)
    kernel.until(lambda: button["disabled"])
    (kernel.cwd / "on").touch()
    kernel.finish()
    kernel.done(click, acts=False)
    kernel.click(new, "Deny")
    assert kernel.eval("ran") == []
    assert not kernel.shown(old)


def test_a_click_on_another_thread_runs_the_tool_on_the_main_one_after_the_cell(kernel):
    cell = kernel.run(DROP)
    id = kernel.find(cell, description="Approve")["id"]
    during = kernel.run(
        "from ipywidgets.widgets.widget import _instances\n"
        f"threading.Thread(target=_instances[{id!r}].click).start()\n"
        "await asyncio.sleep(0.5)\nprint(ran)"
    )
    assert during.text == "[]"
    kernel.until(lambda: "Heard: Dropped users." in cell.text)


def test_the_run_streams_under_the_cell_and_can_be_interrupted(kernel):
    cell = kernel.run('%%agent\ndrop {"table": "slow"}')
    click = kernel.click(cell, "Approve", wait=False)
    kernel.until(lambda: "halfway there" in kernel.words(cell))
    assert "Pending" not in cell.html
    kernel.interrupt()
    kernel.done(click)
    assert cell.text.endswith("Interrupted.")
    assert "Echo: hello" in kernel.run("%agent ask hello").text


def test_a_failure_after_the_click_shows_in_the_cell(kernel):
    cell = kernel.run('%%agent\ndrop {"table": "fatal"}')
    kernel.click(cell, "Approve")
    assert "Dropped fatal." in cell.text
    assert "the model broke" in cell.text


def test_a_private_request_puts_nothing_in_a_widget(kernel):
    cell = kernel.run('%%agent --private\ndrop {"table": "s3cret"}')
    assert kernel.buttons(cell) == ["Approve", "Always", "Deny"]
    assert "s3cret" not in json.dumps(kernel.models)
