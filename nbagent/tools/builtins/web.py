"""The `fetch` built-in."""

from __future__ import annotations

import contextlib
import ipaddress
import re
import socket
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nbagent import decoding
from nbagent.errors import ToolError
from nbagent.models.deadline import Deadline
from nbagent.tools.builtins import bounded
from nbagent.tools.builtins.limits import PAGE_CHARS, require_positive
from nbagent.tools.builtins.web_text import html_to_text
from nbagent.tools.definition import Guard, Tool, built_in
from nbagent.tools.previews.images import image_from_bytes

if TYPE_CHECKING:
    import httpx

_MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
# Some versions of Python take the first for public. The second is Azure's service for its own machines.
_ALSO_PRIVATE = (ipaddress.ip_network("192.0.0.0/24"), ipaddress.ip_network("168.63.129.16/32"))
_META_CHARSET = re.compile(rb"""<meta[^>]+charset=["']?([\w-]+)""", re.IGNORECASE)


def fetch(
    *,
    timeout: float = 30,
    max_bytes: int = 2_000_000,
    allow_private: bool | str | Iterable[str] = False,
    approve: Guard = True,
) -> Tool:
    """Lets the model GET web pages. `timeout` is for the whole call; `max_bytes` counts unpacked bytes.

    Addresses off the public internet are refused, also after a redirect, unless `allow_private` is
    `True` or lists the URL's `"host"` or `"host:port"`.
    """
    require_positive(timeout=timeout, max_bytes=max_bytes)
    hosts = [allow_private] if isinstance(allow_private, str) else allow_private
    getter = _Getter(int(max_bytes), hosts if isinstance(hosts, bool) else {host.lower() for host in hosts})

    async def fetch(url: str, start: int = 0) -> Any:
        """Get a web page as text, or a picture, by its http(s) URL. `start` skips that many characters."""
        import asyncio

        import httpx

        limit, late = Deadline(timeout), "did not arrive"
        try:
            async with asyncio.timeout(timeout):
                response, body = await getter.follow(httpx.URL(url))
                late = "could not be read"
                return await asyncio.to_thread(_read, response, body, getter.max_bytes, max(start, 0), limit)
        except TimeoutError:
            raise ToolError(f"The page {late} within {timeout:g} s.") from None
        except (httpx.HTTPError, httpx.InvalidURL, zlib.error, UnicodeError) as error:
            raise ToolError(f"The page could not be fetched: {str(error) or type(error).__name__}") from None

    return built_in(fetch, approve=approve, parallel=True)


def is_public(address: str) -> bool:
    """Whether an IP address is on the public internet. One that wraps an IPv4 address is judged by that."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip in _NAT64:
            return is_public(str(ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF)))
        if inner := ip.ipv4_mapped or ip.sixtofour:
            return is_public(str(inner))
        return ip.is_global and ip in _GLOBAL_UNICAST
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _ALSO_PRIVATE)


@dataclass(frozen=True, slots=True)
class _Getter:
    max_bytes: int
    allowed: bool | set[str]

    async def follow(self, url: httpx.URL) -> tuple[httpx.Response, bytes]:
        for _ in range(_MAX_REDIRECTS + 1):
            response, body = await self._get(url)
            if not _redirects(response):
                return response, body
            url = url.join(response.headers["location"])
        raise ToolError(f"The page redirected more than {_MAX_REDIRECTS} times.")

    async def _get(self, url: httpx.URL) -> tuple[httpx.Response, bytes]:
        import httpx

        *others, last = await self._addresses(url)
        for address in others:
            try:
                return await self._get_from(address, url)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                continue
        return await self._get_from(last, url)

    async def _addresses(self, url: httpx.URL) -> list[str]:
        import asyncio

        if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 65536:
            raise ToolError(f"{str(url)!r:.200} is not an http:// or https:// URL.")
        if url.userinfo:
            raise ToolError("A URL with a user name or password is not fetched.")
        port = url.port or (443 if url.scheme == "https" else 80)
        try:
            loop = asyncio.get_running_loop()
            found = await loop.getaddrinfo(url.raw_host.decode(), port, type=socket.SOCK_STREAM)
        except OSError as error:
            raise ToolError(f"{url.host} could not be looked up: {error.strerror}.") from None
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        host = f"[{url.host}]" if ":" in url.host else url.host
        names = {url.host, host, f"{host}:{port}"}
        allowed = self.allowed if isinstance(self.allowed, bool) else bool(names & self.allowed)
        if not allowed and not all(map(is_public, addresses)):
            raise ToolError(
                f"Refused: {host}:{port} is a private address. "
                f'The user can allow it with fetch(allow_private=["{host}:{port}"]).'
            )
        return addresses

    async def _get_from(self, address: str, url: httpx.URL) -> tuple[httpx.Response, bytes]:
        """Connect to the address that was checked: a second lookup, or a proxy's, could give another."""
        import httpx

        request = httpx.Request(
            "GET",
            url.copy_with(host=address),
            headers={"Host": url.netloc.decode(), "User-Agent": "nbagent", "Accept-Encoding": "gzip"},
            extensions={"sni_hostname": url.raw_host.decode(), "timeout": {"connect": 10}},
        )
        # Loading the certificates is slow, and a plain connection has no use for them.
        async with httpx.AsyncHTTPTransport(verify=url.scheme == "https") as transport:
            response = await transport.handle_async_request(request)
            response.request = httpx.Request("GET", url)
            try:
                return response, b"" if _redirects(response) else await self._body(response)
            finally:
                await response.aclose()

    async def _body(self, response: httpx.Response) -> bytes:
        """Up to one byte over the limit. httpx would unpack a whole chunk, however large it grew."""
        packing = response.headers.get("content-encoding", "").strip().lower()
        if packing not in ("", "identity", "gzip", "x-gzip", "deflate"):
            raise ToolError(f"The page is packed as {packing!r:.40}, which cannot be read.")
        unpacker = None if packing in ("", "identity") else zlib.decompressobj(zlib.MAX_WBITS | 32)
        body = bytearray()
        async for chunk in response.aiter_raw():
            room = self.max_bytes + 1 - len(body)
            body += unpacker.decompress(chunk, room) if unpacker else chunk[:room]
            if len(body) > self.max_bytes or (unpacker and unpacker.eof):
                break
        return bytes(body)


def _redirects(response: httpx.Response) -> bool:
    return response.status_code in _REDIRECTS and "location" in response.headers


def _read(response: httpx.Response, body: bytes, max_bytes: int, start: int, limit: Deadline) -> Any:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    cut, body = len(body) > max_bytes, body[:max_bytes]
    if response.is_success and not cut and (image := image_from_bytes(body)):
        return image
    text = _decode(body, response.charset_encoding)
    if "\0" in text or body.startswith(b"%PDF-"):
        size = f"over {len(body):,}" if cut else f"{len(body):,}"
        text = f"[{kind or 'A file'} of {size} bytes, which is not text.]"
    elif "html" in kind:
        text = bounded.call(html_to_text, text, str(response.url), seconds=limit.remaining() or 0)
    if not response.is_success:
        raise ToolError(f"HTTP {response.status_code} {response.reason_phrase}\n{text[:1000]}".rstrip())
    end = start + PAGE_CHARS
    if len(text) > end:
        return f"{text[start:end]}\n… [The page goes on. Read on with start={end}.]"
    text = text[start:] or "(no text)"
    return f"{text}\n… [cut at the limit of {max_bytes:,} bytes]" if cut else text


def _decode(body: bytes, declared: str | None) -> str:
    """A byte order mark comes first, then what the server or the page declares."""
    found = decoding.encoding_of(body)
    if not declared and (meta := _META_CHARSET.search(body[:2048])):
        declared = meta[1].decode()
    if declared and found != "utf-16":
        with contextlib.suppress(LookupError, ValueError):  # It may be any word at all.
            return body.decode(declared, "replace").removeprefix("\ufeff")
    return body.decode(found, "replace")
