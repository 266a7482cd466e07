"""Running one tool call with no model: a past one again, or one that a person wrote.

It goes through the loop's own checks, approvals, hooks and previews, on a fork that is thrown away.
"""

from __future__ import annotations

import contextlib

from nbagent import loop, policy
from nbagent.agent import Agent
from nbagent.drivers import blocking
from nbagent.errors import AgentError, ConfigError, did_you_mean
from nbagent.history.branch import PastCall
from nbagent.history.conversation import Conversation
from nbagent.messages import Message, Outcome, ToolCall
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.registry import Offered
from nbagent.results import RunResult
from nbagent.run.resuming import resumption
from nbagent.run.run import Continuation, Resumption, Run
from nbagent.settings import Settings
from nbagent.tools.definition import Tool
from nbagent.tools.toolkit import Toolkit


def available(state: KernelState) -> dict[str, Tool]:
    """The tools that can be tried: the kernel's, and the notebook's other functions."""
    tools: dict[str, Tool] = {}
    for name in dict.fromkeys([*state.tools.functions(), *state.tools.objects(), *state.tools.names]):
        with contextlib.suppress(AgentError):
            tools |= Offered(state.tools, [name]).by_name()
    with contextlib.suppress(AgentError):
        tools |= state.settings().tools.by_name()
    return tools


def attempt(state: KernelState, conversation: Conversation, call: ToolCall) -> RunResult:
    """Make the call as the conversation's next. The result has its one record, or is pending."""
    return _start(_settings(state, call.name), conversation.fork(conversation.id), call)


def again(state: KernelState, conversation: Conversation, old: PastCall) -> RunResult:
    """Make a past call where it stood, so that handles have the names that they had."""
    name = old.call.name
    settings = _settings(state, name)
    denied = policy.ruling(settings.approve, old.call) == "deny"
    if not denied and name not in state.settings().tools and _may_be_unapproved(state, old):
        settings = settings.replace(approve="ask")
    fork = conversation.fork(conversation.id)
    fork.tree.rewind(old.node.parent)
    return _start(settings, fork, old.call)


def resume(result: RunResult, answer: policy.Answer) -> RunResult:
    """Answer what such a call waits for."""
    stopped = Continuation.of(result)
    opening = resumption(stopped.settings, stopped.conversation, answer, result)
    return _drive(stopped.settings, stopped.conversation, opening)


def _settings(state: KernelState, name: str) -> Settings:
    """The kernel's settings; with the notebook's function of that name, if they have no such tool."""
    settings = state.settings()
    if name not in settings.tools:
        if name in state.tools.functions():
            state.tools.check(name)  # It says why, if the function cannot be a tool.
        if name not in (tools := available(state)):
            near = did_you_mean(name, tools) or " Run the cell that defines it."
            raise ConfigError(f"No tool named {name!r:.80}.{near} See %agent tools.")
        settings = settings.replace(tools=Toolkit([settings.tools, tools[name]]))
    if settings.tools[name].inner_agent:
        raise ConfigError(f"{name} is an agent, so running it would call a model. Use %%agent -m {name}.")
    return settings


def _may_be_unapproved(state: KernelState, old: PastCall) -> bool:
    """True if the model only guessed the tool's name, or called it under some `Agent`'s own rules."""
    if old.result.outcome is Outcome.UNKNOWN_TOOL:
        return True
    variables = (state.shell.user_ns[name] for name in state.model_variables())
    agents = (Settings.of(each) for each in variables if isinstance(each, Agent))
    return any(old.call.name in each.tools for each in agents)


def _start(settings: Settings, fork: Conversation, call: ToolCall) -> RunResult:
    fork.tree.append(Message.assistant(calls=[call]))
    return _drive(Settings.of(settings, fork, tool_choice="auto"), fork, None)


def _drive(settings: Settings, fork: Conversation, opening: Resumption | None) -> RunResult:
    # A recording would stand in for the function, or for the person's yes.
    return blocking.drive(Run(settings, fork, opening, recorded=False), loop.call_tools)
