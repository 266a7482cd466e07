"""Calling one tool the way a model does, and watching the processes that it starts."""

import contextlib
import json
import subprocess
import sys
import time

import psutil

from nbagent import Agent
from nbagent.messages import ToolCall
from nbagent.testing import ScriptedModel


def agent_calling(tools, name, args, **options):
    return Agent(ScriptedModel([ToolCall("c1", name, json.dumps(args)), "done"]), tools=[tools], **options)


def use(tools, tool_name, /, **args):
    """The record of one call. A guarded tool is left pending."""
    return agent_calling(tools, tool_name, args).run("Go.").tool_calls[0]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def serving(script, folder):
    """The address and the process of an MCP server that this script runs on loopback."""
    port = folder / "port"
    with subprocess.Popen([sys.executable, script, "http", port]) as process:
        try:
            assert eventually(lambda: port.exists() and port.read_text(), 120)
            yield f"http://127.0.0.1:{port.read_text()}", process
        finally:
            process.kill()
