"""A run in terminal IPython: each thing is written once, as it happens, with no escape codes."""

from __future__ import annotations

import sys
import textwrap
import threading

from nbagent import events
from nbagent.messages import Opaque
from nbagent.notebook.capture import uncaptured
from nbagent.render import displays, text
from nbagent.render.formats import clip, one_line, visible
from nbagent.render.live import retry_line
from nbagent.results import RunResult, ToolRecord

MAX_PRINTED_CHARS = 2000


class TerminalView:
    """Takes the same calls as the view in a notebook."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._private: set[tuple[int, ...]] = set()
        self._said: list[str] = []
        self._mid_line = False
        self._last_call: ToolRecord | None = None

    def add(self, event: events.Event) -> None:
        # A run is known by the calls that lead to it.
        path: tuple[int, ...] = ()
        while isinstance(event, events.Nested):
            path, event = (*path, id(event.record)), event.event
        with self._lock:
            if isinstance(event, events.RunStarted) and event.private:
                self._private.add(path)
            private = any(path[:depth] in self._private for depth in range(len(path) + 1))
            if isinstance(event, events.TextDelta) and not path:
                self._said.append(event.text)
                self._write(visible(event.text.removesuffix("\r")))
                return
            if isinstance(event, events.Retry) and not path:
                self._said.clear()
            if isinstance(event, events.Asking | events.TurnFinished):
                self._end_line()
            self._line(textwrap.indent(self._describe(event, private), "    " * len(path)))

    def finish(self, result: RunResult | None) -> None:
        with self._lock:
            self._end_line()
            if result is None:
                return
            # A hook may have replaced the answer, and a model need not stream.
            if "".join(result.text.split()) not in "".join("".join(self._said).split()):
                self._line(result.text)
            self._line(text.ending(result))
            self._line(f"[{text.usage_line(result)}]")

    def _describe(self, event: events.Event, private: bool) -> str:
        match event:
            case events.Notice(note):
                return f"· {clip(note.text, MAX_PRINTED_CHARS)}"
            case events.Retry():
                return f"· {retry_line(event, private)}"
            case events.TurnFinished(turn):
                names = (part.name for part in turn.message.parts if isinstance(part, Opaque) and part.name)
                return "\n".join(f"→ {one_line(name)} [run by the provider]" for name in names)
            case events.ToolStarted(record):
                self._last_call = record
                return text.call_line(record, private)
            case events.ToolProgress(_, progress) if not private:
                return f"  … {one_line(progress, 200)}"
            case events.ToolFinished(record):
                return self._outcome(record, private)
        return ""

    def _outcome(self, record: ToolRecord, private: bool) -> str:
        line = text.result_line(record, private)
        if record is not self._last_call:
            line = line.replace("← ", f"← {one_line(record.name)}: ", 1)
        if private:
            return line
        shown = [record.printed, *(str(bundle.get("text/plain", "")) for bundle in record.displays)]
        output = "\n".join(filter(None, (displays.printed(clip(part, MAX_PRINTED_CHARS)) for part in shown)))
        return f"{textwrap.indent(visible(output), '  | ')}\n{line}" if output else line

    def _line(self, line: str) -> None:
        if line:
            self._end_line()
            self._write(visible(line) + "\n")

    def _end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _write(self, piece: str) -> None:
        if not piece:
            return
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        with uncaptured():
            sys.stdout.write(piece.encode(encoding, "replace").decode(encoding))
            sys.stdout.flush()
        self._mid_line = not piece.endswith("\n")
