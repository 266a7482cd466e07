import itertools

import pytest

from tests.support.analysis import SETUP, Plain
from tests.support.editor import Editor

NUMBERS = itertools.count(1)


class Client:
    """Runs each source as a new cell, through the plugin or without it. Every question gets a yes."""

    def __init__(self, nb, editor):
        self.nb, self.editor = nb, editor

    def attempt(self, source, answers=("y",) * 20):
        if self.editor:
            return self.editor.run(source, answers=answers)
        return self.nb.run(source, cell_id=f"c{next(NUMBERS)}", answers=answers)

    def run(self, *sources, **options):
        return [self.attempt(source, **options).check() for source in sources][-1]

    def export(self, options=""):
        path = self.nb.cwd / f"plain-{next(NUMBERS)}.ipynb"
        return Plain(path, self.run(f"%agent export {path.name} {options}").html)

    def cells(self, options=""):
        """The code that `%agent cells` gives, with an empty line between cells."""
        ran = self.run(f"%agent cells {options}")
        if not self.editor:
            return "".join(each["text"] for each in ran.payloads)
        asking = [cell for cell in self.editor.cells if cell.source.startswith("%agent cells")][-1]
        inserted = (cell for cell in self.editor.cells if cell.stamp and cell.stamp["prompt"] == asking.id)
        return "\n\n".join(cell.source for cell in inserted)


def started(nb, editor):
    client = Client(nb, editor)
    # The cell that set the kernel up is no part of the notebook.
    nb.eval("get_ipython()._nbagent.chronicle._cells.clear()")
    client.run(SETUP)
    return client


@pytest.fixture
def with_plugin(nb):
    return started(nb, Editor(nb))


@pytest.fixture
def without_plugin(nb):
    return started(nb, None)


@pytest.fixture(params=["with_plugin", "without_plugin"])
def client(request):
    return request.getfixturevalue(request.param)
