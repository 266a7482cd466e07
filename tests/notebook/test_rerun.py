"""`%agent rerun` in a real kernel."""

import pytest

from tests.support.kernel import Kernel
from tests.support.markup import assert_inert, hostile
from tests.support.workbench import afresh

MULTIPLY = "def add(a: int, b: int = 10) -> int:\n    return a * b"


@pytest.fixture(scope="module")
def shared():
    with Kernel() as kernel:
        yield kernel


@pytest.fixture
def kernel(shared):
    return afresh(shared)


def test_the_old_result_is_shown_beside_the_new_with_no_model_call_and_no_change_to_history(kernel):
    kernel.run('%%agent\nadd {"a": 2, "b": 3}').check()
    assert kernel.run("%agent rerun").text.startswith("Call 1: same")
    facts = "len(model.requests), state.conversation(None).tree.size, list(state.conversations)"
    before = kernel.eval(facts)
    kernel.run(MULTIPLY)
    assert kernel.run("%agent rerun").text == "Call 1: changed\n→ add(a=2, b=3)\nBefore:\n← 5\nNow:\n← 6"
    assert kernel.eval(facts) == before


def test_a_call_is_chosen_by_number_by_tool_and_by_conversation(kernel):
    kernel.run('%%agent -c other\nadd {"a": 1}\nadd {"a": 2}\nnope {}').check()
    assert "add(a=1)" in kernel.run("%agent rerun 1 -c other").text
    assert "add(a=2)" in kernel.run("%agent rerun add -c other").text
    for line, complaint in [
        ("", "has no tool call"),
        ("9 -c other", "has 3 calls"),
        ("ad -c other", "Did you mean 'add'?"),
        ("-c other", "No tool named 'nope'"),
        ("-c othr", "No conversation named"),
    ]:
        assert complaint in kernel.run(f"%agent rerun {line}").error


def test_the_new_result_is_what_the_model_would_get(kernel):
    kernel.run('%%agent\nadd {"a": 2, "b": 3}')
    kernel.run("def add(x: int): return x")
    assert "[error] Invalid arguments for add" in kernel.run("%agent rerun").text
    kernel.run("def add(a: int, b: int):\n    print('about to')\n    return a / 0")
    cell = kernel.run("%agent rerun")
    assert "[error] ZeroDivisionError" in cell.text
    assert "about to" in cell.html


def test_handles_keep_their_names_and_their_objects(kernel):
    kernel.run("@tool\ndef make(): return list(range(100_000))\n@tool\ndef size(items): return len(items)")
    kernel.run('%%agent\nmake {}\nsize {"items": "@result_1"}').check()
    assert kernel.run("%agent rerun make").text.startswith("Call 1: same")
    assert kernel.run("%agent rerun size").text.endswith("Now:\n← 100000")


def test_a_guarded_tool_asks_as_usual_and_a_denied_one_does_not_run(kernel):
    kernel.run('%%agent\ndrop {"table": "users"}', answers=["y"])
    kernel.run("ran.clear()")
    assert "Nobody answered" in kernel.run("%agent rerun").text
    assert "not run" in kernel.run("%agent rerun", answers=["n"]).text
    assert kernel.eval("ran, state.conversation(None).pending") == [[], None]
    assert "same" in kernel.run("%agent rerun", answers=["y"]).text
    kernel.run("%agent tools deny drop")
    assert "does not allow drop" in kernel.run("%agent rerun", answers=["y"]).text
    assert kernel.eval("ran") == ["users"]


def test_a_recording_stands_in_neither_for_the_yes_nor_for_the_function(kernel):
    kernel.run("%agent recording rerun.jsonl --mode auto").check()
    kernel.run("@tool(replay=True)\ndef add(a: int, b: int = 10): return a + b")
    kernel.run('%%agent\nadd {"a": 2}\ndrop {"table": "users"}', answers=["y"]).check()
    kernel.run("@tool(replay=True)\n" + MULTIPLY)
    assert kernel.run("%agent rerun add").text.endswith("← 20")
    assert "Nobody answered" in kernel.run("%agent rerun drop").text


def test_an_unregistered_function_asks_unless_the_model_plainly_had_leave(kernel):
    kernel.run("def wipe(): ran.append('wipe')\ndef tidy(): return 1\ndef purge(): ran.append('purge')")
    kernel.run("strict = Agent(model, tools=[purge], approve='deny')")
    kernel.run("%%agent -t tidy\ntidy {}\nwipe {}").check()
    kernel.run("%%agent -m strict\npurge {}").check()
    assert "same" in kernel.run("%agent rerun tidy").text
    assert "Nobody answered" in kernel.run("%agent rerun wipe").text
    assert "Nobody answered" in kernel.run("%agent rerun purge").text
    assert kernel.eval("ran") == []


def test_a_call_that_an_agent_denied_asks_though_its_tools_were_assigned(kernel):
    kernel.run("def purge(): ran.append('purge')")
    kernel.run("strict = Agent(model, approve='deny')\nstrict.tools = [purge]")
    kernel.run("%%agent -m strict\npurge {}").check()
    assert "Nobody answered" in kernel.run("%agent rerun purge").text
    assert kernel.eval("ran") == []


def test_an_agent_is_not_run_again(kernel):
    kernel.run("inner = Agent(model)\n%agent tools add inner")
    kernel.run('%%agent\ninner {"input": "hi"}').check()
    assert "would call a model" in kernel.run("%agent rerun").error


def test_a_private_call_shows_only_whether_it_changed(kernel):
    kernel.run('%%agent --private\nadd {"a": 4240, "b": 2}\nadd {"a": 4240, "b": 2}')
    kernel.run(MULTIPLY)
    cell = kernel.run("%agent rerun")
    assert "changed" in cell.text
    assert not any(secret in cell.text + cell.html for secret in ("4240", "4242", "8480"))


def test_results_stay_text(kernel):
    kernel.run(f"def add(a: int): return {hostile()!r}")
    kernel.run('%%agent\nadd {"a": 1}')
    kernel.run(f"def add(a: int):\n    print({hostile()!r})\n    raise ValueError({hostile()!r})")
    assert_inert(kernel.run("%agent rerun").check().html)
