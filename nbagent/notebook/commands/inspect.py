"""Seeing what is sent: `%agent inspect` for a request that went, and `--dry-run` for one that would."""

from __future__ import annotations

import copy
import dataclasses

from nbagent.agent import Agent
from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.history.shelf import Shelf
from nbagent.messages import ToolCall
from nbagent.models.base import Request
from nbagent.notebook import following, questions
from nbagent.notebook.display import show
from nbagent.notebook.options import Parsed
from nbagent.notebook.questions import Question
from nbagent.notebook.state import DEFAULT, State
from nbagent.render.formats import one_line, plural
from nbagent.render.request import Previous, steady_name, view
from nbagent.run import asking, composing
from nbagent.run.state import Run, provider_tool_name


def inspect(state: State, line: Parsed) -> None:
    id = line.get("conversation") or DEFAULT
    if id != DEFAULT:
        state.conversation(id, create=False)
    if id in state.conversations and state.conversations[id].private:
        return show(state.shell, f"Conversation {id!r} is private, so its requests are not shown.")
    sent = _sent(state, id)
    if not sent:
        return show(
            state.shell, f"Conversation {id!r} has sent nothing in this kernel. Try %%agent --dry-run."
        )
    first, last = min(sent), max(sent)
    chosen = sent.get(_number(line.words[0], last) if line.words else last)
    if chosen is None:
        kept = f"requests {first} to {last}" if first < last else f"only request {last}"
        raise ConfigError(f"No request {line.words[0]:.20} is kept. Conversation {id!r} has {kept}.")
    title = f"Request {chosen.number} of {last} in conversation {id!r}, to {steady_name(chosen.model)}"
    show(state.shell, *view(title, chosen.model, chosen.request, sent.get(chosen.number - 1)))


def dry_run(state: State, options: Parsed, text: str) -> None:
    """Do to a copy of the conversation what `running.ask` does to the real one, as far as the request."""
    id = options.get("conversation") or DEFAULT
    scratch = copy.copy(state)
    scratch.conversations = Shelf()
    if id in state.conversations:
        scratch.conversations.open(_with_cells(state.conversations[id]))
    question = questions.prepare(scratch, options, text)
    # Claiming on a copy leaves the cell's turn to a real question further down the same cell.
    rewinds = copy.copy(state.cells).claim() and not options.get("append")
    cell = state.cells.id if rewinds else None
    following.rewind(question.conversation, cell, afresh=bool(options.get("new")))
    sent = _sent(state, id)
    for label, agent in question.agents.items():
        request, remarks = _request(agent, question)
        title = f"Dry run, to {steady_name(agent.model)}"
        title += f" ({one_line(label)})" * (len(question.agents) > 1 and not request.private)
        previous = sent[max(sent)] if sent else None
        show(state.shell, *view(f"{title}. Nothing was sent.", agent.model, request, previous, remarks))


def _request(agent: Agent, question: Question) -> tuple[Request, list[str]]:
    """The first request of the run, and how a real run could depart from it."""
    run = Run(agent, question.conversation.fork(question.conversation.id), None)
    run.conversation.add(question.prompt)
    remarks = []
    for name in map(provider_tool_name, agent.provider_tools):
        verdict = asking.verdict(run, ToolCall("", name), guarded=True)
        run.provider_tools[name] = verdict != "deny"
        remarks += [f"{name} is offered only if you approve it."] * (verdict == "ask")
    request = composing.draft(run)
    selection = composing.select(run, composing.bounds(run, request.tools))
    request.messages = selection.messages
    if selection.dropped:
        instead = " A real run would have the summarizer stand in for them." * bool(run.summarizer)
        remarks.append(f"Left out to fit: {plural(len(selection.dropped), 'earlier message')}.{instead}")
    request, reply = composing.hooked(run, request)
    if reply:
        remarks.append("A hook answers this request, so the model would not get it.")
    return dataclasses.replace(request, private=run.settings.private), remarks


def _with_cells(conversation: Conversation) -> Conversation:
    """A fork that still knows which cell asked each question."""
    twin = conversation.fork(conversation.id)
    twin._nodes.update(conversation._nodes)
    twin._view = None
    return twin


def _sent(state: State, id: str) -> dict[int, Previous]:
    ours = [each for each in state.ledger.sent if each.conversation == id]
    return {each.number: Previous(each.number, each.model, each.request) for each in ours}


def _number(word: str, last: int) -> int:
    try:
        number = int(word)
    except ValueError:
        raise ConfigError(
            f"%agent inspect takes a request's number, such as 2, or -2 from the end, not {word!r:.40}."
        ) from None
    return number if number >= 0 else last + 1 + number
