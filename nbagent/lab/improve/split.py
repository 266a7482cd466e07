"""Which cases the search may see, and which are held out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from nbagent.errors import ConfigError
from nbagent.lab.evaluation.dialogues import Dialogue
from nbagent.lab.evaluation.keys import digest
from nbagent.lab.improve.blame import MOST_TEXTS
from nbagent.messages import Message, Text
from nbagent.wording import plural

_FEWEST = 3
_BATCH = 6
# Of the search's runs, about this many go to each version that is scored.
_SHARE_OF_A_SCORING = 1 / 5


@dataclass(frozen=True, slots=True)
class Split:
    """Case numbers. The search learns from `seen`, `batch` at a time, and ranks versions on `scored`."""

    held_out: list[int]
    seen: list[int]
    scored: list[int]
    batch: int
    repeat: int

    def runs_to_score(self, batch: Iterable[int]) -> int:
        """For a new version, which is first tried on this batch."""
        return len({*batch, *self.scored}) * self.repeat


def split(
    dialogues: Mapping[int, Dialogue], held_out: object, seed: int, max_runs: int, repeat: int
) -> Split:
    """Cases that ask the same stay together. The order of the cases does not matter."""
    groups: dict[str, list[int]] = {}
    for number, dialogue in dialogues.items():
        groups.setdefault(_place(dialogue, seed), []).append(number)
    if len(groups) < _FEWEST:
        raise ConfigError(
            f"The cases have {plural(len(groups), 'different prompt')}. Give at least {_FEWEST}, so that "
            "some can be held out. It takes a few dozen to show a gain."
        )
    room = max_runs // repeat
    wanted = _count(held_out, len(dialogues), room)
    held: list[int] = []
    seen: list[int] = []
    for place in sorted(groups):
        side = held if len(held) + len(groups[place]) <= wanted else seen
        side += groups[place]
    if not held:
        held = min(groups.values(), key=len)
        seen = [number for number in seen if number not in held]

    room -= 2 * len(held)
    scored = seen[: max(2, int(room * _SHARE_OF_A_SCORING))]
    batch = min(_BATCH, len(scored))
    # The original is scored, and then one version is written, tried beside it and scored.
    needed = (2 * len(held) + 2 * len(scored) + 2 * batch) * repeat + MOST_TEXTS
    if max_runs < needed:
        raise ConfigError(
            f"max_runs={max_runs} is too few to try one change, and to run "
            f"{plural(len(held), 'held-out case')} before and after. Give at least {needed}."
        )
    return Split(sorted(held), seen, scored, batch, repeat)


def _place(dialogue: Dialogue, seed: int) -> str:
    """The same for prompts that differ only in capitals, spacing and punctuation, whatever came before."""
    prompts = [each.prompt for each in dialogue.asks]
    text = " ".join([*(each.text for each in prompts), dialogue.goal])
    attached = [part for each in prompts for part in each.parts if not isinstance(part, Text)]
    words = re.findall(r"\w+|[-+*/^<>=]", text.casefold()) or [text]
    return digest(seed, words, *(Message("user", (part,)) for part in attached))


def _count(held_out: object, cases: int, room: int) -> int:
    if held_out is None:
        return max(1, min(round(cases / 3), room // 4))
    if isinstance(held_out, float) and 0 < held_out < 1:
        return min(max(1, round(cases * held_out)), cases - 1)
    if type(held_out) is int and 0 < held_out < cases:
        return held_out
    raise ConfigError(
        f"held_out takes a share between 0 and 1, or a number of cases below {cases}, not {held_out!r:.60}."
    )
