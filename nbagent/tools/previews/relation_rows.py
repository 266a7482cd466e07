"""The first release previewed a DuckDB relation by running it. Its recordings match only if that goes on."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterable

# A row of DuckDB's type names above the rule, in plain text or inside JSON.
_ROWS = re.compile(r"│ +(?:u?int\d+|varchar|double|float|boolean|date|time|decimal)[^\n├]*\n?├─")
_SCHEMA = "DuckDBPyRelation, not computed"

_needed_by: weakref.WeakSet[object] = weakref.WeakSet()


def note(recording: object, texts: Iterable[str]) -> None:
    """Keep the old preview for as long as this recording is in use, if its requests have it."""
    texts = list(texts)
    if any("├─" in each and _ROWS.search(each) for each in texts) and not any(
        _SCHEMA in each for each in texts
    ):
        _needed_by.add(recording)


def are_shown() -> bool:
    return bool(_needed_by)
