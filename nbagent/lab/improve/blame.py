"""Which texts may be to blame for failed runs, and which runs bear on each text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from nbagent.lab.evaluation.rows import Row
from nbagent.lab.improve.texts import SYSTEM
from nbagent.tools.descriptions import tool_of

MOST_TEXTS = 6
_MOST_RUNS = 5


def suspects(open: Sequence[str], failures: Sequence[Row], turn: int) -> list[str]:
    """A few of the `open` texts, all of one kind. Each `turn` takes the next kind that could be at fault."""
    missed = Counter(name for row in failures for name in row.expected_tools or () if name not in row.called)
    called = Counter(name for row in failures for name in row.called)
    rightly_called = Counter(name for row in failures for name in row.called if _is_for(row, name))
    tools = [key for key in open if key != SYSTEM and "." not in key]
    parameters = [key for key in open if "." in key]
    system = [key for key in open if key == SYSTEM]
    kinds = [
        _ranked(tools, missed),
        _ranked(parameters, rightly_called),
        system,
        # If no check names a tool, and none was called, any of them may have been overlooked.
        _ranked(tools, called) or ([] if missed else _rotated(tools, turn)),
    ]
    kinds = [kind for kind in kinds if kind] or [_rotated(open, turn)]
    return kinds[turn % len(kinds)][:MOST_TEXTS]


def evidence(name: str, rows: Sequence[Row]) -> list[Row]:
    """The few runs that say most about this text, failed ones first."""
    tool = tool_of(name)
    meant = [row for row in rows if tool in (row.expected_tools or ())]
    called = [row for row in rows if tool in row.called and row not in meant]
    bearing = meant + called if name != SYSTEM and (meant or called) else list(rows)
    return sorted(bearing, key=lambda row: (row not in meant, bool(row.passed)))[:_MOST_RUNS]


def _is_for(row: Row, tool: str) -> bool:
    return row.expected_tools is None or tool in row.expected_tools


def _ranked(keys: Sequence[str], counts: Counter[str]) -> list[str]:
    return sorted((key for key in keys if counts[tool_of(key)]), key=lambda key: -counts[tool_of(key)])


def _rotated(keys: Sequence[str], turn: int) -> list[str]:
    start = turn % max(len(keys), 1)
    return [*keys[start:], *keys[:start]]
