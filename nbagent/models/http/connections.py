"""Connections that are kept between requests, and shared by every model in the process."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import ssl
import threading
import time
from typing import Any, TypeAlias

import httpx

from nbagent.errors import ConfigError
from nbagent.models.http.endpoint import PROXY_SCHEMES, split_url

Verify: TypeAlias = str | ssl.SSLContext | bool

_KEEP_SECONDS = 30.0
_MOST_IDLE = 64


class Connection:
    """A transport that serves one request at a time, so that its socket is known and can be woken."""

    def __init__(self, url: httpx.URL, proxy: str | None, verify: Verify) -> None:
        self.key = (url.scheme, url.netloc, proxy, verify)
        self.stream: Any = None
        self.idle_since = 0.0
        proxy = proxy or environment_proxy(url)
        try:
            via = None
            if proxy:
                secure = split_url(proxy, "proxy", PROXY_SCHEMES).scheme == "https"
                via = httpx.Proxy(proxy, ssl_context=_context(verify) if secure else None)
            self.transport = httpx.HTTPTransport(
                # Loading certificates takes 25 ms, and plain HTTP has no use for them.
                verify=_context(verify if url.scheme == "https" else False),
                proxy=via,
                limits=httpx.Limits(keepalive_expiry=_KEEP_SECONDS),
            )
        except ImportError:
            raise ConfigError("A SOCKS proxy needs one more package: pip install 'httpx[socks]'") from None
        # An interrupt can land just after httpcore takes this lock, and its clean-up then waits on it for
        # ever. With one request at a time there is nothing for the lock to guard.
        pool = self.transport._pool  # noqa: SLF001 (httpx offers no way to its pool)
        vars(pool)["_optional_thread_lock"] = contextlib.nullcontext()


_idle: list[Connection] = []
_lock = threading.Lock()


def take(url: httpx.URL, proxy: str | None, verify: Verify) -> Connection:
    """A connection for the caller alone. Give it back with `keep`, or close its transport."""
    key = (url.scheme, url.netloc, proxy, verify)
    with _lock:
        _evict()
        for connection in reversed(_idle):
            if connection.key == key:
                _idle.remove(connection)
                return connection
    return Connection(url, proxy, verify)


def keep(connection: Connection) -> None:
    connection.idle_since = time.monotonic()
    with _lock:
        _idle.append(connection)
        _evict()


@atexit.register
def close_idle() -> None:
    """Close every connection that is not in use."""
    with _lock:
        while _idle:
            _idle.pop().transport.close()


def environment_proxy(url: httpx.URL) -> str | None:
    """The proxy that `HTTPS_PROXY` and its kin name. A server on this machine is always reached directly."""
    from urllib.request import getproxies, proxy_bypass

    if url.host in ("localhost", "::1") or (url.host.startswith("127.") and url.host[-1].isdigit()):
        return None
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _evict() -> None:
    stale = time.monotonic() - _KEEP_SECONDS
    while _idle and (len(_idle) > _MOST_IDLE or _idle[0].idle_since < stale):
        _idle.pop(0).transport.close()


def _context(verify: Verify) -> ssl.SSLContext:
    if verify is True:
        verify = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR") or True
    if isinstance(verify, ssl.SSLContext):
        return verify
    if isinstance(verify, bool):
        return _usual_context(verify)
    try:
        if os.path.isdir(verify):
            return ssl.create_default_context(capath=verify)
        with open(verify, "rb") as file:  # It may have been mended since the last connection.
            return _context_trusting(file.read())
    except OSError as error:
        raise ConfigError(f"Cannot load CA certificates from {verify!r}: {error}. Give a PEM file.") from None


@functools.cache
def _usual_context(verify: bool) -> ssl.SSLContext:
    return httpx.create_ssl_context(verify=verify)


@functools.cache
def _context_trusting(pem: bytes) -> ssl.SSLContext:
    # Certificates are ASCII. This drops a byte-order mark, accents in comments, and UTF-16's zeros.
    text = pem.decode("ascii", errors="ignore").replace("\0", "")
    return ssl.create_default_context(cadata=text or "empty")


def _forget_parent() -> None:
    """A forked child must not talk over its parent's sockets."""
    global _lock
    _lock = threading.Lock()
    close_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
