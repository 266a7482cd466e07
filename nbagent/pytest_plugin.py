"""The pytest plugin. Every pytest run imports this file, so it imports the rest only when needed."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from nbagent.recording.recording import Recording

_PASSED = pytest.StashKey[bool]()


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    cells = [item for item in items if hasattr(item, "compare_outputs") and hasattr(item, "cell")]
    if cells:
        from nbagent.testing import nbval_outputs

        nbval_outputs.adapt(cells)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, Any]:
    outcome = yield
    item.stash[_PASSED] = True
    return outcome


@pytest.fixture
def agent_recording(request: pytest.FixtureRequest) -> Iterator[Recording]:
    """The test's own recording, in `recordings/MODULE/TEST.jsonl`, used by every run in the test.

    It only replays, unless NBAGENT_RECORDING is `auto` or `record`. Then a test that passes prunes it.
    """
    from nbagent.recording.recording import Recording
    from nbagent.testing.files import recording_path

    with Recording(recording_path(request.path, request.node.nodeid), any_model=True) as recording:
        yield recording
    if recording.failure:
        raise recording.failure
    if recording.is_writable and recording.was_used and request.node.stash.get(_PASSED, False):
        recording.prune()
