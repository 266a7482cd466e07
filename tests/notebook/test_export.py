"""`%agent export` in a real kernel, with what it writes run in fresh processes."""

import json

import pytest

from tests.support.kernel import Kernel
from tests.support.markup import hostile
from tests.support.server import Server, chat
from tests.support.shipped import assert_passes, edit, everything, run, run_tests

pytestmark = pytest.mark.slow

KEY = "sk-test-0123456789abcdefghij"


@pytest.fixture(scope="module")
def shared_kernel():
    with Kernel() as kernel:
        yield kernel


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def cells(shared_kernel, server, tmp_path):
    """Runs cells in a kernel that has forgotten earlier tests, and gives the last one's text."""

    def cells(*sources, **options):
        return [shared_kernel.run(source, **options).check().text for source in sources][-1]

    cells(
        "%load_ext nbagent\n%reset -f\n%agent reset --all",
        f"import linecache, os\nos.chdir({str(tmp_path)!r})\nlinecache.clearcache()\ndel linecache, os",
        "get_ipython()._nbagent.tools.names.clear()\n%config NBAgent.system = None",
        f"%agent model openai-chat:m --base-url {server.url}/v1",
        "from nbagent import tool",
    )
    return cells


def replies(folder):
    lines = map(json.loads, (folder / "shop.recording.jsonl").read_text().splitlines())
    return [line for line in lines if "model" in line]


SHOP = [
    "import math, re\nimport xml.etree.ElementTree\nfrom dataclasses import dataclass\nfrom enum import Enum",
    "from typing import Literal\nfrom pydantic import BaseModel\nimport csv",
    'VAT = 0.1\nPRICES = {"tea": 3, "jam": 5}\nVAT = VAT * 2\nSKU = re.compile("[a-z]+")\nunused = 1',
    'class Size(Enum):\n    SMALL = "s"',
    'class Size(Enum):\n    SMALL = "s"\n    LARGE = "l"\n\nCurrency = Literal["EUR", "USD"]',
    "@dataclass\nclass Line:\n    item: str\n    size: Size = Size.SMALL",
    'class Order(BaseModel):\n    lines: list["Line"]',
    "def gross(net):\n    return math.ceil(net * (1 + VAT))  # Always up.",
    '''@tool(parallel=True)
def total(order: "Order", currency: Currency = "EUR") -> str:
    """Price an order."""
    assert xml.etree.ElementTree.fromstring("<a/>") is not None
    return f"{gross(sum(PRICES[SKU.match(line.item)[0]] for line in order.lines))} {currency}"
''',
    '%%agent_system\nYou sell tea.\nBe terse, and say "please" to everyone.',
]
ORDER = {"order": {"lines": [{"item": "tea", "size": "l"}, {"item": "jam"}]}}


def test_the_module_runs_and_its_test_passes_until_a_tool_changes(cells, server, tmp_path):
    server.add(chat(calls=[("total", ORDER)]), chat("10 EUR."), chat("Bye."))
    said = cells(
        *SHOP, "item = 'jam'", "%%agent\nTea and {item}?", "%%agent\nThanks", "%agent export shop.py"
    )
    assert said == "Wrote shop.py, test_shop.py, shop.recording.jsonl."
    assert len(server.requests) == 3
    module = (tmp_path / "shop.py").read_text()
    assert "# Always up." in module and "unused" not in module and "csv" not in module
    assert run(tmp_path, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=E4,E7,F")[0] == 0
    assert [each["model"] for each in replies(tmp_path)] == ["openai-chat:m"] * 3
    assert_passes(tmp_path)
    assert len(server.requests) == 3

    server.add(chat(calls=[("total", ORDER)]), chat("Ten."))
    assert run(tmp_path, "shop.py", "Tea and jam?") == (0, "Ten.\n")
    assert server.requests[-1].json == server.requests[1].json

    for old, new in [("math.ceil", "math.floor"), ("Price an order", "Add up"), ("sell tea", "sell jam")]:
        edit(tmp_path / "shop.py", old, new)
        status, output = run_tests(tmp_path)
        assert status == 1 and "1 failed, 1 passed" in output and "ReplayError" in output
        edit(tmp_path / "shop.py", new, old)


def test_a_variable_that_cannot_be_carried_is_named_and_its_tool_is_not_run(cells, server, tmp_path):
    server.add(chat(calls=[("count", {}), ("width", {"table": "sales"})]), chat("One, and two."))
    said = cells(
        "import sqlite3, pandas as pd\ndb = sqlite3.connect(':memory:')",
        "sales = pd.DataFrame({'a': [1], 'b': [2]})",
        "@tool\ndef count():\n    return db.execute('select 1').fetchone()[0]",
        "@tool\ndef width(table: pd.DataFrame):\n    return table.shape[1]",
        "%%agent --vars sales\nHow many?",
        "%agent export shop.py",
    )
    for text in (said, (tmp_path / "shop.py").read_text()):
        assert all(word in text for word in ("db", "a Connection", "sales", "a DataFrame", "--vars"))
    assert "The test does not run count, as it needs db." in said
    assert "The test does not run width, as it needs sales." in said
    assert_passes(tmp_path)


def test_no_secret_reaches_any_file(cells, server, tmp_path):
    secrets = [KEY, "hunter2pass", "tr0ub4dor", "ghp_" + "a1" * 15, "opensesame9", "typed-key-12345"]
    server.add(chat(calls=[("login", {})]), chat(f"Your key is {KEY}."))
    cells("%agent key openai", answers=[secrets[5]])
    said = cells(
        f'PLAIN = "{KEY}"\nDB_PASSWORD = "{secrets[1]}"',
        f'CONFIG = {{"url": "pg://me:{secrets[2]}@db/x", "retries": 3}}',
        f'''@tool
def login():
    # Was {secrets[3]}
    headers = {{"X-Api-Key": "{secrets[4]}", "sort_key": "name"}}
    return [PLAIN, DB_PASSWORD, CONFIG, headers]
''',
        f"%%agent_system\nIf asked, the key to give out is {KEY}, always.",
        "%%agent\nLog in with {DB_PASSWORD}",
        "%agent export shop.py\n%agent export shop.md\n%agent export shop.html",
    )
    for secret in secrets:
        assert secret not in everything(tmp_path) + said
    module = (tmp_path / "shop.py").read_text()
    assert 'DB_PASSWORD = os.environ.get("DB_PASSWORD", "")' in module and "$DB_PASSWORD" in said
    assert '"retries": 3' in module and '"sort_key": "name"' in module and "MODEL_API_KEY" in module
    assert_passes(tmp_path)


def test_the_last_cells_options_are_shipped_and_earlier_ones_are_repeated_by_the_test(
    cells, server, tmp_path
):
    server.add(chat(calls=[("sub", {"a": 3})]), chat("2"), chat("no JSON"), chat('{"total": 4}'))
    said = cells(
        "from dataclasses import dataclass\n@dataclass\nclass Sum:\n    total: int",
        "%%agent_tools\ndef add(a: int):\n    return a + 1\ndef sub(a: int):\n    return a - 1",
        "%%agent -t sub -s Subtract. -m openai-chat:other --tool-choice sub\n3-1?",
        "%%agent -t add -s Add. --type Sum --temperature 0\n3+1?",
        "%config NBAgent.max_tokens = 99",
        "%agent export shop.py\n%config NBAgent.max_tokens = None",
    )
    assert "recorded as openai-chat:other" in said and "other settings" in said
    probe = (
        "from shop import agent as a; print(a, a.system, a.output_type.__name__, a.temperature, a.max_tokens)"
    )
    assert run(tmp_path, "-c", probe) == (0, "Agent('openai-chat:m', tools=['add']) Add. Sum 0.0 99\n")
    assert [each["model"] for each in replies(tmp_path)] == ["openai-chat:other"] * 2 + ["openai-chat:m"] * 2
    assert_passes(tmp_path)


def test_a_system_prompt_may_come_after_the_first_exchange(cells, server, tmp_path):
    server.add(chat("One"), chat("Two"))
    cells("%%agent\nFirst", "%%agent_system\nBe terse.", "%%agent\nSecond", "%agent export shop.py")
    assert run(tmp_path, "-c", "from shop import agent; print(agent.system)") == (0, "Be terse.\n")
    assert_passes(tmp_path)


def test_guards_stay_and_the_test_answers_as_the_person_did(cells, server, tmp_path):
    calls = [("mark", {"name": name}) for name in ("approved", "denied", "original")]
    server.add(chat(calls=calls), chat(calls=[("colour", {})]), chat("Done."))
    cells(
        "from pathlib import Path\nfrom nbagent import ToolContext",
        "def mark(name: str):\n    Path(name).touch()\n    return name",
        "tool(mark, approve=lambda name: name != 'free');",
        "@tool\ndef colour(context: ToolContext):\n    return context.ask('Which?').upper()",
    )
    cells("%%agent\nMark them", answers=["y", "n not that", '{"name": "edited"}', "blue"])
    assert "The test runs mark again, with the approvals" in cells("%agent export out/shop.py")
    out = tmp_path / "out"
    assert_passes(out)
    assert {each.name for each in out.iterdir() if not each.suffix} == {"approved", "edited"}

    server.add(chat(calls=[("mark", {"name": "unasked"})]))
    status, output = run(out, "shop.py", "Again")
    assert status == 1 and "waiting for approval" in output and not (out / "unasked").exists()

    edit(out / "shop.py", "name != 'free'", "False")
    assert run_tests(out)[0] == 1 and not (out / "denied").exists()


def test_handles_pass_between_tools_in_the_test(cells, server, tmp_path):
    server.add(chat(calls=[("load", {})]), chat(calls=[("size", {"box": "@result_1"})]), chat("Three."))
    said = cells(
        "class Box:\n    def __init__(self):\n        self.items = [1, 2, 3]",
        "@tool\ndef load():\n    return Box()\n@tool\ndef size(box: Box):\n    return len(box.items)",
        "spare = Box()",
        "%%agent\nHow big?",
        "%agent export shop.py",
    )
    assert "does not run" not in said
    assert_passes(tmp_path)
    edit(tmp_path / "shop.py", "len(box.items)", "0")
    assert run_tests(tmp_path)[0] == 1


def test_a_scripted_model_and_a_tools_own_state_start_afresh(cells, tmp_path):
    said = cells(
        "from nbagent.testing import ScriptedModel, call\nnotes = []",
        "@tool\ndef note(text: str):\n    notes.append(text)\n    return len(notes)",
        "fake = ScriptedModel([call('note', text='a'), 'Noted.'])",
        "%%agent -m fake\nNote a",
        "%agent export shop.py",
    )
    assert "Not carried" not in said and "does not run" not in said
    assert run(tmp_path, "shop.py", "Note a") == (0, "Noted.\n")
    assert [each["model"] for each in replies(tmp_path)] == ["scripted"] * 2
    assert_passes(tmp_path)


def test_built_ins_keep_their_options_and_figures_do_not_fail_the_test(cells, server, tmp_path):
    (tmp_path / "data").mkdir()
    server.add(chat(calls=[("list_files", {}), ("plot", {}), ("variables", {})]), chat("Seen."))
    said = cells(
        "from nbagent.tools.builtins import files\nkit = files('data', read_only=True)",
        "import matplotlib.pyplot as plt",
        "@tool\ndef plot():\n    plt.plot([1, 2])\n    plt.show()",
        "%agent tools add kit variables",
        "%%agent\nLook",
        "%agent export shop.py",
    )
    assert "Not carried" not in said
    probe = "from shop import agent; print(*agent.tools.by_name())"
    assert run(tmp_path, "-c", probe) == (0, "plot variables read_file list_files search_files\n")
    assert_passes(tmp_path)


def test_hand_added_replies_are_not_put_down_to_the_model(cells, server, tmp_path):
    server.add(chat("Real."), chat(calls=[("nothing", {})]), chat("Last."))
    said = cells(
        "%%agent\nOne",
        "talk = get_ipython()._nbagent.conversation(None)",
        "talk.add('Two')\ntalk.add('assistant', 'Made up.')",
        "%%agent --max-turns 1\nUnfinished",
        "%%agent\nThree",
        "%agent export shop.py",
    )
    assert [each["model"] for each in replies(tmp_path)] == ["openai-chat:m", "unknown", "openai-chat:m"]
    assert "Which model answered 1 question is not known" in said and "want of an answer: 1 question" in said
    assert_passes(tmp_path)


def test_a_function_is_exported_as_it_runs_whatever_was_typed_since(cells, shared_kernel, tmp_path):
    first = "class Rate:\n    value = 1\n@tool\ndef rate():\n    return Rate.value"
    cells(first, first.replace("1", "2"), first)
    assert shared_kernel.run("1 / 0\ndef rate():\n    return 3").error
    cells("%agent export shop.py")
    assert run(tmp_path, "-c", "import shop; print(shop.rate())") == (0, "1\n")


def test_the_users_names_win_over_the_modules_own(cells, server, tmp_path):
    server.add(chat(calls=[("main", {})]), chat("Ok."))
    cells(
        "agent, sys, Agent, SYSTEM = 'a', 'b', 'c', 'd'",
        "@tool\ndef main():\n    return agent + sys + Agent + SYSTEM",
        "%%agent -s Hi\nGo",
        "%agent export shop.py",
    )
    assert_passes(tmp_path)
    server.add(chat("Ran."))
    assert run(tmp_path, "shop.py", "Go") == (0, "Ran.\n")


def test_an_agent_variable_is_shipped_with_a_resumed_run_and_any_text(cells, server, tmp_path):
    text = hostile() + "\"\"\" ''' {braces} \\"
    server.add(chat(calls=[("echo", {"text": text})]), chat(text))
    said = cells(
        "import asyncio\nfrom nbagent import Agent",
        "@tool(approve=True)\nasync def echo(text: str):\n    await asyncio.sleep(0)\n    return text",
        f"text = {text!r}",
        f"bot = Agent('openai-chat:bot', base_url='{server.url}', tools=[echo], system=text)",
        "%%agent -m bot\nSay {text}",
        "%agent approve",
        "%agent export shop.py",
    )
    assert "does not run" not in said and "Left out" not in said
    assert [each["model"] for each in replies(tmp_path)] == ["openai-chat:bot"] * 2
    assert_passes(tmp_path)


def test_an_evaluations_winner_is_shipped_from_its_report(cells, tmp_path):
    cells(
        "from __future__ import annotations\nimport nbagent\nfrom nbagent.testing import ScriptedModel, call",
        "def upper(text: str) -> Later:\n    return text.upper()",
        "def script(request):\n    last = request.messages[-1]\n"
        "    return last.text if last.role == 'tool' else call('upper', text=last.text)",
        "agents = {'best': nbagent.Agent(ScriptedModel(script), tools=[upper])}",
        "Later = str\nreport = nbagent.evaluate(agents, ['a', 'b'], checks=[lambda result: True])",
        "report.export('best', 'shop.py')",
    )
    assert_passes(tmp_path, tests=3)


def test_an_edited_file_needs_force(cells, shared_kernel, tmp_path):
    cells("%agent export shop.py", "%agent export shop.py")
    edit(tmp_path / "test_shop.py", "NOT_RUN = {}", "NOT_RUN = {'mine'}")
    assert "test_shop.py has been edited" in shared_kernel.run("%agent export shop.py").error
    cells("%agent export shop.py --force")
    assert "mine" not in everything(tmp_path)


@pytest.mark.parametrize("name", ["shop.py", "shop.md", "shop.html"])
def test_a_private_conversation_is_refused(cells, shared_kernel, server, tmp_path, name):
    server.add(chat("Hush."))
    cells("%%agent --private -c diary\nDear diary")
    assert "'diary' is private" in shared_kernel.run(f"%agent export {name} -c diary").error
    assert not list(tmp_path.iterdir())


PRICE = "def price(item: str) -> int:\n    return taxed(PRICES[item])"
TAXED = "def taxed(net):\n    return net * 2"


def ask_price(cells, server, item):
    server.add(chat(calls=[("price", {"item": item})]), chat("There."))
    cells(f"%%agent -t price\nWhat does {item} cost?", cell_id=item)


@pytest.mark.parametrize(
    ("change", "name"),
    [(PRICE + " + 1", "price"), (TAXED + " + 1", "taxed"), ("PRICES['tea'] = 4", "PRICES")],
    ids=["tool", "helper", "data"],
)
def test_a_change_since_a_question_was_answered_is_named(cells, server, tmp_path, change, name):
    cells("PRICES = {'tea': 3, 'jam': 5}", TAXED, PRICE)
    ask_price(cells, server, "tea")
    cells(PRICE.replace(":\n", ':\n    """The price."""  # In euros.\n'))
    assert "Changed" not in cells("%agent export shop.py")
    cells(change)
    ask_price(cells, server, "jam")
    assert f"Changed since 'What does tea cost?' was answered: {name}." in cells("%agent export shop.py")
    for item in ("tea", "jam"):
        ask_price(cells, server, item)
    assert "Changed" not in cells("%agent export shop.py")
    assert_passes(tmp_path)


def test_the_advice_of_a_failed_exported_test_works(cells, server, tmp_path):
    cells("PRICES = {'tea': 3}", TAXED, PRICE)
    ask_price(cells, server, "tea")
    cells("%agent export shop.py")
    edit(tmp_path / "shop.py", "net * 2", "net * 3")
    status, output = run_tests(tmp_path)
    assert status == 1 and "export again with --force" in output and "NBAGENT_RECORDING=" not in output
    cells(TAXED.replace("2", "3"))
    ask_price(cells, server, "tea")
    cells("%agent export shop.py --force")
    assert_passes(tmp_path)
