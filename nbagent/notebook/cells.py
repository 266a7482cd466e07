"""What the kernel knows of the cells: which one is running, what ran before, and the last error."""

from __future__ import annotations

import dataclasses
import linecache
import re
import sys
import traceback
from collections import deque
from dataclasses import dataclass

from IPython.core.error import UsageError
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from nbagent.errors import ConfigError
from nbagent.messages import Json
from nbagent.notebook.display.static import has_front_end
from nbagent.wording import fenced

_REMEMBERED = 200
_TRACEBACK_CHARS = 8000
_OURS = re.compile(
    r"\s*(?:#.*\n\s*)*(?:%%?agent(?!_tools)|%(?:re)?load_ext nbagent|get_ipython\(\)\.run_\w+\('agent')"
)
_LEADING = re.compile(r"(?:[ \t]*(?:#.*)?\r?\n)*")
_CELL_FILE = re.compile(r'File "(?:[^"\n]*ipykernel_\d+[/\\]\d+\.py|<ipython-input-[^"\n]*)"')
_LIBRARY_FILE = re.compile(r'File "[^"\n]*[/\\](?:site-packages|python3\.\d+)[/\\]')


@dataclass(frozen=True, slots=True)
class RunningCell:
    """What the client says of the cell that is running.

    `id` is `None` where it gives none. `execution` tells this run of the cell from any other. `deleted`
    are the cells that went since the last one ran, which JupyterLab says only once. `can_ask` is whether
    `input()` reaches a person: under nbval, or in a widget's callback, it does not.
    """

    id: str | None
    execution: object
    deleted: tuple[str, ...] = ()
    can_ask: bool = False


def _from_front_end(request: Json, usual: RunningCell) -> RunningCell:
    """From an execute request. JupyterLab and VS Code name the cell in one way, and Colab in another."""
    metadata = request.get("metadata", {})
    id = metadata.get("cellId") or metadata.get("colab", {}).get("cell_id") or usual.id
    return RunningCell(
        str(id) if id else None,
        request.get("header", {}).get("msg_id") or usual.execution,
        tuple(metadata.get("deletedCells") or ()),
        bool(request.get("content", {}).get("allow_stdin")),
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
        self._sources: deque[tuple[str | None, str]] = deque(
            ((None, each) for each in earlier if _is_users_code(each)), maxlen=_REMEMBERED
        )
        self._error: tuple[str, str] | None = None
        # An error from before the extension was loaded is still worth fixing.
        if isinstance(error := getattr(sys, "last_value", None), Exception):
            self._keep_error(error, _source_of(error))

    def started(self, info: ExecutionInfo) -> None:
        self._info = info
        self._count += 1

    def finished(self, result: ExecutionResult | None) -> None:
        self._info = None
        if not (result and result.info and (source := result.info.raw_cell) and _is_users_code(source)):
            return
        id = result.info.cell_id
        for stale in [each for each in self._sources if id and each[0] == id]:
            self._sources.remove(stale)
        self._sources.append((id, source))
        if error := result.error_before_exec or result.error_in_exec:
            self._keep_error(error, source)

    @property
    def running(self) -> RunningCell:
        usual = RunningCell(getattr(self._info, "cell_id", None), self._count)
        if has_front_end(self._shell):
            return _from_front_end(getattr(self._shell, "parent_header", None) or {}, usual)
        return _from_terminal(usual)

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

    def last_error(self) -> str:
        if self._error is None:
            raise ConfigError("No cell has failed in this kernel, so there is no error to attach.")
        source, text = self._error
        cell = f"This cell:\n\n{fenced(source.strip(), 'python')}\n\n" if source else "A cell "
        return f"{cell}failed with this error:\n\n{fenced(text.strip())}"

    def last_run(self, count: int) -> list[str]:
        """The last `count` cells that ran, as code blocks, oldest first."""
        latest = list(self._sources)[-count:] if count else []
        return [fenced(source.strip(), "python") for _, source in latest]

    def _own_source(self) -> str:
        return without_leading_comments((self._info.raw_cell if self._info else None) or "")

    def _keep_error(self, error: BaseException, source: str) -> None:
        if isinstance(error, KeyboardInterrupt | UsageError):
            return
        report = traceback.TracebackException.from_exception(error)
        # What ran the cell is no part of the error: IPython, or `%%agent_tools` with the line that calls it.
        start = next((at + 1 for at, frame in enumerate(report.stack) if frame.name == "agent_tools"), 0)
        report.stack[:] = [frame for frame in report.stack[start:] if "IPython" not in frame.filename]
        # Paths differ from kernel to kernel; they would tell the model nothing and break replay.
        text = _LIBRARY_FILE.sub('File "', _CELL_FILE.sub("Cell", "".join(report.format())))
        half = _TRACEBACK_CHARS // 2
        self._error = (source, text if len(text) <= 2 * half else f"{text[:half]}\n[… cut …]\n{text[-half:]}")


def without_leading_comments(source: str) -> str:
    return _LEADING.sub("", source, count=1)


def _is_users_code(source: str) -> bool:
    return bool(source.strip()) and not _OURS.match(source)


def _source_of(error: BaseException) -> str:
    """The source of the first cell in the error's traceback, or nothing."""
    files = (frame.filename for frame in traceback.extract_tb(error.__traceback__))
    cell = next((name for name in files if _CELL_FILE.match(f'File "{name}"')), "")
    return "".join(linecache.getlines(cell))
