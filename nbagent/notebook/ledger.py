"""What the kernel's runs have sent and used, however they were started."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator

from nbagent.models.base import Model, Request
from nbagent.render.request import SentRequest
from nbagent.render.usage import Row
from nbagent.results import Turn
from nbagent.run.run import Run
from nbagent.usage import Usage

_REQUESTS = 100
_TURNS = 1000


class Ledger:
    """It keeps only the latest requests and `turns`, but its `rows` count every turn."""

    def __init__(self) -> None:
        self._sent: deque[tuple[str, SentRequest]] = deque(maxlen=_REQUESTS)
        self.turns: deque[tuple[str, Usage]] = deque(maxlen=_TURNS)
        self._usage: dict[tuple[str, str, str | None, bool], list[Usage]] = {}
        self._counts: dict[str, int] = {}
        self._held_back: dict[Run, list[tuple[str, Model, Request]]] = {}

    def add_request(self, conversation: str, run: Run, request: Request) -> None:
        held = self._held_back.get(run.lineage[-1])
        if held is None:
            self._number(conversation, run.settings.model, request)
        else:
            held.append((conversation, run.settings.model, request))

    @contextlib.contextmanager
    def in_columns(self, runs: Iterable[tuple[str, Run]]) -> Iterator[None]:
        """The requests of these labelled runs, which overlap, are numbered run by run and not by timing."""
        labels = {run: label for label, run in runs}
        self._held_back |= {run: [] for run in labels}
        try:
            yield
        finally:
            for run, label in labels.items():
                for conversation, model, request in self._held_back.pop(run):
                    self._number(conversation, model, request, label)

    def _number(self, conversation: str, model: Model, request: Request, column: str = "") -> None:
        number = self._counts[conversation] = self._counts.get(conversation, 0) + 1
        self._sent.append((conversation, SentRequest(number, model, request, column)))

    def requests(self, conversation: str) -> dict[int, SentRequest]:
        """The conversation's requests that are still kept, by number."""
        return {sent.number: sent for id, sent in self._sent if id == conversation}

    def add_turn(self, conversation: str, turn: Turn) -> None:
        self._usage.setdefault((turn.model, conversation, turn.source, turn.replayed), []).append(turn.usage)
        self.turns.append((turn.model, turn.usage))

    def forget_requests(self, conversation: str) -> None:
        self._sent = deque((each for each in self._sent if each[0] != conversation), _REQUESTS)
        self._counts.pop(conversation, None)

    def rows(self) -> list[Row]:
        return [
            Row(model, conversation, source, Usage.sum(usages), replayed, len(usages))
            for (model, conversation, source, replayed), usages in list(self._usage.items())
        ]
