"""Outcomes for results that were stored without one, read from the wording that they were given.

This is the only place that reads our own prose. The words here are those of the files, and stay as
they are when today's wording changes.
"""

from __future__ import annotations

import dataclasses
import re

from nbagent.messages import Message, Outcome

_OPENINGS = {
    "No tool named ": Outcome.UNKNOWN_TOOL,
    "The user denied this call.": Outcome.DENIED,
    "Not run: the user does not allow ": Outcome.DENIED,
    "Not run: the user did not answer": Outcome.DECLINED,
    "Interrupted while running: ": Outcome.INTERRUPTED,
    "Interrupted, and not run: ": Outcome.INTERRUPTED,
    "Interrupted: no result was recorded": Outcome.INTERRUPTED,
}
_EDITED = re.compile(r"\n\[The user changed the arguments to (\{.*\})\]$")


def with_outcome(message: Message) -> Message:
    """The message as it is, unless it is a result that has no outcome."""
    if len(message.parts) != 1 or not message.results or message.results[0].outcome:
        return message
    result, outcome = message.results[0], Outcome.OK
    if result.is_error:
        known = (each for opening, each in _OPENINGS.items() if result.text.startswith(opening))
        outcome = next(known, Outcome.FAILED)
    edited = _EDITED.search(result.text)
    result = dataclasses.replace(result, outcome=outcome, edited=edited[1] if edited else None)
    return dataclasses.replace(message, parts=(result,))
