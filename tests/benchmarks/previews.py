"""What it costs to show a model a table of 5 thousand rows, and one of 5 million. Prints JSON."""

import json
import time

import numpy
import pandas
import polars

from nbagent import Agent
from nbagent.testing import ScriptedModel, call

REPEATS = 15


def tables(rows):
    numbers = numpy.arange(rows)
    columns = {"id": numbers, "price": numbers / 7, "city": numpy.array(["Oslo", "Lima"])[numbers % 2]}
    yield "pandas", pandas.DataFrame(columns)
    yield "polars", polars.DataFrame(columns)
    yield "numpy", numpy.column_stack([numbers, numbers / 7])


def milliseconds(table):
    """The CPU time of a whole run, in which a tool returns the table."""

    def load():
        """Load the table."""
        return table

    agent = Agent(ScriptedModel([call("load"), "done"]), tools=[load])
    started = time.process_time()
    (record,) = agent.run("go").tool_calls
    spent = time.process_time() - started
    assert str(len(table)) in record.output.replace(",", ""), record.output
    return spent * 1e3


def main():
    samples = {
        f"{kind}-{rows}.cpu_ms": [milliseconds(table) for _ in range(REPEATS)]
        for rows in (5_000, 5_000_000)
        for kind, table in tables(rows)
    }
    print(json.dumps(samples))


if __name__ == "__main__":
    main()
