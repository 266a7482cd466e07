"""Whether cost follows the work: an ask in a long conversation, and a request with many tools and variables.

python -m tests.benchmarks.growth
"""

import statistics
import tempfile
import time
from pathlib import Path

import tests.conftest  # noqa: F401 (It clears the providers' variables.)
from nbagent import Agent, Conversation, Message, Recording, Tool, tool
from nbagent.testing import ScriptedModel, call
from tests.benchmarks.tables import number, table
from tests.support.tools import echo

ASKS, GOAL = 300, 1.5


@tool(replay=True)
def lookup():
    return "found"


def milliseconds(functions, repeats):
    """The median CPU time of each. They take turns, and each first runs once unmeasured."""
    samples = [[] for _ in functions]
    for _ in range(repeats + 1):
        for function, own in zip(functions, samples, strict=True):
            started = time.process_time()
            function()
            own.append((time.process_time() - started) * 1e3)
    return [statistics.median(own[1:]) for own in samples]


def asking(count, recording, **bounds):
    old = (each for at in range(count // 2) for each in (Message.user(f"q{at:05}"), Message.assistant("a")))
    conversation = Conversation("c", old)
    agent = Agent(
        echo(call("lookup")), tools=[lookup], conversation=conversation, recording=recording, **bounds
    )
    return lambda: agent.ask("more").raise_for_status()


def requesting(tools, variables):
    def taking(kind):
        def use(value: kind):
            pass

        return Tool.from_function(use, name=kind.__name__)

    kinds = [type(f"Kind{at}", (), {}) for at in range(tools)]
    namespace = {f"v{at}": (at, str(at), [at])[at % 3] for at in range(variables)}
    agent = Agent(ScriptedModel(lambda request: "ok"), tools=list(map(taking, kinds)), namespace=namespace)
    return lambda: agent.run("Go").raise_for_status()


def row(title, own, other, against):
    result = "met" if own / other <= GOAL else "**missed**"
    return [
        title,
        f"{number(own)} ms",
        f"{number(other)} ms ({against})",
        f"{own / other:.2f}",
        f"≤ {GOAL}",
        result,
    ]


def main():
    rows = []
    for bound, most in (("max_messages", 40), ("max_chars", 300)):
        with tempfile.TemporaryDirectory() as folder:
            for title, mode in (("live", None), ("recording", "auto"), ("replayed", "replay")):
                asks = [
                    asking(count, mode and Recording(Path(folder, f"{count}.jsonl"), mode), **{bound: most})
                    for count in (50_000, 500)
                ]
                rows.append(
                    row(f"An ask at 50,000 messages, `{bound}`, {title}", *milliseconds(asks, ASKS), "at 500")
                )
    both, *apart = milliseconds([requesting(300, 10_000), requesting(300, 3), requesting(1, 10_000)], 30)
    rows.append(row("A run with 300 tools and 10,000 variables", both, sum(apart), "each alone, added"))
    print(table(["Figure", "CPU", "Against", "Ratio", "Goal", "Result"], rows))


if __name__ == "__main__":
    main()
