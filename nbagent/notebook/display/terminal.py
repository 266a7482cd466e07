"""A run in terminal IPython: each thing is written once, as it happens, with no escape codes."""

from __future__ import annotations

import dataclasses
import sys
import textwrap
import threading

from nbagent import events
from nbagent.messages import Opaque
from nbagent.notebook.display.capture import uncaptured
from nbagent.render import displays, text
from nbagent.render.formats import clip, one_line, visible
from nbagent.render.live import retry_line
from nbagent.render.outputs import plain
from nbagent.render.usage import usage_line
from nbagent.results import RunResult, ToolRecord
from nbagent.tools.changes import listed

MAX_PRINTED_CHARS = 2000


class TerminalView:
    """Takes the same calls as the view in a notebook."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._said: list[str] = []
        self._reasons: set[str] = set()
        self._mid_line = False
        self._last_call: tuple[int, str] | None = None

    def add(self, event: events.Event) -> None:
        depth = 0
        while isinstance(event, events.Nested):
            depth, event = depth + 1, event.event
        with self._lock:
            if isinstance(event, events.TextDelta) and not depth:
                self._said.append(event.text)
                self._write(event.text.removesuffix("\r"))
                return
            if isinstance(event, events.Retry) and not depth:
                self._said.clear()
            if isinstance(event, events.Asking | events.TurnFinished):
                self._end_line()
            self._line(textwrap.indent(self._describe(event, depth), "    " * depth))

    def finish(self, result: RunResult | None, **metadata: object) -> None:
        with self._lock:
            self._end_line()
            if result is None:
                return
            # A hook may have replaced the answer, and a model need not stream.
            if "".join(result.text.split()) not in "".join("".join(self._said).split()):
                self._line(result.text)
            if result.pending:
                self._line(result.pending.caution)
            if result.status != "failed":  # The error that is raised next says why.
                self._line(text.ending(result))
            self._line(f"[{usage_line(result)}]")

    def _describe(self, event: events.Event, depth: int) -> str:
        match event:
            case events.Notice(note):
                return f"· {clip(note.text, MAX_PRINTED_CHARS)}"
            case events.TurnStarted():
                self._reasons.clear()
            case events.Retry(reason):
                is_repeat = reason in self._reasons
                self._reasons.add(reason)
                return f"· {retry_line(dataclasses.replace(event, reason='') if is_repeat else event)}"
            case events.TurnFinished(turn):
                names = (part.name for part in turn.message.parts if isinstance(part, Opaque) and part.name)
                return "\n".join(f"→ {one_line(name)} [run by the provider]" for name in names)
            case events.ToolStarted(record):
                self._last_call = (depth, record.id)
                return text.call_line(record)
            case events.ToolProgress(_, progress):
                return f"  … {one_line(progress, 200)}"
            case events.ToolFinished(record):
                return self._outcome(record, depth)
        return ""

    def _outcome(self, record: ToolRecord, depth: int) -> str:
        line = text.result_line(record)
        if (depth, record.id) != self._last_call:
            line = line.replace("← ", f"← {one_line(record.name)}: ", 1)
        shown = [record.printed, *(str(bundle.get("text/plain", "")) for bundle in record.displays)]
        shown += listed(record.changes)
        output = "\n".join(filter(None, (displays.printed(clip(part, MAX_PRINTED_CHARS)) for part in shown)))
        return f"{textwrap.indent(visible(output), '  | ')}\n{line}" if output else line

    def _line(self, line: str) -> None:
        if line:
            self._end_line()
            self._write(line + "\n")

    def _end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _write(self, piece: str) -> None:
        if not piece:
            return
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        with uncaptured():
            sys.stdout.write(plain(piece).encode(encoding, "replace").decode(encoding))
            sys.stdout.flush()
        self._mid_line = not piece.endswith("\n")
