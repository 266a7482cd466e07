"""The subcommands that run the model: asking, and answering what a run waits for."""

from __future__ import annotations

from collections.abc import Callable

from nbagent import loop
from nbagent.errors import AgentError, ConfigError
from nbagent.history.conversation import Conversation
from nbagent.messages import Json
from nbagent.notebook import prompts, running
from nbagent.notebook.display.live import LiveDisplay
from nbagent.notebook.display.static import show_charts
from nbagent.notebook.history.entries import Entry, checksum
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.notebook.prompts import Prompt
from nbagent.policy import Answer, Approve, Deny, typed
from nbagent.results import Note, RunResult
from nbagent.run.run import Run


def ask(state: KernelState, line: Parsed) -> None:
    ask_in_cell(state, line, line.text, whole_cell=state.cells.is_one_line)


def ask_in_cell(state: KernelState, options: Parsed, text: str, *, whole_cell: bool) -> None:
    """What `%%agent` and `%agent ask` do."""
    if options.get("dry_run"):
        from nbagent.notebook.commands.inspect import dry_run

        return dry_run(state, options, text)
    conversation = state.conversation(options.get("conversation"))
    conversation.tree.check_idle()
    prompt = prompts.prepare(state, conversation, options, text)
    if len(prompt.variants) > 1 or options.get("repeat") is not None:
        from nbagent.notebook.commands.comparing import compare

        return compare(state, prompt, whole_cell=whole_cell)
    run = _converse(state, prompt, whole_cell)
    if options.get("code"):
        from nbagent.notebook.commands import code_cell

        code_cell.offer(state, prompt.message, run.result)


def _converse(state: KernelState, prompt: Prompt, whole_cell: bool) -> Run:
    conversation, place, cell = prompt.conversation, prompt.place, state.cells.running.id
    former = _former_conversations(state, prompt)
    changes = [
        *place.what_changes(),
        *(
            Note(f"This cell's turn was moved here from conversation {each.id!r}.", "history")
            for each in former
        ),
    ]
    notes = [*state.remarks.get(conversation.id, ()), *changes, *place.what_it_follows(), *prompt.notes]
    entry, outline = _entry(state, prompt), state.outlines.current()
    notebook = outline.notebook if outline else None
    run = Run(
        prompt.settings,
        conversation,
        prompt.message,
        cell=cell,
        key=entry.key,
        notebook=notebook,
        go_back=place.go_back,
        notes=notes,
    )
    above = {node.key for node in place.above}
    appended_to = [each for each in state.placing.log.earlier(conversation.id) if each.key in above]

    def conclude(result: RunResult) -> Json:
        if not run.kept_prompt:
            if changes and changes[0] in result.steps:
                start = result.steps.index(changes[0])
                result.steps[start : start + len(changes)] = place.what_stays()
            return {}
        state.placing.log.keep_earlier(appended_to)
        appended_to.clear()
        return state.placing.log.enter(entry, result, store=state.config.store_turns)

    if outline is None and state.access.is_running_cell_hidden():
        state.placing.hide(entry.key)
    state.cells.note_asking()
    state.remarks.pop(conversation.id, None)
    state.access.editor(prompt.message)  # It must be this cell's, even if another cell approves its calls.
    try:
        show_run(state, run, whole_cell=whole_cell, output=prompt.options.get("output"), conclude=conclude)
    finally:
        if run.kept_prompt:
            for each in former:
                each.tree.drop_cells([str(cell)])
    return run


def _former_conversations(state: KernelState, prompt: Prompt) -> list[Conversation]:
    """A cell that is run again with another -c takes its prompt along."""
    cell = state.cells.running.id
    if not cell or state.cells.has_asked or prompt.options.get("append"):
        return []
    others = (each for each in state.conversations.values() if each is not prompt.conversation)
    return [each for each in others if any(node.cell == cell for node in each.tree.branch().prompts())]


def _entry(state: KernelState, prompt: Prompt) -> Entry:
    log, id, afresh = state.placing.log, prompt.conversation.id, bool(prompt.options.get("new"))
    return log.begin(
        "prompt",
        id,
        clears=afresh,
        follows=None if afresh else log.chain_above(id),
        asked=checksum(prompt.typed),
        extended=prompt.message.text != prompt.typed or bool(prompt.options.get("file")),
        schemas_only=prompt.settings.schemas_only or state.config.schemas_only,
    )


def show_run(
    state: KernelState,
    run: Run,
    *,
    whole_cell: bool,
    output: str | None = None,
    body: loop.Body = loop.converse,
    conclude: Callable[[RunResult], Json] = lambda result: {},
) -> None:
    """Drive a run with its trace in the cell, and buttons below that if it is left pending.

    `conclude` gets each result that the cell's output is to show, and gives that output's metadata.
    """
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
        live.finish(run.result, **conclude(run.result))
    if run.result.pending and live.display_id:
        from nbagent.notebook.widgets import buttons

        buttons.offer(state, run.result, live.display_id, conclude)
        show_charts(state.shell, run.result)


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
    log, prompts_so_far = state.placing.log, conversation.tree.branch().prompts()
    key = prompts_so_far[-1].key if prompts_so_far else None
    entry = log.begin("resumed", conversation.id, resumes=key, schemas_only=run.settings.schemas_only)

    def conclude(result: RunResult) -> Json:
        return log.enter(entry, result, store=state.config.store_turns) if key else {}

    show_run(state, run, whole_cell=state.cells.is_one_line, output=line.get("output"), conclude=conclude)
