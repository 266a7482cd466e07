"""The rules for when a recording is read and written, and what this process has used of it."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from nbagent import jsonl
from nbagent.errors import ConfigError, FileError, did_you_mean
from nbagent.models.base import Model
from nbagent.models.catalog import names_of
from nbagent.recording import journal
from nbagent.recording.entries import Answered, Entry, RecordedReply, RequestIds, RequestPiece
from nbagent.recording.matching import Matcher, Outline
from nbagent.recording.store import Store, pieces_of
from nbagent.tools.previews import relation_rows

MODES = ("auto", "replay", "record", "reuse")
VARIABLE = "NBAGENT_RECORDING"

# The files that NBAGENT_RECORDING=record has started anew. Opening one again must not drop its new entries.
_begun: set[Path] = set()


class Tape:
    """What the rest of nbagent knows of a `Recording`, whose docstring explains the arguments.

    `models` are those that the file was made with. It is empty where any model may be added.
    """

    def __init__(
        self, path: jsonl.PathLike, mode: str | None = None, scrub: object = (), *, any_model: bool = False
    ) -> None:
        if not isinstance(path, str | os.PathLike) or not str(path).strip():
            raise ConfigError(f"A recording needs a file's path, such as 'chat.jsonl', not {path!r:.60}.")
        self.path = jsonl.as_path(path)
        self.mode = chosen_mode(mode)
        self.mode_was_given = mode is not None
        self.matcher = Matcher(scrub)
        self._journal = journal.current()
        self._used: set[str] = set()
        # Who has asked each question, in order, and the entry for each `Pending`, by its id.
        self._askers: dict[str, list[object]] = {}
        self._askings: dict[str, Answered] = {}

        by_variable = self.mode == "record" and mode is None
        anew = self.mode == "record" and not (by_variable and (self._journal or self.path in _begun))
        self._store = Store(self.path, anew=anew)
        if by_variable:
            _begun.add(self.path)
        entries = self._store.entries()
        self._inherited = frozenset(entries)
        replies = [each for each in entries.values() if isinstance(each, RecordedReply)]
        pieces = (each.content or {} for each in entries.values() if isinstance(each, RequestPiece))
        relation_rows.note(self, (str(each.get("text", "")) for each in pieces))
        # Each list of tools that the file has, by its id.
        self._tool_lists = {id: pieces_of(entries, id) for id in {each.request.tools for each in replies}}
        self._outdated: frozenset[str] = frozenset()
        self._first_models = frozenset(name for each in replies for name in (each.model, each.asked) if name)
        self.models: frozenset[str] = frozenset()
        if self.mode == "auto" and not any_model and not self._journal:
            self.models = self._first_models
        if self._journal:
            journal.write(self._journal, self.path, writable=self.is_writable)
            # Several notebooks may share the file, so the old entries are passed over, and pruned at the end.
            if by_variable:
                self._outdated = self._inherited - journal.read(self._journal)[self.path].recorded

    @property
    def failure(self) -> FileError | None:
        """Why the latest entries are only in memory, if the last write failed."""
        return self._store.failure

    def prune(self) -> int:
        """Remove the entries that this object found in the file and has not used. Returns how many."""
        if not self._used:
            raise ConfigError(
                f"Nothing in {self.path.name} has been used yet, so pruning would empty it. "
                "Run everything that needs it first, or use `nbagent record NOTEBOOK`."
            )
        return self._store.prune(lambda key: key in self._inherited and key not in self._used)

    def __repr__(self) -> str:
        return f"Recording({self.path.name!r})"

    @property
    def is_writable(self) -> bool:
        """If not, nobody is there to record, so a person's recorded answers are replayed too."""
        return self.mode in ("auto", "record")

    @property
    def was_used(self) -> bool:
        return bool(self._used)

    def all_entries(self) -> dict[str, Entry]:
        return self._store.entries()

    def takes_model(self, model: Model) -> bool:
        """Whether this model's replies belong in the file."""
        return not self.models or not self.models.isdisjoint(names_of(model)) or not self.path.exists()

    def came_with_replies_of(self, model: Model) -> bool:
        """Whether the file had replies of this model when it was opened."""
        return not self._first_models.isdisjoint(names_of(model))

    def spellings(self, outline: Outline) -> Iterator[RequestIds]:
        """The ids that a request may be recorded under: its own, then those with reworded built-in tools."""
        yield outline.ids
        if outline.built_ins:
            for id, pieces in sorted(self._tool_lists.items()):
                if id != outline.ids.tools and outline.fits_tools(pieces):
                    yield dataclasses.replace(outline.ids, tools=id)

    def find_reply(self, ids: RequestIds, model: str) -> RecordedReply | None:
        """The reply to this request. One that was given under other cells does if no model may be asked.

        So does one under the same code, if either side could not see the Markdown.
        """
        found = self.find_entry(ids.key(model))
        if isinstance(found, RecordedReply) or not ids.cells:
            return found if isinstance(found, RecordedReply) else None
        others = [
            each
            for key, each in self.all_entries().items()
            if isinstance(each, RecordedReply)
            and each.request.cells
            and key == dataclasses.replace(ids, cells=each.request.cells).key(model)
            and not self._is_outdated(key)
        ]
        code, _, prose = ids.cells.partition(".")
        same_code = [each for each in others if each.request.cells.startswith(f"{code}.")]
        if self.mode == "replay":
            return next(reversed(same_code or others), None)
        return next(
            (each for each in reversed(same_code) if not prose or each.request.cells == f"{code}."), None
        )

    def place_of_asking(self, pending_id: str, first: Answered, asker: object) -> Answered:
        """Make the entry for a new question to a person. `first` is what it would be for its first asker.

        An asker who comes again, such as a cell that is run twice, takes its old place.
        """
        askers = self._askers.setdefault(first.id, [])
        if asker not in askers:
            askers.append(asker)
        self._askings[pending_id] = dataclasses.replace(first, repeat=askers.index(asker))
        return self._askings[pending_id]

    def known_asking(self, pending_id: str) -> Answered | None:
        return self._askings.get(pending_id)

    def start_from_top(self) -> None:
        """The notebook is run again, and will ask its questions in the same order."""
        self._askers.clear()

    def find_entry(self, key: str) -> Entry | None:
        return None if self._is_outdated(key) else self._store.get(key)

    def _is_outdated(self, key: str) -> bool:
        return key in self._outdated and key not in self._used

    def mark_used(self, entry: Entry) -> None:
        if self._journal and entry.key not in self._used:
            journal.write(self._journal, self.path, replayed=entry.key)
        self._used.add(entry.key)

    def keep_entry(self, entry: Entry, outline: Outline | None = None, *, replace: bool = True) -> Entry:
        """Store the entry and return it. Without `replace`, a reply that came meanwhile is kept instead."""

        def yields_to(other: Entry) -> bool:
            answered = isinstance(other, RecordedReply) and other.message is not None
            return answered and not replace and not self._is_outdated(other.key)

        held = self._store.add(entry, outline.lists if outline else (), yields_to)
        if outline:
            self._tool_lists[outline.ids.tools] = outline.lists[1]
        self._used.add(entry.key)
        if self._journal:
            journal.write(self._journal, self.path, recorded=entry.key, failure=str(self.failure or ""))
        return held


def chosen_mode(given: str | None) -> str:
    # The second test covers collection, before any test has started.
    under_pytest = "PYTEST_CURRENT_TEST" in os.environ or (
        "PYTEST_VERSION" in os.environ and "_pytest" in sys.modules
    )
    default = os.environ.get(VARIABLE, "").strip().lower() or ("replay" if under_pytest else "auto")
    mode = default if given is None else given
    if mode not in MODES:
        where = f" (from {VARIABLE})" if given is None else ""
        raise ConfigError(
            f"No recording mode {mode!r:.40}{where}.{did_you_mean(str(mode), MODES)} "
            f"The modes are {', '.join(MODES)}."
        )
    return mode
