"""The objects that handles stand for."""

from __future__ import annotations

from collections.abc import Mapping

MOST_OBJECTS = 64
MOST_BYTES = 2**30


class Handles:
    """Objects by the node of the result that previews them. The oldest go first; the newest always stays."""

    def __init__(self, held: Mapping[int, tuple[object, int]] | None = None) -> None:
        self._held = dict(held or {})  # Each object with its size in bytes.

    def keep(self, node: int, value: object, size: int) -> None:
        held = self._held
        held[node] = (value, size)
        while len(held) > 1 and (
            len(held) > MOST_OBJECTS or sum(size for _, size in held.values()) > MOST_BYTES
        ):
            del held[next(iter(held))]

    def values(self) -> dict[int, object]:
        return {node: value for node, (value, _) in self._held.items()}

    def __copy__(self) -> Handles:
        return Handles(self._held)

    def __reduce__(self) -> tuple[object, ...]:
        return Handles, ()  # Live objects stay in their own process.
