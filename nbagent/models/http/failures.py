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
    "insufficient_quota|billing_hard_limit_reached|credit_balance_exhausted|spend_limit_(exceeded|reached)"
    "|organization_usage_limit_exceeded|credit balance is too low|quotaid: \\S*perday"
)
_OVERFLOW = (
    "context_length_exceeded|exceed_context_size_error|prompt_too_long|context (length|window|size)"
    "|(prompt|input) is too long|reduce the length of the messages|input token count|number of tokens allowed"
    "|exceeds the available context|exceed context limit|prompt too long"
)
_BAD_KEY = "api_key_invalid|api key not valid|api key expired"
_BAD_CALL = "tool_use_failed|error parsing tool call|output_parse_failed|json_validate_failed"
_BLOCKED = "content_filter|content_policy_violation|requires moderation|flagged as|was flagged"
_BLIND = (
    "(not|n't) support (image|vision|multimodal)|image input is not supported|data required for image input"
    "|no endpoints found that support image|not a multimodal model|image_url is only supported"
    "|unknown variant .image_url"
)
_NO_PDF = (
    r"\bpdf|input_file|file_data|document_url|unknown variant .file|(type|value|tag):? .(file|document)\b"
)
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


class CannotSeeError(ProviderError):
    """The server refused the request because the model takes no pictures."""


class CannotReadPdfError(ProviderError):
    """The server refused the request because of a PDF in it."""


def classify(
    payload: object,
    advice: Advice,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    sent_pdf: bool = False,
) -> ProviderError:
    """The error for a body, parsed or as text. Leave `status` out for an error that came inside a 200."""
    headers = headers or {}
    error = _unwrap(payload)
    message = _message(error)
    facts = dict(error, message=message)
    status = status or _status(error)
    clues = " ".join(f"{name}: {value}" for name, value in _leaves(facts)).lower()
    wait = _retry_after(headers, clues)

    kind, retryable, way_out = _diagnose(status, clues, headers, advice)
    if sent_pdf and kind is ProviderError and status in (400, 415, 422) and re.search(_NO_PDF, clues):
        kind, way_out = CannotReadPdfError, "PDFs go as text to this model from now on."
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
    if re.search(_BLIND, clues):
        return CannotSeeError, False, "Pictures are left out for this model from now on."
    for pattern, way_out in _ADVICE.items():
        if re.search(pattern, clues):
            return ProviderError, False, way_out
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
    message = str(error.get("message") or error.get("detail") or error.get("code") or error.get("type") or "")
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
