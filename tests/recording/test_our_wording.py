"""What nbagent adds or rewords for a model's benefit fails no recording and no transcript."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

from nbagent import Agent, Hooks, LocalModel, Message, Recording, ReplayError, TextTools, ToolContext, tool
from nbagent.history.summary import transcript as summarizers_transcript
from nbagent.models.catalog import resolve
from nbagent.render.html import trace
from nbagent.render.text import transcript
from nbagent.testing import ScriptedModel, call
from nbagent.tools import builtins
from tests.support.offline import nbval, offline_variables
from tests.support.recordings import absent
from tests.support.tools import echo
from tests.support.validity import CHECKS, assert_valid_for_all_protocols

SAMPLES = Path(__file__).parents[1] / "samples"
HINT = "Rows went from 3,000 to 1,996."


def cleaner(hint):
    def clean(context: ToolContext):
        context.add_for_model(hint)
        return "Cleaned"

    return clean


def hinted(role, text, hint):
    return dataclasses.replace(getattr(Message, role)(text), addition=hint)


def test_an_addition_to_a_result_a_prompt_or_the_system_message_is_outside_the_match(path):
    def run(model, mode, hint):
        def add_system(request):
            return dataclasses.replace(request, messages=[hinted("system", "", hint), *request.messages])

        hooks = Hooks(before_request=add_system) if hint else None
        agent = Agent(model, tools=[cleaner(hint)], hooks=hooks, recording=Recording(path, mode))
        return agent.run(hinted("user", "Go", hint))

    before, after = run(echo(call("clean")), "record", ""), run(absent(), "replay", HINT)
    assert transcript(after) == transcript(before) == "→ clean()\n← Cleaned\nCleaned"
    assert HINT in trace(after) and HINT not in trace(before)


@pytest.mark.parametrize("model", [*CHECKS, LocalModel(), TextTools(resolve("ollama:m"))])
def test_every_kind_of_model_is_sent_the_additions(model):
    agent = Agent(echo(call("clean")), tools=[cleaner("Of the result.")])
    agent.ask(hinted("user", "Go", "Of the prompt."))
    request = agent.request("Next")
    request.messages.insert(0, hinted("system", "Rules", "Of the system."))
    sent = json.dumps((resolve(model) if isinstance(model, str) else model).wire(request))
    assert [sent.count(f"Of the {each}.") for each in ("result", "prompt", "system")] == [1, 1, 1]
    assert_valid_for_all_protocols(request)


def test_an_addition_is_saved_and_changes_neither_trimming_nor_a_summary(tmp_path):
    plain, added = (Agent(echo(call("clean")), tools=[cleaner(hint)]) for hint in ("", HINT * 50))
    for agent in (plain, added):
        agent.ask("Go")
    assert len(added.request("Next", max_chars=200).messages) == 5
    assert summarizers_transcript(added.conversation.messages) == summarizers_transcript(
        plain.conversation.messages
    )
    added.save(tmp_path / "chat.jsonl")
    plain.load(tmp_path / "chat.jsonl")
    assert plain.conversation.messages[2].addition == HINT * 50


def test_a_hook_that_replaces_a_result_takes_its_addition_too():
    hooks = Hooks(after_tool=lambda record, context: "Hidden")
    result = Agent(echo(call("clean")), tools=[cleaner(HINT)], hooks=hooks).run("Go")
    assert [each.as_sent().text for each in result.messages if each.role == "tool"] == ["Hidden"]


def test_a_built_in_is_matched_by_its_name_and_any_other_tool_by_its_words(path):
    def run(model, mode, *tools):
        return Agent(model, tools=tools, recording=Recording(path, mode)).run("Hi").text

    def own(description, name="own"):
        return tool(lambda: 1, name=name, description=description)

    run(ScriptedModel(["Hello"]), "record", builtins.shell(timeout=5), own("Old."))
    assert run(absent(), "replay", builtins.shell(timeout=9), own("Old.")) == "Hello"
    with pytest.raises(
        ReplayError, match=r"- tool own description: Old.\n\+ tool own description: New"
    ) as missed:
        run(absent(), "replay", builtins.shell(timeout=9), own("New."))
    assert "stopped after" not in str(missed.value)
    in_the_users_words = dataclasses.replace(builtins.shell(), description="Mine.")
    for other in (in_the_users_words, own("Mine.", "shell"), builtins.fetch()):
        with pytest.raises(ReplayError):
            run(absent(), "replay", other, own("Old."))


REWORDED = """
import os
if "PYTEST_CURRENT_TEST" in os.environ:  # In the kernel.
    from nbagent.tools import definition

    def reworded(function, built_in=definition.built_in, **options):
        open(os.environ["REWORDED"], "w").close()
        return built_in(function, **{**options, "description": "In better words."})

    definition.built_in = reworded
"""


@pytest.mark.slow
def test_a_released_tutorial_passes_after_its_built_ins_are_reworded(tmp_path):
    copy = shutil.copytree(SAMPLES / "tutorials-v1", tmp_path / "copy")
    variables = {**offline_variables(tmp_path), "REWORDED": str(tmp_path / "reworded")}
    with (tmp_path / "sitecustomize.py").open("a") as file:
        file.write(REWORDED)
    status, output = nbval(copy, "08-skills-and-mcp.ipynb", variables)
    assert status == 0 and (tmp_path / "reworded").exists(), output
