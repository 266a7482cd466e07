"""A schema in a form that a provider accepts. One that is refused would fail every request that offers it.

What a fitted schema no longer says is still checked, since the loop validates against the original.
"""

from __future__ import annotations

import json
import math
import re
from typing import Any, NamedTuple

from nbagent.messages import Json
from nbagent.models.codecs.renaming import Renaming, renamed
from nbagent.models.codecs.schemas import inlined, referred_to, rewrite
from nbagent.models.traits import Traits

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
# What hand-written schemas call them.
_OTHER_NAMES = {
    "dict": "object",
    "list": "array",
    "tuple": "array",
    "str": "string",
    "float": "number",
    "int": "integer",
    "bool": "boolean",
}
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COMBINERS = ("anyOf", "oneOf", "allOf")
# What each keyword must hold. One that holds anything else is left out.
_HOLDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(_COUNTS, (int,)),
    **dict.fromkeys(_BOUNDS, (int, float)),
    **dict.fromkeys((*_COMBINERS, "enum", "required", "prefixItems", "examples"), (list,)),
    **dict.fromkeys(("description", "title", "pattern", "format", "$ref"), (str,)),
    **dict.fromkeys(("properties", "$defs", "definitions", "patternProperties"), (dict,)),
    "additionalProperties": (dict, bool),
    **dict.fromkeys(("items", "contains", "not", "if", "then", "else", "propertyNames"), (dict,)),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), (bool,)),
}
_NOT_AT_THE_ROOT = (*_COMBINERS, "$ref", "enum", "const", "not", "if", "then", "else")
# Looking around, looking back and named classes, which providers' regular expressions lack.
_RARE_PATTERN = r"\(\?(?!:)|\\[1-9pPAZ]"


class Fitted(NamedTuple):
    schema: Json
    renaming: Renaming | None = None


def fitted(schema: Json, traits: Traits, *, keeps_root: bool = False) -> Fitted:
    """The schema of a tool or a typed answer, and how its properties were renamed, if any were."""

    def mend(node: Json) -> Json:
        return _mended(node, schema, traits.needs_items)

    try:
        sent = rewrite(schema, mend, keeps_one_of=True)
        if not keeps_root:
            sent = _object_root(sent)
        sent, renaming = renamed(sent, traits)
        return Fitted(inlined(sent) if traits.inlines_references else sent, renaming)
    except RecursionError:
        return Fitted({"type": "object", "properties": {}})


def _mended(node: Json, root: Json, needs_items: bool) -> Json:
    """One subschema in today's JSON Schema, without what is malformed in it."""
    if isinstance(node.get("items"), list):  # a tuple, before 2020
        node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", None)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if node.get(exclusive) is True and bound in node:  # draft 4
            node[exclusive] = node.pop(bound)
    if node.get("items") is False:
        node.setdefault("maxItems", len(node.get("prefixItems") or ()))
    node = {key: value for key, value in node.items() if _is_well_formed(key, value, root)}

    kinds = _known_types(node.get("type"))
    if kinds:
        node["type"] = kinds if isinstance(node["type"], list) else kinds[0]
    else:
        node.pop("type", None)
    if needs_items and "items" not in node and ("array" in kinds or "prefixItems" in node):
        node["items"] = _any_of(node.get("prefixItems", []))
    if "required" in node:
        node["required"] = list(dict.fromkeys(name for name in node["required"] if isinstance(name, str)))
        if "properties" in node:  # Gemini refuses to require what is not declared
            node["properties"] |= {name: {} for name in node["required"] if name not in node["properties"]}
    return node


def _is_well_formed(key: str, value: Any, root: Json) -> bool:
    if key in ("$schema", "$id", "id"):
        return False
    if key not in _HOLDS:
        return True
    if type(value) not in _HOLDS[key]:
        return False
    if key == "$ref":
        return referred_to(root, value) is not None
    if key == "pattern":
        return _is_plain_pattern(value)
    if (key in _COUNTS and value < 0) or (key == "multipleOf" and value <= 0):
        return False
    if isinstance(value, float):
        return math.isfinite(value)
    return value != [] or key == "required"


def _is_plain_pattern(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        return False
    return not re.search(_RARE_PATTERN, pattern)


def _known_types(given: object) -> list[str]:
    """The JSON types that are meant. If one is unknown, such as "any", any value may do."""
    words = (
        ["null" if each is None else str(each).lower() for each in given]
        if isinstance(given, list)
        else [str(given).lower()]
    )
    kinds = list(dict.fromkeys(_OTHER_NAMES.get(word, word) for word in words))
    return kinds if set(kinds).issubset(_TYPES) else []


def _any_of(choices: list[Json]) -> Json:
    distinct = [choice for at, choice in enumerate(choices) if choice not in choices[:at]]
    if len(distinct) > 1:
        return {"anyOf": distinct}
    return distinct[0] if distinct else {}


def _object_root(schema: Json) -> Json:
    """The schema as one object with the properties of all its alternatives, which its description names."""
    root = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_ROOT}
    if len(root) < len(schema):
        properties, required, rules = _flattened(schema, schema, ())
        root |= {"properties": {name: {} for name in required} | properties, "required": required}
        if description := " ".join(filter(None, [schema.get("description"), *rules])):
            root["description"] = description
    sent = {"type": "object", "properties": {}} | root | {"type": "object"}
    # A reference into an alternative has lost its target.
    return (
        rewrite(sent, lambda node: _followed(node, sent, schema), keeps_one_of=True)
        if root != schema
        else sent
    )


def _followed(node: Json, root: Json, original: Json) -> Json:
    if "$ref" not in node or referred_to(root, node["$ref"]) is not None:
        return node
    return inlined(original, start=node)


def _flattened(node: Json, root: Json, inside: tuple[str, ...]) -> tuple[Json, list[str], list[str]]:
    """A subschema's properties, those that it always requires, and sentences about the others."""
    properties, required = dict(node.get("properties", {})), list(node.get("required", []))
    rules: list[str] = []
    parts = [_flattened(part, root, inside) for part in node.get("allOf", [])]
    if (reference := node.get("$ref")) and reference not in inside:
        parts.append(_flattened(referred_to(root, reference) or {}, root, (*inside, reference)))
    for more, needed, said in parts:
        properties |= {name: each | properties.get(name, {}) for name, each in more.items()}
        required += needed
        rules += said
    for keyword in ("anyOf", "oneOf"):
        objects = [each for each in node.get(keyword, []) if "object" in each.get("type", "object")]
        if choices := [_flattened(each, root, inside) for each in objects]:
            for name in dict.fromkeys(name for more, _, _ in choices for name in more):
                either = _any_of([more[name] for more, _, _ in choices if name in more])
                properties[name] = properties.get(name) or either
            required += [name for name in choices[0][1] if all(name in needed for _, needed, _ in choices)]
            if len(choices) > 1 and all(needed for _, needed, _ in choices):
                sets = "; ".join(_described(more, needed) for more, needed, _ in choices)
                rules.append(
                    f"Give {'exactly' if keyword == 'oneOf' else 'at least'} one of these sets: {sets}."
                )
    for branch in (node.get("then"), node.get("else")):
        if isinstance(branch, dict):
            properties = _flattened(branch, root, inside)[0] | properties
    return properties, list(dict.fromkeys(required)), rules


def _described(properties: Json, required: list[str]) -> str:
    """An alternative's required properties, with the value of any that tells it from the others."""
    words = []
    for name in required:
        node = properties.get(name, {})
        values = [node["const"]] if "const" in node else node.get("enum", [])
        words.append(f"{name}={json.dumps(values[0], ensure_ascii=False)}" if len(values) == 1 else name)
    return f"({', '.join(words)})"
