"""A process that works for this one, and ends with it. If it crashes, the kernel and its variables live."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from nbagent.messages import Json
from nbagent.models.deadline import Deadline

_POLL_SECONDS = 0.05
_REPORT = "nbagent: "


class Ended(Exception):
    """The child ended without a report. A negative `status` is a signal's number."""

    def __init__(self, status: int, last_words: str, *, was_stopped: bool = False) -> None:
        super().__init__(last_words)
        self.status = status
        self.was_stopped = was_stopped


class Child:
    """Runs one of our modules on a task. The task goes through a pipe, where no other process can read it."""

    def __init__(self, module: str, task: Json, environment: Json | None = None) -> None:
        """The user's own variables win over `environment`."""
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (`stop` closes it.)
        # It finds what this process finds, and nothing in the folder that a notebook happens to be in.
        unwanted = {os.getcwd()} - {str(Path(__file__).parents[3])}
        path = [each for each in map(os.path.abspath, sys.path) if each not in unwanted]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            env={**(environment or {}), **os.environ, "PYTHONPATH": os.pathsep.join(path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            bufsize=0,
            start_new_session=True,  # An interrupt of the kernel goes to its whole group.
        )
        self._reports: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="nbagent-child", daemon=True).start()
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps({**task, "parent": os.getpid()}).encode() + b"\n")

    def wait(self, deadline: Deadline) -> Json:
        """Its report. An interrupt or the deadline stops it."""
        try:
            while True:
                deadline.check()
                with contextlib.suppress(queue.Empty):
                    if (found := self._reports.get(timeout=_POLL_SECONDS)) is not None:
                        return found
                    raise self.ending(wait=10) or Ended(1, "it stopped answering")
        except BaseException:
            self.stop()
            raise

    def ending(self, wait: float = 0) -> Ended | None:
        """How it ended, if it has."""
        try:
            status = self._process.wait(wait)
        except subprocess.TimeoutExpired:
            return None
        if self._errors.closed:
            return Ended(status, "", was_stopped=True)
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - 4000))
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        telling = [line for line in lines if "error loading model" in line or "failed to allocate" in line]
        return Ended(status, next(iter(telling or lines[-1:]), "").strip())

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
        self._errors.close()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if line.startswith(_REPORT.encode()):
                    self._reports.put(json.loads(line[len(_REPORT) :]))
        self._reports.put(None)


def begin() -> Any:
    """In the child: its task. From now on it ends when its parent does."""
    task = json.loads(sys.stdin.buffer.readline())

    def end_with_pipe() -> None:
        os.read(0, 1)
        os._exit(1)

    def end_with_parent() -> None:
        """The parent's forks hold the pipe open too."""
        while os.getppid() == task["parent"]:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=end_with_parent if os.name == "posix" else end_with_pipe, daemon=True).start()
    return task


def report(data: Json) -> None:
    print(f"\n{_REPORT}{json.dumps(data)}", flush=True)
