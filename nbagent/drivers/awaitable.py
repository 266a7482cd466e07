"""The driver for `arun`, `aask` and `astream`.

Requests go to a thread; the loop and the tools stay on the caller's.
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections import deque
from collections.abc import AsyncGenerator, Callable
from typing import Any

from nbagent.drivers.cursor import Cursor
from nbagent.drivers.tasks import exits_contained
from nbagent.events import Event, ToolProgress
from nbagent.loop import loop
from nbagent.models.deadline import Expired
from nbagent.results import RunResult
from nbagent.run.invocation import Invocation
from nbagent.run.run import Run
from nbagent.run.steps import Ask, Call, Send, Step
from nbagent.tools import background
from nbagent.tools.definition import is_async


async def drive(run: Run) -> RunResult:
    with Cursor(loop(run)) as cursor:
        cursor.send()
        while cursor.step:
            try:
                outcome = await _perform(cursor.step)
            except Exception as error:
                cursor.throw(error)
            else:
                cursor.send(outcome)
    return run.result


class Stream(AsyncGenerator[Event, None]):
    """A run's events. The run takes its next step only when they are asked for.

    Python closes an async generator some time after a `break`. This one closes as it is let go of, so the
    next line finds the conversation repaired and free.
    """

    def __init__(self, run: Run) -> None:
        self._events = _events(run)

    async def asend(self, value: None) -> Event:
        return await self._events.asend(value)

    async def athrow(self, *error: Any) -> Event:
        return await self._events.athrow(*error)

    def __del__(self) -> None:
        with contextlib.suppress(StopIteration):
            self._events.aclose().send(None)  # Its cleaning up never waits.


async def _events(run: Run) -> AsyncGenerator[Event, None]:
    ready: deque[Event] = deque()
    stirred = asyncio.Event()
    stir = _from_any_thread(stirred.set)

    def observe(event: Event) -> None:
        ready.append(event)
        if isinstance(event, ToolProgress):
            stir()

    async def pauses(step: Send | Call) -> AsyncGenerator[None, None]:
        """Carry out the step, and pause whenever there may be new events."""
        if isinstance(step, Send):
            async with contextlib.aclosing(_arrivals(step)) as arrivals:
                async for event in arrivals:
                    step.take(event)
                    yield
            return
        calling = asyncio.ensure_future(_call(step))
        calling.add_done_callback(lambda _: stirred.set())
        try:
            while not calling.done():
                await stirred.wait()
                stirred.clear()
                yield
        except BaseException as error:
            step.abandon(error)
            calling.cancel()
            raise
        calling.result()

    run.add_observer(observe)
    try:
        with Cursor(loop(run)) as cursor:
            cursor.send()
            while step := cursor.step:
                while ready:
                    yield ready.popleft()
                try:
                    if isinstance(step, Send | Call):
                        async with contextlib.aclosing(pauses(step)) as going:
                            async for _ in going:
                                while ready:
                                    yield ready.popleft()
                        outcome = step.reply if isinstance(step, Send) else None
                    else:
                        outcome = await _perform(step)
                except Exception as error:
                    cursor.throw(error)
                else:
                    cursor.send(outcome)
    except Exception:
        while ready:  # The end is reported before the error that caused it is raised.
            yield ready.popleft()
        raise
    while ready:
        yield ready.popleft()


async def _perform(step: Step) -> Any:
    if isinstance(step, Send):
        async with contextlib.aclosing(_arrivals(step)) as arrivals:
            async for event in arrivals:
                step.take(event)
        return step.reply
    if isinstance(step, Call):
        return await _call(step)
    if isinstance(step, Ask):
        outcome = step.function()
        return await outcome if inspect.isawaitable(outcome) else outcome
    return await _in_thread(step.function)


async def _arrivals(step: Send) -> AsyncGenerator[Event, None]:
    """The model's events. Closing this early ends the request."""
    arrivals: asyncio.Queue[Event | None] = asyncio.Queue()
    post = _from_any_thread(arrivals.put_nowait)
    future = background.spawn(lambda: step.pump(post))
    future.add_done_callback(lambda _: post(None))
    try:
        while event := await arrivals.get():
            yield event
    except BaseException:
        step.request.deadline.cancel()
        raise
    future.result()


def _from_any_thread(function: Callable[..., object]) -> Callable[..., None]:
    """Gives a function that has the running loop call this one."""
    running = asyncio.get_running_loop()

    def post(*arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # The caller's loop has closed.
            running.call_soon_threadsafe(function, *arguments)

    return post


async def _call(step: Call) -> None:
    async def work(invocation: Invocation) -> Invocation:
        assert invocation.tool
        if invocation.interrupt:  # The run ended before this task had its turn.
            return invocation
        if invocation.tool.parallel and not is_async(invocation.tool.function):
            await _in_thread(invocation.execute)
        else:
            invocation.execute()
        if invocation.coroutine:
            with exits_contained():
                await invocation.wait()
        return invocation

    tasks = {asyncio.ensure_future(work(invocation)) for invocation in step.invocations}
    try:
        while tasks and not step.is_abandoned:
            timeout = step.deadline.remaining()
            done, tasks = await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if not done and not step.deadline.remaining():
                raise Expired
            for task in done if tasks else ():
                if not task.cancelled():
                    step.overtook(task.result())
    except BaseException as error:
        step.abandon(error)
        raise
    finally:
        for task in tasks:
            task.cancel()


async def _in_thread(function: Callable[[], Any]) -> Any:
    return await asyncio.wrap_future(background.spawn(function))
