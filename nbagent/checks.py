"""Checks for `nbagent.evaluate`. Any function of `(result)` or `(result, case)` is one too."""

from nbagent.lab.evaluation.checks import called, contains, equals, judge

__all__ = ["called", "contains", "equals", "judge"]
