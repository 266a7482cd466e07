"""The `${...}` in an MCP configuration, as editors fill them in."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from nbagent import host
from nbagent.errors import ConfigError
from nbagent.models import keys

# The second form is OpenCode's.
_VARIABLE = re.compile(r"\$\{([^{}]+?)(?::-([^{}]*))?\}|\{(env:\w+)\}")
_MOST_TRIES = 3


class Variables:
    """`declared` are the file's `inputs`, and `given` the caller's values for them.

    A person is asked for each of the others once, when it is first used. `secrets` has the secret ones.
    """

    def __init__(self, workspace: Path, declared: Iterable[object], given: Mapping[str, str]) -> None:
        self.secrets: list[str] = []
        self._declared = {each.get("id"): each for each in declared if isinstance(each, Mapping)}
        self._given = given
        self._inputs: dict[str, str] = {}
        self._places = {
            "workspaceFolder": str(workspace),
            "workspaceRoot": str(workspace),
            "workspaceFolderBasename": workspace.name,
            f"workspaceFolder:{workspace.name}": str(workspace),
            "CLAUDE_PROJECT_DIR": str(workspace),
            "CLAUDE_PLUGIN_ROOT": str(workspace),
            "extensionPath": str(workspace),
            "userHome": str(Path.home()),
            "cwd": str(Path.cwd()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def filled(self, value: object) -> str:
        if isinstance(value, str):
            return _VARIABLE.sub(self._value, value)
        return json.dumps(value, default=str).strip('"')

    def _value(self, match: re.Match[str]) -> str:
        name, default = (match[1] or match[3]).strip(), match[2]
        kind, _, rest = name.partition(":")
        if kind == "input" and rest:
            if rest not in self._inputs:
                self._inputs[rest] = self._input(rest)
            return self._inputs[rest]
        if name in self._places:
            return os.environ.get(name, self._places[name]) if name.isupper() else self._places[name]
        if re.match(r"[#!]|\w+(?:[%#/^,\[]|:[\d+=?])", name):
            return match[0]  # A shell's own, in the script of a `sh -c`.
        if rest and kind not in ("env", "localEnv"):
            raise ConfigError(
                f"it uses {match[0]}, which only an editor knows. Write the value in its place."
            )
        found = os.environ.get(rest or name, default)
        if found is None:
            raise ConfigError(f"it uses {match[0]}, and no such environment variable is set.")
        return found or default or ""

    def _input(self, id: str) -> str:
        # One that the file does not declare is most often a key.
        declared = self._declared.get(id, {"password": True})
        is_secret = bool(declared.get("password"))
        value = str(self._given[id]) if id in self._given else self._asked(id, declared, is_secret)
        if is_secret:
            keys.remember(value)
            self.secrets.append(value)
        return value

    def _asked(self, id: str, declared: Mapping[str, Any], is_secret: bool) -> str:
        default = None if declared.get("default") is None else str(declared["default"])
        if default:  # It may name a folder or a variable, but not another input.
            default = _VARIABLE.sub(
                lambda each: each[0] if "input:" in each[0] else self._value(each), default
            )
        options = _options(declared)
        question = str(declared.get("description") or id).rstrip(": ")
        if options:
            question += f" ({', '.join(options)})"
        if default:
            question += " [Enter for the default]" if is_secret else f" [{default}]"
        for _ in range(_MOST_TRIES):
            typed = host.current().prompt(f"{question}: ", secret=is_secret)
            if typed is None and default is None:
                raise ConfigError(
                    f"it needs the input {id!r}, and nobody can type it here. "
                    f"Give it as MCPServer.from_config(..., inputs={{{id!r}: ...}})."
                )
            typed = (typed or "").strip()
            if not typed and is_secret and default is None:  # After a reload, the editor sends that.
                raise ConfigError(f"nothing was typed for the input {id!r}. Attach the file again.")
            if not typed:
                return default or ""
            if not options or typed in options or typed in options.values():
                return options.get(typed, typed)
        raise ConfigError(f"the input {id!r} must be one of: {', '.join(options)}.")


def _options(declared: Mapping[str, Any]) -> dict[str, str]:
    """The values to pick from, by label."""
    listed = declared.get("options")
    options = {}
    for each in listed if isinstance(listed, list) else ():
        value = each.get("value") if isinstance(each, Mapping) else each
        label = each.get("label", value) if isinstance(each, Mapping) else each
        options[str(label)] = str(value)
    return options
