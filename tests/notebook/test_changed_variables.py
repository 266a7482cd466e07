"""What a model's code does to variables is shown, can be undone, and is named before it is approved."""

import pytest

from tests.support.data_work import TABLES, WITH_PYTHON, python, told
from tests.support.markup import Page

DROP = "customers = customers.dropna()"
UNDO = "%agent undo --variables"


@pytest.fixture
def nb(nb):
    nb.run(f"{TABLES}\n{WITH_PYTHON}\nimport nbagent, weakref").check()
    return nb


def heading(cell):
    """What can be read of the first row without opening it."""
    return Page(cell.html.partition("</summary>")[0]).text


def test_the_row_and_the_model_are_told_of_lost_rows_and_the_transcript_is_not(nb):
    cell = nb.run(python(DROP)).check()
    assert "customers: 3,000 → 1,996 rows" in heading(cell)
    assert told(nb) == "(no output)\n\nVariables:\ncustomers: 3,000 → 1,996 rows"
    assert "1,996" not in cell.text


@pytest.mark.parametrize(
    ("before", "code", "said"),
    [
        ("", "old = customers.head()", ["old: created, pandas DataFrame, 5 rows × 2 columns"]),
        ("", "del customers", ["customers: deleted"]),
        ("", "customers.dropna(inplace=True)", ["customers: 3,000 → 1,996 rows, in place"]),
        ("", "customers['n'] = 1", ["customers: 2 → 3 columns (+n), in place"]),
        ("", "customers.columns = ['id', 'years']", ["customers: 2 → 2 columns (+years, −age), in place"]),
        ("", "customers.loc[0, 'age'] = 1", ["customers: changed in place"]),
        ("", "%time customers['age'] = 1", ["customers: changed in place"]),
        ("df = customers", "df['age'] = 1", ["customers: changed in place", "df: changed in place"]),
        ("", "df = customers\ndf['age'] = 1\ndel df", ["customers: changed in place"]),
        ("", "for df in [customers]:\n    df['age'] = 1\ndel df", ["customers: changed in place"]),
        ("df = customers", "df = customers.copy()\ndf['age'] = 1", ["df: rebound"]),
        ("a = b = 1", "a += 1", ["a: rebound"]),
        ("", "customers['age'] = 1; 1 / 0", ["customers: changed in place"]),
        ("", "df = customers\ndf.add(1)\ndel df", []),
        ("", "customers = customers.fillna(0)", ["customers: rebound"]),
        ("", "customers = 'x'", ["customers: rebound, DataFrame → str, 1 character"]),
        ("", f"%%capture\n{DROP}", ["customers: 3,000 → 1,996 rows"]),
        ("", "ages.append(1)", ["ages: 3,000 → 3,001 items, in place"]),
        ("", "ages.reverse()", ["ages: changed in place"]),
        ("a = np.zeros(6)", "a = a.reshape(2, 3)", ["a: shape (6,) → (2, 3)"]),
        ("p = pl.DataFrame({'a': [2, 1]})", "p = p.head(1)", ["p: 2 → 1 rows"]),
        ("def cut(): ages.clear()", "cut()", ["ages: 3,000 → 0 items, in place"]),
        ("", f"{DROP}\n1 / 0\nages[0] = 1", ["customers: 3,000 → 1,996 rows"]),
        ("p = pl.DataFrame({'a': [2, 1]})", "p.sort('a')", []),
        ("", "customers.add(1)", []),
        ("", "import os\n[x for x in ages]\nnp.sort([2, 1])\ncustomers.dropna(inplace=False)", []),
    ],
)
def test_each_kind_of_change_is_reported_and_reading_is_not(nb, before, code, said):
    nb.run(before).check()
    nb.run(python(code)).check()
    assert nb.eval("[each.text for each in nbagent.last().tool_calls[0].changes]") == said


def test_a_report_is_bounded_puts_losses_first_and_keeps_a_columns_name_as_text(nb):
    code = "globals().update({f'v{n}': n for n in range(500)})\ncustomers['<img src=x>'] = 1"
    cell = nb.run(python(code)).check()
    lines = told(nb).partition("Variables:\n")[2].split("\n")
    assert (len(lines), lines[-1]) == (21, "… and 481 more")
    assert lines[0].startswith("customers") and "+<img src=x>" in heading(cell)
    assert "<img" not in cell.html


def test_schemas_only_reports_shapes_and_no_values(nb):
    nb.run(python(f"{DROP}\npin = 4700 + 11", options="--schemas-only")).check()
    assert told(nb).endswith("customers: 3,000 → 1,996 rows\npin: created, int")


@pytest.mark.parametrize(("setting", "options"), [("", "--private"), ("%config NBAgent.private = True", "")])
def test_a_private_run_counts_its_changes_and_names_none(nb, setting, options):
    nb.run(setting).check()
    cell = nb.run(python(f"{DROP}\nsecret = 1", options=options)).check()
    assert "1 change to variables" in heading(cell) and "created 1 variable" in heading(cell)
    undone = nb.run(UNDO).check()
    assert "Put back: 1 variable." in undone.text
    assert not [word for word in ("customers", "secret") if word in str(cell.outputs + undone.outputs)]
    assert nb.eval("len(customers)") == 3000


def test_undo_puts_back_the_very_objects_and_names_what_it_cannot(nb):
    nb.run("original = weakref.ref(customers)\nlimit = 5").check()
    nb.run(python(DROP, "customers = customers.head()\ndel limit", "ages.clear()\nmean = 3")).check()
    assert nb.run(UNDO).text.split("\n")[1:] == [
        "Put back: customers, limit.",
        "Cannot undo a change in place: ages.",
        "Created, and still there: mean.",
    ]
    assert nb.eval("customers is original(), limit") == [True, 5]


def test_an_object_that_was_changed_and_then_rebound_is_not_passed_off_as_whole(nb):
    nb.run(python(f"customers['id'] = 0\n{DROP}")).check()
    assert "Put back: customers.\nCannot undo a change in place: customers." in nb.run(UNDO).text


@pytest.mark.parametrize(
    "edit",
    [
        "customers = customers.head(7)",
        "customers.loc[2000, 'age'] = 1",
        "%%time\ncustomers.loc[2000, 'age'] = 1",
        "df = customers\ndf['age'] = 1",
        "(lambda table: table.insert(0, 'n', 1))(customers)",
        "del customers",
    ],
)
def test_undo_leaves_alone_what_the_user_has_changed_since(nb, edit):
    nb.run(python(DROP)).check()
    nb.run(f"{edit}\nmine = globals().get('customers')").check()
    assert "Left alone, as changed since: customers." in nb.run(UNDO).text
    assert nb.eval("globals().get('customers') is mine")


@pytest.mark.parametrize("cell", ["customers.add(1)", "if 1:\n    customers\n  customers", "customers["])
def test_a_cell_that_reads_or_does_not_parse_is_no_change(nb, cell):
    nb.run(python(DROP)).check()
    assert "callback" not in nb.run(cell).text
    assert "Put back: customers." in nb.run(UNDO).text


def test_turns_are_undone_one_after_another_also_past_a_change_in_place(nb):
    for code in (DROP, "customers['n'] = 1", "customers = customers.head()"):
        nb.run(python(code)).check()
    shapes = []
    for _ in range(3):
        nb.run(UNDO).check()
        shapes.append(nb.eval("customers.shape"))
    assert shapes == [[1996, 3], [1996, 3], [3000, 2]]


def test_what_interrupted_code_had_changed_is_shown_and_can_be_undone(nb):
    cell = nb.start(python(f"{DROP}\nprint('wait' + 'ing')\n__import__('time').sleep(60)"))
    nb.wait_for("waiting")
    nb.interrupt()
    nb.finish()
    assert "customers: 3,000 → 1,996 rows" in heading(cell)
    assert "Put back: customers." in nb.run(UNDO).text


def test_a_plain_undo_says_that_the_changes_stay_and_they_can_still_be_undone(nb):
    nb.run("%%agent\nHello").check()
    nb.run(python(DROP)).check()
    cell = nb.run("%agent undo").check()
    assert "Its changes to customers stay" in cell.html and "customers stay" not in cell.text
    assert nb.eval("len(customers)") == 1996
    assert "Put back: customers." in nb.run(UNDO).text
    nb.run("%%agent\nAgain").check()
    assert nb.eval("len(customers), prompts()") == [3000, ["Hello", "Again"]]


def test_after_several_plain_undos_the_changes_of_them_all_can_be_undone(nb):
    for source in ("%%agent\nHello", "%%agent\nHi", python(DROP), python("customers = customers.head()")):
        nb.run(source).check()
    for _ in range(3):
        nb.run("%agent undo").check()
    assert nb.run(UNDO).text == "For the turns just set aside:\nPut back: customers."
    nb.run("%%agent\nAgain").check()
    assert nb.eval("len(customers), prompts()") == [3000, ["Hello", "Again"]]


def test_an_old_object_that_was_cut_under_another_name_is_not_passed_off_as_whole(nb):
    nb.run(python(f"old = customers\n{DROP}", "old.drop(columns='age', inplace=True)", DROP)).check()
    assert "Put back: customers.\nCannot undo a change in place: customers." in nb.run(UNDO).text


def test_a_value_that_the_user_set_between_two_approvals_is_the_one_that_comes_back(nb):
    nb.run("%agent tools ask python").check()
    nb.run(python(DROP, "customers = customers.head()")).check()
    for source in ("%agent approve", "customers = customers.head(77)", "%agent approve", UNDO):
        nb.run(source).check()
    assert nb.eval("len(customers)") == 77


def test_undo_holds_at_most_a_gibibyte_and_names_what_it_let_go(nb):
    # The pages of these arrays are never touched, so they take no memory.
    nb.run("a, b = np.zeros(600 << 20, 'u1'), np.zeros(600 << 20, 'u1')\nheld = weakref.ref(a)").check()
    nb.run(python("a = 0")).check()
    assert nb.eval("held() is not None")
    nb.run(python("b = 0")).check()
    assert nb.eval("held() is None")
    assert "Put back: b." in nb.run(UNDO).text
    assert "too large or too old to keep: a." in nb.run(UNDO).text


def test_undo_holds_twenty_turns_and_a_reset_frees_them(nb):
    nb.run("held = []").check()
    for _ in range(22):
        nb.run("held.append(weakref.ref(customers))").check()
        nb.run(python("customers = pd.DataFrame()")).check()
    alive = "__import__('gc').collect() * 0 + sum(each() is not None for each in held)"
    assert nb.eval(alive) == 20
    nb.run("%agent reset").check()
    assert nb.eval(alive) == 0


def test_a_question_about_code_highlights_it_and_names_what_it_would_overwrite(nb):
    nb.run("%agent tools ask python\nfrom math import pi, sqrt").check()
    code = f"import numpy as np\nfrom math import sqrt\n{DROP}\nages[0] = new = '<b>'\n[pi for pi in ages]"
    caution = "It would overwrite your customers, ages."
    cell = nb.run(python(code), answers=[""]).check()
    assert caution in cell.prompts[0]
    live = [each["content"].get("data", {}).get("text/html", "") for each in cell.messages]
    while_asking = next(each for each in live if "Run this code?" in each)
    for html in (while_asking, cell.html):
        assert caution in html and code in Page(html).text and ">import</span>" in html
    assert "overwrite" not in cell.text


@pytest.mark.parametrize("code", ["df = customers\ndf['age'] = 0", f"%%time\n{DROP}"])
def test_a_question_sees_through_another_name_and_a_magic(nb, code):
    nb.run("%agent tools ask python").check()
    assert "It would overwrite your customers." in nb.run(python(code), answers=["n"]).prompts[0]


def test_a_question_does_not_count_what_the_same_run_created(nb):
    nb.run("%agent tools ask python").check()
    cell = nb.run(python("part = 1", f"part = 2\n{DROP}"), answers=["y", "y"]).check()
    assert "overwrite" not in cell.prompts[0] and "overwrite your customers." in cell.prompts[1]


@pytest.mark.parametrize("code", ["customers = (", "if 1:\n    a = 1\n  b = 2", "a = '\0'"])
def test_code_that_does_not_parse_is_asked_about_and_fails_as_a_result(nb, code):
    nb.run("%agent tools ask python").check()
    nb.run(python(code), answers=["y"]).check()
    assert nb.eval("nbagent.last().tool_calls[0].state") == "error"


def test_a_private_runs_question_leaves_neither_code_nor_names_in_the_cell(nb):
    nb.run("%agent tools ask python").check()
    cell = nb.run(python(DROP, options="--private"), answers=[""]).check()
    assert "overwrite your customers" in cell.prompts[0]
    assert "customers" not in str([each for each in cell.messages if each["msg_type"] != "execute_input"])


@pytest.mark.parametrize("code", ["customers.dropna()", "print('Done')\ncustomers.dropna()"])
def test_a_row_says_how_to_reach_a_large_value(nb, code):
    cell = nb.run(python("1", code)).check()
    (way,) = [word for word in Page(cell.html).text.split() if word.startswith("nbagent.last()")]
    assert nb.eval(f"len({way})") == 1996
    assert way in nb.run("earlier = nbagent.last()\nearlier").html
    nb.run("%%agent\nNext").check()
    assert way not in nb.run("earlier").html


def test_last_is_the_latest_prompt_of_a_cell_or_of_python_and_a_reset_forgets_it(nb):
    assert "No prompt has run" in nb.run("nbagent.last()").error
    nb.run("%%agent\nOne").check()
    assert nb.eval("nbagent.last().text") == "ONE"
    nb.run("Agent(model).run('Two');").check()
    assert nb.eval("nbagent.last().text") == "TWO"
    nb.run("%%agent\nThree").check()
    nb.run("%agent reset").check()
    assert "No prompt has run" in nb.run("nbagent.last()").error
