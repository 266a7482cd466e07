"""The package as users get it: installed into an environment of its own, and used outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]

ROOT = Path(__file__).parent.parent

SESSION = """
%load_ext nbagent
import nbagent
from nbagent.testing import ScriptedModel, call

@nbagent.tool
def add(a: int, b: int):
    return a + b

print(nbagent.__file__)
model = ScriptedModel([call("add", a=20, b=22), lambda request: "It is " + request.messages[-1].text])
%agent ask -m model Add 20 and 22.
%agent ask Now use the default model.
"""


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("This is not a git checkout.")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_magic_works_when_installed_and_says_how_to_get_a_model(source, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    python = tmp_path / "env" / "bin" / "python"
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", source(tmp_path))
    done = subprocess.run(
        [python, "-m", "IPython", "-c", SESSION], cwd=tmp_path, capture_output=True, text=True
    )
    assert str(tmp_path / "env") in done.stdout and "It is 42" in done.stdout
    assert "pip install" in done.stdout and "%agent model" in done.stdout
    installed = tmp_path / "env" / "share" / "jupyter" / "labextensions" / "jupyter-nbagent"
    entry = json.loads((installed / "package.json").read_text())["jupyterlab"]["_build"]["load"]
    assert (installed / entry).is_file() and (installed / "schemas").is_dir()
    assert not list((tmp_path / "env").glob("lib/*/site-packages/nbagent/plugin"))
    assert "record" in run(python.with_name("nbagent"), "--help")
