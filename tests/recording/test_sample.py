"""A stored recording that every later release must replay. If this fails, mend the code and not the file."""

import shutil
from pathlib import Path

import pytest

from nbagent import Agent, ContextOverflowError, Deny, Image, Message, Recording, Request, Tool, Usage
from nbagent.messages import Opaque, Reasoning, ToolCall, ToolResult
from nbagent.models.base import ToolSpec
from nbagent.testing import ScriptedAnswers, ScriptedModel, call, reply
from tests.support.recordings import absent, add

SAMPLE = Path(__file__).parents[1] / "samples" / "recording-v1.jsonl"
SCRUB = [r"order \d+"]
THOUGHT = reply(Reasoning("Hm.", {"signature": "c2ln"}), Opaque({"q": 1}, "web_search", "sums"), "Größe: 5")
THOUGHT.usage = Usage(20, 8, 4, 2, 3, cost=0.5)


def every_field():
    return Request(
        [
            Message.system("It is 2026-12-25 10:00:00."),
            Message.user("Größe of order 17, <Box at 0x7f0123456789>?\r\n", [Image("AAAA")]),
            Message.assistant(
                "Looking.", [ToolCall("c1", "add", '{"b":3,"a":2}'), ToolCall("c2", "add", "{oops")]
            ),
            Message.tool(ToolResult("c1", "add", "5", images=(Image("BBBB"),))),
            Message.tool(ToolResult("c2", "add", "Broken.", is_error=True)),
        ],
        (
            ToolSpec("zip", "", {"type": "object"}),
            ToolSpec("add", "Add.", {"type": "object", "required": ["a"]}),
        ),
        "required",
        {"type": "object"},
        100,
        0,
        "low",
        ("web_search",),
        {"seed": 7},
        sample=2,
    )


def play(recording, model, function=add, wait_for=None):
    """What the sample holds. It was made by this, in record mode, with the script of `live`."""
    wrapped = recording.wrap(model)
    *_, thought = wrapped.stream(every_field())
    assert (thought.message, thought.usage, thought.usage.cost) == (THOUGHT.message, THOUGHT.usage, 0.5)
    with pytest.raises(ContextOverflowError, match="Too long"):
        list(wrapped.stream(Request([Message.user("A long one")])))
    tool = Tool.from_function(function, name="add", description="Add two numbers.", approve=True, replay=True)
    result = Agent(model, tools=[tool], system="Be terse.", recording=recording, wait_for=wait_for).run(
        "2+3?"
    )
    assert [(each.approval, each.value) for each in result.tool_calls] == [("edited", 6), ("denied", None)]
    assert result.text == "It is 6."


def live(path):
    calls = [call("add", a=2, b=3), call("add", a=9, b=9)]
    model = ScriptedModel([THOUGHT, ContextOverflowError("Too long.", status=400), calls, "It is 6."])
    play(Recording(path, "record", SCRUB), model, wait_for=ScriptedAnswers({"a": 3, "b": 3}, Deny("Once.")))


def test_the_stored_sample_replays_with_every_line_used(path):
    def never(a: int, b: int) -> int:
        raise AssertionError

    recording = Recording(shutil.copy(SAMPLE, path), "replay", SCRUB)
    play(recording, absent(), never)
    assert recording.prune() == 0


def test_this_release_writes_the_sample_as_it_is_stored(path):
    live(path)
    assert path.read_bytes().splitlines() == SAMPLE.read_bytes().splitlines()
