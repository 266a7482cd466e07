"""Starting a run again from the answer to what it waits for."""

from __future__ import annotations

from nbagent import policy
from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.history.tree import ALREADY_ANSWERED
from nbagent.results import RunResult
from nbagent.run.run import Resumption
from nbagent.settings import Settings


def resumption(
    settings: Settings, conversation: Conversation, answer: object, previous: RunResult | None = None
) -> Resumption:
    """The opening of a run that goes on. `previous` is the pending result, if that is still at hand."""
    suspension = conversation.tree.suspension
    if suspension is None or (previous and previous.pending != suspension.pending):
        raise ConfigError(ALREADY_ANSWERED)
    if answer is None:
        raise ConfigError("resume needs an answer: True, False, Deny(reason), edited arguments, or text.")
    understood, call = policy.understood(suspension.pending, answer), suspension.call
    # After a restart the tool may not be defined yet, and the answer would be used up on nothing.
    if call.id and call.name not in settings.tools and not isinstance(understood, policy.Deny):
        raise ConfigError(
            f"The call is still pending, because there is no tool named {call.name!r} now. "
            "Define and add it, then answer again; or deny the call."
        )
    return Resumption(suspension, understood, previous)
