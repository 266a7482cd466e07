"""Why a row did not pass, in words. Give these a row from `for_display`, if it may be private."""

from __future__ import annotations

from nbagent.lab.evaluation.rows import Row
from nbagent.lab.evaluation.scores import heading_of
from nbagent.lab.evaluation.tool_choices import fits, in_order
from nbagent.render.formats import one_line


def title(row: Row) -> str:
    return f"Case {row.number}, {one_line(row.variant, 40)}" + (f" #{row.sample + 1}" if row.sample else "")


def fault(row: Row) -> str:
    """The checks or the ending that are to blame. It quotes no content, and is the same on every run."""
    faults = [each for each in row.verdicts if each.passed is row.passed]
    if row.status != "done" and not (row.passed is False and faults):
        return one_line(row.error_type or row.limit or row.status)
    return ", ".join(heading_of(one_line(each.name, 30), each.model_labelled) for each in faults)


def wrong_call(row: Row) -> str:
    """As in "called cancel instead of refund"; nothing if the right tools were called, or none was named."""
    expected = row.expected_tools
    has_failed = any(each.tools is not None and not each.passed for each in row.verdicts)
    if expected is None or not has_failed or fits(expected, row.called):
        return ""
    return f"called {in_order(row.called)} instead of {in_order(expected)}"


def explained(row: Row) -> str:
    """The error, or the fault with the checks' reasons; and then what was called."""
    faults = [each for each in row.verdicts if each.passed is row.passed and each.reason]
    said = [row.error or f"{fault(row)}.", *(each.reason for each in faults)]
    is_told = any(each.tools is not None for each in faults)  # Such a check's reason has the calls.
    if not is_told and (wrong := wrong_call(row)):
        said.append(f"It {wrong}.")
    elif not is_told and row.called:
        said.append(f"It called {in_order(row.called)}.")
    return " ".join(said)
