"""`Recording`: a file of replies, and the rules for when it is read and written."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from nbagent import jsonl
from nbagent.errors import ConfigError, FileError, did_you_mean
from nbagent.models.base import Model
from nbagent.recording import blocks, journal
from nbagent.recording.entries import Answered, Entry, Exchange, Sent
from nbagent.recording.matching import Matcher
from nbagent.recording.replaying import Recorded, names_of
from nbagent.recording.store import Store

MODES = ("auto", "replay", "record")
VARIABLE = "NBAGENT_RECORDING"

# The files that NBAGENT_RECORDING=record has started anew. Opening one again must not drop its new entries.
_begun: set[Path] = set()


class Recording:
    """A model's replies, kept in a file and replayed for the same request. Tools really run.

    Give it as `Agent(recording=...)`, use `wrap(model)`, or open it with `with` for every run in the block.

    `mode` is "auto" (replay what is there, and record the rest), "replay" (never call a model) or "record"
    (start anew). It defaults to `NBAGENT_RECORDING`, else "replay" under pytest, else "auto".
    `scrub` holds regular expressions, (pattern, replacement) pairs or functions, for text that differs
    from run to run. A model that an existing file does not know runs unrecorded, unless `any_model`.
    """

    def __init__(
        self, path: jsonl.PathLike, mode: str | None = None, scrub: Any = (), *, any_model: bool = False
    ) -> None:
        if not isinstance(path, str | os.PathLike) or not str(path).strip():
            raise ConfigError(f"A recording needs a file's path, such as 'chat.jsonl', not {path!r:.60}.")
        self.path = jsonl.as_path(path)
        self.mode = chosen_mode(mode)
        self._mode_given = mode is not None
        self._matcher = Matcher(scrub)
        self._journal = journal.current()
        self._used: set[str] = set()
        # Who has asked each question, in order, and the entry for each asking, by the id of its `Pending`.
        self._askers: dict[str, list[object]] = {}
        self._askings: dict[str, Answered] = {}

        by_variable = self.mode == "record" and mode is None
        anew = self.mode == "record" and not (by_variable and (self._journal or self.path in _begun))
        self._store = Store(self.path, anew=anew)
        if by_variable:
            _begun.add(self.path)
        entries = self._store.entries()
        self._inherited = frozenset(entries)
        self._outdated: frozenset[str] = frozenset()
        self._models = frozenset(
            name
            for each in entries.values()
            if isinstance(each, Exchange) and not (any_model or self._journal or self.mode != "auto")
            for name in (each.model, each.asked or each.model)
        )
        if self._journal:
            journal.write(self._journal, self.path, writable=self.mode != "replay")
            # Several notebooks may share the file, so the old entries are passed over, and pruned at the end.
            if by_variable:
                self._outdated = self._inherited - journal.read(self._journal)[self.path].recorded

    @property
    def failure(self) -> FileError | None:
        """Why the latest entries are only in memory, if the last write failed."""
        return self._store.failure

    def wrap(self, model: Model | str) -> Model:
        """The model, answering from this recording where it can."""
        if isinstance(model, str):
            from nbagent.models.catalog import resolve

            model = resolve(model)
        if not (hasattr(model, "stream") and hasattr(model, "name")):
            raise ConfigError(f"wrap takes a model or a model's name, not a {type(model).__name__}.")
        return Recorded(model, self)

    def prune(self) -> int:
        """Remove the entries that this object found in the file and has not used. Gives how many."""
        if not self._used:
            raise ConfigError(
                f"Nothing in {self.path.name} has been used yet, so pruning would empty it. "
                "Run everything that needs it first, or use `nbagent record NOTEBOOK`."
            )
        return self._store.prune(lambda key: key in self._inherited and key not in self._used)

    def __enter__(self) -> Self:
        blocks.enter(self)
        return self

    def __exit__(self, *exception: object) -> None:
        blocks.leave(self)

    def __repr__(self) -> str:
        return f"Recording({self.path.name!r})"

    def _takes(self, model: Model) -> bool:
        """Whether this model's replies belong in the file."""
        return not self._models or not self._models.isdisjoint(names_of(model)) or not self.path.exists()

    def _find(self, key: str) -> Entry | None:
        return None if self._is_outdated(key) else self._store.get(key)

    def _is_outdated(self, key: str) -> bool:
        return key in self._outdated and key not in self._used

    def _use(self, entry: Entry) -> None:
        if self._journal and entry.key not in self._used:
            journal.write(self._journal, self.path, replayed=entry.key)
        self._used.add(entry.key)

    def _keep(self, entry: Entry, lists: Iterable[list[Sent]] = (), *, replace: bool = True) -> Entry:
        """Gives the entry that holds: without `replace`, a reply that came in the meantime stays."""

        def yields_to(other: Entry) -> bool:
            answered = isinstance(other, Exchange) and other.message is not None
            return answered and not replace and not self._is_outdated(other.key)

        held = self._store.add(entry, lists, yields_to)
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
