"""Which cells have run in this kernel, and the exchanges that each led to."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from IPython.core.interactiveshell import InteractiveShell

from nbagent.history.conversation import Conversation
from nbagent.messages import Json, Message
from nbagent.run.run import Run

_MOST_CELLS = 5000


@dataclass(slots=True)
class Happened:
    """The last run of a cell. `keys` are those of its exchanges, and then of the panel's that followed it."""

    id: str | None
    source: str
    failed: bool = False
    keys: list[str] = field(default_factory=list)


class Chronicle:
    """`variables` are the names that were given to handles in inserted cells.

    `forgotten` has, by key, the conversation and the messages of each exchange that a reset took away after
    it had called a tool. Later cells may rest on what that did.
    """

    def __init__(self, shell: InteractiveShell) -> None:
        self.variables: set[str] = set()
        self.forgotten: dict[str, tuple[str, list[Message]]] = {}
        self._shell = shell
        self._cells: dict[object, Happened] = {}
        self._keys: list[str] = []
        self._last = Happened(None, "")
        earlier = shell.history_manager.input_hist_raw[:-1] if shell.history_manager else []
        for source in filter(None, earlier):
            self.cell_ended(None, source, failed=False)

    @property
    def cells(self) -> list[Happened]:
        """In the order in which they first ran."""
        self._settle()
        return list(self._cells.values())

    def cell_started(self) -> None:
        self._settle()

    def cell_ended(self, id: str | None, source: str, *, failed: bool) -> None:
        self._cells[id or object()] = self._last = Happened(id, source, failed, self._keys)
        self._keys = []
        if len(self._cells) > _MOST_CELLS:
            del self._cells[next(iter(self._cells))]

    def watch(self, run: Run) -> None:
        """For a run in one of the kernel's conversations, or nested in one."""
        if not run.settings.private:
            from nbagent.lab.analysis import deeds

            deeds.watch(run, self.formatted)

    def run_ended(self, run: Run) -> None:
        if run.kept_prompt:
            if not run.tree.branch().prompts()[-1].key:
                run.tree.give_keys()
            self._keys.append(str(run.tree.branch().prompts()[-1].key))

    def before_reset(self, conversation: Conversation) -> None:
        wanted = {key for cell in self.cells for key in cell.keys}
        self.forgotten = {key: kept for key, kept in self.forgotten.items() if key in wanted}
        for exchange in [] if conversation.private else conversation.tree.branch().exchanges():
            if exchange.prompt.key in wanted and any(each.results for each in exchange.messages):
                messages = [
                    each.with_files(lambda file: replace(file, tables={}, data=""))
                    for each in exchange.messages
                ]
                self.forgotten[str(exchange.prompt.key)] = conversation.id, messages

    def formatted(self, value: object) -> Json:
        formatter = self._shell.display_formatter
        return dict(formatter.format(value)[0]) if formatter else {}

    def _settle(self) -> None:
        """What was asked between two cells was asked in the panel."""
        if self._keys and self._cells:
            self._last.keys += self._keys
            self._keys = []
