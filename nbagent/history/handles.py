"""The objects that handles stand for."""

from __future__ import annotations

from typing import Any

MOST_OBJECTS = 64
MOST_BYTES = 2**30


class Handles:
    """Objects by the node of the result that previews them. The oldest go first; the newest always stays."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[Any, int]] = {}

    def keep(self, node: int, value: Any, size: int) -> None:
        held = self._held
        held[node] = (value, size)
        while len(held) > 1 and (
            len(held) > MOST_OBJECTS or sum(size for _, size in held.values()) > MOST_BYTES
        ):
            del held[next(iter(held))]

    def values(self) -> dict[int, Any]:
        return {node: value for node, (value, _) in self._held.items()}

    def copy(self) -> Handles:
        twin = Handles()
        twin._held = dict(self._held)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return Handles, ()  # Live objects stay in their own process.
