"""Ties a command's process group to our own life, even if we are killed and run no exit handler.

This file is also the script that stands between the two, so it imports only the standard library.
"""

import os
import signal
import sys
import threading
import time


def watched(command: list[str], *, keep_status: bool = False) -> list[str]:
    """The command line to start instead, in a new session. On Windows it is the command itself.

    When the command ends, what is left of its group is killed. With `keep_status` the exit status
    is the command's, and that last kill is the caller's job, since it would take the watchdog too.
    """
    if os.name != "posix":
        return command
    return [sys.executable, "-I", "-S", __file__, str(os.getpid()), str(int(keep_status)), *command]


def _watch(parent: int, keep_status: bool, command: list[str]) -> None:
    group = os.getpid()
    if os.getpgrp() != group:
        os.setsid()
    try:
        child = os.posix_spawnp(command[0], command, os.environ, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Our copies of the pipes would hide the command's end from whoever is at the other side.
    os.close(0)
    os.close(1)

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.killpg(group, signal.SIGTERM)
        time.sleep(1)
        os.killpg(group, signal.SIGKILL)

    threading.Thread(target=end_with_parent, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if not keep_status or os.getppid() != parent:
        os.killpg(group, signal.SIGKILL)
    sys.exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    _watch(int(sys.argv[1]), sys.argv[2] == "1", sys.argv[3:])
