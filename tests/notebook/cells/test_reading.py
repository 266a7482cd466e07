"""What `--notebook` sends, from each source of cells."""

import base64
import html
import json
import re

import nbformat
import pytest

from tests.support.kernel import Kernel
from tests.support.notebook import SETUP

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(40)).decode()
FIGURE = {"output_type": "display_data", "data": {"image/png": PNG, "text/plain": "<Figure>"}, "metadata": {}}
SALES = "import pandas\nsales = pandas.DataFrame({'region': ['north'], 'amount': [4711]})"
EVERYTHING = "[m.as_sent().text for m in model.requests[-1].messages]"


def everything(editor):
    return "\n".join(editor.kernel.eval(EVERYTHING))


def test_nothing_is_read_unless_the_user_says_so_and_the_switch_is_hinted_at_once(editor):
    editor.add("Private thoughts", kind="markdown")
    first, second = editor.run("%%agent\na"), editor.run("%%agent\nb")
    assert "%agent notebook on" in first.html and "%agent notebook on" not in second.html
    assert first.text == "A" and "thoughts" not in everything(editor)
    editor.run("%agent notebook on").check()
    editor.prompts("c")
    assert "Private thoughts" in everything(editor)
    editor.run("%%agent --no-notebook\nd").check()
    assert "thoughts" not in everything(editor) and editor.kernel.eval("offered()") == {}


def test_the_cells_above_go_with_their_outputs_errors_and_figures_and_the_trace_shows_them(editor):
    editor.add("# Title", kind="markdown")
    editor.run("print('printed'); 6 * 7")
    editor.run("def fail(): return {}['nope']\nfail()")
    editor.add("plot()", outputs=[FIGURE])
    prompt = editor.add("%%agent --notebook\nexplain")
    editor.add("below = 1")
    asked = editor.run(prompt).check()
    sent = everything(editor)
    for part in (
        "Jupyter notebook",
        "Cell 1, Markdown",
        "# Title",
        "printed\n42",
        "KeyError: 'nope'",
        "plot()",
    ):
        assert part in sent
    assert "below" not in sent.partition("Cell 1")[2] and "\x1b" not in sent
    assert editor.kernel.eval("[i.data for m in model.requests[-1].messages for i in m.images]") == [PNG]
    assert editor.kernel.eval("sent()")[1] in html.unescape(asked.html) and asked.text == "EXPLAIN"
    assert editor.kernel.eval("get_ipython()._nbagent.conversations['default'].count") == 2


def test_a_dry_run_shows_what_is_then_sent_and_keeps_it_from_nbval(editor):
    editor.add("one = 1")
    editor.run("%%agent --notebook\na")
    editor.add("two = 2")
    cell = editor.add("%%agent --notebook --dry-run\nb")
    dry = editor.run(cell).check()
    editor.run(cell, "%%agent --notebook\nb")
    blocks = editor.kernel.eval("[m.text for m in model.requests[-1].messages if m.is_context]")
    assert len(blocks) == 2 and all(
        json.dumps(block)[1:-1] in html.unescape(re.sub("<[^>]*>", "", dry.html)) for block in blocks
    )
    assert "two = 2" not in dry.text


def test_a_request_starts_as_the_one_before_while_the_cells_stay(editor):
    editor.run("%agent notebook on")
    editor.run(SALES)
    editor.prompts("describe sales")
    before = editor.kernel.eval(EVERYTHING)
    editor.run("1 + 1")
    editor.prompts("and now?")
    assert editor.kernel.eval(EVERYTHING)[: len(before)] == before and "4711" in before[1]


def test_a_long_notebook_is_cut_nearest_first_and_its_start_seldom_moves(editor):
    for number in range(100):
        editor.add(f"cell_{number} = '{'x' * 900}'")
    cell, starts = editor.add("%%agent --notebook\na"), set()
    for number in range(100, 106):
        editor.add(f"cell_{number} = '{'x' * 900}'", number)
        editor.run(cell).check()
        context = editor.kernel.eval("sent()")[1]
        assert len(context) <= 24_000 and f"cell_{number} " in context and "are left out" in context[:60]
        starts.add(context[:200])
    assert len(starts) <= 2


def test_the_cells_count_towards_the_limit_of_a_request(editor):
    for number in range(20):
        editor.add(f"cell_{number} = '{'x' * 300}'")
    editor.prompts(*(f"{number} {'y' * 300}" for number in range(8)))
    editor.run("%%agent --notebook --max-chars 3000\na").check()
    assert sum(map(len, editor.kernel.eval("sent()"))) <= 3000 and "cell_19" in everything(editor)


def test_fewer_cells_are_sent_after_an_overflow(editor):
    for number in range(20):
        editor.add(f"cell_{number} = '{'x' * 900}'")
    editor.kernel.run(
        "from nbagent import ContextOverflowError\n"
        "def narrow(request):\n"
        "    if sum(m.chars for m in request.messages) > 8000: raise ContextOverflowError('Too long.')\n"
        "    return 'Fits.'\n"
        "model = ScriptedModel(narrow)"
    ).check()
    assert editor.run("%%agent --notebook\na").check().text == "Fits."
    assert "cell_19" in everything(editor)


def test_fix_knows_the_columns_of_the_table_in_the_failing_cell(editor):
    editor.run(SALES)
    editor.cells[0].source = "loaded = True"
    editor.run("sales['Amount']")
    editor.run("%agent fix --notebook").check()
    assert "amount" in everything(editor) and "region" in everything(editor)


def test_the_tools_read_the_rest(editor):
    prompt = editor.add('%%agent --notebook\ncall list_cells\ncall read_cells {"first": 2, "last": 9}')
    editor.add("below = 1", outputs=[FIGURE])
    editor.add("%%agent --private -c other\nhush")
    editor.run(prompt).check()
    listed, read = editor.kernel.eval("sent()")[-2:]
    assert listed == "1: the prompt that you are answering\n2, code: below = 1"
    assert "below = 1" in read and "hush" not in read
    assert editor.kernel.eval("len(model.requests[-1].messages[-1].images)") == 1
    assert "from 1 to 3" in editor.run(prompt, '%%agent --notebook\ncall read_cells {"first": 0}').text
    editor.run(prompt, '%%agent --notebook -t ""\na')
    assert editor.kernel.eval("offered()") == {}


@pytest.mark.parametrize("how", ["tag", "comment"])
def test_a_hidden_cell_is_sent_by_no_route(editor, how):
    source = "password = 'hunter2'\ndef connect(): raise OSError('refused')  # hunter2\nprint(password)"
    if how == "tag":
        editor.run(editor.add(source, tags=["nbagent-hide"]))
    else:
        editor.run(f"# nbagent-hide\n{source}")
    editor.run("password and connect()")
    calls = 'call list_cells\ncall read_cells {"first": 1, "last": 2}\ncall read_variables\n'
    editor.run(f'%%agent --notebook --cells 5\n{calls}call read_variables {{"names": ["password"]}}').check()
    editor.run("%agent fix --notebook the password").check()
    assert "hunter2" not in everything(editor) and "OSError: refused" in everything(editor)
    editor.run(editor.cells[0], editor.cells[0].source + "\n1 / 0")
    assert "marked nbagent-hide" in editor.run("%agent fix").error


def test_tagging_a_cell_takes_it_and_its_turn_out_of_later_requests(editor):
    editor.run("%agent notebook on")
    code = editor.add("salary = 98765")
    editor.run(code)
    _, second = editor.prompts("what is salary", "confidential")
    code.tags = second.tags = ["nbagent-hide"]
    assert "marked nbagent-hide" in editor.run("%%agent\nc").html
    assert "98765" not in everything(editor) and "confidential" not in everything(editor).lower()


def test_schemas_only_withholds_outputs_figures_and_values(editor):
    editor.run(
        SALES.replace("4711", "47 * 100 + 11") + "\ntotal = int(sales.amount.sum()); word = str(total)"
    )
    editor.run("print(sales); raise ValueError(total)")
    editor.add("plot()", outputs=[FIGURE])
    editor.run("%%agent --notebook\nsales total")
    editor.cells[-1].outputs = []
    editor.run(
        '%%agent --notebook --schemas-only\nsales total word\ncall read_cells {"first": 2, "last": 3}'
    ).check()
    sent = everything(editor)
    assert "4711" not in sent and "amount" in sent and "ValueError" in sent and "withheld" in sent
    assert not editor.kernel.eval("any(m.images for m in model.requests[-1].messages)")


def test_a_private_trace_does_not_show_the_cells_and_a_key_in_one_is_masked(editor):
    editor.kernel.run("import os; os.environ['OPENAI_API_KEY'] = 'sk-' + 'k3y' * 12")
    editor.add(f"client = connect('sk-{'k3y' * 12}')")
    try:
        asked = editor.run("%%agent --notebook --private\na").check()
    finally:
        editor.kernel.run("del os.environ['OPENAI_API_KEY']")
    assert "client = connect" in everything(editor) and "k3y" not in everything(editor)
    assert "connect" not in asked.html and "Sent from the notebook" in asked.html


def test_without_the_plugin_the_cells_that_ran_are_used_and_that_is_said(nb):
    nb.run("first = 1")
    nb.run("# nbagent-hide\nsecond = 2")
    nb.run("{}['gone']")
    asked = nb.run("%%agent --notebook\na").check()
    sent = "\n".join(nb.eval("sent()"))
    assert "that ran in this kernel" in asked.html
    assert "first = 1" in sent and "KeyError: 'gone'" in sent and "second" not in sent


def write(path, *cells):
    made = [nbformat.v4.new_code_cell(each) if isinstance(each, str) else each for each in cells]
    nbformat.write(nbformat.v4.new_notebook(cells=made), path)


@pytest.mark.slow
def test_without_the_plugin_the_saved_file_is_used_if_it_is_this_notebook(tmp_path):
    path, prompt = tmp_path / "saved.ipynb", "%%agent --notebook\na"
    hidden = nbformat.v4.new_code_cell("secret = 1", metadata={"tags": ["nbagent-hide"]})
    write(path, nbformat.v4.new_markdown_cell("# Notes"), hidden, prompt, "below = 1")
    with Kernel(tmp_path, {"JPY_SESSION_NAME": path}) as kernel:
        kernel.run(SETUP).check()
        assert "saved.ipynb as it was last saved" in kernel.run(prompt, cell_id="x").check().html
        assert kernel.eval("sent()")[1:] == ["Cell 1, Markdown:\n```\n# Notes\n```\n", "a"]
        write(path, nbformat.v4.new_markdown_cell("# Another notebook"), "other = 1")
        assert "that ran in this kernel" in kernel.run(prompt, cell_id="x").check().html
        path.write_text("{")
        assert "that ran in this kernel" in kernel.run(prompt, cell_id="x").check().html


def test_a_recorded_reply_is_not_replayed_for_other_cells(editor, tmp_path):
    editor.run(f"%agent recording {tmp_path}/tape.jsonl --mode auto").check()
    above = editor.add("x = 1")
    cell = editor.add("%%agent --notebook\nexplain")
    replayed = []
    for source in ("x = 1", "x = 1", "x = 2", "x = 1"):
        above.source, above.outputs = source, [{"output_type": "stream", "text": str(len(replayed))}]
        replayed.append("replayed" in editor.run(cell).check().html)
    assert replayed == [False, True, False, True]
    assert "x = " not in (tmp_path / "tape.jsonl").read_text()
    editor.run(editor.cells[0], f"%agent recording {tmp_path}/tape.jsonl --mode replay").check()
    above.source = "x = 3"
    assert "recorded when the code above was different" in editor.run(cell).check().html
