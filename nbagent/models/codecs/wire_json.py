"""JSON as bytes, both ways, tolerant of what Python strings and careless servers hold."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_core import from_json, to_json

from nbagent.errors import BadReplyError, ConfigError
from nbagent.limits import MAX_JSON_DEPTH

# The group matches an escaped backslash or a whole surrogate pair, which stay. The rest is half a pair.
_ESCAPES = r"(?i)(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w"


def dumps(value: object) -> bytes:
    """Compact JSON. NaN becomes null, and a lone surrogate the replacement character."""
    try:
        return to_json(value, inf_nan_mode="null")
    except ValueError:
        pass
    try:
        return to_json(from_json(_mend(json.dumps(value))), inf_nan_mode="null")
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(
            f"The request cannot be sent as JSON: {error}. Check extra_body and schemas."
        ) from None


def loads(data: bytes) -> Any:
    """Raises `ValueError` for what is not JSON, and `BadReplyError` for what is nested too deeply."""
    try:
        return from_json(data)
    except ValueError:
        pass
    try:
        return from_json(_mend(data.decode(errors="replace")))
    except ValueError as error:
        if "recursion limit" in str(error):
            message = f"The reply's JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels."
            raise BadReplyError(message, retryable=False) from None
        raise


def parse_object(text: str) -> dict[str, Any] | None:
    """The JSON object that the text holds, or `None`."""
    try:
        value = loads(text.encode(errors="replace"))
    except (ValueError, BadReplyError):
        return None
    return value if isinstance(value, dict) else None


def array(items: Iterable[bytes]) -> bytes:
    """A JSON array of values that are already encoded."""
    return b"[%b]" % b",".join(items)


def elements(values: Sequence[object]) -> bytes:
    """Values encoded and joined by commas, to be spliced into an array."""
    return dumps(values)[1:-1]


def _mend(text: str) -> str:
    return re.sub(_ESCAPES, lambda match: match[1] or "\ufffd", text)
