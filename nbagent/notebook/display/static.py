"""Outputs that stay in the notebook."""

from __future__ import annotations

import os
import uuid

from IPython.core.interactiveshell import InteractiveShell

from nbagent import host
from nbagent.messages import Json
from nbagent.render import elements, figures
from nbagent.render.html import trace
from nbagent.render.outputs import output, plain
from nbagent.render.text import transcript
from nbagent.results import RunResult


def has_front_end(shell: InteractiveShell) -> bool:
    """Whether this is a kernel, and not IPython in a terminal."""
    return getattr(shell, "kernel", None) is not None


def appends_updates(shell: InteractiveShell) -> bool:
    """Whether each update of a display would become one more output of the running cell.

    jupyter-server-documents does that. It does not name itself, but it runs cells on the server, so the
    kernel belongs to a server's session, and yet the request names no cell and allows no input.
    """
    request = getattr(shell, "parent_header", None) or {}
    return (
        "JPY_SESSION_NAME" in os.environ
        and request.get("content", {}).get("allow_stdin") is False
        and not request.get("metadata", {}).get("cellId")
    )


def bundle(result: RunResult, **metadata: object) -> tuple[Json, Json]:
    """The data and metadata of a run's output."""
    html = trace(result, latest=result is host.current().latest)
    return output(transcript(result), html, status=result.status, **metadata)


def bundle_for_python(shell: InteractiveShell, result: RunResult) -> tuple[Json, Json]:
    """`bundle`, for a result that the magics cannot answer. In a notebook, the text is fixed for nbval."""
    text = transcript(result, in_python=not has_front_end(shell))
    html = trace(result, in_python=True, latest=result is host.current().latest)
    return output(text, html, status=result.status)


def bundle_above_error(result: RunResult, **metadata: object) -> tuple[Json, Json]:
    """`bundle`, for a cell that goes on to raise the run's error, if it has one."""
    return output(
        transcript(result), trace(result, raises=True, latest=True), status=result.status, **metadata
    )


def show(
    shell: InteractiveShell,
    text: str,
    html: str | None = None,
    terminal: str | None = None,
    **metadata: object,
) -> None:
    """Display an output. nbval compares `text` only; a terminal gets `terminal`, if given."""
    if has_front_end(shell):
        shell.display_pub.publish(*output(text, html, **metadata))
    else:
        print(plain(text if terminal is None else terminal))


def show_charts(shell: InteractiveShell, *results: RunResult) -> None:
    for result in results if has_front_end(shell) else ():
        for chart in figures.charts(result):
            shell.display_pub.publish(*chart)


def show_more(shell: InteractiveShell, text: str, fuller: str, **metadata: object) -> None:
    """Show `fuller`, of which nbval compares only `text`: the rest differs from one run to the next."""
    show(shell, text, "".join(map(elements.remark, fuller.split("\n"))), fuller, **metadata)


class UnseenDisplay:
    """A display that nbval does not see, because it starts as an empty bundle and is then updated.

    Where updates are appended, each one stays, so empty ones are not sent.
    """

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.id = uuid.uuid4().hex[:12]
        self._place = {"display_id": self.id}
        self._appends = appends_updates(shell)
        if not self._appends:
            shell.display_pub.publish({}, transient=self._place)

    def update(self, data: Json, metadata: Json | None = None) -> None:
        if data or not self._appends:
            self._shell.display_pub.publish(data, metadata or {}, transient=self._place, update=True)

    def draw(self, html: str) -> None:
        """Show this, or with no HTML, nothing."""
        data, metadata = output(html=html) if html else ({}, {})
        self.update(data, metadata)
