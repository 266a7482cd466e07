"""`nbagent record`: run notebooks, save them, and prune the recordings that they use."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from nbagent.errors import AgentError, FileError
from nbagent.lab.record.notebook_file import NotebookFile
from nbagent.recording import journal
from nbagent.recording.store import Store
from nbagent.recording.tape import VARIABLE


def record_notebooks(paths: Iterable[Path], *, fresh: bool = False, kernel: str | None = None) -> bool:
    """True if every notebook ran cleanly. One that fails is left as it was, and the others still run."""
    notebooks = [NotebookFile(path) for path in _notebooks(paths)]
    clean: set[Path] = set()
    # By recording, the notebooks that opened it.
    users: dict[Path, set[Path]] = {}
    with tempfile.TemporaryDirectory(prefix="nbagent-record-") as scratch:
        log = Path(scratch, "journal.jsonl")
        journal.FORMAT.write(log, ())
        environment = {**os.environ, VARIABLE: "record" if fresh else "auto", journal.VARIABLE: str(log)}
        for notebook in notebooks:
            start = len(journal.FORMAT.read(log))
            try:
                notebook.run(environment, kernel)
                uses = journal.read(log, start)
                if failures := [use.failure for use in uses.values() if use.failure]:
                    raise FileError(failures[0])
                notebook.save()
            except AgentError as error:
                print(f"{notebook.path} was left as it was. {error}", file=sys.stderr, flush=True)
            else:
                clean.add(notebook.path.resolve())
                print(_summary(notebook, list(uses.values())), flush=True)
            for path in journal.read(log, start):
                users.setdefault(path, set()).add(notebook.path.resolve())
        totals = journal.read(log)
    for path, use in totals.items():
        if use.writable and path.exists():
            _prune(path, use, (users[path] | _mentioning(path, users[path], notebooks)) - clean)
    return len(clean) == len(notebooks)


def _notebooks(paths: Iterable[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in paths:
        inside = sorted(path.glob("*.ipynb")) if path.is_dir() else [path]
        if not inside:
            raise FileError(f"{path} holds no notebook.")
        for each in inside:
            found.setdefault(each.resolve(), each)
    return list(found.values())


def _summary(notebook: NotebookFile, uses: list[journal.Use]) -> str:
    recorded = sum(len(use.recorded) for use in uses)
    replayed = sum(len(use.replayed - use.recorded) for use in uses)
    line = f"{notebook.path}: {replayed:,} replayed, {recorded:,} recorded."
    if not uses:
        line = f"{notebook.path}: saved. It opens no recording; for one, add %agent recording FILE."
    if notebook.pending:
        line += f" Left pending, for want of an answer: cell {', '.join(map(str, notebook.pending))}."
    return line


def _mentioning(recording: Path, users: set[Path], notebooks: list[NotebookFile]) -> set[Path]:
    """The notebooks nearby that seem to use the recording too, whether or not they were run."""
    nearby = {each.path.resolve() for each in notebooks}
    for folder in {recording.parent, *(each.parent for each in users)}:
        nearby.update(each.resolve() for each in folder.glob("*.ipynb"))
    return {each for each in nearby if NotebookFile.mentions(each, recording)}


def _prune(path: Path, use: journal.Use, unknown: set[Path]) -> None:
    used = use.replayed | use.recorded
    if unknown:
        names = ", ".join(sorted(each.name for each in unknown))
        print(f"{path.name} was not pruned: it is also for {names}, which did not run to the end here.")
    elif removed := Store(path).prune(lambda key: key not in used):
        print(f"{path.name}: {removed:,} unused pruned.")
