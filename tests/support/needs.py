"""Skips for what a machine lacks. CI must lack nothing, so there they are failures."""

import os

import pytest


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must run this test: {reason}")
    pytest.skip(reason)
