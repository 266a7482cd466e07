"""What the core needs from its surroundings. This class is a plain script; a kernel overrides it."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from nbagent.budget import Budget
from nbagent.messages import Message, ToolCall
from nbagent.progress import Progress, diversion, terminal_bar
from nbagent.results import Change, Pending, RunResult, ToolRecord


class Editor(Protocol):
    """Writes to the notebook for one prompt. Cells are numbered from 1, as the model saw them.

    Its methods raise `ToolError` if they refuse, and give what the model should know of how it went.
    """

    def check_place(self, after: int | None) -> None:
        """Raises `ToolError` if no cell can be inserted there."""

    def insert(self, kind: str, source: str, after: int | None, ran: Ran | None = None) -> str: ...

    def propose(self, number: int, old: str, new: str) -> str: ...


class Ran(NamedTuple):
    """What some code showed as it ran, and the value of its last expression."""

    record: ToolRecord
    value: object


class Host:
    """A script: no variables on offer, nothing captured, and nobody to ask."""

    @property
    def namespace(self) -> Mapping[str, Any]:
        """The variables that tools may be handed by name."""
        return {}

    @property
    def execution(self) -> object:
        """What tells this run of a cell from any other. A script is all one."""
        return None

    def variables(self, own: dict[str, Any]) -> Mapping[str, Any]:
        """The variables of a run without a `namespace=`. A script has none, so its conversation's `own`."""
        return own

    def variables_changed(self, changes: Sequence[Change], before: Mapping[str, object]) -> None:
        """A model's code has changed `namespace`. `before` has the values that were rebound or deleted."""

    @property
    def latest(self) -> RunResult | None:
        """The result of the last prompt. A script keeps none."""
        return None

    def restriction(self, call: ToolCall) -> str | None:
        """Gives "ask" or "deny" if the person has said so of this tool, whichever agent calls it."""
        return None

    @property
    def defaults(self) -> Mapping[str, Any]:
        """Settings for every run that does not give its own, such as `private` and `recording`."""
        return {}

    @property
    def budgets(self) -> tuple[Budget, ...]:
        """Budgets that every run is charged to, beside its own."""
        return ()

    def capture(self, record: ToolRecord) -> contextlib.AbstractContextManager[None]:
        """Collect what this thread or task prints, displays and plots into the record."""
        return contextlib.nullcontext()

    def ask(self, pending: Pending) -> Any:
        """Put a question to a person. `None` leaves the run pending."""
        return None

    @property
    def can_prompt(self) -> bool:
        return bool(sys.stdin and sys.stdin.isatty())

    def prompt(self, question: str, *, secret: bool = False) -> str | None:
        """Have a person type a line that belongs to no run, and is not kept. `None` if nobody can."""
        return typed_line(question, secret=secret) if self.can_prompt else None

    def compile(self, code: str) -> tuple[str, str]:
        """Turn a cell's source into Python, and give it a file name for tracebacks."""
        return code, "<python>"

    @property
    def has_editor(self) -> bool:
        """Whether a notebook's editor is there to take cells."""
        return False

    def editor(self, prompt: Message) -> Editor | None:
        """What writes to the notebook in which this prompt was asked; `None` outside a notebook."""
        return None

    def code_cells(self) -> dict[str, str]:
        """The sources of the editor's code cells that are not hidden, by id. May raise `AgentError`."""
        return {}

    def propose(self, id: str, old: str, new: str) -> None:
        """Offer the person another source for one of `code_cells`. May raise `AgentError`."""

    def remark(self, text: str) -> None:
        """Tell the person something that belongs to no run, and that no test should depend on."""
        logging.getLogger("nbagent").warning("%s", text)

    def progress(self, total: int) -> contextlib.AbstractContextManager[Progress]:
        """Where to report progress through this many runs."""
        larger_job = diversion()
        return contextlib.nullcontext(larger_job) if larger_job else self.bar(total)

    def bar(self, total: int) -> contextlib.AbstractContextManager[Progress]:
        """A bar for this many runs, which is gone once they end."""
        return terminal_bar(total)

    def board(self) -> contextlib.AbstractContextManager[Callable[[str], object]]:
        """Gives a function that shows HTML in place of the last, until the block ends."""
        return contextlib.nullcontext(lambda html: None)

    def stopped_by(self, error: BaseException) -> None:
        """Many runs have ended with this error, whose `result` is what a person would rather see."""

    def tool_defined(self, function: Callable[..., Any]) -> None:
        """`@tool` was put on a function."""


def typed_line(question: str, *, secret: bool) -> str | None:
    import getpass

    try:
        return getpass.getpass(question) if secret else input(question)
    except EOFError:
        return None


_SCRIPT = Host()

# The package puts its search for a kernel here, since the core may not import the notebook's code.
find: Callable[[], Host | None] = lambda: None  # noqa: E731


def current() -> Host:
    """The host that this process runs in."""
    return find() or _SCRIPT
