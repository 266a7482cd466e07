"""MCP servers made with the official SDK. Run with `stdio`, `stubborn`, `http PORT_FILE` or `paged`."""

import base64
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import anyio
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.stdio import stdio_server

server = MCPServer("demo", instructions="Add with care.", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def picture() -> list:
    return ["A dot.", Image(data=b"\x89PNG\r\n\x1a\n" + b"\0" * 20, format="png")]


@server.tool()
def report() -> list:
    def resource(name, data):
        blob = types.BlobResourceContents(uri=f"file:///{name}", blob=base64.b64encode(data).decode())
        return types.EmbeddedResource(type="resource", resource=blob)

    return ["Two files.", resource("Q1%20sales.csv", b"a,b\n1,2\n"), resource("noise.bin", b"\0\1\2\xff")]


@server.tool()
def fail() -> str:
    raise ToolError("out of paper")


@server.tool()
def crash() -> str:
    print("the disk is on fire", file=sys.stderr, flush=True)
    os._exit(1)


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def header(name: str, context: Context) -> str:
    return context.headers.get(name, "unset")


@server.tool()
async def slow(seconds: float, context: Context) -> str:
    await context.report_progress(1, 2, "half way")
    await anyio.sleep(seconds)
    return "rested"


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "new", name="sprout")
    await context.notify_tools_changed()
    await anyio.sleep(0.2)
    return "grown"


@server.tool()
def dig_in() -> str:
    """Start a child that ignores SIGTERM. Returns our process id and its."""
    child = subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 120"], stdin=subprocess.DEVNULL)
    return f"{os.getpid()} {child.pid}"


PAGES = [["files.read", "files_read"], ["2fa", "x" * 80], ["météo", "add"]]


async def list_page(context, params):
    number = int(params.cursor) if params and params.cursor else 0
    tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in PAGES[number]]
    return types.ListToolsResult(tools=tools, next_cursor=str(number + 1) if number < 2 else None)


async def echo(context, params):
    return types.CallToolResult(
        content=[], structured_content={"called": params.name, **(params.arguments or {})}
    )


async def serve_pages():
    paged = Server("paged", on_list_tools=list_page, on_call_tool=echo)
    async with stdio_server() as streams:
        await paged.run(*streams, paged.create_initialization_options())


if __name__ == "__main__":
    mode = sys.argv[1]
    if mode == "paged":
        anyio.run(serve_pages)
    elif mode == "http":
        listener = socket.create_server(("127.0.0.1", 0))
        Path(sys.argv[2]).write_text(str(listener.getsockname()[1]))
        uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
    elif mode == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            server.run()
        finally:
            time.sleep(120)
    else:
        server.run()
