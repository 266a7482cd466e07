"""An earlier run's verdicts, matched to today's cases by what they hold."""

from __future__ import annotations

import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nbagent.errors import ConfigError
from nbagent.lab.evaluation import exchanges
from nbagent.lab.evaluation.rows import Row, verdict_of
from nbagent.lab.gate import results
from nbagent.lab.gate.results import Stored
from nbagent.messages import Message
from nbagent.models.keys import masked
from nbagent.results import RunResult

# What a case is known by, surest first: its columns, all that was asked, and that up to its first prompt.
# The last is for conversations that ended early, or in which a model played the user.
Marks = tuple[Hashable, Hashable, Hashable]


@dataclass(slots=True)
class _Case:
    marks: Marks
    verdicts: dict[int, bool | None] = field(default_factory=dict)  # By repeat.


class Baseline:
    """Reading it raises if nothing could be compared with it, so that no run is paid for in vain."""

    def __init__(self, path: Path, variant: str | None, usual: str) -> None:
        """Of several variants, it takes `variant`, or else the one with the `usual` name."""
        self._cases = _cases(_of_variant(path, results.read(path), variant, usual))
        if not any(passed is not None for case in self._cases for passed in case.verdicts.values()):
            raise ConfigError(f"The baseline {path} has no run with a verdict. Make one with --results.")
        if not any(any(case.marks) for case in self._cases):
            raise ConfigError(
                f"The baseline {path} is private, so it does not say what was asked. "
                "Make it with `nbagent eval --results`, which keeps a digest of each case."
            )

    def outcomes(self, rows: Sequence[Row]) -> dict[int, list[bool]]:
        """Whether each earlier run passed, by the number that its case has in `rows`."""
        firsts = {row.number: row for row in reversed(rows)}
        waiting = {
            number: _marks(results.case_digest(row), row.result) for number, row in sorted(firsts.items())
        }
        matched: dict[int, _Case] = {}
        for level in range(3):
            taken = {id(case) for case in matched.values()}
            earlier: dict[Hashable, list[_Case]] = {}
            for case in self._cases:
                if id(case) not in taken and case.marks[level]:
                    earlier.setdefault(case.marks[level], []).append(case)
            # Cases that look alike pair off from the end, where a file has its newest rows.
            for number in reversed(list(waiting)):
                if alike := earlier.get(waiting[number][level]):
                    matched[number] = alike.pop()
                    del waiting[number]
        verdicts = {number: case.verdicts.values() for number, case in sorted(matched.items())}
        decided = {number: [each for each in found if each is not None] for number, found in verdicts.items()}
        return {number: passes for number, passes in decided.items() if passes}


def _of_variant(path: Path, stored: list[Stored], variant: str | None, usual: str) -> list[Stored]:
    names = list(dict.fromkeys(each.entry.variant for each in stored))
    if variant is None and len(names) <= 1:
        return stored
    if (wanted := variant or usual) not in names:
        raise ConfigError(f"The baseline {path} holds {', '.join(names)}. Name one with --baseline-variant.")
    return [each for each in stored if each.entry.variant == wanted]


def _cases(stored: list[Stored]) -> list[_Case]:
    """Oldest first. A file that was added to may hold a case several times, and the later rows hold."""
    cases: dict[Hashable, _Case] = {}
    for each in stored:
        entry = each.entry
        marks = _marks(each.case_digest, entry.run.restore())
        identity = (entry.case, marks[0] or marks[2])
        case = cases[identity] = cases.pop(identity, _Case(marks))
        case.verdicts[entry.sample] = verdict_of(entry)
    return list(cases.values())


def _marks(case_digest: str | None, result: RunResult) -> Marks:
    asked = tuple(_content(each) for each in result.messages if each.role == "user")
    later_prompts = len(exchanges.apart(result)) - 1
    return case_digest, asked, asked[: len(asked) - later_prompts]


def _content(message: Message) -> Hashable:
    # Saving a file elsewhere may change its line endings, its spaces and how its accents are composed.
    words = unicodedata.normalize("NFC", masked(message.text)).split()
    return " ".join(words), message.images, tuple(each.digest for each in message.files)
