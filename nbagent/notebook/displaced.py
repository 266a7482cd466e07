"""The values that models' code has displaced, kept so that `%agent undo --variables` can put them back."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nbagent.history.tree import Tree
from nbagent.results import Change
from nbagent.tools.changes import Shape, has_other_shape, shape_of
from nbagent.tools.effects import changed_in_place, parsed
from nbagent.tools.previews import size_of

MOST_BYTES = 2**30
MOST_EXCHANGES = 20

_ABSENT = object()


@dataclass(slots=True)
class _Swap:
    """A variable as an exchange found it, and as it left it. `size` is what is kept alive for that."""

    before: object
    shape_before: Shape | None
    after: Callable[[], object]
    shape: Shape | None
    size: int
    is_edited: bool = False


@dataclass(slots=True)
class Effects:
    """What one exchange did. `lost` are the names whose values had to be let go."""

    conversation: str
    swaps: dict[str, _Swap] = field(default_factory=dict)
    created: dict[str, None] = field(default_factory=dict)
    in_place: dict[str, None] = field(default_factory=dict)
    lost: dict[str, None] = field(default_factory=dict)

    @property
    def harmed(self) -> list[str]:
        """The variables that were there before, and that it changed."""
        return list(dict.fromkeys([*self.swaps, *self.lost, *self.in_place]))


class Displaced:
    """By the key of each exchange. Of those `undone`, the `just_undone` can still have variables put back."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.just_undone: list[str] = []
        self.undone: set[str] = set()
        self._namespace = namespace
        self._effects: dict[str, Effects] = {}
        self._running: Tree | None = None

    @contextlib.contextmanager
    def following(self, tree: Tree) -> Iterator[None]:
        """Charge what changes meanwhile to this conversation's last exchange, whichever agent does it."""
        outer, self._running, self.just_undone = self._running, self._running or tree, []
        try:
            yield
        finally:
            self._running = outer

    def add(self, changes: Sequence[Change], before: Mapping[str, object]) -> None:
        tree = self._running
        if tree is None or not tree.branch().prompts():
            return
        if not tree.branch().prompts()[-1].key:  # Giving keys reads the whole tree.
            tree.give_keys()
        effects = self._effects.setdefault(str(tree.branch().prompts()[-1].key), Effects(tree.id))
        known = {*effects.created, *effects.swaps, *effects.lost}
        for change in changes:
            name = change.name
            if swap := effects.swaps.get(name):
                # While the exchange waited for an answer, the user may have given it a value of their own.
                found = before.get(name, _ABSENT)
                is_users = found is not _ABSENT and found is not swap.after() and change.kind != "in place"
                effects.swaps[name] = self._swap(name, found if is_users else swap.before)
                if not is_users:
                    effects.swaps[name].shape_before = swap.shape_before
            elif name not in known and change.kind in ("rebound", "deleted"):
                effects.swaps[name] = self._swap(name, before[name])
            if name not in known and change.kind in ("created", "in place"):
                (effects.created if change.kind == "created" else effects.in_place)[name] = None
        self._bound()

    @property
    def holds_values(self) -> bool:
        return any(each.swaps for each in self._effects.values())

    def note_edits(self, python: str) -> None:
        """The user has run this code, which may have changed variables in place."""
        for name in changed_in_place(parsed(python), self._namespace):
            for swap in self._swaps_that_left(name):
                swap.is_edited = True

    def of(self, key: str | None) -> Effects | None:
        return self._effects.get(key or "")

    def left_in(self, conversation: str) -> list[str]:
        """The keys of its exchanges that were just undone and whose changes stay, latest first."""
        return [key for key in self.just_undone if (of := self.of(key)) and of.conversation == conversation]

    def restore(self, keys: Sequence[str]) -> dict[str, list[str]]:
        """Put back what can be, for each exchange in turn. Gives the variables by what became of them."""
        outcome: dict[str, dict[str, None]] = {}
        for key in keys:
            if effects := self._effects.pop(key, None):
                for title, names in self._restore(effects).items():
                    outcome.setdefault(title, {}).update(dict.fromkeys(names))
        return {title: list(names) for title, names in outcome.items() if names}

    def forget(self, conversation: str) -> None:
        for effects in self._effects.values():
            if effects.conversation == conversation:
                _let_go(effects, list(effects.swaps))

    def _restore(self, effects: Effects) -> dict[str, Iterable[str]]:
        restored, edited = [], []
        for name, swap in effects.swaps.items():
            now = self._namespace.get(name, _ABSENT)
            if now is swap.after() and not swap.is_edited and not has_other_shape(now, swap.shape):
                self._namespace[name] = swap.before
                restored.append(name)
                if has_other_shape(swap.before, swap.shape_before):  # Another name led to it meanwhile.
                    effects.in_place[name] = None
            else:
                edited.append(name)
        # The user did not make these changes, so they do not stand in the way of undoing an earlier exchange.
        for name in effects.in_place:
            for swap in self._swaps_that_left(name):
                swap.shape = shape_of(self._namespace.get(name))
        return {
            "Put back": restored,
            "Left alone, as changed since": edited,
            "Cannot undo a change in place": effects.in_place,
            "Cannot put back, as too large or too old to keep": effects.lost,
            "Created, and still there": [name for name in effects.created if name in self._namespace],
        }

    def _swaps_that_left(self, name: str) -> list[_Swap]:
        """Those whose exchange left this variable with the object that it has now."""
        swaps = (each.swaps[name] for each in self._effects.values() if name in each.swaps)
        return [swap for swap in swaps if swap.after() is self._namespace.get(name)]

    def _swap(self, name: str, before: object) -> _Swap:
        value, size = self._namespace.get(name, _ABSENT), size_of(before)
        try:
            reference = weakref.ref(value)
        except TypeError:  # A list or a number can be known again only by keeping it.
            return _Swap(before, shape_of(before), lambda: value, shape_of(value), size + size_of(value))
        gone = object()

        def after() -> object:
            return gone if (held := reference()) is None else held

        return _Swap(before, shape_of(before), after, shape_of(value), size)

    def _bound(self) -> None:
        """The newest values have the first claim on the room."""
        room = MOST_BYTES
        holding = [each for each in reversed(self._effects.values()) if each.swaps]
        for age, effects in enumerate(holding):
            for name, swap in list(effects.swaps.items()):
                if age < MOST_EXCHANGES and swap.size <= room:
                    room -= swap.size
                else:
                    _let_go(effects, [name])


def _let_go(effects: Effects, names: list[str]) -> None:
    for name in names:
        del effects.swaps[name]
        effects.lost[name] = None
