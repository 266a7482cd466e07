"""Where an MCP server is, given in code or in the usual `mcpServers` JSON."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from nbagent import decoding
from nbagent.errors import ConfigError, FileError, did_you_mean
from nbagent.tools.builtins.folder import existing_folder

_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}")
_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")


@dataclass(frozen=True, slots=True)
class Stdio:
    command: list[str]
    env: dict[str, str] = field(repr=False)
    cwd: Path | None

    @classmethod
    def of(cls, command: Any, args: Iterable[Any], env: Mapping[str, Any] | None, cwd: Any) -> Stdio:
        words = [os.path.expanduser(os.fspath(command).strip()), *map(str, args)]
        variables = {name: str(value) for name, value in (env or {}).items()}
        return cls(words, variables, None if cwd is None else existing_folder(cwd))

    @property
    def name(self) -> str:
        """The script or package, for a launcher such as `python` or `npx`; otherwise the command."""
        program, *rest = (Path(word).stem for word in self.command if not word.startswith("-"))
        launcher = re.fullmatch(r"python[\d.]*|node|npx|uvx|bunx", program)
        return rest[0] if launcher and rest else program


@dataclass(frozen=True, slots=True)
class Http:
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    name: str

    @classmethod
    def of(cls, url: str, headers: Mapping[str, str] | None) -> Http:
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
        return cls(url.strip(), cleaned, parts.hostname)


def read_config(
    config: str | os.PathLike[str] | Mapping[str, Any], only: Collection[str] | None = None
) -> dict[str, Stdio | Http]:
    """The enabled servers by name. `${NAME}` and `${NAME:-default}` come from the environment."""
    source = "The MCP settings" if isinstance(config, Mapping) else os.fspath(config)
    data = config if isinstance(config, Mapping) else _load(Path(config).expanduser())
    servers = data.get("mcpServers", data.get("servers")) if isinstance(data, Mapping) else None
    if not isinstance(servers, Mapping):
        raise ConfigError(f'{source}: expected {{"mcpServers": {{"name": {{"command": ...}}}}}}.')
    if only is None:
        only = [name for name, entry in servers.items() if not _disabled(entry)]
    targets = {}
    for name in [only] if isinstance(only, str) else only:
        if name not in servers:
            raise ConfigError(f"{source}: no server is named {name!r}.{did_you_mean(name, servers)}")
        try:
            targets[name] = _target(servers[name])
        except ConfigError as error:
            raise ConfigError(f"{source}, server {name!r}: {error}") from None
    return targets


def _load(path: Path) -> Any:
    """Editors allow comments and trailing commas in these files. Blanking them keeps line numbers."""

    def blank(match: re.Match[str]) -> str:
        return match[1] or re.sub(r".", " ", match[0])

    try:
        text = decoding.plain_line_ends(decoding.read_text(path))
        return json.loads(_TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, text)))
    except json.JSONDecodeError as error:
        raise FileError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except (OSError, ValueError) as error:
        raise FileError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None


def _disabled(entry: object) -> bool:
    return isinstance(entry, Mapping) and (bool(entry.get("disabled")) or entry.get("enabled") is False)


def _target(entry: object) -> Stdio | Http:
    if not isinstance(entry, Mapping):
        raise ConfigError('expected an object with "command" or "url".')
    if "sse" in (entry.get("type"), entry.get("transport")):
        raise ConfigError("the old SSE transport is not supported. Use the server's streamable HTTP URL.")
    if command := _field(entry, "command", str):
        return Stdio.of(
            command,
            _field(entry, "args", list) or (),
            _field(entry, "env", Mapping),
            _field(entry, "cwd", str),
        )
    if url := _field(entry, "url", str) or _field(entry, "serverUrl", str) or _field(entry, "httpUrl", str):
        return Http.of(url, _field(entry, "headers", Mapping))
    raise ConfigError('it needs a "command" or a "url".')


def _field(entry: Mapping[str, Any], key: str, kind: type) -> Any:
    value = entry.get(key)
    if value is not None and not isinstance(value, kind):
        expected = {"str": "a string", "list": "a list"}.get(kind.__name__, "an object")
        raise ConfigError(f'"{key}" must be {expected}.')
    if isinstance(value, Mapping):
        return {name: _text(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_text(item) for item in value]
    return None if value is None else _text(value)


def _text(value: object) -> str:
    def variable(match: re.Match[str]) -> str:
        found = os.environ.get(match[1], match[2])
        if found is None:
            raise ConfigError(f"it uses {match[0]}, and no such environment variable is set.")
        return found or match[2] or ""

    if isinstance(value, str):
        return _VARIABLE.sub(variable, value)
    return json.dumps(value, default=str).strip('"')
