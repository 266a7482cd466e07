"""Models, tools and notebooks for the tests of recordings."""

import json
import os
import subprocess
import sys

import nbformat

from nbagent.testing import ScriptedModel, call


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def adding(name="scripted", **options):
    """Calls `add`, and then tells its result."""

    def answer(request):
        last = request.messages[-1]
        return f"It is {last.text}." if last.role == "tool" else call("add", a=2, b=3)

    return ScriptedModel(answer, name=name, **options)


def echo(request):
    return f"Re: {request.messages[-1].text}"


def absent(name="scripted", **options):
    """A model that fails the test if it is asked."""
    return ScriptedModel(lambda request: AssertionError("The model was called."), name=name, **options)


def lines(path, kind):
    records = map(json.loads, path.read_bytes().splitlines())
    return [each for each in records if each.get("kind") == kind]


def write_notebook(path, *sources):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, path)
    return path


def command(folder, module, *arguments, stdin=subprocess.DEVNULL, **env):
    """Run `python -m module` as a user would: outside any test. Both streams are in `stdout`."""
    outside = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=folder,
        env={**outside, **env},
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=240,
    )
