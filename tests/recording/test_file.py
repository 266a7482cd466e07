"""The file: its size, the forms it is saved in, damage, crashes, a full disk and several writers."""

import codecs
import json
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbagent import Agent, AgentError, FileError, Message, Recording, ReplayError, Request
from nbagent.testing import ScriptedModel, call
from tests.support.kernel import Kernel
from tests.support.recordings import absent, add, adding, command, echo, lines

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX locks and limits")


def replay(path, prompt="Größe? 2+3"):
    return Agent(absent(), tools=[add], recording=Recording(path, "replay")).run(prompt).text


def record(path, prompt="Größe? 2+3", mode="auto"):
    return Agent(adding(), tools=[add], recording=Recording(path, mode)).run(prompt).text


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "chat.jsonl"
    record(path)
    return path.read_bytes()


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: data.replace(b"\n", b"  \n\n"),
        lambda data: data.rstrip(),
    ],
    ids=["bom-crlf", "utf-16", "blanks", "no-final-newline"],
)
def test_a_file_as_editors_save_it_replays_and_can_be_added_to(path, clean, saved):
    path.write_bytes(saved(clean))
    assert replay(path) == record(path, "More") == replay(path, "More") == replay(path) == "It is 5."


@pytest.mark.slow
def test_a_file_cut_at_any_byte_loads_and_is_completed(path, clean):
    for size in range(0, len(clean), 7):
        path.write_bytes(clean[:size])
        assert record(path) == replay(path) == "It is 5."


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"<<<<<<< HEAD", "not a JSON object"),
        (b'{"kind": "other"}', "its kind is none of"),
        (b'{"kind": "reply", "model": "m", "request": {}}', "either a message or an error"),
        (b'{"kind": "reply", "model": 3, "request": {}}', "model"),
    ],
)
def test_a_damaged_line_is_named_and_only_record_mode_replaces_the_file(path, clean, line, reason):
    header, rest = clean.split(b"\n", 1)
    path.write_bytes(damaged := b"\n".join([header, line, rest]))
    with pytest.raises(FileError, match=f"line 2 is damaged: .*{reason}"):
        record(path)
    assert path.read_bytes() == damaged
    assert record(path, mode="record") == replay(path)


@pytest.mark.parametrize("mode", ["auto", "replay", "record"])
@pytest.mark.parametrize("text", ["name,age\n", '{"nbagent": "recording", "version": 2}\n', '{"cells": []}'])
def test_a_file_of_another_kind_or_a_newer_release_is_refused_and_kept(path, mode, text):
    path.write_text(text)
    with pytest.raises(FileError, match=r"not an nbagent recording|Upgrade"):
        record(path, mode=mode)
    assert path.read_text() == text


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(FileError, match="Cannot read"):
        Recording(tmp_path)


texts = st.text(st.characters() | st.sampled_from("\ud800\u2028\x85\r\n\0\ufeff"), max_size=20)


@settings(max_examples=60, deadline=None)
@given(st.lists(st.tuples(texts, texts, texts), min_size=1, max_size=3))
def test_any_text_replays_as_it_was_recorded(turns):
    def say(text: str):
        return text

    def converse(model, recording):
        agent = Agent(model, tools=[say], recording=recording)
        return [agent.ask(f"Q{prompt}").messages for prompt, _, _ in turns]

    script = [each for _, said, answer in turns for each in (call("say", text=said), f"A{answer}")]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "chat.jsonl")
        assert converse(ScriptedModel(script), Recording(path, "auto")) == converse(absent(), Recording(path))


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=5), inner, max_size=2),
    max_leaves=3,
)


def places(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from places(value)


@settings(max_examples=200, deadline=None)
@given(st.data())
def test_a_mangled_file_gives_a_result_or_one_of_our_errors(clean, data):
    records = [json.loads(line) for line in clean.splitlines()]
    ids = st.sampled_from([each["id"] for each in records if "id" in each])
    for _ in range(data.draw(st.integers(0, 3))):
        holder, key = data.draw(st.sampled_from(list(places(records))))
        holder[key] = data.draw(anything | ids)
    raw = "".join(json.dumps(each) + "\n" for each in records).encode()
    at = data.draw(st.integers(0, len(raw)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "chat.jsonl")
        path.write_bytes(raw[:at] + data.draw(st.just(b"") | st.binary(max_size=3)) + raw[at:])
        for act in (replay, lambda path: replay(path, "Other"), record):
            try:
                act(path)
            except AgentError as error:
                assert isinstance(error, FileError | ReplayError)


@pytest.mark.slow
def test_in_2000_turns_each_message_is_scrubbed_and_stored_once(path):
    scrubbed = []
    model = Recording(path, "auto", lambda text: scrubbed.append(text) or text).wrap(ScriptedModel(echo))
    messages, sizes = [Message.system("Long. " * 500)], []
    for turn in range(2000):
        messages.append(Message.user(f"Turn {turn:04}"))
        *_, last = model.stream(Request(messages))
        messages.append(last.message)
        sizes.append(path.stat().st_size)
    assert len(scrubbed) == len(lines(path, "sent")) == 4000
    assert sizes[1999] - sizes[999] < 1.02 * sizes[999]


def test_a_changing_system_message_and_trimming_keep_the_file_linear(path):
    sizes = []
    agent = Agent(
        ScriptedModel(echo), state=lambda: len(sizes), max_messages=40, recording=Recording(path, "auto")
    )
    for turn in range(300):
        agent.ask(f"Turn {turn:04}")
        sizes.append(path.stat().st_size)
    assert sizes[299] - sizes[199] < 1.15 * (sizes[199] - sizes[99])


def test_equal_requests_at_once_both_go_on_with_the_reply_that_is_kept(path):
    both_asked = threading.Barrier(2)
    agent = Agent(
        ScriptedModel(lambda request: f"Reply {both_asked.wait()}"), recording=Recording(path, "auto")
    )
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(agent.run, ["hi", "hi"])
    assert first.text == second.text == agent.run("hi").text


WRITER = """
import sys
from nbagent import Agent, Recording
from nbagent.testing import ScriptedModel
recording = Recording("chat.jsonl", "auto")
agent = Agent(ScriptedModel(lambda request: "Re: " + request.messages[-1].text), recording=recording)
print(flush=True), input()
for turn in range(60):
    agent.ask(f"{sys.argv[1]} {turn}")
    if turn % 10 == 0:  # Each of these replaces the file under the other writers.
        agent.run(sys.argv[1], fresh=True), recording.prune()
"""


@pytest.mark.slow
@posix
def test_writers_in_several_processes_lose_nothing(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": path.parent}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, name], **pipes) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda writer: writer.communicate(b"\n"), writers))
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    for name in "abc":
        agent = Agent(absent(), recording=Recording(path, "replay"))
        assert [agent.ask(f"{name} {turn}").text for turn in range(60)][-1] == f"Re: {name} 59"
    assert (len(lines(path, "reply")), len(lines(path, "sent"))) == (3 * 61, 3 * 120)


FULL_DISK = """
import os, resource, signal
from nbagent import Agent, Recording
from nbagent.testing import ScriptedModel
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
recording = Recording("chat.jsonl", os.environ["MODE"])
agent = Agent(ScriptedModel(["Paid for. " * 500, "Later."]), recording=recording)
before, limits = open("chat.jsonl", "rb").read(), resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 100, limits[1]))
result = agent.run("Long")
assert result.text.startswith("Paid for.") and "Recording failed" in result.steps[0].text, result.steps
assert open("chat.jsonl", "rb").read() == before and recording.failure
assert agent.run("Long").spent.total_tokens == 0
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
agent.run("Short")
assert not recording.failure
"""


@posix
@pytest.mark.parametrize("mode", ["auto", "record"])
def test_a_full_disk_loses_neither_the_reply_nor_the_file_and_the_next_write_catches_up(path, clean, mode):
    path.write_bytes(clean)
    (path.parent / "full.py").write_text(FULL_DISK)
    assert command(path.parent, "full", MODE=mode).stdout == ""
    assert Agent(absent(), recording=path).run("Long").text.startswith("Paid for.")
    assert not list(path.parent.glob(".*.tmp"))


def test_a_kernel_that_is_killed_keeps_every_reply_that_it_finished(path):
    with Kernel(cwd=path.parent) as kernel:
        kernel.start(
            "import itertools\nfrom nbagent import Agent, Recording\n"
            "from nbagent.testing import ScriptedModel\n"
            "model = ScriptedModel(lambda request: 'x' * 50_000)\n"
            "agent = Agent(model, recording=Recording('chat.jsonl', 'auto'))\n"
            "for turn in itertools.count():\n    agent.run(str(turn)); print(f'<{turn}>', flush=True)"
        )
        finished = kernel.wait_for("<20>").text.count("<")
        kernel.kill()
    agent = Agent(absent(), recording=path)
    assert all(agent.run(str(turn)).text == "x" * 50_000 for turn in range(finished))
    assert record(path) == replay(path)
