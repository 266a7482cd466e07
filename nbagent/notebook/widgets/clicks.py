"""Doing a click's work as a cell's would be done: on the main thread, alone, and open to an interrupt.

A widget's callback may come on a subshell's thread, or in the middle of a cell that awaits.
"""

from __future__ import annotations

import signal
from collections.abc import Callable
from typing import Any

from nbagent.notebook.kernel import KernelState

# A text box reports its value in a message of its own, which may come just after the click or the Enter.
SETTLE_SECONDS = 0.08
RETRY_SECONDS = 0.05


def between_cells(state: KernelState, job: Callable[[], object]) -> None:
    """Run the job once no cell is running. Call it from any thread; it returns at once."""
    shell: Any = state.shell
    kernel, click = shell.kernel, shell.parent_header

    def status(word: str) -> None:
        kernel.session.send(kernel.iopub_socket, "status", {"execution_state": word}, parent=click)

    def attempt() -> None:
        if _is_busy(shell):
            kernel.io_loop.call_later(RETRY_SECONDS, attempt)
            return
        # Otherwise the last cell's request would stand, and a run would wait on its `input()` for ever.
        shell.set_parent(click)
        status("busy")
        # An idle kernel ignores interrupts.
        ignoring = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            job()
        except KeyboardInterrupt:
            pass
        finally:
            signal.signal(signal.SIGINT, ignoring)
            status("idle")

    kernel.io_loop.add_callback(kernel.io_loop.call_later, SETTLE_SECONDS, attempt)


def _is_busy(shell: Any) -> bool:
    # IPython forgets a running cell once that has run another inside it; ipykernel 7's lock does not.
    lock = getattr(shell.kernel, "_main_asyncio_lock", None)
    return shell.displayhook.exec_result is not None or bool(lock and lock.locked())
