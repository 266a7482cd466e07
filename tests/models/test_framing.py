import itertools
import json
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbagent import limits
from nbagent.errors import BadReplyError, ProviderConnectionError, ProviderError
from nbagent.models.codecs import framing
from nbagent.models.codecs.framing import DONE, payloads

awkward_text = st.text(st.sampled_from('a \n\r\u2028\u2029\x85\x0b\x0c\x1cé😀{}[]:"\\'), max_size=8)
objects = st.lists(st.dictionaries(awkward_text, awkward_text | st.integers(), max_size=3), max_size=5)
line_ends = st.sampled_from(["\n", "\r", "\r\n"])
offsets = st.lists(st.integers(0, 400), max_size=30)


def cut(data, at):
    return [data[start:end] for start, end in pairwise([0, *sorted(at), len(data) + 400])]


def outcome(chunks):
    found = []
    try:
        found.extend(payloads(chunks))
    except ProviderError as error:
        found.append((type(error), str(error)))
    return found


@given(objects, line_ends, offsets, st.sampled_from(["", " "]), st.sampled_from([None, 1]), st.data())
def test_events_survive_any_line_ending_and_any_cuts(sent, end, at, space, indent, data):
    text = data.draw(st.sampled_from(["", "\ufeff", end]))
    for item in sent:
        text += data.draw(
            st.sampled_from(["", f": note{end}", f": note{end}{end}", f"event: x{end}id: 1{end}"])
        )
        for line in json.dumps(item, ensure_ascii=False, indent=indent).split("\n"):
            text += f"data:{space}{line}{end}"
        text += end
    assert list(payloads(cut(text.encode(), at))) == sent


@given(objects, line_ends, offsets, st.booleans())
def test_json_lines_survive_any_line_ending_and_any_cuts(sent, end, at, last_end):
    text = end.join(json.dumps(item, ensure_ascii=False) for item in sent) + end * last_end
    assert list(payloads(cut(text.encode(), at))) == sent


@given(objects, offsets, st.sampled_from([None, 2]))
def test_a_json_array_gives_its_objects(sent, at, indent):
    assert list(payloads(cut(b" \n" + json.dumps(sent, indent=indent).encode(), at))) == sent


tokens = [
    b"data:",
    b"event:",
    b" error",
    b"[DONE]",
    b"\n",
    b"\n\n",
    b"\r",
    b"{",
    b"}",
    b"[",
    b"]",
    b"{}",
    b'"',
    b":",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(tokens) | st.binary(max_size=3), max_size=30).map(b"".join), offsets)
def test_any_bytes_give_objects_or_a_provider_error_wherever_they_are_cut(data, at):
    whole = outcome([data])
    assert outcome(cut(data, at)) == whole == outcome(cut(data, range(len(data))))
    assert all(isinstance(item, dict | tuple) for item in whole)


def test_a_unicode_line_separator_does_not_end_a_line():
    data = 'data: {"text":"a\u2028b"}\n\n'.encode()
    assert list(payloads(bytes([byte]) for byte in data)) == [{"text": "a\u2028b"}]


def test_an_event_is_given_before_the_next_chunk_is_asked_for():
    chunks = iter([b'data: {"a":1}\r\r', b"later"])
    assert next(payloads(chunks)) == {"a": 1}
    assert list(chunks) == [b"later"]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b'data: {"a":1}\n\n{\n "error": {\n "code": 503}\n}\n', [{"a": 1}, {"error": {"code": 503}}]),
        (b"event: error\ndata: it broke\n\n", [{"error": "it broke"}]),
        (b'event: error\ndata: {"message":"no"}\n\n', [{"error": {"message": "no"}}]),
        (b"event: ping\ndata: still here\n\ndata:\n\n", []),
        (b'data: {"a":1}\ndata: {"a":2}\n\n', [{"a": 1}, {"a": 2}]),
        (rb'data: {"a":"\ud83d \ud83d\ude00 \\ud83d"}', [{"a": "\ufffd 😀 \\ud83d"}]),
        (b'data: {"a":"\xff"}\n\n', [{"a": "\ufffd"}]),
    ],
)
def test_what_careless_servers_send_is_understood(data, expected):
    assert list(payloads([data])) == expected


def test_the_end_marker_needs_no_line_end():
    assert next(payloads([b"data: [DONE]"])) is DONE


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        (b'data: {"a":', ProviderConnectionError, "cut short"),
        (b'{"a":1}\n{"a":', ProviderConnectionError, "cut short"),
        (b'data: {"a":!}\n\n', BadReplyError, "garbled"),
        (b"data: 5\n\n", BadReplyError, "garbled"),
        (b"<html>Sign in</html>", BadReplyError, "Sign in.*base_url"),
    ],
)
def test_what_cannot_be_read_is_named(data, error, words):
    with pytest.raises(error, match=words):
        list(payloads([data]))


def test_nesting_is_refused_just_past_the_stated_limit():
    def nested(depth):
        return [b'data: {"a":' + b"[" * (depth - 1) + b"1" + b"]" * (depth - 1) + b"}\n\n"]

    assert list(payloads(nested(limits.MAX_JSON_DEPTH)))
    for depth in (limits.MAX_JSON_DEPTH + 1, 100_000):
        with pytest.raises(BadReplyError, match="200 levels") as caught:
            list(payloads(nested(depth)))
        assert not caught.value.retryable


@pytest.mark.parametrize(
    ("start", "piece"),
    [(b"data: ", b"x" * 65536), (b"", b"data: " + b"x" * 65536 + b"\n"), (b"[\n", b"x" * 65536 + b"\n")],
)
def test_an_endless_line_event_or_document_is_refused_in_bounded_memory(start, piece):
    tracemalloc.start()
    try:
        with pytest.raises(BadReplyError, match="limit of 16 MB") as caught:
            list(payloads(itertools.chain([start], itertools.repeat(piece))))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * limits.MAX_LINE_BYTES and not caught.value.retryable


def test_an_endless_reply_is_refused(monkeypatch):
    monkeypatch.setattr(framing, "MAX_REPLY_BYTES", 2**20)
    with pytest.raises(BadReplyError, match="reply is larger than the limit of 1 MB"):
        list(payloads(itertools.repeat(b": padding\n" * 1000)))
