import pytest

from tests.support.kernel import Kernel
from tests.support.notebook import SETUP


def run_abc(nb):
    for cell in "abc":
        nb.run(f"%%agent\n{cell}", cell_id=cell).check()


def test_running_a_cell_again_replaces_its_turn_and_later_cells_follow(nb):
    run_abc(nb)
    again = nb.run("%%agent\nb2", cell_id="b")
    assert nb.eval("prompts()") == ["a", "b2"]
    assert "Set aside: “c”" in again.html and "Follows “a”" in again.html and again.text == "B2"
    nb.run("%%agent\nc2", cell_id="c")
    assert nb.eval("prompts()") == ["a", "b2", "c2"]
    history = nb.run("%agent history").text
    assert (history.count("set aside"), history.count("in context")) == (2, 3)


def test_append_adds_and_new_starts_afresh(nb):
    run_abc(nb)
    nb.run("%%agent --append\na2", cell_id="a")
    assert nb.eval("prompts()") == ["a", "b", "c", "a2"]
    nb.run("%%agent --new\nd", cell_id="d")
    assert nb.eval("prompts()") == ["d"]


def test_without_cell_ids_turns_append(nb):
    nb.run("%%agent\na")
    nb.run("%%agent\na")
    assert nb.eval("prompts()") == ["a", "a"]


def test_a_deleted_cells_turn_leaves_the_context(nb):
    run_abc(nb)
    nb.run("1 + 1", cell_id="x", deleted=["b"])
    assert "its cell was deleted: “b”" in nb.run("%%agent\nd", cell_id="d").html
    assert nb.eval("prompts()") == ["a", "c", "d"]


def test_changing_a_cells_conversation_moves_its_turn(nb):
    run_abc(nb)
    nb.run("%%agent -c side\nb", cell_id="b")
    assert nb.eval("prompts()") == ["b"]
    nb.run("%%agent\nd", cell_id="d")
    assert nb.eval("prompts()") == ["a", "c", "d"]


def test_a_cell_with_several_questions_replaces_them_all(nb):
    for _ in range(2):
        nb.run("%agent ask one\n%agent ask two", cell_id="a").check()
    assert nb.eval("prompts()") == ["one", "two"]


def test_python_calls_never_rewind(nb):
    nb.run("agent = Agent(model)")
    for _ in range(2):
        nb.run("agent.ask('same');", cell_id="a")
    assert nb.eval("prompts()") == ["same", "same"]


def test_a_rerun_that_fails_leaves_the_earlier_turns_in_place(nb):
    run_abc(nb)
    nb.run("broken = ScriptedModel([])")
    assert nb.run("%%agent -m broken\na2", cell_id="a").error
    nb.run("%%agent\nd", cell_id="d")
    assert nb.eval("prompts()") == ["a", "b", "c", "d"]


def test_undo_fork_compact_and_reset(nb):
    run_abc(nb)
    nb.run("%agent fork copy\n%agent undo").check()
    nb.run("%%agent\na2", cell_id="a")
    nb.run("%agent ask -c copy d")
    assert nb.eval("prompts()") == ["a", "b", "c", "d"]
    nb.run("short = ScriptedModel(['The gist.'])")
    assert nb.run("%agent compact -c copy -m short").check().text == "The gist."
    assert "summarised" in nb.run("%agent history -c copy").text
    nb.run("%agent reset\n%agent ask e")
    assert nb.eval("prompts()") == ["e"]


@pytest.mark.slow
def test_a_killed_kernel_loses_no_finished_step_and_the_next_knows_its_cells(tmp_path):
    tools = (
        "import time, numpy\n@tool\ndef grid(): return numpy.zeros(5000)\n"
        "@tool\ndef hang(context: ToolContext): context.progress('Dozing'); time.sleep(600)\n"
    )
    with Kernel(tmp_path) as first:
        first.run(SETUP + tools + "%agent save --auto chat.jsonl").check()
        first.run("%%agent\na", cell_id="a")
        first.start("%%agent\ncall grid\ncall hang", cell_id="b")
        first.wait_for("Dozing")
        first.kill()
    with Kernel(tmp_path) as second:
        second.run(SETUP).check()
        resumed = second.run("%agent save --auto chat.jsonl").check().html
        assert "@result_1" in resumed and "run again: grid" in resumed
        second.run("%%agent\nc", cell_id="c").check()
        system, *_, kept, lost, _ = second.eval("sent()")
        assert "@result_1" in system and "5000" in kept.replace(",", "") and lost.startswith("Interrupted")
        second.run("%%agent\nb2", cell_id="b")
        assert second.eval("prompts()") == ["a", "b2"]


def test_reset_frees_a_handles_object_at_once(nb):
    nb.run("import gc, weakref\nclass Big: pass\nmade = weakref.WeakSet()")
    nb.run("@tool\ndef big():\n    made.add(one := Big())\n    return one")
    nb.run("gc.disable()")
    try:
        nb.run("%%agent\ncall big").check()
        assert nb.eval("len(made)") == 1
        nb.run("%agent reset")
        assert nb.eval("len(made)") == 0
    finally:
        nb.run("gc.enable()")


def test_a_cell_that_fails_in_another_conversation_leaves_its_turn_where_it_was(nb):
    run_abc(nb)
    nb.run("broken = ScriptedModel([])")
    assert nb.run("%%agent -c side -m broken\nb", cell_id="b").error
    nb.run("%%agent\nd", cell_id="d")
    assert nb.eval("prompts()") == ["a", "b", "c", "d"]


def test_the_handles_of_a_turn_that_is_set_aside_go_with_it(nb):
    nb.run("@tool\ndef make():\n    return object()").check()
    first = nb.run("%%agent\ncall make", cell_id="a").text
    again = nb.run("%%agent\ncall make", cell_id="a").text
    afresh = nb.run("%%agent --new\ncall make", cell_id="b").text
    assert all("kept as @result_1" in text for text in (first, again, afresh))
