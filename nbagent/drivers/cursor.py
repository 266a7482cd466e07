"""A driver's hold on one loop."""

from __future__ import annotations

import contextlib
from types import TracebackType
from typing import Self

from nbagent.run.steps import Step, Steps


class Cursor:
    """`step` is what to do next, or `None` at the end. Answer it with `send` or `throw`.

    As a context manager it makes sure that an exception in the driver itself,
    such as an interrupt between two steps, passes through the loop, which repairs the history.
    """

    def __init__(self, steps: Steps[None]) -> None:
        self._steps = steps
        self.step: Step | None = None

    def send(self, outcome: object = None) -> None:
        try:
            self.step = self._steps.send(outcome)
        except StopIteration:
            self.step = None

    def throw(self, error: BaseException) -> None:
        try:
            self.step = self._steps.throw(error)
        except StopIteration:
            self.step = None

    def abort(self, error: BaseException) -> None:
        """End the loop because of `error`, which the caller goes on to raise."""
        with contextlib.suppress(StopIteration, type(error)):
            self._steps.throw(error)
        self._steps.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None:
            self.abort(error)
            error.__traceback__ = traceback
