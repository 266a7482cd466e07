"""The user's module, and what it gives an evaluation."""

from __future__ import annotations

import importlib.util
import sys
import traceback
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from nbagent.agent import Agent
from nbagent.errors import ConfigError
from nbagent.settings import Settings

# Arguments of `evaluate` that a module may define.
NAMES = ("checks", "prompt", "history", "turns", "user", "goal", "user_turns", "setup", "stubs", "files")
# A list called `files` may be what a tool searches, and must not be sent to a model for its name.
_COLUMNS = ("history", "turns", "files")


@dataclass(frozen=True, slots=True)
class Subject:
    """`agent` is an `Agent` or a function, and `arguments` are for `evaluate`."""

    agent: Any
    arguments: dict[str, Any]

    @classmethod
    def load(cls, path: Path, ignored: Collection[str]) -> Subject:
        found = vars(_imported(path))
        agent = found.get("agent")
        if not (isinstance(agent, Agent) or callable(agent)) or isinstance(agent, type):
            agents = [name for name, value in found.items() if isinstance(value, Agent)]
            example = agents[0] if agents else "Agent(...)"
            raise ConfigError(
                f"{path} has no Agent or function called `agent`. Add `agent = {example}`, "
                "outside any function or `if __name__` block."
            )
        given = {name: found.get(name) for name in NAMES if name not in ignored}
        return cls(agent, {name: value for name, value in given.items() if _is_meant(name, value, agent)})


def _is_meant(name: str, value: object, agent: object) -> bool:
    """These are common names, so a module may also have them for an import, a tool or its tools' data."""
    if value is None or isinstance(value, ModuleType):
        return False
    if name in _COLUMNS and not isinstance(value, str):
        return False
    if not isinstance(agent, Agent):
        return True
    tools = Settings.of(agent).tools.by_name().values()
    return value is not agent.system and not any(value is each or value is each.function for each in tools)


def _imported(path: Path) -> ModuleType:
    """As `python path` would find its imports, but without running its `__main__` block."""
    name = f"_{path.stem}" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    if spec is None or spec.loader is None:
        raise ConfigError(
            f"{path} is not a Python module. Give the .py file first and then the cases. "
            "In a notebook, `%agent export shop.py` writes one."
        )
    if not path.is_file():
        raise ConfigError(f"There is no module {path}. Check the path.")
    sys.path.insert(0, str(path.resolve().parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != spec.origin:
            frames = frames.tb_next
        told = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        raise ConfigError(f"Importing {path} failed.\n{told}") from error
    return module
