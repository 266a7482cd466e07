"""Which credentials a request carries, and the advice when there are none or they are refused."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from nbagent.errors import AuthError, ConfigError
from nbagent.models import keys
from nbagent.models.http import sign_in
from nbagent.models.http.endpoint import Endpoint
from nbagent.models.http.hosts import Host, Key, Session
from nbagent.models.keys import KeyFunction

_OPENAI_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


@dataclass(repr=False)
class Credentials:
    """The first of: `api_key`, a typed key, the provider's variable, and the cloud's sign-in.

    Unless `sign_in` says otherwise, that is used only at the vendor's own address. With `has_client`,
    the user's `http_client` may bring credentials of its own.
    """

    name: str
    host: Host
    api_key: str | KeyFunction
    headers: dict[str, str]
    sign_in: bool | None
    proxy: str | None
    ca_file: str | None
    has_client: bool

    def remember_secrets(self) -> None:
        if isinstance(self.api_key, str):
            keys.remember(self.api_key)
        remember_secret_headers(self.headers)

    def authorize(
        self, endpoint: Endpoint, url: str, body: bytes, protocol: str
    ) -> tuple[str, dict[str, str]]:
        """The URL to send to, and the headers that say who is asking. Raises `AuthError`."""
        host, key = self.host, self._key()
        if key and not (key.text.isascii() and key.text.isprintable()):
            raise AuthError(
                f"The key for {self.name} has a character that no key has. {self.advice(endpoint)}"
            )
        headers = self._account_headers()
        if self._signs_in(endpoint):
            try:
                url = host.url_for(url, None, self._session())
                headers |= host.signed(url, body, protocol, self._session())
            except AuthError as error:
                raise AuthError(f"{self.name}: {error} Or give a key. {self._how_to_give_a_key()}") from None
        elif not key and host.row.needs_key and host.is_vendors(endpoint) and not self._has_own(endpoint):
            raise AuthError(f"{self.name} needs a key. {self.advice(endpoint)}")
        else:
            url = host.url_for(url, key, None)
            headers |= host.key_headers(key, protocol) if key else {}
        if endpoint.login:
            headers.setdefault("authorization", endpoint.login)
        return url, headers | self.headers

    def refused(self, endpoint: Endpoint) -> None:
        if self.host.cloud and self._signs_in(endpoint):
            sign_in.forget(self.host.cloud)

    def advice(self, endpoint: Endpoint) -> str:
        host, cloud = self.host, self.host.cloud
        if isinstance(self.api_key, KeyFunction):
            return "Check what the api_key function returns."
        if self.api_key:
            return "Check the api_key that was passed."
        if keys.typed(host.provider, host.base_url):
            return f"Enter the key again with %agent key {host.vendor}."
        if cloud and self._signs_in(endpoint):
            return f"Check that your {cloud.cloud} account may use this model, or run {cloud.how}."
        advice = self._how_to_give_a_key()
        if cloud and not self._variable_key():
            advice += f" To send your {cloud.cloud} sign-in to this address, set sign_in=True."
        return advice

    def _key(self) -> Key | None:
        if isinstance(self.api_key, KeyFunction):
            return Key(self.api_key(), "function")
        if text := self.api_key or keys.typed(self.host.provider, self.host.base_url):
            return Key(text)
        return self._variable_key()

    def _variable_key(self) -> Key | None:
        if self.host.base_url or self.sign_in or not (found := keys.from_environment(self.host.provider)):
            return None
        variable, text = found
        keys.remember(text)
        return Key(text, variable)

    def _has_own(self, endpoint: Endpoint) -> bool:
        """Whether the user may be signing the request in some other way."""
        key_headers = {"authorization", "x-api-key" if self.host.cloud else "", self.host.row.key_header}
        return bool(endpoint.login or self.has_client or key_headers & set(self.headers))

    def _signs_in(self, endpoint: Endpoint) -> bool:
        host = self.host
        if not host.cloud or self.api_key or keys.typed(host.provider, host.base_url) or self._variable_key():
            return False
        if self.sign_in is None:
            return host.is_vendors(endpoint) and not self._has_own(endpoint)
        return self.sign_in

    def _session(self) -> Session:
        assert self.host.cloud
        return functools.partial(sign_in.signed_in, self.host.cloud, self.proxy, self.ca_file)

    def _account_headers(self) -> dict[str, str]:
        if self.host.vendor != "openai" or self.host.base_url:
            return {}
        found = {name: os.environ.get(variable) for name, variable in _OPENAI_HEADERS.items()}
        return checked_headers({name: value for name, value in found.items() if value})

    def _how_to_give_a_key(self) -> str:
        host, magic = self.host, f"%agent key {self.host.vendor}"
        advice = f"Pass api_key, or run {magic}."
        if not host.row.key_variables:
            return advice
        found = keys.from_environment(host.provider)
        variable = found[0] if found else host.row.usual_key_variable
        if host.base_url:
            advice += f" {variable} is never sent to a base_url that you give."
        else:
            advice = f"Set {variable}, pass api_key, or run {magic}."
        return advice if found and not host.base_url else advice + env_file_hint(host.vendor)


def env_file_hint(provider: str) -> str:
    """A sentence to add to an error if the folder has a `.env` file, which is never read unasked."""
    if not os.path.isfile(".env"):
        return ""
    return f" This folder has a .env file. To read it, run %agent key {provider} --file .env"


def checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        raise ConfigError(f"headers must map names to values, not be a {type(headers).__name__}.")
    for name, value in headers.items():
        if not (isinstance(name, str) and re.fullmatch(r"[\w.-]+", name, re.ASCII)):
            # It may be a whole line, with a key in it.
            shown = re.sub(r"(?s)[:=].*", "…", str(name))
            raise ConfigError(f"The header {shown!r} needs a plain name, such as 'X-Team'.")
        if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
            raise ConfigError(f"The header {name!r} needs one line of ASCII text as its value.")
    return {name.lower(): value.strip() for name, value in headers.items()}


def remember_secret_headers(headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        if re.search("auth|key|token|secret|cookie|pass|credential|signature|jwt", name):
            for each in value.split(";"):  # as cookies are
                keys.remember(each.rpartition(" ")[2])
