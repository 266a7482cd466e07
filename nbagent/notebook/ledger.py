"""What the kernel's runs have sent and used, however they were started."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nbagent.results import Turn, Usage

if TYPE_CHECKING:
    from nbagent.models.base import Model, Request

_REQUESTS = 100
_TURNS = 1000


@dataclass(frozen=True, slots=True)
class Sent:
    """A request of one of the kernel's conversations. `number` counts them, from 1."""

    number: int
    conversation: str
    model: Model
    request: Request


class Ledger:
    """`sent` and `turns` are the latest only; `rows` counts everything."""

    def __init__(self) -> None:
        self.sent: deque[Sent] = deque(maxlen=_REQUESTS)
        self.turns: deque[tuple[str, Usage]] = deque(maxlen=_TURNS)
        self._usage: dict[tuple[str, str, str | None, bool], list[Usage]] = {}
        self._counts: dict[str, int] = {}

    def add_request(self, conversation: str, model: Model, request: Request) -> None:
        number = self._counts[conversation] = self._counts.get(conversation, 0) + 1
        self.sent.append(Sent(number, conversation, model, request))

    def add_turn(self, conversation: str, turn: Turn) -> None:
        self._usage.setdefault((turn.model, conversation, turn.source, turn.replayed), []).append(turn.usage)
        self.turns.append((turn.model, turn.usage))

    def forget_requests(self, conversation: str) -> None:
        self.sent = deque((each for each in self.sent if each.conversation != conversation), _REQUESTS)
        self._counts.pop(conversation, None)

    def rows(self) -> list[tuple[str, str, str | None, Usage, bool, int]]:
        """As `render.usage.totals` takes them."""
        return [
            (model, conversation, source, Usage.sum(usages), replayed, len(usages))
            for (model, conversation, source, replayed), usages in list(self._usage.items())
        ]
