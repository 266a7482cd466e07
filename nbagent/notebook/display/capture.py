"""Routes what a tool prints, displays and plots into its record.

The streams and the display publisher belong to the whole process, and tools may overlap. So while any
tool runs they are wrapped once, and the context of each write says whose it is.
"""

from __future__ import annotations

import base64
import builtins
import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, TextIO

from IPython.core.interactiveshell import InteractiveShell

from nbagent.messages import Json
from nbagent.notebook.display import figures
from nbagent.notebook.display.static import has_front_end
from nbagent.render.displays import STANDS_FOR
from nbagent.render.formats import clip
from nbagent.results import ToolRecord
from nbagent.run.private_work import is_private_work
from nbagent.tools.previews import charts
from nbagent.tools.printed import Printed
from nbagent.wording import cut_mark, plural

PRINTED_AT_EACH_END = 10_000
MAX_DISPLAYS = 20
MAX_TEXT_CHARS = 100_000
MAX_IMAGE_CHARS = 5_000_000

_WIDGET = "application/vnd.jupyter.widget-view+json"


class _Sink:
    """One call's output, bounded. The record is up to date after every write."""

    def __init__(self, record: ToolRecord) -> None:
        self.record = record
        self.open = True
        self._lock = threading.RLock()
        self._printed = Printed(PRINTED_AT_EACH_END, cut_mark)
        self._dropped = 0
        self._displays: list[tuple[str | None, Json]] = [(None, bundle) for bundle in record.displays]
        self._charts: list[tuple[str | None, Json]] = [(None, chart) for chart in record.charts]
        self._clear_next = False
        self.write(record.printed)

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        with self._lock:
            self._printed.add(text)
            printed, bar = str(self._printed), self._printed.bar
            self.record.printed = f"{printed.rstrip()}\n{bar}\n".lstrip("\n") if bar else printed
        return len(text)

    def display(self, data: Mapping[str, object], display_id: str | None = None) -> None:
        with self._lock:
            if self._clear_next:
                self.clear()
            self._displays.append((display_id, _bounded(data)))
            if chart := charts.in_bundle(data):
                self.add_chart(chart, display_id)
            if len(self._displays) > MAX_DISPLAYS:
                del self._displays[MAX_DISPLAYS // 2]
                self._dropped += 1
            self._store()

    def add_chart(self, chart: Json, display_id: str | None = None) -> None:
        """It takes the place of an earlier one in the same display."""
        with self._lock:
            others = [each for each in self._charts if display_id is None or each[0] != display_id]
            self._charts = [*others, (display_id, chart)][-MAX_DISPLAYS:]
            self._store()

    def update(self, data: Mapping[str, object], display_id: str | None) -> bool:
        """Replace a display that this call made. False if it made none of that id."""
        with self._lock:
            places = [index for index, (name, _) in enumerate(self._displays) if name == display_id]
            for index in places:
                self._displays[index] = (display_id, _bounded(data))
            if places and (chart := charts.in_bundle(data)):
                self.add_chart(chart, display_id)
            self._store()
        return bool(places)

    def clear(self, wait: bool = False) -> None:
        with self._lock:
            self._clear_next = wait
            if not wait:
                self._displays, self._charts, self._dropped = [], [], 0
                self._store()

    def _store(self) -> None:
        bundles = [bundle for _, bundle in self._displays if bundle]
        if self._dropped:
            bundles.insert(MAX_DISPLAYS // 2, {"text/plain": f"… {plural(self._dropped, 'output')} cut …"})
        self.record.displays[:] = bundles
        self.record.charts = tuple(chart for _, chart in self._charts)


# Outside any tool the sink is a closed one. `None` lets output through on purpose.
_OUTSIDE = _Sink(ToolRecord("", "", {}))
_OUTSIDE.open = False
_current: ContextVar[_Sink | None] = ContextVar("nbagent_capture", default=_OUTSIDE)
_lock = threading.RLock()
_running: set[_Sink] = set()
_undo = contextlib.ExitStack()


@contextlib.contextmanager
def capture(shell: InteractiveShell, record: ToolRecord) -> Iterator[None]:
    """Collect this thread's or task's output in `record.printed` and `record.displays`.

    Images in the bundles are base64 text. The pyplot figures that were made meanwhile are displayed
    and closed at the end. What a child process or C code writes is not captured.
    """
    sink = _Sink(record)
    earlier = figures.open_figures()
    interrupted = False
    call = object()
    previous, previous_maker = _current.get(), figures.maker.get()
    try:
        with _lock:
            first = not _running
            _running.add(sink)
            if first:
                _wrap(shell)
        _current.set(sink)
        figures.maker.set(call)
        yield
    except BaseException as error:
        interrupted = not isinstance(error, Exception)
        raise
    finally:
        try:
            for figure in figures.take(call, earlier):
                if not interrupted:
                    _show_figure(shell, sink, figure)
        finally:
            sink.open = False
            _current.set(previous)
            figures.maker.set(previous_maker)
            with _lock:
                _running.discard(sink)
                if not _running:
                    _undo.close()


@contextlib.contextmanager
def uncaptured() -> Iterator[None]:
    """Let output reach the person, even from inside a tool."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


def _sink() -> _Sink | None:
    sink = _current.get()
    if sink is None or sink.open:
        return sink
    # A thread that a tool starts has no context to say whose it is. Private output from one is dropped.
    if threading.current_thread() is not threading.main_thread() and is_private_work():
        return _Sink(ToolRecord("", "", {}))
    return None


class _Stream:
    """Stands in for `sys.stdout` or `sys.stderr`. One that is kept after the call still works."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return (_sink() or self._stream).write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        if not _sink():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _wrap(shell: InteractiveShell) -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        # Logging handlers hold the stream itself, so its method is wrapped too. That alone would not do:
        # IPython resets it after each cell, and a parallel tool can outlive an interrupted one.
        with contextlib.suppress(AttributeError):
            _replace(stream, "write", functools.partial(_write, stream.write))
        _replace(sys, name, _Stream(stream))
    publisher = shell.display_pub
    _replace(publisher, "publish", functools.partial(_publish, publisher.publish))
    _replace(publisher, "clear_output", functools.partial(_clear, publisher.clear_output))
    if formatter := shell.display_formatter:
        _replace(formatter, "format", functools.partial(_format, formatter.format))
    if not has_front_end(shell):
        # A kernel sends its prompts on a channel of their own; a terminal's may go to stdout.
        _replace(builtins, "input", uncaptured()(builtins.input))
    _undo.enter_context(figures.noting_makers())


def _replace(owner: object, name: str, replacement: object) -> None:
    """Set an attribute until the last running tool has finished."""
    original, was_own = getattr(owner, name), name in getattr(owner, "__dict__", ())

    def restore() -> None:
        # If someone has wrapped ours since, ours stays, and passes everything on.
        if getattr(owner, name) is not replacement:
            return
        if was_own:
            setattr(owner, name, original)
        else:
            delattr(owner, name)

    _undo.callback(restore)
    setattr(owner, name, replacement)


def _write(original: Callable[[str], int], text: str) -> int:
    sink = _sink()
    return sink.write(text) if sink else original(text)


def _publish(original: Callable[..., None], data: Json, *args: Any, **options: Any) -> None:
    if sink := _sink():
        display_id = (options.get("transient") or {}).get("display_id")
        if not options.get("update"):
            return sink.display(data, display_id)
        if sink.update(data, display_id):
            return None
    with uncaptured():
        return original(data, *args, **options)


def _format(original: Callable[..., tuple[Json, Json]], value: object, *args: Any, **options: Any) -> Any:
    """Altair displays a chart as HTML that loads scripts, so its data is taken from the object."""
    data, metadata = original(value, *args, **options)
    if (sink := _sink()) and charts.is_altair(value) and (chart := charts.of_value(value)):
        if charts.is_drawn(chart):
            data = {**chart, **data}
        else:
            sink.add_chart(chart)  # It says why not.
    return data, metadata


def _clear(original: Callable[[bool], None], wait: bool = False) -> None:
    sink = _sink()
    return sink.clear(wait) if sink else original(wait)


def _bounded(data: Mapping[str, object]) -> Json:
    """The forms of a display that a trace can show, without those that are too large."""
    kept: Json = {}
    for kind, form in data.items():
        limit = MAX_IMAGE_CHARS if kind.startswith("image/") else MAX_TEXT_CHARS
        if isinstance(form, bytes) and kind.startswith("image/"):
            form = base64.b64encode(form[:limit]).decode("ascii")
        if not isinstance(form, str) or not kind.startswith(("image/", "text/")):
            continue
        if kind in ("text/plain", "text/markdown"):
            kept[kind] = clip(form, limit)
        elif len(form) <= limit:
            kept[kind] = form.strip()
        else:
            kept["text/plain"] = f"[{kind} output is too large to keep]"
    if data and not kept:
        kept = {"text/plain": f"[{', '.join(data)} output]"}
    if _WIDGET in data or any(map(charts.is_chart_type, data)):
        kept[STANDS_FOR] = "widget" if _WIDGET in data else "chart"
    return kept


def _show_figure(shell: InteractiveShell, sink: _Sink, figure: object) -> None:
    try:
        data = _bounded(figures.bundle(shell, figure))
    except Exception as error:
        sink.write(f"A figure could not be drawn: {type(error).__name__}: {error}\n")
    else:
        if data and data not in sink.record.displays:
            sink.display(data)
