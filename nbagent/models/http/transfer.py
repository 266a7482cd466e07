"""One HTTP request and its streamed reply, within the run's deadline."""

from __future__ import annotations

import contextlib
import functools
import socket
import ssl
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import httpx

from nbagent.errors import ConfigError, ProviderConnectionError, ProviderError
from nbagent.models.deadline import Deadline
from nbagent.models.http import connections
from nbagent.models.keys import redact

DEFAULT_TIMEOUT = 600.0
CONNECT_TIMEOUT = 10.0
# How long to wait for the end of a body whose last event has come, in order to keep the connection.
_DRAIN_SECONDS = 0.05
# Waking for a chunk costs several times more than reading it. So once a reply has made us wait briefly
# this often, each further brief wait is followed by a rest, in which the next chunks gather.
_BRIEF_WAITS = 50
_BRIEF_SECONDS = (0.0002, 0.005)
_REST_SECONDS = 0.02
_NEW_STREAM = (".connect_tcp.complete", ".connect_unix_socket.complete", ".start_tls.complete")

_parse_url = functools.lru_cache(maxsize=64)(httpx.URL)


class Transfer:
    """Call `send`, read `chunks`, and always `close`. Another thread may `wake` a read that is blocked.

    `timeout` is the longest silence to put up with.
    """

    def __init__(self, deadline: Deadline, timeout: float | None) -> None:
        self._deadline = deadline
        self._timeout = timeout or DEFAULT_TIMEOUT
        self._connection: connections.Connection | None = None
        self._response: httpx.Response | None = None
        self._body: Iterator[bytes] = iter(())
        self._stream: Any = None
        self._origin = ""
        self._woken = self._finished = self._rest = False
        self._brief_waits = 0

    def send(
        self,
        url: str,
        headers: Mapping[str, str],
        body: bytes,
        *,
        client: httpx.Client | None,
        proxy: str | None,
        verify: connections.Verify,
    ) -> httpx.Response:
        """Returns once the status and headers have come."""
        wait = self._patience()
        timeouts = {"connect": min(wait, CONNECT_TIMEOUT), "read": wait, "write": wait, "pool": wait}
        extensions = {"timeout": timeouts, "trace": self._trace}
        try:
            target = _parse_url(url)
            self._origin = f"{target.scheme}://{target.netloc.decode()}"
            if client is None:
                self._connection = connections.take(target, proxy, verify)
                self._watch(self._connection.stream)
                request = httpx.Request("POST", target, headers=headers, content=body, extensions=extensions)
                response = self._response = self._connection.transport.handle_request(request)
            elif client.is_closed:
                raise ConfigError("The http_client has been closed. Pass an open one, or leave it out.")
            else:
                request = client.build_request(
                    "POST", target, headers=headers, content=body, extensions=extensions
                )
                # A redirect could carry the key to another host.
                response = self._response = client.send(request, stream=True, follow_redirects=False)
                if response.http_version == "HTTP/1.1" and not response.is_closed:
                    self._watch(response.extensions.get("network_stream"))
        except (httpx.InvalidURL, UnicodeError) as error:
            raise ConfigError(redact(f"Cannot send to {url!r}: {error}. Check base_url.")) from None
        except (httpx.HTTPError, OSError) as error:
            raise self._failure(error) from None
        except KeyboardInterrupt as interrupt:
            # A socket that was still connecting would live on in the traceback, which a notebook keeps.
            traceback.clear_frames(interrupt.__traceback__)
            raise
        if client is None and "content-encoding" not in response.headers:
            assert isinstance(response.stream, httpx.SyncByteStream)
            self._body = iter(response.stream)  # skips two layers that would do nothing to each chunk
        else:
            self._body = response.iter_bytes()
        return response

    def chunks(self) -> Iterator[bytes]:
        check = self._deadline.check
        try:
            for chunk in self._body:
                check()
                yield chunk
        except (httpx.HTTPError, OSError) as error:
            raise self._failure(error) from None
        if self._woken:
            check()
        self._finished = True

    def drain(self) -> None:
        """Read the little that follows a reply's last event, so that the connection can be used again."""
        if self._finished or self._stream is None:
            return
        self._timeout, self._rest = _DRAIN_SECONDS, False
        end = time.monotonic() + _DRAIN_SECONDS
        with contextlib.suppress(httpx.HTTPError, OSError):
            self._finished = all(time.monotonic() < end for _ in self._body)

    def wake(self) -> None:
        self._woken = True
        if (stream := self._stream) and (sock := stream.get_extra_info("socket")):
            with contextlib.suppress(OSError):
                # The plain socket's method: an SSL socket's own would pull its state from under the reader.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def close(self) -> None:
        reusable = False
        try:
            if self._response is not None:
                self._response.close()
            reusable = self._finished and not self._woken
        finally:
            self._unwatch()
            connection, self._connection = self._connection, None
            if connection and reusable:
                connections.keep(connection)
            elif connection:
                connection.transport.close()
                if connection.stream:
                    connection.stream.close()  # an interrupt may have come before httpx took charge of it

    def _patience(self) -> float:
        remaining = self._deadline.remaining()
        return self._timeout if remaining is None else max(0.001, min(self._timeout, remaining + 0.001))

    def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(_NEW_STREAM):
            self._watch(info["return_value"])
        elif event.startswith("http2.") or (
            event == "http11.response_closed.started" and not self._connection
        ):
            # From here on, the socket of the user's own client may serve other requests.
            self._unwatch()

    def _watch(self, stream: Any) -> None:
        """Bound each read by the time left. httpx fixes one timeout for all the reads of a body."""
        self._unwatch()
        if stream is None:
            return
        read = stream.read
        stream.read = lambda max_bytes, timeout=None: self._read(read, max_bytes)
        self._stream = stream
        if self._connection:
            self._connection.stream = stream
        if self._woken:
            self.wake()

    def _read(self, read: Callable[[int, float], bytes], max_bytes: int) -> bytes:
        if self._rest:
            time.sleep(_REST_SECONDS)
        started = time.monotonic()
        data = read(max_bytes, self._patience())
        # A read that did not wait may have left more behind, as TLS gives one record at a time.
        brief = _BRIEF_SECONDS[0] < time.monotonic() - started < _BRIEF_SECONDS[1]
        if brief:
            self._brief_waits += 1
        self._rest = brief and self._brief_waits > _BRIEF_WAITS
        return data

    def _unwatch(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            vars(stream).pop("read", None)

    def _failure(self, error: Exception) -> ProviderError:
        self._deadline.check()
        reason = str(error).rstrip(".") or type(error).__name__
        retryable = True
        if "CERTIFICATE_VERIFY_FAILED" in reason or isinstance(error, ssl.SSLCertVerificationError):
            text = f"{self._origin} is not trusted: {reason}. Pass verify='ca.pem' to trust its CA."
            retryable = False
        elif isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            text = f"Cannot reach {self._origin}: {reason}. Is it running? Check base_url and any proxy."
        elif isinstance(error, httpx.TimeoutException):
            text = f"{self._origin} was silent for {self._timeout:g} s. Raise request_timeout to wait longer."
        else:
            text = f"The reply from {self._origin} was cut short: {reason}."
        return ProviderConnectionError(redact(text), retryable=retryable)
