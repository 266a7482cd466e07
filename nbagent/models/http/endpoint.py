"""From a base URL, as people and vendors write it, to the address of a provider's API."""

from __future__ import annotations

import base64
import re
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from nbagent.errors import ConfigError
from nbagent.models import keys
from nbagent.models.providers import PROVIDERS

PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_OLLAMA_PORT = 11434


class Endpoint(NamedTuple):
    """`origin` has no credentials. `login` is the `Authorization` for any that the URL had."""

    origin: str
    path: str
    query: str
    login: str | None

    @property
    def root(self) -> str:
        return self.origin + self.path

    @property
    def host(self) -> str:
        return urlsplit(self.origin).hostname or ""

    def url(self, path: str) -> str:
        if not self.query:
            return self.root + path
        return f"{self.root}{path}{'&' if '?' in path else '?'}{self.query}"


def locate(vendor: str, base_url: str) -> Endpoint:
    """Raises `ConfigError` for what cannot be a base URL."""
    base_url = base_url.strip()
    if vendor == "ollama" and "://" not in base_url:
        base_url = _ollama_url(base_url)
    given = parse(base_url)
    return given._replace(path=_api_path(vendor, given.path))


def parse(base_url: str) -> Endpoint:
    """The URL as it was written, with its credentials masked from now on. Raises `ConfigError`."""
    parts = split_url(base_url.strip(), "base_url", ("http", "https"))
    for secret in re.findall(r"(?i)(?:key|token|secret|sig|code)=([^&]+)", parts.query):
        keys.remember(secret)
    login = None
    if parts.username or parts.password:
        pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        token = base64.b64encode(pair.encode()).decode()
        keys.remember(token)
        login = f"Basic {token}"
    origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return Endpoint(origin, parts.path.rstrip("/"), parts.query, login)


def split_url(url: str, option: str, schemes: tuple[str, ...]) -> SplitResult:
    """Check a URL, and have its password masked from now on."""
    try:
        parts = urlsplit(url)
        keys.remember(parts.password)
        if parts.scheme in schemes and parts.hostname and parts.port != 0 and not re.search(r"\s", url):
            return parts
    except ValueError:
        pass
    # A password may hold any character, which is often why the URL cannot be read.
    shown = keys.redact(keys.without_credentials(re.sub(r"(?s)^(\w+://)?.*@", r"\1", url)))
    hint = " In a password, write / as %2F, # as %23, ? as %3F and a space as %20." if "@" in url else ""
    raise ConfigError(f"{option} must be a URL such as 'http://localhost:8000', not {shown!r}.{hint}")


def _api_path(vendor: str, path: str) -> str:
    path = path.removesuffix("/chat/completions")
    if vendor == "ollama":
        path = path.removesuffix("/v1")
    elif re.search(r"/v\d\w*$|/openai/deployments/", path):
        return path
    prefix = PROVIDERS[vendor].prefix
    first = "/".join(prefix.split("/")[:2])
    return path.removesuffix(first) + prefix


def _ollama_url(host: str) -> str:
    """`OLLAMA_HOST` may lack its scheme, its host or its port."""
    address, slash, path = host.partition("/")
    if not re.search(r":\d+$", address):
        address += f":{_OLLAMA_PORT}"
    # The same variable tells the server where to listen, so it is often the wildcard address.
    return f"http://{re.sub(r'^(0[.]0[.]0[.]0)?:', '127.0.0.1:', address)}{slash}{path}"
