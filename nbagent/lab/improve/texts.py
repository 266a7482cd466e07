"""The texts of an agent that a search may change."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from nbagent.agent import Agent
from nbagent.errors import ConfigError, did_you_mean
from nbagent.settings import Settings
from nbagent.tools.descriptions import descriptions_of, tool_of

# No tool's name has a space.
SYSTEM = "system prompt"

# Texts by name: `SYSTEM`, "tool" or "tool.parameter".
Candidate: TypeAlias = Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Change:
    """One text, as it was and as it is now."""

    before: str
    after: str


class Texts:
    """`original` has every text, and `open` names those that may change.

    What a docstring says of the result is no part of a text: it stays at the end of the description.
    """

    def __init__(self, agent: Agent, only: Iterable[str] | None) -> None:
        self._agent = agent
        self.tools = Settings.of(agent).tools.by_name()
        self.original = {SYSTEM: agent.system or "", **descriptions_of(self.tools)}
        self._endings = {}
        for name, tool in self.tools.items():
            if tool.description.endswith(tool.signature.returns):
                self._endings[name] = tool.signature.returns
                self.original[name] = tool.description.removesuffix(tool.signature.returns)
        self.open = self._usual() if only is None else self._named(only)

    def changes(self, candidate: Candidate) -> dict[str, Change]:
        pairs = ((key, Change(text, candidate[key])) for key, text in self.original.items())
        return {key: change for key, change in pairs if change.after != change.before}

    def descriptions(self, candidate: Candidate) -> dict[str, str]:
        """The changed descriptions, as `Agent.replace` takes them."""
        changed = (key for key in self.changes(candidate) if key != SYSTEM)
        return {key: candidate[key] + self._endings.get(key, "") for key in changed}

    def agent_with(self, candidate: Candidate) -> Agent:
        system = candidate[SYSTEM] or self._agent.system
        return self._agent.replace(descriptions=self.descriptions(candidate), system=system)

    def _usual(self) -> list[str]:
        built_in = [name for name, tool in self.tools.items() if tool.is_built_in]
        return [key for key in self.original if tool_of(key) not in built_in]

    def _named(self, only: Iterable[str]) -> list[str]:
        given = [only] if isinstance(only, str) or not isinstance(only, Iterable) else list(only)
        names = [SYSTEM if name == "system" and name not in self.tools else name for name in given]
        for name in names or [""]:
            if not isinstance(name, str) or name not in self.original:
                near = did_you_mean(str(name), ["system", *self.original])
                raise ConfigError(
                    f"only= names no text: {name!r:.60}.{near} "
                    'It takes "system", tools\' names and "tool.parameter".'
                )
        return [key for key in self.original if key in names or tool_of(key) in names]
