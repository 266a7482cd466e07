"""The subcommands that run the model: asking, and answering what a run waits for."""

from __future__ import annotations

from nbagent import loop
from nbagent.errors import AgentError, ConfigError
from nbagent.notebook import prompts, running
from nbagent.notebook.display.live import LiveDisplay
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.notebook.prompts import Prompt
from nbagent.policy import Answer, Approve, Deny, typed
from nbagent.results import Note
from nbagent.run.run import Run


def ask(state: KernelState, line: Parsed) -> None:
    ask_in_cell(state, line, line.text, whole_cell=state.cells.is_one_line)


def ask_in_cell(state: KernelState, options: Parsed, text: str, *, whole_cell: bool) -> None:
    """What `%%agent` and `%agent ask` do."""
    if options.get("dry_run"):
        from nbagent.notebook.commands.inspect import dry_run

        return dry_run(state, options, text)
    prompt = prompts.prepare(state, state.conversation(options.get("conversation")), options, text)
    prompt.conversation.tree.check_idle()
    if len(prompt.variants) > 1 or options.get("repeat") is not None:
        from nbagent.notebook.commands.comparing import compare

        return compare(state, prompt, whole_cell=whole_cell)
    run = _converse(state, prompt, whole_cell)
    if options.get("code"):
        from nbagent.notebook.commands import code_cell

        code_cell.offer(state, run.result)


def _converse(state: KernelState, prompt: Prompt, whole_cell: bool) -> Run:
    conversation, cell = prompt.conversation, state.cells.running.id
    place = prompts.place(state, prompt)
    # A cell that is run again with another -c takes its prompt along.
    former = []
    if prompts.replacing_cell(state, prompt.options):
        others = (each for each in state.conversations.values() if each is not conversation)
        former = [each for each in others if any(node.cell == cell for node in each.tree.branch().prompts())]
    moved = [f"This cell's turn was moved here from conversation {each.id!r}." for each in former]
    state.cells.note_asking()
    notes = [
        *state.remarks.get(conversation.id, ()),
        *place.what_changes(),
        *(Note(text, "history") for text in moved),
        *place.what_it_follows(),
        *prompt.notes,
    ]
    run = Run(prompt.settings, conversation, prompt.message, cell=cell, notes=notes)
    state.remarks.pop(conversation.id, None)
    head = conversation.tree.head
    try:
        place.go_back(conversation)
        show_run(state, run, whole_cell=whole_cell, output=prompt.options.get("output"))
    finally:
        if run.kept_prompt:
            for each in former:
                each.tree.drop_cells([str(cell)])
        elif place.set_aside:  # A re-run that got no reply leaves the earlier exchanges where they were.
            conversation.tree.rewind(head)
    return run


def show_run(
    state: KernelState,
    run: Run,
    *,
    whole_cell: bool,
    output: str | None = None,
    body: loop.Body = loop.converse,
) -> None:
    """Drive a run with its trace in the cell, and buttons below that if it is left pending."""
    live = LiveDisplay(state.shell, whole_cell=whole_cell)
    try:
        running.carry_out(state, run, [live], output, body)
    except Exception as error:
        if not run.settings.private:
            raise
        # A notebook stores an error's message, so a private run's stays on the result.
        hidden = (type(error) if isinstance(error, AgentError) else AgentError)(
            "The private run failed. To read why, store it with -o result, and print result.error."
        )
        hidden.result = run.result
        raise hidden from None
    finally:
        live.finish(run.result)
    if run.result.pending and live.display_id:
        from nbagent.notebook.widgets import buttons

        buttons.offer(state, run.result, live.display_id)


def fix(state: KernelState, line: Parsed) -> None:
    line.values["error"] = True
    ask(state, line)


def approve(state: KernelState, line: Parsed) -> None:
    edited = typed(line.text) if line.text else Approve()
    if not isinstance(edited, Approve):
        raise ConfigError('Edited arguments are one JSON object, as in %agent approve {"rows": 10}.')
    _resume(state, line, Approve(edited.always or bool(line.get("always")), edited.args), "approval")


def deny(state: KernelState, line: Parsed) -> None:
    _resume(state, line, Deny(line.text), None)


def answer(state: KernelState, line: Parsed) -> None:
    if not line.text:
        raise ConfigError("Write it as: %agent answer TEXT")
    _resume(state, line, line.text, "question")


def _resume(state: KernelState, line: Parsed, given: Answer, kind: str | None) -> None:
    conversation = running.pending_conversation(state, line.get("conversation"))
    pending = conversation.pending
    if pending and kind == "approval" and pending.kind != kind:
        raise ConfigError(f"{pending.name} waits for an answer, not an approval. Use %agent answer TEXT.")
    if pending and kind == "question" and pending.kind != kind and not typed(str(given)):
        raise ConfigError(f"{pending.name} waits for approval. Use %agent approve or %agent deny [REASON].")
    overrides = {"wait_for": False} if line.get("no_wait") else {}
    run = running.restart(state, conversation, given, **overrides)
    show_run(state, run, whole_cell=state.cells.is_one_line, output=line.get("output"))
