"""What the kernel knows of the cells: which one is running, what ran before, and the last error."""

from __future__ import annotations

import re
import sys
import traceback
from collections import deque
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError

from nbagent.errors import ConfigError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

_REMEMBERED = 200
_TRACEBACK_CHARS = 8000
_OURS = re.compile(
    r"\s*(?:#.*\n\s*)*(?:%%?agent(?!_tools)|%(?:re)?load_ext nbagent|get_ipython\(\)\.run_\w+\('agent')"
)
_LEADING = re.compile(r"(?:[ \t]*(?:#.*)?\r?\n)*")
_CELL_FILE = re.compile(r'File "(?:[^"\n]*ipykernel_\d+[/\\]\d+\.py|<ipython-input-[^"\n]*)"')
_LIBRARY_FILE = re.compile(r'File "[^"\n]*[/\\](?:site-packages|python3\.\d+)[/\\]')


class Cells:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._info: ExecutionInfo | None = None
        self._count = 0
        self._claimed: object = None
        earlier = shell.history_manager.input_hist_raw if shell.history_manager else []
        self._sources = deque(((None, each) for each in earlier if _is_theirs(each)), maxlen=_REMEMBERED)
        self._error: tuple[str, str] | None = None
        # An error from before the extension was loaded is still worth fixing.
        if isinstance(error := getattr(sys, "last_value", None), Exception):
            self._keep_error(error, _source_of(error))

    def started(self, info: ExecutionInfo) -> None:
        self._info = info
        self._count += 1

    def finished(self, result: ExecutionResult | None) -> None:
        self._info = None
        source = result.info.raw_cell if result and result.info else None
        if not (result and result.info and source and _is_theirs(source)):
            return
        entry: Any = (result.info.cell_id, source)
        for stale in [each for each in self._sources if each[0] and each[0] == entry[0]]:
            self._sources.remove(stale)
        self._sources.append(entry)
        if error := result.error_before_exec or result.error_in_exec:
            self._keep_error(error, source)

    @property
    def id(self) -> str | None:
        """The running cell's id, where the front end gives one."""
        metadata = self._request.get("metadata", {})
        given = (
            metadata.get("cellId")
            or metadata.get("colab", {}).get("cell_id")
            or getattr(self._info, "cell_id", None)
        )
        return str(given) if given else None

    @property
    def deleted(self) -> list[str]:
        """The cells deleted since the last one ran. JupyterLab says this only once."""
        return list(self._request.get("metadata", {}).get("deletedCells") or ())

    @property
    def can_ask(self) -> bool:
        """Whether `input()` reaches a person. Under nbval, or in a widget's callback, it does not."""
        if getattr(self._shell, "kernel", None) is None:
            return bool(sys.stdin and sys.stdin.isatty())
        return bool(self._request.get("content", {}).get("allow_stdin"))

    @property
    def is_one_line(self) -> bool:
        """Whether the running cell is one `%agent` line and nothing else."""
        source = self._own_source().strip()
        return source.startswith("%agent ") and "\n" not in source

    def claim(self) -> bool:
        """True once for each execution of a cell, so that only its first question goes back in history."""
        execution = self._request.get("header", {}).get("msg_id") or self._count
        first, self._claimed = execution != self._claimed, execution
        return first

    def body(self, magic: str, given: str) -> tuple[str, bool]:
        """A cell magic's body as typed, before IPython stripped `>>> `; and whether it is the whole cell."""
        head, _, body = self._own_source().partition("\n")
        whole = head.split()[:1] == [f"%%{magic}"]
        return (body if whole else given).replace("\r\n", "\n"), whole

    def last_error(self) -> str:
        if self._error is None:
            raise ConfigError("No cell has failed in this kernel, so there is no error to attach.")
        source, text = self._error
        cell = f"This cell:\n\n{fenced(source, 'python')}\n\n" if source else "A cell "
        return f"{cell}failed with this error:\n\n{fenced(text)}"

    def last_run(self, count: int) -> list[str]:
        return [fenced(source, "python") for _, source in list(self._sources)[-count:]] if count else []

    @property
    def _request(self) -> dict[str, Any]:
        return getattr(self._shell, "parent_header", None) or {}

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


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.strip()}\n{fence}"


def _is_theirs(source: str) -> bool:
    return bool(source.strip()) and not _OURS.match(source)


def _source_of(error: BaseException) -> str:
    import linecache

    files = (frame.filename for frame in traceback.extract_tb(error.__traceback__))
    return "".join(
        linecache.getlines(next((name for name in files if _CELL_FILE.match(f'File "{name}"')), ""))
    )
