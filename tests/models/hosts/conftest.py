import os

import pytest

from nbagent.models import keys
from nbagent.models.http import sign_in
from tests.support.loopback import only_loopback


@pytest.fixture(autouse=True)
def sealed(monkeypatch, tmp_path):
    """An empty home and folder, no proxy, no key or sign-in from another test, and no way out."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.lower().endswith(("_proxy", "_ca_bundle"))]:
        monkeypatch.delenv(name)
    for name, empty in {
        "_typed": {},
        "_from_file": {},
        "_seen": set(),
        "_tokens": {},
        "signed_in_with": set(),
    }.items():
        monkeypatch.setattr(keys, name, empty)
    monkeypatch.setattr(sign_in, "_current", {})
    with only_loopback():
        yield


@pytest.fixture
def environ(monkeypatch):
    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return set_variables
