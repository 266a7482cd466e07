"""Checks for `nbagent.evaluate`. Any function of `(result)` or `(result, case)` is one too."""

from nbagent.lab.evaluation.checks import called, chose, contains, equals, judge, score

__all__ = ["called", "chose", "contains", "equals", "judge", "score"]
