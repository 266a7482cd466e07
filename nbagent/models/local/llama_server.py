"""llama.cpp's server, as a child process. It listens on loopback, and answers only to the task's key."""

from __future__ import annotations

import threading

import xllamacpp

from nbagent.models.local import child

# It looks for a closed connection between batches, so a small one lets the reading of a prompt be stopped.
_BATCH_TOKENS = 256
# Other conversations' prompts are kept up to this size, so that going back to one does not read it again.
_CACHE_MIB = 256


def main() -> None:
    task = child.begin()
    params = xllamacpp.CommonParams()
    params.model.path = task["path"]
    params.model_alias = {"local"}
    params.api_keys = [task["key"]]
    params.chat_template = task["template"]
    params.n_ctx = task["context"]
    params.n_batch = params.n_ubatch = _BATCH_TOKENS
    params.cache_ram_mib = _CACHE_MIB
    params.sampling.temp = 0.0  # A temperature in the weights' file takes its place.
    params.verbosity = 1  # Errors only, and those go to a file.
    params.ui = params.endpoint_slots = params.prefill_assistant = params.warmup = False
    server = xllamacpp.Server(params)
    child.report({"address": server.listening_address})
    threading.Event().wait()


if __name__ == "__main__":
    main()
