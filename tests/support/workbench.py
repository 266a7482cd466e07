"""A notebook's worth of tools for the tests of the buttons, the panel and `%agent rerun`."""

import subprocess
import sys

# The model makes each call that a prompt lists, as in `add {"a": 1, "b": 2}`, and then repeats the results.
SETUP = '''
%load_ext nbagent
import asyncio, json, os, sqlite3, threading, time
from typing import Literal
from nbagent import Agent, Price, ToolContext, tool
from nbagent.notebook.kernel import KernelState
from nbagent.testing import ScriptedModel, call

state, ran, db = KernelState.of(get_ipython()), [], sqlite3.connect(":memory:")

def gate():
    while not os.path.exists("go"):
        time.sleep(0.01)
    os.remove("go")

def script(request):
    last = request.messages[-1]
    if last.role == "tool":
        if last.text == "Dropped fatal.":
            raise RuntimeError("the model broke")
        return f"Heard: {last.text}"
    if last.text == "slow":
        gate()
    lines = [line.split(" ", 1) for line in last.text.splitlines() if line.endswith("}")]
    return [call(name, **json.loads(args)) for name, args in lines] or f"Echo: {last.text}"

@tool
def add(a: int, b: int = 10) -> int:
    """Add two numbers."""
    return a + b

@tool(approve=True)
def drop(table: str, ctx: ToolContext) -> str:
    """Drop a table."""
    db.execute("select 1")  # This fails on any thread but the one that connected.
    ran.append(table)
    if table == "slow":
        ctx.progress("halfway there")
        gate()
    return f"Dropped {table}."

@tool
def choose(ctx: ToolContext) -> str:
    """Ask for a colour."""
    return "Chose " + ctx.ask("Which colour?")

model = ScriptedModel(script, price=Price(3, 15))
%agent model model
'''

AFRESH = """
%agent reset --all
from nbagent.notebook import clicks
clicks.PAUSE_SECONDS = 0
state.always.clear()
state.recording = None
state.tools.remove(*state.tools.names)
for name, trait in state.config.traits(config=True).items():
    setattr(state.config, name, trait.default())
"""


def afresh(kernel):
    kernel.run(SETUP).check()
    kernel.run(AFRESH).check()
    kernel.run(SETUP).check()
    return kernel


def nbval(path):
    """Run strict nbval on a notebook."""
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", path.name]
    return subprocess.run(command, cwd=path.parent, capture_output=True, text=True)


def button(where, name):
    """In a browser, as is `tab`."""
    return where.get_by_role("button", name=name, exact=True)


def tab(panel, title):
    button(panel.locator(".nba-tabs"), title).click()
    return panel.locator(".nba-pages > :visible")
