"""Properties of the call parser, and a seeded fuzz of it."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbagent.messages import Message, ToolCall
from nbagent.models.text_tools.parse import Malformed, Reader
from nbagent.models.text_tools.prompt import as_text

TOOLS = ("add", "add_all", "files.read")
PIECES = [
    *"{}[]:,\"'\\`< \n",
    *('"tool"', '"name"', '"arguments"', '"add"', "add", "null", "1e999", "NaN", "9" * 5000, "\\ud800"),
    *("```", "```json", "<tool_call>", "</tool_call>", '{"tool": "add"', ', "arguments": {', "é\u2028", "Hi"),
]

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
calls = st.tuples(st.sampled_from(TOOLS), st.dictionaries(st.text(), values, max_size=3))
prose = st.text(st.characters(exclude_characters="{[<`", codec="utf-8"))
sizes = st.integers(1, 40)
untimed = settings(deadline=None, database=None)


def written(made, text=""):
    message = Message.assistant(text, [ToolCall("id", name, json.dumps(args)) for name, args in made])
    return as_text([message], "tool")[0].text


def streamed(text, size, **options):
    reader = Reader(TOOLS, **options)
    return "".join(reader.feed(text[start : start + size]) for start in range(0, len(text), size))


def check(text, size, *, cut, typed):
    """Any text is parsed or refused; what was shown is the start of the prose; calls can be sent on."""
    shown = streamed(text, size, typed=typed)
    assert shown == streamed(text, len(text) or 1, typed=typed)
    try:
        parsed = Reader(TOOLS, typed=typed).parse(text, cut=cut)
    except Malformed:
        assert not cut
        return "malformed"
    assert parsed.text.startswith(shown)
    if not parsed.calls:
        assert parsed.text == text
        return "answer"
    for call in () if cut else parsed.calls:
        assert call.name.encode()
        arguments = json.loads(call.arguments.encode())
        assert isinstance(arguments, dict)
        json.dumps(arguments, allow_nan=False)
    return "call"


@untimed
@given(prose, st.lists(calls, min_size=1, max_size=3), sizes)
def test_calls_written_into_history_read_back_the_same_and_stay_hidden(text, made, size):
    reply = written(made, text)
    parsed = Reader(TOOLS).parse(reply)
    assert [(call.name, call.args) for call in parsed.calls] == made
    assert parsed.text.strip() == streamed(reply, size).strip() == text.strip()


@untimed
@given(calls, st.data())
def test_no_part_of_a_call_passes_for_a_whole_one(call, data):
    whole = written([call])
    part = whole[: data.draw(st.integers(len('{"tool"'), len(whole) - 1))]
    assert Reader(TOOLS).parse(part, cut=True).calls
    assert check(part, 1, cut=False, typed=False) != "call"


@untimed
@given(prose, sizes)
def test_prose_is_never_held_back(text, size):
    assert streamed(text, size) == text


@untimed
@given(
    st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join), sizes, st.booleans(), st.booleans()
)
def test_any_text_is_read_or_refused_however_it_is_split(text, size, cut, typed):
    check(text, size, cut=cut, typed=typed)


@pytest.mark.slow
def test_mutated_calls_are_read_or_refused():
    rng, outcomes = random.Random(0), set()
    call = written([("add", {"a": [1, {"b": "x}"}], "c": 2})])
    for _ in range(10_000):
        text = rng.choice([call, f"Sure.\n```json\n{call}\n```", f"<tool_call>{call}</tool_call>{call}"])
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(["", *PIECES]) + text[at + rng.randint(0, 4) :]
        outcomes.add(check(text, rng.randint(1, 30), cut=rng.random() < 0.2, typed=rng.random() < 0.2))
    assert outcomes == {"answer", "call", "malformed"}


def test_a_flood_of_openings_holds_back_only_a_little():
    text = '{"name": ' * 20_000
    assert len(text) - len(streamed(text, 50)) < 400
    assert Reader(TOOLS).parse(text).text == text
