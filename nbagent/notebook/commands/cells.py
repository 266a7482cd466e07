"""`%agent cells`: the code that the agent ran, as cells below this one."""

from __future__ import annotations

from nbagent.errors import ConfigError, ToolError
from nbagent.lab.analysis.work import with_needs
from nbagent.notebook import analysis
from nbagent.notebook.display.static import show, show_more
from nbagent.notebook.document.editing import CellEditor
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.render import elements
from nbagent.wording import plural


def cells(state: KernelState, line: Parsed) -> None:
    conversation = state.conversation_here(line.get("conversation"))
    if conversation.private:
        raise ConfigError(f"Conversation {conversation.id!r} is private, so its code goes into no cell.")
    writer = analysis.writer(state)
    works = [writer.work(conversation.id, each.messages) for each in conversation.tree.branch().exchanges()]
    pieces = [piece for work in works for piece in work.pieces]
    if line.get("last") and works:
        pieces = with_needs(works[-1].pieces, pieces)
    if not pieces:
        return show(
            state.shell, f"No code has run in {'the last turn' if line.get('last') else 'this conversation'}."
        )
    state.chronicle.variables |= writer.variables
    editor = CellEditor(state.shell, state.cells, state.link, None)
    text = f"The code that ran makes {plural(len(pieces), 'cell')}."
    notes = [piece.trouble for piece in pieces if piece.trouble]
    if not state.link.is_there and not state.cells.is_interactive:
        code = "\n\n".join(piece.source for piece in pieces)
        return show(state.shell, text, elements.remark(text) + elements.pre(code), f"{text}\n\n{code}")
    try:
        for piece in pieces:
            editor.insert_done(piece.source, piece.outputs)
    except ToolError as error:
        raise ConfigError(f"Not every cell was inserted. {error} Run this cell again.") from None
    where = "They are below." if state.link.is_there else "This editor takes only one, so it has them all."
    show_more(state.shell, text, "\n".join([f"{text} {where} None was run again.", *notes]))
