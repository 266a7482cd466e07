"""What it costs to report a changed table of 5 million rows, and to undo the change, against 5 thousand.

python -m tests.benchmarks.changes
"""

import statistics
import tracemalloc

import numpy
import pandas
import polars
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import tests.conftest  # noqa: F401 (It clears the providers' variables.)
from nbagent.testing import call
from tests.benchmarks.growth import milliseconds
from tests.benchmarks.tables import number, table
from tests.support.tools import echo

REPEATS, GOAL = 101, 1.5
# A slice is a view in all three libraries, so whatever grows with the rows is ours.
CODE = "orders = orders[:-1]"


def tables(rows):
    numbers = numpy.arange(rows)
    columns = {"id": numbers, "price": numbers / 7, "city": numpy.array(["Oslo", "Lima"])[numbers % 2]}
    return {
        "pandas": pandas.DataFrame(columns),
        "polars": polars.DataFrame(columns),
        "numpy": numpy.column_stack([numbers, numbers / 7]),
    }


def changing(shell, orders):
    def prompt_and_undo():
        shell.user_ns["orders"] = orders
        with capture_output() as shown:
            shell.run_cell_magic("agent", "--new", "Drop the last order.")
            shell.run_line_magic("agent", "undo --variables")
        assert "  | orders: " in shown.stdout and shell.user_ns["orders"] is orders, shown.stdout

    return prompt_and_undo


def peak_kilobytes(function):
    """Python's and numpy's memory. tracemalloc does not see what polars allocates."""
    peaks = []
    for _ in range(9):
        tracemalloc.start()
        function()
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e3)
        tracemalloc.stop()
    return statistics.median(peaks)


def row(title, unit, large, small):
    result = "met" if large / small <= GOAL else "**missed**"
    return [
        title,
        f"{number(large)} {unit}",
        f"{number(small)} {unit}",
        f"{large / small:.2f}",
        f"≤ {GOAL}",
        result,
    ]


def main():
    shell = InteractiveShell.instance()
    shell.user_ns["model"] = echo(call("python", code=CODE))
    with capture_output():
        shell.run_line_magic("load_ext", "nbagent")
        for line in ("model model", "tools add python", "tools allow python"):
            shell.run_line_magic("agent", line)
    large, small, rows = tables(5_000_000), tables(5_000), []
    for library in large:
        both = [changing(shell, each[library]) for each in (large, small)]
        rows.append(row(f"CPU, {library}", "ms", *milliseconds(both, REPEATS)))
        rows.append(row(f"Peak memory, {library}", "kB", *map(peak_kilobytes, both)))
    print(table(["Figure", "5 million rows", "5,000 rows", "Ratio", "Goal", "Result"], rows))


if __name__ == "__main__":
    main()
