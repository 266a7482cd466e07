"""What the loop asks a driver to do. The driver sends back the outcome, or throws in the error."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from nbagent.errors import BadReplyError
from nbagent.events import Event, Reply
from nbagent.history.records import Suspension
from nbagent.models.base import Model, Request
from nbagent.models.deadline import Deadline

if TYPE_CHECKING:
    from nbagent.run.invocation import Invocation

T = TypeVar("T")


@dataclass(slots=True)
class Send:
    """Send a request, on any thread, and hand each event to `take` on the loop's. No outcome."""

    model: Model
    request: Request
    take: Callable[[Event], None]

    def pump(self, deliver: Callable[[Event], object]) -> None:
        """Send the request, and call `deliver` with each event."""
        with contextlib.closing(self.events()) as events:
            for event in events:
                deliver(event)

    def events(self) -> Generator[Event, None, None]:
        """The model's events, with its stream closed however this ends."""
        stream: Iterator[Event] = self.model.stream(self.request)
        check = self.request.deadline.check
        try:
            for event in stream:
                yield event
                if type(event) is Reply:
                    # Wrappers, such as a recording, may have work to finish after the reply.
                    yield from stream
                    return
                check()
        finally:
            if close := getattr(stream, "close", None):
                close()
        raise BadReplyError(f"{self.model.name} ended without a reply.", retryable=False)


@dataclass(slots=True)
class Call:
    """Run tools, overlapping if there are several. Each invocation keeps its own outcome."""

    invocations: list[Invocation]
    deadline: Deadline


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
