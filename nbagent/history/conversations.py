"""The named conversations of one agent or kernel, and the file that keeps them."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nbagent import host, jsonl
from nbagent.errors import ConfigError, FileError
from nbagent.history import files
from nbagent.history.autosave import Autosave, leaves_out
from nbagent.history.conversation import Conversation

_beginning = threading.RLock()


class Conversations(Mapping[str, Conversation]):
    """Conversations by id."""

    def __init__(self) -> None:
        self._conversations: dict[str, Conversation] = {}
        self.autosave: Autosave | None = None

    def __getitem__(self, id: str) -> Conversation:
        return self._conversations[id]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._conversations))  # Another thread may begin one meanwhile.

    def __len__(self) -> int:
        return len(self._conversations)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "autosave": None}

    def open(self, which: str | Conversation) -> Conversation:
        """The conversation with this id, begun if need be. A `Conversation` is taken in under its own."""
        if not isinstance(which, str | Conversation):
            raise ConfigError(f"conversation= takes an id or a Conversation, not a {type(which).__name__}.")
        with _beginning:  # Two threads that name a new id must get the same conversation.
            if isinstance(which, str):
                which = self._conversations.get(which) or Conversation(which)
            if self.get(which.id) is not which:
                self._make_room(which)
                self._conversations[which.id] = which
                which.tree.is_listed = True
                if self.autosave:
                    self.autosave.watch(which.tree, written=False)
        return which

    def save(self, path: jsonl.PathLike) -> None:
        """Write every conversation. Only an earlier save is overwritten, never some other file."""
        path = jsonl.as_path(path)
        ids = [each.id for each in dict.fromkeys(self.values())]
        if shared := [id for id in ids if ids.count(id) > 1] if len(set(ids)) < len(ids) else []:
            raise ConfigError(f"Two conversations have the id {shared[0]!r}. Change one, and save again.")
        if self._is_autosaved(path):
            assert self.autosave
            if private := [each.id for each in self.values() if leaves_out(each.tree)]:
                raise FileError(
                    f"{path} is autosaved, and an autosave takes nothing private, as conversation "
                    f"{private[0]!r} has. To keep that too, save under another name."
                )
            return self.autosave.flush()
        if path.exists():
            files.FORMAT.check(path)
            jsonl.open_locked(path, wait=False).close()
        files.write(path, dict.fromkeys(self.values()))

    def load(self, path: jsonl.PathLike) -> tuple[list[Conversation], list[Conversation]]:
        """Take in a file's conversations. Gives those, and any that were renamed to make room for them."""
        path = jsonl.as_path(path)
        loaded = list(files.read(path).values())
        if self._is_autosaved(path):
            return [self[each.id] for each in loaded if each.id in self], []
        outcome = self._take(loaded)
        _check_pending(loaded, path)
        return outcome

    def save_automatically(self, path: jsonl.PathLike) -> tuple[list[Conversation], list[Conversation]]:
        """Resume the file or create it, and append every change from now on. Returns as `load` does."""
        path = jsonl.as_path(path)
        if self._is_autosaved(path):
            return [], []
        autosave = Autosave(path, self)
        try:
            stored = files.read(path)
            autosave.flush()
            # A conversation that has gone on since it was saved is the newer of the two.
            resumed = [each for each in stored.values() if not self._has_all_of(each)]
            self.stop_saving()
            outcome = self._take(resumed)
        except BaseException:
            autosave.close()
            raise
        with _beginning:
            self.autosave = autosave
            for conversation in self.values():
                autosave.watch(conversation.tree, written=conversation in resumed)
        _check_pending(resumed, path)
        return outcome

    def stop_saving(self) -> None:
        if self.autosave:
            self.autosave.close()
            for conversation in self.values():
                self.autosave.ignore(conversation.tree)
            self.autosave = None

    def _is_autosaved(self, path: Path) -> bool:
        return bool(self.autosave and self.autosave.path == path and self.autosave.is_current)

    def _has_all_of(self, stored: Conversation) -> bool:
        return stored.id in self and self[stored.id].tree.holds(stored.tree)

    def _take(self, loaded: list[Conversation]) -> tuple[list[Conversation], list[Conversation]]:
        for present in self.values():
            present.tree.check_idle()
        ids = {present: present.id for present in self.values()}
        for conversation in loaded:
            self.open(conversation)
        return loaded, [present for present, id in ids.items() if present.id != id]

    def _make_room(self, newcomer: Conversation) -> None:
        """A conversation that has the newcomer's id, and messages that it lacks, is kept under another."""
        present = self._conversations.pop(newcomer.id, None)
        if present is None:
            return
        present.tree.is_listed = False
        if self.autosave:
            self.autosave.ignore(present.tree)
        if present.pending and present.pending == newcomer.pending:
            present.tree.suspend(None)  # The call is now the newcomer's to answer, so that it runs once.
        if present.tree.size and not newcomer.tree.holds(present.tree):
            present.id = next(id for n in itertools.count(1) if (id := f"{newcomer.id}-{n}") not in self)
            present.tree.forget_cells()
            self.open(present)


def _check_pending(loaded: list[Conversation], path: Path) -> None:
    """A file does not know what was answered after it was written."""
    for conversation in loaded:
        if pending := conversation.pending:
            said = f"The call to {pending.name} was pending when {path.name} was written"
            if conversation.tree.close_if_answered():
                host.current().remark(f"{said}. It has been answered since, so it does not wait again.")
            else:
                host.current().remark(f"{said}. If it was approved after that, it may already have run.")
