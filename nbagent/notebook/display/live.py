"""Shows a run as it goes, and leaves one static output when it ends."""

from __future__ import annotations

import contextvars
import threading
import time
import uuid

from IPython.core.interactiveshell import InteractiveShell

from nbagent import events
from nbagent.flag import Flag
from nbagent.notebook.display.capture import uncaptured
from nbagent.notebook.display.static import (
    UnseenDisplay,
    appends_updates,
    bundle_above_error,
    has_front_end,
    show_charts,
)
from nbagent.notebook.display.terminal import TerminalView
from nbagent.privacy import DISPLAY
from nbagent.render import figures
from nbagent.render.elements import remark
from nbagent.render.html import unfinished
from nbagent.render.live import Block, Timeline
from nbagent.results import RunResult

REDRAW_SECONDS = 0.1
# A call's row is drawn at once, unless this many were in quick succession. Jupyter drops what a
# kernel sends beyond 1,000 messages a second, the final output included.
BURST = 20
UPDATES_A_SECOND = 200
# Highlighted code is several times its text's size, so a large open block is sent less often.
CHARS_A_SECOND = 15_000
SLOWEST_REDRAW_SECONDS = 0.25
MAX_DISPLAYS = 300
# How much of a run is shown at a time, where all of it has to be sent for each redraw.
MAX_FRAME_CHARS = 30_000

_EARLIER_STEPS = "… The earlier steps will be shown when the run ends."


class LiveDisplay:
    """Call it with each event of a run, from any thread, and then call `finish`.

    The views behind it get only what may be shown of a private run. `view` takes the usual one's place.

    With `whole_cell`, the final output replaces all that the cell has shown; otherwise only the live view.
    In a notebook, a pending run's final output can be updated later, by `display_id`.
    """

    def __init__(
        self, shell: InteractiveShell, *, whole_cell: bool, view: NotebookView | None = None
    ) -> None:
        if view is None and has_front_end(shell):
            view = (FrameView if appends_updates(shell) else NotebookView)(shell, whole_cell)
        self._view = view or TerminalView()
        self._finished = self._private = False
        self.display_id = view.name if view else None

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.RunStarted) and event.private:
            self._private = True
        if not self._finished and (shown := DISPLAY.event(event, self._private)):
            self._view.add(shown)

    def finish(self, result: RunResult | None, **metadata: object) -> None:
        """Leave the static output, or nothing if the run never started. Later events are ignored.

        The output does not show why a run failed, since the caller goes on to raise that error.
        """
        if not self._finished:
            self._finished = True
            self._view.finish(result and DISPLAY.result(result), **metadata)


class NotebookView:
    """One display for each block, so that an update is small and leaves the other rows open."""

    def __init__(self, shell: InteractiveShell, whole_cell: bool) -> None:
        self._shell = shell
        self._whole_cell = whole_cell
        # The kernel finds the cell that an output belongs to in the context.
        self._context = contextvars.copy_context()
        self._timeline = Timeline()
        self._lock = threading.RLock()
        self._stopped = Flag()
        self._painter: threading.Thread | None = None
        self._changed = False
        self._allowance = BURST
        self.name = uuid.uuid4().hex[:12]
        self._displays: list[UnseenDisplay] = []
        self._shown: list[str] = []
        self._places: dict[Block, int] = {}
        self._used = self._sent = self._chars = 0

    def add(self, event: events.Event) -> None:
        with self._lock:
            self._timeline.add(event)
            self._changed = True
            if self._painter is None:
                self._painter = threading.Thread(target=self._paint, name="nbagent-display", daemon=True)
                self._painter.start()
            # A tool may hold the interpreter, and a question must come below the call that it is about.
            if self._allowance > 0 and _comes_before_a_wait(event):
                self._allowance -= 1
                self._redraw()

    def finish(self, result: RunResult | None, **metadata: object) -> None:
        self._stopped.set()
        if self._painter and self._painter.is_alive():
            self._painter.join()
        output = bundle_above_error(result, **metadata) if result else None
        with self._lock:
            if output and self._whole_cell:
                self._shell.display_pub.clear_output(wait=True)
            else:
                with uncaptured():
                    self._blank(0)
            if output and result and result.pending:
                self._shell.display_pub.publish(*output, transient={"display_id": self.name})
            elif output:
                self._shell.display_pub.publish(*output)
            if result and not result.pending:  # A pending run's come below its buttons.
                show_charts(self._shell, result)
            for figure in figures.for_print(result) if result else ():
                self._shell.display_pub.publish(*figure)

    def _paint(self) -> None:
        """Redraw on a timer, so that text which came just before a stall does not wait for more."""
        pause = REDRAW_SECONDS
        while not self._stopped.wait(pause):
            with self._lock:
                start, sent, self._chars = time.thread_time(), self._sent, 0
                self._allowance = min(BURST, self._allowance + 1)
                if self._changed or self._timeline.busy:
                    self._redraw()
                # A redraw that was costly, or sent much, earns a longer rest.
                spent = time.thread_time() - start
                bulk = min(SLOWEST_REDRAW_SECONDS, self._chars / CHARS_A_SECOND)
                pause = max(REDRAW_SECONDS, 4 * spent, bulk, (self._sent - sent) / UPDATES_A_SECOND)

    def _redraw(self) -> None:
        if not self._stopped.is_set():
            self._changed = False
            self._context.run(self._draw)

    def _draw(self) -> None:
        with uncaptured():
            blocks = self._timeline.take()
            new = [block for block in blocks if block not in self._places and not block.void]
            if new and self._used + len(new) >= MAX_DISPLAYS:
                # Displays cannot be removed, so a long run starts again from the top.
                self._places, self._used = {}, 1
                self._put(0, remark(_EARLIER_STEPS))
            for block in blocks:
                if block not in self._places:
                    if block.void or self._used >= MAX_DISPLAYS - 1:
                        continue
                    self._places[block] = self._used
                    self._used += 1
                self._put(self._places[block], "" if block.void else block.html())
            self._put(self._used, unfinished(self._timeline.status))
            self._blank(self._used + 1)

    def _blank(self, start: int) -> None:
        for place in range(start, len(self._shown)):
            self._put(place, "")

    def _put(self, place: int, body: str) -> None:
        while len(self._shown) <= place:
            self._displays.append(UnseenDisplay(self._shell))
            self._shown.append("")
        if body != self._shown[place]:
            self._shown[place] = body
            self._sent += 1
            self._chars += len(body)
            self._displays[place].draw(body)


class FrameView(NotebookView):
    """For a front end that appends updates: each redraw clears the cell, and sends the view whole.

    Clearing would also take the output of the cell's other lines, so a run that shares its cell shows
    nothing until it ends.
    """

    def __init__(self, shell: InteractiveShell, whole_cell: bool) -> None:
        super().__init__(shell, whole_cell)
        self._display = UnseenDisplay(shell)
        self._frame = ""

    def add(self, event: events.Event) -> None:
        if self._whole_cell:
            super().add(event)

    def finish(self, result: RunResult | None, **metadata: object) -> None:
        super().finish(result, **metadata)
        if result is None and self._frame:
            self._shell.display_pub.clear_output()

    def _draw(self) -> None:
        super()._draw()
        frame = self._latest()
        if frame != self._frame:
            self._frame = frame
            self._sent += 2
            self._chars += len(frame)
            with uncaptured():
                self._shell.display_pub.clear_output(wait=True)
                self._display.draw(frame)

    def _latest(self) -> str:
        """The last block and the line below it, and as many earlier blocks as fit."""
        pieces = list(filter(None, self._shown))
        frame = "".join(pieces[-2:])
        for piece in reversed(pieces[:-2]):
            if len(piece) + len(frame) > MAX_FRAME_CHARS:
                return remark(_EARLIER_STEPS) + frame
            frame = piece + frame
        return frame

    def _put(self, place: int, body: str) -> None:
        self._shown += [""] * (place + 1 - len(self._shown))
        self._shown[place] = body


def _comes_before_a_wait(event: events.Event) -> bool:
    while isinstance(event, events.Nested):
        event = event.event
    return isinstance(event, events.ToolStarted | events.Asking)
