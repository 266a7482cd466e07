"""Where the running cell stands in each conversation, and what it leaves in its output."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from nbagent.history.branch import Exchange
from nbagent.history.conversation import Conversation
from nbagent.history.conversations import Conversations
from nbagent.history.lineup import Found, line_up
from nbagent.messages import Json
from nbagent.notebook.cells import Cells
from nbagent.notebook.config import NBAgent
from nbagent.notebook.frontend.link import Link
from nbagent.notebook.frontend.outline import Outline, Outlines
from nbagent.notebook.history import places
from nbagent.notebook.history.entries import Entry
from nbagent.notebook.history.finding import Finder
from nbagent.notebook.history.log import CellLog
from nbagent.notebook.history.order import Order
from nbagent.notebook.history.places import Place
from nbagent.results import Note

_OUT_OF_ORDER = (
    "The kernel cannot see the order of the cells here. If it differs from this one, run %agent reset, and "
    "then the prompts from the top."
)


class OnScreen(NamedTuple):
    """The cell and key of each answered prompt, the exchanges that can be had, and the undone keys."""

    prompts: list[tuple[str | None, str]]
    exchanges: list[Exchange]
    undone: set[str]


class Placing:
    def __init__(
        self, cells: Cells, link: Link, outlines: Outlines, conversations: Conversations, config: NBAgent
    ) -> None:
        self.log = CellLog(cells, outlines)
        self._cells = cells
        self._link = link
        self._outlines = outlines
        self._conversations = conversations
        self._config = config
        self._said_why_absent = False
        self._hidden: set[str] = set()

    def of_prompt(
        self, conversation: Conversation, *, afresh: bool, append: bool, schemas_only: bool = False
    ) -> Place:
        """The conversation stays as it is until the place's `go_back`."""
        outline = self._outlines.current()
        if outline is None:
            return self._blind(conversation, afresh, append)
        order = self.log.order(conversation, outline)
        keys = [] if afresh else order.keys(outline.position)
        # In a Run All, the turns of this cell and of those below are from the run before.
        if append and not any(slot.queued for slot in outline.slots[outline.position + 1 :]):
            keys += self._rest_of_branch(conversation, order, outline, keys)
        found, remarks = self._find(keys, conversation, outline, schemas_only)
        earlier = [each.key for each in self.log.earlier(conversation.id) if each.key not in keys]
        held = conversation.tree.by_key() if earlier else {}
        own = [held[key].prompt for key in earlier if key in held]
        return Place(conversation, [each.exchange.prompt for each in found], own, bool(own), found, remarks)

    def at_end(self, conversation: Conversation) -> Place:
        """For a prompt that has no cell: after the current branch, but for the turns of hidden cells."""
        outline = self._outlines.current()
        if outline is None:
            self._drop_hidden(conversation)
            return Place(conversation, conversation.tree.branch().prompts())
        conversation.tree.give_keys()
        prompts = conversation.tree.branch().prompts()
        found, remarks = self._find([str(node.key) for node in prompts], conversation, outline)
        if len(found) == len(prompts):
            return Place(conversation, prompts)
        return Place(conversation, [each.exchange.prompt for each in found], lineup=found, remarks=remarks)

    def follow_cells(self, id: str, *, whole: bool = False) -> None:
        """Make the conversation what a prompt here would follow, for a command that reads it.

        With `whole`, or if nothing stands above, that is the whole notebook.
        """
        outline = self._outlines.current()
        if outline is None or (id not in self._conversations and id not in self.log.keys_on_screen()):
            return
        conversation = self._conversations.open(id)
        if conversation.pending:
            return
        conversation.tree.check_idle()
        order = self.log.order(conversation, outline)
        end = outline.position
        if whole or not any(each.place <= end for each in order.standing):
            below = range(end + 1, len(outline.slots))
            end = next((place for place in below if outline.slots[place].queued), len(outline.slots)) - 1
        line_up(conversation.tree, self._find(order.keys(end), conversation, outline)[0])

    def on_screen(self, conversation: Conversation) -> OnScreen:
        """All that the cells show of it, also what `--new` or a reset has set aside. It needs the plugin."""
        if (outline := self._outlines.current()) is None:
            return OnScreen([], [], set())
        order = self.log.order(conversation, outline)
        prompts = [(each.cell, each.entry.key) for each in order.standing if each.entry.kind == "prompt"]
        found, _ = self._find([key for _, key in prompts], conversation, outline)
        undone = {key for each in order.changes if not each.entry.clears for key in each.entry.removes}
        return OnScreen(prompts, [each.exchange for each in found], undone)

    def hide(self, key: str) -> None:
        """Without the plugin: this exchange is of a hidden cell, so the next prompt leaves it out."""
        self._hidden.add(key)

    def note_undo(self, conversation: Conversation, cell: str | None) -> Json:
        """After an undo of that cell's exchange. Gives the metadata for the output."""
        removes = tuple(conversation.tree.collect_taken_back())
        cells = (cell,) if cell and cell != self._cells.running.id else ()
        return self.log.enter(self.log.begin("change", conversation.id, mark=1, removes=removes, cells=cells))

    def new_start(self, conversation: Conversation, *, replaces: bool, mark: int = 0) -> Entry:
        """The entry for a reset, a load or a fork: from this cell on, the conversation is what it holds now.

        If it `replaces` what was there, the answers that are on screen below no longer count either.
        """
        tree = conversation.tree
        tree.give_keys()
        prompts = tree.branch().prompts()
        brings = tuple(str(node.key) for node in prompts)
        known = [*tree.collect_taken_back(), *self.log.known_keys(conversation.id)]
        removes = tuple(dict.fromkeys(key for key in known if replaces and key not in brings))
        cells = tuple(node.cell or "" for node in prompts)
        return self.log.begin(
            "change", conversation.id, mark=mark, clears=True, brings=brings, cells=cells, removes=removes
        )

    def _find(
        self, keys: list[str], conversation: Conversation, outline: Outline, schemas_only: bool = False
    ) -> tuple[list[Found], list[Note]]:
        config = self._config
        finder = Finder(
            self.log,
            self._link,
            outline,
            restores=config.store_turns,
            schemas_only=schemas_only or config.schemas_only,
        )
        return finder.find(keys, conversation, self._conversations.values()), finder.notes()

    def _rest_of_branch(
        self, conversation: Conversation, order: Order, outline: Outline, above: list[str]
    ) -> list[str]:
        """`--append` goes on from the latest turn, wherever that stands."""
        own = [each.key for each in self.log.earlier(conversation.id)]
        below = [each.entry.key for each in order.standing if each.place > outline.position]
        wanted = {*own, *below, *order.loose} - order.taken_out(outline.position) - set(above)
        return [str(node.key) for node in conversation.tree.branch().prompts() if node.key in wanted]

    def _drop_hidden(self, conversation: Conversation) -> None:
        """With the plugin, no later prompt gets a hidden prompt's turn. A replay must send the same."""
        for node in conversation.tree.branch().prompts() if self._hidden else ():
            if node.key in self._hidden:
                conversation.tree.drop(node.id)

    def _blind(self, conversation: Conversation, afresh: bool, append: bool) -> Place:
        running = self._cells.running
        self._drop_hidden(conversation)
        replacing = None if append or self._cells.has_asked else running.id
        place = places.place(conversation, replacing, afresh=afresh)
        remarks = [Note(self._outlines.trouble, "warning")] if self._outlines.trouble else []
        if (running.plugin or not self._said_why_absent) and (why := self._link.why_absent):
            self._said_why_absent = True
            remarks.append(Note(why, "warning" if running.plugin else "history"))
        # A client that runs a notebook from top to bottom has no order to get wrong.
        if self._cells.is_interactive and not afresh and (place.above or len(place.set_aside) > 1):
            remarks.append(Note(_OUT_OF_ORDER, "history"))
        return dataclasses.replace(place, remarks=remarks)
