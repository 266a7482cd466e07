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


DRAFT, FINAL = '{"name": "Ayr", "people": 1}', '{"name": "Rye", "people": 2}'


@pytest.mark.parametrize("rest", [f"No, rather:\n```json\n{FINAL}\n```", f"No, rather {FINAL}"])
def test_a_draft_beside_another_answer_is_asked_about_and_not_taken(rest):
    model = ScriptedModel([f"A draft:\n```json\n{DRAFT}\n```\n{rest}", FINAL])
    assert Agent(model, output_type=City).run("Where?").output.name == "Rye"
    assert "several answers" in model.requests[1].messages[-1].text


@pytest.mark.parametrize("rest", [f"So it is {FINAL}", 'From:\n```json\n{"source": "census"}\n```'])
def test_an_answer_that_is_repeated_or_has_other_json_beside_it_is_taken(rest):
    model = ScriptedModel([f"Here:\n```json\n{FINAL}\n```\n{rest}"])
    assert Agent(model, output_type=City).run("Where?").output.name == "Rye"
