"""Running one tool call with no model: a recorded one again, or one that a person wrote.

It goes through the loop's own checks, approvals, hooks and previews, on a fork that is thrown away.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from nbagent.agent import Agent
from nbagent.drivers import blocking
from nbagent.errors import AgentError, ConfigError, did_you_mean
from nbagent.history.conversation import Conversation
from nbagent.loop import loop
from nbagent.messages import Message, ToolCall, ToolResult
from nbagent.notebook.registry import Offered
from nbagent.notebook.state import State
from nbagent.results import RunResult
from nbagent.run import approvals
from nbagent.run.calling import answer_calls
from nbagent.run.state import Run
from nbagent.run.steps import Steps
from nbagent.tools.definition import Tool
from nbagent.tools.toolkit import Toolkit


@dataclass(frozen=True, slots=True)
class Recorded:
    """A call and its result. `number` counts the branch's calls from 1; `after` is the node before it."""

    number: int
    call: ToolCall
    result: ToolResult
    after: int | None


def recorded(conversation: Conversation) -> list[Recorded]:
    """The answered calls of the current branch, oldest first."""
    found: list[Recorded] = []
    calls: dict[str, ToolCall] = {}
    for node in conversation._branch():
        calls.update((call.id, call) for call in node.message.calls)
        for result in node.message.results:
            found.append(Recorded(len(found) + 1, calls[result.call_id], result, node.parent))
    return found


def available(state: State) -> dict[str, Tool]:
    """The tools that can be tried: the kernel agent's, and the notebook's other functions."""
    tools: dict[str, Tool] = {}
    for name in dict.fromkeys([*state.tools.functions(), *state.tools.names]):
        with contextlib.suppress(AgentError):
            tools |= Offered(state.tools, [name]).by_name()
    with contextlib.suppress(AgentError):
        tools |= state.agent().tools.by_name()
    return tools


def attempt(state: State, conversation: Conversation, call: ToolCall) -> RunResult:
    """Make the call as the conversation's next. The result has its one record, or is pending."""
    return _start(_agent(state, call.name), conversation.fork(conversation.id), call)


def again(state: State, conversation: Conversation, old: Recorded) -> RunResult:
    """Make a recorded call where it stood, so that handles have the names that they had."""
    name = old.call.name
    agent = _agent(state, name)
    denied = approvals.ruling(agent.approve, old.call) == "deny"
    if not denied and name not in state.agent().tools and _is_doubtful(state, old):
        agent.approve = "ask"
    fork = conversation.fork(conversation.id)
    fork._move(old.after)
    return _start(agent, fork, old.call)


def resume(result: RunResult, answer: approvals.Answer) -> RunResult:
    """Answer what a trial waits for."""
    return _drive(result._continuation.settings._restart(result, answer, {}))


def _agent(state: State, name: str) -> Agent:
    """The kernel's agent; with the notebook's function of that name, if it has no such tool."""
    agent = state.agent()
    if name not in agent.tools:
        if name in state.tools.functions():
            state.tools.check(name)  # It says why, if the function cannot be a tool.
        if name not in (tools := available(state)):
            near = did_you_mean(name, tools) or " Run the cell that defines it."
            raise ConfigError(f"No tool named {name!r:.80}.{near} See %agent tools.")
        agent.tools = Toolkit([agent.tools, tools[name]])
    if agent.tools[name]._agent:
        raise ConfigError(f"{name} is an agent, so running it would call a model. Use %%agent -m {name}.")
    return agent


def _is_doubtful(state: State, old: Recorded) -> bool:
    """Whether the model may never have had leave: it guessed the name, or an `Agent` had its own rules."""
    variables = (state.shell.user_ns[name] for name in state.model_variables())
    agents = (each._with({}) for each in variables if isinstance(each, Agent))
    return old.result.text.startswith("No tool named") or any(old.call.name in each.tools for each in agents)


def _start(agent: Agent, fork: Conversation, call: ToolCall) -> RunResult:
    fork._append(Message.assistant(calls=[call]))
    return _drive(Run(agent._for(fork, {"tool_choice": "auto"}), fork, None))


def _drive(run: Run) -> RunResult:
    def body() -> Steps[None]:
        yield from answer_calls(run, loop)
        run.result.status = "done"

    # A recording would stand in for the function, or for the person's yes.
    run.settings.recording = None
    return blocking.drive(run, body())
