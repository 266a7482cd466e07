import contextlib
import json
import resource
import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbagent import Agent, FileError, Image, Message, ToolCall
from nbagent.messages import Opaque, Reasoning, Text
from nbagent.testing import ScriptedModel, call
from tests.support.tools import add, echo

SIGNED = Message(
    "assistant",
    (
        Reasoning("", {"signature": "c2ln"}),
        Opaque({"type": "search"}, "web_search", "cats"),
        Text("a\u2028b \ud800 é"),
        ToolCall("c1", "add", '{"a": 1, "b": 2}', {"thoughtSignature": "c2ln"}),
    ),
    provider="gemini",
)


def fresh(**settings):
    return Agent(ScriptedModel(lambda _: "ok"), **settings)


def loaded(path):
    agent = fresh()
    agent.load(path)
    return agent


def make(path):
    agent = Agent(ScriptedModel([SIGNED, "3", "other", "undone"]), tools=[add])
    agent.ask("Add", images=[Image("AAAA")])
    agent.ask("Hi", conversation="second")
    agent.ask("Oops")
    agent.conversation.undo()
    agent.save(path)
    return agent


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chat.jsonl"


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data + b"\n  \n",
        lambda data: data.rstrip(),
        lambda data: data + b'{"conversation": "default", "kind": "mess',
        lambda data: data + '{"text": "é'.encode()[:-1],
    ],
    ids=[
        "clean",
        "bom-crlf",
        "utf-16",
        "cr",
        "blank-lines",
        "no-last-newline",
        "torn",
        "torn-in-a-character",
    ],
)
def test_a_file_loads_whole_however_it_was_saved_and_can_be_resumed(path, as_saved):
    original = make(path)
    path.write_bytes(as_saved(path.read_bytes()))
    assert {id: each.messages for id, each in loaded(path).conversations.items()} == {
        id: each.messages for id, each in original.conversations.items()
    }
    resumed = fresh()
    resumed.save(path, auto=True)
    resumed.ask("More")
    assert loaded(path).conversation.messages == [
        *original.conversation,
        Message.user("More"),
        Message.assistant("ok"),
    ]
    resumed.conversations.stop_saving()


@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (lambda lines: lines.__setitem__(3, "{oops"), "line 4 is damaged"),
        (lambda lines: lines.__delitem__(2), "line 3 is damaged: message 1 is out of order"),
        (
            lambda lines: lines.__setitem__(2, lines[2].replace('"user"', '"boss"')),
            "line 3 is damaged: .*role",
        ),
        (
            lambda lines: lines.__setitem__(0, '{"nbagent": "conversations", "version": 99}'),
            "line 1: .*newer",
        ),
        (lambda lines: lines.__setitem__(0, "name,age"), "line 1: not an nbagent conversations file"),
    ],
)
@pytest.mark.parametrize("auto", [False, True])
def test_a_damaged_or_newer_file_is_refused_and_nothing_changes(path, spoil, told, auto):
    agent = make(path)
    before = agent.conversation.messages
    lines = path.read_text().split("\n")
    spoil(lines)
    path.write_text(spoiled := "\n".join(lines))
    with pytest.raises(FileError, match=told):
        agent.save(path, auto=True) if auto else agent.load(path)
    assert (agent.conversation.messages, path.read_text()) == (before, spoiled)


@pytest.mark.parametrize("auto", [False, True])
def test_some_other_file_is_never_overwritten(path, auto):
    path.write_text("my notes")
    with pytest.raises(FileError, match="Name another file"):
        fresh().save(path, auto=auto)
    assert path.read_text() == "my notes"


def test_loading_keeps_a_conversation_that_it_would_replace(path):
    make(path)
    agent = fresh()
    agent.ask("Unsaved")
    agent.load(path)
    agent.load(path)
    assert sorted(agent.conversations) == ["default", "default-1", "second"]
    assert agent.conversations["default-1"].messages[0].text == "Unsaved"


def test_autosave_appends_after_each_step_and_never_truncates(path):
    sizes = []

    def look():
        sizes.append(loaded(path).conversation.count)

    agent = Agent(echo(call("look"), call("look")), tools=[look])
    agent.save(path, auto=True)
    agent.ask("Go")
    before = path.read_bytes()
    agent.save(path, auto=True)
    agent.save(path)
    agent.reset()
    assert sizes == [2, 3] and path.read_bytes().startswith(before)
    assert loaded(path).conversation.count == 0
    agent.conversations.stop_saving()


def test_autosave_takes_up_a_conversation_that_went_on_since_it_was_saved(path):
    agent = make(path)
    agent.ask("Later", model=fresh().model)
    agent.save(path, auto=True)
    assert loaded(path).conversation.messages == agent.conversation.messages
    assert agent.conversation.messages[-2].text == "Later"
    agent.conversations.stop_saving()


@pytest.mark.parametrize("as_on_windows", [False, True])
def test_a_second_writer_is_refused(path, monkeypatch, as_on_windows):
    monkeypatch.setattr("nbagent.jsonl.LOCKS_A_NEIGHBOUR", as_on_windows)
    first = fresh()
    first.save(path, auto=True)
    for auto in (True, False):
        with pytest.raises(FileError, match="being written by another"):
            fresh().save(path, auto=auto)
    first.conversations.stop_saving()
    fresh().save(path)


def test_private_turns_stay_out_of_autosaves_also_after_a_restart(path):
    for prompt, private in (("Public", False), ("SECRET", True), ("SECRET again", False)):
        agent = fresh()
        agent.save(path, auto=True)
        agent.ask(prompt, private=private)
        agent.conversations.stop_saving()
    assert "SECRET" not in path.read_text() and loaded(path).conversation.count == 2


def test_the_model_is_told_which_handles_and_tools_are_gone(path):
    def grid():
        return np.zeros(5000)

    agent = Agent(echo(call("grid")), tools=[grid])
    agent.ask("Go")
    agent.save(path)
    system = loaded(path).request("More").system
    assert "@result_1" in system and "cannot be called: grid" in system


@contextlib.contextmanager
def full_disk(room):
    """Writes past `room` bytes fail part-way, as they do on a full disk."""
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_failed_save_leaves_the_old_file_whole(path):
    agent = make(path)
    before = path.read_bytes()
    agent.conversation.add("x" * 5000)
    with full_disk(len(before) + 100), pytest.raises(FileError, match="Cannot write"):
        agent.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_failed_autosave_is_said_and_caught_up_with_later(path):
    agent = fresh()
    agent.save(path, auto=True)
    agent.ask("First")
    with full_disk(path.stat().st_size + 100):
        result = agent.ask("x" * 5000)
    assert result.text == "ok" and "Autosave failed" in result.steps[-1].text
    assert loaded(path).conversation.count == 2
    agent.ask("Third")
    assert loaded(path).conversation.count == 6
    agent.conversations.stop_saving()


JUNK = (
    st.none()
    | st.booleans()
    | st.integers(-2, 9)
    | st.sampled_from(["tool", "head", "", "x"])
    | st.just([])
    | st.just({})
)


def places(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.mark.slow
@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.data())
def test_a_fuzzed_file_is_refused_or_usable(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    path.unlink(missing_ok=True)
    make(path)
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    for _ in range(data.draw(st.integers(1, 3))):
        holder, key = data.draw(st.sampled_from(list(places(records))))
        holder[key] = data.draw(JUNK)
    text = "".join(json.dumps(record) + "\n" for record in records)
    path.write_text(text[: data.draw(st.none() | st.integers(0, len(text)))])
    try:
        agent = loaded(path)
    except FileError as error:
        assert "line" in str(error)
    else:
        assert agent.ask("Next").text == "ok"
        assert agent.conversation.undo()


def test_an_interrupt_just_after_a_write_leaves_the_file_and_the_memory_alike(tmp_path):
    agent = fresh()
    agent.save(tmp_path / "chat.jsonl", auto=True)
    agent.ask("one")
    agent.ask("two")
    (write,) = agent.conversation.tree.listeners

    def write_and_be_interrupted(tree, record):
        tree.listeners = [write]
        write(tree, record)
        raise KeyboardInterrupt

    agent.conversation.tree.listeners = [write_and_be_interrupted]
    with pytest.raises(KeyboardInterrupt):
        agent.conversation.undo()
    later = fresh()
    later.load(tmp_path / "chat.jsonl")
    assert later.conversation.messages == agent.conversation.messages
