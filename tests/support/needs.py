"""Skips for what a machine lacks. CI must lack nothing, so there they are failures."""

import os
import sys

import pytest

HAS_GEPA = sys.version_info < (3, 15)
needs_gepa = pytest.mark.skipif(not HAS_GEPA, reason="gepa does not run on this Python")


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must run this test: {reason}")
    pytest.skip(reason)
