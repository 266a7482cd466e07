"""Work on untrusted text, in a process of its own. Nothing can stop a regular expression in a thread.

This file is also that process's script, so it imports only the standard library.
"""

import faulthandler
import json
import re
import runpy
import subprocess
import sys
from collections.abc import Callable
from typing import Any


def call(function: Callable[..., Any], *arguments: object, seconds: float) -> Any:
    """Call a function of JSON data, whose file needs only the standard library, or raise `TimeoutError`."""
    place = [function.__code__.co_filename, function.__name__]
    command = [sys.executable, "-I", "-S", __file__, *place, str(seconds + 1)]
    try:
        done = subprocess.run(
            command, input=json.dumps(arguments).encode(), capture_output=True, timeout=seconds
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    if done.returncode:
        raise RuntimeError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return json.loads(done.stdout)


def first_matches(pattern: str, lines: list[str]) -> list[int | None]:
    """Where the pattern is first found in each line, in any case."""
    wanted = re.compile(pattern, re.IGNORECASE)
    return [match.start() if (match := wanted.search(line)) else None for line in lines]


if __name__ == "__main__":
    file, name, limit = sys.argv[1:]
    faulthandler.dump_traceback_later(float(limit), exit=True)  # In case our parent is killed meanwhile.
    json.dump(runpy.run_path(file)[name](*json.load(sys.stdin)), sys.stdout)
