"""The kernel's way to the notebook's content, for the prompts that the user lets have it."""

from __future__ import annotations

from collections.abc import Sequence

from IPython.core.interactiveshell import InteractiveShell

from nbagent.errors import ConfigError
from nbagent.history.records import Node
from nbagent.history.surroundings import PLACE
from nbagent.messages import Message
from nbagent.notebook.cells import Cells, RanCell
from nbagent.notebook.config import NBAgent
from nbagent.notebook.document import sources
from nbagent.notebook.document.editing import CellEditor
from nbagent.notebook.document.reading import Reading
from nbagent.notebook.document.sources import Document
from nbagent.notebook.document.variables import Variables
from nbagent.notebook.frontend.link import Link, PluginError
from nbagent.notebook.frontend.outline import Outlines
from nbagent.run.run import in_effect
from nbagent.settings import Settings
from nbagent.tools.saved_cells import HIDDEN_TAG, has_hiding_comment
from nbagent.tools.toolkit import Toolkit
from nbagent.wording import fenced

_MOST_PREVIEWS = 5
# In a prompt's memo: its editor, and the previews that went with it, with whether they held only schemas.
_EDITOR, _PREVIEWS = "editor", "previews"


class Access:
    def __init__(
        self, shell: InteractiveShell, cells: Cells, link: Link, outlines: Outlines, config: NBAgent
    ) -> None:
        self._shell = shell
        self._cells = cells
        self._link = link
        self._outlines = outlines
        self._config = config

    def document(self) -> Document:
        if outline := self._outlines.current():
            return sources.InEditor(self._link, outline)
        if self._link.is_there:
            # The editor may have tags that no other source knows of, so there is nothing to fall back on.
            raise ConfigError(f"{self._outlines.trouble} No cell was sent. Run this cell again.")
        ran = [each for each in self._cells.ran if not each.id or each.id != self._cells.running.id]
        return sources.saved(self._shell, self._cells) or sources.Ran(ran)

    def is_running_cell_hidden(self) -> bool:
        """Without the plugin. Only a test run reads the saved file for this, since that may be large."""
        running = self._cells.running
        if has_hiding_comment(running.source) or self._cells.is_interactive:
            return has_hiding_comment(running.source)
        document = sources.saved(self._shell, self._cells, containing=HIDDEN_TAG)
        return bool(document and document.hides(RanCell(running.id, running.source)))

    def last_run(self, count: int) -> list[str]:
        """The last `count` cells that ran and are not hidden, as code blocks, oldest first."""
        if not count:
            return []
        document = self.document()
        shown = [each for each in self._cells.ran if not document.hides(each)]
        return [fenced(each.source.strip(), "python") for each in shown[-count:]]

    def last_error(self, *, schemas_only: bool) -> str:
        failed, document = self._cells.last_failed(), self.document()
        if document.hides(failed):
            raise ConfigError(f"The last cell that failed is marked {HIDDEN_TAG}, so its error is not sent.")
        hidden = [each for each in self._cells.ran if document.hides(each)]
        cell = f"This cell:\n\n{fenced(failed.source.strip(), 'python')}\n\n" if failed.source else "A cell "
        error = _without_lines_of(hidden, failed, failed.bare_error if schemas_only else failed.error)
        return f"{cell}failed with this error:\n\n{fenced(error.strip())}"

    def show(
        self,
        variants: dict[str, Settings],
        prompt: Message,
        above: Sequence[Node],
        named: Sequence[str],
        *,
        tools: bool,
    ) -> dict[str, Settings]:
        """The settings with the notebook around them, and previews of the variables in the `named` texts."""
        config, document = self._config, self.document()
        effective = [in_effect(each) for each in variants.values()]
        schemas_only = any(each.schemas_only for each in effective)
        variables = Variables(self._shell.user_ns, document, schemas_only=schemas_only)
        reading = Reading(document, variables, schemas_only=schemas_only)
        try:
            reading.read_above(config.notebook_chars, config.notebook_figures)
            previews = _previews(reading, prompt, above, [*named, reading.failing_source], schemas_only)
            recorded = any(each.recording for each in effective)
            around = reading.surroundings(previews, config.notebook_chars, recorded=recorded)
        except PluginError as error:
            raise ConfigError(f"The notebook could not be read: {error} Run this cell again.") from None
        prompt.memo[_EDITOR] = CellEditor(self._shell, self._cells, self._link, reading)
        readers = reading.tools() if tools else Toolkit()
        return {name: each.with_surroundings(around, readers) for name, each in variants.items()}

    def editor(self, prompt: Message) -> CellEditor:
        """The one that `show` made for the prompt, or else one for the running cell that only inserts."""
        editor: CellEditor | None = prompt.memo.get(_EDITOR)
        if editor is None:
            editor = prompt.memo[_EDITOR] = CellEditor(self._shell, self._cells, self._link, None)
        return editor


def _previews(
    reading: Reading, prompt: Message, above: Sequence[Node], named: Sequence[str], schemas_only: bool
) -> dict[int, list[str]]:
    """By the index of each prompt's cell. Earlier prompts keep theirs, so that requests start alike."""
    document, variables = reading.document, reading.variables
    places = {slot.id: index for index, slot in enumerate(document.slots) if slot.id}
    found: dict[int, list[str]] = {}
    for node in above:
        memo = node.message.memo
        if node.cell in places:
            memo[PLACE] = places[node.cell]
        were_bare, texts = memo.get(_PREVIEWS, (True, {}))
        if (were_bare or not schemas_only) and memo.get(PLACE, document.position) < document.position:
            kept = [text for name, text in texts.items() if name not in variables.hidden]
            found.setdefault(memo[PLACE], []).extend(kept)
    own = {name: variables.preview(name) for name in variables.named_in(named)[:_MOST_PREVIEWS]}
    prompt.memo.update({PLACE: document.position, _PREVIEWS: (schemas_only, own)})
    return found | {document.position: list(own.values())}


def _without_lines_of(hidden: Sequence[RanCell], failed: RanCell, error: str) -> str:
    """A traceback quotes the lines of the functions that it went through, wherever they were defined."""
    secret = {line.strip() for cell in hidden for line in cell.source.split("\n")}
    secret -= {line.strip() for line in failed.source.split("\n")} | {""}
    return "\n".join(line for line in error.split("\n") if line.strip() not in secret)
