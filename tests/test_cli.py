"""`nbagent record`, and strict nbval on what it saves."""

import codecs
import json
import os
import shutil
import signal
import subprocess
import sys

import nbformat
import pytest

from nbagent.cli import main
from tests.support.recordings import command, lines, write_notebook
from tests.support.server import Server, chat

pytestmark = pytest.mark.slow

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a pty and signals")

TOOLS = """import datetime, os
from nbagent import Agent, tool

@tool
def add(a: int, b: int):
    return f"{a + b} (at {datetime.datetime.now()}, job {os.getpid()}, by {object()})"

@tool(approve=True)
def send():
    return "sent"
"""
SCRIPTED = """%load_ext nbagent
%agent recording chat.jsonl
import os
from nbagent.testing import ScriptedModel, call
mine = ScriptedModel(lambda request: os.environ.get("SAYS", "First"), name="mine")
other = ScriptedModel(lambda request: "Other", name="other")
%agent model mine"""


def record(folder, *arguments, **options):
    return command(folder, "nbagent", "record", *arguments, **options)


def said(folder):
    return [each["message"]["parts"][0]["text"] for each in lines(folder / "chat.jsonl", "reply")]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A course notebook, recorded from a server that has gone since."""
    folder = tmp_path_factory.mktemp("course")
    # Another environment's kernel of the same name must not be the one that runs.
    spec = folder / "data" / "kernels" / "python3"
    spec.mkdir(parents=True)
    (spec / "kernel.json").write_text(
        json.dumps({"argv": ["false"], "display_name": "", "language": "python"})
    )
    replies = (
        chat(calls=[("add", {"a": 2, "b": 3})]),
        chat("It is 5."),
        chat(calls=[("send", {})]),
        chat("Sent."),
    )
    with Server(*replies, chat("Hello.")) as server:
        path = write_notebook(
            folder / "course.ipynb",
            f"%load_ext nbagent\n%agent model openai:m --base-url {server.url}/v1\n"
            r'%agent recording recordings/chat.jsonl --scrub "job \d+"',
            TOOLS,
            "%%agent\nWhat is 2+3?",
            "%%agent\nSend it.",
            "%agent approve",
            f"print('Before')\nAgent('openai:m', base_url='{server.url}/v1').run('Hi')",
            "import ipywidgets\nipywidgets.IntSlider()",
            "# NBVAL_SKIP\nraise SystemExit",
            "# NBVAL_RAISES_EXCEPTION\n1 / 0",
            "%agent usage",
            "%agent recording prune",
        )
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
        outcome = record(folder.parent, path, JUPYTER_PATH=str(folder / "data"))
    assert outcome.returncode == 0, outcome.stdout
    assert outcome.stdout.endswith("0 replayed, 5 recorded. Left pending, for want of an answer: cell 4.\n")
    return folder


@pytest.fixture
def course(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "course")


def test_a_recorded_notebook_passes_strict_nbval_with_no_server_and_no_set_up(course):
    before = (course / "recordings" / "chat.jsonl").read_bytes()
    outcome = command(course, "pytest", "--nbval")
    assert "10 passed, 1 skipped" in outcome.stdout, outcome.stdout
    assert (course / "recordings" / "chat.jsonl").read_bytes() == before


def test_the_saved_notebook_is_valid_and_holds_nothing_volatile(course):
    notebook = nbformat.read(course / "course.ipynb", 4)
    nbformat.validate(notebook)
    assert [cell.execution_count for cell in notebook.cells] == [1, 2, 3, 4, 5, 6, 7, None, 8, 9, 10]
    assert not any(cell.metadata for cell in notebook.cells)
    assert all(output.get("data", True) for cell in notebook.cells for output in cell.outputs)
    assert "model_id" not in json.dumps(notebook)


@pytest.mark.parametrize(
    ("file", "old", "new", "shown"),
    [
        (
            "course.ipynb",
            "{a + b}",
            "{a * b}",
            [
                "has no reply for the prompt 'What is 2+3?'",
                "- result of add: 5 (at <time>, <scrubbed>",
                "+ result of add: 6 (at <time>, <scrubbed>",
                "To record again, run: nbagent record course.ipynb",
            ],
        ),
        ("course.ipynb", "→ add(a=2, b=3)", "→ add(a=2, b=4)", ["mismatch 'text/plain'"]),
        ("course.ipynb", "← 5 (at", "← 7 (at", ["mismatch 'text/plain'"]),
        ("recordings/chat.jsonl", "It is 5.", "It is 50.", ["mismatch 'text/plain'"]),
    ],
    ids=["tool", "saved argument", "saved result", "answer"],
)
def test_nbval_fails_when_a_result_an_argument_or_the_answer_changes(course, file, old, new, shown):
    (course / file).write_text((course / file).read_text("utf-8").replace(old, new), "utf-8")
    output = command(course, "pytest", "--nbval", "-x").stdout
    assert "1 failed, 2 passed" in output
    assert all(each in output for each in shown), output


def test_recording_again_reuses_what_matches_takes_a_new_model_and_prunes(tmp_path):
    write_notebook(tmp_path / "a.ipynb", SCRIPTED, "%agent ask Kept", "%agent ask Dropped")
    record(tmp_path, "a.ipynb")
    write_notebook(tmp_path / "a.ipynb", SCRIPTED, "%agent ask Kept", "%agent ask -m other New")
    output = record(tmp_path, "a.ipynb", SAYS="Second").stdout
    assert output == "a.ipynb: 1 replayed, 1 recorded.\nchat.jsonl: 1 unused pruned.\n"
    assert said(tmp_path) == ["First", "Other"]


def test_a_shared_file_is_pruned_only_once_every_notebook_has_run_cleanly(tmp_path):
    write_notebook(tmp_path / "a.ipynb", SCRIPTED, "%agent ask A", "%agent ask Stale")
    write_notebook(
        tmp_path / "b.ipynb", SCRIPTED, "%agent ask A", "assert 'FAIL' not in os.environ", "%agent ask B"
    )
    assert record(tmp_path, ".").returncode == 0
    write_notebook(tmp_path / "a.ipynb", SCRIPTED, "%agent ask A")
    assert "not pruned: it is also for b.ipynb" in record(tmp_path, "a.ipynb").stdout

    whole = (tmp_path / "b.ipynb").read_bytes()
    failed = record(tmp_path, "b.ipynb", "a.ipynb", FAIL="1")
    assert failed.returncode == 1
    assert "b.ipynb was left as it was. Cell 3 (assert 'FAIL' not in os.environ) failed:" in failed.stdout
    assert "AssertionError" in failed.stdout
    assert "a.ipynb: 1 replayed" in failed.stdout
    assert ((tmp_path / "b.ipynb").read_bytes(), len(said(tmp_path))) == (whole, 3)

    assert "b.ipynb: 1 replayed, 1 recorded" in record(tmp_path, "--fresh", ".", SAYS="Second").stdout
    assert said(tmp_path) == ["Second", "Second"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import os; os._exit(1)", "Cell 1 (import os; os._exit(1)) ended the kernel"),
        ("%load_ext nbagent\n%agent nonsense", "has no command 'nonsense'"),
        ("open('a.ipynb', 'a').write(' ')", "was changed while it ran"),
        (f"{SCRIPTED}\n%agent recording a.ipynb/chat.jsonl\n%agent ask Hi", "Cannot write"),
    ],
    ids=["dead kernel", "usage error", "saved meanwhile", "recording not written"],
)
def test_a_notebook_that_cannot_finish_is_left_as_it_was(tmp_path, source, message):
    before = write_notebook(tmp_path / "a.ipynb", source).read_bytes()
    outcome = record(tmp_path, "a.ipynb")
    assert (outcome.returncode, (tmp_path / "a.ipynb").read_bytes().strip()) == (1, before.strip())
    assert message in outcome.stdout


ODD_CELL = nbformat.writes(nbformat.v4.new_notebook(cells=[nbformat.v4.new_raw_cell()])).replace(
    "raw", "Code"
)


@pytest.mark.parametrize("text", [None, "", "[1]", '{"nbformat": 4}', "print(1)", ODD_CELL])
def test_what_is_not_a_notebook_is_refused_before_anything_runs(tmp_path, capsys, text):
    good = write_notebook(tmp_path / "good.ipynb", "open('ran', 'w')")
    if text is not None:
        (tmp_path / "bad.ipynb").write_text(text)
    assert main(["record", str(good), str(tmp_path / "bad.ipynb")]) == 2
    assert "bad.ipynb" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_a_kernel_that_is_not_installed_is_named(tmp_path):
    write_notebook(tmp_path / "a.ipynb", "1")
    assert "no kernel named 'elsewhere'" in record(tmp_path, "--kernel", "elsewhere", "a.ipynb").stdout


@posix
def test_approvals_are_asked_at_the_terminal_and_replayed_under_nbval(tmp_path):
    script = "mine = ScriptedModel([call('send'), 'Done.'])"
    path = write_notebook(tmp_path / "a.ipynb", SCRIPTED, TOOLS, script, "%%agent\nSend it.")
    keyboard, terminal = os.openpty()
    try:
        os.write(keyboard, b"n not today\n")
        assert "Run send()?" in record(tmp_path, path, stdin=terminal).stdout
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert "Their reason: not today" in path.read_text("utf-8")
    assert "4 passed" in command(tmp_path, "pytest", "--nbval").stdout


@posix
def test_an_interrupt_keeps_the_replies_and_the_notebook_and_ends_the_kernel(tmp_path):
    os.mkfifo(tmp_path / "pid")
    wait = "import pathlib, time; pathlib.Path('pid').write_text(str(os.getpid())); time.sleep(200)"
    before = write_notebook(tmp_path / "a.ipynb", SCRIPTED, "%agent ask Hi", wait).read_bytes()
    process = subprocess.Popen(
        [sys.executable, "-m", "nbagent", "record", "a.ipynb"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    kernel = int((tmp_path / "pid").read_text())
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].strip().startswith(b"Interrupted.")
    assert (process.returncode, said(tmp_path), (tmp_path / "a.ipynb").read_bytes()) == (
        130,
        ["First"],
        before,
    )
    with pytest.raises(ProcessLookupError):
        os.kill(kernel, 0)
