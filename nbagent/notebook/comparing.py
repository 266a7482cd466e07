"""`%%agent` with several models or system prompts, or with `--repeat`."""

from __future__ import annotations

from nbagent.errors import AgentError, ConfigError
from nbagent.history.conversation import Conversation
from nbagent.lab.compare import Comparison, drive_all, start_all
from nbagent.notebook import display, following
from nbagent.notebook.questions import Question
from nbagent.notebook.state import State
from nbagent.render import comparison as view
from nbagent.results import Note


def compare(state: State, question: Question, *, whole_cell: bool) -> None:
    """Show the runs side by side. However they end, the comparison goes to the `-o` variable."""
    options = question.options
    if options.get("repeat") == 0:
        raise ConfigError("--repeat takes 1 or more.")
    if options.get("code"):
        raise ConfigError(
            "--code needs a single answer. Leave it out, or give one -m and -s and no --repeat."
        )
    base, notes = _starting_point(state, question)
    runs = start_all(question.agents, question.prompt, base, options.get("repeat") or 1)
    for run in runs.values():
        run.cell = ""  # The ledger counts a cell's runs under their conversation's id.
    private = any(run.settings.private for run in runs.values())
    notes = [*([] if private else notes), *question.notes]
    comparison = Comparison({name: run.result for name, run in runs.items()}, notes)
    try:
        drive_all(runs)
    finally:
        if variable := options.get("output"):
            state.shell.user_ns[variable] = comparison
        state.changed()
        if whole_cell and display._has_front_end(state.shell):
            state.shell.display_pub.clear_output(wait=True)
        display.show(state.shell, repr(comparison), view.html(comparison, notes), str(comparison))
    if all(result.status == "failed" for result in comparison.values()):
        raise AgentError("Every run failed, so there is nothing to compare.")


def _starting_point(state: State, question: Question) -> tuple[Conversation, list[Note]]:
    """A fork of the conversation as an ordinary turn in this cell would find it."""
    conversation, options = question.conversation, question.options
    conversation._check_idle()
    base, notes = conversation.fork(conversation.id), []
    cell = state.cells.id
    earlier = [node for node in conversation._branch() if cell and node.is_prompt and node.cell == cell]
    if options.get("new"):
        base._move(None)
    elif earlier and not options.get("append"):
        # The models must not see this cell's old answer to much the same question.
        base._move(earlier[0].parent)
        name = following.names(conversation, earlier[:1])
        notes.append(Note(f"Starts from before this cell's earlier turn, {name}, which stays.", "history"))
    return base, notes + following.followed(base)
