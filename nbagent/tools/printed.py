"""What a tool prints, bounded, and with its progress bars kept apart."""

from __future__ import annotations

import re

from nbagent.wording import Ends

# tqdm writes each state of a bar in one piece, and the moves between nested bars in others.
_BAR = re.compile(r"\r[^\n]{0,500}\[[\d:]+[^\n\]]{0,60}(?:/s|s/\w)")
_MOVES = re.compile(r"(?:\s|\x1b\[A)*")


class Printed(Ends):
    """`bar` is the last state of the last bar. It is no part of the text."""

    bar = ""
    _follows_bar = False

    def add(self, text: str) -> None:
        if _BAR.match(text):
            self.bar, self._follows_bar = text.strip(), True
        elif not (self._follows_bar and _MOVES.fullmatch(text)):
            self._follows_bar = False
            super().add(text)
