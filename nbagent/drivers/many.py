"""The driver for many runs at once. Their requests overlap; their tools take turns on the caller's thread."""

from __future__ import annotations

import contextvars
import functools
import queue
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from nbagent.drivers import blocking
from nbagent.drivers.cursor import Cursor
from nbagent.errors import ReplayError
from nbagent.events import Event
from nbagent.loop import loop
from nbagent.run.run import Run
from nbagent.run.steps import Call, Send, Step, Work
from nbagent.tools import background

T = TypeVar("T")

# A job yields runs, one after another, and goes on when each has ended. A failure is in `run.result`.
Job: TypeAlias = Generator[Run, None, T]


def drive(jobs: Iterable[Job[Any]], concurrency: int, tick: Callable[[], object] = lambda: None) -> None:
    """Drive the jobs, taking each only when there is room for it. `tick` is called often, on this thread.

    A run that fails does not stop the others. An interrupt, an error from a job itself, or a gap in a
    recording ends the runs under way as interrupted, closes their jobs, and is raised.
    """
    crowd = _Crowd()
    waiting = iter(jobs)
    try:
        while True:
            while len(crowd.seats) < concurrency and (job := next(waiting, None)):
                crowd.admit(job)
                tick()
            if not crowd.seats:
                return
            crowd.receive()
            tick()
    except BaseException:
        crowd.abort()
        raise
    finally:
        crowd.dismiss()


@dataclass(slots=True)
class _Seat:
    job: Job[Any]
    run: Run
    cursor: Cursor
    # A request's events wait here, since waking the driver for each chunk would cost more than the chunk.
    arrived: deque[Event] = field(default_factory=deque)

    def take_events(self) -> None:
        while self.arrived and isinstance(self.cursor.step, Send):
            self.cursor.step.take(self.arrived.popleft())


class _Crowd:
    def __init__(self) -> None:
        self.seats: dict[Job[Any], _Seat] = {}
        self._mailbox: queue.SimpleQueue[tuple[_Seat, Future[Any], float]] = queue.SimpleQueue()
        self._errands: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._workers = 0
        self._looked = time.monotonic()

    def admit(self, job: Job[Any]) -> None:
        """Start the job's next run, or let the job go if it has none."""
        for run in job:
            seat = self.seats[job] = _Seat(job, run, Cursor(loop(run)))
            if self._advance(seat, seat.cursor.send):
                return
        self.seats.pop(job, None)

    def receive(self) -> None:
        """Go on from the next step that a worker finishes, if one does soon."""
        if time.monotonic() - self._looked >= blocking.POLL_SECONDS:
            self._looked = time.monotonic()
            for seat in self.seats.values():
                seat.take_events()
        try:
            seat, news, posted = self._mailbox.get(timeout=blocking.POLL_SECONDS)
        except queue.Empty:
            return
        cursor, step = seat.cursor, seat.cursor.step
        seat.take_events()
        _credit(seat, time.perf_counter() - posted)
        error = news.exception()
        if error:
            move = functools.partial(cursor.throw, error)
        else:
            move = functools.partial(cursor.send, step.reply if isinstance(step, Send) else news.result())
        if not self._advance(seat, move):
            self.admit(seat.job)

    def abort(self) -> None:
        interrupt = KeyboardInterrupt()
        for seat in self.seats.values():
            step = seat.cursor.step
            if isinstance(step, Send):
                step.request.deadline.cancel()
            elif isinstance(step, Call):
                step.abandon(interrupt)
        for seat in self.seats.values():
            seat.take_events()
            seat.cursor.abort(interrupt)
            seat.job.close()

    def dismiss(self) -> None:
        for _ in range(self._workers):
            self._errands.put(None)

    def _advance(self, seat: _Seat, move: Callable[[], None]) -> bool:
        """Move the run on until a worker has its next step. `False` if it ended first."""
        cursor = seat.cursor
        try:
            move()
            while cursor.step and not _overlaps(cursor.step):
                blocking.advance(cursor)
        except ReplayError:
            raise
        except Exception:
            return False
        if cursor.step is None:
            return False
        post = functools.partial(self._post, seat)
        if isinstance(cursor.step, Send):
            work = functools.partial(cursor.step.pump, seat.arrived.append)
        else:
            work = functools.partial(blocking.perform, cursor.step)
        self._errands.put(functools.partial(contextvars.copy_context().run, _attempt, work, post))
        # Workers are kept, since starting a thread makes this one wait until the system has scheduled it.
        if self._workers < len(self.seats):
            self._workers += 1
            background.spawn(self._serve)
        return True

    def _serve(self) -> None:
        while errand := self._errands.get():
            errand()

    def _post(self, seat: _Seat, news: Future[Any]) -> None:
        self._mailbox.put((seat, news, time.perf_counter()))


def _attempt(work: Callable[[], Any], post: Callable[[Future[Any]], None]) -> None:
    outcome: Future[Any] = Future()
    try:
        outcome.set_result(work())
    except BaseException as error:
        outcome.set_exception(error)
    post(outcome)


def _overlaps(step: Step) -> bool:
    if isinstance(step, Call):
        return not step.may_ask and all(each.is_parallel for each in step.invocations)
    return isinstance(step, Send | Work)


def _credit(seat: _Seat, waited: float) -> None:
    """Time spent queueing behind other runs' tools counts neither as latency nor towards the timeout."""
    run, step = seat.run, seat.cursor.step
    run.credit(waited)
    if isinstance(step, Send):
        step.started += waited
        if step.request.deadline is not run.deadline:  # It is a nested run's.
            step.request.deadline.extend(waited)
