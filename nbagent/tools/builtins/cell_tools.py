"""The `notebook` built-in: inserting cells, and proposing edits to them.

A result has the same words with an editor and without, so that one recording serves both. What became of
the cell is an addition.
"""

from __future__ import annotations

import re
from typing import Any, Literal

from nbagent import host
from nbagent.errors import ToolError
from nbagent.host import Editor, Ran
from nbagent.messages import Json
from nbagent.tools.builtins.execution import run_code
from nbagent.tools.context import ToolContext
from nbagent.tools.definition import built_in
from nbagent.tools.toolkit import Toolkit

_MOST_CHARS = 100_000
# These MathJax commands link, set styles, or change the formulas of the whole page.
_LIVE_MATHS = re.compile(r"\\(href|style|class|cssId|bbox|require|unicode|mmlToken|def|let|(re)?new[a-z]+)\b")


def notebook() -> Toolkit:
    """Lets the model insert cells below its prompt, and propose edits that the user accepts or rejects."""

    def insert_cell(
        source: str,
        context: ToolContext,
        kind: Literal["code", "markdown"] = "code",
        after: int | None = None,
        run: bool = False,
    ) -> Any:
        """Add a cell to the user's notebook. Cells go below the prompt, in the order that you add them.

        Args:
            source: The cell's text, with no code fence around it.
            after: The number of a cell to put it below instead.
            run: Run the code first, if the user agrees, and get its output.
        """
        editor = _editor(context)
        if not source.strip() or len(source) > _MOST_CHARS:
            raise ToolError(f"A cell needs a source, of at most {_MOST_CHARS:,} characters.")
        if kind == "markdown":
            _check_inert(source)
        editor.check_place(after)
        if not (run and kind == "code"):
            context.add_for_model(editor.insert(kind, source, after))
            return "The cell was handed to the notebook. It has not been run."
        with context.host.capture(context.record):  # Figures are collected when this ends.
            executed = run_code(source, context)
        try:
            context.add_for_model(editor.insert(kind, source, after, Ran(context.record, executed.value)))
        except ToolError as error:
            context.add_for_model(f"The code ran. {error}")
        return executed.for_model

    def edit_cell(cell: int, old: str, new: str, context: ToolContext) -> str:
        """Propose a change to a cell that you have read. The user accepts or rejects it after you answer.

        Args:
            cell: The cell's number.
            old: The text to replace, which must occur once in the cell.
            new: What takes its place.
        """
        context.add_for_model(_editor(context).propose(cell, old, new))
        return "The edit is proposed. The cell stays as it is unless the user accepts."

    def runs_code(run: bool = False, kind: str = "code") -> bool:
        return run and kind == "code"

    def at_hand(replaying: bool) -> bool:
        return host.current().has_editor

    tools = [
        built_in(
            insert_cell,
            approve=runs_code,
            replay=True,
            at_hand=at_hand,
            runs="source",
            as_code=_code_that_ran,
        ),
        built_in(edit_cell, replay=True, at_hand=at_hand),
    ]
    return Toolkit(tools, name="notebook")


def _code_that_ran(args: Json) -> str:
    return args["source"] if args.get("run") and args.get("kind", "code") == "code" else ""


def _editor(context: ToolContext) -> Editor:
    prompts = context.conversation.tree.branch().prompts()
    if editor := prompts and context.host.editor(prompts[-1].message):
        return editor
    raise ToolError("There is no notebook here. Put the text in your answer.")


def _check_inert(source: str) -> None:
    """A Markdown cell is shown at once, and a picture's address could carry data to any server."""
    from markdown_it import MarkdownIt

    blocks = MarkdownIt("js-default", {"html": True}).parse(source)
    tokens = [token for block in blocks for token in (block, *(block.children or ()))]
    # A front end's parser may differ from this one, so what only looks like a picture is refused too.
    prose = "".join(token.content for token in tokens if token.type == "text")
    is_live = any(token.type in ("image", "html_inline", "html_block") for token in tokens)
    if is_live or "![" in prose or _LIVE_MATHS.search(prose):
        raise ToolError(
            "A Markdown cell may hold no picture, no HTML and no TeX command that links or styles."
        )
