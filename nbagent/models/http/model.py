"""A model behind one of the five HTTP protocols. Errors that may pass are left to `Retrying`."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from nbagent.errors import AuthError, BadReplyError, ConfigError, ProviderError
from nbagent.events import Event, Notice
from nbagent.messages import Attachment, Json
from nbagent.models import keys
from nbagent.models.base import Described, Description, Request
from nbagent.models.codecs import codec_class
from nbagent.models.destination import Destination
from nbagent.models.http import refusals
from nbagent.models.http.clouds import CLOUDS
from nbagent.models.http.credentials import Credentials, checked_headers, env_file_hint
from nbagent.models.http.endpoint import PROXY_SCHEMES, Endpoint, locate, split_url
from nbagent.models.http.hosts import Host
from nbagent.models.http.refusals import Lessons, Refusal
from nbagent.models.keys import KeyFunction
from nbagent.models.prices import Unlisted, listed_window
from nbagent.models.traits import traits_of
from nbagent.optional import is_a
from nbagent.results import Note
from nbagent.wording import first

if TYPE_CHECKING:
    import ssl

    import httpx

    from nbagent.models.codecs.codec import Codec, Encoded
    from nbagent.models.codecs.reader import Reader
    from nbagent.models.http.transfer import Transfer

_HEADERS = {
    "content-type": "application/json",
    "accept": "*/*",
    "accept-encoding": "identity",
    "user-agent": "nbagent",
}
_LONGEST_ERROR_BODY = 256 * 1024
# What a reader raises when a reply is JSON of the wrong shape.
_MISSHAPEN = (TypeError, KeyError, AttributeError, IndexError, ValueError)
_NO_LESSONS = Lessons()


class _Route(NamedTuple):
    """`protocols` starts with the one in use, and goes on with those that are left to try."""

    endpoint: Endpoint
    codec: Codec
    protocols: tuple[str, ...]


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
        api_key: str | Callable[[], str] | None = None,
        sign_in: bool | None = None,
        headers: Mapping[str, str] | None = None,
        proxy: str | None = None,
        verify: str | os.PathLike[str] | ssl.SSLContext | bool = True,
        http_client: httpx.Client | None = None,
        window: int | None = None,
    ) -> None:
        for option, value in (("base_url", base_url), ("proxy", proxy)):
            if not isinstance(value, str | None):
                raise ConfigError(f"{option} must be text, not {type(value).__name__}.")
        self.name = f"{provider}:{model}"
        self._host = CLOUDS.get(provider, Host)(provider, model, base_url)
        self._base_url = base_url
        self._proxy = proxy
        self._verify = os.path.expanduser(verify) if isinstance(verify, str | os.PathLike) else verify
        self._client = http_client
        self._credentials = Credentials(
            self.name,
            self._host,
            keys.checked(api_key, self.name),
            checked_headers(headers or {}),
            sign_in,
            proxy,
            ca_file=self._verify if isinstance(self._verify, str) else None,
            has_client=http_client is not None,
        )
        self._window = window
        self._codecs: dict[tuple[str, str, str], Codec] = {}
        # A client of the user's own may lead anywhere, whatever the address says.
        self._own_lessons: dict[tuple[str, str], Lessons] | None = None if http_client is None else {}
        self._check_options()

    @property
    def window(self) -> int | None:
        """The context window in tokens, if known. For Ollama, the `num_ctx` that is sent."""
        known = self.own_window or traits_of(self._host.vendor, self._host.model).window
        return known or listed_window(self.name)

    @property
    def own_window(self) -> int | None:
        """The window without genai-prices, whose upgrades must change no recording or stored key."""
        return self._window or self._usual_window

    @functools.cached_property
    def _usual_window(self) -> int | None:
        """Stored keys hold this, and to them a capital letter matches no row of the table."""
        return traits_of(self._host.vendor, re.sub("[A-Z]", "_", self._host.model)).window

    @property
    def base_url(self) -> str | None:
        """The base URL that was given, without credentials."""
        return keys.redact(re.sub(r"(?<=//)[^/]*@", "", self._base_url)) if self._base_url else None

    @property
    def destination(self) -> Destination:
        address = keys.redact(keys.without_credentials(self._host.base()).strip().rstrip("/"))
        is_gateway = bool(self._host.given_base()) and address != self._host.usual_base().rstrip("/")
        return Destination(address or f"the server of {self.name}", is_gateway)

    @property
    def price(self) -> Unlisted | None:
        """A model on Ollama's own cloud is paid for, unlike other Ollama models."""
        return Unlisted() if self._host.vendor == "ollama" and "//ollama.com" in self._host.base() else None

    def describe_model(self) -> Description:
        given = self._credentials
        key = given.api_key.function if isinstance(given.api_key, KeyFunction) else given.api_key
        settings = {
            "model": self.name,
            "base_url": self._base_url,
            "api_key": key or keys.typed(self._host.provider, self._base_url),
            "sign_in": given.sign_in,
            "headers": given.headers or None,
            "proxy": self._proxy,
            "http_client": self._client,
            "verify": None if self._verify is True else self._verify,
            "window": None if self.own_window == self._usual_window else self.own_window,
        }
        return Description(
            (self.name, keys.without_credentials(self._host.base()).rstrip("/"), self.own_window),
            settings={name: value for name, value in settings.items() if value is not None},
        )

    def why_not_pdf(self, pdf: Attachment) -> str:
        """Why only its text can go, as a clause; empty if the PDF itself can."""
        # A replay needs no address.
        return self._route(None, self._lessons).codec.why_not_pdf(pdf) if self._host.base() else ""

    def wire(self, request: Request) -> Json:
        """The URL and body that would be sent, without credentials. None are asked for."""
        lessons = self._lessons
        url, encoded = self._encode(lessons.fitted(request), self._route(request, lessons), lessons)
        return {"url": keys.redact(url), "body": json.loads(encoded.body)}

    def stream(self, request: Request) -> Iterator[Event]:
        """Send the request, and again without each thing of ours that the server refuses."""
        lessons = before = self._lessons
        notices = [Notice(Note(text, "warning")) for text in lessons.warnings(request)]
        said = ""
        while refusal := (yield from self._attempt(lessons.fitted(request), lessons, notices)):
            remedy = refusals.remedy_for(refusal, lessons)
            if remedy is None:
                if (
                    lessons is not before and refusal.is_of_content
                ):  # What was left out may not have been the cause.
                    self._learn(before)
                    if said not in str(refusal.error):
                        refusal.error.args = (f"{refusal.error} Before that, it said: {said}",)
                refusals.advise_undo(refusal.error, refusal.request)
                raise refusal.error
            lessons = self._learn(remedy.lessons)
            change = f"{remedy.change} from now on."
            if not request.max_retries:
                refusal.error.args = (f"{refusal.error} {change}",)
                raise refusal.error
            said = first(keys.redact(refusal.complaint.message), 200)
            note = Note(f"{change} The server said: {said}", "warning", if_private=change)
            notices.append(Notice(note))

    def _attempt(
        self, request: Request, lessons: Lessons, notices: list[Notice]
    ) -> Generator[Event, None, Refusal | None]:
        """One request. `notices` are given once the server takes it. If it does not, that is returned."""
        from nbagent.models.codecs.framing import payloads
        from nbagent.models.http.transfer import Transfer

        route = self._route(request, lessons)
        codec = route.codec
        url, encoded = self._encode(request, route, lessons)
        url, credentials = self._credentials.authorize(route.endpoint, url, encoded.body, route.protocols[0])
        headers = _HEADERS | self._host.protocol_headers(codec) | credentials

        reader = codec.reader(request, codec.provider, encoded.stamp)
        events = reader.events
        opening = [*notices, *(Notice(Note(text, kind="warning")) for text in encoded.warnings)]
        has_begun = False
        transfer = Transfer(request.deadline, request.timeout)
        try:
            with request.deadline.on_cancel(transfer.wake):
                response = transfer.send(
                    url, headers, encoded.body, client=self._client, proxy=self._proxy, verify=self._verify
                )
                if not response.is_success:
                    return self._refusal(request, route, encoded, _error_body(transfer), response)
                for payload in payloads(transfer.chunks()):
                    try:
                        reader.read(payload)
                    except _MISSHAPEN as error:
                        raise _misshapen(error) from None
                    if events:
                        if not has_begun:
                            has_begun = True
                            yield from opening
                        yield from events
                        events.clear()
                    if reader.done:
                        transfer.drain()
                        break
            if reader.error is None:
                _finish(reader)
        except ProviderError as error:
            self._named(error, reader)
            refusals.advise_undo(error, request)
            raise
        finally:
            transfer.close()
        if reader.error is not None:
            refusal = self._refusal(request, route, encoded, reader.error, None, reader)
            if has_begun:
                raise refusal.error
            return refusal
        if not has_begun:
            yield from opening
        yield from events
        return None

    def _encode(self, request: Request, route: _Route, lessons: Lessons) -> tuple[str, Encoded]:
        """The URL, and the body as this host takes it."""
        from nbagent.models.codecs.wire_json import dumps

        encoded, body = route.codec.encode(request), None
        changes_body = self._host.changes_body(route.protocols[0])
        if lessons.fields or changes_body:
            body = json.loads(encoded.body)
            lessons.trim(body, request)
            if changes_body:
                self._host.change_body(body)
            encoded = encoded._replace(body=dumps(body))
        return route.endpoint.url(self._host.path(route.codec, body)), encoded

    def _refusal(
        self,
        request: Request,
        route: _Route,
        encoded: Encoded,
        payload: object,
        response: httpx.Response | None,
        reader: Reader | None = None,
    ) -> Refusal:
        """Leave `response` out for an error that came inside a 200."""
        from nbagent.models.http.failures import Advice, classify, complaint_in

        missing = "Check the model's name and base_url."
        if self._host.vendor == "ollama":
            missing = f"Check the model's name, or run: ollama pull {self._host.model}"
        complaint = complaint_in(payload, response.status_code if response else None)
        advice = Advice(self._credentials.advice(route.endpoint), missing)
        error = self._named(classify(complaint, advice, response.headers if response else {}), reader)
        if isinstance(error, AuthError):
            self._credentials.refused(route.endpoint)
        return Refusal(error, complaint, request, encoded.body, route.codec, route.protocols)

    def _named(self, error: ProviderError, reader: Reader | None) -> ProviderError:
        """The error with the model's name, and with what the request was billed."""
        error.args = (keys.redact(f"{self.name}: {error}"),)
        error.usage = reader.usage if reader and reader.usage.total_tokens else None
        return error

    @property
    def _learned(self) -> dict[tuple[str, str], Lessons]:
        return refusals.learned if self._own_lessons is None else self._own_lessons

    @property
    def _lessons(self) -> Lessons:
        return self._learned.get((self.name, self._host.base()), _NO_LESSONS)

    def _learn(self, lessons: Lessons) -> Lessons:
        self._learned[self.name, self._host.base()] = lessons
        return lessons

    def _route(self, request: Request | None, lessons: Lessons) -> _Route:
        host = self._host
        if not host.base():
            raise ConfigError(
                f"{self.name} needs an address: set {host.address_advice()}, or pass base_url."
                + env_file_hint(host.vendor)
            )
        known = host.protocols(request)
        protocols = tuple(each for each in known if each not in lessons.protocols) or known
        protocol = protocols[0]
        changes = lessons.traits_for(request)
        key = protocol, host.signer(protocol), repr(changes)
        if key not in self._codecs:
            traits = replace(host.traits(protocol), **{"window": self.own_window, **changes})
            self._codecs[key] = codec_class(protocol)(host.model, key[1], traits)
        return _Route(host.endpoint(protocol), self._codecs[key], protocols)

    def _check_options(self) -> None:
        self._credentials.remember_secrets()
        if self._base_url is not None:
            locate(self._host.vendor, self._base_url)
        if self._proxy:
            split_url(self._proxy, "proxy", PROXY_SCHEMES)
        if not isinstance(self._credentials.sign_in, bool | None):
            raise ConfigError("sign_in must be True, False or None.")
        if self._credentials.sign_in and not self._host.cloud:
            raise ConfigError(f"{self._host.vendor} has no sign-in. These have: {', '.join(CLOUDS)}.")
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
        return vars(self) | {"_codecs": {}}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._check_options()

    def __repr__(self) -> str:
        address = f", base_url={self.base_url!r}" if self._base_url else ""
        return f"HttpModel({self.name!r}{address})"


def _finish(reader: Reader) -> None:
    try:
        reader.finish()
    except _MISSHAPEN as error:
        raise _misshapen(error) from None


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
