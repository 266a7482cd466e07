"""Which cells have run in this kernel, and the exchanges that each led to."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from IPython.core.interactiveshell import InteractiveShell

from nbagent.history.conversation import Conversation
from nbagent.history.records import Node, new_key
from nbagent.messages import Json, Message
from nbagent.run.run import Run

_MOST_CELLS = 5000
_KEY = "chronicle"


@dataclass(slots=True)
class Happened:
    """The last run of a cell. `keys` are those of its exchanges, and `later` the panel's that followed it."""

    id: str | None
    source: str
    failed: bool = False
    keys: list[str] = field(default_factory=list)
    later: list[str] = field(default_factory=list)
    is_deleted: bool = False


def key_of(prompt: Node) -> str:
    """What the chronicle knows an exchange by."""
    return str(prompt.message.memo.get(_KEY) or prompt.key)


class Chronicle:
    """`variables` are the names that `%agent cells` gave to handles, and `offered` the cells that it made
    without the plugin.

    `forgotten` has, by key, the conversation and the messages of each exchange that a reset took away after
    it had called a tool or read a table. Later cells may rest on what that did.
    """

    def __init__(self, shell: InteractiveShell) -> None:
        self.variables: set[str] = set()
        self.offered: set[str] = set()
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
        return list(self._cells.values())

    def cell_started(self, deleted: Iterable[str]) -> None:
        # What was asked between two cells was asked in the panel.
        self._last.later += self._keys
        self._keys = []
        for id in deleted:
            if id in self._cells:
                self._cells[id].is_deleted = True

    def cell_ended(self, id: str | None, source: str, *, failed: bool) -> None:
        earlier = self._cells.get(id)
        if earlier and failed and not self._keys:
            self._keys = earlier.keys  # A prompt that got no reply leaves the earlier exchange in its place.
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
        branch = run.tree.branch()
        if run.kept_prompt and branch.last_prompt is not None:
            prompt = branch.nodes[branch.last_prompt]
            if not prompt.key:  # To have the tree give it one would mean reading all of that.
                prompt.message.memo[_KEY] = new_key()
            self._keys.append(key_of(prompt))

    def before_reset(self, conversation: Conversation) -> None:
        wanted = {*self._keys, *(key for cell in self.cells for key in (*cell.keys, *cell.later))}
        self.forgotten = {key: kept for key, kept in self.forgotten.items() if key in wanted}
        for exchange in [] if conversation.private else conversation.tree.all_exchanges():
            key, messages = key_of(exchange.prompt), exchange.messages
            if key in wanted and any(each.results or each.files for each in messages):
                light = [each.with_files(lambda file: replace(file, tables={}, data="")) for each in messages]
                self.forgotten[key] = conversation.id, light

    def formatted(self, value: object) -> Json:
        formatter = self._shell.display_formatter
        return dict(formatter.format(value)[0]) if formatter else {}
