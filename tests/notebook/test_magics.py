import re
import subprocess
import sys

import pytest

from tests.support.kernel import Kernel
from tests.support.notebook import SETUP
from tests.support.server import STALL, Server, chat

ADD = '@tool\ndef add(a: int, b: int):\n    "Add."\n    return a + b'


def test_a_function_from_a_cell_is_called_and_leaves_one_static_output(nb):
    nb.run(ADD)
    cell = nb.run('%%agent -o result\ncall add {"a": 2, "b": 3}').check()
    assert cell.text.splitlines() == ["→ add(a=2, b=3)", "← 5", "Got 5"]
    assert len(cell.outputs) == 1 and "<details" in cell.html
    assert nb.eval("[result.turns, result.tool_calls[0].value, add(1, 1)]") == [2, 5, 2]


def test_the_conversation_and_the_tools_survive_reloading_the_extension(nb):
    nb.run(ADD)
    nb.run("%agent ask one")
    nb.run("%reload_ext nbagent\n%load_ext nbagent\n%agent model model").check()
    nb.run("%agent ask two").check()
    assert nb.eval("[sent(), list(offered())]") == [["one", "ONE", "two"], ["add"]]


@pytest.mark.parametrize(
    "prompt",
    [
        r"Explain {n: n*2 for n in xs} and \frac{a}{b}",
        '{"price": 1} costs $price, `{price}`',
        "Why?\n\n>>> 1 + 1\n2\n... and\n!ls\n%time x?",
        "In [1]: x",
    ],
)
def test_the_body_reaches_the_model_as_typed(nb, prompt):
    """Known fault 1."""
    nb.run("price = a = b = 3")
    nb.run(f"# A comment may come first.\n%%agent\n{prompt}\n").check()
    assert nb.eval("sent()") == [prompt]


def test_the_line_is_not_expanded(nb):
    """Known fault 2."""
    nb.run("price = 3")
    nb.run('%%agent --system "Write $price and {1+1} and \\alpha literally"\nHi').check()
    assert nb.eval("sent()[0]") == "Write $price and {1+1} and \\alpha literally"


@pytest.mark.parametrize("text", ["what is price?", "'tis -m \"odd", "-5 is less than -1??"])
def test_the_one_line_form_takes_any_prose(nb, text):
    nb.run(f"price = 3\nprint('before')\n%agent ask -c other {text}").check()
    assert nb.eval("sent()") == [text]


@pytest.mark.parametrize(
    ("cell", "sent"),
    [
        ("%%agent What's 2+2?", ["What's 2+2?"]),
        ("%%agent What is 2+2?\n\n", ["What is 2+2?"]),
        ("%%agent price?", ["price?"]),
        ("%%agent -s 'Be brief' --new What's \"{price}\"?", ["Be brief", 'What\'s "3"?']),
        ("%%agent -c other Explain this:\n>>> 1 + 1", ["Explain this:\n>>> 1 + 1"]),
        ("%%agent -m model Summarise\nA text", ["Summarise\nA text"]),
        ("%%agent Explain python -m venv", ["Explain python -m venv"]),
        ("%%agent -s Brief -- explain git log --raw", ["Brief", "explain git log --raw"]),
    ],
)
def test_text_after_the_options_starts_the_prompt(nb, cell, sent):
    nb.run("price = 3")
    assert len(nb.run(cell).check().outputs) == 1
    assert nb.eval("sent()") == sent


@pytest.mark.parametrize("code", ["%%agent?", "%agent?"])
def test_a_question_mark_lists_all_that_the_help_does(nb, code):
    [page] = nb.run(code).check().payloads
    lines = nb.run("%agent help").text.splitlines()
    assert "--max-turns N" in page["data"]["text/plain"]
    assert [line for line in lines if line not in page["data"]["text/plain"]] == []


def test_variables_are_filled_in_unless_raw_and_the_trace_says_so(nb):
    nb.run("import pandas as pd\nname = 'Oslo {name}'\ndf = pd.DataFrame({'rain': range(5000)})")
    cell = nb.run("%%agent\n{name}: {df} {nothing}").check()
    [prompt] = nb.eval("sent()")
    assert prompt.startswith("Oslo {name}: ") and "rain" in prompt and prompt.endswith("{nothing}")
    assert "Filled" in cell.html and "{nothing}" in cell.html
    nb.run("%%agent --raw --new\n{name}")
    assert nb.eval("sent()") == ["{name}"]


def test_the_system_prompt_comes_from_a_magic_text_a_variable_or_a_file(nb):
    (nb.cwd / "rules.txt").write_bytes(b"\xef\xbb\xbfFrom a\r\nfile\r\n")
    nb.run("rules = 'From a variable'")
    nb.run("%%agent_system\nFor the kernel")
    nb.run("%%agent_system -c legal\nFor legal")
    found = []
    for options in ("-s Text", "-s {rules}", "-s @rules.txt", "", "-c legal"):
        nb.run(f"%%agent {options}\nHi").check()
        found.append(nb.eval("sent()[0]"))
    assert found == ["Text", "From a variable", "From a\nfile", "For the kernel", "For legal"]


def test_tools_are_registered_three_ways_and_chosen_for_a_cell(nb):
    nb.run("%%agent_tools\ndef one(): return _helper()\ndef _helper(): return 1").check()
    nb.run("def two(): pass\ndef outer():\n    @tool\n    def inner(): pass\nouter()")
    nb.run("%agent tools add two variables")
    nb.run(ADD)
    nb.run("%agent ask all")
    assert nb.eval("list(offered())") == ["one", "two", "variables", "add"]
    nb.run("%%agent -t add,outer\nsome")
    assert nb.eval("list(offered())") == ["add", "outer"]
    assert (
        nb.run("%agent tools remove two variables\n%agent tools remove two")
        .check()
        .text.endswith("Tools: one, add")
    )
    assert "Add." in nb.run("%agent tools").text


def test_redefining_a_function_updates_its_tool_and_deleting_it_removes_it(nb):
    nb.run(ADD)
    nb.run('def add(a: int, b: int):\n    "Better."\n    return a * b')
    assert nb.run('%%agent\ncall add {"a": 2, "b": 3}').text.endswith("Got 6")
    assert nb.eval("offered()") == {"add": "Better."}
    nb.run("del add")
    nb.run("def add(): pass")
    nb.run("%agent ask any")
    assert nb.eval("offered()") == {}


def test_an_agent_in_a_variable_brings_its_own_settings_and_the_cell_overrides_them(nb):
    nb.run(ADD)
    nb.run("def own(): pass\nmine = Agent(model, tools=[own], system='Mine', temperature=0.3)")
    nb.run("%%agent -m mine --temperature 0.9\nHi").check()
    assert nb.eval("[sent()[0], list(offered()), model.requests[-1].temperature, mine.temperature]") == [
        "Mine",
        ["own"],
        0.9,
        0.3,
    ]


def test_config_sets_lasting_settings_and_an_incomplete_cell_says_so_without_raising(nb):
    nb.run(ADD)
    nb.run("%config NBAgent.max_turns = 1").check()
    assert (
        "Incomplete: stopped at the max_turns limit"
        in nb.run('%%agent\ncall add {"a": 1, "b": 1}').check().text
    )


def test_the_kernels_budget_and_usage_cover_magics_and_python(nb):
    nb.run("%agent ask -c notes one")
    nb.run("Agent(ScriptedModel(['x'], name='other')).run('two');")
    usage = nb.run("%agent usage").text
    assert all(word in usage for word in ("scripted", "other", "notes", "(Python)"))
    nb.run("%config NBAgent.kernel_max_total_tokens = 2")
    assert "budget limit" in nb.run("%agent ask three").text
    assert nb.eval("Agent(model).run('four').limit") == "budget"


def test_type_gives_a_typed_answer(nb):
    nb.run("from pydantic import BaseModel\nclass Item(BaseModel):\n    N: int")
    nb.run('%%agent --type list[Item] -o result\n[{"n": 4}]').check()
    assert nb.eval("result.output == [Item(N=4)]")


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("%agent histroy", "Did you mean 'history'?"),
        ("%agent what is this", "%agent ask TEXT"),
        ("%%agent --max-turn 2\nHi", "Did you mean '--max-turns'?"),
        ("%%agent --max-turns two\nHi", "takes a whole number"),
        ("%%agent -t ad\nHi", "No tool named 'ad'. Did you mean 'add'?"),
        ("%%agent -m modle\nHi", "Did you mean 'model'?"),
        ("%%agent -s 'open\nHi", "quote is not closed"),
        ("%%agent -s @none.txt\nHi", "Cannot read the system prompt"),
        ("%%agent -o 1x\nHi", "a variable's name"),
        ("%%agent --type Itme\nHi", "No type named"),
        ("%%agent -s Be brief, it's late\nHi", "-s takes only 'Be'"),
        ("%%agent -t add, mul\nHi", "-t takes only 'add,'"),
        ("%%agent -c my notes\nHi", "-c takes only 'my'"),
        ("%%agent Read this --private\nHi", "--private go before the prompt"),
        ("%%agent What's 2+2? -m model", "-m go before the prompt"),
        ("%%agent openai:gpt-5\nHi", "-m openai:gpt-5"),
        ("%%agent reset", "%agent reset"),
        ("%%agent_system Don't ramble", "lines below"),
        ("%%agent\n\n", "prompt is empty"),
        ("%agent model antropic:x", "Did you mean 'anthropic'?"),
        ("%agent tools ad add", "Did you mean 'add'?"),
        ("%agent load none.jsonl", "Cannot read"),
        ("%agent history -c nots", "No conversation named"),
        ("%agent approve", "Nothing is pending"),
        ("%agent fix", "No cell has failed"),
        ("%agent save", "%agent save FILE"),
    ],
)
def test_a_typo_gets_one_line_and_no_traceback(nb, code, told):
    nb.run(ADD + "\nimport sys; sys.last_value = None")
    cell = nb.run(code)
    assert cell.error and told in cell.stderr
    assert (cell.traceback, len(cell.stderr.splitlines()), nb.eval("model.requests")) == ("", 1, [])


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("%agent hi", "history"),
        ("%%agent --max-tu", "--max-turns"),
        ("%%agent -t variables,a", "add"),
        ("%agent tools remove a", "add"),
        ("%agent tools add pyt", "python"),
        ("%%agent -m mo", "model"),
        ("%agent model anthropic:claude-son", "claude-sonnet-5-5"),
        ("%agent save --a", "--auto"),
    ],
)
def test_tab_completes(nb, typed, offered):
    nb.run(ADD)
    reply = nb.client.complete(typed, reply=True, timeout=30)["content"]
    lines = [typed[: reply["cursor_start"]] + match for match in reply["matches"]]
    assert re.sub(r"[\w-]*$", offered, typed, count=1) in lines


def test_help_lists_every_command_and_option(nb):
    text = nb.run("%agent help").check().text
    assert "%agent undo" in text and "--max-turns N" in text and "--auto" in nb.run("%agent save --help").text


def test_fix_and_cells_attach_code_and_code_offers_a_new_cell_unrun(nb):
    nb.run("rate = 0")
    nb.run("total = 5 / rate")
    nb.run("%agent fix").check()
    [prompt] = nb.eval("sent()")
    assert "total = 5 / rate" in prompt and "ZeroDivisionError" in prompt and "ipykernel_" not in prompt
    nb.run("coder = ScriptedModel(['```text\\nno\\n```\\nTry:\\n```python\\nran = True\\n```'])")
    cell = nb.run("%%agent -m coder --cells 3 --code --new\nImprove it").check()
    assert "rate = 0" in nb.eval("coder.requests[0].messages[0].text")
    assert [(each["text"], each["replace"]) for each in cell.payloads] == [("ran = True", False)]
    assert not nb.eval("'ran' in globals()")


def test_vars_describes_variables_afresh_after_each_tool(nb):
    nb.run("basket = ['egg']\n@tool\ndef put(item: str): basket.append(item)")
    nb.run('%%agent --vars basket\ncall put {"item": "ham"}').check()
    before, after = nb.eval("[request.system for request in model.requests]")
    assert "Current state" in before and "ham" not in before and "ham" in after


def test_live_objects_prints_and_figures_work_in_a_kernel(nb):
    nb.run(
        "import sqlite3, pandas as pd, matplotlib.pyplot as plt\n"
        "db = sqlite3.connect(':memory:')\n"
        "@tool\ndef query(db: sqlite3.Connection): return pd.read_sql('select 1 as x union select 2', db)\n"
        "@tool\ndef plot(frame: pd.DataFrame): print('Drawing'); plt.plot(frame.x)"
    ).check()
    cell = nb.run('%%agent\ncall query {"db": "db"}\ncall plot {"frame": "@result_1"}').check()
    assert "Drawing" in cell.html and cell.html.count("data:image/png") == 1
    assert nb.eval("len(model.requests[-1].messages[-1].images)") == 1


def test_async_tools_work_in_a_kernel_blocking_and_awaited(nb):
    """Known fault 4."""
    nb.run("@tool\nasync def ping(): return 1")
    assert nb.run("%%agent\ncall ping").check().text.endswith("Got 1")
    assert nb.run("await Agent(model, tools=[ping]).arun('call ping')").check().text.endswith("Got 1")


def test_async_tools_work_in_terminal_ipython():
    code = SETUP + "@tool\nasync def ping(): return 1\n%agent ask call ping"
    done = subprocess.run(
        [sys.executable, "-m", "IPython", "-c", code], capture_output=True, text=True, check=True
    )
    assert "Got 1" in done.stdout and "<" not in done.stdout


def test_an_interrupt_stops_a_tool_and_the_next_cell_works(nb):
    nb.run(
        ADD
        + "\nimport time\n@tool\ndef wait(context: ToolContext): context.progress('Dozing'); time.sleep(600)"
    )
    nb.start('%%agent\ncall add {"a": 1, "b": 1}\ncall wait\ncall add {"a": 2, "b": 2}')
    nb.wait_for("Dozing")
    nb.interrupt()
    cell = nb.finish()
    assert cell.error.startswith("KeyboardInterrupt") and cell.traceback == "KeyboardInterrupt"
    assert "← 2" in cell.text and "not run" in cell.text
    assert nb.run("%agent ask next").check().text == "NEXT"


def test_an_interrupt_stops_a_stalled_stream_and_keeps_its_text(nb):
    with Server(chat(["Once upon", " a time"]).until(1, STALL), chat("Next")) as server:
        nb.run(f"%agent model openai-chat:m --base-url {server.url}/v1").check()
        nb.start("%%agent\nStory")
        nb.wait_for("Once upon")
        nb.interrupt()
        assert nb.finish().text.startswith("Once upon")
        assert nb.run("%agent ask More").check().text == "Next"
    assert [each["content"] for each in server.requests[1].json["messages"]] == ["Story", "Once upon", "More"]


def test_a_typed_key_goes_to_its_server_and_is_never_shown():
    with Kernel() as kernel, Server(chat("Hi")) as server:
        kernel.run(f"%load_ext nbagent\n%agent model vllm:m --base-url {server.url}/v1").check()
        assert "Nobody can type" in kernel.run("%agent key vllm").stderr
        cells = [kernel.run("%agent key vllm", answers=["sk-typed-1234"]), kernel.run("%agent ask Hello")]
        assert server.requests[0].headers["authorization"] == "Bearer sk-typed-1234"
        assert all("sk-typed" not in str(cell.check().outputs) for cell in cells)


def test_a_private_cell_keeps_content_out_of_outputs_and_autosaves(nb):
    nb.run("@tool\ndef look(name: str): print(name); raise ValueError(name)")
    nb.run("quiet = ScriptedModel([call('look', name='SECRET'), 'Done', ValueError('SECRET')])")
    nb.run("%agent model quiet\n%agent save --auto private.jsonl")
    cells = [
        nb.run(code)
        for code in ("%%agent --private\nFind {SECRET}", "%%agent\nSECRET", "%agent history", "%agent undo")
    ]
    assert "Done" in cells[0].text and "private run failed" in cells[1].error
    assert "SECRET" not in str([cell.messages[2:] for cell in cells]) + (nb.cwd / "private.jsonl").read_text()


def test_a_cell_magic_needs_no_body_where_none_makes_sense(nb):
    nb.run("%%agent_tools\ndef half(n): return n / 0\nhalf(1)")
    nb.run("%%agent_system\nBe brief.")
    nb.run("%%agent_system").check()
    nb.run("%%agent --error").check()
    [prompt] = nb.eval("sent()")
    assert "ZeroDivisionError" in prompt and "magics.py" not in prompt
    assert "prompt is empty" in nb.run("%%agent").error
    assert nb.eval("get_ipython().check_complete('%%agent')[0]") == "incomplete"  # A terminal waits for more.


def test_a_tool_can_be_chosen_by_the_name_that_it_is_listed_under(nb):
    nb.run(ADD + "\n@tool(name='lookup')\ndef find(): pass")
    nb.run("%%agent -t lookup\nhi").check()
    assert nb.eval("list(offered())") == ["lookup"]
    assert nb.run("%agent tools remove lookup\n%agent tools add lookup").text.endswith("Tools: add, lookup")


def test_a_path_a_server_or_a_system_prompt_may_come_from_a_variable(nb, tmp_path):
    with Server(chat("served")) as server:
        nb.run(f"import pathlib\npath = pathlib.Path({str(tmp_path)!r}, 'chat.jsonl')")
        nb.run(f"options = {{'url': {server.url!r}, 'system': 'Be kind.'}}")
        nb.run("%%agent -m openai-chat:m --base-url {options[url]} -s {options[system]}\nhi").check()
    assert server.requests[0].json["messages"][0]["content"] == "Be kind."
    assert "Loaded 'default'" in nb.run("%agent save {path}\n%agent load {path}").check().text
    assert (tmp_path / "chat.jsonl").exists()
    assert "Did you mean 'path'" in nb.run("%agent save {pth}").error


def test_the_kernels_server_holds_for_an_agent_and_the_default_model_and_is_refused_for_an_object(nb):
    with Server() as own, Server(default=chat("kernel's")) as chosen:
        nb.run(f"agent = Agent('openai-chat:m', base_url={own.url!r})")
        nb.run(f"%agent model agent --base-url {chosen.url}").check()
        assert nb.run("%agent ask hi").text == "kernel's" and own.requests == []
        assert "its own server" in nb.run(f"%agent model model --base-url {chosen.url}").error
        nb.run("%config NBAgent.model = None\n%env NBAGENT_MODEL=openai-chat:m")
        try:
            assert nb.eval("get_ipython()._nbagent.settings().base_url") == chosen.url
        finally:
            nb.run("import os\ndel os.environ['NBAGENT_MODEL']")
