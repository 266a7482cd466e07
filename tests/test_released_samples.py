"""Notebooks, keys and import paths of the first release. If one fails, mend the code and not the sample."""

import hashlib
import importlib
import json
import shutil
from pathlib import Path

import pytest

from tests.samples import keyed
from tests.support.offline import nbval, offline_variables

SAMPLES = Path(__file__).parent / "samples"
NOTEBOOKS = sorted(path.relative_to(SAMPLES).as_posix() for path in SAMPLES.glob("*-v1/*.ipynb"))

DOCUMENTED = {
    "nbagent.checks": "called contains equals judge",
    "nbagent.errors": "AgentError ConfigError ProviderError ToolError",
    "nbagent.events": """Asking Event Nested Notice ReasoningDelta Reply Retry RunFinished RunStarted
        TextDelta ToolFinished ToolProgress ToolStarted TurnFinished TurnStarted""",
    "nbagent.messages": "Image Message Opaque Reasoning Text ToolCall ToolResult",
    "nbagent.results": "Note Pending RunResult ToolRecord Turn Usage",
    "nbagent.testing": "ScriptedAnswers ScriptedModel call expect reply",
    "nbagent.tools.builtins": "ask_user fetch files python shell variables",
    "nbagent.cli": "main",
    "nbagent.pytest_plugin": "agent_recording",
}


@pytest.mark.parametrize("module", DOCUMENTED)
def test_a_documented_path_still_imports(module):
    imported = importlib.import_module(module)
    assert [name for name in DOCUMENTED[module].split() if not callable(getattr(imported, name, None))] == []


def test_evaluation_and_recording_keys_are_those_of_the_first_release(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert keyed.keys() == json.loads((SAMPLES / "keys-v1.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_recorded_with_the_first_release_passes_strict_nbval(tmp_path, name):
    path = SAMPLES / name
    copy = shutil.copytree(path.parent, tmp_path / "copy")
    cells = [each for each in json.loads(path.read_bytes())["cells"] if each["cell_type"] == "code"]
    status, output = nbval(copy, path.name, offline_variables(tmp_path))
    assert status == 0 and f" {len(cells)} passed" in output, output


def test_the_released_notebooks_and_their_recordings_are_untouched():
    digest = hashlib.sha256()
    for path in sorted(SAMPLES.glob("*-v1/**/*")):
        if path.suffix in (".ipynb", ".jsonl"):
            digest.update(path.read_bytes())
    assert (len(NOTEBOOKS), digest.hexdigest()[:16]) == (12, "4e17ba688e9e7285")
