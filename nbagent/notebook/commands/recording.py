"""`%agent recording`: the recording that every run in the kernel uses."""

from __future__ import annotations

import os

from nbagent import jsonl
from nbagent.errors import ConfigError
from nbagent.notebook.display.static import show, show_more
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.recording import journal
from nbagent.recording.recording import Recording
from nbagent.recording.tape import chosen_mode
from nbagent.render.formats import number

_MEANINGS = {
    "auto": "replays what it has, and records the rest",
    "replay": "never calls a model",
    "record": "starts anew",
    "reuse": "replays what it has, and runs the rest unrecorded",
}


def recording(state: KernelState, line: Parsed) -> None:
    word = line.words[0] if line.words else None
    if word in (None, "off", "prune") and line.values:
        raise ConfigError("Options go with a file: %agent recording FILE --mode MODE.")
    if word == "prune":
        return _prune(state)
    if word == "off":
        state.recording = None
    elif word is not None:
        state.recording = _open(state, word, line)
    _announce(state, line.get("scrub") or [])


def _open(state: KernelState, path: str, line: Parsed) -> Recording:
    mode, scrub, any_model = line.get("mode"), tuple(line.get("scrub") or ()), bool(line.get("any_model"))
    opened = state.opened_recordings
    key = (jsonl.as_path(path), chosen_mode(mode), scrub, any_model)
    if key not in opened:
        opened[key] = Recording(path, mode, scrub, any_model=any_model)
    opened[key].start_from_top()
    return opened[key]


def _announce(state: KernelState, scrub: list[str]) -> None:
    if state.recording is None:
        return show(state.shell, "Recording is off.")
    # The mode differs under pytest, so it stays out of the text that nbval compares.
    text, mode = f"Recording: {state.recording.path.name}", state.recording.mode
    fuller = f"{text} ({mode}: {_MEANINGS[mode]})"
    # The pytest plugin reads the patterns here, to apply them to the results in later outputs.
    show_more(state.shell, text, fuller, **({"scrub": scrub} if scrub else {}))


def _prune(state: KernelState) -> None:
    if state.recording is None:
        raise ConfigError("There is no recording to prune. Open one with %agent recording FILE.")
    if ".ipynb::" in os.environ.get("PYTEST_CURRENT_TEST", ""):
        outcome = "a test leaves the file as it is"
    elif state.recording.mode == "reuse":
        outcome = "reuse mode leaves the file as it is"
    elif journal.current():
        outcome = "left to nbagent record, which knows every notebook that shares the file"
    else:
        outcome = f"{number(state.recording.prune())} removed"
    text = f"Unused entries of {state.recording.path.name}"
    show_more(state.shell, f"{text} are pruned.", f"{text}: {outcome}.")
