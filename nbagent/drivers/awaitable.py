"""The driver for `arun` and `aask`. Requests go to a thread; the loop and the tools stay on the caller's."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import Callable
from typing import Any

from nbagent.drivers.cursor import Cursor
from nbagent.drivers.tasks import exits_contained
from nbagent.events import Event, Reply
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


async def _perform(step: Step) -> Any:
    if isinstance(step, Send):
        return await _send(step)
    if isinstance(step, Call):
        return await _call(step)
    if isinstance(step, Ask):
        outcome = step.function()
        return await outcome if inspect.isawaitable(outcome) else outcome
    return await _in_thread(step.function)


async def _send(step: Send) -> Reply | None:
    running = asyncio.get_running_loop()
    arrivals: asyncio.Queue[Event | None] = asyncio.Queue()

    def post(event: Event | None) -> None:
        with contextlib.suppress(RuntimeError):  # The caller's loop has closed.
            running.call_soon_threadsafe(arrivals.put_nowait, event)

    future = background.spawn(lambda: step.pump(post))
    future.add_done_callback(lambda _: post(None))
    try:
        while event := await arrivals.get():
            step.take(event)
    except BaseException:
        step.request.deadline.cancel()
        raise
    future.result()
    return step.reply


async def _call(step: Call) -> None:
    async def work(invocation: Invocation) -> Invocation:
        assert invocation.tool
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
