"""A traceback names files that differ between kernels and machines."""

import pytest

from nbagent import Agent, Recording, ReplayError
from nbagent.testing import ScriptedModel, call

HERE = 'File "/tmp/ipykernel_12/345.py", line 1\nFile "/a/lib/python3.11/site-packages/pandas/x.py", line 7'
THERE = (
    'File "/var/T/ipykernel_987/345.py", line 1\nFile "/b/lib/python3.13/site-packages/pandas/x.py", line 7'
)


def run(path, mode, said):
    def fail() -> str:
        return said

    model = ScriptedModel([call("fail"), "Done."] if mode == "record" else [])
    return Agent(model, tools=[fail], recording=Recording(path, mode)).run("Go").text


def test_a_traceback_from_another_kernel_and_machine_matches_and_another_line_does_not(path):
    assert run(path, "record", HERE) == run(path, "replay", THERE)
    with pytest.raises(ReplayError):
        run(path, "replay", THERE.replace("line 1", "line 2"))


def test_a_result_that_names_no_cell_is_stored_as_in_released_recordings(path):
    run(path, "record", HERE.partition("\n")[2])
    assert "/a/lib/python3.11/site-packages/pandas" in path.read_text()
