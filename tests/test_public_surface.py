"""What earlier releases promised. Add to the files in samples/; never change what they hold.

`python -m tests.test_public_surface` adds today's names, parameters and flags to samples/surface.json.
"""

import importlib.util
import inspect
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nbagent
from nbagent import checks, events, testing
from nbagent.notebook.commands import COMMANDS
from nbagent.notebook.config import NBAgent
from nbagent.testing import ScriptedModel
from nbagent.tools import builtins
from tests.support.tools import guarded
from tests.support.validity import assert_valid_for_all_protocols

SAMPLES = Path(__file__).parent / "samples"
DOCS = "".join(page.read_text() for page in (Path(__file__).parent.parent / "docs").glob("*.md"))

# Only nbagent makes these, so their constructors are not promised.
GIVEN = ("Comparison", "Pending", "Report", "RunResult", "ToolContext", "ToolRecord", "Tool", "Turn", "Note")


def parameters(function):
    """Names in order; one that must be given ends in `!`, and one that is keyword-only starts with `*`."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        "*" * (each.kind is each.KEYWORD_ONLY) + each.name + "!" * (each.default is each.empty)
        for each in found
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and not each.name.startswith("_")
    ]


def surface():
    found = {
        f"%agent {name}": [f"*{flag}" for each in command.options for flag in each.flags]
        for name, command in COMMANDS.items()
    }
    found["%config NBAgent"] = [f"*{name}" for name in sorted(NBAgent.class_own_traits())]
    names = {module: module.__all__ for module in (nbagent, testing, checks)}
    names[builtins] = ["python", "variables", "files", "shell", "fetch", "ask_user"]
    names[events] = [kind.__name__ for kind in events.Event.__subclasses__()]
    for module, listed in names.items():
        for name in listed:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters(value) if name not in GIVEN and module is not events else []
            if inspect.isclass(value) and not issubclass(value, Exception):
                for member in dir(value):
                    if member[0] != "_" and re.search(rf"[`.]{member}\b", DOCS):
                        found[f"{path}.{member}"] = parameters(getattr(value, member))
    return found


def test_every_released_name_parameter_and_flag_is_still_there():
    now, broken = surface(), []
    for path, old in json.loads((SAMPLES / "surface.json").read_text()).items():
        new = now.get(path)
        if new is None:
            broken.append(f"{path} is gone")
            continue
        positional = [[each.strip("!") for each in listed if each[0] != "*"] for listed in (old, new)]
        if positional[1][: len(positional[0])] != positional[0]:
            broken.append(f"{path} takes its positional arguments in another order")
        broken += [
            f"{path} lost {each}" for each in old if each.strip("*!") not in [n.strip("*!") for n in new]
        ]
        broken += [f"{path} now needs {each}" for each in new if each[-1] == "!" and each not in old]
    assert broken == []


def test_every_public_name_is_promised():
    assert surface().keys() - json.loads((SAMPLES / "surface.json").read_text()).keys() == set()


@pytest.mark.slow
def test_a_program_written_for_the_first_release_runs(tmp_path):
    server = (
        ["--mcp", Path(__file__).parent / "support" / "mcp_server.py"]
        if importlib.util.find_spec("mcp")
        else []
    )
    done = subprocess.run(
        [sys.executable, SAMPLES / "program.py", *server], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "All parts ran.\n", done.stderr


def test_conversations_saved_by_the_first_release_open_whole_and_go_on(tmp_path):
    delete, deleted = guarded()
    agent = nbagent.Agent(ScriptedModel(lambda request: request.messages[-1].text), tools=[delete])
    agent.save(shutil.copy(SAMPLES / "conversations-v1.jsonl", tmp_path), auto=True)
    assert {id: each.count for id, each in agent.conversations.items()} == {
        "default": 8,
        "waiting": 2,
        "nested": 2,
        "secret": 0,
    }

    prompt, signed, result, *_ = agent.conversation.messages
    assert (prompt.text, len(prompt.images), result.results[0].handle) == ("Look at this", 1, "@result_1")
    assert (signed.provider, signed.reasoning, signed.calls[0].extra) == (
        "gemini",
        "Hm",
        {"thoughtSignature": "c2ln"},
    )
    request = agent.request("Next")
    assert request.system.startswith("Be terse.")
    assert [each.text.splitlines()[-1] for each in request.messages[1:]] == [
        "Look at this",
        "The gist.",
        "Kept",
        "Fine",
        "Next",
    ]
    assert_valid_for_all_protocols(request)

    assert agent.conversations["secret"].private
    assert agent.resume("waiting", True).text == "Deleted users"
    helper = nbagent.Agent(agent.model, tools=[delete]).as_tool("helper")
    assert agent.resume("nested", True, tools=[helper]).text == "Deleted orders"
    assert deleted == ["users", "orders"]
    agent.conversations.stop_saving()


if __name__ == "__main__":
    path = SAMPLES / "surface.json"
    promised = json.loads(path.read_text()) if path.exists() else {}
    for name, listed in surface().items():
        known = [each.strip("*!") for each in promised.get(name, [])]
        promised[name] = [
            *promised.get(name, []),
            *(each for each in listed if each.strip("*!") not in known),
        ]
    path.write_text(
        "{\n"
        + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(promised.items()))
        + "\n}\n"
    )
