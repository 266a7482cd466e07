"""Signing in to a cloud with its vendor's own library, which is imported only when a request needs it.

The libraries find the user's credentials, and renew them before they expire.
"""

from __future__ import annotations

import contextlib
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar, cast

from nbagent.errors import AgentError, AuthError
from nbagent.models import keys
from nbagent.models.providers import SIGN_IN_SECRETS
from nbagent.optional import require
from nbagent.wording import first


class SignIn(ABC):
    """`proxy` and `ca_file` are for reaching the vendor's token service."""

    cloud: ClassVar[str]
    extra: ClassVar[str]
    # How a person signs in, and how the names of the variables that the library reads begin.
    how: ClassVar[str]
    prefixes: ClassVar[tuple[str, ...]]

    def __init__(self, proxy: str | None, ca_file: str | None) -> None:
        # Metadata services speak plain HTTP, and so are never asked through the proxy.
        self._proxies = {"https": proxy} if proxy else {}
        self._ca_file = ca_file
        self._lock = threading.Lock()
        self._start()

    @abstractmethod
    def _start(self) -> None: ...

    def _library(self, module: str) -> Any:
        return require(module, f"Signing in to {self.cloud}", self.extra)


class Azure(SignIn):
    cloud, extra, how = "Azure", "azure", "az login"
    prefixes = ("AZURE_",)

    def _start(self) -> None:
        self._identity = self._library("azure.identity")
        options = {"proxies": self._proxies, "connection_verify": self._ca_file}
        given = {name: value for name, value in options.items() if value}
        self._credential = self._identity.DefaultAzureCredential(**given)
        self._by_scope: dict[str, Callable[[], str]] = {}

    def token(self, scope: str) -> str:
        with self._lock:
            if scope not in self._by_scope:
                self._by_scope[scope] = self._identity.get_bearer_token_provider(self._credential, scope)
            token = self._by_scope[scope]()
        keys.remember_token(self.cloud, token)
        return token


class Aws(SignIn):
    cloud, extra, how = "AWS", "bedrock", "aws sso login or aws configure"
    prefixes = ("AWS_",)

    def _start(self) -> None:
        self._session = self._library("botocore.session").Session()
        if self._proxies:
            config = self._library("botocore.config").Config(proxies=self._proxies)
            self._session.set_default_client_config(config)
        if self._ca_file:
            self._session.set_config_variable("ca_bundle", self._ca_file)

    def region(self) -> str:
        """That of the user's profile, or an empty string."""
        return self._session.get_config_variable("region") or ""

    def signature(self, url: str, body: bytes, service: str, region: str) -> dict[str, str]:
        """The headers of a SigV4 signature."""
        with self._lock:
            found = self._session.get_credentials()
            if found is None:
                raise LookupError("no credentials were found")
            credentials = found.get_frozen_credentials()
        for secret in filter(None, (credentials.secret_key, credentials.token)):
            keys.remember_token(self.cloud, secret)
        request = self._library("botocore.awsrequest").AWSRequest("POST", url, data=body)
        self._library("botocore.auth").SigV4Auth(credentials, service, region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}


class Google(SignIn):
    cloud, extra, how = "Google Cloud", "vertex", "gcloud auth application-default login"
    prefixes = ("GOOGLE_", "CLOUDSDK_")

    def _start(self) -> None:
        auth, transport = self._library("google.auth"), self._library("google.auth.transport.requests")
        session = self._library("requests").Session()
        session.proxies, session.verify = self._proxies, self._ca_file or True
        self._request = transport.Request(session)
        self._credentials, project = auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
        self.project: str = project or ""

    def headers(self) -> dict[str, str]:
        with self._lock:
            if not self._credentials.valid:
                self._credentials.refresh(self._request)
            token = self._credentials.token
        keys.remember_token(self.cloud, token)
        headers = {"authorization": f"Bearer {token}"}
        if billed := self._credentials.quota_project_id:
            headers["x-goog-user-project"] = billed
        return headers


_Cloud = TypeVar("_Cloud", bound=SignIn)
# Each cloud's sign-in, with the settings and the variables that it was made under.
_current: dict[type[SignIn], tuple[object, SignIn]] = {}
_lock = threading.Lock()


@contextlib.contextmanager
def signed_in(cloud: type[_Cloud], proxy: str | None, ca_file: str | None) -> Iterator[_Cloud]:
    """The process's sign-in to that cloud. Whatever goes wrong in the block becomes an `AuthError`."""
    variables = {name: os.environ.get(name) for name in list(os.environ) if name.startswith(cloud.prefixes)}
    circumstances = proxy, ca_file, variables
    secrets = (*SIGN_IN_SECRETS, "AWS_ACCESS_KEY_ID")
    keys.signed_in_with.update(name for name in secrets if name.startswith(cloud.prefixes))
    try:
        with _lock:
            current = _current.get(cloud)
            if current is None or current[0] != circumstances:
                current = _current[cloud] = circumstances, cloud(proxy, ca_file)
        yield cast(_Cloud, current[1])
    except AgentError:
        raise
    except ImportError as error:
        raise AuthError(f"{error}.") from None
    except Exception as error:  # Each library has errors of its own, and lets those of others through.
        forget(cloud)
        reason = first(keys.redact(" ".join(str(error).split())), 1500).rstrip(".")
        raise AuthError(f"Signing in to {cloud.cloud} failed: {reason}. Run {cloud.how}.") from None


def forget(cloud: type[SignIn]) -> None:
    """Look for credentials again at the next request, since the user may have signed in anew."""
    _current.pop(cloud, None)


def _forget_parent() -> None:
    """A forked child must not talk over its parent's sockets."""
    global _lock
    _lock = threading.Lock()
    _current.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
