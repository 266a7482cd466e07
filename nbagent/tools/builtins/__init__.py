"""Ready-made tools, all off until named: `tools=["python"]`, or with options, `tools=[files("data")]`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nbagent.tools.by_name import MODULES, NAMES, make, maker

if TYPE_CHECKING:
    from nbagent.tools.builtins.cell_tools import notebook
    from nbagent.tools.builtins.commands import shell
    from nbagent.tools.builtins.execution import python, variables
    from nbagent.tools.builtins.file_tools import files
    from nbagent.tools.builtins.user_question import ask_user
    from nbagent.tools.builtins.web import fetch

__all__ = ["NAMES", "ask_user", "fetch", "files", "make", "notebook", "python", "shell", "variables"]


def __getattr__(name: str) -> Any:
    if name not in MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return maker(name)
