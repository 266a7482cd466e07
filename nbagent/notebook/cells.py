"""What the kernel knows of the cells: which one is running, what ran before, and the last error."""

from __future__ import annotations

import dataclasses
import linecache
import re
import sys
import traceback
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from IPython.core.error import UsageError
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from nbagent.errors import ConfigError
from nbagent.messages import Json
from nbagent.models.keys import masked
from nbagent.notebook.cell_text import is_users_code, without_leading_comments
from nbagent.notebook.display.static import appends_updates, has_front_end
from nbagent.tools.bare_errors import bare, says_only

_REMEMBERED = 200
_TRACEBACK_CHARS = 8000
_CELL_FILE = re.compile(r'File "(?:[^"\n]*ipykernel_\d+[/\\]\d+\.py|<ipython-input-[^"\n]*)"')
_LIBRARY_FILE = re.compile(r'File "[^"\n]*[/\\](?:site-packages|python3\.\d+)[/\\]')


@dataclass(frozen=True, slots=True)
class RunningCell:
    """What the client says of the cell that is running.

    `id` is `None` where it gives none. `execution` tells this run of the cell from any other. `deleted`
    are the cells that went since the last one ran, which JupyterLab says only once. `can_ask` is whether
    `input()` reaches a person: under nbval, or in a widget's callback, it does not.

    `plugin` is the version of the protocol that the client's plugin speaks, if it has ours. `is_lab` is
    whether the client is one that could have it. A prompt that did not have to queue brings its `outline`.
    """

    id: str | None
    execution: object
    deleted: tuple[str, ...] = ()
    can_ask: bool = False
    source: str = ""
    plugin: object = None
    is_lab: bool = False
    outline: Json | None = None


@dataclass(frozen=True, slots=True)
class RanCell:
    """A cell of the user's code as it last ran. `error` is its traceback, if it failed, and `bare_error`
    the same for `schemas_only`.
    """

    id: str | None
    source: str
    error: str = ""
    error_name: str = ""
    bare_error: str = ""


def _from_front_end(request: Json, usual: RunningCell) -> RunningCell:
    """From an execute request. JupyterLab and VS Code name the cell in one way, and Colab in another."""
    metadata = request.get("metadata", {})
    id = metadata.get("cellId") or metadata.get("colab", {}).get("cell_id") or usual.id
    return RunningCell(
        str(id) if id else None,
        request.get("header", {}).get("msg_id") or usual.execution,
        tuple(metadata.get("deletedCells") or ()),
        bool(request.get("content", {}).get("allow_stdin")),
        request.get("content", {}).get("code") or usual.source,
        metadata.get("nbagent", {}).get("protocol"),
        "deletedCells" in metadata,
        metadata.get("nbagent", {}).get("outline"),
    )


def _from_terminal(usual: RunningCell) -> RunningCell:
    return dataclasses.replace(usual, can_ask=bool(sys.stdin and sys.stdin.isatty()))


class Cells:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._info: ExecutionInfo | None = None
        self._count = 0
        self._asked_in: object = None
        earlier = shell.history_manager.input_hist_raw if shell.history_manager else []
        self.ran: deque[RanCell] = deque(
            (RanCell(None, each) for each in earlier if is_users_code(each)), maxlen=_REMEMBERED
        )
        self._failed: RanCell | None = None
        self._is_mended = False
        # An error from before the extension was loaded is still worth fixing.
        if isinstance(error := getattr(sys, "last_value", None), Exception):
            self._keep_error(_ran(None, _source_of(error), error))

    def started(self, info: ExecutionInfo) -> None:
        self._info = info
        self._count += 1

    def finished(self, result: ExecutionResult | None) -> None:
        self._info = None
        if not (result and result.info and (source := result.info.raw_cell) and is_users_code(source)):
            return
        cell = _ran(result.info.cell_id, source, result.error_before_exec or result.error_in_exec)
        for stale in [each for each in self.ran if cell.id and each.id == cell.id]:
            self.ran.remove(stale)
        self.ran.append(cell)
        if result.success and cell.id and self._failed and self._failed.id == cell.id:
            self._is_mended = True
        self._keep_error(cell)

    @property
    def running(self) -> RunningCell:
        usual = RunningCell(getattr(self._info, "cell_id", None), self._count, source=self._raw_source())
        if has_front_end(self._shell):
            return _from_front_end(getattr(self._shell, "parent_header", None) or {}, usual)
        return _from_terminal(usual)

    @property
    def is_interactive(self) -> bool:
        """Whether a person may be running the cells of a notebook, in any order."""
        running = self.running
        return has_front_end(self._shell) and bool(
            running.id or running.can_ask or appends_updates(self._shell)
        )

    @property
    def is_one_line(self) -> bool:
        """Whether the running cell is one `%agent` line and nothing else."""
        source = self._own_source().strip()
        return source.startswith("%agent ") and "\n" not in source

    @property
    def has_asked(self) -> bool:
        """Whether this run of the cell has sent a prompt. Only its first replaces an earlier exchange."""
        return self.running.execution == self._asked_in

    def note_asking(self) -> None:
        self._asked_in = self.running.execution

    def body(self, magic: str, given: str) -> tuple[str, bool]:
        """A cell magic's body as typed, before IPython stripped `>>> `; and whether it is the whole cell."""
        head, _, body = self._own_source().partition("\n")
        whole = head.split()[:1] == [f"%%{magic}"]
        return (body if whole else given).replace("\r\n", "\n"), whole

    def last_failed(self) -> RanCell:
        if self._failed is None:
            raise ConfigError("No cell has failed in this kernel, so there is no error to attach.")
        if self._is_mended:
            raise ConfigError(
                f"The last cell that failed, with a {self._failed.error_name}, has since run without an "
                "error, so there is nothing to fix. To ask about it, write %%agent --cells 1."
            )
        return self._failed

    def _raw_source(self) -> str:
        return (self._info.raw_cell if self._info else None) or ""

    def _own_source(self) -> str:
        return without_leading_comments(self._raw_source())

    def _keep_error(self, cell: RanCell) -> None:
        if cell.error:
            self._failed, self._is_mended = cell, False


def _ran(id: str | None, source: str, error: BaseException | None) -> RanCell:
    if error is None or isinstance(error, KeyboardInterrupt | UsageError):
        return RanCell(id, source)
    report = traceback.TracebackException.from_exception(error)
    # What ran the cell is no part of the error: IPython, or `%%agent_tools` with the line that calls it.
    start = next((at + 1 for at, frame in enumerate(report.stack) if frame.name == "agent_tools"), 0)
    report.stack[:] = [frame for frame in report.stack[start:] if "IPython" not in frame.filename]
    key = error.args[0] if isinstance(error, KeyError) and len(error.args) == 1 else None
    if says_only(error, source) or (isinstance(key, str) and (f"'{key}'" in source or f'"{key}"' in source)):
        without_data = list(report.format(chain=False))
    else:
        without_data = ["Traceback (most recent call last):\n", *report.stack.format(), bare(error)]
    return RanCell(id, source, _portable(report.format()), type(error).__name__, _portable(without_data))


def _portable(lines: Iterable[str]) -> str:
    """Paths differ from kernel to kernel; they would tell the model nothing and break replay."""
    text = masked(_LIBRARY_FILE.sub('File "', _CELL_FILE.sub("Cell", "".join(lines))))
    half = _TRACEBACK_CHARS // 2
    return text if len(text) <= 2 * half else f"{text[:half]}\n[… cut …]\n{text[-half:]}"


def _source_of(error: BaseException) -> str:
    """The source of the first cell in the error's traceback, or nothing."""
    files = (frame.filename for frame in traceback.extract_tb(error.__traceback__))
    cell = next((name for name in files if _CELL_FILE.match(f'File "{name}"')), "")
    return "".join(linecache.getlines(cell))
