"""Sockets: kept, bounded by the deadline, woken, closed, and secured."""

import gzip
import itertools
import os
import random
import signal
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
import trustme

from nbagent import Agent, errors
from nbagent.models.catalog import resolve
from nbagent.models.deadline import Cancelled, Deadline, Expired
from nbagent.models.http import connections
from tests.support import server as wire
from tests.support.requests import reply, request
from tests.support.server import DROP, PROTOCOLS, STALL, Response, Server

HI = wire.chat("Hi")
STALLS = {"before the headers": Response(before=(STALL,)), "in the body": HI.until(1, STALL)}
stalls = pytest.mark.parametrize("stall", STALLS.values(), ids=STALLS)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def tls(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


def ask(server, fields=None, **options):
    return list(resolve("openai-chat:m", base_url=server.url, **options).stream(request(**fields or {})))[-1]


@pytest.mark.parametrize(("provider", "make"), PROTOCOLS.items())
def test_agents_share_one_kept_connection(provider, make, monkeypatch):
    monkeypatch.setattr("nbagent.models.http.transfer._DRAIN_SECONDS", 30)  # however busy the machine is
    with Server(default=make("Hi")) as server:
        for _ in range(3):
            Agent(f"{provider}:m", base_url=server.url).run("Hi.")
    assert len({sent.port for sent in server.requests}) == 1


def test_a_server_that_lingers_after_its_last_event_is_not_waited_for():
    with Server(HI.until(99, STALL)) as server:
        assert ask(server).message.text == "Hi"
        assert server.hung_up.wait(30)


@pytest.mark.parametrize("secure", [False, True])
def test_a_fast_trickle_that_is_read_in_batches_loses_nothing(secure, tls):
    words = [f"{number} " for number in range(300)]
    trickle = Response([step for chunk in wire.chat(words).steps for step in (chunk, 0.001)])
    with Server(trickle, tls=tls if secure else None) as server:
        assert ask(server, verify=False).message.text == "".join(words)


def test_a_compressed_reply_is_read():
    assert (
        reply(
            "openai-chat:m", Response(gzip.compress(HI.data), headers={"content-encoding": "gzip"})
        ).message.text
        == "Hi"
    )


@stalls
def test_silence_beyond_the_request_timeout_is_a_connection_error(stall):
    with Server(stall) as server, pytest.raises(errors.ProviderConnectionError, match="request_timeout"):
        ask(server, {"timeout": 0.05})


@pytest.mark.parametrize("response", [*STALLS.values(), Response([": still here\n\n", 0.01] * 30_000)])
def test_the_deadline_ends_a_stall_or_a_trickle(response):
    with Server(response) as server, pytest.raises(Expired):
        ask(server, {"deadline": Deadline(0.1)})


def test_each_read_is_bounded_by_the_time_left_then():
    deadline = Deadline(1000)
    with Server(STALLS["in the body"]) as server:
        stream = resolve("openai-chat:m", base_url=server.url).stream(request(deadline=deadline))
        next(stream)
        deadline.extend(0.05 - deadline.remaining())
        with pytest.raises(Expired):
            next(stream)


@stalls
@pytest.mark.parametrize("connection", ["new", "kept", "kept TLS", "the user's client"])
def test_cancelling_wakes_a_read_on_another_thread(stall, connection, tls):
    deadline = Deadline()
    with (
        ThreadPoolExecutor(1) as pool,
        httpx.Client() as client,
        Server(tls=tls if "TLS" in connection else None) as server,
    ):
        options = {"http_client": client} if "client" in connection else {"verify": False}
        if "kept" in connection:
            server.add(HI)
            ask(server, **options)
        server.add(stall)
        reading = pool.submit(ask, server, {"deadline": deadline}, **options)
        assert server.stalled.wait(30)
        deadline.cancel()
        assert isinstance(reading.exception(30), Cancelled)
        assert server.hung_up.wait(30)


def test_closing_the_stream_closes_its_connection():
    with Server(STALLS["in the body"]) as server:
        stream = resolve("openai-chat:m", base_url=server.url).stream(request())
        next(stream)
        stream.close()
        assert server.hung_up.wait(30)


@stalls
@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_an_interrupt_closes_the_connection_and_the_next_request_works(stall):
    def interrupt():
        server.stalled.wait(30)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with Server(stall, HI) as server, ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyboardInterrupt):
            pool.submit(interrupt)
            ask(server)
        assert server.hung_up.wait(30)
        assert ask(server).message.text == "Hi"


def test_an_interrupt_at_any_return_inside_the_http_library_hangs_nothing():
    def interrupt_at(target):
        returns = itertools.count()

        def profile(frame, event, _):
            if event == "c_return" and "httpcore" in frame.f_code.co_filename and next(returns) == target:
                raise KeyboardInterrupt

        return profile

    with Server(default=HI) as server:
        for target in itertools.count():
            assert ask(server).message.text == "Hi"
            try:
                sys.setprofile(interrupt_at(target))
                ask(server)
                break
            except KeyboardInterrupt:
                pass
            finally:
                sys.setprofile(None)
    assert target > 50


def test_faults_leave_no_thread_or_socket_behind():
    connections.close_idle()
    rng, process = random.Random(0), psutil.Process()
    threads, sockets = set(threading.enumerate()), {found.fd for found in process.net_connections()}
    faults = [
        HI,
        HI.until(1, DROP),
        HI.until(1, STALL),
        HI.until(1, "data: {!\n\n"),
        wire.error(500),
        Response(before=(DROP,)),
    ]
    kept = []  # as a notebook keeps its last traceback, so that nothing is closed by being collected
    with Server(default=lambda _: rng.choice(faults)) as server:
        for _ in range(100):
            try:
                ask(server, {"timeout": 0.02})
            except errors.ProviderError as error:
                kept.append(error)
    connections.close_idle()
    for thread in set(threading.enumerate()) - threads:
        thread.join(30)
    assert len(kept) > 50 and set(threading.enumerate()) <= threads
    assert {found.fd for found in process.net_connections()} <= sockets


def test_a_server_that_is_not_listening_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(errors.ProviderConnectionError, match=f"Cannot reach {url}"):
            list(resolve("ollama:m", base_url=url).stream(request()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_ca_file_that_was_wrong_is_read_again(authority, tls, tmp_path, encoding):
    pem = tmp_path / "ca.pem"
    trustme.CA().cert_pem.write_to_path(pem)
    with Server(default=HI, tls=tls) as server:
        with pytest.raises(errors.ProviderConnectionError, match="not trusted"):
            ask(server, verify=pem)
        pem.write_text("# Société\n" + authority.cert_pem.bytes().decode(), encoding)
        assert ask(server, verify=pem).message.text == "Hi"


@pytest.mark.parametrize("option", ["proxy", "base_url"])
@pytest.mark.parametrize(
    "url", ["http://me:sesame/sesame@h:1", "http://me:sesame#sesame@h:1", "me:sesame/1@h", "h/v1?key=sesame"]
)
def test_a_url_that_cannot_be_read_is_quoted_without_its_password(option, url):
    with pytest.raises(errors.ConfigError, match="must be a URL") as caught:
        resolve("vllm:m", **{option: url})
    assert "sesame" not in str(caught.value) and ("%2F" in str(caught.value)) == ("@" in url)


def test_a_proxy_that_wants_a_login_says_how_to_give_one():
    with Server(wire.error(407)) as proxy, pytest.raises(errors.ProviderError, match="USER:PASSWORD@"):
        ask(proxy, proxy=proxy.url)


def test_an_unknown_ca_is_refused_until_it_is_given(authority, tls, tmp_path):
    pem = tmp_path / "ca.pem"
    pem.write_bytes(b"\xef\xbb\xbf" + authority.cert_pem.bytes().replace(b"\n", b"\r\n"))
    context = ssl.create_default_context()
    authority.configure_trust(context)
    with Server(default=HI, tls=tls) as server:
        for verify in (pem, str(pem), context, False):
            assert ask(server, verify=verify).message.text == "Hi"
        with pytest.raises(errors.ProviderConnectionError, match="verify=") as caught:
            ask(server)
        assert not caught.value.retryable
        (tmp_path / "empty.pem").touch()
        for unusable in ("missing.pem", "empty.pem"):
            with pytest.raises(errors.ConfigError, match=unusable):
                ask(server, verify=tmp_path / unusable)


def test_a_given_proxy_carries_the_request():
    with Server() as server, Server(HI) as proxy:
        ask(server, proxy=proxy.url.replace("//", "//me:word@"), headers={"X-Team": "a"})
    (sent,) = proxy.requests
    assert sent.path == f"{server.url}/chat/completions" and not server.requests
    assert "proxy-authorization" in sent.headers and sent.headers["x-team"] == "a"


def test_the_environments_proxy_is_chosen_except_for_this_machine_and_no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", "inside.test")
    hosts = ["model.test", "a.inside.test", "localhost", "127.0.0.1"]
    chosen = [connections.environment_proxy(httpx.URL(f"https://{host}")) for host in hosts]
    assert chosen == ["http://proxy.test:3128", None, None, None]


def test_the_users_client_is_used_left_open_and_follows_no_redirect():
    moved = Response("", 307, headers={"location": "/moved"})
    with (
        Server(HI, HI, moved) as server,
        httpx.Client(headers={"x-own": "1"}, follow_redirects=True) as client,
    ):
        ask(server, http_client=client)
        assert client.post(server.url).content == HI.data
        with pytest.raises(errors.ProviderError, match="redirects"):
            ask(server, http_client=client)
    assert [sent.headers["x-own"] for sent in server.requests] == ["1"] * 3
    with pytest.raises(errors.ConfigError, match="closed"):
        ask(server, http_client=client)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_first_request_loads_little_and_a_forked_child_has_its_own_connection():
    program = """
import os, ssl, sys
ssl.SSLContext.load_verify_locations = None
from nbagent.messages import Message
from nbagent.models.base import Request
from nbagent.models.catalog import resolve
model = resolve("openai-chat:m", base_url=sys.argv[1])
assert not {"httpx", "pydantic_core"} & set(sys.modules)
ask = lambda: list(model.stream(Request([Message.user("Hi.")])))
ask()
assert not {"pydantic", "genai_prices", "nbagent.models.codecs.gemini"} & set(sys.modules)
if os.fork() == 0:
    ask()
    os._exit(0)
os.wait()
ask()
sys.argv[1:] = ["--help"]
import httpx
httpx.main()
"""
    with Server(default=HI) as server:
        done = subprocess.run([sys.executable, "-c", program, server.url], capture_output=True, text=True)
    assert (done.stderr, len(server.requests)) == ("", 3) and "httpx" in done.stdout.lower()
    assert server.requests[1].port not in (server.requests[0].port, server.requests[2].port)
