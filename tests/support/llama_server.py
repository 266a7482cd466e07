"""A real `llama-server` on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time

import httpx

from tests.support.needs import missing


def program():
    """The path of `llama-server`. Skips the test where there is none."""
    return shutil.which(os.environ.get("NBAGENT_TEST_LLAMA_SERVER") or "llama-server") or missing(
        "llama-server is not installed: put it on PATH, or set NBAGENT_TEST_LLAMA_SERVER to its path"
    )


@contextlib.contextmanager
def serve(file, *options):
    """Run it on this GGUF file, and give its URL and its process id."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [program(), "--model", file, "--host", "127.0.0.1", "--port", str(port), *options]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            end = time.monotonic() + 120
            while not _is_ready(url):
                if server.poll() is not None or time.monotonic() > end:
                    log.seek(0)
                    raise RuntimeError(f"llama-server did not start:\n{log.read().decode()[-2000:]}")
                time.sleep(0.1)
            yield url, server.pid
        finally:
            server.kill()


def _is_ready(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.HTTPError:
        return False
