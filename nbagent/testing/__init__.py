"""For testing agents and the notebooks that use them."""

from nbagent.models.scripted import ScriptedModel, call, reply

__all__ = ["ScriptedModel", "call", "reply"]
