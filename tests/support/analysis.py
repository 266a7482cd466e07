"""For tests of plain notebooks: prompts that run code, and reading back what was exported."""

import contextlib
import io
import json

import nbformat

from tests.support.echo import calling

SETUP = """\
import pandas as pd
from nbagent import tool

rides = pd.DataFrame({"station": ["Park", "Harbour"] * 200, "minutes": range(400)})

@tool
def select(table: pd.DataFrame, station: str) -> pd.DataFrame:
    return table[table.station == station]

@tool
def total(table: pd.DataFrame) -> int:
    return int(table.minutes.sum())
"""
PARK = ("select", {"table": "rides", "station": "Park"})
TOTAL = ("total", {"table": "@result_1"})


def running(*codes, options=""):
    """A prompt cell that has the `python` built-in run each of these."""
    return calling(*(("python", {"code": code}) for code in codes), options=f"-t python {options}")


class Plain:
    """An exported notebook. `said` is what the export showed."""

    def __init__(self, path, said=""):
        self.path, self.said = path, said
        self.text = path.read_text("utf-8")
        nbformat.validate(json.loads(self.text))
        self.cells = nbformat.reads(self.text, as_version=4).cells
        self.code = [cell.source for cell in self.cells if cell.cell_type == "code"]
        self.prose = [cell.source for cell in self.cells if cell.cell_type == "markdown"]

    def cell(self, containing):
        (found,) = (each for each in self.cells if each.cell_type == "code" and containing in each.source)
        return found

    def run(self):
        """The variables that its code leaves."""
        assert not any("nbagent" in code or "%agent" in code for code in self.code), self.code
        variables = {"__name__": "__main__"}
        with contextlib.chdir(self.path.parent), contextlib.redirect_stdout(io.StringIO()):
            for code in self.code:
                exec(code, variables)
        return variables
