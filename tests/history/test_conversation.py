import copy

import pytest

from nbagent import Agent, ConfigError, Conversation, Message, ToolResult
from nbagent.testing import ScriptedModel
from tests.support.validity import assert_valid_for_all_protocols


def texts(conversation):
    return [message.text for message in conversation.messages]


def test_messages_can_be_added_by_hand_and_given_to_a_new_agent():
    conversation = Conversation("notes")
    conversation.add("user", "My name is on the form.")
    conversation.add(Message.assistant("Noted."))
    model = ScriptedModel(["On the form."])
    Agent(model, conversation=conversation).ask("Where is my name?")
    assert (conversation.id, conversation.count, len(model.requests[0].messages)) == ("notes", 4, 3)


def test_a_conversation_that_opens_with_the_assistant_is_still_valid():
    agent = Agent(ScriptedModel([]), conversation=Conversation("c", [Message.assistant("Welcome!")]))
    assert_valid_for_all_protocols(agent.request("Hi"))


def test_a_result_without_its_call_is_refused():
    with pytest.raises(ConfigError, match="Add the call first"):
        Conversation().add(Message.tool(ToolResult("a", "f", "1")))


def test_undo_and_fork_leave_the_other_branch_alone():
    agent = Agent(ScriptedModel([*"123"]))
    agent.ask("a")
    agent.ask("b")
    twin = agent.conversation.fork("twin")
    assert agent.conversation.undo()
    agent.ask("c", conversation=twin)
    assert (texts(agent.conversation), texts(agent.conversations["twin"])) == ([*"a1"], [*"a1b2c3"])
    assert [agent.conversation.undo(), agent.conversation.undo()] == [True, False]


def test_a_conversations_own_system_prompt_wins_over_the_agents_but_not_a_runs():
    agent = Agent(ScriptedModel([]), system="Agent")
    agent.conversation.system = "Conversation"
    assert [agent.request("x").system, agent.request("x", system="Run").system] == ["Conversation", "Run"]


def test_what_is_not_an_id_or_a_message_is_refused():
    with pytest.raises(ConfigError, match="give messages="):
        Conversation([Message.user("Hi")])
    with pytest.raises(ConfigError, match="not a dict"):
        Conversation().add({"role": "user", "content": "Hi"})


def test_a_copy_goes_its_own_way():
    original = Conversation("a", [Message.user("Hi"), Message.assistant("Hello")])
    twin = copy.copy(original)
    twin.id, twin.system = "b", "Be terse."
    original.reset()
    assert (original.id, original.system, twin.count) == ("a", None, 2)
