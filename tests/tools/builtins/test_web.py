"""Every connection here goes to a loopback server that the test started."""

import contextlib
import gzip
import socket
import ssl
import threading
import time
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from nbagent.tools.builtins import fetch
from nbagent.tools.builtins.web import is_public
from tests.support.tool_use import use
from tests.support.tools import called

PRIVATE = """
127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.1 100.64.0.1 224.0.0.1 255.255.255.255 192.0.0.100
:: ::1 fe80::1%lo fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.hosts.append(self.headers["Host"])
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(OSError):
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    def log_message(self, *args):
        pass


@pytest.fixture
def serve():
    servers = []

    def serve(body=b"hello", headers=None, status=200, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.pages, server.hosts = {"/": (status, headers or {}, body)}, []
        server.place = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def get(server, start=0, **options):
    tool = fetch(allow_private=[server.place], approve=False, **options)
    return use(tool, "fetch", url=f"http://{server.place}/", start=start)


@pytest.mark.parametrize("address", PRIVATE.split())
def test_addresses_off_the_public_internet_are_classed_as_private(address):
    assert not is_public(address)


@pytest.mark.parametrize(
    "address", ["11.0.0.1", "172.32.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1"]
)
def test_other_addresses_are_classed_as_public(address):
    assert is_public(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
def test_a_private_address_is_refused_without_a_request(serve, host):
    server = serve()
    record = use(fetch(approve=False), "fetch", url=f"http://{host}:{server.server_port}/")
    assert record.is_error
    assert "is a private address" in record.output
    assert server.hosts == []


def test_a_redirect_is_followed_but_checked_like_the_first_address(serve):
    other = serve()
    server = serve(status=302, headers={"Location": "/next"})
    server.pages["/next"] = (307, {"Location": f"http://{other.place}/"}, b"")
    assert "is a private address" in get(server).output
    assert other.hosts == []
    assert (
        use(fetch(allow_private="127.0.0.1", approve=False), "fetch", url=f"http://{server.place}").output
        == "hello"
    )


def test_endless_redirects_and_other_schemes_are_refused(serve, tmp_path):
    assert "more than 5 times" in get(serve(status=302, headers={"Location": "/"})).output
    assert "not an http" in get(serve(status=302, headers={"Location": tmp_path.as_uri()})).output


def test_a_name_is_looked_up_once_and_its_certificate_checked(serve, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("site.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    server, looked_up, real = serve(tls=tls), [], socket.getaddrinfo

    def resolver(host, *args, **options):
        looked_up.append(host)
        return real("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    tool, port = fetch(allow_private=True, approve=False), server.server_port
    assert use(tool, "fetch", url=f"https://site.test:{port}/").output == "hello"
    assert (looked_up, server.hosts) == (["site.test"], [f"site.test:{port}"])
    assert "certificate" in use(tool, "fetch", url=f"https://other.test:{port}/").output


def test_a_proxy_in_the_environment_is_not_used(serve, monkeypatch):
    proxy = serve()
    for name, value in {"http_proxy": f"http://{proxy.place}", "no_proxy": "", "NO_PROXY": ""}.items():
        monkeypatch.setenv(name, value)
    assert get(serve()).output == "hello"
    assert proxy.hosts == []


def test_an_endless_body_is_cut_at_the_size_limit(serve):
    server = serve(iter(lambda: b"x" * 1000, None))
    assert get(server, max_bytes=50).output == "x" * 50 + "\n… [cut at the limit of 50 bytes]"


def test_the_size_limit_counts_unpacked_bytes_and_bounds_memory(serve):
    server = serve(gzip.compress(b"x" * 50_000_000), {"Content-Encoding": "gzip"})
    get(serve())
    tracemalloc.start()
    output = get(server, max_bytes=50).output
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert output.startswith("x" * 50 + "\n… [cut")
    assert peak < 5_000_000


def test_a_trickle_is_stopped_by_the_time_limit(serve):
    server = serve(iter(lambda: time.sleep(0.05) or b"x", None))
    assert "did not arrive within 0.5 s" in get(server, timeout=0.5).output


def test_html_becomes_text_with_links(serve):
    html = (
        '<meta charset="latin-1"><style>p {}</style><h1>Café</h1><script>var a = "<p>";</script>\n'
        '<p>See\n  <a href="/more">this &amp; that</a>.</p><ul><li>one<li>two</ul><pre>if a:\n  b</pre>'
    )
    server = serve(html.encode("latin-1"), {"Content-Type": "text/html"})
    assert (
        get(server).output
        == f"# Café\nSee this & that (http://{server.place}/more).\n- one\n- two\nif a:\n  b"
    )


def test_a_long_page_says_where_to_read_on(serve):
    server = serve(b"a" * 12_000 + b"end")
    assert get(server).output.endswith("start=12000.]")
    assert get(server, start=12_000).output == "end"


def test_pictures_other_files_and_http_errors_are_told_apart(serve):
    assert len(get(serve(b"\x89PNG\r\n\x1a\n\0")).images) == 1
    assert "not text" in get(serve(b"PK\0\0", {"Content-Type": "application/zip"})).output
    missing = get(serve(b"No such page", status=404))
    assert missing.is_error
    assert missing.output.endswith("HTTP 404 Not Found\nNo such page")


def test_the_time_limit_covers_reading_the_page(serve):
    server = serve(b"<b>a" * 10_000_000, {"Content-Type": "text/html"})
    tool = fetch(timeout=3, max_bytes=10**8, allow_private=True, approve=False)
    assert called(tool, url=f"http://{server.place}/").output == "The page could not be read within 3 s."
