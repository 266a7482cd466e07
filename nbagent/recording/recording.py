"""`Recording`: a file of replies, as users see it."""

from __future__ import annotations

from typing import Self

from nbagent.errors import ConfigError
from nbagent.models.base import Model, is_model
from nbagent.models.catalog import resolve
from nbagent.recording import blocks
from nbagent.recording.replaying import Recorded
from nbagent.recording.tape import Tape


class Recording(Tape):
    """A model's replies, kept in a file and replayed for the same request. Tools really run.

    Give it as `Agent(recording=...)`, use `wrap(model)`, or open it with `with` for every run in the block.

    `mode` is "auto" (replay what is there, and record the rest), "replay" (never call a model), "record"
    (start anew) or "reuse" (replay what is there, approvals too, and run the rest without recording it).
    It defaults to `NBAGENT_RECORDING`, else "replay" under pytest, else "auto".
    `scrub` holds regular expressions, (pattern, replacement) pairs or functions, for text that differs
    from run to run. A model that an existing file does not know runs unrecorded, unless `any_model`.
    """

    def wrap(self, model: Model | str) -> Model:
        """The model, answering from this recording where it can."""
        if isinstance(model, str):
            model = resolve(model)
        if not is_model(model):
            raise ConfigError(f"wrap takes a model or a model's name, not a {type(model).__name__}.")
        return Recorded(model, self)

    def __enter__(self) -> Self:
        blocks.enter(self)
        return self

    def __exit__(self, *exception: object) -> None:
        blocks.leave(self)
