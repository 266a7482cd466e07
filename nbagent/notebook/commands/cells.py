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
    exchanges = conversation.tree.branch().exchanges()
    works = [writer.work(conversation.id, each.messages) for each in exchanges]
    pieces = [piece for work in works for piece in work.pieces]
    if line.get("last") and works:
        pieces = with_needs(works[-1].pieces, pieces)
    notes = [piece.trouble for piece in pieces if piece.trouble]
    chosen = exchanges[-1:] if line.get("last") else exchanges
    if earlier := sum(conversation.tree.is_loaded(each.prompt) for each in chosen):
        notes.append(analysis.FROM_BEFORE.format(plural(earlier, "turn")))
    if not pieces:
        text = f"No code has run in {'the last turn' if line.get('last') else 'this conversation'}."
        return show_more(state.shell, text, "\n".join([text, *notes]))
    state.chronicle.variables |= writer.variables
    text = f"The code that ran makes {plural(len(pieces), 'cell')}."
    code = "\n\n".join(piece.inline for piece in pieces)
    state.chronicle.offered.add(code.strip())
    if not state.link.is_there and not state.cells.is_interactive:
        return show(state.shell, text, elements.remark(text) + elements.pre(code), f"{text}\n\n{code}")
    editor = CellEditor(state.shell, state.cells, state.link, None)
    try:
        for piece in pieces:
            editor.insert_done(piece.source if state.link.is_there else piece.inline, piece.outputs)
    except ToolError as error:
        raise ConfigError(f"Not every cell was inserted. {error} Run this cell again.") from None
    where = "They are below." if state.link.is_there else "This editor takes only one, so it has them all."
    show_more(state.shell, text, "\n".join([f"{text} {where} None was run again.", *notes]))
