"""Signing a person in to an MCP server with OAuth. The SDK runs the flow, and tokens stay in memory."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import httpx2
from mcp.client import oauth

from nbagent import host
from nbagent.errors import ConfigError
from nbagent.flag import Flag
from nbagent.models import keys
from nbagent.tools import background
from nbagent.tools.mcp.http_clients import new_client
from nbagent.tools.mcp.targets import OAuthClient

_PERSON_SECONDS = 900
_EXCHANGE_SECONDS = 5
_MOST_TRIES = 3
# A browser on another machine than the kernel's cannot reach the listener.
_GO_ON = "Once you have, press Enter. If the last page does not load, paste its address: "


class _Flow:
    """One sign-in, as the person's thread sees it. It `has_news` once there is a link, or it has `ended`.

    A future would not do, since an interrupt can leave its lock taken and the background loop waiting.
    """

    def __init__(self) -> None:
        self.has_news, self.ended = Flag(), Flag()
        self._task: asyncio.Task[None] | None = None

    def end(self, task: asyncio.Task[None]) -> None:
        self._task = task
        self.ended.set()
        self.has_news.set()

    def raise_for_outcome(self) -> None:
        if self._task is None:
            raise TimeoutError
        self._task.result()


class SignIn:
    """`auth` is for the HTTP client. `demand` is the server's call for a sign-in, until it is taken up."""

    def __init__(self, url: str, client: OAuthClient) -> None:
        self.demand: oauth.AuthorizationRequiredError | None = None
        self._client = client
        self._issuer: str | None = None
        self._steps = _Steps()
        app = oauth.OAuthApp(
            "nbagent",
            store=oauth.InMemoryOAuthStore(),
            server_settings=self._settings,
            steps=self._steps,
            http_client_factory=new_client,
        )
        self.auth = app.auth(url, user_id="local")

    def with_person(self, server: str, demand: oauth.AuthorizationRequiredError) -> None:
        """Show the link, and wait until they have followed it. No browser is opened."""
        person = host.current()
        if not person.can_prompt:
            raise ConfigError(
                f"The MCP server {server!r} wants a sign-in (HTTP 401), and nobody can do that here. "
                "Give a valid token in its headers, or give MCPServer.http an auth= from mcp.client.oauth."
            )
        flow = _Flow()
        cancel = background.start(self._authorize(demand.challenge, flow), flow.end)
        try:
            if flow.has_news.wait(_PERSON_SECONDS) and not flow.ended.is_set():
                print(f"Sign in to the MCP server {server!r} at {self._steps.pending.url}", flush=True)
                self._wait_for(flow, person)
            flow.raise_for_outcome()
        except TimeoutError:
            raise ConfigError(f"The sign-in to {server!r} was not finished. Attach it again.") from None
        except oauth.PreRegistrationRequiredError:
            raise ConfigError(
                f"The MCP server {server!r} takes only registered clients. Give a token in its headers, or "
                'name a client in its configuration: "oauth": {"clientId": ..., "callbackPort": ...}.'
            ) from None
        except (oauth.OAuthError, ValueError) as error:
            said = f"The MCP server {server!r} wants a sign-in (HTTP 401), which failed: {error}"
            raise ConfigError(keys.redact(f"{said.rstrip('.')}. Check its headers, or try again.")) from None
        finally:
            cancel()

    def _wait_for(self, flow: _Flow, person: host.Host) -> None:
        question = _GO_ON
        for _ in range(_MOST_TRIES):
            pasted = person.prompt(question, secret=True) or ""
            if (query := pasted.partition("?")[2].strip().strip("\"'>")) and not flow.ended.is_set():
                with contextlib.suppress(httpx2.HTTPError, httpx2.InvalidURL):
                    httpx2.get(f"{self._steps.pending.redirect_uri}?{query}", trust_env=False)
            if flow.ended.wait(_EXCHANGE_SECONDS):
                return
            question = f"You are not signed in yet. {_GO_ON}"

    async def _authorize(self, challenge: oauth.Challenge | None, flow: _Flow) -> None:
        async def announce(_: str) -> None:
            flow.has_news.set()

        if self._client.id:
            self._issuer = (await self.auth.discover()).authorization_server.issuer
        await oauth.authorize_in_browser(self.auth, challenge, open_url=announce, timeout=_PERSON_SECONDS)

    async def _settings(self, context: oauth.AuthContext) -> oauth.ServerSettings:
        client, registered = self._client, None
        if client.id and self._issuer:
            registered = oauth.RegisteredClient(
                issuer=self._issuer, client_id=client.id, client_secret=client.secret
            )
        return oauth.ServerSettings(
            client=registered,
            scopes=client.scopes,
            redirect_uri=client.redirect_uri,
            allow_fixed_redirect_uri=bool(client.redirect_uri),
        )


@functools.cache
def sign_in_for(url: str, client: OAuthClient) -> SignIn:
    """The same for each connection, so that a cell that is run again needs no new sign-in."""
    return SignIn(url, client)


class _Steps(oauth.OAuthSteps):
    """Keeps the link to show, and has each token masked."""

    pending: oauth.PendingAuthorization

    async def start_authorization(
        self,
        ctx: oauth.StepContext,
        discovery: oauth.Discovery,
        client: oauth.RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> oauth.PendingAuthorization:
        keys.remember(client.client_secret)
        self.pending = await super().start_authorization(ctx, discovery, client, scopes, **params)
        return self.pending

    async def finish_authorization(self, *arguments: Any, **params: str | None) -> oauth.Tokens:
        return _masked(await super().finish_authorization(*arguments, **params))

    async def refresh(self, *arguments: Any, **params: str | None) -> oauth.Tokens:
        return _masked(await super().refresh(*arguments, **params))


def _masked(tokens: oauth.Tokens) -> oauth.Tokens:
    keys.remember(tokens.access_token)
    keys.remember(tokens.refresh_token)
    return tokens
