"""After any sequence of edits and runs, a prompt is sent the prompts above it, in a form that all accept."""

import itertools

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.editor import Editor

SETUP = """
import sys, numpy
sys.path.insert(0, {root!r})
from tests.support.validity import assert_valid_for_all_protocols
@tool
def grid(): return numpy.zeros(5000)
@tool(approve=True)
def wipe(): return "wiped"
"""
ENDINGS = ["", "", "\ncall grid", "\ncall grid\ncall grid", "\ncall wipe"]
OPTIONS = ["", "", "", " -c side", " --new", " --notebook"]

index = st.integers(0, 30)
prompt = st.tuples(st.sampled_from(OPTIONS), st.sampled_from(ENDINGS))
action = st.one_of(
    st.tuples(st.just("add"), index, prompt),
    st.tuples(st.just("add"), index, prompt),
    st.tuples(st.just("reword"), index, prompt),
    st.tuples(st.sampled_from(["run", "delete", "undelete", "to_markdown", "overwrite"]), index),
    st.tuples(st.just("move"), index, index),
    st.tuples(st.sampled_from(["restart", "run_all"])),
)


class Person:
    """Edits a notebook, and keeps in `answered` what each answer on screen was asked with."""

    def __init__(self, kernel, setup):
        self.editor = Editor(kernel)
        self.setup = setup
        self.answered = {}
        self.deleted = []
        self.numbers = itertools.count()
        self.restart()

    def pick(self, index):
        return self.editor.cells[index % len(self.editor.cells)]

    def source(self, prompt):
        return f"%%agent{prompt[0]}\np{next(self.numbers)}{prompt[1]}"

    def add(self, index, prompt):
        self.ask(self.editor.add(self.source(prompt), index % (len(self.editor.cells) + 1)))

    def reword(self, index, prompt):
        cell = self.pick(index)
        cell.kind, cell.source = "code", self.source(prompt)
        self.ask(cell)

    def run(self, index):
        if (cell := self.pick(index)).kind == "code":
            self.ask(cell)

    def delete(self, index):
        self.deleted.append(self.pick(index))
        self.editor.delete(self.deleted[-1])

    def undelete(self, index):
        if self.deleted:
            self.editor.cells.insert(index, self.deleted.pop())

    def to_markdown(self, index):
        vars(self.pick(index)).update(kind="markdown", outputs=[])

    def overwrite(self, index):
        self.pick(index).source = "x = 1"

    def move(self, index, to):
        self.editor.move(self.pick(index), to % len(self.editor.cells))

    def restart(self):
        self.editor.restart()
        self.editor.kernel.run(self.setup).check()

    def run_all(self):
        self.editor.run_all(self.check)

    def ask(self, cell):
        self.editor.run(cell).check()
        self.check(cell)

    def check(self, cell):
        if not cell.source.startswith("%%agent"):
            return
        line, _, text = cell.source.partition("\n")
        self.answered[cell] = ("side" in line, "--new" in line, text)
        expected = []
        for each in self.editor.cells[: self.editor.cells.index(cell) + 1]:
            if each.kind == "code" and each.source.startswith("%%agent"):
                side, afresh, text = self.answered[each]
                if side == ("side" in line):
                    expected = [text] if afresh else [*expected, text]
        kernel = self.editor.kernel
        asked = "[m.text for m in model.requests[-1].messages if m.role == 'user' and not m.is_context]"
        assert kernel.eval(asked) == expected
        kernel.eval("assert_valid_for_all_protocols(model.requests[-1])")


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(action, min_size=8, max_size=25))
def test_the_history_sent_is_the_prompts_above(nb, pytestconfig, actions):
    person = Person(nb, SETUP.format(root=str(pytestconfig.rootpath)))
    for name, *arguments in actions:
        if person.editor.cells or name in ("add", "undelete"):
            getattr(person, name)(*arguments)
