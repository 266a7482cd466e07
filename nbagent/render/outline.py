"""What a trace shows of a run, in order. The text and the HTML are both drawn from this."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from nbagent.messages import Opaque, Reasoning, Text
from nbagent.privacy import DISPLAY
from nbagent.results import Note, RunResult, ToolRecord, Turn

# A longer trace keeps this many items at each end.
KEPT_AT_EACH_END = 60


@dataclass(frozen=True, slots=True)
class Prose:
    """The model's words. `final` ones are the answer, or a part of it, and are never cut."""

    text: str
    final: bool = False


@dataclass(frozen=True, slots=True)
class Summary:
    """What the summarizer wrote."""

    text: str


Item: TypeAlias = Prose | Summary | Reasoning | Opaque | Note | ToolRecord


def outline(result: RunResult, *, answer: bool = True) -> list[Item]:
    """The items of a run, with or without its answer. A private run shows none of the model's other words."""
    result = DISPLAY.result(result)
    items: list[Item] = []
    for step in result.steps:
        if isinstance(step, Turn):
            items += turn_items(step)
        else:
            items.append(step)
    return [item for item in _with_answer(items, result.text) if answer or not _is_answer(item)]


def _is_answer(item: Item) -> bool:
    return isinstance(item, Prose) and item.final


def turn_items(turn: Turn) -> Iterator[Item]:
    if turn.kind == "summary" and turn.message.text:
        yield Summary(turn.message.text)
    if turn.kind in ("summary", "dropped"):
        return
    # Providers split text at each citation, even in the middle of a sentence.
    parts = (part for part in turn.message.parts if not isinstance(part, Opaque) or part.name)
    for kind, run in itertools.groupby(parts, type):
        group = list(run)
        yield from (part for part in group if isinstance(part, Opaque))
        if text := "".join(part.text for part in group if isinstance(part, Text)).strip("\n").rstrip():
            yield Prose(text)
        if kind is Reasoning:
            thoughts = (part.text.strip() for part in group if isinstance(part, Reasoning))
            if text := "\n\n".join(filter(None, thoughts)):
                yield Reasoning(text)


def _with_answer(items: list[Item], answer: str) -> list[Item]:
    """Mark the last words as the answer if they spell it, and otherwise add it."""
    rest = "".join(answer.split())
    marked = list(items)
    for index in reversed(range(len(items))):
        if not rest:
            break
        if isinstance(item := items[index], Prose):
            words = "".join(item.text.split())
            if not (rest.endswith(words) or words.endswith(rest)):
                break
            rest, marked[index] = rest[: -len(words)], Prose(item.text, final=True)
    return [*items, Prose(answer, final=True)] if rest else marked


def fold(items: list[Item]) -> tuple[list[Item], list[Item], list[Item]]:
    """Split into a head, a middle that is too much to show, and a tail that holds the whole answer."""
    answer = next((i for i, item in enumerate(items) if _is_answer(item)), len(items))
    tail = min(answer, len(items) - KEPT_AT_EACH_END)
    if tail <= KEPT_AT_EACH_END + 10:
        return items, [], []
    return items[:KEPT_AT_EACH_END], items[KEPT_AT_EACH_END:tail], items[tail:]
