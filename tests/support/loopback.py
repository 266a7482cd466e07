"""A guard for tests that use the clouds' sign-in libraries or SDKs, which reach out unless told not to."""

import contextlib
import ipaddress
import sys

_blocked = None


def _is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def forbidden(event, arguments):
    """What an audit event is aimed at, if that is another machine or a vendor's command-line tool."""
    if event in ("socket.connect", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    elif event == "subprocess.Popen":
        words = {word.rpartition("/")[2] for each in arguments[1] for word in str(each).split()}
        return next(iter(words & {"az", "azd", "aws", "gcloud", "pwsh"}), None)
    else:
        return None
    return None if host is None or _is_loopback(host) else host


def _audit(event, arguments):
    if _blocked is not None and (target := forbidden(event, arguments)):
        _blocked.append(target)
        raise RuntimeError(f"A test may not reach {target}.")


sys.addaudithook(_audit)


@contextlib.contextmanager
def only_loopback():
    """Stops each attempt before it is made, and fails at the end, since libraries swallow errors."""
    global _blocked
    _blocked = attempts = []
    try:
        yield
    finally:
        _blocked = None
    assert not attempts, f"The test tried to reach {attempts}."
