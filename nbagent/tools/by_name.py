"""The built-ins by name. Each is imported when it is first named, as most programs use none."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from typing import Any

from nbagent.errors import ConfigError, did_you_mean

# The function that makes each built-in has its name, and is in this module of `nbagent.tools.builtins`.
MODULES = {
    "python": "execution",
    "variables": "execution",
    "files": "file_tools",
    "shell": "commands",
    "fetch": "web",
    "ask_user": "user_question",
    "notebook": "cell_tools",
}
NAMES = (*MODULES, "read_file", "list_files", "search_files", "write_file", "edit_file")


def make(name: str) -> Any:
    """The `Tool` or `Toolkit` of that name, with its defaults. File tools keep to the current folder."""
    if name not in NAMES:
        raise ConfigError(
            f"No built-in tool named {name!r}.{did_you_mean(name, NAMES)} They are {', '.join(NAMES)}."
        )
    if name == "files":
        return _made("files", os.getcwd())
    return _made(name) if name in MODULES else make("files")[name]


def maker(name: str) -> Callable[..., Any]:
    module = importlib.import_module(f"nbagent.tools.builtins.{MODULES[name]}")
    function: Callable[..., Any] = getattr(module, name)
    return function


# Naming a built-in twice must give the same object, or it would be offered twice.
@functools.cache
def _made(name: str, *arguments: str) -> Any:
    return maker(name)(*arguments)
