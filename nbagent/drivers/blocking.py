"""The driver for `run`, `ask`, `stream` and the magic: all on the caller's thread."""

from __future__ import annotations

import contextlib
import functools
import inspect
import queue
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from nbagent.drivers.cursor import Cursor
from nbagent.errors import ConfigError
from nbagent.events import Event
from nbagent.loop import Body, converse, loop
from nbagent.results import RunResult
from nbagent.run.invocation import Invocation
from nbagent.run.run import Run
from nbagent.run.steps import Ask, Call, Send, Step
from nbagent.tools import background

# Waits are cut into slices, since on Windows a blocked wait cannot be interrupted.
POLL_SECONDS = 0.1


def drive(run: Run, body: Body = converse) -> RunResult:
    with Cursor(loop(run, body)) as cursor:
        cursor.send()
        while cursor.step:
            advance(cursor)
    return run.result


def stream(run: Run) -> Iterator[Event]:
    """The run's events as they happen. Closing the iterator early interrupts the run."""
    ready: deque[Event] = deque()
    run.add_observer(ready.append)

    def drain() -> Iterator[Event]:
        while ready:
            yield ready.popleft()

    try:
        with Cursor(loop(run)) as cursor:
            cursor.send()
            while step := cursor.step:
                yield from drain()
                if not isinstance(step, Send):
                    advance(cursor)
                    continue
                try:
                    with contextlib.closing(step.events()) as events:
                        for event in events:
                            step.take(event)
                            yield from drain()
                except Exception as error:
                    cursor.throw(error)
                else:
                    cursor.send(step.reply)
    except Exception:
        yield from drain()  # The end is reported before the error that caused it is raised.
        raise
    yield from drain()


def advance(cursor: Cursor) -> None:
    """Carry out the current step here, and move on to the next."""
    assert cursor.step
    try:
        outcome = perform(cursor.step)
    except Exception as error:
        cursor.throw(error)
    else:
        cursor.send(outcome)


def perform(step: Step) -> Any:
    """Carry out a step on this thread, and give its outcome."""
    if isinstance(step, Send):
        step.pump(step.take)
        return step.reply
    if isinstance(step, Call):
        return _call(step)
    outcome = step.function()
    if isinstance(step, Ask) and inspect.iscoroutine(outcome):
        return background.wait(_waitable(outcome))
    return outcome


def _call(step: Call) -> None:
    first, *others = step.invocations
    if not others:
        first.execute()
        if first.coroutine is None:
            return

    # Other threads post here: a function to run on this thread, or an invocation that has ended.
    # Futures would not do, since an interrupt can leave one's lock taken and its worker waiting for ever.
    mailbox: queue.SimpleQueue[Callable[[], None] | Invocation] = queue.SimpleQueue()
    cancels: list[Callable[[], object]] = []

    def finish(invocation: Invocation) -> None:
        if invocation.coroutine:
            cancels.append(background.start(_waitable(invocation.wait()), lambda _: mailbox.put(invocation)))
        else:
            mailbox.put(invocation)

    def work(invocation: Invocation) -> None:
        invocation.execute()
        finish(invocation)

    running = list(step.invocations)
    try:
        for invocation in running:
            invocation.relay = lambda function: _relay(function, mailbox, step)
            if others:
                background.spawn(functools.partial(work, invocation))
            else:
                finish(invocation)
        while running and not step.is_abandoned:
            try:
                news = mailbox.get(timeout=min(POLL_SECONDS, step.deadline.remaining() or POLL_SECONDS))
            except queue.Empty:
                step.deadline.check()
                continue
            if isinstance(news, Invocation):
                running.remove(news)
                if running and not step.is_abandoned:
                    step.overtook(news)
            else:
                news()
                step.deadline.check()
    except BaseException as error:
        step.abandon(error)
        raise
    finally:
        for cancel in cancels if running else ():
            cancel()
        for invocation in step.invocations:
            invocation.relay = lambda function: function()


def _relay(function: Callable[[], Any], mailbox: queue.SimpleQueue[Any], step: Call) -> Any:
    """Have the driver's thread call the function. `None` if the driver has stopped listening."""
    replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
    mailbox.put(lambda: replies.put(function()))
    while not step.is_abandoned:
        with contextlib.suppress(queue.Empty):
            return replies.get(timeout=POLL_SECONDS)
    return None


def _waitable(coroutine: Coroutine[Any, Any, Any]) -> Coroutine[Any, Any, Any]:
    if background.on_background_loop():
        coroutine.close()
        raise ConfigError(
            "An async tool cannot block on an agent that has async tools. Use `await agent.arun`."
        )
    return coroutine
