"""The subcommands that show, change and store conversations."""

from __future__ import annotations

from collections import Counter

from nbagent.agent import compacting
from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.history.records import Node
from nbagent.history.shelf import holds
from nbagent.notebook import following, running
from nbagent.notebook.display import show
from nbagent.notebook.options import Parsed
from nbagent.notebook.state import State
from nbagent.render import elements, formats
from nbagent.render.formats import plural
from nbagent.run import composing
from nbagent.run.state import Run

HEADERS = ("Turn", "After", "Prompt", "Calls", "Answer", "Where")
_CHARS = 60
_MOST_ROWS = 500


def history(state: State, line: Parsed) -> None:
    conversation = _chosen(state, line)
    table = rows(state, conversation)
    lines = [
        f"Conversation {conversation.id!r}: {plural(conversation.count, 'message')} on the current branch."
    ]
    if conversation.pending:
        lines.append(f"It waits on a call to {conversation.pending.name}.")
    if len(table) > _MOST_ROWS:
        lines.append(f"The first {len(table) - _MOST_ROWS} turns are not listed.")
    if others := [each for each in state.conversations.values() if each is not conversation and each._nodes]:
        lines.append(
            "Others: " + ", ".join(f"{each.id} ({plural(each.count, 'message')})" for each in others)
        )
    text, html, table = "\n".join(lines), "".join(map(elements.remark, lines)), table[-_MOST_ROWS:]
    if table:
        text, html = f"{text}\n{formats.text_table(HEADERS, table)}", html + elements.table(HEADERS, table)
    show(state.shell, text, html)


def rows(state: State, conversation: Conversation) -> list[tuple[str, ...]]:
    """A row for each turn of every branch. `After` is the turn that it followed."""
    turns: dict[int, list[Node]] = {}
    for node in conversation._nodes.values():
        if node.turn not in conversation._dropped:
            turns.setdefault(node.turn, []).append(node)
    numbers = {turn: str(number) for number, turn in enumerate(turns, 1)}
    places = _places(state, conversation)

    def row(nodes: list[Node]) -> tuple[str, ...]:
        prompt, last = nodes[0], nodes[-1]
        parent = prompt.parent
        while parent is not None and conversation._nodes[parent].turn not in numbers:
            parent = conversation._nodes[parent].parent
        calls = Counter(call.name for node in nodes for call in node.message.calls)
        texts = [
            following.label(prompt, _CHARS),
            following.label(last, _CHARS) * (last.message.role == "assistant"),
        ]
        asked, answered = ["(private)"] * 2 if conversation.private else texts
        return (
            numbers[prompt.turn],
            "" if parent is None else numbers[conversation._nodes[parent].turn],
            asked,
            ", ".join(name + f" ×{count}" * (count > 1) for name, count in calls.items()),
            answered,
            places.get(prompt.turn, "set aside"),
        )

    return [row(nodes) for nodes in turns.values()]


def _places(state: State, conversation: Conversation) -> dict[int, str]:
    """For each turn of the current branch, how much of it the next request would hold."""
    run = Run(state.agent()._for(conversation, {"state": None}), conversation, None)
    selection = composing.select(run, composing.bounds(run, composing.draft(run).tools))
    sent = set(map(id, selection.messages))
    found: dict[int, set[str]] = {}
    for index, node in enumerate(conversation._branch()):
        gone = "summarised" if index < selection.summarised else "trimmed"
        found.setdefault(node.turn, set()).add("in context" if id(node.message) in sent else gone)
    return {turn: f"partly {max(kinds)}" if len(kinds) > 1 else max(kinds) for turn, kinds in found.items()}


def undo(state: State, line: Parsed) -> None:
    conversation = _chosen(state, line)
    last = conversation._prompts()[-1:]
    undone = conversation.undo()
    show(
        state.shell,
        f"Set aside {following.names(conversation, last)}." if undone else "There is nothing to undo.",
    )


def fork(state: State, line: Parsed) -> None:
    conversation, name = _chosen(state, line), line.words[0]
    if name == conversation.id:
        raise ConfigError(f"A fork needs a name of its own, not {name!r}.")
    present = state.conversations.get(name)
    # Running the cell again keeps what was said in the fork since.
    if not (present and present._nodes and holds(present, conversation)):
        state.conversations.open(conversation.fork(name))
    kept = f" The earlier {name!r} is kept as {present.id!r}." if present and present.id != name else ""
    show(state.shell, f"Forked {conversation.id!r} as {name!r}. Use it with -c {name}.{kept}")


def compact(state: State, line: Parsed) -> None:
    conversation = _chosen(state, line)
    overrides = {"summarizer": state.summarizer(line.get("model")[-1])} if line.get("model") else {}
    run = Run(state.agent()._for(conversation, overrides), conversation, None)
    running.show(state, run, whole_cell=state.cells.is_one_line, body=compacting(run))


def reset(state: State, line: Parsed) -> None:
    chosen = (
        list(state.conversations.values())
        if line.get("all")
        else [state.conversation(line.get("conversation"))]
    )
    for conversation in chosen:
        state.reset(conversation)
    show(
        state.shell,
        "Every conversation is reset." if line.get("all") else f"Conversation {chosen[0].id!r} is reset.",
    )


def save(state: State, line: Parsed) -> None:
    name = state.filled(line.words[0])
    if line.get("auto"):
        report = _report(state, *state.conversations.save_automatically(name))
        text = f"Saving to {name} after each step."
        # What was resumed depends on earlier runs of the notebook, so nbval does not compare it.
        show(state.shell, text, "".join(map(elements.remark, [text, *report])), "\n".join([text, *report]))
    else:
        state.conversations.save(name)
        count = sum(bool(each._nodes) for each in state.conversations.values())
        show(state.shell, f"Saved {plural(count, 'conversation')} to {name}.")


def load(state: State, line: Parsed) -> None:
    name = state.filled(line.words[0])
    report = _report(state, *state.conversations.load(name))
    show(state.shell, "\n".join(report) or f"{name} holds no messages.")


def _report(state: State, loaded: list[Conversation], renamed: list[Conversation]) -> list[str]:
    lines = []
    tools = state.agent().tools.by_name()
    for conversation in [each for each in loaded if each._nodes]:
        state.ledger.forget_requests(conversation.id)
        lines.append(f"Loaded {conversation.id!r}: {plural(conversation.count, 'message')}.")
        handles, missing = composing.gone(conversation, tools)
        if handles:
            lines.append(f"These handles are gone, since objects are not saved: {', '.join(handles)}.")
        if missing:
            lines.append(f"These tools are gone until their cells run again: {', '.join(missing)}.")
        if pending := conversation.pending:
            what = pending.name if conversation.private else pending.question
            verb = "approve" if pending.kind == "approval" else "answer"
            lines.append(f"Pending: {what} Use %agent {verb} or %agent deny.")
    return lines + [f"The conversation that had that name is kept as {each.id!r}." for each in renamed]


def _chosen(state: State, line: Parsed) -> Conversation:
    return state.conversation(line.get("conversation"), create=False)
