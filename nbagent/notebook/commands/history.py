"""The subcommands that show, change and store conversations."""

from __future__ import annotations

from nbagent import loop
from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.messages import Json
from nbagent.notebook.commands.conversing import show_run
from nbagent.notebook.display.static import show, show_more
from nbagent.notebook.history import places
from nbagent.notebook.history.entries import Entry, as_metadata
from nbagent.notebook.kernel import DEFAULT, KernelState
from nbagent.notebook.options import Parsed
from nbagent.notebook.overview import HISTORY_HEADERS, history_rows
from nbagent.render import elements, formats
from nbagent.run.request import gone
from nbagent.run.run import Run
from nbagent.settings import Settings
from nbagent.wording import plural

_MOST_ROWS = 500


def history(state: KernelState, line: Parsed) -> None:
    conversation = _chosen(state, line)
    table = history_rows(state, conversation)
    lines = [
        f"Conversation {conversation.id!r}: {plural(conversation.count, 'message')} on the current branch."
    ]
    if conversation.pending:
        lines.append(f"It waits on a call to {conversation.pending.name}.")
    if len(table) > _MOST_ROWS:
        lines.append(f"The first {len(table) - _MOST_ROWS} turns are not listed.")
    others = [each for each in state.conversations.values() if each is not conversation and each.tree.size]
    if others:
        sizes = (f"{each.id} ({plural(each.count, 'message')})" for each in others)
        lines.append(f"Others: {', '.join(sizes)}")
    text, html = "\n".join(lines), "".join(map(elements.remark, lines))
    if listed := table[-_MOST_ROWS:]:
        text += "\n" + formats.text_table(HISTORY_HEADERS, listed)
        html += elements.table(HISTORY_HEADERS, listed)
    show(state.shell, text, html)


def undo(state: KernelState, line: Parsed) -> None:
    id, displaced = line.get("conversation") or DEFAULT, state.displaced
    if line.get("variables") and (left := displaced.left_in(id)):
        heading = f"For the {'turns' if left[1:] else 'turn'} just set aside:"
        return show(state.shell, _restored(state.conversation(id), heading, displaced.restore(left)))
    # It takes back the latest turn, wherever this cell stands. After a restart, that is the last on screen.
    if not (id in state.conversations and state.conversations[id].count):
        state.placing.follow_cells(id, whole=True)
    conversation = state.conversation(id, create=False)
    conversation.tree.give_keys()
    state.placing.log.note_taken_back(conversation)
    last = conversation.tree.branch().prompts()[-1:]
    if not conversation.undo():
        return show(state.shell, "There is nothing to undo.")
    metadata = state.placing.note_undo(conversation, last[0].cell)
    text, key = f"Set aside {places.names(conversation, last)}.", str(last[0].key)
    displaced.undone.add(key)
    if line.get("variables"):
        show(state.shell, _restored(conversation, text, displaced.restore([key])), **metadata)
    elif (effects := displaced.of(key)) and effects.harmed:
        displaced.just_undone.append(key)
        names = "variables" if conversation.private else ", ".join(effects.harmed)
        hint = f"Its changes to {names} stay. To take those back too, run %agent undo --variables now."
        show_more(state.shell, text, f"{text}\n{hint}", **metadata)
    else:
        show(state.shell, text, **metadata)


def _restored(conversation: Conversation, heading: str, outcome: dict[str, list[str]]) -> str:
    """A private conversation's variables are only counted."""
    lines = [
        f"{title}: {plural(len(names), 'variable') if conversation.private else ', '.join(names)}."
        for title, names in outcome.items()
    ]
    return "\n".join([heading, *(lines or ["In this kernel, no code of that turn has changed a variable."])])


def fork(state: KernelState, line: Parsed) -> None:
    conversation, name = _chosen(state, line), line.words[0]
    if name == conversation.id:
        raise ConfigError(f"A fork needs a name of its own, not {name!r}.")
    present = state.conversations.get(name)
    conversation.tree.give_keys()
    mark = state.placing.log.chain_above(conversation.id) or 0
    entry = state.placing.new_start(conversation.fork(name), replaces=False, mark=mark)
    # Running the cell again keeps what was said in the fork since.
    if not (present and present.tree.size and present.tree.holds(conversation.tree)):
        state.conversations.open(conversation.fork(name))
    kept = f" The earlier {name!r} is kept as {present.id!r}." if present and present.id != name else ""
    show(
        state.shell,
        f"Forked {conversation.id!r} as {name!r}. Use it with -c {name}.{kept}",
        **_entered(state, [entry]),
    )


def compact(state: KernelState, line: Parsed) -> None:
    conversation = _chosen(state, line)
    overrides = {"summarizer": state.summarizer(line.get("model")[-1])} if line.get("model") else {}
    run = Run(Settings.of(state.settings(), conversation, **overrides), conversation)
    show_run(state, run, whole_cell=state.cells.is_one_line, body=loop.compact)


def reset(state: KernelState, line: Parsed) -> None:
    if line.get("all"):
        ids = dict.fromkeys([*state.conversations, *state.placing.log.keys_on_screen()])
        chosen, text = list(map(state.conversations.open, ids)), "Every conversation is reset."
    else:
        chosen = [state.conversation(line.get("conversation"))]
        text = f"Conversation {chosen[0].id!r} is reset."
    doubts = [
        note.text for each in chosen for note in state.remarks.get(each.id, ()) if note.kind == "warning"
    ]
    for conversation in chosen:
        state.reset(conversation)
    metadata = _entered(state, [state.placing.new_start(each, replaces=True) for each in chosen])
    if doubts:
        return show_more(state.shell, text, "\n".join([text, *doubts]), **metadata)
    show(state.shell, text, **metadata)


def save(state: KernelState, line: Parsed) -> None:
    name = state.filled(line.words[0])
    if line.get("auto"):
        report = _report(state, *state.conversations.save_automatically(name))
        text = f"Saving to {name} after each step."
        # What was resumed depends on earlier runs of the notebook, so nbval does not compare it.
        show_more(state.shell, text, "\n".join([text, *report]))
    else:
        for id in state.placing.log.keys_on_screen():
            state.placing.follow_cells(id)
        state.conversations.save(name)
        count = sum(bool(each.tree.size) for each in state.conversations.values())
        show(state.shell, f"Saved {plural(count, 'conversation')} to {name}.")


def load(state: KernelState, line: Parsed) -> None:
    name = state.filled(line.words[0])
    loaded, renamed = state.conversations.load(name)
    report = _report(state, loaded, renamed)
    metadata = _entered(state, [state.placing.new_start(each, replaces=True) for each in loaded])
    show(state.shell, "\n".join(report) or f"{name} holds no messages.", **metadata)


def _entered(state: KernelState, changes: list[Entry]) -> Json:
    for entry in changes:
        state.placing.log.enter(entry)
    return as_metadata(*changes)


def _report(state: KernelState, loaded: list[Conversation], renamed: list[Conversation]) -> list[str]:
    lines = []
    tools = state.settings().tools.by_name()
    for conversation in [each for each in loaded if each.tree.size]:
        state.ledger.forget_requests(conversation.id)
        lines.append(f"Loaded {conversation.id!r}: {plural(conversation.count, 'message')}.")
        handles, missing = gone(conversation, tools)
        if handles:
            lines.append(f"These handles are gone, since objects are not saved: {', '.join(handles)}.")
        if missing:
            lines.append(f"These tools are gone until their cells run again: {', '.join(missing)}.")
        if pending := conversation.pending:
            what = pending.name if conversation.private else pending.question
            verb = "approve" if pending.kind == "approval" else "answer"
            lines.append(f"Pending: {what} Use %agent {verb} or %agent deny.")
    return lines + [f"The conversation that had that name is kept as {each.id!r}." for each in renamed]


def _chosen(state: KernelState, line: Parsed) -> Conversation:
    return state.conversation_here(line.get("conversation"))
