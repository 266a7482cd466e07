"""An MCP server whose tools ask questions. Run with `stdio`, or with `http PORT_FILE`.

Over HTTP it serves `/mcp` and `/sse`, and the same under `/locked` and `/lazy` for those who have a token
from its own OAuth authorisation server. `/lazy` wants the token only for a call.
"""

import base64
import hashlib
import json
import os
import secrets
import socket
import sys
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlencode

import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse

server = MCPServer("desk", log_level="CRITICAL")
holds = []


class Table(BaseModel):
    guests: int = Field(description="How many", le=8)
    room: Literal["Hall", "Garden"] = "Hall"


class Nothing(BaseModel):
    pass


def which_table() -> Elicit[Table]:
    return Elicit("Which table?", Table)


@server.tool()
def book(table: Annotated[Table, Resolve(which_table)]) -> str:
    """Asks as the protocol of the connection has it."""
    return f"{table.guests} in the {table.room}"


@server.tool()
async def hold(context: Context) -> str:
    """Acts, and then asks twice in the middle of the call, as older servers do."""
    holds.append(1)
    table = await context.elicit("Which table?", Table)
    if table.action != "accept":
        return table.action
    sure = await context.elicit("Sure?", Nothing)
    return f"{table.data.guests} in the {table.data.room}: {sure.action}"


@server.tool()
def count_holds() -> int:
    return len(holds)


@server.tool()
def whoami(context: Context) -> str:
    return (context.headers or {}).get("authorization") or os.environ.get("PASS", "nobody")


class Site:
    def __init__(self, origin):
        self.origin = origin
        self.streamable, self.sse = server.streamable_http_app(), server.sse_app()
        self.codes, self.tokens, self.refresh_tokens = {}, set(), set()

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self.streamable(scope, receive, send)
        request = Request(scope, receive)
        if response := await self.authorisation(request) or self.refusal(request):
            return await response(scope, receive, send)
        path = scope["path"].removeprefix("/locked").removeprefix("/lazy")
        app = self.streamable if path == "/mcp" else self.sse
        return await app({**scope, "path": path}, receive, send)

    def refusal(self, request):
        path = request.url.path
        is_call = request.headers.get("mcp-method") == "tools/call"
        needs_token = path.startswith("/locked") or (path.startswith("/lazy") and is_call)
        if needs_token and request.headers.get("authorization", "")[7:] not in self.tokens:
            challenge = f'Bearer resource_metadata="{self.origin}/.well-known/oauth-protected-resource{path}"'
            return JSONResponse({"error": "invalid_token"}, 401, {"WWW-Authenticate": challenge})
        return None

    async def authorisation(self, request):
        path, query, origin = request.url.path, request.query_params, self.origin
        if path.startswith(prefix := "/.well-known/oauth-protected-resource"):
            resource = origin + path.removeprefix(prefix)
            return JSONResponse({"resource": resource, "authorization_servers": [origin]})
        if path == "/.well-known/oauth-authorization-server":
            names = {"authorization": "authorize", "token": "token", "registration": "register"}
            endpoints = {f"{name}_endpoint": f"{origin}/{each}" for name, each in names.items()}
            return JSONResponse({"issuer": origin, "code_challenge_methods_supported": ["S256"], **endpoints})
        if path == "/register":
            return JSONResponse({**json.loads(await request.body()), "client_id": "registered"}, 201)
        if path == "/authorize":
            self.codes[code := secrets.token_hex(8)] = query["code_challenge"]
            outcome = {"error": "access_denied"} if "refuse" in query else {"code": code}
            return RedirectResponse(
                f"{query['redirect_uri']}?{urlencode({**outcome, 'state': query['state']})}"
            )
        if path == "/token":
            return self.token(await request.form())
        if path == "/expire":
            self.tokens.clear()
            return JSONResponse({})
        return None

    def token(self, form):
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        is_proven = self.codes.pop(form.get("code"), None) == base64.urlsafe_b64encode(digest).decode().strip(
            "="
        )
        is_machine = form["grant_type"] == "client_credentials"
        if not (is_proven or is_machine or form.get("refresh_token") in self.refresh_tokens):
            return JSONResponse({"error": "invalid_grant"}, 400)
        self.tokens.add(access := f"at-1{secrets.token_hex(12)}")
        self.refresh_tokens.add(refresh := f"rt-1{secrets.token_hex(12)}")
        return JSONResponse({"access_token": access, "refresh_token": refresh, "token_type": "Bearer"})


if __name__ == "__main__":
    if sys.argv[1] == "http":
        listener = socket.create_server(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        Path(sys.argv[2]).write_text(str(port))
        uvicorn.Server(uvicorn.Config(Site(f"http://127.0.0.1:{port}"), log_level="critical")).run([listener])
    else:
        server.run()
