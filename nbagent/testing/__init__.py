"""For testing agents and the notebooks that use them. The pytest plugin adds `agent_recording`."""

from nbagent.models.scripted import ScriptedModel, call, reply
from nbagent.testing.answers import ScriptedAnswers
from nbagent.testing.expecting import expect

__all__ = ["ScriptedAnswers", "ScriptedModel", "call", "expect", "reply"]
