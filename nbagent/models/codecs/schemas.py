"""JSON Schemas cut down to what a provider can enforce. The loop still validates against the whole."""

from __future__ import annotations

import json
from collections.abc import Callable
from urllib.parse import unquote

from nbagent.messages import Json

_STRUCTURE = {
    "type",
    "description",
    "title",
    "enum",
    "const",
    "items",
    "anyOf",
    "properties",
    "$defs",
    "$ref",
}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_GEMINI = _STRUCTURE | {"format", "prefixItems", "minItems", "maxItems", "minimum", "maximum"}
_GEMINI |= {"additionalProperties", "required"}
# The keywords that hold subschemas.
_NAMED_SCHEMAS = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
_LISTED_SCHEMAS = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
_SINGLE_SCHEMAS = (
    "items",
    "additionalItems",
    "additionalProperties",
    "contains",
    "not",
    "if",
    "then",
    "else",
    "propertyNames",
)
_MOST_LEVELS = 10
_MOST_INLINED = 500


class _Unfit(Exception):
    """The schema has no strict form."""


def strict(schema: Json) -> Json | None:
    """A form with every object closed and every property required; `None` if there is none."""

    def close(node: Json) -> Json:
        if "$ref" in node:
            if node["$ref"] != "#" and not str(node["$ref"]).startswith("#/$defs/"):
                raise _Unfit
            return {"$ref": node["$ref"]} | ({"$defs": node["$defs"]} if "$defs" in node else {})
        closed = {key: value for key, value in node.items() if key in _STRUCTURE}
        kinds = node.get("type", ())
        if node.keys() & {"allOf", "not", "prefixItems", "patternProperties"}:
            raise _Unfit
        if not closed.keys() & {"type", "anyOf", "enum", "const"}:
            raise _Unfit
        if "array" in kinds and not isinstance(node.get("items"), dict):
            raise _Unfit
        if "object" in kinds:
            if "properties" not in node or node.get("additionalProperties") not in (None, False):
                raise _Unfit
            closed |= {"required": list(node["properties"]), "additionalProperties": False}
        if node.get("format") in _FORMATS:
            closed["format"] = node["format"]
        return closed

    if schema.get("type") != "object" or _levels(schema) > _MOST_LEVELS:
        return None
    try:
        return rewrite(schema, close)
    except _Unfit:
        return None


def openai_format(schema: Json) -> Json:
    """The fields that both of OpenAI's protocols take for a typed answer."""
    closed = strict(schema)
    return {"name": "answer", "schema": closed or schema, "strict": closed is not None}


def for_anthropic(schema: Json) -> Json | None:
    """The strict form, unless it is recursive or has more than the 16 unions that Anthropic compiles."""
    closed = strict(schema)
    if closed is None or recursive(closed):
        return None
    text = json.dumps(inlined(closed))
    return closed if text.count('"anyOf": [') + text.count('"type": [') <= 16 else None


def for_gemini(schema: Json) -> Json:
    """The keywords that Gemini knows."""

    def keep(node: Json) -> Json:
        if "$ref" in node:
            return {key: value for key, value in node.items() if key.startswith("$")}
        return {key: value for key, value in _const_as_enum(node).items() if key in _GEMINI}

    return rewrite(schema, keep)


def inlined(schema: Json, *, start: Json | None = None) -> Json:
    """The schema, or the part of it at `start`, without references. A cycle ends in a bare object."""
    budget = _MOST_INLINED

    def expand(start: Json, inside: tuple[str, ...]) -> Json:
        def replace(node: Json) -> Json:
            nonlocal budget
            reference = node.pop("$ref", None)
            if not isinstance(reference, str):
                return _const_as_enum(node)
            target = referred_to(schema, reference)
            budget -= 1
            if target is None or reference in inside or budget < 0:
                return {"type": "object"} | node
            return expand(target, (*inside, reference)) | node

        body = {key: value for key, value in start.items() if key not in ("$defs", "definitions")}
        return rewrite(body, replace)

    return expand(start or schema, ("#",))


def recursive(schema: Json) -> bool:
    cleared: set[str] = set()

    def loops(start: Json, inside: tuple[str, ...]) -> bool:
        references: list[str] = []

        def collect(node: Json) -> Json:
            if isinstance(node.get("$ref"), str):
                references.append(node["$ref"])
            return node

        rewrite({key: value for key, value in start.items() if key != "$defs"}, collect)
        for reference in references:
            if reference in cleared:
                continue
            if reference in inside or loops(referred_to(schema, reference) or {}, (*inside, reference)):
                return True
            cleared.add(reference)
        return False

    return loops(schema, ("#",))


def rewrite(node: object, change: Callable[[Json], Json], *, keeps_one_of: bool = False) -> Json:
    """A copy with `change` applied to every subschema, innermost first, and `oneOf` as `anyOf`."""
    copy: Json = {}
    for key, value in node.items() if isinstance(node, dict) else ():
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            value = {
                str(name): rewrite(item, change, keeps_one_of=keeps_one_of) for name, item in value.items()
            }
        elif key in _LISTED_SCHEMAS and isinstance(value, list):
            value = [rewrite(item, change, keeps_one_of=keeps_one_of) for item in value]
        elif key in _SINGLE_SCHEMAS and isinstance(value, dict):
            value = rewrite(value, change, keeps_one_of=keeps_one_of)
        copy["anyOf" if key == "oneOf" and not keeps_one_of else key] = value
    return change(copy)


def referred_to(schema: Json, reference: str) -> Json | None:
    """The subschema at a JSON pointer within the schema."""
    node: object = schema if reference.partition("/")[0] == "#" else None
    for step in reference.split("/")[1:]:
        if isinstance(node, list):
            node = {str(at): item for at, item in enumerate(node)}
        name = unquote(step).replace("~1", "/").replace("~0", "~")
        node = node.get(name) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else None


def _const_as_enum(node: Json) -> Json:
    if "const" in node:
        node["enum"] = [node.pop("const")]
    return node


def _levels(node: object) -> int:
    if isinstance(node, list):
        return max(map(_levels, node), default=0)
    if isinstance(node, dict):
        inner = _levels(list(node.values()))
        return inner + 1 if node.get("type") in ("object", "array") else inner
    return 0
