"""A model behind one of the five HTTP protocols. It makes one attempt; `Retrying` makes more."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from nbagent.errors import AuthError, BadReplyError, ConfigError, ProviderError
from nbagent.events import Event, Notice
from nbagent.messages import Attachment, Json
from nbagent.models import keys
from nbagent.models.base import Described, Description, Request
from nbagent.models.codecs import codec_class
from nbagent.models.destination import Destination
from nbagent.models.http.endpoint import PROXY_SCHEMES, Endpoint, locate, split_url
from nbagent.models.prices import Unlisted
from nbagent.models.providers import FORCED_PROTOCOLS, PROVIDERS, vendor
from nbagent.models.traits import traits_of
from nbagent.optional import is_a
from nbagent.results import Note

if TYPE_CHECKING:
    import ssl

    import httpx

    from nbagent.models.codecs.codec import Codec
    from nbagent.models.codecs.reader import Reader
    from nbagent.models.http.transfer import Transfer

_HEADERS = {
    "content-type": "application/json",
    "accept": "*/*",
    "accept-encoding": "identity",
    "user-agent": "nbagent",
}
_OPENAI_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
_LONGEST_ERROR_BODY = 256 * 1024
# What a reader raises when a reply is JSON of the wrong shape.
_MISSHAPEN = (TypeError, KeyError, AttributeError, IndexError, ValueError)


class HttpModel(Described):
    """Made by `catalog.resolve`. The environment is read at each request, and nothing from it is kept.

    `verify` is a CA file or folder, an `SSLContext` or a bool.
    """

    def __init__(
        self,
        provider: str,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        proxy: str | None = None,
        verify: str | os.PathLike[str] | ssl.SSLContext | bool = True,
        http_client: httpx.Client | None = None,
        window: int | None = None,
    ) -> None:
        for option, value in (("base_url", base_url), ("api_key", api_key), ("proxy", proxy)):
            if not isinstance(value, str | None):
                raise ConfigError(f"{option} must be text, not {type(value).__name__}.")
        self.name = f"{provider}:{model}"
        self._provider, self._vendor, self._model = provider, vendor(provider), model
        self._row = PROVIDERS[self._vendor]
        self._base_url = base_url
        self._api_key = (api_key or "").strip()
        self._headers = _checked_headers(headers or {})
        self._proxy = proxy
        self._verify = os.path.expanduser(verify) if isinstance(verify, str | os.PathLike) else verify
        self._client = http_client
        self._traits = traits_of(self._vendor, model)
        if window:
            self._traits = self._traits._replace(window=window)
        self._routes: dict[str, tuple[Endpoint, Codec]] = {}
        self._check_options()

    @property
    def window(self) -> int | None:
        """The context window in tokens, if known. For Ollama, the `num_ctx` that is sent."""
        return self._traits.window

    @property
    def base_url(self) -> str | None:
        """The base URL that was given, without credentials."""
        return keys.redact(re.sub(r"(?<=//)[^/]*@", "", self._base_url)) if self._base_url else None

    @property
    def destination(self) -> Destination:
        address = keys.redact(keys.without_credentials(self._base()).strip().rstrip("/"))
        return Destination(address or f"the server of {self.name}", address != self._row.base_url.rstrip("/"))

    @property
    def price(self) -> Unlisted | None:
        """A model on Ollama's own cloud is paid for, unlike other Ollama models."""
        return Unlisted() if self._vendor == "ollama" and "//ollama.com" in self._base() else None

    def describe_model(self) -> Description:
        usual_window = traits_of(self._vendor, self._model).window
        settings = {
            "model": self.name,
            "base_url": self._base_url,
            "api_key": self._api_key or keys.typed(self._provider, self._base_url),
            "headers": self._headers or None,
            "proxy": self._proxy,
            "http_client": self._client,
            "verify": None if self._verify is True else self._verify,
            "window": None if self.window == usual_window else self.window,
        }
        return Description(
            (self.name, keys.without_credentials(self._base()).rstrip("/"), self.window),
            settings={name: value for name, value in settings.items() if value is not None},
        )

    def why_not_pdf(self, pdf: Attachment) -> str:
        """Why only its text can go, as a clause; empty if the PDF itself can."""
        # A replay needs no address.
        return self._route()[1].why_not_pdf(pdf) if self._base() else ""

    def wire(self, request: Request) -> Json:
        """The URL and body that would be sent, without credentials."""
        endpoint, codec = self._route()
        return {"url": keys.redact(endpoint.url(codec.path)), "body": json.loads(codec.encode(request).body)}

    def stream(self, request: Request) -> Iterator[Event]:
        from nbagent.models.codecs.framing import payloads
        from nbagent.models.http.transfer import Transfer

        endpoint, codec = self._route()
        headers = self._all_headers(endpoint, codec)
        encoded = codec.encode(request)
        for text in encoded.warnings:
            yield Notice(Note(text, kind="warning"))

        reader = codec.reader(request, codec.provider, encoded.stamp)
        events = reader.events
        transfer = Transfer(request.deadline, request.timeout)
        try:
            with request.deadline.on_cancel(transfer.wake):
                response = transfer.send(
                    endpoint.url(codec.path),
                    headers,
                    encoded.body,
                    client=self._client,
                    proxy=self._proxy,
                    verify=self._verify,
                )
                if not response.is_success:
                    files = (file for message in request.messages for file in message.files)
                    sent_pdf = any(not codec.why_not_pdf(file) for file in files)
                    body = _error_body(transfer)
                    raise self._refused(body, response.status_code, response.headers, sent_pdf=sent_pdf)
                for payload in payloads(transfer.chunks()):
                    try:
                        reader.read(payload)
                    except _MISSHAPEN as error:
                        raise _misshapen(error) from None
                    if events:
                        yield from events
                        events.clear()
                    if reader.done:
                        transfer.drain()
                        break
            self._finish(reader)
        except ProviderError as error:
            error.args = (keys.redact(f"{self.name}: {error}"),)
            error.usage = reader.usage if reader.usage.total_tokens else None
            raise
        finally:
            transfer.close()
        yield from events

    def _finish(self, reader: Reader) -> None:
        if reader.error is not None:
            raise self._refused(reader.error)
        try:
            reader.finish()
        except _MISSHAPEN as error:
            raise _misshapen(error) from None

    def _refused(
        self,
        payload: object,
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        sent_pdf: bool = False,
    ) -> ProviderError:
        from nbagent.models.http.failures import Advice, CannotReadPdfError, CannotSeeError, classify

        missing = "Check the model's name and base_url."
        if self._vendor == "ollama":
            missing = f"Check the model's name, or run: ollama pull {self._model}"
        error = classify(payload, Advice(self._key_advice(), missing), status, headers, sent_pdf=sent_pdf)
        # No table knows every model, and one picture or PDF must not make a conversation unsendable.
        if isinstance(error, CannotSeeError) and self._traits.vision:
            self._traits = self._traits._replace(vision=False)
        elif isinstance(error, CannotReadPdfError):
            self._traits = self._traits._replace(pdfs=False)
        else:
            return error
        self._routes = {}
        error.retryable, error.retry_after = True, 0.0
        return error

    def _base(self) -> str:
        return self._base_url or os.environ.get(self._row.url_variable, "").strip() or self._row.base_url

    def _route(self) -> tuple[Endpoint, Codec]:
        base = self._base()
        if route := self._routes.get(base):
            return route
        if not base:
            raise ConfigError(
                f"{self.name} needs an address: set {self._row.url_variable}, or pass base_url."
            )
        endpoint = locate(self._vendor, base)
        at_home = endpoint.host == urlsplit(self._row.base_url).hostname
        protocol = FORCED_PROTOCOLS.get(self._provider, self._row.protocol)
        if self._provider == "openai" and not (at_home or endpoint.host.endswith(".api.openai.com")):
            protocol = "chat"
        # A signature can be read only by the same vendor, over the same protocol, at the same host.
        signer = f"openai-{protocol}" if self._vendor == "openai" else self._vendor
        if self._vendor == "openrouter":
            signer += "/" + self._model.partition("/")[0]
        if not at_home:
            signer += f"@{endpoint.host}"
        route = self._routes[base] = endpoint, codec_class(protocol)(self._model, signer, self._traits)
        return route

    def _all_headers(self, endpoint: Endpoint, codec: Codec) -> dict[str, str]:
        headers = _HEADERS | codec.headers | ({"connection": "close"} if self._row.hangs_up else {})
        header = self._row.key_header
        key = self._api_key or keys.typed(self._provider, self._base_url)
        if not self._base_url:
            if not key and (found := keys.from_environment(self._provider)):
                variable, key = found
                keys.remember(key)
                header = "authorization" if variable.endswith("_AUTH_TOKEN") else header
            if self._vendor == "openai":
                found_ids = {name: os.environ.get(variable) for name, variable in _OPENAI_HEADERS.items()}
                headers |= _checked_headers({name: value for name, value in found_ids.items() if value})
        if key:
            if not (key.isascii() and key.isprintable()):
                raise AuthError(
                    f"The key for {self.name} has a character that no key has. {self._key_advice()}"
                )
            headers[header] = f"Bearer {key}" if header == "authorization" else key
        elif self._needs_key(endpoint):
            raise AuthError(f"{self.name} needs a key. {self._key_advice()}")
        if endpoint.login:
            headers.setdefault("authorization", endpoint.login)
        return headers | self._headers

    def _needs_key(self, endpoint: Endpoint) -> bool:
        """Only the vendor's own address is sure to want one, and the user may sign in some other way."""
        own_address = not self._base_url and self._base() == self._row.base_url
        signed = (
            endpoint.login or self._client or {"authorization", self._row.key_header} & set(self._headers)
        )
        return self._row.needs_key and own_address and not signed

    def _key_advice(self) -> str:
        magic = f"%agent key {self._vendor}"
        if self._api_key:
            return "Check the api_key that was passed."
        if keys.typed(self._provider, self._base_url):
            return f"Enter the key again with {magic}."
        variable = (keys.from_environment(self._provider) or self._row.key_variables)[0]
        if self._base_url:
            return f"Pass api_key, or run {magic}. {variable} is never sent to a base_url that you give."
        return f"Set {variable}, pass api_key, or run {magic}."

    def _check_options(self) -> None:
        keys.remember(self._api_key)
        for name, value in self._headers.items():
            if re.search("auth|key|token|secret|cookie", name):
                keys.remember(value.rpartition(" ")[2])
        if self._base_url is not None:
            locate(self._vendor, self._base_url)
        if self._proxy:
            split_url(self._proxy, "proxy", PROXY_SCHEMES)
        if not isinstance(self._verify, str | bool) and not is_a(self._verify, "ssl", "SSLContext"):
            raise ConfigError("verify must be a CA file or folder, an ssl.SSLContext or a bool.")
        if self._client is not None and not is_a(self._client, "httpx", "Client"):
            raise ConfigError(f"http_client must be an httpx.Client, not {type(self._client).__name__}.")
        if self._client is not None and (self._proxy or self._verify is not True):
            raise ConfigError("With http_client, set proxy and verify on that client instead.")

    def __getstate__(self) -> dict[str, object]:
        if self._client is not None or not isinstance(self._verify, str | bool):
            raise ConfigError(
                f"{self.name} cannot go to another process with an http_client or an SSLContext. "
                "Use headers, proxy and verify='ca.pem' instead."
            )
        return vars(self) | {"_routes": {}}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._check_options()

    def __repr__(self) -> str:
        address = f", base_url={self.base_url!r}" if self._base_url else ""
        return f"HttpModel({self.name!r}{address})"


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        raise ConfigError(f"headers must map names to values, not be a {type(headers).__name__}.")
    for name, value in headers.items():
        named = isinstance(name, str) and re.fullmatch(r"[\w.-]+", name, re.ASCII)
        if not (named and isinstance(value, str) and value.isascii() and value.strip().isprintable()):
            raise ConfigError(
                f"The header {name!r} needs a plain name and one line of ASCII text as its value."
            )
    return {name.lower(): value.strip() for name, value in headers.items()}


def _error_body(transfer: Transfer) -> object:
    from nbagent.models.codecs.framing import payloads

    body = bytearray()
    try:
        for chunk in transfer.chunks():
            body += chunk
            if len(body) > _LONGEST_ERROR_BODY:
                break
    except ProviderError:
        pass  # the status says enough
    try:
        return next(payloads([bytes(body)]))
    except (ProviderError, StopIteration):
        return " ".join(body.decode(errors="replace").split())


def _misshapen(error: Exception) -> BadReplyError:
    return BadReplyError(
        f"The reply is not in this protocol's shape ({type(error).__name__}: {error!s:.200})."
    )
