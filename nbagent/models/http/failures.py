"""From whatever a provider says went wrong, under any status, to a typed error."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from typing import NamedTuple

from nbagent.errors import (
    AuthError,
    BadReplyError,
    ContextOverflowError,
    ProviderError,
    QuotaError,
    RateLimitError,
    RefusalError,
)
from nbagent.messages import Json
from nbagent.models.keys import redact
from nbagent.wording import first

_LONGEST_QUOTE = 1500

# An error inside a reply with status 200 may have only a name. This is the status that it stands for.
_STATUSES = {
    "invalid_request_error": 400,
    "invalid_argument": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "unauthenticated": 401,
    "billing_error": 402,
    "permission_error": 403,
    "permission_denied": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "resource_exhausted": 429,
    "overloaded_error": 529,
}
_NO_CREDIT = (
    "insufficient[_ ](user_)?(quota|balance|credit|funds)|credit_balance_exhausted|credit balance is too low"
    "|billing.hard.limit|billing_not_active|(spend(ing)?|usage).limit.(has been )?(exceeded|reached)"
    "|(reached|exceeded) (your|its|the) (\\w+ ){0,3}(usage|spend(ing)?) (limit|cap)|key limit exceeded"
    "|budget.(has been )?exceeded|exceeded.?budget|out of credits|used all available credits"
    "|quotaid: \\S*perday"
)
_OVERFLOW = (
    "context_length_exceeded|exceed_context_size_error|context (length|window|size|limit)"
    "|(prompt|input|messages?|conversation)( is| are|_)? ?too.(long|large)|too.many.(prompt|input).tokens"
    "|reduce the length of the (messages|prompt)|input token count|number of tokens allowed"
    "|exceeds the available context|maximum (prompt|input|model|sequence) length|max_model_len|max_seq_len"
    "|(prompt|input) (length|tokens?).{0,40} exceed|exceeded model token limit|model_max_prompt_tokens"
    "|inputs. tokens \\+ .max_new_tokens|range of input length|too many tokens"
)
_BAD_KEY = "api_key_invalid|api key not valid|api key expired|incorrect api key|expiredtoken"
_BAD_CALL = "tool_use_failed|error parsing tool call|output_parse_failed|json_validate_failed"
_BLOCKED = "content_filter|content_policy_violation|requires moderation|flagged as|was flagged"
_ADVICE = {
    "does not support tools|enable-auto-tool-choice|requires --jinja|endpoints found that support tool": (
        "Choose a model with tool calling, or pass text_tools=True to describe the tools in the prompt."
    ),
    "does not support thinking": "Leave reasoning_effort out for this model.",
    "use /v1/responses": "Name the model as openai-responses:MODEL.",
}


class Advice(NamedTuple):
    """What to tell the person when the key is refused, and when the model is not found."""

    key: str
    missing: str


class Complaint(NamedTuple):
    """What a server said. `clues` has every field of its error, as `name: value` in lower case."""

    status: int | None
    message: str
    clues: str


def complaint_in(payload: object, status: int | None) -> Complaint:
    """Read an error's body, parsed or as text. `status` is `None` for one that came inside a 200."""
    error = _unwrap(payload)
    message = _message(error)
    clues = " ".join(f"{name}: {value}" for name, value in _leaves(dict(error, message=message)))
    return Complaint(status or _status(error), message, clues.lower())


def classify(complaint: Complaint, advice: Advice, headers: Mapping[str, str]) -> ProviderError:
    status, message, clues = complaint
    wait = _retry_after(headers, clues)
    kind, retryable, way_out = _diagnose(status, clues, headers, advice)
    if kind is not QuotaError and headers.get("x-should-retry") in ("true", "false"):
        retryable = headers["x-should-retry"] == "true"
    if retryable and wait:
        way_out = f"It asks for a wait of {wait:g} s. {way_out}"

    quote = first(redact(message or "no message"), _LONGEST_QUOTE)
    stop = "" if quote.endswith((".", "!", "?", "…")) else "."
    label = f"Error {status}" if status else "Error"
    text = f"{label}: {quote}{stop} {way_out}".rstrip()
    return kind(text, status=status, retryable=retryable, retry_after=wait)


def _diagnose(
    status: int | None, clues: str, headers: Mapping[str, str], advice: Advice
) -> tuple[type[ProviderError], bool, str]:
    if status == 402 or re.search(_NO_CREDIT, clues):
        return QuotaError, False, "The account has no credit or quota left: add some, or use another model."
    if status == 429:
        allowance = headers.get("x-ratelimit-limit-tokens-minute")
        untouched = allowance and allowance == headers.get("x-ratelimit-remaining-tokens-minute")
        if untouched or "request too large" in clues:
            way_out = "The request is larger than a whole minute's allowance: set max_chars."
            return RateLimitError, False, way_out
        return RateLimitError, True, "Try again later, or pace requests with a RateLimiter."
    if re.search(_BAD_CALL, clues):
        return BadReplyError, True, "The model wrote a malformed reply: ask again, or use another model."
    if re.search(_BLOCKED, clues):
        return RefusalError, False, "A safety filter blocked this: rephrase it."
    if status in (401, 403) or re.search(_BAD_KEY, clues):
        return AuthError, False, advice.key
    if status == 413 or re.search(_OVERFLOW, clues):
        way_out = "Shorten the prompt, set max_chars, or use a model with a larger window."
        return ContextOverflowError, False, way_out
    for pattern, way_out in _ADVICE.items():
        if re.search(pattern, clues):
            return ProviderError, False, way_out
    if status == 407:
        return ProviderError, False, "The proxy wants a login: give it as http://USER:PASSWORD@HOST:PORT."
    if status == 404:
        return ProviderError, False, advice.missing
    if status and 300 <= status < 400:
        target = redact(headers.get("location", "another address"))
        return ProviderError, False, f"The server redirects to {target}. Set base_url to the right address."
    if status is None or status in (408, 409) or (status >= 500 and status != 501):
        return ProviderError, True, "The server failed: try again later."
    return ProviderError, False, ""


def _unwrap(payload: object) -> Json:
    if isinstance(payload, list) and payload:
        payload = payload[0]
    if isinstance(payload, dict):
        payload = payload.get("error") or payload
    return payload if isinstance(payload, dict) else {"message": payload}


def _message(error: Json) -> str:
    said = (error.get(field) for field in ("message", "Message", "detail", "code", "type"))
    message = str(next(filter(None, said), ""))
    if not message and "message" not in error and error:
        message = str(error)
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):
        message += f" ({metadata['raw']})"  # OpenRouter keeps the upstream provider's words here
    return message.strip()


def _status(error: Json) -> int | None:
    labels = [str(error.get(field)).lower() for field in ("status_code", "code", "status", "type")]
    numbers = (int(label) for label in labels if re.fullmatch("[45][0-9][0-9]", label))
    return next(numbers, None) or next((_STATUSES[label] for label in labels if label in _STATUSES), None)


def _leaves(value: object, name: str = "") -> list[tuple[str, str]]:
    """The error's scalar fields, without those that echo the model's or the person's own words."""
    if name in ("failed_generation", "input", "flagged_input"):
        return []
    if isinstance(value, dict):
        return [leaf for key, item in value.items() for leaf in _leaves(item, key)]
    if isinstance(value, list):
        return [leaf for item in value[:20] for leaf in _leaves(item, name)]
    return [(name, str(value)[:_LONGEST_QUOTE])]


def _retry_after(headers: Mapping[str, str], clues: str) -> float | None:
    delay = re.search(r"retrydelay: ([\d.]+)s", clues)
    sources = (headers.get("retry-after-ms"), 1000), (headers.get("retry-after"), 1), (delay and delay[1], 1)
    for text, per_second in sources:
        if text and (seconds := _seconds(text)) is not None:
            return seconds / per_second
    return None


def _seconds(text: str) -> float | None:
    """A wait given as a number or as an HTTP date."""
    from email.utils import mktime_tz, parsedate_tz

    try:
        if date := parsedate_tz(text):
            return max(0.0, round(mktime_tz(date) - time.time(), 1))
        return float(text) if 0 <= float(text) < math.inf else None
    except (ValueError, OverflowError):
        return None
