import pytest

from tests.support import files


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with a file of each kind."""
    monkeypatch.chdir(tmp_path)
    return files.write_all(tmp_path)
