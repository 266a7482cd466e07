"""From a reply's bytes to its JSON objects.

The bytes decide the format, because servers mislabel it: server-sent events, one object a line,
or a single document. Lines end only at CR, LF or CRLF, wherever the chunks were cut.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

from nbagent.errors import BadReplyError, ProviderConnectionError, ProviderError
from nbagent.limits import MAX_LINE_BYTES, MAX_REPLY_BYTES
from nbagent.messages import Json
from nbagent.models.codecs.wire_json import loads
from nbagent.models.keys import redact

# Stands for `data: [DONE]`. Compare it by identity.
DONE: Json = {}

_BOM = b"\xef\xbb\xbf"
_KEEP_ALIVE = (b"ping", b"keepalive", b"keep-alive", b"heartbeat")
_FIELDS = (b":", b"id:", b"retry:")


def payloads(chunks: Iterable[bytes]) -> Iterator[Json]:
    """Each object as soon as it is whole. An `error` event always comes as `{"error": ...}`."""
    lines = chain.from_iterable(_lines(chunks))
    for line in lines:
        if line := line.removeprefix(_BOM).lstrip():
            read = _documents if line.startswith((b"{", b"[")) else _events
            return read(chain([line], lines))
    return iter(())


def _lines(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """The lines that each chunk completes."""
    tail = bytearray()
    total = 0
    after_cr = False
    for chunk in chunks:
        total += len(chunk)
        if total > MAX_REPLY_BYTES:
            raise _too_large("The reply", MAX_REPLY_BYTES)
        if after_cr and chunk:
            after_cr = False
            chunk = chunk.removeprefix(b"\n")
        if not chunk:
            continue
        # Unlike its namesake on str, this splits only at CR and LF.
        lines = chunk.splitlines()
        last = chunk[-1]  # 13 is CR, and 10 is LF
        after_cr = last == 13
        rest = b"" if last == 10 or after_cr else lines.pop()
        if tail and lines:
            lines[0] = bytes(tail) + lines[0]
            tail.clear()
        if total > MAX_LINE_BYTES and max(map(len, lines), default=0) > MAX_LINE_BYTES:
            raise _too_large("A line of the reply", MAX_LINE_BYTES)
        yield lines
        if rest:
            tail += rest
            if len(tail) > MAX_LINE_BYTES:
                raise _too_large("A line of the reply", MAX_LINE_BYTES)
    if tail:
        yield [bytes(tail)]


def _events(lines: Iterator[bytes]) -> Iterator[Json]:
    name = data = stray = b""
    more = bytearray()  # what follows an event's first line of data, which is rare
    bare = seen = False
    for line in lines:
        if not line:
            if data:
                seen = True
                if more:
                    data += more
                    more.clear()
                if name or data[0] != 123:
                    yield from _event(name, data)
                else:
                    # Nearly every chunk of a long answer: an unnamed event that opens with a brace.
                    try:
                        payload = loads(data)
                    except ValueError:
                        yield from _event(name, data)
                    else:
                        yield payload
            name = data = b""
            bare = False
        elif line.startswith(b"data:"):
            if data:
                _extend(more, line[5:])
            else:
                data = line[5:].strip()
        elif line.startswith(b"event:"):
            name = line[6:].strip()
        elif bare:
            _extend(more, line)
        elif not data and line.startswith((b"{", b"[")):
            # Gemini reports a failure in mid-stream as JSON with no `data:` before it.
            data, bare = line, True
        elif not stray and not line.startswith(_FIELDS):
            stray = line[:2000]
    if data:
        yield from _event(name, data + more, last=True)
    elif stray and not seen:
        raise BadReplyError(
            f"The reply is neither JSON nor a stream of events: {_excerpt(stray)}. Check base_url."
        )


def _event(name: bytes, data: bytes, *, last: bool = False) -> list[Json]:
    if name in _KEEP_ALIVE:
        return []
    if data == b"[DONE]":
        return [DONE]
    try:
        value = loads(data)
    except ValueError:
        if name == b"error":
            return [{"error": data.decode(errors="replace")}]
        if b"\n" not in data:
            raise _unreadable(data, last) from None
        # Some servers leave out the blank line between events.
        lines = filter(None, map(bytes.strip, data.splitlines()))
        return [payload for line in lines for payload in _event(name, line, last=last)]
    if name == b"error" and not (isinstance(value, dict) and value.get("error")):
        return [{"error": value or "an error with no message"}]
    return _objects(value, data)


def _documents(lines: Iterator[bytes]) -> Iterator[Json]:
    for line in lines:
        if not line.strip():
            continue
        try:
            value = loads(line)
        except ValueError:
            document = bytearray(line)
            for later_line in lines:
                _extend(document, later_line)
            try:
                value = loads(bytes(document))
            except ValueError as error:
                raise _unreadable(line, "EOF" in str(error)) from None
        yield from _objects(value, line)


def _objects(value: object, data: bytes) -> list[Json]:
    if isinstance(value, dict):
        return [value]
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return value
    raise _unreadable(data, False)


def _extend(buffer: bytearray, line: bytes) -> None:
    buffer += b"\n" + line
    if len(buffer) > MAX_LINE_BYTES:
        raise _too_large("One JSON document in the reply", MAX_LINE_BYTES)


def _too_large(what: str, limit: int) -> BadReplyError:
    return BadReplyError(f"{what} is larger than the limit of {limit / 2**20:g} MB.", retryable=False)


def _unreadable(data: bytes, cut_short: bool) -> ProviderError:
    if cut_short:
        return ProviderConnectionError("The reply was cut short.")
    return BadReplyError(f"The reply is garbled: {_excerpt(data)}.")


def _excerpt(data: bytes) -> str:
    # Masked before it is cut, so that no half of a key is left.
    return repr(redact(data[:2000].decode(errors="replace"))[:120])
