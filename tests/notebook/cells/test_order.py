"""With the plugin, a prompt's history is the turns above it."""

import json

import pytest


def test_a_prompt_between_two_others_gets_only_those_above(editor):
    *_, c = editor.prompts("a", "b", "c")
    assert editor.sent(editor.add("%%agent\nx", 1)) == ["a", "x"]
    assert editor.sent(c) == ["a", "x", "b", "c"]


def test_a_prompt_added_at_the_top_is_seen_by_the_later_ones_in_a_run_all(editor):
    editor.prompts("a", "b")
    editor.add("%%agent\ntop", 0)
    editor.run_all()
    assert editor.kernel.eval("prompts()") == ["top", "a", "b"]


def test_running_an_early_prompt_again_keeps_the_later_turns_for_those_below(editor):
    a, _, _ = editor.prompts("a", "b", "c")
    html = editor.run(a, "%%agent\na2").html
    assert "Replaces this cell's earlier turn, “a”" in html and "Set aside" not in html
    assert editor.sent("%%agent\nd") == ["a2", "b", "c", "d"]
    history = editor.run("%agent history").text
    assert (history.count("in context"), history.count("set aside")) == (4, 1)


def test_a_deleted_prompt_is_left_out_and_comes_back_with_its_cell(editor):
    _, b, c = editor.prompts("a", "b", "c")
    editor.delete(b)
    assert editor.sent(c) == ["a", "c"]
    editor.cells.insert(1, b)
    assert editor.sent(c) == ["a", "b", "c"]


@pytest.mark.parametrize(
    "change", [{"kind": "markdown", "outputs": []}, {"source": "x = 1"}], ids=["type", "python"]
)
def test_a_cell_that_is_no_longer_a_prompt_is_left_out(editor, change):
    _, b, c = editor.prompts("a", "b", "c")
    vars(b).update(change)
    assert editor.sent(c) == ["a", "c"]


def test_a_cell_that_runs_again_without_asking_loses_its_turn(editor):
    _, b, c = editor.prompts("a", "b", "c")
    editor.run(b, "%%agent --dry-run\nb").check()
    assert editor.sent(c) == ["a", "c"]


def test_clearing_an_output_keeps_its_turn_unless_the_prompt_is_rewritten_too(editor):
    a, b, c = editor.prompts("a", "b", "c")
    a.outputs, b.outputs, b.source = [], [], "%%agent\nsomething else"
    assert editor.sent(c) == ["a", "c"]


def test_a_pasted_copy_of_an_answer_counts_once_and_a_cut_one_follows_its_output(editor):
    a, b, c = editor.prompts("a", "b", "c")
    editor.add(b.source, 0, outputs=b.outputs)
    assert editor.sent(c) == ["b", "a", "c"]
    editor.delete(a)
    editor.add(a.source, 0, outputs=a.outputs)
    assert editor.sent(c) == ["a", "b", "c"]


def test_each_conversation_has_its_own_cells(editor):
    _, b, c = editor.prompts("a", "b", "c")
    assert editor.sent(b, "%%agent -c side\nb") == ["b"]
    assert editor.sent(c) == ["a", "c"]
    assert editor.sent("%%agent -c side\nd") == ["b", "d"]


def test_new_cuts_off_what_is_above_only_for_the_cells_below(editor):
    _, b = editor.prompts("a", "b")
    assert editor.sent("%%agent --new\nc") == ["c"]
    assert editor.sent(b) == ["a", "b"]
    assert editor.sent("%%agent\nd") == ["c", "d"]


def test_append_goes_on_from_the_latest_turn_but_not_from_an_earlier_run_all(editor):
    _, b, c = editor.prompts("a", "b", "c")
    assert editor.sent(b, "%%agent --append\nb2") == ["a", "b", "c", "b2"]
    assert editor.sent(c) == ["a", "b", "b2", "c"]
    editor.run_all()
    assert editor.kernel.eval("prompts()") == ["a", "b2", "c"]


def test_an_undo_lasts_when_its_cell_is_overwritten_and_until_the_prompt_is_asked_again(editor):
    _, b = editor.prompts("a", "b")
    scratch = editor.add("%agent undo")
    assert "“b”" in editor.run(scratch).text
    assert editor.sent(scratch, "%%agent\nc") == ["a", "c"]
    editor.run(b)
    assert editor.sent(scratch) == ["a", "b", "c"]


def test_an_undo_that_stands_keeps_out_its_prompt_in_whatever_order_cells_run(editor):
    _, b = editor.prompts("a", "b")
    editor.run("%agent undo")
    editor.run(b)
    assert editor.sent("%%agent\nc") == ["a", "c"]


def test_a_reset_holds_for_the_cells_below_it(editor):
    _, b = editor.prompts("a", "b")
    editor.run("%agent reset")
    (c,) = editor.prompts("c")
    assert editor.sent(b) == ["a", "b"]
    assert editor.sent(c) == ["c"]


def test_a_reset_at_the_top_forgets_the_answers_on_screen(editor):
    editor.prompts("a", "b")
    reset = editor.add("%agent reset", 0)
    editor.run(reset)
    (c,) = editor.prompts("c")
    assert editor.kernel.eval("prompts()") == ["c"]
    editor.delete(reset)
    assert editor.sent(c) == ["c"]


def test_a_fork_copies_what_stands_above_it_and_goes_its_own_way(editor):
    a, _ = editor.prompts("a", "b")
    editor.run(editor.add("%agent fork side", 1)).check()
    editor.run(a, "%%agent\na2")
    side = editor.add("%%agent -c side\ns")
    assert editor.sent(side) == ["a", "s"]
    editor.run_all()
    assert editor.kernel.eval("prompts()") == ["a2", "s"]


def test_what_is_saved_reset_and_loaded_goes_on(editor, tmp_path):
    editor.prompts("a", "b")
    for line in (f"save {tmp_path}/chat.jsonl", "reset", f"load {tmp_path}/chat.jsonl"):
        editor.run(f"%agent {line}").check()
    assert editor.sent("%%agent\nc") == ["a", "b", "c"]
    editor.run_all()
    assert editor.kernel.eval("prompts()") == ["a", "b", "c"]


def test_a_turn_without_a_cell_stays_after_the_one_that_it_followed(editor):
    a, b = editor.prompts("a", "b")
    editor.kernel.run("%agent ask loose")
    (c,) = editor.prompts("c")
    assert editor.kernel.eval("prompts()") == ["a", "b", "loose", "c"]
    assert editor.sent(editor.add("%%agent\nx", 1)) == ["a", "x"]
    editor.delete(b)
    assert editor.sent(c) == ["a", "loose", "x", "c"]
    editor.run(a)
    assert editor.sent(c) == ["a", "x", "c"]


def test_an_undo_from_python_is_kept(editor):
    editor.prompts("a", "b")
    editor.kernel.eval("get_ipython()._nbagent.conversations['default'].undo()")
    assert editor.sent("%%agent\nc") == ["a", "c"]


def test_a_cell_with_several_prompts_follows_itself(editor):
    cell = editor.add("%agent ask one\n%agent ask two")
    for _ in range(2):
        assert editor.sent(cell) == ["one", "two"]
    assert editor.sent("%%agent\nc") == ["one", "two", "c"]


@pytest.mark.parametrize("plugin", [True, False])
def test_a_rerun_that_gets_no_reply_says_that_the_earlier_turn_stays(editor, plugin):
    editor.protocol = editor.protocol if plugin else None
    _, b, _ = editor.prompts("a", "b", "c")
    editor.kernel.run("broken = ScriptedModel([])")
    failed = editor.run(b, "%%agent -m broken\nb2")
    assert failed.error and "“b”, stays in the conversation" in failed.html
    assert "Replaces" not in failed.html and "Set aside" not in failed.html
    assert editor.sent("%%agent\nd") == ["a", "b", "c", "d"]


def test_handles_from_different_branches_name_their_own_objects(editor):
    editor.kernel.run(
        "class Box:\n    def __init__(self, name): self.name = name\n"
        "@tool\ndef make(name: str): return Box(name)\n@tool\ndef name(box: Box): return box.name"
    ).check()
    editor.prompts('call make {"name": "below"}')
    editor.run(editor.add('%%agent\ncall make {"name": "above"}', 0)).check()
    asked = editor.run('%%agent\ncall name {"box": "@result_1"}\ncall name {"box": "@result_2"}').text
    assert asked.index("← above") < asked.index("← below")
    results = editor.kernel.eval("[m.text for m in model.requests[-1].messages if m.role == 'tool']")
    assert "kept as @result_1" in results[0] and "kept as @result_2" in results[1]


def test_a_prompt_elsewhere_declines_a_pending_call_and_a_listing_does_not(editor):
    editor.kernel.run("ran = []\n@tool(approve=True)\ndef wipe(): ran.append(1)").check()
    a, _ = editor.prompts("a", "call wipe")
    assert "waits on a call to wipe" in editor.run(editor.add("%agent history", 1)).text
    assert "pending wipe call was declined" in editor.run(a).html
    editor.prompts("c")
    assert any(text.startswith("Not run") for text in editor.kernel.eval("sent()"))
    assert editor.run("%agent approve").error and editor.kernel.eval("ran") == []


def test_a_comparison_and_a_dry_run_start_from_the_turns_above(editor):
    editor.prompts("first", "second")
    assert editor.sent(editor.add("%%agent --repeat 2\nx", 1)) == ["first", "x"]
    shown = editor.run(editor.add("%%agent --dry-run\ny", 1)).text.partition("Since")[0]
    assert "FIRST" in shown and "SECOND" not in shown


def test_with_autosave_a_cell_that_was_deleted_before_a_restart_is_left_out(editor, tmp_path):
    saving = editor.add(f"%agent save --auto {tmp_path}/chat.jsonl")
    editor.run(saving).check()
    (a,) = editor.prompts("a")
    editor.cells.remove(a)
    editor.restart()
    editor.run(saving).check()
    assert editor.sent("%%agent\nb") == ["b"]


def test_with_autosave_a_turn_comes_back_whole_and_survives_lost_outputs(editor, tmp_path):
    saving = editor.add(f"secret = 'filled in'\n%agent save --auto {tmp_path}/chat.jsonl")
    editor.run(saving).check()
    a, b = editor.prompts("{secret}", "b")
    b.outputs = []
    editor.restart()
    editor.run(saving).check()
    editor.move(a, 2)
    assert editor.sent("%%agent\nc") == ["b", "filled in", "c"]


def test_an_autosave_from_another_notebook_is_gone_on_from(editor, tmp_path):
    path = tmp_path / "chat.jsonl"
    editor.run(f"%agent save --auto {path}").check()
    editor.prompts("a")
    editor.restart()
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text(
        "".join(json.dumps(each | {"notebook": "other"} if "cell" in each else each) + "\n" for each in lines)
    )
    del editor.cells[1:]
    editor.run(editor.cells[0]).check()
    assert editor.sent("%%agent\nb") == ["a", "b"]


def test_a_plugin_that_does_not_answer_costs_one_wait_and_gives_a_note(editor):
    editor.prompts("a")
    editor.kernel.run("import nbagent.notebook.frontend.link as link; link.PATIENCE_SECONDS = 0.2")
    editor.answers = False
    try:
        slow = editor.run("%%agent\nb").check()
        refused = editor.run("%%agent --notebook\nc")
    finally:
        editor.kernel.run("link.PATIENCE_SECONDS = 10.0")
    assert "did not answer within 0.2 s" in slow.html and slow.text == "B"
    assert "No cell was sent" in refused.error
    editor.answers = True
    assert editor.sent("%%agent\nd") == ["a", "b", "d"]


def test_a_plugin_of_another_version_is_not_asked_and_is_named(editor):
    editor.protocol = 99
    assert "not of this kernel's version" in editor.run("%%agent\na").check().html
    assert editor.requests == []


def test_without_the_plugin_nothing_is_asked_and_the_way_to_put_the_order_right_is_given(editor):
    editor.protocol = None
    first, second = (editor.run(f"%%agent\n{text}").check() for text in "ab")
    assert "plugin is not loaded" in first.html and "plugin is not loaded" not in second.html
    assert "%agent reset, and then the prompts from the top" in second.html
    assert editor.requests == [] and second.text == "B"


def test_a_headless_run_says_nothing_of_order(nb):
    nb.run("%%agent\na")
    assert "order" not in nb.run("%%agent\nb").html.replace("border", "")


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ("-c defualt", "Did you mean 'default'?"),
        ("--reasoning-effort hihg", "Did you mean 'high'?"),
        ("-s @empty.txt", "empty.txt is empty"),
    ],
)
def test_an_option_that_looks_mistyped_gets_a_hint(nb, options, hint):
    (nb.cwd / "empty.txt").write_text(" \n")
    asked = nb.run(f"%%agent {options}\na").check()
    assert hint in asked.html and asked.text == "A"


def test_numbered_conversations_get_no_hint_and_a_mistyped_reset_does(nb):
    nb.run("%%agent -c run1\na")
    assert "Did you mean" not in nb.run("%%agent -c run2\na").html
    assert "Did you mean 'default'?" in nb.run("%agent reset -c defualt").html


def test_fix_says_so_once_the_failing_cell_has_run_well(nb):
    nb.run("{}['a']", cell_id="x")
    nb.run("1", cell_id="other")
    nb.run("%agent fix").check()
    nb.run("{'a': 1}['a']", cell_id="x")
    assert "KeyError, has since run without an error" in nb.run("%agent fix").error
    nb.run("1 / 0", cell_id="x")
    assert "ZERODIVISIONERROR" in nb.run("%agent fix").text
