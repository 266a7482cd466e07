import pytest

from nbagent import Agent
from nbagent.errors import ConfigError
from nbagent.testing import ScriptedModel, call
from nbagent.tools import builtins
from nbagent.tools.toolkit import Toolkit


def test_code_writing_the_shell_and_the_web_ask_first_and_nothing_else_does():
    guarded = {tool.name for tool in Toolkit(builtins.NAMES) if tool.approve}
    assert guarded == {"python", "write_file", "edit_file", "shell", "fetch", "insert_cell"}


def test_naming_a_built_in_twice_offers_it_once():
    kit = Toolkit(["files", "read_file", "python"])
    kit.add("files", "python")
    assert len(kit) == 6


def test_bad_names_and_options_are_explained():
    with pytest.raises(ConfigError, match="Did you mean 'shell'"):
        builtins.make("shel")
    with pytest.raises(ConfigError, match="timeout= must be a number above 0"):
        builtins.shell(timeout=0)
    with pytest.raises(ConfigError, match="no folder"):
        builtins.files("no/such/folder")


def test_ask_user_waits_for_the_persons_answer():
    agent = Agent(ScriptedModel([call("ask_user", question="Which year?"), "done"]), tools=["ask_user"])
    result = agent.run("Go.")
    assert result.pending.question == "Which year?"
    assert agent.resume(result, "2024").tool_calls[-1].output == "2024"
