"""Running a question, or an answer to a pending one, in the kernel."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import Any

from nbagent.drivers import blocking
from nbagent.errors import AgentError, ConfigError
from nbagent.history.conversation import Conversation
from nbagent.notebook import following, questions
from nbagent.notebook.display import LiveDisplay
from nbagent.notebook.options import Parsed
from nbagent.notebook.questions import Question
from nbagent.notebook.state import State
from nbagent.results import Note, RunResult
from nbagent.run.state import Observer, Run
from nbagent.run.steps import Steps

_BLOCK = re.compile(
    r"^ {0,3}(`{3,}|~{3,})[ \t]*(?:python3?|py|ipython)?[ \t]*\n(.*?)^ {0,3}\1", re.M | re.S | re.I
)
_ANY_BLOCK = re.compile(r"^ {0,3}(`{3,}|~{3,}).*?\n.*?^ {0,3}\1", re.M | re.S)


def ask(state: State, options: Parsed, text: str, *, whole_cell: bool) -> None:
    """What `%%agent` and `%agent ask` do."""
    if options.get("dry_run"):
        from nbagent.notebook.commands.inspect import dry_run

        return dry_run(state, options, text)
    question = questions.prepare(state, options, text)
    if len(question.agents) > 1 or options.get("repeat") is not None:
        from nbagent.notebook.comparing import compare

        return compare(state, question, whole_cell=whole_cell)
    conversation = question.conversation
    conversation._check_idle()
    cell = state.cells.id
    rewinds = state.cells.claim() and not options.get("append")
    head = conversation._head
    run = start(state, question)
    run.cell = cell
    notes = following.rewind(conversation, cell if rewinds else None, afresh=bool(options.get("new")))
    rewound = conversation._head != head
    run.handles = conversation._handle_nodes()  # Without those of the turns that were just set aside.
    former = _holding(state, cell, but=conversation) if rewinds else []
    notes += [
        Note(f"This cell's turn was moved here from conversation {each.id!r}.", "history") for each in former
    ]
    notes += following.followed(conversation)
    run.notes[:0] = [*state.remarks.pop(conversation.id, ()), *notes]
    try:
        show(state, run, whole_cell=whole_cell, output=options.get("output"))
    finally:
        # A re-run that got no reply leaves the earlier turns where they were.
        if run.prompt and run.prompt.turn not in conversation._dropped:
            for each in former:
                following.forget(each, [str(cell)])
        elif rewound:
            conversation._move(head)
    if options.get("code"):
        _offer_code(state, run.result)


def start(state: State, question: Question) -> Run:
    """A run of the question as the next turn of its conversation."""
    return Run(question.agent, question.conversation, question.prompt, notes=question.notes)


def restart(state: State, conversation: Conversation, answer: Any, overrides: dict[str, Any]) -> Run:
    """A run that goes on from what the conversation waits for."""
    result, _ = state.waiting.get(conversation.id, (None, None))
    if result is None or result.pending != conversation.pending:
        return state.agent()._restart(conversation, answer, overrides)
    return result._continuation.settings._restart(result, answer, overrides)  # type: ignore[no-any-return]


def pending_conversation(state: State, id: str | None) -> Conversation:
    """The conversation that `%agent approve` and its like are meant for."""
    if id is not None:
        state.conversation(id, create=False)
    waiting = [each for each in state.conversations.values() if each.pending and id in (None, each.id)]
    if len(waiting) > 1:
        raise ConfigError(
            f"Several conversations are pending: {', '.join(each.id for each in waiting)}. Add -c NAME."
        )
    if not waiting:
        raise ConfigError("Nothing is pending: no run has asked, or it was answered or declined already.")
    return waiting[0]


def carry_out(
    state: State,
    run: Run,
    observers: Iterable[Observer],
    output: str | None = None,
    body: Steps[None] | None = None,
) -> RunResult:
    """Drive a run. However it ends, its result goes to the variable `output`, and the views are told."""
    output = output or (state.waiting.get(run.conversation.id, (None, None))[1] if run.resumption else None)
    run.observers[:0] = observers
    try:
        return blocking.drive(run, body)
    finally:
        if output:
            state.shell.user_ns[output] = run.result
        if run.result.pending:
            state.waiting[run.conversation.id] = (run.result, output)
        state.changed()


def show(
    state: State, run: Run, *, whole_cell: bool, output: str | None = None, body: Steps[None] | None = None
) -> None:
    """Drive a run with its trace in the cell."""
    live = LiveDisplay(state.shell, whole_cell=whole_cell)
    try:
        carry_out(state, run, [live, *state.observers], output, body)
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
        from nbagent.notebook import buttons

        buttons.offer(state, run.result, live.display_id)


def _holding(state: State, cell: str | None, *, but: Conversation) -> list[Conversation]:
    """The other conversations that have a turn of this cell in their context."""
    others = [each for each in state.conversations.values() if each is not but]
    return [each for each in others if cell and any(node.cell == cell for node in each._branch())]


def _offer_code(state: State, result: RunResult) -> None:
    if result.status != "done":
        return
    blocks = [block for each in _ANY_BLOCK.finditer(result.text) if (block := _BLOCK.match(each[0]))]
    if blocks or _is_python(result.text):
        code = "\n\n".join(block[2].rstrip() for block in blocks) if blocks else result.text.strip()
        state.shell.set_next_input(code, replace=False)
    else:
        print("The answer holds no Python code, so no cell was added.")


def _is_python(text: str) -> bool:
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError):
        return False
    # A one-word answer parses too.
    return any(
        not isinstance(getattr(each, "value", None), ast.Name | ast.Constant)
        or not isinstance(each, ast.Expr)
        for each in statements
    )
