"""A scriptable HTTP server on loopback, and replies for it in each of the five protocols.

    with Server(chat(calls=[("add", {"a": 2, "b": 3})]), chat("5")) as server:
        Agent("openai-chat:m", base_url=server.url + "/v1", tools=[add]).run("2+3?")
    assert server.requests[1].json["messages"][-1]["content"] == "5"

Each request takes the next reply: a `Response`, or a function from the `Received` request to one.
When they run out, `default` answers; without one, the server answers 400.
"""

import contextlib
import json
import select
import socket
import threading
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

# Steps that a body may hold beside bytes, text, a number of seconds to pause, and a function to call.
DROP = object()  # close the connection without ending the body
STALL = object()  # send nothing more, until the client hangs up or the server closes


@dataclass
class Response:
    """`body` is bytes, text, or steps that each go as one chunk. `before` holds steps before the headers."""

    body: object = b""
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)
    before: tuple = ()

    @property
    def steps(self):
        return [self.body] if isinstance(self.body, bytes | str) else self.body

    @property
    def data(self):
        """The body's bytes, joined."""
        return b"".join(_bytes(step) for step in self.steps if isinstance(step, bytes | str))

    def split(self, *offsets):
        """The same bytes, cut into chunks at these offsets."""
        data = self.data
        cuts = [0, *sorted(offsets), len(data)]
        return replace(self, body=[data[start:end] for start, end in pairwise(cuts)])

    def until(self, step, *then):
        """The steps before index `step`, and then others, such as `DROP`."""
        return replace(self, body=[*self.steps[:step], *then])


@dataclass
class Received:
    """One request. Header names are in lower case, and `port` tells the client's connections apart."""

    path: str
    headers: dict
    body: bytes
    port: int

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    """Serves from a thread until closed. `tls` is a server-side `SSLContext`."""

    def __init__(self, *replies, default=None, tls=None):
        self.replies = list(replies)
        self.default = default
        self.requests = []
        self.stalled = threading.Event()
        self.hung_up = threading.Event()  # a client closed its connection during a reply
        self._closing = threading.Event()
        self._sockets = set()
        self._lock = threading.Lock()
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}"
        self._thread = threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True)
        self._thread.start()

    def add(self, *replies):
        self.replies += replies

    def close(self):
        self._closing.set()
        self._http.shutdown()
        for sock in list(self._sockets):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)
        self._http.server_close()
        self._thread.join()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _answer(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self.replies.pop(0) if self.replies else self.default
        reply = reply(request) if callable(reply) else reply
        return reply or error(400, "The test server has no reply left.")


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def process_request(self, request, address):
        self.owner._sockets.add(request)
        super().process_request(request, address)

    def shutdown_request(self, request):
        self.owner._sockets.discard(request)
        super().shutdown_request(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionAbortedError
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.owner._answer(Received(self.path, headers, body, self.client_address[1]))
        try:
            self._send(response)
        except OSError:
            self.server.owner.hung_up.set()
            raise

    do_GET = do_POST

    def _send(self, response):
        self.close_connection = True
        if not all(map(self._take, response.before)):
            return
        self.send_response(response.status)
        headers = {"content-type": response.content_type, "transfer-encoding": "chunked", **response.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if all(map(self._take, response.steps)):
            self.wfile.write(b"0\r\n\r\n")
            self.close_connection = False

    def _take(self, step):
        """Carry out a step, and say whether to go on."""
        owner = self.server.owner
        if step is STALL:
            owner.stalled.set()
            select.select([self.connection], [], [])
            if not owner._closing.is_set():
                owner.hung_up.set()
        elif isinstance(step, int | float):
            owner._closing.wait(step)
        elif callable(step):
            step()
        elif step is not DROP and step:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(_bytes(step)), _bytes(step)))
        return step is not DROP and step is not STALL and not owner._closing.is_set()

    def log_message(self, *arguments):
        pass


def _bytes(step):
    return step.encode() if isinstance(step, str) else step


def plain(payload, status=200, headers=None):
    """One JSON document."""
    return Response(json.dumps(payload), status, "application/json", headers or {})


def error(status, message="It failed.", headers=None, **fields):
    return plain({"error": {"message": message, **fields}}, status, headers)


def sse(*payloads):
    """One event for each payload, which is an object or text such as "[DONE]"."""
    steps = []
    for payload in payloads:
        name = f"event: {payload['type']}\n" if isinstance(payload, dict) and "type" in payload else ""
        steps.append(f"{name}data: {payload if isinstance(payload, str) else json.dumps(payload)}\n\n")
    return Response(steps)


# In the replies below, `text` is a string or a list of deltas, `calls` holds (name, arguments) pairs with
# arguments as a dict or as raw text, and `usage` is (prompt tokens, completion tokens).


def _deltas(text):
    return [text] if text and isinstance(text, str) else list(text)


def _raw(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def chat_chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def chat(text="", calls=(), *, finish=None, usage=(10, 5)):
    """A Chat Completions stream."""
    events = [chat_chunk(content=delta) for delta in _deltas(text)]
    for index, (name, arguments) in enumerate(calls):
        opening = {"index": index, "id": f"call_{index}", "type": "function", "function": {"name": name}}
        events.append(chat_chunk(tool_calls=[opening]))
        events.append(chat_chunk(tool_calls=[{"index": index, "function": {"arguments": _raw(arguments)}}]))
    events.append(chat_chunk(finish or ("tool_calls" if calls else "stop")))
    if usage:
        events.append({"choices": [], "usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}})
    return sse(*events, "[DONE]")


def responses(text="", calls=(), *, finish=None, usage=(10, 5), items=()):
    """A Responses stream. `items` come first, and `finish` is the reason for an incomplete reply."""
    events = [{"type": "response.output_text.delta", "delta": delta} for delta in _deltas(text)]
    output = list(items)
    if text:
        content = [{"type": "output_text", "text": "".join(text)}]
        output.append({"type": "message", "id": "msg_0", "role": "assistant", "content": content})
    for index, (name, arguments) in enumerate(calls):
        call = {"id": f"fc_{index}", "call_id": f"call_{index}", "name": name, "arguments": _raw(arguments)}
        output.append({"type": "function_call", **call})
    events += [
        {"type": "response.output_item.done", "output_index": n, "item": item}
        for n, item in enumerate(output)
    ]
    status = "incomplete" if finish else "completed"
    response = {
        "status": status,
        "incomplete_details": finish and {"reason": finish},
        "output": output,
        "usage": {"input_tokens": usage[0], "output_tokens": usage[1]},
    }
    return sse(*events, {"type": f"response.{status}", "response": response})


def anthropic(text="", calls=(), *, finish=None, usage=(10, 5), blocks=()):
    """A Messages stream. `blocks` come first, each whole in its opening event."""
    content = [(block, []) for block in blocks]
    if text:
        content.append(
            ({"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in _deltas(text)])
        )
    for index, (name, arguments) in enumerate(calls):
        block = {"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": {}}
        content.append((block, [{"type": "input_json_delta", "partial_json": _raw(arguments)}]))
    events = [{"type": "message_start", "message": {"usage": {"input_tokens": usage[0]}}}]
    for index, (block, deltas) in enumerate(content):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": finish or ("tool_use" if calls else "end_turn")}
    events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage[1]}})
    return sse(*events, {"type": "message_stop"})


def gemini(text="", calls=(), *, finish=None, usage=(10, 5), parts=()):
    """A generateContent stream. `parts` come first."""
    parts = [*parts, *({"text": delta} for delta in _deltas(text))]
    parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls]
    events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    counters = {"promptTokenCount": usage[0], "candidatesTokenCount": usage[1]}
    return sse(*events, {"candidates": [{"finishReason": finish or "STOP"}], "usageMetadata": counters})


def ollama(text="", calls=(), *, finish=None, usage=(10, 5)):
    """An /api/chat stream."""
    messages = [{"content": delta} for delta in _deltas(text)]
    messages += [{"tool_calls": [{"function": {"name": name, "arguments": args}}]} for name, args in calls]
    lines = [{"message": {"role": "assistant", **message}, "done": False} for message in messages]
    counters = {"prompt_eval_count": usage[0], "eval_count": usage[1]}
    lines.append({"done": True, "done_reason": finish or "stop", **counters})
    return Response([json.dumps(line) + "\n" for line in lines], content_type="application/x-ndjson")


# For each protocol, the provider that speaks it and the maker of its replies.
PROTOCOLS = {
    "openai-chat": chat,
    "openai-responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "ollama": ollama,
}
