"""The llama.cpp process of one weights file. It is started when needed, and again after a crash."""

from __future__ import annotations

import os
import signal
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbagent.errors import ModelUnavailableError
from nbagent.models.deadline import Deadline
from nbagent.models.local.child import Child, Ended

# Memory for the whole context is taken at the start, so it begins at this many tokens and grows on demand.
FIRST_CONTEXT = 8192
# Threads that spin while they wait are three times slower as soon as anything else uses a core.
_ENVIRONMENT = {"GOMP_SPINCOUNT": "1000"}
_TO_TRY = "Close other programs, shorten the conversation, or choose smaller weights."


class NotLoadable(ModelUnavailableError):
    """llama.cpp said that it cannot read these weights."""


@dataclass(frozen=True, slots=True)
class Running:
    """`context` is how many tokens it has room for, and `trained` how many the weights can take."""

    child: Child
    address: str
    key: str
    context: int
    trained: int
    has_native_calls: bool


class LlamaProcess:
    """`template` takes the place of the file's own chat template, unless it is empty."""

    def __init__(self, path: Path, template: str) -> None:
        self._path = path
        self._template = template
        self._starting = threading.Lock()
        self._running: Running | None = None

    def running(self, deadline: Deadline, tokens: int = 0) -> Running:
        """The process, with room for this many tokens if the weights can take them."""
        while not self._starting.acquire(timeout=0.05):
            deadline.check()
        try:
            old, context = self._running, FIRST_CONTEXT
            if old and not old.child.ending():
                if old.context >= min(tokens, old.trained):
                    return old
                context = min(1 << (tokens - 1).bit_length(), old.trained)
            self._running = None
            if old:
                old.child.stop()
            self._running = self._start(context, deadline)
            return self._running
        finally:
            self._starting.release()

    def _start(self, context: int, deadline: Deadline) -> Running:
        import httpx

        key = os.urandom(16).hex()
        task = {"path": str(self._path), "key": key, "template": self._template, "context": context}
        child = Child("nbagent.models.local.llama_server", task, _ENVIRONMENT)
        try:
            address = child.wait(deadline)["address"]
            signed = {"authorization": f"Bearer {key}"}
            with httpx.Client(headers=signed, trust_env=False, verify=False, timeout=60) as client:
                properties, models = (client.get(address + path).json() for path in ("/props", "/v1/models"))
        except Ended as ended:
            if ended.status < 0 or "alloc" in str(ended):
                raise ModelUnavailableError(f"While loading {self._path.name}, {crash(ended)}") from None
            raise NotLoadable(f"llama.cpp could not load {self._path}: {ended}") from None
        except BaseException:
            child.stop()
            raise
        abilities: dict[str, Any] = properties["chat_template_caps"]
        trained = models["data"][0]["meta"]["n_ctx_train"]
        is_native = abilities["supports_tools"] and abilities["supports_tool_calls"]
        return Running(child, address, key, min(context, trained), trained, is_native)


def crash(ended: Ended) -> str:
    """What happened and what to try, as the end of a sentence."""
    if ended.status == -getattr(signal, "SIGKILL", 9) or "alloc" in str(ended):
        return f"the model's process was ended, most likely for lack of memory. {_TO_TRY}"
    cause = (signal.strsignal(-ended.status) if ended.status < 0 else "") or f"status {ended.status}"
    said = f" It said: {str(ended).rstrip('.')}." if str(ended) else ""
    return f"the model's process crashed ({cause}).{said} If that happens again, choose other weights."
