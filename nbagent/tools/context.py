"""What a tool can know about the call that it serves."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nbagent.history.conversation import Conversation
from nbagent.host import Host
from nbagent.messages import Json
from nbagent.models.deadline import Deadline
from nbagent.results import ToolRecord
from nbagent.tools.objects import Scope


class Suspend(BaseException):
    """Unwinds a tool whose question cannot be answered yet, past its own `except Exception`.

    With no question, the tool has found that this call needs approval.
    """

    def __init__(self, question: str | None, *, asked: bool) -> None:
        super().__init__(question)
        self.question = question
        self.asked = asked


@dataclass(slots=True)
class ToolContext:
    """Annotate a tool's parameter with this class to get one. The model never sees that parameter.

    `data` is the run's `context=`, and `metadata` ends up in the call's record.
    """

    record: ToolRecord
    conversation: Conversation
    data: Any
    scope: Scope = field(repr=False)
    host: Host = field(repr=False)
    schemas_only: bool = field(repr=False)
    _progress: Callable[[str], None] = field(repr=False)
    _ask: Callable[[str], str] = field(repr=False)
    deadline: Deadline = field(default_factory=Deadline, repr=False)
    _is_approved: Callable[[], bool] = field(default=bool, repr=False)

    @property
    def call_id(self) -> str:
        return self.record.id

    @property
    def namespace(self) -> Mapping[str, Any]:
        return self.scope.variables

    @property
    def metadata(self) -> Json:
        return self.record.metadata

    @property
    def is_approved(self) -> bool:
        """Whether a person has said yes to this call, or the policy allows it outright."""
        return self._is_approved()

    def progress(self, text: str) -> None:
        """Show a line in the call's row while it runs."""
        self._progress(str(text))

    def add_for_model(self, text: str) -> None:
        """Tell the model something beside the result, as a marked addition (see `Message.addition`)."""
        self.record.add_for_model(text)

    def ask(self, question: str) -> str:
        """Get an answer from the person.

        If nobody can answer now, the run ends as pending. When it is resumed the tool starts
        again from the top, and this returns the answer, so ask before doing what cannot be repeated.
        """
        return self._ask(str(question))
