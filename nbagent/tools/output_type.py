"""Typed answers: the schema that asks for one, and reading the reply."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

from nbagent.errors import ConfigError
from nbagent.messages import Json
from nbagent.tools.meaning import as_meant
from nbagent.tools.parameters import explain
from nbagent.tools.schemas import adapter_for, schema_writer, untitled

_FENCED = re.compile(r"```(?:json)?\s*(.*?)```", re.DOTALL | re.IGNORECASE)


class OutputType:
    """Providers want an object at a schema's root, so any other type travels as `{"value": ...}`."""

    def __init__(self, hint: Any) -> None:
        try:
            self._adapter = adapter_for(hint)
            schema = untitled(self._adapter.json_schema(schema_generator=schema_writer()))
        except Exception as error:
            raise ConfigError(
                f"{hint!r:.80} cannot be an output type: {str(error).splitlines()[0]:.200} "
                "Use a pydantic model, dataclass, TypedDict, list or union of JSON types."
            ) from None
        self._wrapped = schema.get("type") != "object"
        self.schema: Json = schema
        if self._wrapped:
            shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            self.schema = {"type": "object", "properties": {"value": schema}, "required": ["value"], **shared}
        self.instruction = (
            "Give your final answer as one JSON object that fits this schema, and nothing else:\n"
            + json.dumps(self.schema, ensure_ascii=False)
        )

    def parse(self, text: str) -> Any:
        """Raises `ValueError`, with a reason that a model can act on."""
        answer = self._read(text)
        if "```" in text and not text.lstrip().startswith(("{", "[", '"')):
            # A draft may stand in a block beside the answer, and nothing says which is which.
            for piece in (*_FENCED.findall(text), _FENCED.sub("", text)):
                if "{" in piece and self._read_or(answer, piece) != answer:
                    raise ValueError("it holds several answers that differ; give only the final one")
        return answer

    def _read_or(self, default: object, text: str) -> Any:
        try:
            return self._read(text)
        except ValueError:
            return default

    def _read(self, text: str) -> Any:
        try:
            data = _json_in(text)
        except ValueError:
            # For a `str` or a `Literal`, the bare word is as good as its JSON.
            if self._wrapped and text.strip() and "{" not in text:
                with contextlib.suppress(ValueError):
                    return self._adapter.validate_json(json.dumps(text.strip()))
            raise
        if self._wrapped and isinstance(data, dict) and data.keys() == {"value"}:
            data = data["value"]
        try:
            return self._adapter.validate_json(json.dumps(data))
        except ValueError as error:
            with contextlib.suppress(ValueError):
                return self._adapter.validate_json(json.dumps(self._as_meant(data)))
            raise ValueError(explain(error)) from None

    def _as_meant(self, data: object) -> object:
        if not self._wrapped:
            return as_meant(data, self.schema)
        whole = as_meant(data, self.schema)  # The wrapper itself may be inside a string.
        if isinstance(whole, dict) and whole.keys() == {"value"}:
            return whole["value"]
        return as_meant({"value": data}, self.schema)["value"]


def _json_in(text: str) -> Any:
    """The text as JSON; failing that, its fenced block, or what lies between its outer brackets."""
    candidates = [text]
    if fenced := _FENCED.search(text):
        candidates.append(fenced[1])
    outer = sorted((text.find(left), text.rfind(right) + 1) for left, right in ("{}", "[]") if left in text)
    candidates += [text[start:end] for start, end in outer[:1]]
    for candidate in candidates:
        try:
            return json.loads(candidate)
        except (ValueError, RecursionError) as error:
            reason = str(error)
    raise ValueError(f"it is not valid JSON ({reason})")
