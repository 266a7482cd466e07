"""MCP configuration files, as VS Code, Cursor, Claude, Gemini, Codex, Zed and OpenCode write them."""

from __future__ import annotations

import dataclasses
import io
import json
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from nbagent import decoding
from nbagent.errors import ConfigError, FileError, did_you_mean
from nbagent.models import keys
from nbagent.tools.mcp.targets import Http, OAuthClient, Stdio
from nbagent.tools.mcp.variables import Variables

_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")
_LISTS = ("mcpServers", "servers", "mcp_servers", "context_servers", "mcp.servers")
_URLS = ("url", "serverUrl", "httpUrl")
_WRAPPERS = ("mcp", "settings", "customizations", "vscode")
_KINDS: dict[type, str] = {str: "a string", list: "a list", Mapping: "an object"}


def read_config(
    config: str | os.PathLike[str] | Mapping[str, Any],
    only: Collection[str] | None = None,
    inputs: Mapping[str, str] | None = None,
) -> dict[str, Stdio | Http]:
    """The enabled servers by name, with their variables filled in."""
    if isinstance(config, Mapping):
        source, data, workspace, start = "The MCP settings", config, Path.cwd(), None
    else:
        path = Path(os.path.abspath(Path(config).expanduser()))
        source, data, workspace = os.fspath(config), _load(Path(config).expanduser()), _workspace(path)
        # An editor starts a project's servers in the project's folder.
        start = workspace if path.name == ".mcp.json" or path.parent.name.startswith(".") else None
    section = _section(data)
    if section is None:
        raise ConfigError(f'{source}: expected {{"mcpServers": {{"name": {{"command": ...}}}}}}.')
    servers, declared = section
    variables = Variables(workspace, declared, inputs or {})
    if only is None:
        only = [name for name, entry in servers.items() if not _disabled(entry)]
    targets = {}
    for name in [only] if isinstance(only, str) else only:
        if name not in servers:
            raise ConfigError(f"{source}: no server is named {name!r}.{did_you_mean(name, servers)}")
        try:
            targets[name] = _Entry(servers[name], variables).target(workspace, start)
        except ConfigError as error:
            raise ConfigError(keys.redact(f"{source}, server {name!r}: {error}")) from None
    return targets


def _load(path: Path) -> Any:
    """Editors allow comments and trailing commas in these files. Blanking them keeps line numbers."""

    def blank(match: re.Match[str]) -> str:
        return match[1] or re.sub(r".", " ", match[0])

    try:
        text = decoding.plain_line_ends(decoding.read_text(path))
        if path.suffix == ".toml":
            return tomllib.loads(text)
        return json.loads(_TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, text)))
    except json.JSONDecodeError as error:
        raise FileError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except (OSError, ValueError) as error:
        raise FileError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None


def _workspace(file: Path) -> Path:
    """The project that a file belongs to. A user's own file serves whichever is open: the current folder."""
    home = Path.home()
    folder = file.parent.parent if file.parent.name.startswith(".") else file.parent
    is_users = folder.name == "User" or (folder == home and file.parent.name != ".vscode")
    return Path.cwd() if is_users or folder.is_relative_to(home / ".config") else folder


def _section(data: object) -> tuple[Mapping[str, Any], list[object]] | None:
    """The servers, wherever this editor keeps them, and the inputs that are declared beside them."""
    if not isinstance(data, Mapping):
        return None
    inputs = data.get("inputs", data.get("mcp.inputs"))
    declared = inputs if isinstance(inputs, list) else []
    lists = [data[key] for key in _LISTS if isinstance(data.get(key), Mapping)]
    if isinstance(projects := data.get("projects"), Mapping):  # Claude Code's, by folder.
        here = (projects.get(str(folder)) for folder in (Path.cwd(), *Path.cwd().parents))
        lists += [found[0] for found in map(_section, here) if found][:1]
    if lists:
        servers = {name: entry for each in lists for name, entry in each.items()}
        return _with_switches(servers, data), declared
    for key in _WRAPPERS:
        if inner := _section(data.get(key)):
            return inner[0], [*declared, *inner[1]]
    entries = {name: entry for name, entry in data.items() if isinstance(entry, Mapping)}
    is_bare_list = any(entry.keys() & {"command", *_URLS} for entry in entries.values())
    return (entries, declared) if is_bare_list else None


def _with_switches(servers: Mapping[str, Any], data: Mapping[str, Any]) -> Mapping[str, Any]:
    """Gemini and Claude Code name the servers that are switched off in a list beside them."""
    gemini = data["mcp"] if isinstance(data.get("mcp"), Mapping) else {}
    off = [
        name
        for listed in (gemini.get("excluded"), data.get("excludeMCPServers"), data.get("disabledMcpServers"))
        if isinstance(listed, list)
        for name in listed
    ]
    if isinstance(allowed := gemini.get("allowed", data.get("allowMCPServers")), list):
        off += [name for name in servers if name not in allowed]
    return {
        name: {**entry, "disabled": True} if name in off and isinstance(entry, Mapping) else entry
        for name, entry in servers.items()
    }


def _disabled(entry: object) -> bool:
    return isinstance(entry, Mapping) and (bool(entry.get("disabled")) or entry.get("enabled") is False)


class _Entry:
    """One server's fields, or a group of them. Editors have several names for most."""

    def __init__(self, fields: object, variables: Variables) -> None:
        if not isinstance(fields, Mapping):
            raise ConfigError('expected an object with "command" or "url".')
        self._fields = fields
        self._variables = variables

    def target(self, workspace: Path, start: Path | None) -> Stdio | Http:
        if isinstance(command := self._fields.get("command"), Mapping):  # Zed's
            self._fields = {**self._fields, **command, "command": command.get("path")}
        target = self._stdio(workspace, start) if self._fields.get("command") else self._http()
        only = self._get(list, "includeTools", "enabled_tools")
        if only is None and isinstance(self._fields.get("tools"), list):
            only = self._get(list, "tools")
        return dataclasses.replace(
            target,
            secrets=tuple(self._variables.secrets),
            only_tools=None if only is None or "*" in only else frozenset(only),
            without_tools=frozenset(self._get(list, "disabledTools", "excludeTools", "disabled_tools") or ()),
        )

    def _stdio(self, workspace: Path, start: Path | None) -> Stdio:
        args = self._get(list, "args") or []
        if isinstance(self._fields["command"], list):
            words = self._get(list, "command")
        else:
            words = [self._get(str, "command")]
            program = os.path.expanduser(words[0].strip())
            if not (args or shutil.which(program) or ((start or Path()) / program).exists()):
                words = [self._variables.filled(word) for word in _split(self._fields["command"])] or words
        env = {name: os.environ[name] for name in self._get(list, "env_vars") or () if name in os.environ}
        if file := self._get(str, "envFile"):
            env |= _env_file(workspace / os.path.expanduser(file))
        env |= self._get(Mapping, "env", "environment") or {}
        cwd = self._get(str, "cwd")
        folder = (start or Path()) / os.path.expanduser(cwd) if cwd else start
        return Stdio.of(words[0], [*words[1:], *args], env, folder)

    def _http(self) -> Http:
        if not (url := self._get(str, *_URLS)):
            raise ConfigError('it needs a "command" or a "url".')
        headers = self._get(Mapping, "headers", "http_headers") or {}
        for name, variable in (self._get(Mapping, "env_http_headers") or {}).items():
            if variable in os.environ:
                headers[name] = os.environ[variable]
        if variable := self._get(str, "bearer_token_env_var"):
            headers["Authorization"] = self._variables.filled(f"Bearer ${{env:{variable}}}")
        kinds = [str(self._fields.get(key)).lower() for key in ("type", "transport", "transportType")]
        return Http.of(url, headers, self._auth(), is_sse="sse" in kinds)

    def _auth(self) -> OAuthClient | bool | None:
        fields = self._fields.get("oauth", self._fields.get("auth"))
        if not isinstance(fields, Mapping):
            return False if fields is False else None
        if _disabled(fields):
            return False
        group = _Entry(fields, self._variables)
        secret = group._get(str, "clientSecret", "CLIENT_SECRET", "client_secret")
        keys.remember(secret)
        scopes = fields.get("scopes", fields.get("scope"))
        if isinstance(scopes, str):
            scopes = scopes.split()
        port = fields.get("callbackPort")
        return OAuthClient(
            group._get(str, "clientId", "CLIENT_ID", "client_id"),
            secret,
            tuple(map(str, scopes)) if isinstance(scopes, list) else None,
            group._get(str, "redirectUri") or (f"http://localhost:{port}/callback" if port else None),
        )

    def _get(self, kind: type, *names: str) -> Any:
        """The first of these fields that is there, with its variables filled in."""
        name = next((each for each in names if self._fields.get(each) is not None), None)
        if name is None:
            return None
        value, filled = self._fields[name], self._variables.filled
        if not isinstance(value, kind):
            raise ConfigError(f'"{name}" must be {_KINDS[kind]}.')
        if isinstance(value, Mapping):
            return {key: filled(_braced(item)) for key, item in value.items() if item is not None}
        return list(map(filled, value)) if isinstance(value, list) else filled(value)


def _braced(value: object) -> object:
    """Gemini writes `$NAME`. A password may look the same, so it counts only if that variable is set."""
    bare = re.fullmatch(r"(Bearer )?\$([A-Z_][A-Z0-9_]*)", value) if isinstance(value, str) else None
    return f"{bare[1] or ''}${{{bare[2]}}}" if bare and bare[2] in os.environ else value


def _split(command: str) -> list[str]:
    """Cursor takes a whole command line."""
    try:
        return shlex.split(command.replace("\\", "\\\\"))
    except ValueError:
        raise ConfigError('"command" has a quote that is not closed.') from None


def _env_file(path: Path) -> dict[str, str]:
    import dotenv

    try:
        values = dotenv.dotenv_values(stream=io.StringIO(decoding.read_text(path)))
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"its envFile {path} cannot be read: {getattr(error, 'strerror', error)}."
        ) from None
    return {name: value for name, value in values.items() if value is not None}
