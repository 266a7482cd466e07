"""What the loop asks a driver to do. The driver sends back the outcome, or throws in the error."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from nbagent.errors import BadReplyError
from nbagent.events import Event, Observer, Reply, Retry, TextDelta
from nbagent.history.records import Suspension
from nbagent.models.base import Model, Request, streaming
from nbagent.models.deadline import Deadline
from nbagent.run.invocation import Invocation

T = TypeVar("T")


@dataclass(slots=True)
class Send:
    """Send a request, on any thread, and hand each event to `take` on the loop's. Its outcome is the reply.

    `streamed` and `reply` hold what has arrived so far, for a turn that is cut short.
    """

    model: Model
    request: Request
    observer: Observer
    streamed: list[str] = field(default_factory=list)
    reply: Reply | None = None
    started: float = field(default_factory=time.perf_counter)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def take(self, event: Event) -> None:
        if type(event) is TextDelta:
            self.streamed.append(event.text)
        elif isinstance(event, Reply):
            self.reply = event
            return
        elif isinstance(event, Retry):
            self.streamed.clear()
        self.observer(event)

    def pump(self, deliver: Observer) -> None:
        """Send the request, and call `deliver` with each event."""
        with contextlib.closing(self.events()) as events:
            for event in events:
                deliver(event)

    def events(self) -> Generator[Event, None, None]:
        """The model's events, with its stream closed however this ends."""
        check = self.request.deadline.check
        with streaming(self.model, self.request) as stream:
            for event in stream:
                yield event
                if type(event) is Reply:
                    # Wrappers, such as a recording, may have work to finish after the reply.
                    yield from stream
                    return
                check()
        raise BadReplyError(f"{self.model.name} ended without a reply.", retryable=False)


@dataclass(slots=True)
class Call:
    """Run tools, overlapping if there are several. Each invocation keeps its own outcome.

    With `may_ask`, a tool could put a question to a person, which has to happen on the caller's thread.
    `overtook` is called there with each that ends while others still run.
    """

    invocations: list[Invocation]
    deadline: Deadline
    may_ask: bool
    overtook: Callable[[Invocation], None]

    @property
    def is_abandoned(self) -> bool:
        return any(each.interrupt for each in self.invocations)

    def abandon(self, error: BaseException) -> None:
        """Tell the tools that nobody waits for them any more."""
        for invocation in self.invocations:
            invocation.interrupt = invocation.interrupt or error


@dataclass(slots=True)
class Ask:
    """Call `function` on the loop's thread, and await its value if need be. It may wait for a person."""

    function: Callable[[], Any]


@dataclass(slots=True)
class Work:
    """Call a slow function, on any thread."""

    function: Callable[[], Any]


Step: TypeAlias = Send | Call | Ask | Work
Steps: TypeAlias = Generator[Step, Any, T]


class Suspended(Exception):
    """Unwinds the loop when nobody can answer."""

    def __init__(self, suspension: Suspension) -> None:
        super().__init__()
        self.suspension = suspension
