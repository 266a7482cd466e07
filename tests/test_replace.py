"""`Agent.replace`: a variant with other settings or other words."""

import pickle
import runpy
from typing import Annotated

import pytest

import nbagent
from nbagent import Agent, ConfigError, Tool, Toolkit, tool
from nbagent.testing import ScriptedModel, call

WORDS = {"track": "Find a parcel.", "track.order_id": "Such as A17."}


def track(order_id: str, carrier: Annotated[str, "Who has it."] = "any") -> str:
    """Looks up.

    Args:
        order_id: An id.
    """
    return f"{order_id} is on its way"


def refund(order_id: str) -> str:
    """Pays."""
    return "paid"


def calls_track(request):
    return "Done." if request.messages[-1].role == "tool" else call("track", order_id="A17")


def words_of(agent, name="track"):
    spec = next(each for each in agent.request("Hi").tools if each.name == name)
    return spec.description, {
        key: each.get("description") for key, each in spec.parameters["properties"].items()
    }


def fresh_track():
    def track(order_id: str) -> str:
        """Looks up."""
        return "here"

    return track


@pytest.fixture
def agent():
    return Agent(ScriptedModel(calls_track), tools=[track, refund], system="Be brief.")


def test_the_variant_has_the_new_words_and_settings_and_the_original_its_own(agent):
    variant = agent.replace(descriptions=WORDS, system="Be kind.")
    assert words_of(variant) == ("Find a parcel.", {"order_id": "Such as A17.", "carrier": "Who has it."})
    assert words_of(agent) == ("Looks up.", {"order_id": "An id.", "carrier": "Who has it."})
    assert (variant.system, agent.system) == ("Be kind.", "Be brief.")
    assert variant.run("Where?").tool_calls[0].value == "A17 is on its way"


def test_a_variant_of_a_variant_keeps_the_earlier_words(agent):
    variant = agent.replace(descriptions=WORDS).replace(descriptions={"track.carrier": "A firm."}).replace()
    assert words_of(variant) == ("Find a parcel.", {"order_id": "Such as A17.", "carrier": "A firm."})


@pytest.mark.parametrize("descriptions", [None, WORDS])
def test_tools_and_conversations_are_changed_apart(agent, descriptions):
    agent.ask("Where?")
    variant = agent.replace(descriptions=descriptions)
    assert not variant.conversation.messages
    variant.tools.remove("refund")
    agent.tools.remove("track")
    assert (list(variant.tools.by_name()), list(agent.tools.by_name())) == (["track"], ["refund"])


def test_a_toolkit_that_was_given_is_still_followed_and_never_changed():
    kit = Toolkit([track], prompt="Use these.")
    variant = Agent(ScriptedModel("ok"), tools=kit).replace(descriptions=WORDS)
    kit.add(refund)
    variant.tools.add(Tool.single_input("note", "Notes.", print))
    assert set(variant.tools.by_name()) == {"track", "refund", "note"}
    assert "note" not in kit
    assert variant.request("Hi").system == "Use these."


@pytest.mark.parametrize("where", ["function", "original", "variant", "policy"])
def test_a_guard_that_is_added_later_holds_for_the_variant(where):
    function = fresh_track()
    agent = Agent(ScriptedModel(calls_track), tools=[function], approve={})
    variant = agent.replace(descriptions=WORDS)
    assert variant.run("Where?").status == "done"
    if where == "function":
        tool(function, approve=True)
    elif where == "policy":
        agent.approve["track"] = "ask"
    else:
        (agent if where == "original" else variant).tools["track"].approve = True
    function.__doc__ = "Edited, as by autoreload."
    assert variant.run("Where?").status == "pending"
    assert words_of(variant) == ("Find a parcel.", {"order_id": "Such as A17."})


def test_privacy_carries_over_and_always_does_not():
    guarded = Tool.from_function(track, approve=True)
    agent = Agent(ScriptedModel(calls_track), tools=[guarded], private=True)
    agent.resume(agent.ask("Where?"), "always")
    assert agent.run("Where?").status == "done"
    result = agent.replace(descriptions=WORDS).run("Where?")
    assert (result.status, result.private) == ("pending", True)


def test_a_raw_schema_is_reworded_without_touching_the_dict():
    schema = {"type": "object", "properties": {"order_id": {"type": "string"}}}
    agent = Agent(ScriptedModel("ok"), tools=[Tool.from_schema("track", "Old.", schema, track)])
    assert words_of(agent.replace(descriptions=WORDS)) == ("Find a parcel.", {"order_id": "Such as A17."})
    assert schema["properties"] == {"order_id": {"type": "string"}}


def test_the_words_survive_pickling_and_export(agent, tmp_path):
    variant = agent.replace(descriptions=WORDS)
    assert words_of(Agent(ScriptedModel("ok"), tools=pickle.loads(pickle.dumps(variant.tools)))) == words_of(
        variant
    )
    variant.ask("Where?")
    nbagent.export(variant, tmp_path / "shop.py")
    assert words_of(runpy.run_path(str(tmp_path / "shop.py"))["agent"]) == words_of(variant)


def test_stored_rows_are_not_reused_for_other_words(agent, tmp_path):
    def reused(variant):
        return nbagent.evaluate(variant, ["Where?"], results=tmp_path / "rows.jsonl").rows[0].reused

    assert not reused(agent)
    assert reused(agent.replace())
    assert not reused(agent.replace(descriptions={"track.order_id": "Other."}))


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"descriptions": {"trakc": "x"}}, "No tool named 'trakc' to describe. Did you mean 'track'?"),
        (
            {"descriptions": {"track.orderid": "x"}},
            "no parameter 'orderid' to describe. Did you mean 'order_id'?",
        ),
        ({"descriptions": {"refund.zzz": "x"}}, "Its parameters are: order_id."),
        ({"descriptions": {"track": None}}, "must be text, not a NoneType"),
        ({"descriptions": "track"}, "takes a dict"),
        ({"sytem": "x"}, "Did you mean 'system'?"),
        ({"max_turns": 0}, "max_turns must be"),
    ],
)
def test_a_mistake_is_named(agent, given, said):
    with pytest.raises(ConfigError) as raised:
        agent.replace(**given)
    assert said in str(raised.value)
