"""Where an MCP server is, and how it is reached."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from nbagent.errors import ConfigError
from nbagent.models import keys
from nbagent.tools.builtins.folder import existing_folder

_NAMES_A_SECRET = re.compile(r"(key|token|secret|password|authorization)$", re.IGNORECASE)
# A shorter value under such a name, as in PROJECT_KEY=SHOP, is more likely a word that the user needs to see.
_TOKEN_CHARS = 16
# Masking anything shorter would wreck the results that it happens to be part of.
_SHORTEST_SECRET = 6


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """`secrets` were typed for this server. With `only_tools`, no others are offered."""

    secrets: tuple[str, ...] = field(default=(), repr=False)
    only_tools: frozenset[str] | None = None
    without_tools: frozenset[str] = frozenset()

    def masked(self, text: str) -> str:
        """What the server says, without its secrets. They may be too short for the mask on all content."""
        return keys.Mask(each for each in self.secrets if len(each) >= _SHORTEST_SECRET)(text)

    def offers(self, tool: str) -> bool:
        return tool not in self.without_tools and (self.only_tools is None or tool in self.only_tools)


@dataclass(frozen=True, slots=True)
class Stdio(Target):
    command: list[str] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    cwd: Path | None

    @classmethod
    def of(cls, command: Any, args: Iterable[Any], env: Mapping[str, Any] | None, cwd: Any) -> Stdio:
        words = [os.path.expanduser(os.fspath(command).strip()), *map(str, args)]
        variables = {name: str(value) for name, value in (env or {}).items()}
        remember_tokens(variables)
        return cls(words, variables, None if cwd is None else existing_folder(cwd))

    @property
    def name(self) -> str:
        """The script or package, for a launcher such as `python` or `npx`; otherwise the command."""
        program, *rest = (Path(word).stem for word in self.command if not word.startswith("-"))
        launcher = re.fullmatch(r"python[\d.]*|node|npx|uvx|bunx", program)
        return rest[0] if launcher and rest else program


@dataclass(frozen=True, slots=True)
class OAuthClient:
    """What an authorisation server that registers no clients by itself has issued."""

    id: str | None = None
    secret: str | None = field(default=None, repr=False)
    scopes: tuple[str, ...] | None = None
    redirect_uri: str | None = None


@dataclass(frozen=True, slots=True)
class Http(Target):
    """`auth` is an `httpx2.Auth`, or the client that a person signs in with, or `None` for no OAuth."""

    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    name: str
    auth: Any = field(default=None, repr=False)
    is_sse: bool = False

    @classmethod
    def of(
        cls, url: str, headers: Mapping[str, str] | None, auth: Any = None, *, is_sse: bool = False
    ) -> Http:
        try:
            parts = urlsplit(url.strip())
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ConfigError("An MCP server's URL must start with http:// or https:// and name a host.")
        cleaned = {name: str(value).strip() for name, value in (headers or {}).items()}
        for name, value in cleaned.items():
            if not (value.isascii() and value.isprintable()):  # The HTTP client's error would quote it.
                raise ConfigError(f"The header {name!r} holds a line break or a character outside ASCII.")
        remember_tokens(cleaned)
        has_login = parts.username or "authorization" in map(str.lower, cleaned)
        if auth is None and not has_login:
            auth = OAuthClient()
        return cls(url.strip(), cleaned, parts.hostname, None if auth is False else auth, is_sse)


def remember_tokens(values: Mapping[str, str]) -> None:
    """Have the tokens among these headers or variables masked, as a model's key is."""
    for name, value in values.items():
        token = value.rpartition(" ")[2]  # Without a scheme such as Bearer.
        if _NAMES_A_SECRET.search(name) and len(token) >= _TOKEN_CHARS and not os.path.exists(value):
            keys.remember(token)
