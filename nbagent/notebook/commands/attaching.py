"""The subcommands that attach skills and MCP servers."""

from __future__ import annotations

from nbagent import syntax
from nbagent.errors import ConfigError
from nbagent.notebook.commands import COMMANDS
from nbagent.notebook.display.static import show, show_more
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed, parse


def skills(state: KernelState, line: Parsed) -> None:
    from nbagent.tools.skills import Skills

    with syntax.warnings_as("ignore"):  # They are shown below, without a file and a line.
        found = Skills(*map(state.filled, line.words))
    state.tools.attach("skills", found)
    text = "\n".join([f"Skills: {', '.join(found.names) or 'none'}", *map(str, found.problems)])
    if found.manual:
        commands = ", ".join(f"/{name}" for name in found.manual)
        show_more(
            state.shell, text, f"{text}\nThe model is not offered these. Start a prompt with one: {commands}"
        )
    else:
        show(state.shell, text)


def mcp(state: KernelState, line: Parsed) -> None:
    from nbagent.tools.mcp.server import MCPServer

    # Options come before the name, so that those after it are the server's own.
    action, _, rest = line.text.partition(" ")
    after = parse(rest, COMMANDS["mcp"].options, prose=True)
    words = [word for word in parse(f"-- {after.text}", ()).words if word != "--"]
    approve = bool(line.get("approve") or after.get("approve"))
    given = [*(line.get("only") or ()), *(after.get("only") or ())]
    only = [name for names in given for name in names.split(",")]
    if action == "add" and words:
        name, *target = words
        if target and target[0].startswith("--"):
            raise ConfigError(f"Options come before the file or the name: %agent mcp add {target[0]} ...")
        if not target:
            servers = MCPServer.from_config(state.filled(name), only=only or None, approve=approve)
        elif target[0].startswith(("http://", "https://")):
            servers = [MCPServer.http(target[0], name=name, approve=approve)]
        else:
            servers = [MCPServer.stdio(*target, name=name, approve=approve)]
        for server in servers:
            state.tools.attach(server.name, server)
    elif action == "remove" and words:
        state.tools.remove(*words)
    elif action not in ("", "list"):
        raise ConfigError(f"Write it as: %agent mcp {COMMANDS['mcp'].usage}")
    attached = [each for each in state.tools.attached.values() if isinstance(each, MCPServer)]
    lines = [f"{server.name}: {', '.join(server.by_name()) or 'no tools'}" for server in attached]
    show(state.shell, "\n".join(lines) or "No MCP server is attached.")
