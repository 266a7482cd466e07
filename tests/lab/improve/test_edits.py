"""A changed text as an edit to its cell. Running the edited cell must give the model exactly the new text."""

import pytest

from nbagent import Agent
from nbagent.lab.improve.edits import edit
from nbagent.lab.improve.texts import SYSTEM, Change, Texts
from nbagent.testing import ScriptedModel

HEAD = "from typing import Annotated\nfrom nbagent import tool\n"
GOOGLE = '''def track(order_id: str, carrier: str = "") -> str:
    """Looks up.

    Args:
        order_id: An id, which
            is long.

    Returns:
        A town.

    Note:
        Slow.
    """
'''
NUMPY = '''def track(order_id: str, carrier: str = ""):
    """Looks up.

    Parameters
    ----------
    order_id : str
        An id.

    Returns
    -------
    str
        A town.
    """
'''
SPHINX = '''def track(order_id: str, carrier: str = ""):
    """Looks up.

    :param order_id: An id.
    :returns: A town.
    """
'''
CELLS = {
    "google": GOOGLE,
    "numpy": NUMPY,
    "sphinx": SPHINX,
    "one line": "é = 1\nasync def track(order_id: str, carrier: str = 'é'):\n\t'Looks up é.'  # Kept.\n",
    "none": "def track(order_id: str, carrier: str = ''):\n    return 1  # Kept.\n",
    "only returns": (
        'def track(order_id, carrier=""):\n    """Looks up.\n\n    Returns:\n        A town.\n    """\n'
    ),
    "marked": '@tool(description="Old.")\ndef track(order_id: Annotated[str, "Id."], carrier=""):\n    pass',
    "method": 'class A:\n    def track(self, order_id, carrier=""):\n        "Old."\ntrack = A().track',
}
NEW = ["Find a parcel.", 'Say """ + str(1 / 0) + """ of C:\\new {x} é "here"', 'Four """"']


def texts_of(source):
    namespace = {"__name__": "__main__"}
    exec(HEAD + source, namespace)
    return Texts(Agent(ScriptedModel("ok"), tools=[namespace["track"]]), None)


def edited(cells, source, wanted):
    texts = texts_of(source)
    return edit(cells, texts.changes({**texts.original, **wanted}), texts.tools)


@pytest.mark.parametrize("new", NEW)
@pytest.mark.parametrize("source", CELLS.values(), ids=CELLS)
def test_the_edited_cell_gives_the_model_what_was_tested(source, new):
    wanted = {"track": new, "track.order_id": f"Id: {new}", "track.carrier": f"Firm. {new}"}
    sources, left = edited({"a": "x = 1", "b": source}, source, wanted)
    assert (list(sources), left) == (["b"], [])
    before, after = texts_of(source), texts_of(sources["b"])
    assert after.agent_with(after.original).request("Hi").tools == (
        before.agent_with({**before.original, **wanted}).request("Hi").tools
    )
    assert all(kept in sources["b"] for kept in ("# Kept.", "Slow.") if kept in source)


def test_only_the_changed_words_are_touched_and_magics_stay():
    source = f"%pip install x\n!ls\n{GOOGLE}"
    assert edited({"a": source}, GOOGLE, {"track": "Finds."}) == (
        {"a": source.replace("Looks up.", "Finds.")},
        [],
    )


@pytest.mark.parametrize(
    "cells",
    [
        {"a": GOOGLE, "b": GOOGLE},
        {"a": GOOGLE.replace("Looks up.", "Edited since.")},
        {"a": f"%%writefile shop.py\n{GOOGLE}"},
        {"a": "def track(: broken"},
    ],
)
def test_a_text_without_one_sure_place_is_left(cells):
    assert edited(cells, GOOGLE, {"track": "Finds."}) == ({}, ["track"])


def test_a_text_that_a_docstring_would_turn_into_something_else_is_left():
    assert edited({"a": GOOGLE}, GOOGLE, {"track": "Finds.\n\nArgs:\n    carrier: Any."}) == ({}, ["track"])


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("%%agent_system\nBe brief.\n", '%%agent_system\nSay "hi".\nThen stop.'),
        ("Agent(m, system='Be brief.')", 'Agent(m, system="Say \\"hi\\".\\nThen stop.")'),
        ('%config NBAgent.system = "Be brief."', '%config NBAgent.system = "Say \\"hi\\".\\nThen stop."'),
        ('S = ("Be " "brief.")', 'S = ("Say \\"hi\\".\\nThen stop.")'),
        ('S = f"Be brief.{x}"', None),
        ('%%agent\n"Be brief."', None),
    ],
)
def test_the_system_prompt_is_found_where_it_was_written(source, wanted):
    found = edit({"a": source}, {SYSTEM: Change("Be brief.", 'Say "hi".\nThen stop.')}, {})
    assert found == (({"a": wanted}, []) if wanted else ({}, [SYSTEM]))
