"""Threads that read code or follow a reloaded tool at the same moment do not spoil each other's work."""

import ast
import contextlib
import gc
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

from IPython.extensions.autoreload import update_function

from nbagent import Agent, Tool, tool
from nbagent.testing import ScriptedModel, call


@contextlib.contextmanager
def jostling():
    """Each collection lets another thread in, and parses code as any library's finaliser may."""

    def between(phase, info):
        time.sleep(0.0001)
        ast.parse("0")

    threshold, interval = gc.get_threshold(), sys.getswitchinterval()
    gc.callbacks.append(between)
    gc.set_threshold(100, 10**6, 10**6)
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*threshold)
        gc.callbacks.remove(between)


def on_threads(work, times=16):
    with jostling(), ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda _: work(), range(times)))


def total(numbers: list[int]):
    return sum(numbers)


def add_up():
    as_python_prints = f"[{'1, ' * 300}]"
    model = ScriptedModel([call("total", numbers=as_python_prints), "Done"])
    return Agent(model, tools=[total]).run("Add").tool_calls[0].output


def test_code_is_read_whatever_else_is_parsing():
    add_up()
    filters = list(warnings.filters)
    assert on_threads(add_up) == ["300"] * 16
    assert warnings.filters == filters and gc.isenabled()


def test_the_collector_stays_off_if_the_user_turned_it_off():
    gc.disable()
    try:
        assert add_up() == "300" and not gc.isenabled()
    finally:
        gc.enable()


def define(guard):
    @tool(approve=guard)
    def pay(amount: int):
        return "Paid"

    return pay


def test_threads_that_notice_a_reload_together_take_up_the_guard_as_written():
    pay = define(False)
    held = Tool.from_function(pay)
    agent = Agent(ScriptedModel([]), tools=[held])
    for guard in [lambda amount: amount > 100, False] * 100:
        update_function(pay, define(guard))
        on_threads(lambda: agent.request("Pay"), 4)
        assert held.approve is guard
