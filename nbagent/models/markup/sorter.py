"""Sorts a reply's text into reasoning, answer and calls: for show as it streams, and for good at its end."""

from __future__ import annotations

import re
from dataclasses import replace

from nbagent.events import Event, Notice, ReasoningDelta, TextDelta
from nbagent.messages import Part, Reasoning, Text, ToolCall
from nbagent.models.base import Request
from nbagent.models.markup import leaks, thoughts, tokens
from nbagent.models.markup.marks import marks_of
from nbagent.results import Note

_MAY_BE_A_MARK = re.compile(r"[<\[`]").search
# How a reply begins if it may be a call with no mark, and how much text it takes to tell.
_BARE_STARTS = ("{", "[", "commentary", "to=", "functools")
_ENOUGH = 40


class Gate:
    """Holds back an answer's text from where its calls or its closing tokens seem to begin."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._marks = (*tokens.ENDINGS, *(leaks.OPENINGS if request.tools else ()))
        self._held = ""
        self._is_at_start = bool(request.tools)
        self._is_shut = False

    def watch_for(self, mark: str) -> None:
        self._marks += (mark,)

    def feed(self, text: str) -> str:
        """The text that may be shown now."""
        if not (self._held or self._is_at_start or _MAY_BE_A_MARK(text)):
            return text
        if self._is_shut:
            return ""
        text = self._held + text
        shown = 0 if self._is_at_start and self._holds_start(text.lstrip()) else self._clear(text)
        self._held = text[shown:]
        return text[:shown]

    def _holds_start(self, text: str) -> bool:
        is_bare = leaks.may_be_bare(text, self._request)
        self._is_shut = is_bare or bool(re.match(r"(commentary )?to=functions\.|functools\[", text))
        may_become = self._request.output_schema is None and len(text) < _ENOUGH
        self._is_at_start = may_become and any(each.startswith(text[: len(each)]) for each in _BARE_STARTS)
        return self._is_shut or self._is_at_start

    def _clear(self, text: str) -> int:
        """How much of the text comes before any mark."""
        marks = marks_of(self._marks)
        if found := marks.search(text):
            self._is_shut = True
            return found.start()
        return marks.certain(text)


class Sorter:
    """Reads one reply's text, and adds what is to be shown to `events`."""

    def __init__(self, request: Request, events: list[Event], *, starts_in_thought: bool = False) -> None:
        self._request = request
        self._events = events
        self._thoughts = thoughts.ThoughtReader(self._was_asked_for, starts_in_thought=starts_in_thought)
        self._gate = Gate(request)
        self._shown: list[str] = []
        self._thought: list[str] = []
        self._may_lack_opening = True
        self.has_warned = False
        # Whether the text was all markup and reasoning.
        self.left_nothing = False

    def reasoning_came_apart(self) -> None:
        """The server tells reasoning from the answer itself, so the text does not begin inside it."""
        if self._may_lack_opening and not (self._shown or self._thought):
            self._thoughts.starts_in_thought = False
        self._may_lack_opening = False

    def feed(self, text: str) -> None:
        if not self._thoughts.is_answering:
            thought, text = self._thoughts.feed(text)
            if thought:
                self._thought.append(thought)
                self._events.append(ReasoningDelta(thought))
            if not text:
                return
            if self._thoughts.ending:
                self._gate.watch_for(self._thoughts.ending)
        if text := self._gate.feed(text):
            self._shown.append(text)
            self._events.append(TextDelta(text))

    def finish(self, parts: list[Part], stop: str) -> list[Part]:
        """The reply's parts, with what its text held as parts of their own."""
        written = "".join(part.text for part in parts if isinstance(part, Text))
        thought, answer, ending = self._split(written, cut=stop == "max_tokens")
        calls: tuple[ToolCall, ...] = ()
        if any(isinstance(part, ToolCall) for part in parts):
            answer = "" if "<" in answer and tokens.is_only_tokens(answer) else answer
        elif stop == "end" and self._request.tools:
            apart = "".join(part.text for part in parts if isinstance(part, Reasoning))
            answer, calls = self._leaked(answer, apart + thought)
        answer = self._without_endings(answer, ending)
        self._show_rest(written, thought, answer)
        if answer != written:
            self.left_nothing = not answer.strip()
            parts = _with_answer(parts, answer)
        return [*([Reasoning(thought)] if thought else []), *parts, *calls]

    def _split(self, text: str, *, cut: bool) -> thoughts.Split:
        if self._request.output_schema is not None:
            return thoughts.split_typed(text, cut=cut)
        return thoughts.split(text, self._was_asked_for, cut=cut, may_lack_opening=self._may_lack_opening)

    def _leaked(self, answer: str, thought: str) -> tuple[str, tuple[ToolCall, ...]]:
        """The answer without its calls, and those. With no answer, they may be at the reasoning's end."""
        leak = leaks.find(answer if answer.strip() else thought, self._request)
        if leak is None:
            return answer, ()
        if not leak.calls:
            self.has_warned = True
            self._events.append(Notice(Note(leak.warning, "warning")))
            return answer, ()
        self._events.append(
            Notice(Note(f"The server sent the call to {leak.name} as text. It was read as a call."))
        )
        return leak.prose if answer.strip() else "", leak.calls

    def _without_endings(self, answer: str, ending: str) -> str:
        shorter = tokens.without_endings(answer, (ending,) if ending else ())
        is_wanted = shorter != answer and self._was_asked_for(answer[len(shorter) :].strip())
        return answer if is_wanted else shorter

    def _show_rest(self, written: str, thought: str, answer: str) -> None:
        """Show what was held back. Reasoning with no opening tag has been shown as text by now."""
        thought_so_far, shown = "".join(self._thought).lstrip(), "".join(self._shown)
        if not shown and thought.startswith(thought_so_far) and (rest := thought[len(thought_so_far) :]):
            self._events.append(ReasoningDelta(rest))
        if answer and not answer.startswith(shown.rstrip()):
            shown = shown[written.rfind(answer) :]
        if rest := answer[len(shown) :]:
            self._events.append(TextDelta(rest))

    def _was_asked_for(self, text: str) -> bool:
        return any(text in each.text for each in self._request.messages if each.role in ("system", "user"))


def _with_answer(parts: list[Part], answer: str) -> list[Part]:
    """The first text becomes the answer. The others stay only for what a provider signed on them."""
    kept: list[Part] = []
    for part in parts:
        if not isinstance(part, Text):
            kept.append(part)
        elif answer or part.extra:
            kept.append(replace(part, text=answer))
            answer = ""
    return kept
