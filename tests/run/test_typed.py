import dataclasses
from typing import Literal, TypedDict

import pydantic
import pytest

from nbagent import Agent, ConfigError, OutputError
from nbagent.testing import ScriptedModel, call
from tests.support.tools import add


class City(pydantic.BaseModel):
    name: str
    people: int


@dataclasses.dataclass
class Move:
    kind: Literal["move"]
    to: str


@dataclasses.dataclass
class Wait:
    kind: Literal["wait"]


class Score(TypedDict):
    value: int


@pytest.mark.parametrize(
    ("kind", "text", "output"),
    [
        (City, '{"name": "Oslo", "people": 7}', City(name="Oslo", people=7)),
        (City, 'Here:\n```json\n{"name": "Oslo", "people": 7}\n```', City(name="Oslo", people=7)),
        (Score, '{"value": 3}', {"value": 3}),
        (list[int], '{"value": [1, 2]}', [1, 2]),
        (list[int], "Sure: [1, 2]", [1, 2]),
        (Move | Wait, '{"kind": "wait"}', Wait("wait")),
        (
            list[Move | Wait],
            '{"value": [{"kind": "move", "to": "x"}, {"kind": "wait"}]}',
            [Move("move", "x"), Wait("wait")],
        ),
    ],
)
def test_the_answer_is_the_object_that_was_asked_for_also_after_tools(kind, text, output):
    model = ScriptedModel([call("add", a=1, b=1), text])
    assert Agent(model, tools=[add], output_type=kind).run("Go").output == output
    assert model.requests[0].output_schema["type"] == "object" and "schema" in model.requests[0].system


def test_a_reply_that_does_not_fit_goes_back_with_the_reason():
    model = ScriptedModel(["Oslo", '{"name": "Oslo"}', '{"name": "Oslo", "people": 7}'])
    result = Agent(model, output_type=City).run("Go")
    assert (result.output.people, result.turns) == (7, 3)
    assert "not valid JSON" in model.requests[1].messages[-1].text
    assert "people: Field required" in model.requests[2].messages[-1].text


@pytest.mark.parametrize("retries", [0, 2])
def test_corrections_are_bounded(retries):
    with pytest.raises(OutputError, match="not valid JSON") as caught:
        Agent(ScriptedModel(lambda _: "No"), output_type=City, max_retries=retries).run("Go")
    assert caught.value.result.turns == retries + 1


def test_a_type_that_json_cannot_hold_is_refused():
    with pytest.raises(ConfigError, match="cannot be an output type"):
        Agent(ScriptedModel([]), output_type=ScriptedModel).run("Go")


def test_a_bare_word_is_taken_for_a_literal_that_has_it():
    result = Agent(ScriptedModel(["maybe", "spam\n"]), output_type=Literal["spam", "ham"]).run("Which?")
    assert (result.output, result.turns) == ("spam", 2)
