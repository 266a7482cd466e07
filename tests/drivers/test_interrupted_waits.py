"""An interrupt that lands just as a lock is taken must not leave another thread waiting for it."""

import asyncio
import contextlib
import itertools
import sys
import threading
import time

import pytest

from nbagent import Agent, tool
from nbagent.models.deadline import Cancelled, Deadline
from nbagent.testing import ScriptedModel, call
from nbagent.tools import background


@tool(parallel=True)
def apart():
    time.sleep(0.01)


async def awaited():
    await asyncio.sleep(0.01)


@contextlib.contextmanager
def interrupt_at_lock(number):
    """Python looks for signals as a function in C returns, and `Condition.__enter__` calls one."""
    taken = itertools.count()

    def watch(frame, event, function):
        is_taking = event == "c_return" and frame.f_code is threading.Condition.__enter__.__code__
        if is_taking and next(taken) == number:
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("names", [["apart", "apart"], ["awaited"]])
def test_no_worker_and_no_event_loop_is_left_waiting(names):
    background.submit(awaited()).result()
    earlier = threading.enumerate()
    for number in itertools.count():
        agent = Agent(ScriptedModel([[call(name) for name in names], "Done"]), tools=[apart, awaited])
        with contextlib.suppress(KeyboardInterrupt), interrupt_at_lock(number):
            assert agent.run("Go").text == "Done"
            break
        background.submit(awaited()).result(timeout=10)
        for each in threading.enumerate():
            if each.name == "nbagent-worker" and each.is_alive() and each not in earlier:
                each.join(10)
                assert not each.is_alive()


def test_a_deadline_can_be_cancelled_after_an_interrupted_sleep():
    deadline = Deadline()
    with contextlib.suppress(KeyboardInterrupt), interrupt_at_lock(0):
        deadline.sleep(0.001)
    sleepers = [background.spawn(lambda: deadline.sleep(60)) for _ in range(3)]
    background.spawn(deadline.cancel).result(timeout=10)
    assert all(isinstance(each.exception(timeout=10), Cancelled) for each in sleepers)
