"""Where a model's requests go, so that the user can be told when that changes."""

from __future__ import annotations

from typing import NamedTuple


class Destination(NamedTuple):
    """`address` has no credentials. It `is_gateway` if the user named it in place of the provider's own."""

    address: str
    is_gateway: bool

    def leaves(self, before: Destination) -> bool:
        return before.is_gateway and self.address != before.address


def destination_of(model: object) -> Destination | None:
    """`None` for a model that is on no server, or does not say."""
    found = getattr(model, "destination", None)
    return found if isinstance(found, Destination) else None
