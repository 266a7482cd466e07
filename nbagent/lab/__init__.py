"""Comparing, evaluating, exporting and recording."""
