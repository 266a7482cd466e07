"""Asking the plugin, from a kernel that is busy.

A request goes out on iopub, so it reaches the browser after the outputs of the cells before. The answer
comes on the control channel, the only one that a busy kernel reads: a comm's would wait behind the running
cell, and a late one on stdin could be taken for an approval. `plugin/src/connection.ts` is the other end.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from nbagent.flag import Flag
from nbagent.messages import Json
from nbagent.notebook.cells import Cells

PROTOCOL = 1
PATIENCE_SECONDS = 10.0
# A window that was closed in the middle of a Run All must not cost each prompt the whole wait.
SHORT_SECONDS = 1.0
REPEAT_SECONDS = 1.0

_REQUEST, _REPLY = "nbagent_request", "nbagent_reply"
_INSTALL = "jupyter-nbagent in the environment of the Jupyter server too, and reload the page"


class PluginError(Exception):
    """The plugin gave no answer. The message is for the user, and says what to try."""


class Refusal(PluginError):
    """The plugin answered that it could not do it. The message is a clause that says why."""


@dataclass(slots=True)
class _Waiter:
    answered: Flag = field(default_factory=Flag)
    content: Json = field(default_factory=dict)


class Link:
    def __init__(self, shell: InteractiveShell, cells: Cells) -> None:
        self._shell: Any = shell
        self._cells = cells
        self._waiters: dict[str, _Waiter] = {}
        self._is_silent = False
        self._busy_with: Json | None = None
        self._at_end: list[tuple[str, Json]] = []

    @property
    def is_there(self) -> bool:
        """Whether the running cell came from a window with a plugin that can be asked."""
        return self._cells.running.plugin == PROTOCOL and hasattr(self._shell.kernel, "control_handlers")

    @property
    def why_absent(self) -> str:
        """What a user of JupyterLab should know if the plugin is not there; empty for other clients."""
        running = self._cells.running
        if running.plugin not in (None, PROTOCOL):
            return f"nbagent's plugin is not of this kernel's version. Install the same {_INSTALL}."
        if running.plugin is None and running.is_lab:
            return f"nbagent's JupyterLab plugin is not loaded. Install {_INSTALL}."
        return ""

    def ask(self, operation: str, **request: object) -> Any:
        token, waiter = os.urandom(8).hex(), _Waiter()
        seconds = SHORT_SECONDS if self._is_silent else PATIENCE_SECONDS
        self._shell.kernel.control_handlers[_REPLY] = self._receive
        self._waiters[token], self._busy_with = waiter, self._shell.parent_header
        try:
            self.tell(operation, token=token, **request)
            if not waiter.answered.wait(seconds):
                self._is_silent = True
                raise PluginError(
                    f"nbagent's plugin did not answer within {seconds:g} s. The page may be busy or closed, "
                    f"or the server's allowed_message_types may lack {_REPLY}."
                )
        finally:
            del self._waiters[token]
        if "error" in waiter.content:
            raise Refusal(str(waiter.content["error"]))
        return waiter.content.get("result")

    def tell(self, operation: str, **request: object) -> None:
        """Send a request, and wait for nothing."""
        self._publish(_REQUEST, {"operation": operation, **request}, self._shell.parent_header)

    @contextlib.contextmanager
    def repeating(self, operation: str, **request: object) -> Iterator[None]:
        """`tell` again and again while the block runs, for a window that opens or reloads meanwhile."""
        ended, parent = Flag(), self._shell.parent_header

        def repeat() -> None:
            while not ended.wait(REPEAT_SECONDS):
                self._publish(_REQUEST, {"operation": operation, **request}, parent)

        thread = threading.Thread(target=repeat, name="nbagent-link", daemon=True)
        try:
            thread.start()
            yield
        finally:
            ended.set()
            if thread.is_alive():
                thread.join()

    def tell_at_end(self, operation: str, **request: object) -> None:
        """`tell`, once, when the running cell has ended well."""
        if (operation, request) not in self._at_end:
            self._at_end.append((operation, request))

    def cell_ended(self, *, failed: bool) -> None:
        due, self._at_end, self._busy_with = self._at_end, [], None
        for operation, request in due if self.is_there and not failed else ():
            self.tell(operation, **request)

    def _receive(self, stream: object, ident: object, message: Json) -> None:
        """On the control thread. ipykernel says "idle" when this returns, so the rest waits for that."""
        self._is_silent = False
        asyncio.get_running_loop().call_soon(self._hand_over, message["content"])

    def _hand_over(self, content: Json) -> None:
        waiter, parent = self._waiters.get(str(content.get("token"))), self._busy_with
        # Browser and server would otherwise show the kernel as idle for the rest of the cell. Only a cell's
        # end is known here, so a widget's callback gets this only while it still waits.
        if parent and (waiter or parent["header"]["msg_type"] == "execute_request"):
            self._publish("status", {"execution_state": "busy"}, parent)
        if waiter:
            waiter.content = content
            waiter.answered.set()

    def _publish(self, kind: str, content: Json, parent: Json) -> None:
        kernel = self._shell.kernel
        kernel.session.send(kernel.iopub_socket, kind, content, parent=parent)
