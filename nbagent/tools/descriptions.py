"""Other words for tools and their parameters, given as `{"tool": text, "tool.parameter": text}`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from nbagent.errors import ConfigError, did_you_mean
from nbagent.tools.definition import Tool

_FOLLOWED = [each.name for each in dataclasses.fields(Tool) if each.init]


def tool_of(key: str) -> str:
    return key.partition(".")[0]


def descriptions_of(tools: Mapping[str, Tool]) -> dict[str, str]:
    """Every description that these tools have or could have, each tool's before its parameters'."""
    found = {}
    for name, tool in tools.items():
        found[name] = tool.description
        found |= {f"{name}.{parameter}": text for parameter, text in tool.signature.descriptions.items()}
    return found


def check_descriptions(given: object, tools: Mapping[str, Tool]) -> None:
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise ConfigError('descriptions= takes a dict such as {"tool": "...", "tool.parameter": "..."}.')
    known = descriptions_of(tools)
    for key, text in given.items():
        name, _, parameter = key.partition(".")
        if name not in tools:
            advice = did_you_mean(name, tools) or f" The tools are: {', '.join(tools) or 'none'}."
            raise ConfigError(f"No tool named {name!r:.60} to describe.{advice}")
        if key not in known:
            names = tools[name].signature.descriptions
            advice = did_you_mean(parameter, names) or f" Its parameters are: {', '.join(names) or 'none'}."
            raise ConfigError(f"{name} has no parameter {parameter!r:.60} to describe.{advice}")
        if not isinstance(text, str):
            raise ConfigError(f"The description of {key} must be text, not a {type(text).__name__}.")


class Rewording:
    """Keeps a copy of a tool in other words, and makes it again whenever the original changes."""

    def __init__(self, name: str, descriptions: Mapping[str, str]) -> None:
        self._description = descriptions.get(name)
        prefix = f"{name}."
        self._parameters = {
            key.removeprefix(prefix): text for key, text in descriptions.items() if key.startswith(prefix)
        }
        self._seen: dict[str, object] = {}
        self._copy: Tool | None = None

    def of(self, original: Tool) -> Tool:
        now = {name: getattr(original, name) for name in _FOLLOWED}
        if self._copy and all(now[name] is self._seen[name] for name in now):
            return self._copy
        made = dataclasses.replace(original)
        if self._description is not None:
            made.description = self._description
        if self._parameters:
            made.signature = original.signature.described(self._parameters)
        if self._copy and self._copy.approve and self._copy.approve is not self._seen["approve"]:
            made.approve = True  # Someone has guarded the copy itself.
        self._seen, self._copy = now, made
        return made
