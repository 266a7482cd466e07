"""Ready-made tools, all off until named: `tools=["python"]`, or with options, `tools=[files("data")]`."""

from __future__ import annotations

import functools
import importlib
import os
from typing import TYPE_CHECKING, Any

from nbagent.errors import ConfigError, did_you_mean

if TYPE_CHECKING:
    from nbagent.tools.builtins.asking import ask_user
    from nbagent.tools.builtins.commands import shell
    from nbagent.tools.builtins.execution import python, variables
    from nbagent.tools.builtins.file_tools import files
    from nbagent.tools.builtins.web import fetch
    from nbagent.tools.definition import Tool
    from nbagent.tools.toolkit import Toolkit

__all__ = ["NAMES", "ask_user", "fetch", "files", "make", "python", "shell", "variables"]

_MODULES = {
    "python": "execution",
    "variables": "execution",
    "files": "file_tools",
    "shell": "commands",
    "fetch": "web",
    "ask_user": "asking",
}
NAMES = (*_MODULES, "read_file", "list_files", "search_files", "write_file", "edit_file")


def make(name: str) -> Tool | Toolkit:
    """The built-in of that name, with its defaults. File tools are confined to the current folder."""
    if name not in NAMES:
        raise ConfigError(
            f"No built-in tool named {name!r}.{did_you_mean(name, NAMES)} They are {', '.join(NAMES)}."
        )
    if name == "files" or name not in _MODULES:
        kit = _files_in(os.getcwd())
        return kit if name == "files" else kit[name]
    return _default(name)


# Naming a built-in twice must give the same object, or it would be offered twice.
@functools.cache
def _default(name: str) -> Tool:
    made: Tool = __getattr__(name)()
    return made


@functools.cache
def _files_in(folder: str) -> Toolkit:
    made: Toolkit = __getattr__("files")(folder)
    return made


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
