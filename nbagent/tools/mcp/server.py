"""An MCP server's tools, as a toolkit."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from nbagent.errors import ConfigError, FileError, ToolError, did_you_mean
from nbagent.messages import Image
from nbagent.tools.attachments.file import File
from nbagent.tools.context import ToolContext
from nbagent.tools.definition import Tool
from nbagent.tools.mcp.config import read_config
from nbagent.tools.mcp.targets import Http, Stdio
from nbagent.tools.previews import Presented, present, together
from nbagent.tools.previews.images import image_from_bytes
from nbagent.tools.previews.kinds import Presentable
from nbagent.tools.toolkit import Toolkit, unused_name

Approve = bool | Collection[str] | Callable[..., Any]


class MCPServer(Toolkit):
    """A connected server. Make one with `stdio`, `http` or `from_config`; `close` it, or use `with`.

    `approve` is `True` to ask before every call, the names of the tools to ask about, or a function
    as in `@tool`. `timeout` bounds the start and each call, in seconds. The server's instructions
    become the toolkit's prompt.
    """

    def __init__(
        self, target: Stdio | Http, *, name: str = "", approve: Approve = False, timeout: float = 120
    ):
        try:
            from nbagent.tools.mcp.calls import Calls
            from nbagent.tools.mcp.connection import Connection
        except ImportError as error:
            raise ConfigError(f"MCP needs the extra 'mcp'. Run: pip install 'mcp>=2.4' ({error})") from None
        super().__init__(name=name or target.name)
        self._approve = {approve} if isinstance(approve, str) else approve
        self._offered: list[Tool] = []
        self._mask = target.masked
        self._connection = Connection(self.name, target, timeout, self._offer)
        self._calls = Calls(self._connection)
        self._connection.open()
        self.prompt = self._mask(self._connection.instructions)
        try:
            self._check_guarded_names()
        except ConfigError:
            self.close()
            raise

    @classmethod
    def stdio(
        cls,
        command: str | os.PathLike[str],
        *args: str | os.PathLike[str],
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        name: str = "",
        approve: Approve = False,
        timeout: float = 120,
    ) -> Self:
        """Start a server as a child process. It gets `env` and a few basics such as PATH, and no keys."""
        return cls(Stdio.of(command, args, env, cwd), name=name, approve=approve, timeout=timeout)

    @classmethod
    def http(
        cls,
        url: str,
        headers: Mapping[str, str] | None = None,
        *,
        auth: Any = None,
        name: str = "",
        approve: Approve = False,
        timeout: float = 120,
    ) -> Self:
        """Connect to a server over streamable HTTP, or SSE if that is what it speaks.

        If it wants an OAuth sign-in, a person is shown the link. `auth` takes the place of that: `False`, or
        an object from `mcp.client.oauth`.
        """
        return cls(Http.of(url, headers, auth), name=name, approve=approve, timeout=timeout)

    @classmethod
    def from_config(
        cls,
        config: str | os.PathLike[str] | Mapping[str, Any],
        *,
        only: Collection[str] | None = None,
        inputs: Mapping[str, str] | None = None,
        approve: bool | Callable[..., Any] = False,
        timeout: float = 120,
    ) -> list[Self]:
        """Start the servers in a configuration, or `only` those named. If one fails, none stays open.

        A person is asked for each `${input:id}` that `inputs` has no value for.
        """
        servers: list[Self] = []
        try:
            for name, target in read_config(config, only, inputs).items():
                servers.append(cls(target, name=name, approve=approve, timeout=timeout))
        except BaseException:
            for server in servers:
                server.close()
            raise
        return servers

    def close(self) -> None:
        """Disconnect, and end the server if it is our child. Later calls to its tools fail."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _offer(self, listed: list[Any]) -> None:
        """Replace the server's tools, and leave any that the user added."""
        names = _portable_names([each.name for each in listed])
        offered = {names[each.name]: self._tool(each, names[each.name]) for each in listed}
        own = {name: tool for name, tool in self._tools.items() if tool not in self._offered}
        self._names, self._offered = names, list(offered.values())
        self._tools = offered | own  # In one step, since a run on another thread may be reading it.

    def _tool(self, listed: Any, name: str) -> Tool:
        async def call(_nbagent_context: ToolContext | None = None, **arguments: Any) -> Any:
            try:
                return _value(await self._calls.result(listed.name, arguments, _nbagent_context), self._mask)
            except ToolError as error:
                raise ToolError(self._mask(str(error))) from None

        approve = self._approve
        guard = bool({name, listed.name} & set(approve)) if isinstance(approve, Collection) else approve
        description = self._mask(listed.description or listed.title or "")
        return Tool.from_schema(name, description, listed.input_schema, call, approve=guard)

    def _check_guarded_names(self) -> None:
        """Refuse a misspelt name in `approve`, which would let the intended tool run without asking."""
        known = [*self._names, *self._names.values()]
        for name in self._approve if isinstance(self._approve, Collection) else ():
            if name not in known:
                raise ConfigError(
                    f"approve= names {name!r}, which {self.name} lacks.{did_you_mean(name, known)}"
                )


def _portable_names(names: list[str]) -> dict[str, str]:
    """A distinct name that every provider takes, for each. One that is already fine is kept."""
    wanted = {name: re.sub(r"^(?![A-Za-z_])", "_", re.sub(r"[^A-Za-z0-9_-]", "_", name)) for name in names}
    chosen = {name: name for name in names if wanted[name][:64] == name}
    for name in sorted(wanted.keys() - chosen.keys()):
        chosen[name] = unused_name(wanted[name], chosen.values())
    return chosen


@dataclass(frozen=True, slots=True)
class _WithFiles(Presentable):
    """No list, whose texts would count as data and be withheld under `schemas_only`."""

    parts: list[str | Image | File]

    def presented(self, max_chars: int, schemas_only: bool) -> Presented:
        room = max_chars // len(self.parts)
        return together([present(each, max_chars=room, schemas_only=schemas_only) for each in self.parts])


def _value(result: Any, mask: Callable[[str], str]) -> object:
    parts = [_part(block) for block in result.content]
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        parts.insert(0, json.dumps(result.structured_content, ensure_ascii=False))
    parts = [mask(part) if isinstance(part, str) else part for part in parts]
    text = "\n".join(part for part in parts if isinstance(part, str))
    if result.is_error:
        raise ToolError(text or "The tool failed, and gave no reason.")
    if any(isinstance(part, File) for part in parts):
        return _WithFiles(parts)
    if any(isinstance(part, Image) for part in parts):
        return parts
    return text or "(no output)"


def _part(block: Any) -> str | Image | File:
    if block.type == "resource_link":
        return f"[resource {block.name}: {block.uri}]"
    content = block.resource if block.type == "resource" else block
    if isinstance(text := getattr(content, "text", None), str):
        return text
    encoded: str = getattr(content, "data", None) or getattr(content, "blob", "")
    with contextlib.suppress(ValueError, OSError, FileError):
        data = base64.b64decode(encoded)
        if image := image_from_bytes(data):
            return image
        if block.type == "resource":
            address = urlsplit(str(content.uri))
            return File(data, unquote(address.path.rpartition("/")[2]) or address.netloc)
    return f"[{getattr(content, 'mime_type', None) or block.type} content that cannot be shown]"
