"""`%%agent` in terminal IPython."""

import subprocess
import sys

from tests.support.markup import assert_no_control_codes

SETUP = """
%load_ext nbagent
from nbagent import Agent
from nbagent.testing import ScriptedModel, call
"""


def terminal(tmp_path, setup, options="", typed=""):
    script = tmp_path / "session.ipy"
    script.write_text(f"{SETUP}{setup}\nget_ipython().run_cell_magic('agent', '-m agent {options}', 'Go.')\n")
    command = [sys.executable, "-X", "utf8", "-m", "IPython", "--no-term-title", str(script)]
    done = subprocess.run(command, input=typed.encode(), capture_output=True, cwd=tmp_path, timeout=120)
    assert done.returncode == 0, done
    return done.stdout.decode()


ADD = """
def add(a: int, b: int) -> int:
    print("adding")
    return a + b
agent = Agent(ScriptedModel([["Let me add.", call("add", a=2, b=3)], "It is \\x1b[2J**5**."]), tools=[add])
"""


def test_each_thing_is_written_once_with_no_escape_codes(tmp_path):
    output = terminal(tmp_path, ADD)
    *lines, usage = output.splitlines()
    assert lines[-5:] == ["Let me add.", "→ add(a=2, b=3)", "  | adding", "← 5", "It is \\x1b[2J**5**."]
    assert output.count("**5**") == 1
    assert usage.startswith("[scripted · 2 turns · 1 tool call")
    assert_no_control_codes(output)


def test_a_private_run_writes_no_arguments_or_output(tmp_path):
    assert "\n→ add(…)\n← [ok]\n" in terminal(tmp_path, ADD, "--private")


def test_a_tools_own_prompt_reaches_the_person(tmp_path):
    setup = """
def greet():
    return "Hello " + input("Your name? ")
agent = Agent(ScriptedModel([call("greet"), "done"]), tools=[greet])
"""
    assert "→ greet()\nYour name? ← Hello Ada\n" in terminal(tmp_path, setup, typed="Ada\n")


def test_a_failure_is_written_once(tmp_path):
    code = SETUP + "from nbagent.errors import AuthError\nm = ScriptedModel([AuthError('No entry')])\n"
    command = [sys.executable, "-m", "IPython", "-c", code + "%agent ask -m m Go."]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=120)
    assert done.returncode and (done.stdout + done.stderr).count("No entry") == 1
