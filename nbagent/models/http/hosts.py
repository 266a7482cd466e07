"""How a provider serves a model: at which address, over which protocol, and with its key in which header."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias
from urllib.parse import urlsplit

from nbagent.errors import ConfigError
from nbagent.messages import Json
from nbagent.models.http.endpoint import Endpoint, locate
from nbagent.models.providers import FORCED_PROTOCOLS, PROVIDERS, vendor
from nbagent.models.traits import Traits, traits_of

if TYPE_CHECKING:
    from nbagent.models.base import Request
    from nbagent.models.codecs.codec import Codec
    from nbagent.models.http.sign_in import SignIn

# Gives the sign-in to a host's cloud. Nothing is imported or looked for until it is called.
Session: TypeAlias = Callable[[], AbstractContextManager[Any]]


class Key(NamedTuple):
    """`source` is "function", the variable that held it, or else empty."""

    text: str
    source: str = ""

    def __repr__(self) -> str:
        return f"Key(source={self.source!r})"


class Host:
    """A vendor's own API, or a server that is compatible with one. `clouds` has the other kinds.

    The environment is read at each call. Only `url_for` and `signed` may ask a cloud's library anything.
    """

    cloud: ClassVar[type[SignIn] | None] = None

    def __init__(self, provider: str, model: str, base_url: str | None) -> None:
        self.provider, self.vendor, self.model = provider, vendor(provider), model
        self.base_url = base_url
        self.row = PROVIDERS[self.vendor]

    def given_base(self) -> str:
        """The address that the user gave, in code or in the provider's variable; else empty."""
        return self.base_url or variable(self.row.url_variable)

    def usual_base(self) -> str:
        return self.row.base_url

    def base(self) -> str:
        """Empty if none is known."""
        return self.given_base() or self.usual_base()

    def address_advice(self) -> str:
        """What to set if none is."""
        return self.row.url_variable

    def protocols(self, request: Request | None) -> tuple[str, ...]:
        """The protocols that the model may speak here, the likeliest first."""
        if self.provider == "openai":
            host = self.endpoint("chat").host
            if not f".{host}".endswith(".api.openai.com"):
                return ("chat", "responses")
        return (FORCED_PROTOCOLS.get(self.provider, self.row.protocol),)

    def endpoint(self, protocol: str) -> Endpoint:
        return locate(self.vendor, self.base())

    def traits(self, protocol: str) -> Traits:
        return traits_of(self.vendor, self.model)

    def signer(self, protocol: str) -> str:
        """A signature can be read only by the same vendor, over the same protocol, at the same host."""
        signer = self.vendor
        if self.vendor == "openai" or protocol != self.row.protocol:
            signer += f"-{protocol}"
        if self.vendor == "openrouter":
            signer += "/" + self.model.partition("/")[0]
        host = self.endpoint(protocol).host
        return signer if host == urlsplit(self.row.base_url).hostname else f"{signer}@{host}"

    def path(self, codec: Codec, body: Json | None) -> str:
        """What follows the endpoint's root. `body` is given if the host `changes_body`."""
        return codec.path

    def changes_body(self, protocol: str) -> bool:
        return False

    def change_body(self, body: Json) -> None:
        """Make a codec's body one that this host takes."""

    def protocol_headers(self, codec: Codec) -> dict[str, str]:
        return codec.headers | ({"connection": "close"} if self.row.hangs_up else {})

    def key_headers(self, key: Key, protocol: str) -> dict[str, str]:
        if self.row.key_header == "authorization" or key.source.endswith("_TOKEN"):
            return bearer(key.text)
        return {self.row.key_header: key.text}

    def is_vendors(self, endpoint: Endpoint) -> bool:
        """Whether this is the vendor's own address, which is sure to want credentials."""
        return not self.base_url and self.base() == self.row.base_url

    def url_for(self, url: str, key: Key | None, session: Session | None) -> str:
        """The URL with what only the credentials tell. `session` is given if the request signs in."""
        return url

    def signed(self, url: str, body: bytes, protocol: str, session: Session) -> dict[str, str]:
        """The headers that the cloud's sign-in gives this request."""
        raise ConfigError(f"{self.vendor} has no sign-in.")


def variable(*names: str) -> str:
    """The first of these environment variables that is set, or an empty string."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}
