"""The kernel's lasting settings, as traitlets, so that `%config` and `ipython_config.py` work."""

from __future__ import annotations

import typing

from traitlets import Any, Bool, Dict, Float, Int, TraitError, Unicode
from traitlets.config import Configurable

from nbagent.errors import ConfigError
from nbagent.run.approvals import check_policy


def _optional(kind: typing.Any, help: str) -> typing.Any:
    return kind(None, allow_none=True, help=help).tag(config=True)


class _Policy(Dict):
    def validate(self, obj: typing.Any, value: typing.Any) -> typing.Any:
        policy = super().validate(obj, {"*": value} if isinstance(value, str) else value)
        try:
            check_policy(policy)
        except ConfigError as error:
            raise TraitError(str(error)) from None
        return policy


class NBAgent(Configurable):
    """Settings for `%%agent`. Each means what it means on `nbagent.Agent`."""

    model = _optional(Any, "provider:model, or the name of a variable that holds a model or an Agent.")
    base_url = _optional(Unicode, "The server of that model.")
    system = _optional(Unicode, "The system prompt.")
    max_turns = Int(20, min=1, help="The most model round trips in one run.").tag(config=True)
    timeout = _optional(Float, "Seconds for one run.")
    request_timeout = _optional(Float, "Seconds of silence from the server to put up with.")
    max_retries = Int(2, min=0, help="The most repeats of one request.").tag(config=True)
    max_tokens = _optional(Int, "The most tokens in one reply.")
    temperature = _optional(Float, "The sampling temperature.")
    reasoning_effort = _optional(Unicode, "How hard a reasoning model thinks, such as low or high.")
    max_messages = _optional(Int, "The most messages in one request.")
    max_chars = _optional(Int, "The most characters in one request.")
    max_result_chars = _optional(Int, "The most characters of one tool result that the model gets.")
    summarizer = _optional(Any, "A model's name, or a Summarizer, for what no longer fits.")
    max_cost = _optional(Float, "US dollars for one run.")
    max_total_tokens = _optional(Int, "Tokens for one run.")
    kernel_max_cost = _optional(Float, "US dollars for all runs in this kernel.")
    kernel_max_total_tokens = _optional(Int, "Tokens for all runs in this kernel.")
    approve = _Policy(help="allow, ask or deny: for all tools, or by tool name or pattern.").tag(config=True)
    text_tools = Bool(False, help="Describe the tools in the prompt.").tag(config=True)
    window = _optional(Int, "The model's context window, in tokens.")
    wait = Bool(True, help="Ask for approvals with input(). If False, the run is left pending.").tag(
        config=True
    )
    schemas_only = Bool(False, help="Send shapes and types of objects, and no cell values.").tag(config=True)
    private = Bool(False, help="Keep content out of traces, logs, recordings and autosaves.").tag(config=True)


# The traits that go to `Agent` as they are.
PLAIN = (
    "system",
    "max_turns",
    "timeout",
    "request_timeout",
    "max_retries",
    "max_tokens",
    "temperature",
    "reasoning_effort",
    "max_messages",
    "max_chars",
    "max_result_chars",
    "max_cost",
    "max_total_tokens",
    "approve",
    "text_tools",
    "window",
)
