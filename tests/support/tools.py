"""Small tools that many tests need."""

from nbagent import Agent, tool
from nbagent.testing import ScriptedModel, call


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def ping():
    return "pong"


def guarded(approve=True, **options):
    """A `delete` tool that needs approval, and the list of tables that it has deleted."""
    deleted = []

    @tool(approve=approve, **options)
    def delete(table: str, force: bool = False):
        deleted.append(table)
        return f"Deleted {table}"

    return delete, deleted


def echo(*first):
    """A model that makes these calls after each prompt, and then repeats the last result."""

    def answer(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else list(first)

    return ScriptedModel(answer)


def called(function, settings=None, /, **args):
    """The record of one call of a tool, made through the loop."""
    agent = Agent(ScriptedModel([]), tools=[function], **(settings or {}))
    [name] = agent.tools.by_name()
    return agent.run("Go", model=echo(call(name, **args))).tool_calls[0]
